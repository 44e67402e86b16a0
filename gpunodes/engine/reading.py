"""Running pure code over a cluster or a bundle once, fetching whatever it turns out to need."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, Protocol, TypeVar

from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.adapters.threads import parallel, start
from gpunodes.core.errors import Failure
from gpunodes.core.queries import NODES, Query
from gpunodes.core.snapshot import Answer, Listing, Question, Snapshot, View
from gpunodes.engine.narrowing import can_be_narrowed, merge, narrow, split

T = TypeVar("T")


class Reader(Protocol):
    is_remote: bool  # so that fewer requests are worth having

    def now(self) -> datetime: ...
    def listing(self, query: Query) -> Listing: ...
    def answer(self, question: Question) -> Any: ...


def settle(reader: Reader, decide: Callable[[View], T], snapshot: Snapshot | None = None) -> T:
    """Runs `decide`, fetches what it lacked, and runs it again, until it lacks nothing.

    Pass a snapshot to reuse what it has, and to keep what is read.
    """
    snapshot = snapshot or Snapshot(load_catalogue())
    now = None
    while True:
        view = View(snapshot, now or reader.now())
        try:
            result = decide(view)
            if view.complete:
                return result
        except Failure:
            if view.complete:
                raise
        _fetch(reader, view, snapshot)
        now = now or reader.now()  # fixed from the server's first answer on, or time-based stamps would never settle


def _fetch(reader: Reader, view: View, snapshot: Snapshot) -> None:
    """Reads all that the view lacked, side by side."""
    missing = merge(view.missing) if reader.is_remote else list(view.missing)
    questions = list(view.questions)
    calls: list[Callable[[], Any]] = [*_list_calls(reader, missing, snapshot)]
    calls += [partial(reader.answer, question) for question in questions]
    replies = parallel(calls)
    for query, listing in zip(missing, replies, strict=False):
        snapshot.listings |= split(query, listing)
    for question, reply in zip(questions, replies[len(missing) :], strict=True):
        snapshot.answers[question] = Answer(reply, view.questions[question])


def _list_calls(reader: Reader, wanted: list[Query], snapshot: Snapshot) -> list[Callable[[], Listing]]:
    """A call for each query. One that can be narrowed waits for the nodes, while the others are under way."""
    calls: dict[Query, Callable[[], Listing]] = {query: partial(reader.listing, query) for query in wanted}
    if narrowable := list(filter(can_be_narrowed, wanted)):
        known = snapshot.listings.get(NODES)
        nodes = start(lambda: known or reader.listing(NODES))

        def list_narrowly(query: Query) -> Listing:
            return reader.listing(narrow(query, nodes.result().items))

        calls |= {NODES: nodes.result} | {query: partial(list_narrowly, query) for query in narrowable}
    return [calls[query] for query in wanted]
