"""Google's answer to each of a pool's Machines: granted, refused, or yet to come."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpunodes.cluster.machines import Machine, find_set, machines_of
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, name_of, ref
from gpunodes.core.snapshot import Operations, View
from gpunodes.core.stages import Stage
from gpunodes.health.report import NodeReport, Report
from gpunodes.health.stages.cloud import gcloud_instance, inserts_by_vm, inserts_for, operations_of
from gpunodes.plan.sets.resize import staying_machines

# Where the provider never sees the VM it inserts again and again, and may never leave a gap between two attempts.
_HOPELESS_INSERTS = 4
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Grants(Report):
    """A report on a pool's nodes, with its Machines sorted by Google's answer."""

    granted: list[Machine] = field(default_factory=list)
    refused: list[tuple[Machine, Finding]] = field(default_factory=list)
    undecided: int = 0  # also the replicas that have no Machine yet
    has_other_fault: bool = False  # a fatal one that no other placement would avoid


def grants_in(view: View, report: Report, wanted: int, replaces_spot: bool = False) -> Grants:
    """Sorts the report's Machines. With `replaces_spot`, a Spot VM that Google has taken back counts as refused.

    Those of a set that has yet to follow a shrink are undecided. It has been shrunk for its refused Machines already,
    and shrinking it again would take the VMs that run.
    """
    set_names = {node.target.machine.group for node in report.nodes}
    behind = {name for name in set_names if _has_surplus(view, name)}
    granted, refused, answers = [], [], set[str]()
    for node in report.nodes:
        machine, refusal = node.target.machine, _refusal(node, replaces_spot)
        if refusal:
            answers.update(refusal.objects)
        if machine.group in behind:
            continue
        inserts = [] if machine.has_vm or machine.phase == "Failed" else inserts_for(view, machine)
        if refusal and _stands(refusal, inserts):
            refused.append((machine, refusal))
        elif machine.has_vm or node.target.node or _was_granted(inserts):
            granted.append(machine)
    has_other_fault = any(found.is_fatal and not answers.intersection(found.objects) for found in report.findings)
    undecided = max(wanted, len(report.nodes)) - len(granted) - len(refused)
    findings = [*map(_letting_go, sorted(behind)), *report.findings]
    return Grants(report.nodes, findings, False, granted, refused, undecided, has_other_fault)


def _refusal(node: NodeReport, replaces_spot: bool) -> Finding | None:
    trouble = node.trouble
    if not trouble or not trouble.is_fatal or node.target.machine.has_vm:
        return None
    is_reclaimed = replaces_spot and trouble.code is Code.SPOT_RECLAIMED
    return trouble if trouble.stage is Stage.CLOUD or is_reclaimed else None


def _stands(refusal: Finding, inserts: list[Obj]) -> bool:
    """The provider may have asked again since, and that attempt may be under way or have succeeded."""
    if refusal.code is Code.SPOT_RECLAIMED or not inserts or inserts[-1].get("error"):
        return True
    return _is_under_way(inserts) and sum("error" in insert for insert in inserts) >= _HOPELESS_INSERTS


def _is_under_way(inserts: list[Obj]) -> bool:
    return any(insert.get("status") != "DONE" for insert in inserts)


def _was_granted(inserts: list[Obj]) -> bool:
    return bool(inserts) and inserts[-1].get("status") == "DONE" and not inserts[-1].get("error")


def is_final(machine: Machine) -> bool:
    """Whether the provider has stopped asking for this refused Machine's VM. It inserts only until it has seen one."""
    return machine.phase == "Failed" or machine.was_granted


def given_back(view: View, returned: Sequence[Machine]) -> Report:
    """Ready once their sets have let go of these Machines, and none of them can still get a VM.

    Until then a Machine would be counted as refused again, and a granted one would pay for it.
    """
    set_names = sorted({machine.group for machine in returned})
    findings = [_letting_go(name) for name in set_names if _has_surplus(view, name)]
    unsettled: dict[Operations, list[Machine]] = {}
    for machine in returned:
        if not is_final(machine):
            unsettled.setdefault(operations_of(machine), []).append(machine)
    for question, machines in unsettled.items():
        findings += _last_attempts(view, question, machines)
    return Report(findings=findings)


def _last_attempts(view: View, question: Operations, returned: list[Machine]) -> Iterator[Finding]:
    """Which of these Machines of one set may still get a VM, or have got one too late."""
    question = question._replace(names=tuple(sorted(map(name_of, returned))))
    inserts_of = inserts_by_vm(view.ask(question, view.now.timestamp() // _POLL_SECONDS))
    still_there = set(map(name_of, machines_of(view, returned[0].group)))
    for machine in returned:
        subject, inserts = ref("machine", machine), inserts_of.get(name_of(machine), [])
        if name_of(machine) in still_there:
            yield finding(Code.STARTING, "Waiting for Machine API to delete the Machine.", subject)
        elif _is_under_way(inserts):
            yield finding(Code.STARTING, "Waiting for Google to end its last attempt.", subject)
        elif _was_granted(inserts):
            message = f"Google granted the VM {name_of(machine)} just as its Machine was deleted. It may still run."
            fix = f"If it does, it is billed: {gcloud_instance('delete', machine)}"
            yield finding(Code.NOT_REMOVED, message, fix=fix).as_warning()


def _has_surplus(view: View, set_name: str) -> bool:
    machine_set = find_set(view, set_name)
    return machine_set is not None and len(staying_machines(view, set_name)) > machine_set.replicas


def _letting_go(set_name: str) -> Finding:
    return finding(Code.STARTING, "Waiting for Machine API to delete Machines.", f"machineset/{set_name}")
