"""The sets of a pool while a search for stock grows, shrinks, makes and deletes them."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.adapters.threads import start
from gpunodes.cluster.machines import Machine, MachineSet, find_set
from gpunodes.cluster.marks import HAD, WANTED
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import Failure
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import annotations_of, is_deleting, name_of, quantity
from gpunodes.core.snapshot import View
from gpunodes.core.stages import State
from gpunodes.engine.arrival import ANY_NUMBER
from gpunodes.engine.reading import settle
from gpunodes.engine.run import Run
from gpunodes.health.machines.sets import set_changed
from gpunodes.health.report import Report
from gpunodes.plan.pools.choices import is_first_choice
from gpunodes.plan.pools.grants import Grants, given_back, is_final
from gpunodes.plan.pools.orders import closing_step, order_steps, plan_empty_removal, plan_return
from gpunodes.plan.pools.rivals import overtaken
from gpunodes.plan.pools.search import Nodes, Placement
from gpunodes.plan.steps import Growth, Plan, SetPlan, Step

_RETURN_SECONDS, _HURRIED_SECONDS = 900, 0.4


class Holdings:
    def __init__(self, run: Run, growth: Growth) -> None:
        self._run, self._growth = run, growth
        self._sets = dict(growth.sets)  # as we last wrote them
        self._deleted: list[str] = []
        self.since = run.started  # when VMs were last asked for

    @property
    def nodes(self) -> Nodes:
        """The VMs that have been granted, or asked for and not refused."""
        return +Nodes({placement: machine_set.replicas for placement, machine_set in self._sets.items()})

    @property
    def names_in_use(self) -> tuple[str, ...]:
        return tuple(name_of(own) for own in self._sets.values() if own.replicas)

    def placement_of(self, machine: Machine) -> Placement:
        return next(placement for placement, own in self._sets.items() if name_of(own) == machine.set_name)

    def tampering(self, view: View) -> list[Finding]:
        """Whether someone else has changed the pool. Going on could then pass the count, or undo a removal."""
        found = []
        for own in self._sets.values():
            live = find_set(view, name_of(own))
            if not live or is_deleting(live):
                found.append(finding(Code.NO_GPU_NODES, f"MachineSet {name_of(own)} was deleted.", state=State.FATAL))
            elif change := set_changed(live, own.replicas, ANY_NUMBER if self._growth.limits else own.replicas):
                found.append(change)
        return found + overtaken(view, self._growth, {name_of(own): ANY_NUMBER for own in self._sets.values()})

    def order(self, orders: Nodes) -> None:
        """Asks for the VMs, and only then deletes the empty sets: until then they hold the pool's terms."""
        self.since = self._run.connection.now()
        for placement, vms in orders.items():
            self._run.ui.say(f"Trying {placement.zone} for {vms} x {placement.choice}.")
            name = self._name_at(placement, orders)
            live = next((own for own in self._sets.values() if name_of(own) == name), None)
            self._write(placement, order_steps(self._growth, placement, vms, live and self._as_stored(live), name))
        self._delete(self._emptied())

    def _name_at(self, placement: Placement, orders: Nodes) -> str:
        """The set that is there; or the pool's own name, if no other first-choice set is in use; or a new one."""
        template, bare_name = self._growth.templates[placement], self._growth.bare_name
        if placement in self._sets:
            return name_of(self._sets[placement])
        in_use = (own for where, own in self._sets.items() if own.replicas or where in orders)
        is_first = is_first_choice(template) and not any(map(is_first_choice, in_use))
        return bare_name if bare_name and is_first else name_of(template)

    def _as_stored(self, own: MachineSet) -> MachineSet:
        """The set as the server has it, provided that it is still as we left it."""
        return self._unchanged(own, MachineSet(self._run.connection.cluster.get(queries.MACHINE_SET, own) or {}))

    def _unchanged(self, own: MachineSet, live: MachineSet | None) -> MachineSet:
        if not live or (live.replicas != own.replicas and not self._growth.limits):
            raise Failure(f"Someone has changed MachineSet {name_of(own)} during the search. Run the command again.")
        return live

    def _write(self, placement: Placement, steps: list[Step]) -> None:
        for step in steps:
            self._run.perform(step)
            if step.kind == queries.MACHINE_SET:
                self._sets = {where: own for where, own in self._sets.items() if name_of(own) != name_of(step.obj)}
                self._sets[placement] = MachineSet(step.obj)

    def give_back(self, grants: Grants) -> Report:
        """Shrinks the sets by their refused Machines. Ready once those cannot become VMs any more."""
        whole = self._growth.search.all_or_nothing
        returned: dict[str, Machine] = {}
        for placement in dict.fromkeys(self.placement_of(machine) for machine, _ in grants.refused):
            own = self._sets[placement]
            refused = [machine for machine, _ in grants.refused if machine.set_name == name_of(own)]
            keep = quantity(annotations_of(own).get(HAD, own.replicas - len(refused)))
            look = partial(self._plan_return, own, refused, keep if whole else None)
            self._write(placement, self._cleared(look).steps)
            siblings = [node.target.machine for node in grants.nodes if node.target.machine.set_name == name_of(own)]
            returned |= {name_of(machine): machine for machine in refused}
            if whole:
                returned |= {name_of(machine): machine for machine in siblings if not is_final(machine)}
            if whole and own.replicas - len(refused) > keep:  # the VMs that were granted must go before others come
                gone = self._run.wait_until_gone({name_of(own): keep}, time.monotonic() + _RETURN_SECONDS)
                if not gone.ready:
                    return gone
        verdict = partial(given_back, returned=list(returned.values()))
        return self._run.watch(verdict, time.monotonic() + _RETURN_SECONDS)

    def _plan_return(self, own: MachineSet, refused: list[Machine], keep: int | None) -> Plan:
        def planner(view: View) -> Plan:
            view.expect(queries.MACHINES)
            live = self._unchanged(own, find_set(view, name_of(own)))
            return plan_return(view, live, set(map(name_of, refused)), self._growth.pool_size, keep)

        return settle(self._run.connection, planner)

    def _cleared(self, look: Callable[[], Plan]) -> Plan:
        """A granted VM may have become a node and taken a job, so it goes through the guard."""
        plan = look()
        return self._run.clear(plan, look) if plan.drains or plan.findings else plan

    def tidy(self, is_full: bool) -> list[Finding]:
        """Deletes the empty sets, and closes a search that has succeeded. Returns what could not be done."""
        try:
            self._delete(self._leftovers(is_full))
            if not is_full and not self.nodes and self._emptied():
                self._run.ui.say("The pool keeps an empty set, which costs nothing and holds its settings.")
            if is_full:
                self._close()
            elif self._deleted:
                gone = self._run.wait_until_gone(dict.fromkeys(self._deleted), time.monotonic() + _RETURN_SECONDS)
                return gone.findings
        except Failure as error:
            return [finding(Code.NOT_REMOVED, "The search could not tidy up.", evidence=str(error)).as_warning()]
        return []

    def tidy_in_haste(self) -> None:
        with suppress(Failure, TimeoutError):
            start(lambda: self._delete(self._leftovers(is_full=False))).result(_HURRIED_SECONDS)

    def _emptied(self) -> list[Placement]:
        """The sets that the search has emptied, and that the pool can do without."""
        emptied = [where for where, own in self._sets.items() if not own.replicas and WANTED in annotations_of(own)]
        return [where for where in emptied if where not in self._growth.anchors]

    def _leftovers(self, is_full: bool) -> list[Placement]:
        """The sets that the search has emptied and, if it has failed, those that this run made and never used."""
        unused = [] if is_full else self._run.ledger.created
        empty = [where for where, own in self._sets.items() if not own.replicas and name_of(own) in unused]
        leftovers = list(dict.fromkeys(self._emptied() + empty))
        must_keep_one = self._growth.keeps_a_set or is_full
        return leftovers[1:] if must_keep_one and len(leftovers) == len(self._sets) else leftovers

    def _delete(self, placements: list[Placement]) -> None:
        for placement in placements:
            name = name_of(self._sets[placement])
            for step in settle(self._run.connection, partial(plan_empty_removal, name=name)).steps:
                self._run.perform(step)
            del self._sets[placement]
            self._run.ledger.forget([name])  # its Machines were refused, or have been seen to go
            self._deleted.append(name)
        in_use = set(map(name_of, self._sets.values()))
        self._deleted = [name for name in dict.fromkeys(self._deleted) if name not in in_use]

    def _close(self) -> None:
        for placement, own in list(self._sets.items()):
            if closing_step(own) and (step := closing_step(self._as_stored(own))):
                self._write(placement, [step])

    def as_planned(self, plan: Plan) -> list[SetPlan]:
        """The plan's sets as the search has left them."""
        replaced = set(map(name_of, self._growth.sets.values()))
        sets = [planned for planned in plan.sets if planned.name not in replaced]
        for own in self._sets.values():
            hardware = load_catalogue().hardware(own.provider_spec)
            sets.append(SetPlan(own, None, None, hardware, 0, self._growth.limits))
        return sets
