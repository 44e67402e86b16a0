"""What the Machine API's webhooks do to a GCP providerSpec: re-encode it, default it, judge it."""

import json

from lab.baseline import INFRA

OLD_BOOT_IMAGE = "projects/rhcos-cloud/global/images/rhcos-414-92-202311241643-0-gcp-x86-64"


def fields(names, **nested):
    return dict.fromkeys(names.split()) | nested


SHIELDED = fields("secureBoot virtualizedTrustedPlatformModule integrityMonitoring")
KNOWN = fields(
    "apiVersion kind metadata canIPForward deletionProtection labels tags targetPools machineType region zone "
    "projectID preemptible provisioningModel onHostMaintenance restartPolicy confidentialCompute",
    userDataSecret=fields("name"),
    credentialsSecret=fields("name"),
    disks=fields(
        "autoDelete boot sizeGb type image labels",
        encryptionKey=fields("kmsKeyServiceAccount", kmsKey=fields("name keyRing projectID location")),
    ),
    gcpMetadata=fields("key value"),
    networkInterfaces=fields("publicIP network projectID subnetwork"),
    serviceAccounts=fields("email scopes"),
    gpus=fields("count type"),
    shieldedInstanceConfig=SHIELDED,
    resourceManagerTags=fields("parentID key value"),
)
FIRST_RELEASE = {
    "shieldedInstanceConfig": (4, 13),
    "confidentialCompute": (4, 13),
    "resourceManagerTags": (4, 16),
    "provisioningModel": (4, 21),
}
ZERO_VALUES = {
    "metadata": {"creationTimestamp": None},
    "canIPForward": False,
    "deletionProtection": False,
    "serviceAccounts": None,
    "region": "",
    "zone": "",
}
ZERO_DISK = {"autoDelete": False, "boot": False, "sizeGb": 0, "type": "pd-standard", "image": "", "labels": None}


def known_fields(release):
    return {name: nested for name, nested in KNOWN.items() if release >= FIRST_RELEASE.get(name, ())}


def decode(value, known):
    """Keep what Go's struct has room for, less the empty values that it would not write again."""
    if known is None:
        return value
    if isinstance(value, list):
        return [decode(item, known) for item in value]
    return {name: decode(item, known[name]) for name, item in value.items() if name in known and item}


def with_defaults(value, release):
    spec = {
        **ZERO_VALUES,
        **({"shieldedInstanceConfig": {}} if release >= (4, 13) else {}),
        "machineType": "n1-standard-4",
        "networkInterfaces": [{"network": f"{INFRA}-network", "subnetwork": f"{INFRA}-worker-subnet"}],
        "disks": [{"autoDelete": True, "boot": True, "sizeGb": 128}],
        "tags": [f"{INFRA}-worker"],
        "userDataSecret": {"name": "worker-user-data"},
        "credentialsSecret": {"name": "gcp-cloud-credentials"},
        **decode(value, known_fields(release)),
    }
    spec["disks"] = [ZERO_DISK | ({"image": OLD_BOOT_IMAGE} if d.get("boot") else {}) | d for d in spec["disks"]]
    if "gpus" in spec:
        spec["gpus"] = [{"count": 1, "type": ""} | gpu for gpu in spec["gpus"]]
    return spec


def invalid(path, value, why):
    return f"providerSpec.{path}: Invalid value: {json.dumps(value)}: {why}"


def required(path, why):
    return f"providerSpec.{path}: Required value: {why}"


def denials(value, release):
    spec = decode(value, known_fields(release))
    for check in (placement, scheduling, shielding, confidentiality, disks, gpus, identity):
        yield from check(spec, release)


def placement(spec, _):
    region, zone = spec.get("region", ""), spec.get("zone", "")
    if not region:
        yield required("region", "region is required")
    if not zone.startswith(region):
        yield invalid("zone", zone, f"zone not in configured region ({region})")
    if "machineType" not in spec:
        yield required("machineType", "machineType should be set to one of the supported GCP machine types")
    if "networkInterfaces" not in spec:
        yield required("networkInterfaces", "at least 1 network interface is required")
    for index, interface in enumerate(spec.get("networkInterfaces", [])):
        for name in ("network", "subnetwork"):
            if name not in interface:
                yield required(f"networkInterfaces[{index}].{name}", f"{name} is required")


def scheduling(spec, _):
    for name, allowed in [("onHostMaintenance", ("Migrate", "Terminate")), ("restartPolicy", ("Never", "Always"))]:
        if spec.get(name) not in (None, *allowed):
            yield invalid(name, spec[name], f"{name} must be either {' or '.join(allowed)}.")
    model = spec.get("provisioningModel")
    if model not in (None, "Spot"):
        yield invalid("provisioningModel", model, 'provisioningModel must be "Spot" or omit for standard provisioning')
    if model == "Spot" and spec.get("preemptible"):
        why = 'preemptible cannot be used together with "Spot" provisioning model'
        yield f"providerSpec.provisioningModel: Forbidden: {why}"


def shielding(spec, _):
    config = spec.get("shieldedInstanceConfig", {})
    for name, value in config.items():
        if value not in ("Enabled", "Disabled"):
            yield invalid(f"shieldedInstanceConfig.{name}", value, f"{name} must be either Enabled or Disabled.")
    vtpm = "virtualizedTrustedPlatformModule"
    if config.get(vtpm) == "Disabled" and config.get("integrityMonitoring") != "Disabled":
        yield invalid(f"shieldedInstanceConfig.{vtpm}", "Disabled", f"integrityMonitoring requires {vtpm} Enabled.")


def confidentiality(spec, release):
    mode = spec.get("confidentialCompute", "Disabled")
    series = {"Enabled": ["n2d", "c2d"]}
    if release >= (4, 19):
        series = dict.fromkeys(["Enabled", "AMDEncryptedVirtualization"], ("n2d", "c2d", "c3d"))
        series |= {"AMDEncryptedVirtualizationNestedPaging": ["n2d"], "IntelTrustedDomainExtensions": ["c3"]}
    if mode == "Disabled":
        return
    if mode not in series:
        yield invalid("confidentialCompute", mode, f"ConfidentialCompute must be {', '.join(series)} or Disabled")
        return
    if spec.get("onHostMaintenance") != "Terminate":
        why = f"ConfidentialCompute {mode} requires OnHostMaintenance to be set to Terminate"
        yield invalid("onHostMaintenance", spec.get("onHostMaintenance", ""), why)
    if spec.get("machineType", "").split("-")[0] not in series[mode]:
        why = f"ConfidentialCompute {mode} requires a machine type in the following series: {','.join(series[mode])}"
        yield invalid("machineType", spec.get("machineType", ""), why)


def disks(spec, release):
    types = ["hyperdisk-balanced"] * (release >= (4, 16)) + ["pd-balanced", "pd-ssd", "pd-standard"]
    if "disks" not in spec:
        yield required("disks", "at least 1 disk is required")
    for index, disk in enumerate(spec.get("disks", [])):
        size = disk.get("sizeGb", 16)
        if size < 16:
            yield invalid(f"disks[{index}].sizeGb", size, "must be at least 16GB in size")
        if size > 65536:
            yield invalid(f"disks[{index}].sizeGb", size, "exceeding maximum GCP disk size limit, must be below 65536")
        if disk.get("type") not in (None, *types):
            why = f'"{disk["type"]}": supported values: {", ".join(map(json.dumps, types))}'
            yield f"providerSpec.disks[{index}].type: Unsupported value: {why}"


def gpus(spec, _):
    attached, is_a2 = spec.get("gpus", []), spec.get("machineType", "").startswith("a2-")
    if len(attached) > 1:
        yield f"providerSpec.gpus: Too many: {len(attached)}: must have at most 1 item"
    elif attached:
        model = attached[0].get("type", "")
        if not model:
            yield required("gpus.Type", "Type is required")
        if model == "nvidia-tesla-a100":
            yield invalid("gpus.Type", model, f" {model} gpus, are only attached to the A2 machine types")
        if is_a2:
            why = "A2 machine types have already attached gpus, additional gpus cannot be specified"
            yield invalid("gpus", model, why)
    if (attached or is_a2) and spec.get("onHostMaintenance") == "Migrate":
        yield (
            "providerSpec.onHostMaintenance: Forbidden: When GPUs are specified or using machineType with "
            "pre-attached GPUs(A2 machine family), onHostMaintenance must be set to Terminate."
        )


def identity(spec, _):
    accounts = spec.get("serviceAccounts", [])
    if len(accounts) > 1:
        yield invalid("serviceAccounts", f"{len(accounts)} supplied", "exactly 1 service account must be supplied")
    elif accounts:
        if "email" not in accounts[0]:
            yield required("serviceAccounts[0].email", "email is required")
        if "scopes" not in accounts[0]:
            yield required("serviceAccounts[0].scopes", "at least 1 scope is required")
    for name in ("userDataSecret", "credentialsSecret"):
        if name not in spec:
            yield required(name, f"{name} must be provided")
