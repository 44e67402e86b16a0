"""The remedies of several findings as one plan, with the jobs that it would end."""

from gpunodes.cluster.installs import GPU, find_install
from gpunodes.cluster.machines import Machine
from gpunodes.cluster.operands import DRIVER, belongs_to
from gpunodes.cluster.pods import node_of
from gpunodes.core import queries
from gpunodes.core.findings import Finding
from gpunodes.core.objects import Obj, namespace_of
from gpunodes.core.queries import Kind
from gpunodes.core.remedies import Delete, FinishRollout, InstallOperators, Label
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.core.text import some
from gpunodes.plan.fix.edits import edit_steps
from gpunodes.plan.fix.installs import complete, start_again
from gpunodes.plan.fix.machines import plan_new_vms
from gpunodes.plan.jobs import in_the_way
from gpunodes.plan.operators.install import reinstall_guard, restarted_by_new_policy
from gpunodes.plan.operators.restarts import restarted_by, with_restarts
from gpunodes.plan.operators.rollout import unevictable_jobs
from gpunodes.plan.operators.stack import assuming
from gpunodes.plan.steps import Plan, Step

_OF_OLM = (queries.SUBSCRIPTION, queries.INSTALL_PLAN, queries.OPERATOR_GROUP, queries.CSV)


def plan_remedies(view: View, findings: list[Finding], is_forced: bool = False) -> Plan:
    """For findings whose changes are all to be made, and have no plan of their own as a pin and a replacement do."""
    plan = Plan(notes=[note for found in findings for note in what_it_mends(found)])
    plan.extend(_drains(view, findings, is_forced))
    plan.extend(_installs(view, findings))
    # A prompt to OLM comes after the deletion that it is to notice.
    plan.steps += _deletions(findings, queries.OPERATOR_GROUP)
    plan.extend(_edits(view, findings))
    # The rollout restarts these pods, once the operator has taken the change up.
    pods, restarts = _deletions(findings, queries.POD), set(plan.restarts)
    plan.steps += [step for step in pods if not (belongs_to(DRIVER, step.obj) and node_of(step.obj) in restarts)]
    if machines := [Machine(step.obj) for step in _deletions(findings, queries.MACHINE)]:
        new_vms = plan_new_vms(assuming(view, plan.steps), machines)
        plan.extend(new_vms)
        plan.sets = new_vms.sets
    plan.findings += _revival_guard(view, plan.steps)
    plan.extend(_new_policy_guard(view, plan.steps))
    if plan.drains:
        plan.notes.append(f"This can end pods, so these nodes are cordoned and checked first: {some(plan.drains, 8)}")
    return plan


def what_it_mends(found: Finding) -> list[str]:
    """The plan's words on one finding. Its diff leaves the nodes' labels to these."""
    labelled: dict[str, list[str]] = {}
    for change in found.remedy.changes:
        if isinstance(change, Label):
            labelled.setdefault(f"{change.key}={change.value}", []).extend(change.names)
    labels = [f"  Sets {label} on {some(names, 8)}" for label, names in labelled.items()]
    return [f"To mend {found.code}: {found.message}", *labels]


def outside_olm(steps: list[Step]) -> list[Step]:
    """The steps that can change a driver. Those for OLM cannot: no remedy brings a running operator a new version."""
    return [step for step in steps if step.kind not in _OF_OLM]


def _deleted(found: Finding) -> list[tuple[Kind, Obj]]:
    deletions = [change for change in found.remedy.changes if isinstance(change, Delete)]
    return [(deletion.kind, obj) for deletion in deletions for obj in deletion.objects]


def _deletions(findings: list[Finding], wanted: Kind) -> list[Step]:
    steps = (Step("delete", kind, obj, obj) for found in findings for kind, obj in _deleted(found) if kind == wanted)
    return list({step.ref: step for step in steps}.values())


def _drains(view: View, findings: list[Finding], is_forced: bool) -> Plan:
    """The nodes whose pods the remedies end. A new driver ends only those that use GPUs, and a reboot all."""
    plan = Plan()
    for found in findings:
        nodes, is_driver = list(found.remedy.drains), found.stage is Stage.DRIVER
        plan.drains += nodes
        plan.findings += in_the_way(view, nodes, gpus_only=is_driver)
        if is_forced and is_driver:
            plan.steps += [Step("delete", queries.POD, pod, pod) for pod in unevictable_jobs(view, nodes)]
    return plan


def _installs(view: View, findings: list[Finding]) -> Plan:
    plan, incomplete = Plan(), []
    for found in findings:
        deleted = _deleted(found)
        subscriptions = [obj for kind, obj in deleted if kind == queries.SUBSCRIPTION]
        if subscriptions:
            others = [(kind, obj) for kind, obj in deleted if kind != queries.SUBSCRIPTION]
            plan.extend(start_again(subscriptions[0], others))
        elif InstallOperators() in found.remedy.changes:
            plan.steps += [Step("delete", kind, obj, obj) for kind, obj in deleted]
            incomplete.append(found)
    plan.extend(complete(view, incomplete))
    return plan


def _edits(view: View, findings: list[Finding]) -> Plan:
    """The edits, with the driver restarts that they cause. One that restarts none leaves every driver alone."""
    changes = [change for found in findings for change in found.remedy.changes]
    steps = edit_steps(view, changes)
    if FinishRollout() in changes or any(restarted_by(view, step) for step in outside_olm(steps)):
        return with_restarts(view, steps)
    return Plan(steps=steps)


def _revival_guard(view: View, steps: list[Step]) -> list[Finding]:
    """Once OLM gets the operator running, that takes up a ClusterPolicy that is there, and may bring another driver."""
    namespaces = {namespace_of(step.obj) for step in steps if step.kind in _OF_OLM}
    if not namespaces:
        return []
    view.need(queries.CSVS)  # without them, an upgrade would pass for a first install
    install = find_install(view, GPU)
    return reinstall_guard(view) if install.instance and not install.pod and install.namespace in namespaces else []


def _new_policy_guard(view: View, steps: list[Step]) -> Plan:
    nodes = restarted_by_new_policy(view, steps)
    return Plan(findings=in_the_way(view, nodes, gpus_only=True), drains=nodes)
