"""Which Machines and Nodes are meant to have GPUs."""

from dataclasses import dataclass

from gpunodes.cluster.features import FEATURE, is_amd, nvidia_pci_label
from gpunodes.cluster.gpus import dra_devices, gpu_resources
from gpunodes.cluster.machines import Machine, MachineSet, is_gpu, peek_machine_sets, peek_machines
from gpunodes.cluster.targets import PRESENT_LABEL, Target
from gpunodes.core import queries
from gpunodes.core.objects import LONG_AGO, Obj, annotations_of, dig_map, holds, is_deleting, labels_of, name_of
from gpunodes.core.snapshot import View
from gpunodes.health.report import Scope
from gpunodes.health.stages.device_plugin import count_trouble


@dataclass(frozen=True)
class Fleet:
    """The GPU sets, Machines and Nodes in a scope."""

    machine_sets: list[MachineSet]
    wanted: list[Target]
    leaving: list[Target]  # Machines that are being deleted
    without_gpus: list[Target]  # the sets' other Machines: on bare metal, one set holds hosts of every kind


def _shows_gpus(view: View, node: Obj) -> bool:
    """Whether the Node itself gives any sign of a GPU."""
    labels = labels_of(node)
    machine_type = view.catalogue.machines.get(labels.get("node.kubernetes.io/instance-type", ""))
    return bool(
        labels.get(PRESENT_LABEL) == "true"
        or gpu_resources(dig_map(node, "status", "capacity"))
        or nvidia_pci_label(labels)
        or (machine_type and machine_type.gpu_count)
        or is_amd(view, node)
    )


def find_fleet(view: View, scope: Scope) -> Fleet:
    """Finds the GPU sets, Machines and Nodes that the scope names, or all of them if it names none."""
    nodes = {name_of(node): node for node in view.need(queries.NODES)}
    if not _names_only_nodes(scope, nodes):
        view.need(queries.MACHINE_SETS)
        view.need(queries.MACHINES)
    sets = {name_of(machine_set): machine_set for machine_set in peek_machine_sets(view)}
    machines = peek_machines(view)

    everything = _pair_up(sets, machines, nodes)
    targets = _gpu_targets(view, everything, scope)
    gpu_sets = _gpu_sets(view, sets, targets)
    if scope.machine_sets or scope.nodes:
        gpu_sets = [machine_set for machine_set in gpu_sets if name_of(machine_set) in scope.machine_sets]
        targets = [target for target in targets if _is_named(target, scope)]
    wanted, leaving = _by_fate(targets)
    return Fleet(gpu_sets, wanted, leaving, _without_gpus(everything, targets, gpu_sets))


def _names_only_nodes(scope: Scope, nodes: dict[str, Obj]) -> bool:
    """Whether only Nodes that exist are asked about. Those can be judged without Machine API."""
    return bool(scope.nodes) and not scope.machine_sets and set(scope.nodes) <= nodes.keys()


def _pair_up(sets: dict[str, MachineSet], machines: list[Machine], nodes: dict[str, Obj]) -> list[Target]:
    """A target for each Machine, with its set and its Node, and one for each Node that has no Machine."""
    nodes_by_machine = {_machine_name_of(node): node for node in nodes.values()}
    targets = []
    for machine in machines:
        node = nodes.get(machine.node_name) or nodes_by_machine.get(name_of(machine))
        targets.append(Target(sets.get(machine.set_name, MachineSet()), machine, node))
    paired = {target.name for target in targets if target.node}
    return targets + [Target(MachineSet(), Machine(), node) for name, node in nodes.items() if name not in paired]


def _machine_name_of(node: Obj) -> str:
    return annotations_of(node).get("machine.openshift.io/machine", "").rpartition("/")[2]


def _gpu_targets(view: View, everything: list[Target], scope: Scope) -> list[Target]:
    """The targets that have GPUs or are named. Failing any, those that publish GPUs through DRA."""
    targets = [target for target in everything if _has_gpus(view, target) or target.name in scope.nodes]
    if targets:
        return targets
    if view.peek(queries.GPU_CLUSTERS):
        view.need(queries.SLICES)
    return [target for target in everything if dra_devices(view, target.name)]


def _has_gpus(view: View, target: Target) -> bool:
    # A Machine from before its set was given GPUs has none, and is reported as short of them.
    is_declared = any(obj and is_gpu(obj, view.catalogue) for obj in (target.machine, target.machine_set))
    return is_declared or bool(target.node and _shows_gpus(view, target.node))


def _gpu_sets(view: View, sets: dict[str, MachineSet], targets: list[Target]) -> list[MachineSet]:
    """The sets that declare GPUs or have a node with some, and are not being deleted."""
    with_gpu_nodes = {name_of(target.machine_set) for target in targets}
    return [
        machine_set
        for name, machine_set in sets.items()
        if not is_deleting(machine_set) and (name in with_gpu_nodes or is_gpu(machine_set, view.catalogue))
    ]


def _is_named(target: Target, scope: Scope) -> bool:
    return (
        name_of(target.machine_set) in scope.machine_sets
        or target.name in scope.nodes
        or name_of(target.machine) in scope.nodes
    )


def _by_fate(targets: list[Target]) -> tuple[list[Target], list[Target]]:
    """Sorts the targets into those that stay and those whose Machine is being deleted."""
    wanted, leaving = [], []
    for target in sorted(targets, key=lambda target: target.name):
        if is_deleting(target.machine):
            leaving.append(target)
        elif not is_deleting(target.machine_set):
            wanted.append(target)
    return wanted, leaving


def _without_gpus(everything: list[Target], with_gpus: list[Target], gpu_sets: list[MachineSet]) -> list[Target]:
    """The GPU sets' Machines that stay, and on whose nodes NFD has looked and found no GPU."""
    set_names, gpu_names = set(map(name_of, gpu_sets)), {target.name for target in with_gpus}
    return [
        target
        for target in everything
        if target.name not in gpu_names
        and name_of(target.machine_set) in set_names
        and not is_deleting(target.machine)
        and any(key.startswith(FEATURE) for key in target.labels)
    ]


def offers_all_gpus(view: View, target: Target) -> bool:
    """Whether the node is Ready, and every GPU that it should have is allocatable."""
    return holds(target.node, "Ready") and not count_trouble(view, target, LONG_AGO)
