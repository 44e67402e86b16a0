"""The search for stock, as a pure function from what has been tried to the next placement."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_ROUNDING = 1e-6  # prices are floats, and a cap that is met to the cent is not passed
_FIRST_PAUSE, _LONGEST_PAUSE, _GROWTH, _JITTER = 30, 120, 1.5, 0.1


class Placement(NamedTuple):
    choice: str
    zone: str


Nodes = Counter[Placement]


class Offer(NamedTuple):
    """A place where the pool has nodes, or could have some."""

    placement: Placement
    price: float | None  # of one node, in dollars an hour
    reserved: int = 0  # how many of the pool's nodes there can be VMs that are reserved, and so paid for anyway
    is_open: bool = True  # whether new nodes may go there

    @property
    def cost(self) -> float:
        """The price, where an unknown one is infinite, and so passes any cap."""
        return math.inf if self.price is None else self.price


def unlimited(placement: Placement, nodes: Nodes) -> int | None:
    return None


@dataclass(frozen=True)
class Search:
    wanted: int
    offers: tuple[Offer, ...]  # best first: every zone of a choice before the next choice
    cap: float = math.inf
    spreads: bool = False  # level the nodes over the zones, where otherwise one is filled before the next
    all_or_nothing: bool = False
    room: Callable[[Placement, Nodes], int | None] = unlimited  # how many more the quota allows, beside those

    def orders(self, held: Nodes, refused: Collection[Placement] = (), hints: Sequence[str] = ()) -> Nodes:
        """How many more VMs to ask for, and where. With those held, they never pass the count or the cap.

        `hints` are the zones in which Google has just said that it has stock.
        """
        candidates = [offer for offer in self._by_hint(hints) if offer.is_open and offer.placement not in refused]
        orders = Nodes()
        while order := self._next(held + orders, candidates):
            orders += order
        return orders

    def cost(self, nodes: Nodes) -> float:
        """In dollars an hour."""
        return sum(offer.cost * nodes[offer.placement] for offer in self.offers if nodes[offer.placement])

    def could_afford(self, offer: Offer, held: Nodes) -> bool:
        """Whether the cap leaves room for even one node of the offer in a full pool."""
        others = self.wanted - held.total() - 1
        cheapest = min(other.cost for other in self.offers if other.is_open)
        each = offer.cost if self.all_or_nothing else cheapest
        return within(self.cost(held) + offer.cost + (others * each if others > 0 else 0), self.cap)

    def most_cost(self, held: Nodes) -> float:
        """What the full pool costs at worst, whichever offers turn out to have stock."""
        missing = self.wanted - held.total()
        dearest = max((offer.cost for offer in self.offers if offer.is_open), default=0)
        return min(self.cap, self.cost(held) + (missing * dearest if missing > 0 else 0))

    def _by_hint(self, hints: Sequence[str]) -> list[Offer]:
        choices = list(dict.fromkeys(offer.placement.choice for offer in self.offers))

        def rank(offer: Offer) -> tuple[int, bool, bool]:
            return choices.index(offer.placement.choice), not offer.reserved, offer.placement.zone not in hints

        return sorted(self.offers, key=rank)

    def _next(self, held: Nodes, candidates: list[Offer]) -> Nodes:
        """The order for the best offer that can take a node. Empty if the pool is full, or none can."""
        missing, spent = self.wanted - held.total(), self.cost(held)
        if missing <= 0:
            return Nodes()
        rooms = {}
        for offer in candidates:
            # Only what could give all that is missing within the cap: a dear node must never price the rest out.
            if within(spent + missing * offer.cost, self.cap) and (room := self._room(offer, held, missing)):
                rooms[offer] = room
        if not rooms:
            return Nodes()
        best = next(iter(rooms))
        zones = [offer for offer in rooms if offer.placement.choice == best.placement.choice]
        if self.all_or_nothing:
            return Nodes({best.placement: missing})
        if self.spreads:
            emptiest = min(zones, key=lambda offer: _in_zone(held, offer.placement.zone))
            return Nodes({emptiest.placement: min(rooms[emptiest], max(missing // len(zones), 1))})
        for offer in zones:
            if (unused := offer.reserved - held[offer.placement]) > 0:
                return Nodes({offer.placement: min(unused, rooms[offer])})
        return Nodes({best.placement: rooms[best]})

    def _room(self, offer: Offer, held: Nodes, missing: int) -> int:
        """How many of the missing nodes may be asked of the offer."""
        quota = self.room(offer.placement, held)
        room = missing if quota is None else min(quota, missing)
        if self.all_or_nothing and (room < missing or held[offer.placement] < held.total()):
            return 0
        return room


def within(cost: float, cap: float) -> bool:
    return cost <= cap + _ROUNDING


def _in_zone(nodes: Nodes, zone: str) -> int:
    return sum(number for placement, number in nodes.items() if placement.zone == zone)


def pause(rounds: int, chance: float) -> float:
    """The seconds to rest after that many rounds. `chance`, from 0 to 1, keeps several searches out of step."""
    usual = min(_FIRST_PAUSE * _GROWTH ** min(rounds - 1, 10), _LONGEST_PAUSE / (1 + _JITTER))
    return usual * (1 + _JITTER * chance)
