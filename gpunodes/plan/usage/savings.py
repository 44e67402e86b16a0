"""What giving up the idle nodes would save, and the way to do it that will not be refused or undone."""

from collections import defaultdict
from typing import NamedTuple

from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.machines import MachineSet, autoscale_range, autoscaler_of, is_gpu, machines_of, peek_machine_sets
from gpunodes.cluster.pools import pool_of, pools_in, select
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import is_deleting, name_of
from gpunodes.core.remedies import MergePatch
from gpunodes.core.snapshot import Unreadable, View
from gpunodes.core.text import command, some
from gpunodes.health.stages.machine import needs_retry
from gpunodes.plan.inventory import total
from gpunodes.plan.jobs import jobs_on
from gpunodes.plan.sets.resize import DELETE_MARKS, may_run_pods
from gpunodes.plan.usage.survey import NodeUse


class Saving(NamedTuple):
    """The idle nodes of one pool or set that no pod needs."""

    name: str  # as `scale` takes it
    nodes: list[str]
    hourly: float | None
    replicas: int  # what is left without them
    obstacle: str = ""  # why `scale` is not the way
    command: str = ""


def find_savings(view: View, nodes: list[NodeUse]) -> list[Saving]:
    """A saving for each pool or set that has idle nodes, and no node but these; the greatest first."""
    if not any(node.is_spare for node in nodes):
        return []
    try:
        jobs = jobs_on(view, [node.target.name for node in nodes])
    except Unreadable:
        return []  # `scale` would refuse
    whole = _whole_sets(view, nodes)
    names = {name: _name_to_scale(view, name, whole) for name in whole}
    groups: dict[str, list[NodeUse]] = defaultdict(list)
    for node in nodes:
        if name_of(node.target.machine_set) in whole and _is_serving(view, node.target):
            groups[names[name_of(node.target.machine_set)]].append(node)
    savings = []
    for name, members in groups.items():
        jobless = [node for node in members if not jobs[node.target.name]]
        if any(node.is_spare for node in jobless):
            savings.append(_saving(view, name, members, jobless))
    return sorted(savings, key=lambda saving: (-(saving.hourly or 0), -len(saving.nodes), saving.name))


def _is_serving(view: View, target: Target) -> bool:
    """`scale` gives up the Machines that have no node or no VM before any other."""
    return bool(target.node) and may_run_pods(view, target.machine) and not is_deleting(target.machine)


def _whole_sets(view: View, nodes: list[NodeUse]) -> set[str]:
    """The sets with no VM but these. Replicas worked out from a part of a set would take the rest away."""
    shown = {name_of(node.target.machine) for node in nodes}
    whole = set()
    for name in map(name_of, peek_machine_sets(view)):
        running = [machine for machine in machines_of(view, name) if machine.has_vm and not is_deleting(machine)]
        if shown.issuperset(map(name_of, running)):
            whole.add(name)
    return whole


def _name_to_scale(view: View, set_name: str, whole: set[str]) -> str:
    """The set's pool, if all of that is in sight and can be scaled; or else the set."""
    pool = pool_of(view, set_name)
    if not pool or not whole.issuperset(pool.set_names) or not all(_is_scalable(view, each) for each in pool.sets):
        return f"machineset/{set_name}" if set_name in pools_in(view) else set_name
    try:
        return select(view, pool.name).name
    except BadInput:  # a set has the same name
        return f"pool/{pool.name}"


def _limits(view: View, machine_set: MachineSet) -> tuple[int, int] | None:
    return autoscale_range(machine_set, view.peek(queries.MACHINE_AUTOSCALERS))


def _is_scalable(view: View, machine_set: MachineSet) -> bool:
    return not gitops_owner(machine_set) and not _limits(view, machine_set)


def _saving(view: View, name: str, members: list[NodeUse], jobless: list[NodeUse]) -> Saving:
    """The saving of one pool or set. `scale` may take any node that has no job, and not only an idle one."""
    spare = [node for node in jobless if node.is_spare]
    lowest_prices = sorted((node.hourly for node in jobless), key=lambda price: price or 0)[: len(spare)]
    saving = Saving(name, [node.target.name for node in spare], total(lowest_prices), len(members) - len(spare))
    sets = list({name_of(node.target.machine_set): node.target.machine_set for node in members}.values())
    if saving.replicas >= sum(machine_set.replicas for machine_set in sets):
        return saving._replace(obstacle="It is being scaled down already.")
    # Sets that cannot be scaled are never grouped.
    limits = _limits(view, sets[0])
    if limits:
        return _by_autoscaler(view, saving, sets[0], limits[0])
    if gitops_owner(sets[0]):
        return _by_git(saving, sets[0], spare)
    if not is_gpu(sets[0], view.catalogue):
        return saving._replace(obstacle="gpunodes sees no GPUs in its template, and will not scale it.")
    if starting := _starting(view, name):
        obstacle = f"A scale-down would first take {some(starting)}, which has yet to join the cluster."
        return saving._replace(obstacle=obstacle)
    working = [node.target.name for node in jobless if any(gpu.reading.is_working for gpu in node.gpus)]
    if working:
        obstacle = f"A scale-down might take {some(working)} instead, where GPUs are at work that no pod requests."
        return saving._replace(obstacle=obstacle)
    return saving._replace(command=command("gpunodes", "scale", name, "--replicas", saving.replicas))


def _starting(view: View, name: str) -> list[str]:
    """The Machines of the pool or set that are on their way to becoming nodes. Someone has just asked for them."""
    machines = [machine for set_name in select(view, name).set_names for machine in machines_of(view, set_name)]
    nodeless = [machine for machine in machines if not machine.node_name and not is_deleting(machine)]
    return [name_of(machine) for machine in nodeless if not machine.is_stopped and not needs_retry(view, machine)]


def _by_git(saving: Saving, machine_set: MachineSet, spare: list[NodeUse]) -> Saving:
    """Left to itself, Machine API would delete busy Machines as soon as idle ones."""
    owner = gitops_owner(machine_set)
    home = "the MachinePool" if owner == "Hive" else "Git"
    change = f"take {machine_set.replicas - saving.replicas} off its replicas in {home}"
    if not saving.replicas:
        return saving._replace(obstacle=f"{owner} manages it: {change}.")
    machines = [name_of(node.target.machine) for node in spare]
    where = ["-n", queries.MACHINE_API, "--overwrite"]
    mark = command("oc", "annotate", queries.MACHINE.resource, *machines, *where, f"{DELETE_MARKS[0]}=true")
    return saving._replace(obstacle=f"{owner} manages it: mark those Machines to go first, and {change}.", command=mark)


def _by_autoscaler(view: View, saving: Saving, machine_set: MachineSet, minimum: int) -> Saving:
    """`scale` refuses an autoscaled set. Its minimum may be what keeps the nodes."""
    if minimum <= saving.replicas:
        return saving._replace(obstacle="The cluster autoscaler sizes it, and has kept them. Is its scale-down on?")
    obstacle = f"Its autoscaler keeps at least {minimum}: lower that to {saving.replicas}"
    autoscaler = autoscaler_of(name_of(machine_set), view.peek(queries.MACHINE_AUTOSCALERS))
    owner = gitops_owner(autoscaler or machine_set)
    if owner or not autoscaler:
        return saving._replace(obstacle=f"{obstacle} in what {owner} applies." if owner else f"{obstacle}.")
    patch = MergePatch("MachineAutoscaler", autoscaler, {"spec": {"minReplicas": saving.replicas}})
    return saving._replace(obstacle=f"{obstacle}.", command=patch.command)
