"""Whether the installed operators could serve a MachineSet, judged without any node."""

from collections.abc import Iterator
from datetime import datetime

from gpunodes.cluster.drivers import driver_in_use, uses_nvidia_drivers
from gpunodes.cluster.features import FEATURE, OS_RELEASE
from gpunodes.cluster.installs import NFD, find_install, standalone_plugin
from gpunodes.cluster.machines import MachineSet
from gpunodes.cluster.operands import DEPLOY
from gpunodes.cluster.targets import PRESENT_LABEL
from gpunodes.core import queries
from gpunodes.core.findings import Finding
from gpunodes.core.objects import Obj, created, labels_of, ref
from gpunodes.core.snapshot import View
from gpunodes.health.operators.drivers import selection_trouble
from gpunodes.health.operators.operands import operand_lockout
from gpunodes.health.stages.nfd import worker_lockout
from gpunodes.rules.stack import driver_fit, nfd_label_shape

# A new node boots the same OS as the other workers.
_LIKE_OTHER_WORKERS = (f"{FEATURE}system-", f"{FEATURE}kernel-", "node.openshift.io/os_id")


def future_labels(view: View, machine_set: MachineSet) -> dict[str, str]:
    """The labels that the set's nodes will have by the time their driver is chosen."""
    spec = machine_set.provider_spec
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node-role.kubernetes.io/worker": "",
        "node.kubernetes.io/instance-type": spec.get("machineType", ""),
        "beta.kubernetes.io/instance-type": spec.get("machineType", ""),
        "topology.kubernetes.io/region": spec.get("region", ""),
        "topology.kubernetes.io/zone": spec.get("zone", ""),
        f"{FEATURE}pci-10de.present": "true",
        f"{FEATURE}pci-0302_10de.present": "true",
        PRESENT_LABEL: "true",
        f"{DEPLOY}driver": "true",
    }
    if uses_nvidia_drivers(view):  # nothing else selects on the OS, and the nodes are a long list
        labels |= view.once(_os_labels, lambda: _os_labels(view))
    return labels | machine_set.node_labels


def _os_labels(view: View) -> dict[str, str]:
    """The OS labels of the newest worker that NFD has labelled, or else of the newest such node."""

    def preference(node: Obj) -> tuple[bool, datetime]:
        return "node-role.kubernetes.io/worker" in labels_of(node), created(node)

    labelled = [node for node in view.peek(queries.NODES) if f"{OS_RELEASE}ID" in labels_of(node)]
    newest = max(labelled, key=preference, default=None)
    return {key: value for key, value in labels_of(newest).items() if key.startswith(_LIKE_OTHER_WORKERS)}


def stack_fit(view: View, machine_set: MachineSet) -> Iterator[Finding]:
    """What would keep NFD, the operands or the driver from working on the set's nodes."""
    subject, spec = ref("MachineSet", machine_set), machine_set.provider_spec
    taints, labels = machine_set.node_taints, future_labels(view, machine_set)
    instance = find_install(view, NFD).instance
    found = (
        worker_lockout(view, taints, subject),
        nfd_label_shape(instance) if instance else None,
        operand_lockout(view, taints, labels, None, subject),
        selection_trouble(view, labels, subject) if uses_nvidia_drivers(view) else None,
    )
    yield from filter(None, found)
    driver, branch = ({"enabled": False}, None) if standalone_plugin(view) else driver_in_use(view, labels)
    yield from driver_fit(spec, view.catalogue.hardware(spec), driver, branch)
