"""The writes by which a search for stock orders VMs, and gives them back."""

import copy
from collections.abc import Collection

from gpunodes.cluster.machines import MachineSet, find_set
from gpunodes.cluster.marks import HAD, PLACED, WANTED
from gpunodes.core import queries
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import annotations_of, ensure, name_of
from gpunodes.core.snapshot import View
from gpunodes.plan.pools.members import end_search, sibling_of
from gpunodes.plan.pools.search import Placement
from gpunodes.plan.sets.autoscale import machine_autoscaler
from gpunodes.plan.sets.resize import mark_steps, plan_remove, resize, staying_machines
from gpunodes.plan.steps import Growth, Plan, SetPlan, Step


def open_search(plan: Plan, waits: bool) -> None:
    """Fits a plan that is to be written to the search that follows it, in place."""
    if not plan.growth:
        return
    if not waits:
        if plan.growth.search.all_or_nothing and any(planned.new_vms for planned in plan.sets):
            raise BadInput("This pool is --all-or-nothing, which cannot go with --no-wait: a part would stay.")
        return
    resized = [planned for planned in plan.sets if planned.wanted.replicas != _replicas_now(planned)]
    if len(resized) > 1:  # between two of those writes, the sets alone do not tell the size
        written_first = [planned for planned in resized if planned.shrinks] or resized[:1]
        for planned in written_first:
            annotations_of(planned.wanted)[WANTED] = str(plan.growth.pool_size)


def _replicas_now(planned: SetPlan) -> int:
    return planned.live.replicas if planned.live else 0


def order_steps(growth: Growth, placement: Placement, vms: int, live: MachineSet | None, name: str) -> list[Step]:
    """Asks for more VMs at the placement: of the live set, which is moved there if it is empty, or of a new one."""
    template = growth.templates[placement]
    if not live:
        wanted = sibling_of(template, name, placement.zone)
    else:
        wanted = copy.deepcopy(live)
        if live.vm.zone != placement.zone:
            _move(wanted, template)
    marks = ensure(wanted, "metadata", "annotations")
    marks[WANTED] = str(growth.pool_size)
    if growth.search.all_or_nothing:
        marks[HAD] = str(wanted.replicas)
    wanted["spec"]["replicas"] = wanted.replicas + vms
    if live:
        return [Step("change", queries.MACHINE_SET, wanted, live)]
    steps = [Step("create", queries.MACHINE_SET, wanted)]
    if growth.limits:
        steps.append(Step("create", queries.MACHINE_AUTOSCALER, machine_autoscaler(name, growth.limits)))
    return steps


def _move(machine_set: MachineSet, template: MachineSet) -> None:
    machine_set.provider_spec["zone"] = template.vm.zone
    annotations_of(machine_set)[PLACED] = template.vm.zone


def plan_return(view: View, live: MachineSet, refused: Collection[str], pool_size: int, to: int | None) -> Plan:
    """Shrinks the set by the refused Machines. With `to`, it shrinks that far, and granted VMs go as well."""
    wanted = copy.deepcopy(live)
    wanted["spec"]["replicas"] = live.replicas - len(refused) if to is None else to
    ensure(wanted, "metadata", "annotations")[WANTED] = str(pool_size)
    if to is not None:
        plan, _ = resize(view, live, wanted)
    elif wanted.replicas:
        # A Machine learns of its VM late, so only the marks keep Machine API from deleting one that was granted.
        plan = Plan(steps=mark_steps(staying_machines(view, name_of(live)), refused))
    else:
        plan = Plan()
    plan.steps.append(Step("change", queries.MACHINE_SET, wanted, live))
    return plan


def closing_step(live: MachineSet) -> Step | None:
    """Takes the marks of an unfinished search off the set; None if it has none."""
    wanted = copy.deepcopy(live)
    end_search(wanted)
    return Step("change", queries.MACHINE_SET, wanted, live) if wanted != live else None


def plan_empty_removal(view: View, name: str) -> Plan:
    """Deletes a set that the search has emptied, unless someone has given it replicas since."""
    live = find_set(view, name)
    return Plan() if live and live.replicas else plan_remove(view, name)
