"""A GPU node with its Machine and MachineSet, whichever of them exist."""

from dataclasses import dataclass
from functools import cached_property

from gpunodes.cluster.machines import Machine, MachineSet
from gpunodes.core.objects import Obj, labels_of, name_of

PRESENT_LABEL = "nvidia.com/gpu.present"


@dataclass(frozen=True)
class Target:
    """One wanted GPU node, which may so far be only a Machine, or on a plain cluster only a Node."""

    machine_set: MachineSet
    machine: Machine
    node: Obj | None

    @cached_property
    def name(self) -> str:
        return name_of(self.node or self.machine)

    @property
    def ref(self) -> str:
        return f"node/{self.name}" if self.node else f"machine/openshift-machine-api/{self.name}"

    @property
    def labels(self) -> dict[str, str]:
        return labels_of(self.node)

    @property
    def is_claimed(self) -> bool:
        """Whether NVIDIA's operator has taken the node on."""
        return self.labels.get(PRESENT_LABEL) == "true"
