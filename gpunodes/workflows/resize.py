"""`scale` and `remove`."""

from functools import partial

from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.cluster.machines import MachineSet, autoscaler_of, find_set, machines_of, need_machine_sets
from gpunodes.cluster.marks import is_ours
from gpunodes.cluster.pools import select
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import Failure
from gpunodes.core.findings import Finding, errors
from gpunodes.core.objects import is_deleting, name_of
from gpunodes.core.snapshot import Snapshot, View
from gpunodes.core.stages import Stage
from gpunodes.engine.reading import settle
from gpunodes.engine.removal import delete_each, not_removed, take_down
from gpunodes.engine.run import Run
from gpunodes.engine.stock import fill_and_wait, ready_to_order
from gpunodes.health.report import Report
from gpunodes.plan.add import check_sets, lacks_an_operator, require_read_access
from gpunodes.plan.expiry.deadline import plan_expiry
from gpunodes.plan.expiry.sweep import has_expired, plan_remove_expired
from gpunodes.plan.pools.offers import search_notes
from gpunodes.plan.pools.orders import open_search
from gpunodes.plan.pools.priorities import plan_unranking
from gpunodes.plan.pools.scale import plan_scale
from gpunodes.plan.profile import Profile
from gpunodes.plan.sets.cloud import Cloud
from gpunodes.plan.sets.resize import abandoned, no_such_set, plan_remove
from gpunodes.plan.steps import Plan
from gpunodes.plan.teams.following import follow_sets, plan_leftovers, with_leftovers
from gpunodes.workflows.planning import plan_with_google


def scale(run: Run, reference: str, replicas: int, options: Profile) -> Report:
    """Resizes a pool or a set, and waits for its new nodes to work or its surplus VMs to go."""

    def planner(view: View, cloud: Cloud | None) -> Plan:
        plan = plan_scale(view, reference, replicas, options, cloud)
        if _grows(plan) or plan.growth:
            check_sets(view, plan, options, cloud)
            plan.notes += search_notes(plan, options.wait_for_stock, run.write_options.wait)
            open_search(plan, run.write_options.wait)
            if run.write_options.wait:
                require_read_access(view, _last_stage(plan))
            plan_expiry(view, plan, None)
        else:
            plan.choices = []
        follow_sets(view, plan)
        return plan

    run.skipped += options.skip_checks
    plan, cloud = plan_with_google(run.connection, planner)
    run.agree(plan)
    for planned in plan.sets:
        if planned.live:
            run.ledger.track(planned.name, planned.live)
    shrinks = any(planned.shrinks for planned in plan.sets)
    if shrinks:
        plan = run.clear(plan, lambda: settle(run.connection, partial(planner, cloud=cloud)))
    if not (checked := ready_to_order(run, plan)).ready:
        return checked
    run.write(plan.steps)
    if run.write_options.wait and not _grows(plan):
        # With nothing to change, an earlier scale-down may still be under way.
        gone = run.wait_until_gone({planned.name: planned.wanted.replicas for planned in plan.sets})
        if not gone.ready or (not plan.growth and (shrinks or not replicas)):
            return gone
    return fill_and_wait(run, plan, _last_stage(plan), options.stock_seconds)


def _grows(plan: Plan) -> bool:
    return any(planned.new_vms for planned in plan.sets)


def _last_stage(plan: Plan) -> Stage:
    """How far a scale waits. The set's mark may be older than the install of the operator that it lacked."""
    has_operators = _grows(plan) and not lacks_an_operator(plan)
    return Stage.WORKLOAD if has_operators else plan.sets[0].wanted.until


def remove(run: Run, references: list[str], ignore_not_found: bool) -> Report:
    """Removes pools and sets. No set is removed unless all of them may be."""

    def set_names(view: View) -> list[str]:
        selected: list[str] = []
        for reference in references:
            selection = select(view, reference)
            has_remains = any(_has_remains(view, name) for name in selection.set_names)
            if not ignore_not_found and not has_remains and not plan_leftovers(view, [reference]).followed:
                raise no_such_set(view, selection.name)
            selected += selection.set_names
        return list(dict.fromkeys(selected))

    def planner(view: View) -> Plan:
        plan = Plan()
        for name in names:
            plan.extend(plan_remove(view, name))
        plan.extend(plan_unranking(view, set(names)))
        follow_sets(view, plan)
        plan.extend(plan_leftovers(view, references))
        return plan

    run.skipped += [Code.NOT_OURS] if run.write_options.force else []
    snapshot = Snapshot(load_catalogue())
    names = settle(run.connection, set_names, snapshot)
    plan = settle(run.connection, planner, snapshot)
    run.agree(plan)
    _track(run, names, plan)
    plan = run.clear(plan, lambda: settle(run.connection, planner))
    failures = delete_each(run, plan.steps)
    run.follow()
    return _until_gone(run, names, failures)


def _has_remains(view: View, name: str) -> bool:
    autoscaler = autoscaler_of(name, view.peek(queries.MACHINE_AUTOSCALERS))
    return bool(find_set(view, name) or machines_of(view, name) or is_ours(autoscaler))


def remove_expired(run: Run) -> Report:
    """A set that cannot be removed does not keep the others, and their bill, alive."""

    def planner(view: View) -> tuple[dict[str, Plan], list[str]]:
        expired = [machine_set for machine_set in need_machine_sets(view) if has_expired(view, machine_set)]
        # An earlier sweep may have been cut short, or be stuck in a drain.
        going = [name for name, machines in abandoned(view).items() if all(map(is_deleting, machines))]
        return {name: plan_remove(view, name) for name in map(name_of, expired)}, going

    plans, going = settle(run.connection, planner)
    removable, kept = Plan(), list[Finding]()
    for name, plan in list(plans.items()):
        _track(run, [name], plan)
        try:
            run.check(plan)
        except Failure as error:
            plan.findings.append(not_removed(name, error))
        if plan.refused:
            kept += errors(plans.pop(name).findings)
        else:
            removable.extend(plan)
    removable = settle(run.connection, partial(with_leftovers, removal=removable))
    if not plans and not going and not removable.followed:
        run.ui.say("No expired set can be removed." if kept else "No set has expired.")
        return Report(findings=kept)
    run.agree(removable)
    _track(run, going, removable)
    # Idle sets first: waiting for one set's jobs must not keep another running.
    names = sorted(plans, key=lambda name: any(found.code is Code.PODS_IN_THE_WAY for found in plans[name].findings))
    failures = take_down(run, names, plan_remove_expired)
    run.follow()
    return _until_gone(run, [*names, *going], failures, kept)


def _track(run: Run, names: list[str], plan: Plan) -> None:
    sets = {name_of(step.obj): MachineSet(step.obj) for step in plan.steps if step.kind == queries.MACHINE_SET}
    for name in names:
        run.ledger.track(name, sets.get(name))


def _until_gone(
    run: Run, names: list[str], failures: dict[str, list[Finding]], kept: list[Finding] | None = None
) -> Report:
    going = [name for name in names if name not in failures]
    report = run.wait_until_gone(dict.fromkeys(going)) if run.write_options.wait and going else Report()
    problems = [*(kept or []), *(found for findings in failures.values() for found in findings)]
    return Report(report.nodes, problems + report.findings, report.timed_out)
