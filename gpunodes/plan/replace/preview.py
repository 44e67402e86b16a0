"""The plan that `replace` shows and checks. Its steps stand for those of every round, which are made as it goes."""

import copy
from collections import Counter

from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.surges import KEPT, NO_SCALE_DOWN, is_kept
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import annotations_of, ref
from gpunodes.core.snapshot import View
from gpunodes.core.text import count, dollars, some
from gpunodes.plan.add import check_sets
from gpunodes.plan.expiry.deadline import passed_deadline
from gpunodes.plan.jobs import in_the_way
from gpunodes.plan.profile import Profile
from gpunodes.plan.replace.choices import nodes_of
from gpunodes.plan.replace.quota import with_quota_of_all_rounds, without_vms
from gpunodes.plan.replace.standing import Order, Standing, read_sets
from gpunodes.plan.replace.writes import catch_up
from gpunodes.plan.sets.cloud import Cloud
from gpunodes.plan.sets.drift import differences
from gpunodes.plan.sets.resize import lift_old_cordons, mark_step, not_gpu
from gpunodes.plan.steps import Plan, SetPlan, Step


def plan_replace(view: View, order: Order, options: Profile, cloud: Cloud | None) -> Plan:
    """Says what would be replaced, what that may cost, and what speaks against it."""
    sets = read_sets(view, order)
    if refusals := [found for standing in sets for found in _refusals(view, standing)]:
        return Plan(findings=refusals)
    plan = Plan(steps=catch_up(sets))
    active = [standing for standing in sets if standing.due or standing.is_under_way]
    cloud = cloud and without_vms(view, cloud, [machine for standing in sets for machine in standing.leaving])
    for standing in sets:
        plan.extend(_plan_set(view, standing, order, options, cloud) if standing in active else _tidy(view, standing))
    if not active:
        return plan
    plan.sets = [_set_plan(view, standing, _most_at_once(standing, order)) for standing in active]
    plan.drains = nodes_of(member for standing in active for member in standing.due)
    if cloud:
        plan.findings = with_quota_of_all_rounds(view, plan, active, order, cloud)
    plan.findings += in_the_way(view, plan.drains)
    if any(standing.is_under_way for standing in active):
        # A refusal would leave the earlier run's surge VM billed, and that is what holds the spare quota.
        # Busy nodes are still left alone, and a VM that Google refuses is given back.
        plan.overrule([Code.PODS_IN_THE_WAY, Code.GCP_QUOTA_EXCEEDED] if order.surge else [Code.PODS_IN_THE_WAY])
    plan.notes.append(_surge_note(active, plan.sets, order))
    return plan


def _refusals(view: View, standing: Standing) -> list[Finding]:
    subject, owner = ref("MachineSet", standing.machine_set), gitops_owner(standing.machine_set)
    if no_gpus := not_gpu(view, standing.machine_set):
        return no_gpus
    if not standing.due:
        return []
    if too_late := passed_deadline(standing.machine_set, view.now):
        return [too_late]
    if not owner:
        return []
    message = f"{owner} manages {subject}, and would undo the changes of replicas by which nodes are replaced."
    fix = (
        "Raise the replicas there by one and wait with gpunodes verify --wait. Then annotate an idle old Machine with "
        "machine.openshift.io/delete-machine=true, and lower them again."
    )
    return [finding(Code.GITOPS_MANAGED, message, subject, fix=fix)]


def _plan_set(view: View, standing: Standing, order: Order, options: Profile, cloud: Cloud | None) -> Plan:
    """One set's checks, as for a scale-up, and a step of each kind for the server to try."""
    plan = Plan(sets=[_set_plan(view, standing, _most_at_once(standing, order))])
    if cloud and not order.surge:
        cloud = without_vms(view, cloud, [member.machine for member in standing.due if member.machine.has_vm][:1])
    check_sets(view, plan, options, cloud)
    wanted = copy.deepcopy(standing.machine_set)
    if standing.surge and standing.is_under_way:
        wanted["spec"]["replicas"] = standing.surge.replicas
        plan.notes.append(f"{standing.name}: an earlier run was stopped at {some(standing.surge.old)}. This goes on.")
    else:
        extra = _most_at_once(standing, order) if order.surge else -1
        wanted["spec"]["replicas"] = max(wanted.replicas + extra, 0)
    plan.steps = [Step("change", queries.MACHINE_SET, wanted, standing.machine_set)]
    plan.steps += filter(None, (mark_step(member.machine, going=True) for member in standing.due[:1]))
    plan.notes += _what_and_why(standing)
    return plan


def _most_at_once(standing: Standing, order: Order) -> int:
    """How many VMs the set has yet to ask for at a time. Those of a round under way have their quota already."""
    return 0 if standing.owed or (standing.new and not standing.due) else min(order.at_once, len(standing.due))


def _set_plan(view: View, standing: Standing, new_vms: int) -> SetPlan:
    machine_set = standing.machine_set
    return SetPlan(machine_set, machine_set, None, view.catalogue.hardware(machine_set.provider_spec), new_vms)


def _what_and_why(standing: Standing) -> list[str]:
    if not standing.due:
        return []
    names = some((member.name for member in standing.due), 8)
    notes = [f"{standing.name}: {count(len(standing.due), 'node')} to be replaced, idle ones first: {names}"]
    fields = Counter(field for member in standing.due for field in differences(member.machine, standing.machine_set))
    if fields:
        notes.append(f"  They differ from the template in: {some(fields, 8)}")
    if failed := [member.name for member in standing.due if member.has_error]:
        notes.append(f"  Failed Machines go first, since Machine API would pick them anyway: {some(failed)}")
    return notes


def _surge_note(sets: list[Standing], plans: list[SetPlan], order: Order) -> str:
    if not order.surge:
        return (
            "No surge: each old VM is deleted before its successor is asked for. "
            "If Google is then out of stock, that GPU may not come back."
        )
    prices: list[float | None] = []
    for standing, planned in zip(sets, plans, strict=True):
        prices += [planned.hardware.hourly] * len(standing.due)
    number = min(order.surge, len(prices))
    dearest = sorted(filter(None, prices), reverse=True)[:number]
    cost = "an unknown price" if None in prices else f"about {dollars(sum(dearest))}/hour"
    return (
        f"Surge: up to {count(number, 'more VM')} at a time, at {cost} on top. A new node works before an old one goes."
    )


def _tidy(view: View, standing: Standing) -> Plan:
    """Lifts what a killed run has left on the nodes of a set that needs nothing else."""
    steps = lift_old_cordons(view, [member.machine for member in standing.members])
    for member in standing.members:
        if member.node and is_kept(member.node):
            released = copy.deepcopy(member.node)
            for key in (KEPT, NO_SCALE_DOWN):
                annotations_of(released).pop(key, None)
            steps.append(Step("change", queries.NODE, released, member.node))
    return Plan(
        steps=steps, notes=[f"{standing.name}: a stopped run's marks are lifted from its nodes."] if steps else []
    )
