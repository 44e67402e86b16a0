"""`scale` and `remove`."""

from collections.abc import Callable

from gpunodes.core import sources
from gpunodes.core.machines import expiry_of
from gpunodes.core.objects import is_deleting, name_of
from gpunodes.core.snapshot import View
from gpunodes.health.report import Report
from gpunodes.plan.add import check_sets, require_sight
from gpunodes.plan.preflight import Cloud
from gpunodes.plan.profile import Profile
from gpunodes.plan.resize import abandoned, find_set, machines_of, no_such_set, plan_remove, plan_scale
from gpunodes.plan.steps import Plan, gitops_refusals
from gpunodes.workflows.add import wait_for_plan
from gpunodes.workflows.planning import plan_with_google
from gpunodes.workflows.reading import settle
from gpunodes.workflows.run import Run

_FORCEABLE = ["pods-in-the-way", "not-ours", "could-not-read"]


def scale(run: Run, name: str, replicas: int, options: Profile, force: bool) -> Report:
    def planner(view: View, cloud: Cloud | None) -> Plan:
        plan = plan_scale(view, name, replicas)
        if plan.sets and plan.sets[0].new_vms:
            check_sets(view, plan, options, cloud)
            if run.conduct.wait:
                require_sight(view, "workload")
        return plan

    plan, cloud = plan_with_google(run.live, planner)
    run.agree(
        plan, options.skip_checks + (_FORCEABLE if force else []), lambda: plan_with_google(run.live, planner, cloud)[0]
    )
    run.sets = {name: plan.sets[0].wanted}
    run.write(plan.steps)
    if run.conduct.wait and not plan.sets[0].new_vms:
        # With nothing to change, an earlier scale-down may still be under way.
        gone = run.wait_until_gone({name: replicas})
        if plan.steps or not gone.ready or not replicas:
            return gone
    return wait_for_plan(run, plan)


def remove(run: Run, names: list[str], force: bool, ignore_not_found: bool) -> Report:
    def planner(view: View) -> Plan:
        plan = Plan()
        for name in names:
            part = plan_remove(view, name)
            if not (part.steps or find_set(view, name) or machines_of(view, name) or ignore_not_found):
                raise no_such_set(view, name)
            plan.extend(part)
        return plan

    return _remove(run, names, settle(run.live, planner), force, lambda: settle(run.live, planner))


def remove_expired(run: Run, force: bool) -> Report:
    """A set that cannot be removed does not keep the others, and their bill, alive."""

    def planner(view: View) -> tuple[list[str], Plan, Plan]:
        names, removable, held = [], Plan(), Plan()
        for one in view.need(sources.MACHINE_SETS):
            expiry = expiry_of(one)
            if expiry and expiry <= view.now:
                part = plan_remove(view, name_of(one))
                part.findings += gitops_refusals(part.steps)
                part.overrule(_FORCEABLE if force else [])
                (held if part.refused else removable).extend(part)
                names += [] if part.refused else [name_of(one)]
        # An earlier sweep may have been cut short, or be stuck in a drain.
        names += [name for name, machines in abandoned(view).items() if all(map(is_deleting, machines))]
        return names, removable, held

    names, plan, held = settle(run.live, planner)
    if not names:
        run.ui.say("No set has expired." if not held.refused else "No expired set can be removed.")
    report = _remove(run, names, plan, force, lambda: settle(run.live, planner)[1]) if names else Report()
    return Report(report.nodes, held.findings + report.findings, report.timed_out)


def _remove(run: Run, names: list[str], plan: Plan, force: bool, recheck: Callable[[], Plan]) -> Report:
    run.agree(plan, _FORCEABLE if force else [], recheck)
    run.write(plan.steps)
    return run.wait_until_gone(dict.fromkeys(names, 0)) if run.conduct.wait else Report()
