"""Sharing a number of nodes among a pool's sets."""

import heapq

from gpunodes.core.snapshot import View
from gpunodes.plan.pools.members import Member
from gpunodes.plan.sets.resize import Worth, staying_machines, worth_of


def levelled(counts: list[int], total: int) -> list[int]:
    """The counts brought to this total: towards an even spread, but no set shrinks while the total grows."""
    counts = list(counts)
    for _ in range(total - sum(counts)):
        counts[counts.index(min(counts))] += 1
    for _ in range(sum(counts) - total):
        last_largest = len(counts) - 1 - counts[::-1].index(max(counts))
        counts[last_largest] -= 1
    return counts


def shrink(view: View, members: list[Member], ranks: list[int], total: int) -> None:
    """Resizes the sets to that total, giving up the least useful nodes of them all.

    Among equals, the choice with the higher rank goes first, and then the largest set.
    """
    queues = [_least_worth_last(view, member) for member in members]

    def turn(index: int) -> tuple[Worth, int, int, int]:
        return queues[index][-1], -ranks[index], -len(queues[index]), -index

    for _ in range(sum(map(len, queues)) - total):
        queues[min((index for index, queue in enumerate(queues) if queue), key=turn)].pop()
    for member, queue in zip(members, queues, strict=True):
        member.resize(len(queue))


def _least_worth_last(view: View, member: Member) -> list[Worth]:
    """The worth of each of the set's replicas. One that has no Machine yet has none."""
    if not member.live:
        return []
    machines = staying_machines(view, member.name)
    worths = heapq.nlargest(member.live.replicas, worth_of(view, machines, member.wanted).values())
    return worths + [()] * (member.live.replicas - len(worths))
