"""Judging a plan by what Compute Engine says: zones, quota and the boot image."""

from collections.abc import Iterator

from gpunodes.cluster.vms import VmSpec
from gpunodes.core.catalogue import Hardware
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, dig_list, dig_text
from gpunodes.core.stages import State
from gpunodes.plan.sets.cloud import Cloud, Extra
from gpunodes.plan.sets.quota_checks import check_quota
from gpunodes.plan.steps import SetPlan

_PERMISSIONS = {Extra.RESERVATIONS: "compute.reservations.list", Extra.ADVICE: "compute.advice.capacity"}


def preflight(sets: list[SetPlan], cloud: Cloud, required: bool, release: Version = ()) -> Iterator[Finding]:
    """All that Google's answers say against the sets, and what they leave unchecked."""
    if cloud.problems:
        message = f"Zones, quota or the boot image were not checked: {'; '.join(dict.fromkeys(cloud.problems))}."
        yield finding(Code.CLOUD_NOT_CHECKED, message, state=State.ERROR if required else State.WARNING)
    else:
        yield from _unread(cloud)
    for planned in sets:
        spec = planned.wanted.provider_spec
        yield from _not_offered(spec, cloud)
        yield from _image(spec, planned.hardware, cloud)
    yield from check_quota(sets, cloud, required, release)


def _unread(cloud: Cloud) -> Iterator[Finding]:
    """Notes the missing answers that would only have put the zones in a better order. They never block."""
    for extra, permission in _PERMISSIONS.items():
        if extra in cloud.unread:
            fix = f"Nothing is needed. Reading this takes the permission {permission}."
            yield finding(
                Code.CLOUD_NOT_CHECKED, f"{extra}: not checked ({cloud.unread[extra]}).", fix=fix, state=State.INFO
            )


def _not_offered(spec: Obj, cloud: Cloud) -> Iterator[Finding]:
    """Refuses a zone that does not offer the VM, and names those that do."""
    if not cloud.lacks(spec):
        return
    what = " with ".join([spec["machineType"], *(gpu["type"] for gpu in dig_list(spec, "gpus"))])
    if zones := cloud.zones_for(spec):
        fix = f"These zones do: {', '.join(zones)}. Choose with --zone."
    else:
        fix = f"No zone of {cloud.query.region} does. See: gpunodes profiles --available"
    yield finding(Code.GCP_NOT_OFFERED, f"{spec.get('zone')} does not offer {what}.", fix=fix)


def _image(spec: Obj, hardware: Hardware, cloud: Cloud) -> Iterator[Finding]:
    """Refuses a boot image that this VM could not start from."""
    image = cloud.image
    if image is None:
        return
    size = VmSpec(spec).boot_disk.get("sizeGb") or 0
    if why := _why_unbootable(image, spec, hardware):
        yield finding(Code.GCP_BOOT_IMAGE, f"The boot image {cloud.query.image} {why}.")
    elif 0 < size < int(image.get("diskSizeGb") or 0):
        message = f"The boot image needs a disk of {image['diskSizeGb']} GB, not {size}."
        yield finding(Code.GCP_BOOT_IMAGE, message, fix="Raise --disk-size.")


def _why_unbootable(image: Obj, spec: Obj, hardware: Hardware) -> str:
    if not image:
        return "does not exist"
    if image.get("architecture") == "ARM64":
        return f"is arm64, and {spec.get('machineType')} is x86"
    features = {dig_text(feature, "type") for feature in dig_list(image, "guestOsFeatures")}
    if hardware.machine and hardware.machine.gvnic and "GVNIC" not in features:
        return f"lacks the GVNIC feature that {hardware.machine.name} needs"
    if VmSpec(spec).secure_boot and "UEFI_COMPATIBLE" not in features:
        return "is not UEFI_COMPATIBLE, which Secure Boot needs"
    return ""
