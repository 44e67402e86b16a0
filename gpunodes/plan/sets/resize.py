"""Growing, shrinking and removing a set without losing anyone's work."""

import copy
from collections.abc import Collection, Sequence

from gpunodes.cluster.machines import (
    Machine,
    MachineOrSet,
    MachineSet,
    autoscaler_of,
    find_set,
    is_gpu,
    machines_by_group,
    machines_of,
    peek_machine_sets,
    peek_machines,
)
from gpunodes.cluster.marks import is_ours
from gpunodes.cluster.pools import pools_in, set_reference
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import BadInput
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    annotations_of,
    controller_of,
    created,
    ensure,
    first,
    holds,
    is_deleting,
    name_of,
    ref,
)
from gpunodes.core.snapshot import Unreadable, View
from gpunodes.core.text import command, count, some, suggestion
from gpunodes.health.fleet import offers_all_gpus
from gpunodes.health.stages.machine import needs_retry
from gpunodes.plan.compare import patched
from gpunodes.plan.jobs import CORDONED, in_the_way, is_our_cordon, jobs_on, uncordon_patch
from gpunodes.plan.sets.drift import is_outdated
from gpunodes.plan.steps import Plan, Step

DELETE_MARKS = ("machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine")

Worth = tuple[int, ...]


def staying_machines(view: View, set_name: str) -> list[Machine]:
    """The set's Machines that count towards its replicas."""
    return [machine for machine in machines_of(view, set_name) if not is_deleting(machine)]


def _nodes_of(machines: list[Machine]) -> list[str]:
    """The nodes that still take work. A Machine that is being deleted is past guarding."""
    return [machine.node_name for machine in machines if machine.node_name and not is_deleting(machine)]


def _node_of(view: View, machine: Machine) -> Obj | None:
    return first(view.index(queries.NODES, name_of).get(machine.node_name, [])) or None


def _draining(view: View, machines: list[Machine]) -> Plan:
    """A plan that will have these Machines drained. Where the VM is gone, so are its pods."""
    nodes = _nodes_of([machine for machine in machines if may_run_pods(view, machine)])
    return Plan(findings=in_the_way(view, nodes), drains=nodes)


def may_run_pods(view: View, machine: Machine) -> bool:
    """A Machine's word that its VM has stopped can be old, so a Ready Node outweighs it."""
    return machine.has_vm or (bool(machine.node_name) and holds(_node_of(view, machine), "Ready"))


def resize(view: View, live: MachineSet, wanted: MachineSet) -> tuple[Plan, list[Machine]]:
    """What has to happen to Machines before the set takes its wanted size, and the Machines that stay."""
    machines = staying_machines(view, name_of(live))
    surplus = len(machines) - wanted.replicas
    if surplus <= 0:
        return Plan(steps=lift_old_cordons(view, machines)), machines
    if wanted.replicas >= live.replicas:  # Machine API has yet to follow an earlier scale-down
        return Plan(), machines
    ranked = _least_worth_first(view, machines, wanted)
    going, staying = ranked[:surplus], ranked[surplus:]
    plan = _draining(view, going)
    plan.steps = lift_old_cordons(view, staying)
    if staying:
        plan.steps += mark_steps(ranked, set(map(name_of, going)))
    plan.notes.append(f"To be drained and deleted: {some(map(name_of, going), 8)}")
    return plan, staying


def _least_worth_first(view: View, machines: list[Machine], machine_set: MachineSet) -> list[Machine]:
    """The Machines in the order in which to give them up. Among equals, the newest goes first."""
    worth = worth_of(view, machines, machine_set)
    return sorted(machines, key=lambda one: (worth[name_of(one)], -created(one).timestamp(), name_of(one)))


def worth_of(view: View, machines: list[Machine], machine_set: MachineSet) -> dict[str, Worth]:
    """By name, what would be lost with each of the set's Machines."""
    try:
        jobs = jobs_on(view, _nodes_of(machines))
    except Unreadable:
        jobs = {}  # the guard says so

    def worth(machine: Machine) -> Worth:
        node = _node_of(view, machine)
        return (
            machine.phase != "Failed",  # Machine API takes these first whatever is marked
            may_run_pods(view, machine),
            len(jobs.get(machine.node_name, [])),
            offers_all_gpus(view, Target(machine_set, machine, node)),
            not is_outdated(machine, machine_set),
            not is_our_cordon(node),  # so that a second look makes the same choice
        )

    return {name_of(machine): worth(machine) for machine in machines}


def lift_old_cordons(view: View, machines: list[Machine]) -> list[Step]:
    """Lifts the drain cordons that a killed command left on these Machines' nodes."""
    steps = []
    for machine in machines:
        node = _node_of(view, machine) if machine.node_name else None
        if node and is_our_cordon(node) and annotations_of(node)[CORDONED] == "drain":
            steps.append(Step("change", queries.NODE, patched(node, uncordon_patch(node)), node))
    return steps


def mark_steps(machines: list[Machine], going: Collection[str]) -> list[Step]:
    """Leaves the mark for deletion on the Machines with these names, and on none of the others."""
    return [step for machine in machines if (step := mark_step(machine, name_of(machine) in going))]


def mark_step(machine: Machine, going: bool) -> Step | None:
    """The step that marks a Machine that goes, or unmarks one that stays; None if it is so already.

    Machine API deletes marked Machines first. A stale mark on one that stays would compete with ours.
    """
    if is_marked(machine) == going:
        return None
    changed = copy.deepcopy(machine)
    annotations = ensure(changed, "metadata", "annotations")
    for key in DELETE_MARKS:
        annotations.pop(key, None)
    if going:
        annotations[DELETE_MARKS[0]] = "true"
    return Step("change", queries.MACHINE, changed, machine)


def is_marked(machine: Machine) -> bool:
    """Whether Machine API would delete this Machine first on a scale-down."""
    return any(annotations_of(machine).get(key) for key in DELETE_MARKS)


def doomed_machines(view: View) -> list[Machine]:
    """The Machines that Machine API is deleting, or is about to."""
    doomed = []
    for name, machines in machines_by_group(view).items():
        machine_set = find_set(view, name)
        staying = [machine for machine in machines if not is_deleting(machine)]
        doomed += [machine for machine in machines if is_deleting(machine)]
        if not machine_set or is_deleting(machine_set):
            doomed += filter(controller_of, staying)  # an orphan has no owner, and stays
        elif len(staying) > machine_set.replicas:
            doomed += filter(is_marked, staying) if machine_set.replicas else staying
    return doomed


def retries(view: View, machines: list[Machine]) -> list[Step]:
    """Deletes the Machines that have lost their VM or will never get one: their set never replaces those."""
    lost = [machine for machine in machines if needs_retry(view, machine) and not may_run_pods(view, machine)]
    return [Step("delete", queries.MACHINE, machine, machine) for machine in lost]


def no_such_set(view: View, name: str) -> BadInput:
    """The error for an unknown pool or set, with a hint.

    A node's name is close to its set's, and removing that would be far more than was meant.
    """
    for machine in peek_machines(view):
        if name in (name_of(machine), machine.node_name) and machine.set_name:
            scale = command("gpunodes", "scale", set_reference(view, machine.set_name), "--replicas", "N")
            return BadInput(f"{name} is one node, not a MachineSet. For fewer nodes, idle ones first: {scale}")
    sets = [name_of(machine_set) for machine_set in peek_machine_sets(view) if is_gpu(machine_set, view.catalogue)]
    pools = list(pools_in(view))
    hint = "" if any(name.startswith(f"{set_name}-") for set_name in sets) else suggestion(name, pools + sets)
    known = f" The pools are: {some(pools, 8)}." if pools else ""
    return BadInput(f"There is no pool or MachineSet {name}.{hint}{known} See: gpunodes list")


def not_gpu(view: View, machine_set: MachineOrSet) -> list[Finding]:
    if is_gpu(machine_set, view.catalogue):
        return []
    return [finding(Code.NOT_A_GPU_SET, f"{name_of(machine_set)} has no GPUs.")]


def autoscaler_owned(machine_set: MachineSet, limits: tuple[int, int]) -> Finding:
    """The refusal to set replicas that an autoscaler decides."""
    message = (
        f"An autoscaler keeps {name_of(machine_set)} between {limits[0]} and {limits[1]} replicas, and would undo this."
    )
    fix = "" if is_ours(machine_set) else "Change its MachineAutoscaler instead."
    return finding(Code.AUTOSCALER_OWNED, message, ref("MachineSet", machine_set), fix=fix)


def plan_remove(view: View, name: str) -> Plan:
    """Plans to delete a GPU set and its autoscaler. With the set gone already, what is left of it is removed."""
    view.expect(queries.MACHINES, queries.MACHINE_AUTOSCALERS)
    live, machines = find_set(view, name), machines_of(view, name)
    doomed: Sequence[MachineOrSet]
    if live:
        kind, doomed = queries.MACHINE_SET, [live]
    else:
        kind, doomed = queries.MACHINE, _orphans(machines)
    if not doomed:
        return _without_autoscaler(view, name)
    refusals = []
    for obj in doomed:
        refusals += not_gpu(view, obj)
    if refusals:
        return Plan(findings=refusals)
    plan = _draining(view, machines)
    if not live:
        plan.findings.append(finding(Code.NOT_OURS, f"Nothing shows who made the Machines left of {name}."))
    elif not is_ours(live):
        plan.findings.append(finding(Code.NOT_OURS, f"gpunodes did not make MachineSet {name}."))
    # The set goes first: it is what costs money, and an autoscaler with no target does nothing.
    plan.steps += [Step("delete", kind, obj, obj) for obj in doomed]
    plan.extend(_without_autoscaler(view, name))
    if machines:
        plan.notes.append(f"{name}: {count(len(machines), 'Machine')} to be drained and deleted. The operators stay.")
    return plan


def _orphans(machines: list[Machine]) -> list[Machine]:
    """The Machines that nothing else will delete, as deleting a set with --cascade=orphan leaves them."""
    return [machine for machine in machines if not controller_of(machine) and not is_deleting(machine)]


def _without_autoscaler(view: View, name: str) -> Plan:
    """Deletes the set's MachineAutoscaler if it is ours, or else says that it stays."""
    listing = view.listing(queries.MACHINE_AUTOSCALERS)
    autoscaler = autoscaler_of(name, listing.items)
    if autoscaler and is_ours(autoscaler):
        return Plan(steps=[Step("delete", queries.MACHINE_AUTOSCALER, autoscaler, autoscaler)])
    if autoscaler:
        return Plan(notes=[f"MachineAutoscaler {name_of(autoscaler)} stays: gpunodes did not make it."])
    return Plan(notes=[f"MachineAutoscalers cannot be read, so one for {name} would stay."] if listing.problem else [])


def abandoned(view: View) -> dict[str, list[Machine]]:
    """GPU Machines, still billed, that are in no set: by the name of the set that is gone, or else by their own."""
    left = {}
    for name, machines in machines_by_group(view).items():
        gpu_machines = [machine for machine in machines if is_gpu(machine, view.catalogue)]
        if gpu_machines and not find_set(view, name):
            left[name] = gpu_machines
    return left
