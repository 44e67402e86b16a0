"""The plan of `scale`, for a pool or for one set."""

import copy
from dataclasses import replace

from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.machines import MachineSet, autoscale_range, find_set
from gpunodes.cluster.marks import WANTED, is_ours
from gpunodes.cluster.pools import pool_of, select
from gpunodes.cluster.surges import end_round
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import BadInput
from gpunodes.core.findings import finding
from gpunodes.core.objects import is_deleting, name_of
from gpunodes.core.snapshot import View
from gpunodes.core.stages import State
from gpunodes.core.text import count
from gpunodes.plan.expiry.arming import released
from gpunodes.plan.pools.layout import Layout, in_write_order, lay_out
from gpunodes.plan.pools.members import Member, join_pool, mark_beside
from gpunodes.plan.pools.models import models_for, own_model
from gpunodes.plan.pools.prices import judge_cap
from gpunodes.plan.pools.sites import Bounds, bounds_of
from gpunodes.plan.pools.terms import Terms, stored_terms
from gpunodes.plan.profile import Profile
from gpunodes.plan.sets.cloud import Cloud
from gpunodes.plan.sets.resize import autoscaler_owned, no_such_set, not_gpu, resize, retries
from gpunodes.plan.steps import Plan, SetPlan, Step


def plan_scale(view: View, reference: str, replicas: int, options: Profile, cloud: Cloud | None) -> Plan:
    """Plans to bring a pool, or one GPU set, to this many nodes. A pool grows on the terms that it has stored."""
    view.expect(queries.MACHINES, queries.MACHINE_AUTOSCALERS)
    selection = select(view, reference)
    sets = [live for name in selection.set_names if (live := find_set(view, name)) and not is_deleting(live)]
    if not sets:
        raise no_such_set(view, selection.name)
    for live in sets:
        if refusals := not_gpu(view, live):
            return Plan(findings=refusals)
        if limits := autoscale_range(live, view.peek(queries.MACHINE_AUTOSCALERS)):
            return Plan(findings=[autoscaler_owned(live, limits)])
    members = [Member(released(live), live) for live in sets]
    pool = pool_of(view, name_of(sets[0]))
    terms = stored_terms(pool.sets if pool else ()).with_options(options)
    if options.max_price is not None:
        if not selection.pool:
            raise BadInput(f"--max-price is a pool's, and {selection.name} is one MachineSet. See: gpunodes list")
        for member in members:
            terms.write(member.wanted)
    if selection.pool:
        layout = _lay_out_pool(view, selection.pool.name, members, replicas, terms, cloud)
    else:
        layout = _lay_out_set(view, members[0], replicas, terms, cloud)

    searches = layout.growth is not None
    plan = in_write_order([_scale_set(view, member, sets[0], searches) for member in layout.members])
    plan.choices, plan.growth = layout.choices, layout.growth and replace(layout.growth, keeps_a_set=True)
    mark_beside(view, plan, {WANTED: ""})  # this size takes the place of what an unfinished search wanted
    plan.findings += judge_cap(view, plan.sets, terms.max_price, is_given=options.max_price is not None)
    return plan


def _lay_out_pool(
    view: View, pool: str, members: list[Member], replicas: int, terms: Terms, cloud: Cloud | None
) -> Layout:
    # From copies: sets that are older than pools get their label from a rerun of add, and new ones at once.
    labelled = [Member(copy.deepcopy(member.wanted), member.live) for member in members]
    for member in labelled:
        join_pool(member.wanted, pool)
    models = models_for(view, labelled, terms, Profile.model_construct(), alternatives=None)
    bounds = bounds_of(members, terms.zones, may_move=True, takes_advice=True)
    return lay_out(view, members, replicas, models, bounds, cloud)


def _lay_out_set(view: View, member: Member, replicas: int, terms: Terms, cloud: Cloud | None) -> Layout:
    """One set grows where it is. Only from one of ours are the Machines that Google refuses taken away again."""
    if not is_ours(member.live):
        member.resize(replicas)
        return Layout([member])
    models = own_model(member.wanted, terms)
    return lay_out(view, [member], replicas, models, Bounds((member.wanted.vm.zone,)), cloud)


def _scale_set(view: View, member: Member, model: MachineSet, searches: bool) -> Plan:
    """The steps for one set. A new one is shown as it differs from the model.

    If the pool `searches` for stock, even a set that shrinks asks again: an old refusal would pass for today's answer.
    """
    live, wanted = member.live, member.wanted
    hardware = view.catalogue.hardware(wanted.provider_spec)
    if not live:
        step = Step("create", queries.MACHINE_SET, wanted, model)
        return Plan([SetPlan(wanted, None, None, hardware, wanted.replicas)], [step])
    end_round(wanted)
    plan, staying = resize(view, live, wanted)
    if wanted != live:
        plan.steps.append(Step("change", queries.MACHINE_SET, wanted, live))
    new_vms = max(wanted.replicas - live.replicas, 0)
    lost = retries(view, staying)
    if is_ours(live) and not gitops_owner(live) and (searches or wanted.replicas >= live.replicas):
        plan.steps += lost
        new_vms += len(lost)
    elif lost:
        message = f"{count(len(lost), 'Machine')} with no VM will stay, and count towards the replicas."
        plan.findings.append(finding(Code.MACHINE_FAILED, message, *(step.ref for step in lost), state=State.WARNING))
    plan.sets = [SetPlan(wanted, live, None, hardware, new_vms)]
    return plan
