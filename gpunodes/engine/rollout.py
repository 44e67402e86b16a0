"""Carrying a driver change to the nodes: hold them all, then free one at a time, once it is cordoned and idle."""

import time
from collections.abc import Callable, Collection
from functools import partial

from gpunodes.cluster.operands import DRIVER, pod_of
from gpunodes.cluster.targets import Target
from gpunodes.cluster.upgrades import (
    HELD,
    RESTARTED,
    UPGRADE_SKIP,
    UPGRADE_STATE,
    WAS_CORDONED,
    is_automatic,
    is_held,
    is_held_by_others,
)
from gpunodes.core import queries
from gpunodes.core.errors import Failure
from gpunodes.core.findings import Finding, grouped
from gpunodes.core.objects import Obj, annotations_of, holds
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.core.text import some
from gpunodes.engine.reading import settle
from gpunodes.engine.run import Refused, Run
from gpunodes.engine.waiting import wait
from gpunodes.health.report import NodeReport, Report
from gpunodes.plan.jobs import CORDONED, Job, in_the_way, jobs_on
from gpunodes.plan.operators.restarts import auto_upgrade_resets, nodes_to_hold, restarts_all_at_once
from gpunodes.plan.operators.rollout import (
    Progress,
    awaited_jobs,
    driver_nodes,
    gpu_nodes,
    hold_patch,
    left_held,
    not_taken_up,
    progress,
    still_terminating,
    unevictable_jobs,
    up_to_date_nodes,
)
from gpunodes.plan.steps import Plan, Step

_MARK_RESTARTED: Obj = {"metadata": {"annotations": {HELD: RESTARTED}}}


def hold(run: Run, plan: Plan) -> None:
    """Makes it safe to write the plan: keeps the operator from restarting any driver under a job."""
    at_once = any(map(restarts_all_at_once, plan.steps))
    if at_once:
        clear_all(run)
    _hold(run, settle(run.connection, partial(nodes_to_hold, plan=plan)))
    if at_once:
        run.ledger.patch_nodes(dict.fromkeys(run.ledger.holds, _MARK_RESTARTED))


def _hold(run: Run, targets: list[Target]) -> None:
    """A node that someone else holds back stays theirs."""
    targets = [target for target in targets if not is_held_by_others(target)]
    run.ledger.holds |= {target.name for target in targets}
    patches = {target.name: patch for target in targets if (patch := hold_patch(target.node))}
    if patches:
        run.ledger.patch_nodes(patches)


def clear_all(run: Run) -> None:
    """For a write that takes the driver from all GPU nodes together. Returns once they are cordoned and idle."""
    nodes: list[str] = []
    while joined := sorted({target.name for target in settle(run.connection, gpu_nodes)}.difference(nodes)):
        nodes += joined
        run.guard.cordon(joined, "driver")
        if run.guard.patience:
            run.deadline += run.guard.wait_for_jobs(nodes, gpus_only=True)
    if run.is_forced:
        jobs = settle(run.connection, partial(jobs_on, nodes=nodes, gpus_only=True))
        _end(run, [pod for on_node in jobs.values() for pod, _ in on_node])
    elif busy := settle(run.connection, partial(in_the_way, nodes=nodes, gpus_only=True)):
        raise Refused(busy, shown=False)
    stopping = run.watch(_all_stopped)
    if not stopping.ready:
        raise Failure(f"Timed out. {stopping.findings[0].message}")


def _all_stopped(view: View) -> Report:
    """On a node that is down, nothing would ever confirm that a pod has stopped."""
    nodes = [target.name for target in gpu_nodes(view) if holds(target.node, "Ready")]
    return Report(findings=still_terminating(view, nodes))


def _end(run: Run, pods: list[Obj]) -> None:
    for pod in pods:
        run.perform(Step("delete", queries.POD, pod, pod))


def lift_holds(run: Run) -> None:
    """Takes what an unfinished run has left off the nodes, if there is no policy now that could restart a driver."""
    targets = settle(run.connection, lambda view: [] if view.need(queries.POLICIES) else gpu_nodes(view))
    ours = [target for target in targets if annotations_of(target.node).get(CORDONED) == "driver"]
    run.ledger.cordons |= {target.name for target in ours}  # they are lifted when the run closes
    run.ledger.patch_nodes({target.name: _unhold("") for target in targets if is_held(target.node)})


def watch_holding(run: Run, decide: Callable[[View], Report], seen: set[str], deadline: float | None = None) -> Report:
    """Waits on a verdict, and holds each GPU node that joins meanwhile: each that is not in `seen` yet."""

    def with_nodes(view: View) -> Report:
        driver_nodes(view)  # so that they are watched
        return decide(view)

    def hold_newcomers(view: View) -> None:
        newcomers = [target for target in driver_nodes(view) if target.name not in seen]
        _hold(run, newcomers)
        seen.update(target.name for target in newcomers)

    return wait(run.connection, run.ui, with_nodes, deadline or run.deadline, hold_newcomers)


def wait_for_operator(run: Run) -> Report:
    """Waits until the operator has put a change into the held nodes' DaemonSets."""

    def taken_up(view: View) -> Report:
        return Report(findings=grouped(not_taken_up(view, run.ledger.holds)))

    return watch_holding(run, taken_up, set(run.ledger.holds))


def roll(run: Run, only: Collection[str] | None = None) -> Report:
    """Restarts the driver on the held nodes, or on `only` those of them. A failure stops it, and the rest stay held."""
    if not run.ledger.holds:
        return Report()
    return _Rollout(run, only).finish()


class _Rollout:
    def __init__(self, run: Run, only: Collection[str] | None) -> None:
        self._run, self._only = run, only
        self._seen = run.ledger.holds | settle(run.connection, up_to_date_nodes)
        self._released: list[str] = []  # the nodes whose driver is restarting now
        self._done = 0

    def finish(self) -> Report:
        run = self._run
        while True:
            report = self._watch(lambda view: _as_report(self._look(view).under_way))
            if not report.ready:
                return report
            standing = settle(run.connection, self._look)
            if standing.under_way:
                continue
            self._let_go(standing)
            if not standing.due:
                break
            if not (report := self._take_turn(standing)).ready:
                return report
            if self._may_leave():
                return Report()
        if self._only is None or not run.ledger.holds:  # no other rollout will follow
            for step in settle(run.connection, auto_upgrade_resets):
                run.perform(step)
        return Report(findings=grouped(map(left_held, standing.down)))

    def _held(self) -> set[str]:
        holds = self._run.ledger.holds
        return set(holds) if self._only is None else holds.intersection(self._only)

    def _look(self, view: View) -> Progress:
        return progress(view, self._held(), self._released)

    def _watch(self, decide: Callable[[View], Report], deadline: float | None = None) -> Report:
        if self._only is None:
            return watch_holding(self._run, decide, self._seen, deadline)
        return self._run.watch(decide, deadline)  # the nodes that join now are the caller's own, with the new driver

    def _may_leave(self) -> bool:
        """With --no-wait the last restart is not followed, unless something has to be written after it."""
        run = self._run
        if run.write_options.wait or self._held() or run.ledger.cordons:
            return False
        return not settle(run.connection, auto_upgrade_resets)

    def _let_go(self, standing: Progress) -> None:
        """Lifts the cordons and holds of the nodes that have the right driver."""
        run = self._run
        if self._released:
            self._done += len(self._released)
            run.ui.say(f"Done with {some(self._released)}: {self._done} of {self._done + len(standing.due)}.")
        waiting = {target.name for target in (*standing.due, *standing.down)}
        nodes = self._held().union(self._released) - waiting
        self._released = []
        run.guard.uncordon(nodes)
        held = run.ledger.holds & nodes
        # After a change that was taken back, the operator would still evict the jobs of a node that it has queued.
        run.ledger.patch_nodes({name: _unhold("upgrade-done" if name in standing.queued else "") for name in held})
        run.ledger.holds -= nodes

    def _take_turn(self, standing: Progress) -> Report:
        """Restarts as many idle nodes as may go at once, or else waits until one is idle. Not ready if it must stop."""
        run, due = self._run, [target.name for target in standing.due]

        def look(view: View) -> tuple[dict[str, list[Job]], list[Finding]]:
            return jobs_on(view, due, gpus_only=True), in_the_way(view, due, gpus_only=True)

        jobs, refusal = settle(run.connection, look)
        least_busy = sorted(standing.due, key=lambda target: len(jobs[target.name]))
        if candidates := [
            target for target in least_busy[: standing.at_once] if run.is_forced or not jobs[target.name]
        ]:
            return self._restart(candidates)
        if not run.guard.patience:
            return Report(findings=refusal)
        # No restart follows at once: after hours, the node may be idle only because it has gone down.
        self._wait_for_one(least_busy, standing.most_unavailable)
        return Report()

    def _wait_for_one(self, least_busy: list[Target], most_unavailable: int) -> None:
        """Waits until any of the nodes is idle, or patience runs out.

        Without a cordon one job would follow another for ever; with all cordoned, a large pool would stand idle until
        each node's turn came. So only a few are, and the rest once half of the remaining wait has brought nothing.
        """
        guard = self._run.guard
        cordoned_first = sorted(least_busy, key=lambda target: target.name not in self._run.ledger.cordons)

        def any_idle(view: View, shown: list[Target]) -> Report:
            jobs = jobs_on(view, [target.name for target in least_busy], gpus_only=True)
            if not all(jobs.values()):
                return Report()
            return _as_report([(target, awaited_jobs(target, jobs[target.name])) for target in shown])

        for targets, share in [(cordoned_first[:most_unavailable], 0.5), (least_busy, 1.0)]:
            guard.cordon([target.name for target in targets], "driver")
            started = time.monotonic()
            report = self._watch(partial(any_idle, shown=targets), started + guard.patience * share)
            waited = time.monotonic() - started
            guard.patience = max(guard.patience - waited, 0)
            self._run.deadline += waited
            if report.ready:
                return

    def _restart(self, candidates: list[Target]) -> Report:
        """Cordons the nodes, and begins the restart on those that no job has got to first."""
        run, names = self._run, [target.name for target in candidates]
        run.guard.cordon(names, "driver")
        run.deadline = time.monotonic() + run.write_options.timeout  # anew for each batch, so that it suits any pool
        if run.is_forced:
            _end(run, settle(run.connection, partial(unevictable_jobs, nodes=names)))

        def stopped(view: View, batch: list[Target]) -> Report:
            return Report(findings=still_terminating(view, [target.name for target in batch]))

        def look(view: View) -> tuple[list[Target], list[Obj | None], Report]:
            jobs = jobs_on(view, names, gpus_only=True)
            batch = [target for target in candidates if run.is_forced or not jobs[target.name]]
            pods = [None if is_automatic(view, target.labels) else pod_of(view, DRIVER, target) for target in batch]
            return batch, pods, stopped(view, batch)

        batch, pods, report = settle(run.connection, look)
        if not report.ready and not (report := self._watch(partial(stopped, batch=batch))).ready:
            return report
        for target, pod in zip(batch, pods, strict=True):
            if pod:
                _delete_driver(run, target, pod)
            else:
                _hand_over(run, target)
            self._released.append(target.name)
            run.ui.say(f"Restarting the driver on {target.name}.")
        return Report()


def _as_report(waits: list[tuple[Target, Finding]]) -> Report:
    nodes = [NodeReport(target, trouble, 0, Stage.DRIVER) for target, trouble in waits]
    return Report(nodes, grouped(trouble for _, trouble in waits))


def _unhold(state: str) -> Obj:
    """The patch that lifts a hold and, if a state is given, puts the node in that state of the operator's upgrade."""
    labels = {UPGRADE_SKIP: None} | ({UPGRADE_STATE: state} if state else {})
    return {"metadata": {"labels": labels, "annotations": {HELD: None}}}


def _hand_over(run: Run, target: Target) -> None:
    """In one write the node loses its hold and our cordon becomes the operator's, which lifts it after the upgrade."""
    has_failed = target.labels.get(UPGRADE_STATE) == "upgrade-failed"  # the operator never retries that by itself
    patch = _unhold("upgrade-required" if has_failed else "")
    if target.name in run.ledger.cordons:
        patch["metadata"]["annotations"] |= {CORDONED: None, WAS_CORDONED: None}
    run.ledger.patch_nodes({target.name: patch})
    run.ledger.holds.discard(target.name)
    run.ledger.cordons.discard(target.name)


def _delete_driver(run: Run, target: Target, pod: Obj) -> None:
    """Where the operator's upgrade controller cannot be used. The node stays held until its new driver works."""
    run.ledger.patch_nodes({target.name: _MARK_RESTARTED})
    run.ledger.write(Step("delete", queries.POD, pod, pod))
