"""`add`: plan, ask, create, wait; and move on to another zone when Google is out of stock."""

import time
from contextlib import suppress
from functools import partial

from gpunodes.core import sources
from gpunodes.core.errors import Failure
from gpunodes.core.findings import finding
from gpunodes.core.machines import has_vm, replicas_of, zone_of
from gpunodes.core.snapshot import View
from gpunodes.health.assess import assess, operator_findings
from gpunodes.health.cloud import hinted_zones
from gpunodes.health.report import Report, Scope
from gpunodes.plan.add import plan_add, require_sight
from gpunodes.plan.preflight import Cloud
from gpunodes.plan.request import Request
from gpunodes.plan.steps import Plan
from gpunodes.workflows.planning import plan_with_google
from gpunodes.workflows.run import Run

_CLEAN_UP_SECONDS = 900


def add(run: Run, request: Request, clean_up: bool) -> Report:
    try:
        report = _add(run, request)
    except BaseException as error:
        if clean_up:
            # After Ctrl-C the deletion is only started, so that the command still ends at once.
            with suppress(Failure):
                _remove_created(run, wait=not isinstance(error, KeyboardInterrupt))
        raise
    if clean_up and not report.ready:
        _remove_created(run, wait=True)
    return report


def _add(run: Run, request: Request) -> Report:
    def planner(view: View, cloud: Cloud | None, zone: str = "") -> Plan:
        plan = plan_add(view, request, cloud, zone)
        if run.conduct.wait:
            require_sight(view, request.until)
        return plan

    skip = request.options.skip_checks
    plan, cloud = plan_with_google(run.live, planner)
    run.sets = {one.name: one.live for one in plan.sets if one.live}
    shrinks = any(one.shrinks for one in plan.sets)
    run.agree(plan, skip, recheck=(lambda: plan_with_google(run.live, planner, cloud)[0]) if shrinks else None)
    zones, tried = plan.fallback_zones, []
    while True:
        run.write(plan.steps)
        # Only a set that this very run made is ours to remove.
        stock = (
            _Stock(plan)
            if zones is not None and any(step.kind == sources.MACHINE_SET for step in run.created)
            else None
        )
        report = wait_for_plan(run, plan, request.until, stock)
        if not stock or zones is None or not stock.is_out(report):
            return report
        tried.append(zone_of(plan.sets[0].wanted))
        run.ui.say(f"Google is out of stock in {tried[-1]}. Removing the empty set.")
        if not _remove_created(run, wait=True):
            return report
        hints = hinted_zones(report.findings[0].evidence)
        zones = sorted(zones, key=lambda zone: hints.index(zone) if zone in hints else len(hints))
        while zones:
            plan, _ = plan_with_google(run.live, partial(planner, zone=zones.pop(0)), cloud)
            run.check(plan, skip)
            if not plan.refused and not plan.sets[0].live:
                run.ui.say(f"Trying {zone_of(plan.sets[0].wanted)}.")
                break
        else:
            message = f"Google is out of stock in every zone tried: {', '.join(tried)}. No set was left behind."
            fix = "Try again later, or another GPU: gpunodes profiles --available"
            return Report(findings=[finding("gcp-stockout", message, evidence=report.findings[0].evidence, fix=fix)])


class _Stock:
    """Tells a zone with nothing to give from one that has given some."""

    def __init__(self, plan: Plan) -> None:
        self._wanted = replicas_of(plan.sets[0].wanted)
        self._had_vm = False

    def is_out(self, report: Report) -> bool:
        self._had_vm |= any(has_vm(node.target.machine or {}) for node in report.nodes)
        refused = [node for node in report.nodes if node.trouble and node.trouble.code == "gcp-stockout"]
        return not self._had_vm and len(refused) >= max(self._wanted, len(report.nodes)) and self._only_fault(report)

    def give_up(self, report: Report) -> bool:
        """After one refusal, the other Machines' answers decide between moving on and staying."""
        return self.is_out(report) or (report.hopeless and (self._had_vm or not self._only_fault(report)))

    def _only_fault(self, report: Report) -> bool:
        return all(one.code == "gcp-stockout" for one in report.findings if one.final)


def wait_for_plan(run: Run, plan: Plan, until: str = "workload", stock: _Stock | None = None) -> Report:
    installing = bool(run.pending)
    if not run.conduct.wait:
        if not installing:
            return Report()
        # Without its ClusterPolicy a VM would be billed and never work, so the writes are finished all the same.
        return run.wait(
            lambda view: Report(findings=[one for one in operator_findings(view, Scope(installing=True)) if one.final])
        )
    keep = {one.name: replicas_of(one.wanted) for one in plan.sets if one.shrinks}
    if keep and not (gone := run.wait_until_gone(keep)).ready:
        return gone
    scope = Scope(tuple(one.name for one in plan.sets), until=until, installing=installing, since=run.started)
    return run.wait(lambda view: assess(view, scope), *([stock.give_up] if stock else []))


def _remove_created(run: Run, wait: bool) -> bool:
    """Whether their VMs are gone."""
    names = run.undo()
    deadline, run.deadline = run.deadline, time.monotonic() + _CLEAN_UP_SECONDS
    gone = not names or (wait and run.wait_until_gone(dict.fromkeys(names, 0)).ready)
    run.deadline = deadline
    for name in names if gone or not wait else []:
        del run.sets[name]
    return gone
