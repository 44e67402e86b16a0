"""What NFD's labels say about a node."""

import re

from gpunodes.core import queries
from gpunodes.core.objects import (
    Obj,
    dig_map,
    dig_text,
    labels_of,
)
from gpunodes.core.snapshot import View

FEATURE = "feature.node.kubernetes.io/"
OS_RELEASE = f"{FEATURE}system-os_release."
OS_BUILD_LABEL = f"{OS_RELEASE}OSTREE_VERSION"
KERNEL_LABEL = f"{FEATURE}kernel-version.full"
_ACCEPTED = tuple(f"{FEATURE}pci-{shape}.present" for shape in ("10de", "0302_10de", "0300_10de"))
_ANY_NVIDIA = re.compile(r"feature\.node\.kubernetes\.io/pci-(\w+_)?10de[_.]")
AMD_LABELS = (f"{FEATURE}amd-gpu", f"{FEATURE}amd-vgpu")
_AMD_PCI = re.compile(r"feature\.node\.kubernetes\.io/pci-(\w+_)?1002[_.]")


def has_pci_label(labels: dict[str, str]) -> bool:
    return any(labels.get(key) == "true" for key in _ACCEPTED)


def nvidia_pci_label(labels: dict[str, str]) -> str:
    """Any label that shows an NVIDIA device, whether or not the operator accepts it."""
    return next((key for key in labels if "10de" in key and _ANY_NVIDIA.match(key)), "")


def os_build(node: Obj | None) -> str:
    match = re.search(r"\d+\.\d+\.\d{8,}[\w.-]*", dig_text(node, "status", "nodeInfo", "osImage"))
    return match[0] if match else ""


def has_amd_labeller(labels: dict[str, str]) -> bool:
    """Whether AMD's node labeller, which needs neither NFD nor an operator, has found a GPU."""
    return any(key.startswith(("beta.amd.com/gpu.", "amd.com/gpu.")) for key in labels if "amd.com" in key)


def is_amd(view: View, node: Obj) -> bool:
    labels = labels_of(node)
    if (
        has_amd_labeller(labels)
        or any(labels.get(key) == "true" for key in AMD_LABELS)
        or any(name.startswith("amd.com/") for name in dig_map(node, "status", "capacity"))
    ):
        return True
    # Plenty of servers have a small AMD display chip, so the PCI label counts only where the operator is set up.
    return any(_AMD_PCI.match(key) for key in labels if "1002" in key) and bool(view.peek(queries.DEVICE_CONFIGS))
