"""Replacing nodes in rounds: cordon idle old ones, get as many new ones usable, then let the old ones go.

Each pass reads where things stand and does the one thing that is next, so a rerun is just another pass.
"""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.cluster.surges import is_kept
from gpunodes.core.errors import Failure
from gpunodes.core.objects import annotations_of, name_of
from gpunodes.core.snapshot import Snapshot, Unreadable, View
from gpunodes.core.text import count, some
from gpunodes.engine.reading import settle
from gpunodes.engine.run import Run
from gpunodes.engine.waiting import wait
from gpunodes.engine.writing import Overtaken, side_by_side
from gpunodes.health.report import Report, Scope
from gpunodes.plan.jobs import CORDONED, in_the_way, is_our_cordon
from gpunodes.plan.replace import writes
from gpunodes.plan.replace.choices import candidates, leavers, next_batch, nodes_of, still_draining, to_drain, to_keep
from gpunodes.plan.replace.standing import Member, Order, Standing, read_sets, read_sets_and_jobs
from gpunodes.plan.replace.verdicts import arrival, deleted, departure, still_outdated
from gpunodes.plan.sets.resize import is_marked
from gpunodes.plan.steps import Step

_FRUITLESS_ROUNDS = 3  # each costs a VM


class Replacement:
    """Carries out an order that the user has agreed to. Its steps return None to go on, or the report to stop with."""

    def __init__(self, run: Run, order: Order) -> None:
        self._run, self._order = run, order
        self._scope = Scope(until=order.until, since=run.started)
        self._due_at_rounds: list[int] = []
        self._last_look = Snapshot(load_catalogue())
        self.replaced: list[str] = []

    def carry_out(self) -> Report:
        self._write(writes.catch_up(self._look()))
        report = None
        while report is None:
            with suppress(Overtaken):  # an autoscaler writes the replicas too
                report = self._next_step(self._look())
        self._run.guard.stand_down()
        return report

    def _look(self) -> list[Standing]:
        """Reads the sets without their jobs, and takes over what a killed run has left on their nodes."""
        run = self._run
        self._last_look = Snapshot(load_catalogue())
        sets = settle(run.connection, partial(read_sets, order=self._order), self._last_look)
        for standing in sets:
            machines = [member.machine for member in standing.members] + standing.leaving
            run.ledger.note(standing.machine_set, machines)
            for member in standing.members:
                if is_our_cordon(member.node) and annotations_of(member.node)[CORDONED] == "drain":
                    run.ledger.cordons.add(name_of(member.node))
                    if is_marked(member.machine):
                        run.ledger.marks[member.name] = member.machine
                if is_kept(member.node):
                    run.ledger.kept.add(name_of(member.node))
        return sets

    def _with_jobs(self) -> list[Standing]:
        """The sets of the last look, with their jobs. Only for choosing nodes: it can cost a scan of all pods."""
        read = partial(read_sets_and_jobs, order=self._order, is_forced=self._run.is_forced)
        return settle(self._run.connection, read, self._last_look)

    def _next_step(self, sets: list[Standing]) -> Report | None:
        if any(standing.surge for standing in sets):
            return self._finish_round(sets)
        is_done = not any(standing.due for standing in sets)
        if any(standing.leaving or standing.is_shrinking for standing in sets):
            return Report() if is_done and not self._run.write_options.wait else self.wait_for_departure()
        if changes := deleted(sets, self._order) + still_outdated(sets, self._order):
            return Report(findings=changes)
        return Report() if is_done else self._next_round(self._with_jobs())

    def _next_round(self, sets: list[Standing]) -> Report | None:
        if batch := next_batch(sets, self._order.at_once, self._run.is_forced):
            draining = still_draining(sets, self._order.at_once) if self._run.guard.patience else []
            if self._secure(sets, batch, draining):
                self._begin_round(sets, batch)
            return None
        self._run.guard.keep_only([])
        return self._wait_for_jobs(sets, candidates(sets), to_drain(sets, self._order.at_once))

    def _begin_round(self, sets: list[Standing], batch: list[Member]) -> None:
        due = sum(len(standing.due) for standing in sets)
        if self._due_at_rounds.count(due) >= _FRUITLESS_ROUNDS:
            raise Failure(f"{_FRUITLESS_ROUNDS} rounds have taken no old node away. Run the command again later.")
        has_surge = bool(self._order.surge)
        old_by_set = [(standing, [member for member in batch if member in standing.members]) for standing in sets]
        if has_surge:
            self._run.guard.keep_only([node for standing, old in old_by_set if old for node in to_keep(standing, old)])
        for standing, old in old_by_set:
            if old:
                self._write(writes.begin(standing, old, has_surge))
        self._due_at_rounds.append(due)
        self._run.ui.say(f"Replacing {_names(batch)} ({len(batch)} of {count(due, 'node')} left).")

    def _finish_round(self, sets: list[Standing]) -> Report | None:
        for standing in sets:
            if standing.surge and standing.surge.extra < 0 and not standing.is_resized:
                if standing.leaving or standing.is_shrinking:
                    return self.wait_for_departure()
                self._write(writes.refill(standing, standing.surge))
                return None
        if not self._run.write_options.wait and not any(standing.due or standing.owed for standing in sets):
            self._write([writes.forget(standing) for standing in sets if standing.surge])
            self.replaced += [name for standing in sets for name in standing.gone_ahead]
            return None
        # A run that was killed while it gave a surge back has cordoned the new node.
        self._run.guard.uncordon(nodes_of(member for standing in sets for member in standing.new))
        arrived = self._wait_for_arrival()
        return self._retire_old() if arrived.ready else self._give_back(arrived)

    def _retire_old(self) -> Report | None:
        busy = self._end_round(has_arrived=True)
        if not busy:
            return None
        old = [member for standing in busy for member in standing.old]
        may_go = [member for standing in busy for member in standing.members if member.is_due or member.is_new]
        return self._wait_for_jobs(busy, [member for member in may_go if member.jobs], old)

    def _give_back(self, failure: Report) -> Report:
        """Takes the surge away again. What stands in the way of that is added to the report."""
        hindrance = None
        while not hindrance and (busy := self._end_round(has_arrived=False)):
            new = [member for each in busy for member in each.members if member.is_new or member.has_error]
            hindrance = self._wait_for_jobs(busy, [member for member in new if member.jobs], new)
        self._run.guard.stand_down()
        hindrance = hindrance or self.wait_for_departure(at_least=600)
        return replace(failure, nodes=[], findings=failure.findings + (hindrance.findings if hindrance else []))

    def _end_round(self, has_arrived: bool) -> list[Standing]:
        """Brings the sets back to their size. Returns those that have no idle node to give up."""
        while True:
            unfinished = _unfinished(self._look(), has_arrived)
            if not unfinished:
                return []
            if any(standing.is_shrinking for standing in unfinished):
                if self.wait_for_departure():
                    raise Failure("The surge cannot be given back while the set is being scaled down.")
                continue
            sets = self._with_jobs()
            unfinished = _unfinished(sets, has_arrived)
            choices = [(standing, leavers(standing, has_arrived, self._run.is_forced)) for standing in unfinished]
            endings = [(standing, going) for standing, going in choices if going is not None]
            if not endings:
                return unfinished
            standing, going = endings[0]
            if self._secure(sets, going, [member for member in _members(sets) if member.is_cordoned]):
                with suppress(Overtaken):
                    self._write(writes.end(standing, going))
                    self._tell_of(going)
                    self.replaced += standing.gone_ahead if has_arrived else []

    def _tell_of(self, going: list[Member]) -> None:
        if old := [member for member in going if not member.is_new]:
            self.replaced += [member.name for member in old]
            self._run.ui.say(f"Removing {_names(old)}.")
        if new := [member for member in going if member.is_new]:
            self._run.ui.say(f"Giving back {_names(new)}.")

    def _secure(self, sets: list[Standing], going: list[Member], others: list[Member]) -> bool:
        """Cordons these members and no more. Returns whether those that go were cordoned when last seen idle."""
        if self._run.is_forced:
            return True
        self._cordon_only(sets, going + others)
        return all(member.is_cordoned for member in going if member.guarded_node)

    def _cordon_only(self, sets: list[Standing], members: list[Member]) -> None:
        guard = self._run.guard
        guard.cordon(nodes_of(member for member in members if not member.is_cordoned), "drain")
        guard.uncordon(set(nodes_of(_members(sets))).difference(nodes_of(members)))

    def _wait_for_jobs(self, sets: list[Standing], busy: list[Member], to_cordon: list[Member]) -> Report | None:
        """Waits until one of the busy members is idle. Once patience has run out, returns the jobs."""
        run = self._run
        if not busy:
            raise Failure("The set has changed so that no node can be given up. Bring it to size with gpunodes scale.")
        if not run.guard.patience:
            jobs = settle(run.connection, partial(in_the_way, nodes=nodes_of(busy)))
            return Report(findings=jobs, timed_out=bool(run.write_options.wait_for_jobs)) if jobs else None
        self._cordon_only(sets, to_cordon)
        run.guard.wait_for_jobs(nodes_of(busy), enough=any)
        return None

    def _wait_for_arrival(self) -> Report:
        def keep_from_autoscaler(view: View) -> None:
            with suppress(Unreadable):  # the verdict says so
                surging = [standing for standing in read_sets(view, self._order) if standing.owed]
                self._run.guard.keep([node for standing in surging for node in to_keep(standing, standing.old)])

        run, verdict = self._run, partial(arrival, order=self._order, scope=self._scope)
        return wait(run.connection, run.ui, verdict, time.monotonic() + run.write_options.timeout, keep_from_autoscaler)

    def wait_for_departure(self, at_least: float = 0) -> Report | None:
        run, verdict = self._run, partial(departure, order=self._order, scope=self._scope)
        report = wait(run.connection, run.ui, verdict, time.monotonic() + max(run.write_options.timeout, at_least))
        return None if report.ready else report

    def _write(self, steps: list[Step]) -> None:
        for group in side_by_side(steps):
            self._run.ledger.write_together(group)


def _unfinished(sets: list[Standing], has_arrived: bool) -> list[Standing]:
    """The sets whose round is to be ended."""
    # With no surge, the record stays after a failure: a rerun must not give up a second GPU.
    return [each for each in sets if each.surge and (has_arrived or each.surge.extra or each.is_resized)]


def _members(sets: list[Standing]) -> list[Member]:
    return [member for standing in sets for member in standing.members]


def _names(members: list[Member]) -> str:
    return some((member.name for member in members), 8)
