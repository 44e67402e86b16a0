"""What every command that writes goes through: look, ask, cordon, look again, write, wait."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from gpunodes.adapters.connection import Connection
from gpunodes.adapters.kube.session import ApiError
from gpunodes.adapters.threads import remaining, start
from gpunodes.cluster.expiry import is_enforced
from gpunodes.cluster.machines import MachineSet
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import Failure
from gpunodes.core.findings import Finding, errors, grouped
from gpunodes.core.objects import Obj
from gpunodes.core.remedies import Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.text import some
from gpunodes.engine.expiry import create_armed
from gpunodes.engine.guard import Guard
from gpunodes.engine.ledger import Ledger
from gpunodes.engine.reading import settle
from gpunodes.engine.teams import follow
from gpunodes.engine.ui import Ui, WriteOptions
from gpunodes.engine.waiting import wait
from gpunodes.engine.writing import check_on_server, side_by_side
from gpunodes.health.machines.shutdown import shutdown
from gpunodes.health.report import Report, Scope
from gpunodes.plan.jobs import can_be_waited_for, in_the_way
from gpunodes.plan.steps import Plan, Step, gitops_refusals

_DONE = {"create": "Created", "change": "Changed", "delete": "Deleted"}
_JOBS = Code.PODS_IN_THE_WAY


class Refused(Failure):
    def __init__(self, findings: list[Finding], shown: bool = True) -> None:
        """`shown`: whether the user has seen the findings, with the plan."""
        super().__init__("Refused. Nothing was changed.")
        self.findings, self.shown = errors(findings), shown
        self.exit_code = Report(findings=findings).exit_code


class Run:
    def __init__(self, connection: Connection, ui: Ui, write_options: WriteOptions) -> None:
        self.connection, self.ui, self.write_options = connection, ui, write_options
        self.ledger = Ledger(connection)
        self.guard = Guard(connection, ui, self.ledger, write_options.wait_for_jobs)
        # The codes that the user has overruled.
        self.skipped: list[str] = [_JOBS, Code.COULD_NOT_READ] if write_options.force else []
        self.pending: list[Step] = []  # steps that wait for a prerequisite
        self.followed: dict[tuple[str, str], bool] = {}  # as in the plan that was agreed
        self.report: Report | None = None
        self.started: datetime | None = None  # when the writes began
        self.deadline = 0.0

    @property
    def is_forced(self) -> bool:
        return _JOBS in self.skipped

    def check(self, plan: Plan) -> None:
        """Adds Git's and the server's objections to the plan, and takes away those that the user has overruled."""
        plan.findings += gitops_refusals(plan.steps)
        if self.is_forced:
            plan.findings = _only_warn(plan.findings, lambda found: found.code is _JOBS, "They will be evicted.")
        elif self.guard.patience and (plan.drains or plan.restarts):
            plan.findings = _only_warn(plan.findings, can_be_waited_for, "They are waited for, on cordoned nodes.")
        check_on_server(self.connection.cluster, plan, self.skipped, writes=True)

    def agree(self, plan: Plan) -> None:
        """Shows the plan, and returns only if it may be carried out."""
        self.check(plan)
        self.ui.show_plan(plan)
        if plan.refused:
            self.report = Report(findings=plan.findings)
            raise Refused(plan.findings)
        if (plan.steps or plan.restarts) and not self.write_options.yes:
            self.ui.confirm(f"Make these changes on {self.connection.login.server}?")
        self.connection.may_end_pods = True
        self.followed |= plan.followed
        self.started, self.deadline = self.connection.now(), time.monotonic() + self.write_options.timeout

    def clear(self, agreed: Plan, replan: Callable[[], Plan]) -> Plan:
        """The plan afresh, once the nodes that it drains are cordoned and no job is left on them."""
        plan, before = agreed, list[str]()
        while True:
            cordoned = [] if self.is_forced else plan.drains
            self.guard.uncordon(set(before).difference(cordoned))
            before = cordoned
            self.guard.cordon(cordoned, "drain")
            plan = replan()
            refusals = self._recheck(plan, agreed)
            if not self.is_forced and not set(plan.drains) <= set(cordoned):
                continue  # a node has joined, or another is the better one to take
            # Jobs that stand only in the way of a driver restart are the rollout's to wait for.
            on_drained = settle(self.connection, partial(in_the_way, nodes=plan.drains)) if refusals else []
            at_risk = _subjects(refusals) & _subjects(on_drained)
            if not at_risk:
                self.guard.cleared.update(cordoned)
                return plan
            self.deadline += self.guard.wait_for_jobs(plan.drains, pods=at_risk)

    def _recheck(self, plan: Plan, agreed: Plan) -> list[Finding]:
        """Raises unless the new plan may go on. Returns the jobs that it must wait for."""
        plan.overrule(self.skipped)
        refusals = errors(plan.findings)
        if not _agreed_changes(plan) <= _agreed_changes(agreed):
            raise Failure("The cluster has changed since the plan was made. Run the command again.")
        if refusals and not (self.guard.patience and all(map(can_be_waited_for, refusals))):
            raise Refused(refusals, shown=False)
        return refusals

    def write(self, steps: list[Step]) -> None:
        self.pending = [step for step in steps if step.after]
        for group in side_by_side([step for step in steps if not step.after]):
            if len(group) == 1:
                self.perform(group[0])
            else:
                self.ledger.write_together(group)
                self.ui.say(f"{_DONE[group[0].action]} {some(step.ref for step in group)}")
        self.follow(insist=True)

    def perform(self, step: Step) -> None:
        if step.is_preview:
            return
        if step.kind == queries.MACHINE_SET and step.action == "create" and is_enforced(MachineSet(step.obj)):
            create_armed(self.connection, step, self._write)
        else:
            self._write(step)

    def follow(self, insist: bool = False) -> None:
        """Brings the pools' HardwareProfiles and quotas up to date. To be called whenever their sets have changed.

        A failure is a warning; but with `insist` it is raised, if an option has asked for what failed.
        """
        followed = {key: insist and is_asked for key, is_asked in self.followed.items()}
        if failures := follow(self.connection, followed, self._write):
            self.ui.show_findings("Not all has followed the sets:", failures)

    def _write(self, step: Step) -> Obj | None:
        stored = self.ledger.write(step)
        if step.kind == queries.INSTALL_PLAN and step.action != "delete":
            verb = "Approved"
        elif step.action == "create" and not stored:
            verb = "Found"
        else:
            verb = _DONE[step.action]
        self.ui.say(f"{verb} {step.ref}")
        return stored

    def wait(self, decide: Callable[[View], Report], give_up: Callable[[Report], bool] | None = None) -> Report:
        """Waits on a verdict that is ready only once the pending steps are done too."""

        def with_pending(view: View) -> Report:
            report = decide(view)
            waits = [
                step.after.waiting()
                for step in self.pending
                if step.after and (step.after.due(view, step) or not step.after.is_overtaken(view))
            ]
            return replace(report, findings=grouped(waits) + report.findings) if report.ready else report

        def noted(report: Report) -> bool:
            self.report = report
            self.ledger.observe(report)
            return give_up(report) if give_up else report.is_fatal

        self.report = wait(self.connection, self.ui, with_pending, self.deadline, self._advance, noted)
        self.ledger.observe(self.report)
        return self.report

    def watch(self, decide: Callable[[View], Report], deadline: float | None = None) -> Report:
        """Waits on a verdict alone, and writes nothing."""

        def noted(report: Report) -> bool:
            self.ledger.observe(report)
            return report.is_fatal

        return wait(self.connection, self.ui, decide, deadline or self.deadline, give_up=noted)

    def _advance(self, view: View) -> None:
        """Carries out the pending steps that have fallen due, and drops those that someone else has done."""
        for step in list(self.pending):
            if step.after and (step.after.is_overtaken(view) or self._attempt(step.after.due(view, step))):
                self.pending.remove(step)

    def _attempt(self, step: Step | None) -> bool:
        if not step:
            return False
        try:
            self.perform(step)
        except ApiError as error:
            if error.status == 404 or error.transient:  # its CRD or webhook is not served yet
                return False
            raise
        return True

    def wait_until_gone(self, keep: dict[str, int | None], deadline: float | None = None) -> Report:
        """Until each named set has no more Machines than that, and so no more VMs. None is for a deleted set."""
        report = self.watch(lambda view: shutdown(view, keep, Scope(since=self.started)), deadline)
        if report.ready:
            self.ledger.forget([name for name, allowed in keep.items() if allowed is None])
        return report

    def close(self, seconds: float, succeeded: bool) -> None:
        """However the command ends: lifts what the guard has left, and reads what exists."""
        standing_down = start(self.guard.stand_down)
        deadline = time.monotonic() + seconds
        if not succeeded:
            following = start(self.follow)
            self.ledger.refresh(seconds)
            with suppress(TimeoutError):
                following.result(remaining(deadline))
        with suppress(Failure, TimeoutError):  # the ledger still lists what could not be lifted
            standing_down.result(remaining(deadline))


def _only_warn(findings: list[Finding], applies: Callable[[Finding], bool], outcome: str) -> list[Finding]:
    return [replace(found.as_warning(), remedy=Remedy(outcome)) if applies(found) else found for found in findings]


def _subjects(findings: list[Finding]) -> set[str]:
    return {subject for found in findings for subject in found.objects}


def _agreed_changes(plan: Plan) -> set[tuple[str, str]]:
    """What the user has agreed to. Which Machines are marked, and which nodes cordoned, may change with the jobs."""
    return {
        (step.action, step.ref)
        for step in plan.steps
        if not step.is_preview and (step.action != "change" or step.kind not in (queries.MACHINE, queries.NODE))
    }
