"""How many nodes each of a pool's sets is to have, and which new sets that takes."""

import copy
from dataclasses import dataclass, field, replace

from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.machines import Machine, find_set
from gpunodes.cluster.marks import GIVEN_NAME, HAD, WANTED
from gpunodes.cluster.pools import zone_suffix
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import annotations_of, name_of
from gpunodes.core.snapshot import View
from gpunodes.plan.pools.choices import is_first_choice
from gpunodes.plan.pools.members import Member, end_search, pool_name, sets_beside
from gpunodes.plan.pools.models import Models
from gpunodes.plan.pools.offers import choice_plans, search_over
from gpunodes.plan.pools.opening import left_out, opening
from gpunodes.plan.pools.search import Nodes, Placement, Search
from gpunodes.plan.pools.shares import levelled, shrink
from gpunodes.plan.pools.sites import Bounds, Site, find_sites
from gpunodes.plan.pools.terms import Terms, stored_terms
from gpunodes.plan.sets.cloud import Cloud
from gpunodes.plan.sets.resize import retries, staying_machines
from gpunodes.plan.steps import ChoicePlan, Growth, Plan


@dataclass
class Layout:
    members: list[Member]  # each with its replicas
    choices: list[ChoicePlan] = field(default_factory=list)
    growth: Growth | None = None
    retired: list[Member] = field(default_factory=list)  # empty sets that are to be deleted


def in_write_order(parts: list[Plan]) -> Plan:
    """The plans of a pool's sets as one. Sets shrink before others grow, so that the count holds at every write."""
    plan = Plan(sets=[planned for part in parts for planned in part.sets])
    for part in sorted(parts, key=lambda part: not part.sets[0].shrinks):
        plan.extend(part)
    return plan


def lay_out(
    view: View, members: list[Member], total: int, models: Models, bounds: Bounds, cloud: Cloud | None
) -> Layout:
    """Brings the pool to that many nodes: more where they are best had, and fewer by giving up the least useful."""
    if any(gitops_owner(member.live) for member in members):  # Git would have to follow each move
        current = [member.live.replicas if member.live else 0 for member in members]
        for member, share in zip(members, levelled(current, total), strict=True):
            member.resize(share)
        return Layout(members)
    sites = find_sites(view, members, models.by_choice, bounds, cloud)
    held = Nodes({site.placement: _worth_keeping(view, site.member) for site in sites})
    if held.total() > total:
        return _shrunk(view, sites, total)
    if models.terms.all_or_nothing and len(+held) > 1:
        raise BadInput("--all-or-nothing keeps a pool to one choice in one zone, and this pool is not.")

    search = replace(search_over(view, sites, held, total, models.terms, cloud), spreads=bounds.spreads)
    reasons = left_out(search, held) if held.total() < total else {}
    search, orders = opening(search, held, reasons)
    if (held + orders).total() < total:
        raise BadInput(
            "--all-or-nothing keeps a pool to one choice in one zone, and this pool's nodes are no longer among its "
            "choices. Give theirs with --or, or scale the pool to 0 first."
        )
    beside = replicas_beside(view, members)
    pool_size = total + sum(beside.values())
    for site in sites:
        if site.member or orders[site.placement]:
            _resize(view, site, held, orders, search, pool_size)
    in_use = [site for site in sites if _is_needed(site, search, reasons)]
    bare_name = give_bare_name(view, in_use, members, bounds)
    layout = Layout([site.member for site in in_use if site.member], choice_plans(view, sites, reasons))
    if orders or any(_is_unfinished(view, member) for member in members):
        settled = Nodes({site.placement: _settled_vms(view, site.member, models.terms) for site in sites})
        growth = growth_for(search, sites, in_use, bare_name, search.most_cost(held & settled))
        layout.growth = replace(growth, beside=beside, anchors=_anchors(in_use) if bounds.spreads else frozenset())
    return layout


def _anchors(in_use: list[Site]) -> frozenset[Placement]:
    """One live set in each zone that the pool's marks do not all name, as with sets that are older than pools."""
    stored = [stored_terms([site.member.wanted]).zones for site in in_use if site.member]
    by_zone: dict[str, Placement] = {}
    for site in in_use:
        if site.member and site.member.live and not all(site.placement.zone in zones for zones in stored):
            by_zone.setdefault(site.placement.zone, site.placement)
    return frozenset(by_zone.values())


def replicas_beside(view: View, members: list[Member]) -> dict[str, int]:
    """By name, the replicas of the pool's sets that the command does not name."""
    return {name_of(other): other.replicas for other in sets_beside(view, [member.wanted for member in members])}


def _machines_of(view: View, member: Member | None) -> list[Machine]:
    return staying_machines(view, member.name) if member and member.live else []


def _worth_keeping(view: View, member: Member | None) -> int:
    """The live set's replicas, less the Machines that have no VM and will get none."""
    replicas = member.live.replicas if member and member.live else 0
    machines = _machines_of(view, member)
    surplus = max(len(machines) - replicas, 0)  # the replicas have been lowered for these already
    return replicas - max(len(retries(view, machines)) - surplus, 0)


def _vms_of(view: View, member: Member | None) -> int:
    return sum(machine.has_vm for machine in _machines_of(view, member))


def _settled_vms(view: View, member: Member | None, terms: Terms) -> int:
    """The VMs that no dearer choice can come to replace. A wait for stock replaces those that Google takes back."""
    machines = _machines_of(view, member)
    return sum(machine.has_vm and not (terms.waits_for_stock and machine.is_interruptible) for machine in machines)


def _is_unfinished(view: View, member: Member) -> bool:
    """Whether an earlier run has left the set waiting for a VM, or in the middle of a search."""
    if not member.live:
        return False
    return _vms_of(view, member) < member.live.replicas or bool(annotations_of(member.live).keys() & {WANTED, HAD})


def _shrunk(view: View, sites: list[Site], total: int) -> Layout:
    choices = list(dict.fromkeys(site.placement.choice for site in sites))
    ranked = [(site.member, choices.index(site.placement.choice)) for site in sites if site.member and site.member.live]
    members = [member for member, _ in ranked]
    shrink(view, members, [rank for _, rank in ranked], total)
    for member in members:
        end_search(member.wanted)
    return Layout(members)


def _resize(view: View, site: Site, held: Nodes, orders: Nodes, search: Search, pool_size: int) -> None:
    """Gives the site's set its nodes, and the marks by which a later run can go on from here."""
    member = site.member = site.member or Member(copy.deepcopy(site.template))
    marks, had = annotations_of(member.wanted), held[site.placement]
    was_complete = not member.live or _vms_of(view, member) >= member.live.replicas
    member.resize(had + orders[site.placement])
    if WANTED in marks:
        marks[WANTED] = str(pool_size)
    if was_complete or not search.all_or_nothing:
        marks.pop(HAD, None)
    if search.all_or_nothing and orders[site.placement]:
        marks.setdefault(HAD, str(had))


def _is_needed(site: Site, search: Search, reasons: dict[str, str]) -> bool:
    """A new set that would be empty is made only if --replicas 0, or one of several --zone, asks for it."""
    if not site.member:
        return False
    is_named_zone = search.spreads and not search.all_or_nothing and site.placement.choice not in reasons
    return bool(site.member.live or site.member.wanted.replicas or not search.wanted or is_named_zone)


def give_bare_name(view: View, in_use: list[Site], members: list[Member], bounds: Bounds) -> str:
    """A pool's first set has its --name, whichever zone it is in. Returns that name, or "" if the pool has none."""
    model = members[0].wanted
    name = pool_name(model)
    is_default = any(
        member.name == name and not name.endswith(zone_suffix(member.wanted.vm.zone)) for member in members
    )
    is_taken = find_set(view, name) and not any(member.name == name for member in members)
    if bounds.spreads or is_taken or not (is_default or annotations_of(model).get(GIVEN_NAME) == name):
        return ""
    firsts = [site.member for site in in_use if site.member and is_first_choice(site.member.wanted)]
    if firsts and not any(member.live or member.name == name for member in firsts):
        firsts[0].rename(name)
    return name


def growth_for(search: Search, sites: list[Site], in_use: list[Site], bare_name: str, most_hourly: float) -> Growth:
    sets = {site.placement: site.member.wanted for site in in_use if site.member}
    templates = {site.placement: site.template for site in sites}
    return Growth(search, sets, templates, bare_name, most_hourly)
