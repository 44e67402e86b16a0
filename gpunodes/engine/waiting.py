"""Running pure code again whenever the cluster changes, until it is satisfied or cannot be."""

import gc
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from gpunodes.adapters.connection import Connection
from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.adapters.kube.session import Unreachable
from gpunodes.adapters.kube.watch import Follower
from gpunodes.adapters.threads import pause, remaining, start
from gpunodes.core import queries
from gpunodes.core.objects import name_of
from gpunodes.core.queries import Query
from gpunodes.core.snapshot import Answer, Listing, Question, Snapshot, View
from gpunodes.engine.narrowing import can_be_narrowed, merge, narrow, split
from gpunodes.engine.reading import settle
from gpunodes.engine.ui import Ui
from gpunodes.health.report import Report

_BRING_CRDS = (queries.CSV, queries.DEPLOYMENT)
_DECISIVE = (queries.NODES, queries.MACHINES, queries.MACHINE_SETS)
_ASK_AGAIN_SECONDS = 0.5
_LONGEST_IDLE_SECONDS = 30


class _Mirror:
    """A snapshot that watches keep current."""

    def __init__(self, connection: Connection) -> None:
        self.snapshot = Snapshot(load_catalogue())
        self._connection = connection
        self._followers: dict[Query, Follower] = {}
        self._followed: set[Query] = set()  # as the view asks for them; one follower may serve many
        self._asking: set[Question] = set()
        self._dirty: set[Query] = set()
        self._woken = threading.Event()

    def passes(self, decide: Callable[[View], Report], deadline: float) -> Iterator[tuple[View, Report]]:
        while remaining(deadline):
            self._woken.clear()
            self._catch_up()
            started = time.monotonic()
            view = View(self.snapshot, self._connection.now())
            report = decide(view)
            cost = time.monotonic() - started
            self._fetch(view)
            # Evidence that is only out of date will do until the new has come.
            if not view.missing and view.questions.keys() <= self.snapshot.answers.keys():
                yield view, report
            time.sleep(min(3 * cost, 0.25))  # a burst of changes is judged once, and leaves the CPU to the watches
            idle = min(max(1, 200 * cost), _LONGEST_IDLE_SECONDS)  # ages change with no event
            pause(min(idle, remaining(deadline)), self._woken)

    def without(self, left_out: tuple[Query, ...]) -> Snapshot:
        listings = {query: listing for query, listing in self.snapshot.listings.items() if query not in left_out}
        return Snapshot(self.snapshot.catalogue, listings, dict(self.snapshot.answers))

    def close(self) -> None:
        for follower in self._followers.values():
            follower.stop()

    def _changed(self, query: Query) -> None:
        self._dirty.add(query)
        self._woken.set()

    def _catch_up(self) -> None:
        while self._dirty:
            query = self._dirty.pop()
            follower = self._followers[query]
            if follower.failure:
                raise follower.failure
            if (listing := follower.listing()) is not None:
                self.snapshot.listings |= split(query, listing)
            if query.kind in _BRING_CRDS:
                for other in self._followers.values():
                    other.nudge()
            if query == queries.NODES:
                self._widen()

    def _follow(self, query: Query) -> None:
        """Starts to follow the query. One that can be narrowed starts on a later pass, when the nodes are known."""
        nodes = self.snapshot.listings.get(queries.NODES)
        if nodes or not can_be_narrowed(query):
            sent = narrow(query, nodes.items) if nodes else query
            self._followers[query] = Follower(self._connection.cluster, sent, lambda _: self._changed(query))
            self._followed.update(split(query, Listing([])))
        elif queries.NODES not in self._followers:
            self._follow(queries.NODES)

    def _widen(self) -> None:
        """Follows a query afresh if it leaves out a node that has turned out to have GPUs."""
        for query, follower in list(self._followers.items()):
            if query.on_gpu_nodes and follower.query.except_nodes:
                nodes = self.snapshot.listings[queries.NODES].items
                left_out = [node for node in nodes if name_of(node) in follower.query.except_nodes]
                if len(narrow(query, left_out).except_nodes) < len(left_out):
                    follower.stop()
                    self._follow(query)

    def _fetch(self, view: View) -> None:
        for query in merge(view.missing - self._followed):
            if query not in self._followers:
                self._follow(query)
        for question in view.questions.keys() - self._asking:
            self._asking.add(question)
            start(partial(self._ask, question, view.questions[question]))

    def _ask(self, question: Question, stamp: Hashable) -> None:
        value = None
        try:
            value = self._connection.answer(question)
        finally:
            self.snapshot.answers[question] = Answer(value, stamp)
            self._woken.set()
            time.sleep(_ASK_AGAIN_SECONDS)
            self._asking.discard(question)
            self._woken.set()


def wait(
    connection: Connection,
    ui: Ui,
    decide: Callable[[View], Report],
    deadline: float,
    act: Callable[[View], object] = lambda view: None,
    give_up: Callable[[Report], bool] = lambda report: report.is_fatal,
) -> Report:
    """The last report: ready, fatal or out of time. `act` may write, and is given only complete views."""
    gc.enable()
    doubted, doubted_at = None, 0.0
    with closing(_Mirror(connection)) as mirror:
        for view, report in mirror.passes(decide, deadline):
            try:
                act(view)
                # A stalled watch must not hide a node that has gone meanwhile.
                if report.ready and (report := settle(connection, decide, mirror.without(_DECISIVE))).ready:
                    ui.progress(report)
                    return report
                if not give_up(report):
                    ui.progress(report)
                    continue
                # Watches of different kinds are not in step, so a fault is confirmed by a fresh read.
                if report.findings != doubted or time.monotonic() - doubted_at > 5:
                    doubted, doubted_at = report.findings, time.monotonic()
                    confirmed = settle(connection, decide)
                    if confirmed.ready or give_up(confirmed):
                        return confirmed
            except Unreachable:
                continue
    # A watch may have stalled, so the last word is read afresh.
    last = settle(connection, decide)
    return replace(last, timed_out=not last.ready)
