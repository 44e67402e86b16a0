"""What a pool may cost, and the cap on that."""

import math
from collections.abc import Collection

from gpunodes.cluster.machines import MachineOrSet, MachineSet, autoscale_range
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import BadInput
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import name_of
from gpunodes.core.snapshot import View
from gpunodes.core.text import count, dollars
from gpunodes.plan.pools.members import sets_beside
from gpunodes.plan.pools.search import within
from gpunodes.plan.sets.resize import staying_machines
from gpunodes.plan.steps import SetPlan


def _price(view: View, obj: MachineOrSet) -> float:
    price = view.catalogue.hardware(obj.provider_spec).hourly
    return math.inf if price is None else price


def cost_beside(view: View, sets: Collection[MachineSet]) -> float:
    """What the pool may cost beyond these sets' replicas at their templates' prices.

    That is its other sets, and the VMs that an earlier, dearer template made.
    """
    others = sets_beside(view, sets)
    cost = 0.0
    for other in others:
        limits = autoscale_range(other, view.peek(queries.MACHINE_AUTOSCALERS))
        if nodes := limits[1] if limits else other.replicas:
            cost += nodes * _price(view, other)
    for machine_set in (*sets, *others):
        for machine in staying_machines(view, name_of(machine_set)):
            if machine.has_vm and _price(view, machine) > _price(view, machine_set):
                cost += _price(view, machine) - _price(view, machine_set)
    return cost


def judge_cap(
    view: View, sets: list[SetPlan], cap: float, is_given: bool, retired: Collection[MachineSet] = ()
) -> list[Finding]:
    """Refuses sets that could pass the cap. One that `is_given` with this very command is bad input."""
    if cap == math.inf or not (is_given or any(map(_may_cost_more, sets))):
        return []
    cost = cost_beside(view, [*(planned.wanted for planned in sets), *retired])
    cost += sum(planned.most_nodes * _price(view, planned.wanted) for planned in sets if planned.most_nodes)
    if within(cost, cap):
        return []
    nodes = count(sum(planned.most_nodes for planned in sets), "node")
    if cost == math.inf:
        message = f"The price of these nodes is not known, so they cannot be kept under {dollars(cap)}/hour."
    else:
        message = f"With {nodes} the pool comes to {dollars(cost)}/hour, which passes its cap of {dollars(cap)}."
    if is_given:
        raise BadInput(f"--max-price: {message}")
    return [finding(Code.OVER_MAX_PRICE, message)]


def _may_cost_more(planned: SetPlan) -> bool:
    return bool(planned.new_vms or planned.autoscale or not planned.live or planned.live.vm != planned.wanted.vm)
