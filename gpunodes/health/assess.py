"""The verdict. `verify` shows it; `add`, `scale` and `install` wait on it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gpunodes.cluster.gpus import gpu_count
from gpunodes.cluster.installs import NFD, cluster_policy, find_install, release_of
from gpunodes.cluster.machines import Machine, MachineSet, peek_machine_sets
from gpunodes.cluster.targets import PRESENT_LABEL, Target
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, errors, fault_of, finding, grouped
from gpunodes.core.objects import name_of, ref
from gpunodes.core.snapshot import Unreadable, View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import count, suggestion
from gpunodes.health.chains import root_cause
from gpunodes.health.compatibility import stack_fit
from gpunodes.health.expiry import expiry_advice
from gpunodes.health.fleet import Fleet, find_fleet
from gpunodes.health.layouts.unmanaged import has_no_policy
from gpunodes.health.machines.drain import drain_trouble
from gpunodes.health.machines.sets import set_changed, set_trouble
from gpunodes.health.operators.drivers import tag_trouble
from gpunodes.health.operators.install import (
    expect_operators,
    kubernetes_too_old,
    nfd_trouble,
    operator_advice,
    operator_trouble,
)
from gpunodes.health.report import NodeReport, Report, Scope, could_not_read
from gpunodes.health.stages.admission import admission_advice
from gpunodes.health.stages.nfd import config_trouble
from gpunodes.health.stages.node import node_advice
from gpunodes.health.stages.validator import validator_advice
from gpunodes.health.stages.workload import crash_advice, workload_advice
from gpunodes.rules.template import judge


def assess(view: View, scope: Scope) -> Report:
    """Judges every GPU node and set in the scope. The root cause comes first among the findings."""
    view.expect(*queries.FIRST_LOOK, *(queries.FOR_ADVICE if scope.advice else ()))
    if view.missing:
        return Report()
    try:
        fleet = find_fleet(view, scope)
    except Unreadable as error:
        return Report(findings=[could_not_read(error)])

    nodes = [_judge_node(view, target, scope) for target in fleet.wanted]
    findings = [node.trouble for node in nodes if node.trouble]
    findings += _sets(view, fleet, scope, others_work=any(node.ready for node in nodes))
    findings += _operators_meanwhile(view, nodes, findings, scope)
    findings += _absent(view, fleet, scope)
    findings += _stuck_deletions(view, fleet, scope)
    if Report(nodes, findings).ready:
        findings += _too_few_gpus(nodes, scope)
    if scope.advice:
        findings += _advice(view, nodes, scope)
        findings += expiry_advice(view, fleet.machine_sets)
    findings = grouped(findings)
    return Report(_with_one_verdict(nodes, findings), findings)


def _with_one_verdict(nodes: list[NodeReport], findings: list[Finding]) -> list[NodeReport]:
    """Gives the nodes that share a fault the state of its merged finding."""
    states = {fault_of(found): found.state for found in findings}
    return [
        replace(node, trouble=replace(node.trouble, state=states[fault_of(node.trouble)])) if node.trouble else node
        for node in nodes
    ]


def _operators_meanwhile(view: View, nodes: list[NodeReport], so_far: list[Finding], scope: Scope) -> list[Finding]:
    """The operators' findings while a node is on its way. An install's failure should not wait for the VM to boot."""
    if not any(found.state is State.WAITING and not found.stage.is_after(Stage.NFD) for found in so_far):
        return []
    return [found for found in operator_findings(view, scope) if not _beside_the_point(found, nodes)]


def _stuck_deletions(view: View, fleet: Fleet, scope: Scope) -> Iterator[Finding]:
    for target in fleet.leaving:
        if trouble := drain_trouble(view, target.machine, scope):
            yield trouble.as_warning()


def _too_few_gpus(nodes: list[NodeReport], scope: Scope) -> Iterator[Finding]:
    usable = sum(node.gpus for node in nodes if node.ready)
    if usable < scope.min_gpus:
        yield finding(Code.TOO_FEW_GPUS, f"{count(usable, 'GPU')} usable, fewer than the {scope.min_gpus} asked for.")


def _attempt(check: Callable[[], Finding | None], stage: Stage) -> Finding | None:
    """Runs the check. A list that it may not read becomes a finding at this stage."""
    try:
        return check()
    except Unreadable as error:
        return could_not_read(error, stage)


def _judge_node(view: View, target: Target, scope: Scope) -> NodeReport:
    trouble = _attempt(partial(root_cause, view, target, scope), Stage.OPERATOR if target.node else Stage.MACHINE)
    if trouble and target.node and trouble.stage.is_after(Stage.OPERATOR) and target.ref not in trouble.objects:
        trouble = replace(trouble, objects=(*trouble.objects, target.ref))
    # The last stage is the smoke test's to reach.
    reached = Stage.VALIDATOR if scope.covers(Stage.VALIDATOR) else scope.until
    return NodeReport(target, trouble, gpu_count(view, target.node), reached)


def operator_findings(view: View, scope: Scope) -> list[Finding]:
    """What is wrong with the installs of NFD and the GPU operator, as far as the scope reaches."""
    findings = []
    for stage, check in ((Stage.NFD, nfd_trouble), (Stage.OPERATOR, operator_trouble)):
        if not scope.covers(stage):
            continue
        if trouble := _attempt(partial(check, view, scope.installing), stage):
            findings.append(trouble)
    return findings


def _beside_the_point(found: Finding, nodes: list[NodeReport]) -> bool:
    """Whether working nodes show that this cluster gets its GPUs some other way."""
    return found.code in (Code.NFD_MISSING, Code.OPERATOR_MISSING) and any(
        node.ready and node.gpus and PRESENT_LABEL not in node.target.labels for node in nodes
    )


def _sets(view: View, fleet: Fleet, scope: Scope, others_work: bool) -> Iterator[Finding]:
    """What is wrong with each set itself, rather than with one of its nodes."""
    machines_by_set = _machines_by_set(fleet)
    # A parked set does not make a cluster with working GPUs unready, unless it was asked about.
    only_warn = others_work and not scope.machine_sets
    for machine_set in fleet.machine_sets:
        machines = machines_by_set[name_of(machine_set)]
        trouble = _resized(machine_set, scope) or set_trouble(view, machine_set, machines, scope)
        if trouble:
            yield trouble
        elif not machine_set.replicas and not machines:
            for found in _without_a_node(view, machine_set, scope):
                yield found.as_warning() if only_warn else found


def _machines_by_set(fleet: Fleet) -> defaultdict[str, list[Machine]]:
    machines: defaultdict[str, list[Machine]] = defaultdict(list)
    for target in fleet.wanted + fleet.without_gpus:
        machines[name_of(target.machine_set)].append(target.machine)
    return machines


def _resized(machine_set: MachineSet, scope: Scope) -> Finding | None:
    """Whether the set no longer has the size that was asked of it, if any was."""
    sizes = {name: (least, most) for name, least, most in scope.sizes}
    size = sizes.get(name_of(machine_set))
    return set_changed(machine_set, *size) if size else None


def _without_a_node(view: View, machine_set: MachineSet, scope: Scope) -> Iterator[Finding]:
    """What can be said of a set at 0 replicas, from its template and the operators alone."""
    subject = ref("MachineSet", machine_set)
    yield finding(Code.NO_GPU_TESTED, "No GPU was tested for a set that wants 0 replicas.", subject)
    yield from operator_findings(view, scope)
    if scope.since:  # the plan has judged the set already, and the user may have overruled a check
        return
    broken_rules = (
        judge(machine_set, view.catalogue, release_of(view), view.now.date()) if machine_set.vm.is_gcp else []
    )
    try:
        misfits = list(stack_fit(view, machine_set))
    except Unreadable as error:
        misfits = []
        yield could_not_read(error, Stage.OPERATOR)
    for found in errors(broken_rules + misfits):
        if scope.covers(found.stage):
            yield replace(found, objects=found.objects or (subject,))


def _absent(view: View, fleet: Fleet, scope: Scope) -> Iterator[Finding]:
    """The sets and nodes that were asked about and not found; or that there are none at all."""
    set_names = {name_of(machine_set) for machine_set in fleet.machine_sets}
    for name in scope.machine_sets:
        if name not in set_names:
            yield _no_such_set(view, name, scope)
    node_names = _names_of(fleet.wanted)
    for name in scope.nodes:
        if name not in node_names:
            yield _no_such_node(view, name, fleet)
    if not any((fleet.machine_sets, fleet.wanted, scope.machine_sets, scope.nodes)):
        yield _no_gpus_at_all(view)


def _names_of(targets: list[Target]) -> set[str]:
    """A node can be asked about by its own name or by its Machine's."""
    return {name for target in targets for name in (target.name, name_of(target.machine))}


def _no_such_node(view: View, name: str, fleet: Fleet) -> Finding:
    known = [name_of(node) for node in view.peek(queries.NODES)]
    if name in known or name in _names_of(fleet.leaving):
        return finding(Code.NO_GPU_NODES, f"Node {name} is being deleted.")
    return finding(Code.NO_GPU_NODES, f"There is no node {name}.{suggestion(name, known)}")


def _no_such_set(view: View, name: str, scope: Scope) -> Finding:
    known = [name_of(machine_set) for machine_set in peek_machine_sets(view)]
    if scope.since:
        return finding(Code.NO_GPU_NODES, f"MachineSet {name} was deleted.", f"machineset/{name}", state=State.FATAL)
    if name in known:
        return finding(Code.NO_GPU_NODES, f"MachineSet {name} has no GPUs, or is being deleted.")
    return finding(Code.NO_GPU_NODES, f"There is no MachineSet {name}.{suggestion(name, known)}")


def _no_gpus_at_all(view: View) -> Finding:
    expect_operators(view)
    if cluster_policy(view) and (hidden := config_trouble(view, find_install(view, NFD).instance)):
        return replace(hidden, message=f"No GPU node can be seen. {hidden.message}")
    fix = ""
    # Without Machine API, a GPU node is invisible until NFD labels it.
    if view.listing(queries.MACHINE_SETS).absent:
        fix = "Without NFD a node's GPUs cannot be seen. Install the GPU Operator, or name the node with --node."
    too_old = kubernetes_too_old(view)
    return too_old or finding(Code.NO_GPU_NODES, "There is no GPU node and no GPU MachineSet.", fix=fix)


def _advice(view: View, nodes: list[NodeReport], scope: Scope) -> Iterator[Finding]:
    """What is amiss but leaves the GPUs usable."""
    ready = [node.target for node in nodes if node.ready and node.target.node]
    for target in ready:
        yield from node_advice(view, target)
        yield from _not_validated(view, target, scope)
        if scope.covers(Stage.DEVICE_PLUGIN):
            yield from admission_advice(view, target)
    busy = [found for target in ready if scope.covers(Stage.VALIDATOR) for found in validator_advice(view, target)]
    yield from busy
    if scope.covers(Stage.OPERATOR):
        yield from operator_advice(view, ready, all_ready=bool(ready) and len(ready) == len(nodes) and not busy)
    if scope.covers(Stage.DRIVER):
        yield from _ambiguous_tag(view, nodes)
    if scope.covers(Stage.WORKLOAD):
        yield from workload_advice(view, ready)
        for node in nodes:
            if node.target.node and scope.nodes:  # other people's logs are read only where we are asked to look
                yield from crash_advice(view, node.target)


def _ambiguous_tag(view: View, nodes: list[NodeReport]) -> Iterator[Finding]:
    if trouble := tag_trouble(view, [node.target.node or {} for node in nodes]):
        yield trouble


def _not_validated(view: View, target: Target, scope: Scope) -> Iterator[Finding]:
    if scope.covers(Stage.VALIDATOR) and not view.listing(queries.POLICIES).problem and has_no_policy(view, target):
        message = "No ClusterPolicy validates these nodes; their GPUs are allocatable."
        yield finding(Code.NOT_VALIDATED, message, target.ref)
