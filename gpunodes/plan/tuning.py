"""What the operators' custom resources need in order to serve the sets."""

import copy

from gpunodes.core.catalogue import Catalogue
from gpunodes.core.machines import node_taints, provider_spec
from gpunodes.core.objects import Obj, Version, dig, dig_list, dig_map, ensure
from gpunodes.core.taints import untolerated
from gpunodes.plan.sharing import allow_mig_reboot, enable_sharing
from gpunodes.rules.stack import (
    LEGACY_DRIVERS,
    NFD_TOLERATION,
    NFD_TOLERATIONS_SINCE,
    STOCK_DRIVER,
    is_stock_driver,
    operand_tolerations,
    toleration_patch,
)


def _merged(obj: Obj, patch: Obj) -> Obj:
    return obj | {
        key: _merged(dig_map(obj, key), value) if isinstance(value, dict) else value for key, value in patch.items()
    }


def _tolerating(kind: str, obj: Obj, sets: list[Obj], tolerations: list[Obj]) -> Obj:
    blocking = untolerated((taint for one in sets for taint in node_taints(one)), tolerations)
    return copy.deepcopy(_merged(obj, toleration_patch(kind, obj, blocking)) if blocking else obj)


def tuned_nfd(instance: Obj, sets: list[Obj], version: Version) -> Obj:
    tolerations = [NFD_TOLERATION, *dig_list(instance, "spec", "operand", "workerTolerations")]
    return _tolerating("NodeFeatureDiscovery", instance, sets if version >= NFD_TOLERATIONS_SINCE else [], tolerations)


def tuned_driver(driver: Obj, sets: list[Obj]) -> Obj:
    return _tolerating(
        "NVIDIADriver", driver, sets, operand_tolerations(None) + dig_list(driver, "spec", "tolerations")
    )


def legacy_driver(sets: list[Obj], catalogue: Catalogue) -> int | None:
    """The newest branch that drives every set's GPU, if one of them has been dropped since."""
    gpus = (catalogue.hardware(provider_spec(one)).gpu for one in sets)
    return min(
        (gpu.last_driver for gpu in gpus if gpu and gpu.last_driver in LEGACY_DRIVERS and gpu.last_driver), default=None
    )


def tuned_policy(policy: Obj, sets: list[Obj], driver_version: str | None) -> Obj:
    result = _tolerating("ClusterPolicy", policy, sets, operand_tolerations(policy))
    enable_sharing(result, sets)
    allow_mig_reboot(result, sets)
    if driver_version and not dig(result, "spec", "driver", "useNvidiaDriverCRD"):
        driver = ensure(result, "spec", "driver")
        if is_stock_driver(driver):
            driver |= STOCK_DRIVER  # the operator ignores a version without these
        driver["version"] = LEGACY_DRIVERS[int(driver_version)] if driver_version.isdigit() else driver_version
    return result
