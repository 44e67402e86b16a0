"""`upgrade`: hold every GPU node, take the operator along its route, and then restart the drivers one by one."""

import time
from dataclasses import replace
from functools import partial

from gpunodes.adapters.connection import Connection
from gpunodes.cluster.installs import GPU, find_install
from gpunodes.cluster.olm import plan_name
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import CannotTell
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, dotted
from gpunodes.core.remedies import Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.core.text import command
from gpunodes.engine.ledger import finished
from gpunodes.engine.reading import settle
from gpunodes.engine.rollout import hold, roll, watch_holding
from gpunodes.engine.run import Run
from gpunodes.health.report import Report
from gpunodes.plan.operators import channels
from gpunodes.plan.operators.next_release import Outlook, check_release
from gpunodes.plan.operators.packages import Offer
from gpunodes.plan.operators.upgrade import listed_pins, newer_channel, plan_upgrade
from gpunodes.plan.profile import Profile
from gpunodes.plan.steps import Step


def upgrade(run: Run, options: Profile) -> Report:
    """Upgrades the operator, the driver or both. The first failure stops it, and the other nodes stay held."""
    run.skipped += options.skip_checks
    planned = settle(run.connection, partial(plan_upgrade, options=options))
    run.agree(planned.plan)
    hold(run, planned.plan)
    run.write(planned.settings)
    for stop in planned.route:
        discarded = _subscribe(run, stop, planned.route[-1].channel)
        if not (report := _follow_olm(run, stop, discarded)).ready:
            return report
    if planned.branches:
        run.write(settle(run.connection, partial(listed_pins, branches=planned.branches)))
    return _with_way_back(roll(run), planned.way_back)


def _subscribe(run: Run, stop: Offer, destination: str) -> str:
    """Turns the Subscription to the stop's channel, and clears away what would keep OLM from following it.

    Returns the name of the InstallPlan that it has discarded, if any.
    """

    def look(view: View) -> tuple[Step, list[Step] | None]:
        subscription = find_install(view, GPU).subscription or {"spec": {}}
        return channels.subscribe(subscription, stop, destination), channels.dead_end(view, stop)

    step, deletions = settle(run.connection, look)
    if step.patch:
        run.perform(step)
    if deletions is None:
        return ""
    run.write(deletions)
    _reset_status(run)
    return plan_name(step.obj)


def _reset_status(run: Run) -> None:
    def look(view: View) -> tuple[Obj, Obj]:
        return find_install(view, GPU).subscription or {}, channels.nothing_pending(view)

    subscription, reset = settle(run.connection, look)
    finished(lambda: run.connection.cluster.patch(queries.SUBSCRIPTION, subscription, reset, subresource="status"))


def _follow_olm(run: Run, stop: Offer, discarded: str) -> Report:
    """Approves the InstallPlans that lead to the stop, and waits until that version runs."""
    run.deadline = time.monotonic() + run.write_options.timeout
    seen = set(run.ledger.holds)

    def objection(view: View) -> Finding | None:
        return None if Code.INSTALLPLAN_APPROVAL in run.skipped else channels.shared_plan(view, stop)

    def approval(view: View) -> Step | None:
        return None if objection(view) else channels.approval(view, stop)

    def is_reset_undone(view: View) -> bool:
        """OLM writes a status whole, even from a copy that is older than our reset."""
        return bool(discarded) and plan_name(find_install(view, GPU).subscription) == discarded

    def next_move(view: View) -> Report:
        if channels.has_arrived(view, stop) or approval(view) or is_reset_undone(view):
            return Report()
        return Report(findings=[objection(view) or channels.arrival_trouble(view, stop)])

    while not settle(run.connection, partial(channels.has_arrived, stop=stop)):
        report = watch_holding(run, next_move, seen)
        if not report.ready:
            return report
        if step := settle(run.connection, approval):
            run.perform(step)
        elif settle(run.connection, is_reset_undone):
            _reset_status(run)
    run.ui.say(f"The GPU Operator runs {stop.csv}.")
    return Report()


def _with_way_back(report: Report, way_back: str) -> Report:
    """Adds the command that restores the old driver to the finding of a node that the new one has broken."""
    if report.ready or not report.nodes or not way_back:
        return report
    cause, *others = report.findings
    if cause.stage in (Stage.OPERATOR, Stage.WORKLOAD):  # no driver has been restarted, or none has failed
        return report
    remedy = Remedy(f"{cause.remedy.text} To go back: {way_back}".strip(), cause.remedy.changes)
    return replace(report, findings=[replace(cause, remedy=remedy), *others])


def outcome(run: Run, flags: list[str]) -> list[str]:
    """What runs now, and what to try next. `flags` choose the cluster."""
    version, channel = settle(run.connection, lambda view: (find_install(view, GPU).version, newer_channel(view)))
    if run.ledger.holds:
        drivers = "Some nodes are still held with their old driver."
    else:
        drivers = "No driver restart is left to do." if run.write_options.wait else "Every driver restart has begun."
    arguments = ["upgrade", "--channel", channel] if channel else ["verify", "--smoke-test"]
    next_step = command("gpunodes", *arguments, *flags)
    return [f"The GPU Operator is at {dotted(version) or 'an unknown version'}. {drivers}", f"Next: {next_step}"]


def check_upgrade(connection: Connection, release: Version, skipped: list[str]) -> Outlook:
    return settle(connection, partial(check_release, asked=release, skipped=skipped))


def no_outlook(error: CannotTell) -> Outlook:
    """For a cluster that could not be asked."""
    found = finding(Code.COULD_NOT_READ, str(error), fix="Check the connection and the login.")
    return Outlook((), (), "", [found], ["everything"])
