"""`add`: plan, ask, create, wait; and search on when Google is out of stock."""

import time
from dataclasses import replace

from gpunodes.cluster.gpus import MIG_LABEL, PLUGIN_CONFIG_LABEL
from gpunodes.cluster.machines import machines_of
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import Failure
from gpunodes.core.findings import Finding, finding
from gpunodes.core.snapshot import View
from gpunodes.core.stages import State
from gpunodes.core.text import some
from gpunodes.engine.in_place import free_gpus, wait_for_nodes
from gpunodes.engine.reading import settle
from gpunodes.engine.removal import take_down
from gpunodes.engine.rollout import hold, roll, wait_for_operator
from gpunodes.engine.run import Run
from gpunodes.engine.stock import fill_and_wait, ready_to_order
from gpunodes.health.report import Report
from gpunodes.plan.add import plan_add, require_read_access
from gpunodes.plan.request import Request
from gpunodes.plan.sets.cloud import Cloud
from gpunodes.plan.steps import Plan
from gpunodes.workflows.planning import plan_with_google

_CLEAN_UP_SECONDS = 900
_DRIVER_SETTINGS = (queries.CLUSTER_POLICY, queries.NVIDIA_DRIVER)


def add(run: Run, request: Request, clean_up: bool) -> Report:
    """Gets the requested nodes working. With `clean_up`, a failure deletes the sets that this run made."""
    try:
        report = _add(run, request)
        if clean_up and not report.ready:
            _clean_up(run, wait=True)
    except BaseException as error:
        if clean_up:
            # After a signal the deletion is only started, so that the command still ends at once.
            _clean_up(run, wait=not isinstance(error, KeyboardInterrupt))
        raise
    return report


def _clean_up(run: Run, wait: bool) -> None:
    """Deletes the sets that this run made. What goes wrong is said, and never hides why the run failed."""
    if not wait:
        run.guard.patience = 0
    names = list(run.ledger.created)
    failures = take_down(run, names)
    problems = [found for findings in failures.values() for found in findings]
    going = [name for name in names if name not in failures]
    try:
        if wait and going:
            problems += run.wait_until_gone(dict.fromkeys(going), time.monotonic() + _CLEAN_UP_SECONDS).findings
    except Failure as error:
        run.ui.say(f"The clean-up could not be followed: {error}")
    if problems:
        run.ui.show_findings("The clean-up did not finish:", problems)


def _add(run: Run, request: Request) -> Report:
    run.skipped += request.options.skip_checks
    plan, cloud = _plan(run, request)
    _track(run, plan)
    run.agree(plan)
    deletes_a_set = any(step.action == "delete" and step.kind == queries.MACHINE_SET for step in plan.steps)
    if plan.drains or deletes_a_set or any(planned.shrinks for planned in plan.sets):
        plan = run.clear(plan, lambda: _plan(run, request, cloud)[0])
    hold(run, plan)

    report = _carry_out(run, request, plan)
    if not report.ready:
        return report

    rolled = roll(run)
    if not rolled.ready:
        return replace(rolled, nodes=report.nodes)
    if request.options.mig or request.options.time_slice:
        return replace(report, findings=_not_shared(report) + report.findings)
    return report


def _plan(run: Run, request: Request, cloud: Cloud | None = None) -> tuple[Plan, Cloud | None]:
    def planner(view: View, answers: Cloud | None) -> Plan:
        plan = plan_add(view, request, answers)
        if run.write_options.wait:
            require_read_access(view, request.until)
        return plan

    return plan_with_google(run.connection, planner, cloud)


def _carry_out(run: Run, request: Request, plan: Plan) -> Report:
    if not (checked := ready_to_order(run, plan)).ready:
        return checked
    if not (freed := free_gpus(run, plan)).ready:
        return freed
    if not run.ledger.holds:
        run.write(plan.steps)
    elif not (changed := _write_with_new_driver(run, plan)).ready:
        return changed
    if not (shown := wait_for_nodes(run, plan, request.until)).ready:
        return shown
    return fill_and_wait(run, plan, request.until, request.options.stock_seconds)


def _write_with_new_driver(run: Run, plan: Plan) -> Report:
    """Writes a plan that changes the driver, and gives that to the set's own nodes. The others' turn comes last."""
    steps = plan.steps
    updates = [step for step in steps if step.action == "change" and step.kind in _DRIVER_SETTINGS]
    if updates and not any(step.after for step in steps):
        # A node that joins before the operator has caught up would get the old driver, and keep it.
        run.write(updates)
        taken_up = wait_for_operator(run)
        if not taken_up.ready:
            return taken_up
        steps = [step for step in steps if step not in updates]
    run.write(steps)
    return roll(run, only=_nodes_of(run, plan))


def _track(run: Run, plan: Plan) -> None:
    for planned in plan.sets:
        if planned.live:
            run.ledger.track(planned.name, planned.live)


def _nodes_of(run: Run, plan: Plan) -> list[str]:
    machines = settle(
        run.connection, lambda view: [machine for planned in plan.sets for machine in machines_of(view, planned.name)]
    )
    return [machine.node_name for machine in machines]


def _not_shared(report: Report) -> list[Finding]:
    """Sharing was asked for, and a node with other GPUs than the template's does not get it in place."""

    def is_behind(target: Target) -> bool:
        wanted = target.machine_set.node_labels
        return any(wanted.get(key) not in (None, target.labels.get(key)) for key in (MIG_LABEL, PLUGIN_CONFIG_LABEL))

    behind = [node.target for node in report.nodes if is_behind(node.target)]
    if not behind:
        return []
    nodes = some(target.name for target in behind)
    message = f"These nodes are older than the template, and do not share their GPUs as asked: {nodes}."
    return [finding(Code.MACHINES_OUTDATED, message, *(target.ref for target in behind), state=State.FATAL)]
