"""What the operators' custom resources need in order to serve the sets."""

import copy

from gpunodes.cluster.drivers import (
    LEGACY_DRIVERS,
    STOCK_DRIVER,
    branch_in,
    driver_owners,
    driver_settings,
    is_stock_driver,
    listed_drivers,
)
from gpunodes.cluster.installs import GPU, Install, find_install
from gpunodes.cluster.machines import MachineSet
from gpunodes.cluster.releases import DRIVER_BRANCHES, branch_of
from gpunodes.core.catalogue import Catalogue
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, dig_list, ensure
from gpunodes.core.snapshot import View
from gpunodes.core.taints import untolerated
from gpunodes.plan.compare import patched
from gpunodes.plan.operators.sharing import allow_mig_reboot, enable_sharing
from gpunodes.rules.stack import NFD_TOLERATION, NFD_TOLERATIONS_SINCE, operand_tolerations, toleration_patch


def _tolerating(kind: str, obj: Obj, sets: list[MachineSet], tolerations: list[Obj]) -> Obj:
    """A copy of the resource that also tolerates those of the sets' taints that `tolerations` do not."""
    taints = [taint for machine_set in sets for taint in machine_set.node_taints]
    blocking = untolerated(taints, tolerations)
    if blocking:
        obj = patched(obj, toleration_patch(kind, obj, blocking))
    return copy.deepcopy(obj)


def tuned_nfd(instance: Obj, sets: list[MachineSet], version: Version) -> Obj:
    """A copy of the NodeFeatureDiscovery whose workers tolerate the sets' taints, if this version can."""
    tolerations = [NFD_TOLERATION, *dig_list(instance, "spec", "operand", "workerTolerations")]
    return _tolerating("NodeFeatureDiscovery", instance, sets if version >= NFD_TOLERATIONS_SINCE else [], tolerations)


def tuned_driver(driver: Obj, sets: list[MachineSet], install: Install, driver_version: str | None) -> Obj:
    """A copy of the NVIDIADriver that tolerates the sets' taints, pinned if a version is given."""
    tolerations = operand_tolerations(None) + dig_list(driver, "spec", "tolerations")
    result = _tolerating("NVIDIADriver", driver, sets, tolerations)
    pin(result["spec"], install, driver_version)
    return result


def legacy_driver(sets: list[MachineSet], catalogue: Catalogue) -> int | None:
    """The newest branch that drives every set's GPU, if one of them has been dropped since."""
    branches = []
    for machine_set in sets:
        gpu = catalogue.hardware(machine_set.provider_spec).gpu
        if gpu and gpu.last_driver and gpu.last_driver in LEGACY_DRIVERS:
            branches.append(gpu.last_driver)
    return min(branches, default=None)


def tuned_policy(policy: Obj, sets: list[MachineSet], install: Install, driver_version: str | None) -> Obj:
    """A copy of the ClusterPolicy fit for the sets' taints and sharing, pinned if a version is given."""
    result = _tolerating("ClusterPolicy", policy, sets, operand_tolerations(policy))
    enable_sharing(result, sets)
    allow_mig_reboot(result, sets)
    driver = ensure(result, "spec", "driver")
    if not driver.get("useNvidiaDriverCRD"):
        pin(driver, install, driver_version)
    return result


def is_pinned(driver: Obj, install: Install, version: str) -> bool:
    """Whether the driver settings name this version already, or some version of this branch."""
    if version.isdigit():
        return bool(driver.get("version")) and branch_in(install, driver) == int(version)
    return driver.get("version") == version


def pin(driver: Obj, install: Install, version: str | None) -> None:
    """Sets a version, a digest or a branch in a ClusterPolicy's spec.driver or an NVIDIADriver's spec."""
    if version and not is_pinned(driver, install, version):
        if not version.isdigit() or driver.get("usePrecompiled"):  # precompiled images are named by branch
            driver["version"] = version
        else:
            # The operator ends a tag with one node's OS. A digest it takes as it is, and mirrors carry the listed ones.
            listed = listed_drivers(install) if is_stock_driver(driver) else {}
            driver["version"] = listed.get(int(version)) or LEGACY_DRIVERS.get(int(version), version)
    if driver.get("version"):  # the operator refuses a version without these
        driver |= {key: value for key, value in STOCK_DRIVER.items() if not driver.get(key)}


def unknown_version(view: View, version: str | None) -> list[Finding]:
    """Refuses a version of NVIDIA's driver that there can be no image for. Someone's own image has its own versions."""
    branch = branch_of(version or "")
    if not version or branch is None:
        return []
    drivers = [driver_settings(owner) for _, owner in driver_owners(view)]
    if drivers and not any(map(is_stock_driver, drivers)):
        if not version.isdigit() or all(driver.get("usePrecompiled") for driver in drivers):
            return []
        message = f"gpunodes cannot know which version of branch {branch} your own driver image has."
        return [finding(Code.DRIVER_BRANCH, message, fix="Give --driver-version in full, or as a digest.")]
    listed = sorted({*listed_drivers(find_install(view, GPU)), *LEGACY_DRIVERS})
    if branch in listed or (not version.isdigit() and branch in DRIVER_BRANCHES):
        return []
    fix = (
        f"Give one of the branches that the operator lists ({', '.join(map(str, listed))}), a digest, "
        f"or a full version of one of these: {', '.join(map(str, DRIVER_BRANCHES))}."
    )
    return [finding(Code.DRIVER_BRANCH, f"gpunodes knows of no driver {version}.", fix=fix)]
