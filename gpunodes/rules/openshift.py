"""What OpenShift's admission webhook denies, what its provider fails later, and what older releases lack."""

from collections.abc import Iterator
from typing import NamedTuple

from gpunodes.cluster.machines import SET_LABEL, MachineSet
from gpunodes.cluster.vms import VmSpec, disk_type
from gpunodes.core.catalogue import Catalogue, provisioning
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, dig, dig_list, dig_map, dig_text, dotted, labels_of, name_of, selects
from gpunodes.core.stages import State
from gpunodes.core.taints import EFFECTS

_SWITCH = ("Enabled", "Disabled")
_CHOICES = {
    ("onHostMaintenance",): ("Migrate", "Terminate"),
    ("restartPolicy",): ("Always", "Never"),
    ("shieldedInstanceConfig", "secureBoot"): _SWITCH,
    ("shieldedInstanceConfig", "virtualizedTrustedPlatformModule"): _SWITCH,
    ("shieldedInstanceConfig", "integrityMonitoring"): _SWITCH,
}
_DISKS_SINCE = {"pd-standard": (), "pd-ssd": (), "pd-balanced": (4, 11), "hyperdisk-balanced": (4, 16)}
_DISK_SIZES = range(16, 65536 + 1)


def admission(machine_set: MachineSet) -> Iterator[Finding]:
    """What any OpenShift release would refuse in the set, at admission or when it makes the VM."""
    spec = machine_set.provider_spec
    for problem in _invalid_fields(spec):
        yield finding(Code.INVALID_FIELD, f"providerSpec: {problem}.")
    yield from _taints_and_replicas(machine_set)
    yield from _placement(spec)
    yield from _selector(machine_set)
    yield from _scheduling(spec)
    yield from _security(spec)
    yield from _disks(spec)


def _taints_and_replicas(machine_set: MachineSet) -> Iterator[Finding]:
    for taint in machine_set.node_taints:
        if not taint.get("key") or taint.get("effect") not in EFFECTS:
            yield finding(Code.INVALID_FIELD, f"Each taint needs a key and one of the effects {', '.join(EFFECTS)}.")
    if machine_set.replicas < 0:
        yield finding(Code.INVALID_FIELD, "spec.replicas cannot be negative.")


def _placement(spec: Obj) -> Iterator[Finding]:
    region, zone = dig_text(spec, "region"), dig_text(spec, "zone")
    if region and zone and not zone.startswith(f"{region}-"):
        yield finding(Code.ZONE_OUTSIDE_REGION, f"Zone {zone} is not in the set's region, {region}.")


def _selector(machine_set: MachineSet) -> Iterator[Finding]:
    selector = dig_map(machine_set, "spec", "selector")
    names_the_set = dig(selector, "matchLabels", SET_LABEL) == name_of(machine_set)
    if not names_the_set or not selects(selector, labels_of(dig(machine_set, "spec", "template"))):
        message = f"The selector must match the template's labels, with {SET_LABEL} as the name."
        yield finding(Code.SELECTOR_MISMATCH, message)


def _scheduling(spec: Obj) -> Iterator[Finding]:
    """Conflicts in what Google does with the VM on maintenance and preemption."""
    if spec.get("onHostMaintenance") in (None, "", "Migrate"):
        message = "A VM with GPUs cannot live-migrate, but onHostMaintenance is not Terminate."
        yield finding(Code.HOST_MAINTENANCE, message)
    if spec.get("preemptible") and spec.get("provisioningModel") == "Spot":
        yield finding(Code.PROVISIONING_CONFLICT, "preemptible cannot be combined with provisioningModel Spot.")
    if provisioning(spec) != "on-demand" and spec.get("restartPolicy") == "Always":
        yield finding(Code.RESTART_POLICY, f"A {provisioning(spec)} VM cannot have restartPolicy Always.")


def _security(spec: Obj) -> Iterator[Finding]:
    shielded = dig_map(spec, "shieldedInstanceConfig")
    has_no_tpm = shielded.get("virtualizedTrustedPlatformModule") == "Disabled"
    if has_no_tpm and shielded.get("integrityMonitoring") != "Disabled":
        message = "integrityMonitoring needs the vTPM (virtualizedTrustedPlatformModule), which is off."
        yield finding(Code.SHIELDED_CONFLICT, message)
    if spec.get("confidentialCompute") not in (None, "", "Disabled"):
        message = (
            f"confidentialCompute is {spec['confidentialCompute']}, "
            "and no OpenShift release admits a Confidential VM with a GPU yet."
        )
        yield finding(Code.CONFIDENTIAL_VM, message)


def _disks(spec: Obj) -> Iterator[Finding]:
    for disk in dig_list(spec, "disks"):
        if disk_type(disk) not in _DISKS_SINCE:
            message = f"OpenShift does not accept disk type {disk_type(disk)}, only {', '.join(_DISKS_SINCE)}."
            yield finding(Code.DISK_TYPE, message)
        if disk.get("sizeGb") and disk["sizeGb"] not in _DISK_SIZES:
            yield finding(Code.DISK_SIZE, f"A disk of {disk['sizeGb']} GB is outside the allowed 16 to 65536 GB.")


def _invalid_fields(spec: Obj) -> Iterator[str]:
    """Each field of the providerSpec that is missing or wrong by itself."""
    yield from _required(spec, "", "region", "zone", "machineType")
    if not spec.get("disks"):
        yield "disks is empty, so the VM would boot an outdated default image"
    if any(entry.get("key") == "user-data" for entry in dig_list(spec, "gcpMetadata")):
        yield "gcpMetadata has user-data, which would replace the Ignition config, so the VM would never join"
    yield from _invalid_choices(spec)
    yield from _invalid_references(spec)
    if len(dig_list(spec, "resourceManagerTags")) > 50:
        yield "resourceManagerTags takes at most 50 tags"


def _required(obj: Obj, prefix: str, *keys: str) -> Iterator[str]:
    for key in keys:
        if not obj.get(key):
            yield f"{prefix}{key} is required"


def _invalid_choices(spec: Obj) -> Iterator[str]:
    for path, choices in _CHOICES.items():
        value = dig(spec, *path)
        if value and value not in choices:
            yield f"{'.'.join(path)} must be {' or '.join(choices)}, not {value!r}"
    if spec.get("provisioningModel") not in (None, "Spot"):
        yield f"provisioningModel must be Spot or left out, not {spec['provisioningModel']!r}"


def _invalid_references(spec: Obj) -> Iterator[str]:
    """Networks, service accounts, Secrets and keys that are not named in full."""
    for index, interface in enumerate(dig_list(spec, "networkInterfaces")):
        yield from _required(interface, f"networkInterfaces[{index}].", "network", "subnetwork")
    accounts = dig_list(spec, "serviceAccounts")
    if len(accounts) > 1:
        yield "serviceAccounts takes one account"
    for index, account in enumerate(accounts):
        yield from _required(account, f"serviceAccounts[{index}].", "email", "scopes")
    for key in ("userDataSecret", "credentialsSecret"):
        if spec.get(key) is not None and not dig(spec, key, "name"):
            yield f"{key}.name is required"
    for disk in dig_list(spec, "disks"):
        if kms_key := dig(disk, "encryptionKey", "kmsKey"):
            yield from _required(kms_key, "kmsKey.", "name", "keyRing", "location")


class _Feature(NamedTuple):
    """Something in a providerSpec that older releases lack."""

    title: str
    since: Version
    fix: str = ""


def release_support(spec: Obj, release: Version, catalogue: Catalogue) -> Iterator[Finding]:
    """What the providerSpec uses and this release lacks. Nothing if the release is unknown, as it is offline."""
    for feature in _features_used(spec, catalogue):
        if release and release < feature.since:
            message = f"{feature.title} needs OpenShift {dotted(feature.since)}; this cluster is {dotted(release[:2])}."
            yield finding(Code.RELEASE_TOO_OLD, message, fix=feature.fix)
    if dig_text(spec, "machineType").startswith("a2-ultragpu") and release and release < (4, 17):
        message = (
            "Before OpenShift 4.17, A2 Ultra also needs the 40 GB A100 to be offered in the zone, and quota for it."
        )
        yield finding(Code.RELEASE_TOO_OLD, message, state=State.WARNING)


def _features_used(spec: Obj, catalogue: Catalogue) -> Iterator[_Feature]:
    machine = catalogue.hardware(spec).machine
    if provisioning(spec) == "spot":
        fix = "Use --preemptible: it costs the same, and lasts at most 24 hours."
        if machine and machine.spot_only:
            fix = f"{machine.name} is sold only as Spot. Upgrade OpenShift, or choose another profile."
        yield _Feature("Spot (an older release drops it silently, and the VM costs full price)", (4, 21), fix)
    # Whether the Spot-only types also start as preemptible VMs is unconfirmed, so that is not blocked here.
    if machine and not (machine.name.startswith("a3-highgpu") and provisioning(spec) == "preemptible"):
        yield _Feature(machine.name, machine.since)
    if any(dig_map(spec, "shieldedInstanceConfig").values()):
        yield _Feature("shieldedInstanceConfig", (4, 13))
    if spec.get("resourceManagerTags"):
        yield _Feature("resourceManagerTags", (4, 16))
    for disk in dig_list(spec, "disks"):
        yield _Feature(f"Disk type {disk_type(disk)}", _DISKS_SINCE.get(disk_type(disk), ()))
        if not disk.get("image") and disk is not VmSpec(spec).boot_disk:
            yield _Feature("A blank data disk", (4, 22))
