"""A Plan is plain data: what `diff` shows is what `add` applies."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.machines import MachineSet
from gpunodes.cluster.marks import CHOICE, OWNED
from gpunodes.core.catalogue import Hardware
from gpunodes.core.codes import UNSKIPPABLE, Code
from gpunodes.core.findings import Finding, errors, finding, grouped
from gpunodes.core.objects import Obj, annotations_of, name_of, ref
from gpunodes.core.queries import Kind
from gpunodes.core.remedies import MergePatch
from gpunodes.core.snapshot import View
from gpunodes.plan.compare import declared, merge_patch
from gpunodes.plan.pools.search import Placement, Search


class Prerequisite(Protocol):
    """What a step has to wait for. It is asked again whenever the cluster changes."""

    def due(self, view: View, step: "Step") -> "Step | None":
        """The step as it can be carried out now, or None if it must wait longer."""

    def is_overtaken(self, view: View) -> bool:
        """Whether someone else has done the step meanwhile."""

    def waiting(self) -> Finding:
        """What the user is told in the meantime."""


@dataclass(frozen=True)
class Step:
    """One write to the cluster."""

    action: Literal["create", "change", "delete", "approve"]
    kind: Kind
    obj: Obj
    before: Obj | None = None  # the live object; for a create, what it is cloned from
    cluster_impact: str = ""  # how it touches the whole cluster, if it does
    after: Prerequisite | None = None
    is_preview: bool = False  # only shown and dry-run: the engine plans it again from the sets as they turn out
    is_optional: bool = False  # the command goes on without it

    @property
    def ref(self) -> str:
        return ref(self.kind.name, self.obj)

    @property
    def patch(self) -> Obj:
        """The merge patch from `before` to `obj`."""
        return merge_patch(declared(self.before or {}), declared(self.obj))


@dataclass(frozen=True)
class SetPlan:
    """One MachineSet as the plan would leave it, beside what it is now."""

    wanted: MachineSet
    live: MachineSet | None
    source: MachineSet | None
    hardware: Hardware
    new_vms: int
    autoscale: tuple[int, int] | None = None
    exports: tuple[Obj, ...] = ()  # the set and its autoscaler, for Git

    @property
    def name(self) -> str:
        return name_of(self.wanted)

    @property
    def most_nodes(self) -> int:
        return self.autoscale[1] if self.autoscale else self.wanted.replicas

    @property
    def shrinks(self) -> bool:
        return self.live is not None and self.wanted.replicas < self.live.replicas


@dataclass(frozen=True)
class ChoicePlan:
    """One of a pool's choices."""

    name: str
    zones: tuple[str, ...]  # in the order in which they are tried
    sample: SetPlan  # a new set of one node, for the checks
    left_out: str = ""  # why it is not tried


@dataclass(frozen=True)
class Growth:
    """What the search for stock needs to go on from a plan's writes, with no further planning."""

    search: Search
    sets: dict[Placement, MachineSet]  # as the plan leaves them
    templates: dict[Placement, MachineSet]  # a new, empty set for each offer
    bare_name: str  # that of the pool's first set, wherever it goes; "" if each has its zone's suffix
    most_hourly: float
    keeps_a_set: bool = False  # even an empty one: it holds settings that the command does not give again
    limits: tuple[int, int] | None = None  # of an autoscaled set, which moves only as a whole
    beside: dict[str, int] = field(default_factory=dict)  # the replicas of the pool's other sets, by name
    anchors: frozenset[Placement] = frozenset()  # sets that stay when empty: no mark tells a later run of their zone

    @property
    def pool_size(self) -> int:
        return self.search.wanted + sum(self.beside.values())


@dataclass
class Plan:
    """The steps of a command in order, and what is to be said before they are taken."""

    sets: list[SetPlan] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    drains: list[str] = field(default_factory=list)  # nodes whose pods the steps will have evicted
    restarts: list[str] = field(default_factory=list)  # nodes whose driver is to be restarted
    choices: list[ChoicePlan] = field(default_factory=list)
    growth: Growth | None = None  # None if no VM is waited for, or the sets must stay as they are
    # The pools and products whose objects are to follow the sets, and whether an option asked for that.
    followed: dict[tuple[str, str], bool] = field(default_factory=dict)

    @property
    def refused(self) -> bool:
        return bool(errors(self.findings))

    @property
    def reserves(self) -> list[SetPlan]:
        """A sample of each choice that has no set in the plan. It passes the same checks."""
        planned = {annotations_of(planned.wanted).get(CHOICE) for planned in self.sets}
        return [each.sample for each in self.choices if annotations_of(each.sample.wanted).get(CHOICE) not in planned]

    def extend(self, other: "Plan") -> None:
        """Appends the other plan's work and remarks, but not its sets, choices or search."""
        self.steps += other.steps
        self.findings += other.findings
        self.notes += other.notes
        self.drains += other.drains
        self.restarts += other.restarts
        self.followed |= other.followed

    def overrule(self, codes: list[str]) -> None:
        """Turns the errors with these codes into warnings, so that they are still shown."""
        skipped = set(codes) - set(UNSKIPPABLE)
        self.findings = grouped(found.as_warning() if found.code in skipped else found for found in self.findings)


def new_object(kind: Kind, name: str, namespace: str = "", **body: object) -> Obj:
    """A manifest with the mark that gpunodes made it."""
    metadata = {"name": name, "annotations": {OWNED: name}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}


def gitops_refusals(steps: list[Step]) -> list[Finding]:
    """Refuses the steps that would write what a GitOps tool or Hive manages. A preview of them is fine."""
    found = []
    for step in steps:
        owner = gitops_owner(step.before) if step.action in ("change", "delete") else ""
        # Machines inherit such labels from a template, but no Git repository holds them.
        if not owner or step.kind.name in ("Machine", "Node"):
            continue
        home = "the MachinePool" if owner == "Hive" else "Git"
        if step.action == "change":
            fix = f"Make the change in {home}. It is: {MergePatch(step.kind.name, step.obj, step.patch).command}"
        else:
            fix = f"Delete it in {home}."
        message = f"{owner} manages {step.ref}, so gpunodes does not write it."
        found.append(finding(Code.GITOPS_MANAGED, message, step.ref, fix=fix))
    return found
