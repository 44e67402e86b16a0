"""Waiting until the cluster is as a plan wants it."""

from collections.abc import Callable
from functools import partial

from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.engine.run import Run
from gpunodes.health.assess import assess, operator_findings
from gpunodes.health.report import Report, Scope
from gpunodes.plan.steps import Plan, SetPlan

ANY_NUMBER = 10**6  # as the most replicas that a set may have


def wait_for_plan(
    run: Run, plan: Plan, until: Stage = Stage.WORKLOAD, give_up: Callable[[Report], bool] | None = None
) -> Report:
    """Waits until the plan's sets have the nodes that were asked for, and those work."""
    if not run.write_options.wait:
        # Without its ClusterPolicy a VM would be billed and never work, so the writes are finished all the same.
        return run.wait(failed_installs) if run.pending else Report()
    keep: dict[str, int | None] = {planned.name: planned.wanted.replicas for planned in plan.sets if planned.shrinks}
    if keep and not (gone := run.wait_until_gone(keep)).ready:
        return gone
    scope = Scope(
        machine_sets=tuple(planned.name for planned in plan.sets),
        until=until,
        installing=bool(run.pending),
        since=run.started,
        sizes=tuple(map(_size_asked, plan.sets)),
    )
    return run.wait(partial(assess, scope=scope), give_up)


def failed_installs(view: View) -> Report:
    return Report(findings=[found for found in operator_findings(view, Scope(installing=True)) if found.is_fatal])


def _size_asked(planned: SetPlan) -> tuple[str, int, int]:
    """The set's name, and the least and most replicas that count as success."""
    replicas = planned.wanted.replicas
    if planned.autoscale:
        return planned.name, min(planned.autoscale[0], replicas), ANY_NUMBER
    return planned.name, replicas, replicas
