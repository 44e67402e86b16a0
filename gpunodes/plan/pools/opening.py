"""Where a search begins: which choices are left out, and what is asked for first."""

import math
from dataclasses import replace

from gpunodes.plan.pools.search import Nodes, Offer, Search, unlimited

NO_QUOTA = "no quota"


def left_out(search: Search, held: Nodes) -> dict[str, str]:
    """The choices that cannot give the pool even one more node, each with the reason."""
    by_choice: dict[str, list[Offer]] = {}
    for offer in search.offers:
        if offer.is_open:
            by_choice.setdefault(offer.placement.choice, []).append(offer)
    least = search.wanted - held.total() if search.all_or_nothing else 1
    reasons = {}
    for choice, offers in by_choice.items():
        rooms = [search.room(offer.placement, held) for offer in offers]
        if not any(search.could_afford(offer, held) for offer in offers):
            reasons[choice] = "no known price" if offers[0].price is None else "over --max-price"
        elif all(room is not None and room < least for room in rooms):
            reasons[choice] = NO_QUOTA
    return reasons


def opening(search: Search, held: Nodes, reasons: dict[str, str]) -> tuple[Search, Nodes]:
    """The search without the choices that are left out, and its first orders.

    If those cannot fill the pool, the quota and then the cap are set aside, so that their own checks refuse the plan.
    """
    too_dear = {choice for choice, reason in reasons.items() if reason != NO_QUOTA}
    cheapest_first = sorted(search.offers, key=lambda offer: offer.cost)
    attempts = (
        _without(search, set(reasons)),
        replace(_without(search, too_dear), room=unlimited),
        replace(search, offers=tuple(cheapest_first), cap=math.inf, room=unlimited),
    )
    for attempt in attempts:
        orders = attempt.orders(held)
        if (held + orders).total() == search.wanted:
            break
    return attempt, orders


def _without(search: Search, choices: set[str]) -> Search:
    offers = (offer._replace(is_open=False) if offer.placement.choice in choices else offer for offer in search.offers)
    return replace(search, offers=tuple(offers))
