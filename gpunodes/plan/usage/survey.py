"""Joins the exporters' readings with the cluster's pods, the prices and the history."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from gpunodes.cluster.gpus import allocatable
from gpunodes.cluster.machines import gpus_of
from gpunodes.cluster.pools import pool_of
from gpunodes.cluster.targets import Target
from gpunodes.core.objects import Obj, name_of, namespace_of, quantity
from gpunodes.core.snapshot import Unreadable, View
from gpunodes.plan.inventory import total
from gpunodes.plan.jobs import is_operand, pods_on, uses_gpus
from gpunodes.plan.usage.history import History, Past, past_of
from gpunodes.plan.usage.holders import Holder, find_holders
from gpunodes.plan.usage.nodes import Source
from gpunodes.plan.usage.readings import Reading

# In the place of a namespace. No real one has brackets.
NOBODY, UNKNOWN = "(no pod)", "(unknown)"


class Scrape(NamedTuple):
    """What one exporter gave, or the reason why it gave nothing."""

    readings: list[Reading]
    problem: str = ""


@dataclass(frozen=True)
class GpuUse:
    """One GPU or MIG slice."""

    reading: Reading
    holders: list[Holder] | None  # None if the labels name none and the pods cannot be read
    past: Past | None
    share: float  # of one whole GPU
    hourly: float | None  # its part of the VM's price
    idle_seconds: int | None  # 0 if it is at work or lately was; None if there is too little to tell
    idle_at_least: bool  # it may have been idle for longer than the history shows


@dataclass(frozen=True)
class NodeUse:
    target: Target
    pool: str
    hourly: float | None
    gpus: list[GpuUse]
    pods: list[Obj] | None  # those that ask for GPUs; None if pods cannot be read
    problem: str  # why some or all of its GPUs are not shown

    @property
    def is_spare(self) -> bool:
        """Whether all its GPUs are known to be idle, and no pod holds one."""
        is_unheld = self.pods == [] and not any(gpu.holders for gpu in self.gpus)
        return is_unheld and not self.problem and all(gpu.idle_seconds for gpu in self.gpus)


class IdleCost(NamedTuple):
    namespace: str
    gpu_hours: float
    dollars: float | None


def survey(view: View, sources: list[Source], scrapes: dict[str, Scrape], history: History) -> list[NodeUse]:
    """The use of each node. `scrapes` are by node."""
    pods = gpu_pods(view, sources)
    exporter_namespaces = {namespace_of(source.exporter) for source in sources}
    nodes = []
    for source in sources:
        name = source.target.name
        scrape = scrapes.get(name) or Scrape([], source.problem)
        pasts = [past_of(history, reading, exporter_namespaces) for reading in scrape.readings]
        nodes.append(_node_use(view, source.target, scrape, pasts, None if pods is None else pods[name]))
    return nodes


def gpu_pods(view: View, sources: list[Source]) -> dict[str, list[Obj]] | None:
    """The users' pods that ask for GPUs, by node; None if pods cannot be read."""
    try:
        pods = pods_on(view, [source.target.name for source in sources])
    except Unreadable:
        return None
    return {
        node: [pod for pod in found if uses_gpus(pod) and not is_operand(view, pod)] for node, found in pods.items()
    }


def _node_use(view: View, target: Target, scrape: Scrape, pasts: list[Past | None], pods: list[Obj] | None) -> NodeUse:
    readings = scrape.readings
    reported, expected = len({reading.index for reading in readings}), gpus_of(target.machine, view.catalogue)
    problem = scrape.problem
    if not problem and reported < expected:
        problem = f"its exporter reports only {reported} of {expected} GPUs"
    is_billed = readings or target.machine.has_vm
    hourly = view.catalogue.hardware(target.machine.provider_spec).hourly if is_billed else None
    is_shared = _is_shared(target, len(readings), some_are_missing=bool(problem))
    holders = find_holders(readings, pods or [], is_shared, some_are_missing=bool(problem))
    gpus = []
    for reading, past, share in zip(readings, pasts, _shares(readings), strict=True):
        held = holders[reading.name] or (None if pods is None else [])
        price = None if hourly is None else hourly * share / max(reported, expected)
        gpus.append(GpuUse(reading, held, past, share, price, *_idle_time(reading, past)))
    pool = pool_of(view, name_of(target.machine_set))
    return NodeUse(target, pool.name if pool else "", hourly, gpus, pods, problem)


def _is_shared(target: Target, devices: int, some_are_missing: bool) -> bool:
    """Whether several pods can hold one GPU or slice."""
    offers_more = not some_are_missing and sum(allocatable(target.node).values()) > devices
    return offers_more or quantity(target.labels.get("nvidia.com/gpu.replicas")) > 1


def _shares(readings: list[Reading]) -> list[float]:
    """Each reading's part of its GPU. Slices divide it by their compute units: the 2 of 2g.10gb."""
    units = []
    units_of_gpu = Counter[int]()
    for reading in readings:
        match = re.search(r"([1-9])g\.", reading.mig_profile)
        units.append(int(match[1]) if match else 1)
        units_of_gpu[reading.index] += units[-1]
    return [own / units_of_gpu[reading.index] for reading, own in zip(readings, units, strict=True)]


def _idle_time(reading: Reading, past: Past | None) -> tuple[int | None, bool]:
    """For how many seconds it has been idle, and whether that is only as far back as the history goes."""
    if reading.is_working or (past and past.was_lately_working):
        return 0, False
    spell = past.current_spell() if past else None
    if not past or not spell or reading.use is None:
        return None, False
    return len(spell) * past.window.step, past.began_unseen(spell)


def idle_costs(nodes: list[NodeUse]) -> list[IdleCost] | None:
    """What all idle spells in the window have cost, by the namespace that held the GPU then; the dearest first.

    None if no GPU's past is known.
    """
    if not any(gpu.past for node in nodes for gpu in node.gpus):
        return None
    gpu_hours: dict[str, float] = defaultdict(float)
    prices: dict[str, list[float | None]] = defaultdict(list)
    for node in nodes:
        for gpu in node.gpus:
            for namespace, hours in _idle_hours(gpu).items():
                gpu_hours[namespace] += hours * gpu.share
                prices[namespace].append(None if gpu.hourly is None else hours * gpu.hourly)
    costs = [IdleCost(namespace, round(hours, 2), total(prices[namespace])) for namespace, hours in gpu_hours.items()]
    return sorted(costs, key=lambda cost: (-(cost.dollars or 0), -cost.gpu_hours, cost.namespace))


def _idle_hours(gpu: GpuUse) -> dict[str, float]:
    """The GPU's idle hours by namespace. Those that shared it share the hours evenly."""
    hours: dict[str, float] = defaultdict(float)
    if not gpu.past:
        return hours
    claims = _claims(gpu, gpu.past)
    for spell in gpu.past.idle_spells:
        # Steps with the same holders are counted together. With no claim at all, that is the whole spell.
        rows = zip(*(claim[spell.start : spell.stop] for claim in claims), strict=True)
        for row, steps in (Counter(rows) or {(): len(spell)}).items():
            namespaces = set(filter(None, row)) or {UNKNOWN if gpu.holders is None else NOBODY}
            for namespace in namespaces:
                hours[namespace] += steps * gpu.past.window.step / 3600 / len(namespaces)
    return hours


def _claims(gpu: GpuUse, past: Past) -> list[list[str]]:
    """For each holder, its namespace in the steps in which it held the GPU, and "" in the others."""
    claims = [["" if peak is None else namespace for peak in peaks] for namespace, peaks in past.held]
    # The history knows no more of holders than the exporter's labels did.
    for holder in gpu.holders or []:
        if not holder.from_metrics:
            namespace, since = holder.namespace if holder.certain else UNKNOWN, holder.since.timestamp()
            claims.append([namespace if since < end else "" for end in past.window.ends])
    return claims
