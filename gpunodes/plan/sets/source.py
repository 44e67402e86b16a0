"""Choosing the MachineSet to clone, and refusing those that cannot serve."""

import re
from collections.abc import Callable

from gpunodes.cluster.machines import ROLE_LABEL, MachineSet, is_gpu
from gpunodes.cluster.vms import VmSpec
from gpunodes.core import queries
from gpunodes.core.catalogue import Catalogue, family, provisioning
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import Obj, annotations_of, dig, dig_list, dig_text, first, is_deleting, labels_of, name_of
from gpunodes.core.snapshot import View
from gpunodes.core.text import some, suggestion
from gpunodes.plan.compare import without_zeros

_ARM_FAMILY = re.compile(r"[tcn]\da|a4x")
# Where equally good sources differ in these, picking one would silently decide security or the bill.
_MUST_AGREE: dict[str, Callable[[Obj], object]] = {
    "encryption key": lambda spec: without_zeros(VmSpec(spec).boot_disk.get("encryptionKey")) or None,
    "Shielded VM settings": lambda spec: VmSpec(spec).shielded,
    "Confidential VM setting": lambda spec: spec.get("confidentialCompute") or "Disabled",
    "provisioning model": provisioning,
    "subnet": lambda spec: [
        (interface.get("projectID") or "", interface.get("subnetwork"))
        for interface in dig_list(spec, "networkInterfaces")
    ],
    "service account": lambda spec: [account.get("email") for account in dig_list(spec, "serviceAccounts")],
}


def require_machine_api_on_gcp(view: View) -> None:
    """Raises BadInput unless this is a cluster on GCP whose nodes come from MachineSets."""
    infrastructure = dig(first(view.peek(queries.INFRASTRUCTURES)), "status")
    platform = dig_text(infrastructure, "platformStatus", "type") or dig_text(infrastructure, "platform")
    no_machine_api = view.listing(queries.MACHINE_SETS).absent
    if no_machine_api and view.listing(queries.INFRASTRUCTURES).absent:
        raise BadInput(
            "This is not an OpenShift or OKD cluster. Check --context. (gpunodes verify works on any Kubernetes.)"
        )
    if dig(infrastructure, "controlPlaneTopology") == "External":
        raise BadInput(
            "This cluster has a hosted control plane. Add a NodePool on its management cluster, "
            "then run gpunodes install here."
        )
    if platform and platform != "GCP":
        raise BadInput(
            f"This cluster's platform is {platform}, not GCP. Add the nodes by hand; "
            "gpunodes install and verify still work."
        )
    if no_machine_api:
        raise BadInput("This cluster has no Machine API. Turn on its MachineAPI capability, or add the nodes by hand.")


def unsuitable(machine_set: MachineSet) -> str:
    """Why no GPU node can be cloned from it; "" if one can."""
    spec, labels = machine_set.provider_spec, labels_of(dig(machine_set, "spec", "template"))
    if not machine_set.vm.is_gcp:
        kind = spec.get("kind") or ("another cloud's" if spec else "missing")
        return f"is not a GCP set (its providerSpec is {kind})"
    if labels.get(ROLE_LABEL) in ("master", "control-plane"):
        return "makes control plane machines"
    if labels.get("machine.openshift.io/os-id") == "Windows":
        return "makes Windows nodes"
    if _is_arm(machine_set):
        return "is arm64, and its boot image would not run on an x86 GPU machine"
    if dig(machine_set, "status", "authoritativeAPI") in ("ClusterAPI", "Migrating"):
        return "is run by Cluster API"
    return ""


def _is_arm(machine_set: MachineSet) -> bool:
    spec = machine_set.provider_spec
    arm_image = re.search(r"aarch64|arm64", dig_text(VmSpec(spec).boot_disk, "image"))
    arm_family = _ARM_FAMILY.fullmatch(family(dig_text(spec, "machineType")))
    capacity_labels = annotations_of(machine_set).get("capacity.cluster-autoscaler.kubernetes.io/labels") or ""
    return bool(arm_image or arm_family) or "arch=arm64" in capacity_labels


def plain_workers(sets: list[MachineSet], catalogue: Catalogue) -> list[MachineSet]:
    """The best sets to clone, by name: those without taints, if there are any."""
    workers = [machine_set for machine_set in sets if _is_plain_worker(machine_set, catalogue)]
    untainted = [worker for worker in workers if not worker.node_taints]
    return sorted(untainted or workers, key=name_of)


def _is_plain_worker(machine_set: MachineSet, catalogue: Catalogue) -> bool:
    if labels_of(dig(machine_set, "spec", "template")).get(ROLE_LABEL, "worker") != "worker":
        return False
    if any(key.startswith("node-role.kubernetes.io/infra") for key in machine_set.node_labels):
        return False
    return not (unsuitable(machine_set) or is_gpu(machine_set, catalogue) or is_deleting(machine_set))


def choose_source(sets: list[MachineSet], name: str | None, catalogue: Catalogue, from_file: bool) -> MachineSet:
    """The set to clone: the named one, a file's only one, or else the first plain worker set. Raises BadInput."""
    if name:
        return _named(sets, name)
    if from_file and len(sets) == 1:
        return sets[0]
    if not sets:
        raise BadInput(
            "There is no MachineSet to clone. Create a worker MachineSet first; "
            "examples/worker-machineset.yaml shows one."
        )
    workers = plain_workers(sets, catalogue)
    if not workers:
        why = [f"{name_of(machine_set)} {unsuitable(machine_set)}".strip() for machine_set in sorted(sets, key=name_of)]
        raise BadInput(
            f"There is no plain x86 Linux worker MachineSet to clone. Choose one with --from: {some(why, 8)}."
        )
    _require_agreement(workers)
    return workers[0]


def _named(sets: list[MachineSet], name: str) -> MachineSet:
    for machine_set in sets:
        if name_of(machine_set) == name:
            return machine_set
    names = sorted(map(name_of, sets))
    raise BadInput(f"There is no MachineSet {name}.{suggestion(name, names)} The sets are: {some(names, 8) or 'none'}.")


def _require_agreement(workers: list[MachineSet]) -> None:
    for what, read in _MUST_AGREE.items():
        if any(read(worker.provider_spec) != read(workers[0].provider_spec) for worker in workers):
            raise BadInput(
                f"The worker sets differ in their {what}. Choose one with --from: {some(map(name_of, workers), 8)}."
            )
