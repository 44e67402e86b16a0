"""Pools: the MachineSets that one `add` made, one for each zone and choice."""

from collections import defaultdict
from dataclasses import dataclass

from gpunodes.cluster.machines import MachineSet, find_set, need_machine_sets, peek_machine_sets, peek_machines
from gpunodes.cluster.marks import GIVEN_NAME, GIVEN_PROFILE, POOL_LABEL, PROFILE, SOURCE, is_ours
from gpunodes.core import queries
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import annotations_of, created, name_of
from gpunodes.core.snapshot import View


@dataclass(frozen=True)
class Pool:
    name: str
    sets: tuple[MachineSet, ...]  # by name

    @property
    def set_names(self) -> tuple[str, ...]:
        return tuple(map(name_of, self.sets))

    @property
    def replicas(self) -> int:
        return sum(machine_set.replicas for machine_set in self.sets)


@dataclass(frozen=True)
class Selection:
    """What a name on the command line means: a pool, or else one set, which need not exist."""

    name: str
    set_names: tuple[str, ...]
    pool: Pool | None = None


def zone_suffix(zone: str) -> str:
    """The zone's last part with its dash: -a for us-central1-a."""
    return "-" + zone.rpartition("-")[2]


def find_pools(sets: list[MachineSet]) -> dict[str, Pool]:
    """The pools by name. A set that gpunodes did not make is in none."""
    members: dict[str, list[MachineSet]] = defaultdict(list)
    unlabelled = []
    for machine_set in filter(is_ours, sets):
        if label := machine_set.node_labels.get(POOL_LABEL):
            members[label].append(machine_set)
        else:
            unlabelled.append(machine_set)
    # Sets from before pools belong together if their marks agree. The oldest have the first claim on a name.
    names = {_origin(machine_set): name for name, labelled in members.items() for machine_set in labelled}
    for machine_set in sorted(unlabelled, key=lambda machine_set: (created(machine_set), name_of(machine_set))):
        stem = _stem(machine_set)
        name = names.setdefault(_origin(machine_set), name_of(machine_set) if stem in members else stem)
        members[name].append(machine_set)
    return {name: Pool(name, tuple(sorted(members[name], key=name_of))) for name in sorted(members)}


def _stem(machine_set: MachineSet) -> str:
    without_zone = name_of(machine_set).removesuffix(zone_suffix(machine_set.vm.zone))
    return annotations_of(machine_set).get(GIVEN_NAME) or without_zone


def _origin(machine_set: MachineSet) -> tuple[str | None, ...]:
    """What the sets of one `add` have in common."""
    marks = annotations_of(machine_set)
    profile = marks.get(PROFILE)
    return _stem(machine_set), profile, marks.get(GIVEN_PROFILE, profile), marks.get(SOURCE)


def pools_in(view: View) -> dict[str, Pool]:
    """The pools of the sets that can be read."""
    return view.once(Pool, lambda: find_pools(peek_machine_sets(view)))


def pool_of(view: View, set_name: str) -> Pool | None:
    """The pool that the named set is in."""
    by_set = view.once(pool_of, lambda: {name: pool for pool in pools_in(view).values() for name in pool.set_names})
    return by_set.get(set_name)


def set_reference(view: View, set_name: str) -> str:
    """How a printed command names this set, and no other."""
    pool = pools_in(view).get(set_name)
    return f"machineset/{set_name}" if pool and pool.set_names != (set_name,) else set_name


def select(view: View, reference: str) -> Selection:
    """Resolves NAME, pool/NAME or machineset/NAME. A bare name that fits both means the pool, where that is safe."""
    kind, _, name = reference.rpartition("/")
    namesake = find_set(view, name)
    view.expect(queries.MACHINES)
    if kind == "machineset":
        return Selection(name, (name,))
    pool = pools_in(view).get(name)
    if not pool:
        return _without_pool(view, name, is_set=not kind and namesake is not None, only_pool=bool(kind))
    if namesake and not kind:
        _refuse_ambiguity(pool, namesake)
    return Selection(name, pool.set_names, pool)


def _without_pool(view: View, name: str, is_set: bool, only_pool: bool) -> Selection:
    """A set of that name; or else the deleted sets of such a pool, whose Machines may outlive them."""
    live = set(map(name_of, need_machine_sets(view)))
    labelled = (machine for machine in peek_machines(view) if machine.node_labels.get(POOL_LABEL) == name)
    left = sorted({machine.group for machine in labelled} - live)
    if only_pool or (left and not is_set):
        return Selection(name, tuple(left))
    return Selection(name, (name,))


def _refuse_ambiguity(pool: Pool, namesake: MachineSet) -> None:
    """A script from before pools meant the set alone, and must not now reach more."""
    is_older = POOL_LABEL not in namesake.node_labels
    if pool.name not in pool.set_names or (is_older and len(pool.sets) > 1):
        name = pool.name
        raise BadInput(f"{name} is the name of a pool and of a MachineSet. Say pool/{name} or machineset/{name}.")
