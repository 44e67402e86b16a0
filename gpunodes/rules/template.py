"""All the rules that need nothing but the MachineSet."""

from collections.abc import Iterator
from datetime import date

from gpunodes.cluster.machines import ROLE_LABEL, MachineSet
from gpunodes.core.catalogue import Catalogue
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Version, annotations_of, dig, dig_list, dig_map, dig_text
from gpunodes.rules.google import compute_engine
from gpunodes.rules.openshift import admission, release_support
from gpunodes.rules.stack import termination_handler


def judge(machine_set: MachineSet, catalogue: Catalogue, release: Version, today: date) -> list[Finding]:
    """Everything that is wrong with a GCP MachineSet, or would surprise its owner."""
    spec = machine_set.provider_spec
    return [
        *admission(machine_set),
        *release_support(spec, release, catalogue),
        *compute_engine(spec, catalogue, today),
        *termination_handler(machine_set),
        *_surprises(machine_set),
    ]


def _surprises(machine_set: MachineSet) -> Iterator[Finding]:
    """Settings that a cloned set may have inherited, and that few want on a GPU node."""
    spec, template = machine_set.provider_spec, dig(machine_set, "spec", "template")
    yield from _infra_role(machine_set)
    if spec.get("deletionProtection"):
        yield _inherited("deletionProtection is on: removing a Machine will stick, and its VM stay billed.")
    if any(not disk.get("autoDelete") for disk in dig_list(spec, "disks")):
        yield _inherited("A disk has autoDelete off: it stays, and is billed, after its VM is gone.")
    if any(dig_map(machine_set.machine_spec, "lifecycleHooks").values()):
        yield _inherited("lifecycleHooks will hold each Machine's deletion until their owner removes them.")
    if "machine.openshift.io/exclude-node-draining" in annotations_of(template):
        yield _inherited("exclude-node-draining is set: pods are not evicted before their VM is deleted.")


def _infra_role(machine_set: MachineSet) -> Iterator[Finding]:
    machine_role = dig_text(machine_set, "spec", "template", "metadata", "labels", ROLE_LABEL)
    node_roles = [key for key in machine_set.node_labels if key.startswith("node-role.kubernetes.io/infra")]
    if node_roles or machine_role.startswith("infra"):
        fix = f"Clone a worker set with --from, or add --label {node_roles[0]}-" if node_roles else ""
        yield _inherited("The nodes have the infra role, so routers and monitoring may land on them.", fix)


def _inherited(message: str, fix: str = "") -> Finding:
    return finding(Code.INHERITED_SETTING, message, fix=fix)
