"""Giving running nodes their set's labels, annotations and taints, and with those its way of sharing GPUs.

Machine API copies them from a Machine to its Node all the time, but only ever adds. So the Machine is changed first,
and then the Node. The set comes last: until it is written, a rerun still sees what its template drops.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpunodes.cluster.drivers import nvidia_driver
from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.gpus import MIG_LABEL, PLUGIN_CONFIG_LABEL
from gpunodes.cluster.machines import ACCELERATOR_LABEL, Machine, MachineSet
from gpunodes.cluster.marks import POOL_LABEL
from gpunodes.cluster.operands import DEPLOY, DRIVER
from gpunodes.cluster.pools import pool_of, set_reference
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, dig, dig_list, dig_map, ensure, first, labels_of, name_of, ref
from gpunodes.core.queries import Kind
from gpunodes.core.snapshot import View
from gpunodes.core.taints import has_taint, spell, tolerates
from gpunodes.core.text import command, count, some
from gpunodes.plan.jobs import in_the_way, jobs_on, spell_jobs
from gpunodes.plan.sets.drift import differences, vm_differences
from gpunodes.plan.steps import Plan, Step

_SECTIONS = ("labels", "annotations")
_OF_THE_GPU = (MIG_LABEL, PLUGIN_CONFIG_LABEL, ACCELERATOR_LABEL)


@dataclass(frozen=True)
class Edit:
    """A change to a Node, or to the part of a Machine that is copied to one. What it does not name stays."""

    metadata: dict[str, dict[str, str | None]]  # by section; None drops a key
    taints: list[Obj]
    dropped_taints: list[Obj]

    @classmethod
    def of_template(cls, live: MachineSet, wanted: MachineSet) -> "Edit":
        """All that the wanted template has, and the loss of what only the live one has."""
        metadata = {}
        for section in _SECTIONS:
            before, after = (dig_map(each.machine_spec, "metadata", section) for each in (live, wanted))
            metadata[section] = dict.fromkeys(before) | after
        dropped = [taint for taint in live.node_taints if not has_taint(wanted.node_taints, taint)]
        return cls(metadata, wanted.node_taints, dropped)

    @classmethod
    def of_step(cls, step: Step) -> "Edit":
        """What a step does to its Node."""
        before, after = (dig_list(node, "spec", "taints") for node in (step.before, step.obj))
        patch = step.patch
        metadata = {section: dig_map(patch, "metadata", section) for section in _SECTIONS}
        added = [taint for taint in after if taint not in before]
        return cls(metadata, added, [taint for taint in before if not has_taint(after, taint)])

    def on_machine(self, machine: Obj) -> Obj:
        changed = copy.deepcopy(machine)
        self._apply(changed["spec"], changed["spec"])
        return changed

    def on_node(self, node: Obj) -> Obj:
        changed = node | {key: copy.deepcopy(dig_map(node, key)) for key in ("metadata", "spec")}
        self._apply(changed, changed["spec"])
        return changed

    def on_taints(self, taints: list[Obj]) -> list[Obj]:
        # By their spelling: a Node's taint may also say when it was added.
        wanted = {spell([taint]): taint for taint in self.taints}
        named = self.taints + self.dropped_taints
        kept = [taint for taint in taints if spell([taint]) in wanted or not has_taint(named, taint)]
        return kept + [taint for taint in wanted.values() if not has_taint(kept, taint)]

    def _apply(self, with_metadata: Obj, with_taints: Obj) -> None:
        for section, values in self.metadata.items():
            for key, value in values.items():
                if value is None:
                    dig_map(with_metadata, "metadata", section).pop(key, None)
                else:
                    ensure(with_metadata, "metadata", section)[key] = value
        taints = dig_list(with_taints, "taints")
        if self.on_taints(taints) != taints:
            with_taints["taints"] = self.on_taints(taints)


def reach_running_nodes(
    view: View, plan: Plan, live: MachineSet, wanted: MachineSet, machines: list[Machine], update: bool
) -> None:
    """Adds to the plan what these Machines get in place, and a warning of those that stay outdated.

    Without `update` they get only the pool's label, which Machines from before pools lack.
    """
    if not machines or gitops_owner(live):
        part = Plan()
    elif update:
        part = plan_in_place(view, live, wanted, machines)
    else:
        edit = Edit({"labels": {POOL_LABEL: wanted.node_labels.get(POOL_LABEL)}}, [], [])
        part = Plan(steps=[step for machine in machines for step in _step(queries.MACHINE, machine, edit.on_machine)])
    # The guard's cordons on these nodes look like those of a killed run, which a plan lifts.
    drained = set(part.drains)
    plan.steps = [step for step in plan.steps if step.kind != queries.NODE or name_of(step.obj) not in drained]
    plan.extend(part)
    plan.findings += _outdated(view, wanted, machines, part.steps)


def plan_in_place(view: View, live: MachineSet, wanted: MachineSet, machines: list[Machine]) -> Plan:
    """Brings these Machines and their Nodes up to the wanted template, as far as that needs no new VM."""
    edit = Edit.of_template(live, wanted)
    view.need(queries.NODES)
    machine_steps, node_steps = list[Step](), list[Step]()
    for machine in machines:
        own_edit = _without_gpu_labels(edit) if _has_other_gpus(machine, wanted) else edit
        machine_steps += _step(queries.MACHINE, machine, own_edit.on_machine)
        node_steps += steps_for_node(view, machine.node_name, own_edit)
    disruptive = [step for step in node_steps if _stops_gpus(view, step) or _evicting_taints(step)]
    plan = Plan(steps=machine_steps + node_steps, drains=[name_of(step.obj) for step in disruptive])
    plan.findings += _jobs_at_risk(view, disruptive)
    if node_steps:
        what = dict.fromkeys(part for step in node_steps for part in _spelt(Edit.of_step(step)))
        plan.notes.append(f"In place, on {count(len(node_steps), 'running node')} of {name_of(live)}: {some(what, 8)}")
    return plan


def steps_for_node(view: View, name: str, edit: Edit) -> list[Step]:
    """The step that edits the named Node; none if it is so already, or is not there."""
    node = first(view.index(queries.NODES, name_of).get(name, []))
    return _step(queries.NODE, node, edit.on_node) if node else []


def is_in_place(step: Step) -> bool:
    """Whether the step edits a Node, other than by lifting a cordon."""
    was_cordoned, is_cordoned = (dig(node, "spec", "unschedulable") for node in (step.before, step.obj))
    return step.kind == queries.NODE and was_cordoned == is_cordoned


def _step(kind: Kind, obj: Obj, edit: Callable[[Obj], Obj]) -> list[Step]:
    changed = edit(obj)
    return [Step("change", kind, changed, obj)] if changed != obj else []


def _outdated(view: View, wanted: MachineSet, machines: list[Machine], steps: list[Step]) -> list[Finding]:
    """Warns of the Machines that will differ from the template even after these steps."""
    changed = {name_of(step.obj): Machine(step.obj) for step in steps if step.kind == queries.MACHINE}
    afterwards = [changed.get(name_of(machine), machine) for machine in machines if machine.phase != "Failed"]
    outdated = {name_of(machine): fields for machine in afterwards if (fields := differences(machine, wanted))}
    if not outdated:
        return []
    fields = sorted(set().union(*outdated.values()))
    verb = "is" if len(outdated) == 1 else "are"
    message = f"{count(len(outdated), 'node')} {verb} outdated, in {some(fields, 6)}: {some(outdated)}."
    pool = pool_of(view, name_of(wanted))
    name = f"pool/{pool.name}" if pool else set_reference(view, name_of(wanted))
    fix = f"Replace them, around their jobs: {command('gpunodes', 'replace', name)}"
    return [finding(Code.MACHINES_OUTDATED, message, ref("MachineSet", wanted), fix=fix)]


def changes_mig(step: Step) -> bool:
    """Whether the Node gets another MIG layout. That stops all that uses its GPUs, and may reboot it."""
    before, after = (labels_of(node).get(MIG_LABEL) or "all-disabled" for node in (step.before, step.obj))
    return before != after


def _stops_gpus(view: View, step: Step) -> bool:
    """Whether the Node's new labels take its GPUs from the pods that have them."""
    before, after = (_driver_choice(view, labels_of(node)) for node in (step.before, step.obj))
    return changes_mig(step) or (before is not None and before != after)


def _driver_choice(view: View, labels: dict[str, str]) -> tuple[str, str] | None:
    """The NVIDIADriver and the kind of workload that the labels choose; None if they turn the driver off.

    The GPU Operator unloads a node's driver as soon as that changes, whatever its upgrade policy says.
    """
    if labels.get(f"{DEPLOY}operands") == "false" or labels.get(DEPLOY + DRIVER.switch, "true") != "true":
        return None
    return name_of(nvidia_driver(view, labels)), labels.get("nvidia.com/gpu.workload.config") or "container"


def _has_other_gpus(machine: Machine, machine_set: MachineSet) -> bool:
    return bool({"machineType", "gpus"}.intersection(vm_differences(machine, machine_set)))


def _without_gpu_labels(edit: Edit) -> Edit:
    labels = {key: value for key, value in edit.metadata["labels"].items() if key not in _OF_THE_GPU}
    return replace(edit, metadata=edit.metadata | {"labels": labels})


def _evicting_taints(step: Step) -> list[Obj]:
    return [taint for taint in Edit.of_step(step).taints if taint.get("effect") == "NoExecute"]


def _jobs_at_risk(view: View, steps: list[Step]) -> list[Finding]:
    nodes = [name_of(step.obj) for step in steps]
    refusals = in_the_way(view, nodes)
    if not any(found.code is Code.PODS_IN_THE_WAY for found in refusals):
        return refusals
    jobs = jobs_on(view, nodes)
    ended = [job for step in steps for job in jobs[name_of(step.obj)] if _would_end(view, step, job[0])]
    if not ended:
        return []
    message = f"Changing the running nodes would evict {spell_jobs(ended)}."
    return [finding(Code.PODS_IN_THE_WAY, message, *(ref("pod", pod) for pod, _ in ended))]


def _would_end(view: View, step: Step, pod: Obj) -> bool:
    lasting = [each for each in dig_list(pod, "spec", "tolerations") if each.get("tolerationSeconds") is None]
    is_tolerant = all(any(tolerates(each, taint) for each in lasting) for taint in _evicting_taints(step))
    return _stops_gpus(view, step) or not is_tolerant


def _spelt(edit: Edit) -> list[str]:
    """As `oc label` and `oc taint` would be told. An annotation's value may be long, or secret."""
    labels = [f"{key}-" if value is None else f"{key}={value}" for key, value in edit.metadata["labels"].items()]
    annotations = [f"annotation {key}" for key in edit.metadata["annotations"]]
    taints = [spell([taint]) for taint in edit.taints] + [f"{spell([taint])}-" for taint in edit.dropped_taints]
    return sorted(labels) + sorted(annotations) + taints
