"""Which nodes a round takes, which are cordoned for it, and which the autoscaler must leave alone."""

from collections.abc import Iterable

from gpunodes.cluster.gpus import allocatable, requested
from gpunodes.cluster.surges import is_kept
from gpunodes.core.objects import Obj, created
from gpunodes.plan.replace.standing import Member, Standing


def nodes_of(members: Iterable[Member]) -> list[str]:
    """Those of their nodes on which pods may be running."""
    return [member.guarded_node for member in members if member.guarded_node]


def candidates(sets: list[Standing]) -> list[Member]:
    """The members that may go next. In a set with failed Machines, Machine API would take one of those instead."""
    members = []
    for standing in sets:
        failed = [member for member in standing.members if member.has_error]
        members += failed or standing.due
    return _least_worth_first(members)


def next_batch(sets: list[Standing], at_once: int, is_forced: bool) -> list[Member]:
    """The members that the next round replaces. None if all are busy."""
    return [member for member in candidates(sets) if is_forced or not member.jobs][:at_once]


def to_drain(sets: list[Standing], at_once: int) -> list[Member]:
    """The busy members to cordon while none is idle.

    A node that one job fills loses nothing by a cordon. Any other has GPUs standing unused while its jobs end one by
    one, so only a few of those are drained at a time.
    """
    busy = [member for member in candidates(sets) if member.jobs]
    partly_used = [member for member in busy if not _is_filled_by_one_job(member)]
    partly_used.sort(key=lambda member: not member.is_cordoned)
    return [*filter(_is_filled_by_one_job, busy), *partly_used[:at_once]]


def still_draining(sets: list[Standing], at_once: int) -> list[Member]:
    """The busy members whose cordon outlasts the wait, since new jobs would undo what it has gained."""
    return [member for member in to_drain(sets, at_once) if member.is_cordoned and not _is_filled_by_one_job(member)]


def leavers(standing: Standing, has_arrived: bool, is_forced: bool) -> list[Member] | None:
    """The members that go as the surge is given back: old ones if the new have arrived, and else the new.

    If too few are idle, those go and the rest stays owed. None if no member can go.
    """
    number = standing.surplus
    failed = [member for member in standing.members if member.has_error]
    failed.sort(key=lambda member: not member.is_new)
    if number and not is_forced and any(member.jobs for member in failed):
        return None

    def free(members: Iterable[Member]) -> list[Member]:
        return [member for member in members if not member.has_error and (is_forced or not member.jobs)]

    new = free(_least_worth_first(standing.new))
    others = set(standing.due).difference(standing.new, standing.old)
    old = free([*standing.old, *_least_worth_first(others)])
    ranked = failed + old + new if has_arrived else failed + new
    # A new node that works and has been given a job takes an old one's place. Only if that ends the round, or a
    # later pass would count it again.
    stood_in_for = old[: sum(member.works and bool(member.jobs) for member in standing.new)]
    if not has_arrived and len(ranked + stood_in_for) >= number:
        ranked += stood_in_for
    return ranked[:number] if ranked or not number else None


def to_keep(standing: Standing, old: list[Member]) -> list[Obj]:
    """The nodes that the autoscaler must not remove during a surge.

    The old ones are idle, and so are the new at first. And the new count towards the set's minimum before they work,
    so enough others are kept to make that up.
    """
    if not standing.limits:
        return []
    others = [member for member in standing.members if member not in old and not member.is_new]
    others.sort(key=lambda member: (not is_kept(member.node), not member.works, member.name))
    members = old + others[: max(standing.limits[0] - len(old), 0)] + standing.new
    return [member.node for member in members if member.node]


def _least_worth_first(members: Iterable[Member]) -> list[Member]:
    def worth(member: Member) -> tuple[object, ...]:
        # A cordoned one comes early, so that a second look makes the same choice.
        return len(member.jobs), member.works, not member.is_cordoned, created(member.machine), member.name

    return sorted(members, key=worth)


def _is_filled_by_one_job(member: Member) -> bool:
    if len(member.jobs) != 1:
        return False
    pod, _ = member.jobs[0]
    return requested(pod) == allocatable(member.node)
