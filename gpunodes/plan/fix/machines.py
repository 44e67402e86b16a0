"""Deleting Machines that have failed, so that their sets ask for new VMs."""

from collections import Counter

from gpunodes.cluster.machines import Machine, MachineSet, autoscale_range, find_set
from gpunodes.cluster.pools import pool_of
from gpunodes.core import queries
from gpunodes.core.findings import errors
from gpunodes.core.snapshot import View
from gpunodes.core.text import count, dollars
from gpunodes.health.compatibility import stack_fit
from gpunodes.plan.jobs import in_the_way
from gpunodes.plan.pools.prices import judge_cap
from gpunodes.plan.pools.terms import stored_terms
from gpunodes.plan.sets.resize import may_run_pods
from gpunodes.plan.steps import Plan, SetPlan, Step


def plan_new_vms(view: View, machines: list[Machine]) -> Plan:
    """The deletions, what the new VMs cost, and what speaks against them. `view` has the other remedies in it."""
    plan = Plan(steps=[Step("delete", queries.MACHINE, machine, machine) for machine in machines])
    plan.drains = [machine.node_name for machine in machines if machine.node_name and may_run_pods(view, machine)]
    plan.findings += in_the_way(view, plan.drains)
    for name, new_vms in Counter(machine.set_name for machine in machines).items():
        if machine_set := find_set(view, name):
            plan.sets.append(_set_plan(view, machine_set, new_vms))
    for planned in plan.sets:
        pool = pool_of(view, planned.name)
        cap = stored_terms(pool.sets if pool else [planned.wanted]).max_price
        plan.findings += judge_cap(view, [planned], cap, is_given=False)
        plan.findings += errors(stack_fit(view, planned.wanted))
        plan.notes.append(_price_note(planned))
    return plan


def _set_plan(view: View, machine_set: MachineSet, new_vms: int) -> SetPlan:
    hardware = view.catalogue.hardware(machine_set.provider_spec)
    limits = autoscale_range(machine_set, view.peek(queries.MACHINE_AUTOSCALERS))
    return SetPlan(machine_set, machine_set, None, hardware, new_vms, limits)


def _price_note(planned: SetPlan) -> str:
    hourly = planned.hardware.hourly
    price = "an unknown price" if hourly is None else f"about {dollars(hourly * planned.new_vms)}/hour"
    return f"{planned.name} then starts {count(planned.new_vms, 'new VM')}, at {price}."
