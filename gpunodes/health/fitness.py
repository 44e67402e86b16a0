"""Whether the installed operators could serve a MachineSet, judged without any node."""

from collections.abc import Iterator

from gpunodes.core.findings import Finding
from gpunodes.core.machines import node_labels, node_taints, provider_spec
from gpunodes.core.objects import Obj, ref
from gpunodes.core.snapshot import View
from gpunodes.health.installs import NFD, driver_in_use, find_install, standalone_plugin
from gpunodes.health.nfd import worker_lockout
from gpunodes.health.operands import operand_lockout
from gpunodes.rules.stack import driver_fit, nfd_label_shape


def future_labels(machine_set: Obj) -> dict[str, str]:
    """The labels that the set's nodes are sure to get."""
    known = {
        "nvidia.com/gpu.present": "true",
        "node.kubernetes.io/instance-type": provider_spec(machine_set).get("machineType", ""),
    }
    return known | node_labels(machine_set)


def stack_fit(view: View, machine_set: Obj) -> Iterator[Finding]:
    subject, spec = ref("MachineSet", machine_set), provider_spec(machine_set)
    taints, labels = node_taints(machine_set), future_labels(machine_set)
    instance = find_install(view, NFD).instance
    found = (
        worker_lockout(view, taints, subject),
        nfd_label_shape(instance) if instance else None,
        operand_lockout(view, taints, labels, None, subject),
    )
    yield from filter(None, found)
    driver, branch = ({"enabled": False}, None) if standalone_plugin(view) else driver_in_use(view, labels)
    yield from driver_fit(spec, view.catalogue.hardware(spec), driver, branch)
