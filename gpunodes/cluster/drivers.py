"""Which driver serves a node: the ClusterPolicy's, or that of an NVIDIADriver."""

from gpunodes.cluster.installs import GPU, Install, cluster_policy, find_install, related_images
from gpunodes.cluster.releases import branch_of, default_driver
from gpunodes.core import queries
from gpunodes.core.objects import (
    Obj,
    dig,
    dig_map,
    dig_text,
    is_deleting,
    name_of,
)
from gpunodes.core.queries import Kind
from gpunodes.core.snapshot import View

STOCK_DRIVER = {"repository": "nvcr.io/nvidia", "image": "driver"}
LEGACY_DRIVERS = {580: "580.173.02"}


def is_stock_driver(driver: Obj) -> bool:
    """Whether the operator compiles NVIDIA's own, unsigned, driver on the node."""
    own_image = any(driver.get(key) not in (None, "", value) for key, value in STOCK_DRIVER.items())
    return driver.get("enabled") is not False and not driver.get("usePrecompiled") and not own_image


def uses_nvidia_drivers(view: View) -> bool:
    driver = dig_map(cluster_policy(view), "spec", "driver")
    return bool(driver.get("useNvidiaDriverCRD")) and driver.get("enabled") is not False


def drivers_selecting(view: View, labels: dict[str, str]) -> list[Obj]:
    """The NVIDIADrivers that select a node with these labels. A default one takes what no other selects."""
    drivers = [driver for driver in view.peek(queries.NVIDIA_DRIVERS) if not is_deleting(driver)]
    fallbacks = [driver for driver in drivers if dig(driver, "spec", "default")]
    selecting = [
        driver
        for driver in drivers
        if driver not in fallbacks and dig_map(driver, "spec", "nodeSelector").items() <= labels.items()
    ]
    return sorted(selecting or fallbacks, key=name_of)


def nvidia_driver(view: View, labels: dict[str, str]) -> Obj | None:
    """The NVIDIADriver in charge of a node with these labels, where the ClusterPolicy delegates to those."""
    claimants = drivers_selecting(view, labels) if uses_nvidia_drivers(view) else []
    return max(claimants, key=lambda driver: len(dig_map(driver, "spec", "nodeSelector")), default=None)


def serving_driver(view: View, labels: dict[str, str]) -> Obj | None:
    """The ClusterPolicy or NVIDIADriver that holds the driver settings for a node with these labels."""
    return nvidia_driver(view, labels) if uses_nvidia_drivers(view) else cluster_policy(view)


def driver_owners(view: View) -> list[tuple[Kind, Obj]]:
    """The objects that hold driver settings which are in use: the ClusterPolicy, or else the NVIDIADrivers."""
    if uses_nvidia_drivers(view):
        drivers = view.need(queries.NVIDIA_DRIVERS)
        return [(queries.NVIDIA_DRIVER, obj) for obj in drivers if dig(obj, "spec", "driverType") in (None, "gpu")]
    policy = cluster_policy(view)
    if not policy or driver_settings(policy).get("enabled") is False:
        return []
    return [(queries.CLUSTER_POLICY, policy)]


def driver_settings(owner: Obj | None) -> Obj:
    """A ClusterPolicy's spec.driver or an NVIDIADriver's spec. They have the same fields."""
    spec = dig_map(owner, "spec")
    return dig_map(spec, "driver") if "driver" in spec else spec


def driver_in_use(view: View, labels: dict[str, str]) -> tuple[Obj, int | None]:
    """The driver settings for a node with these labels, and their branch if it can be told."""
    install = find_install(view, GPU)
    if not uses_nvidia_drivers(view):
        driver = dig_map(install.instance, "spec", "driver")
        return driver, branch_in(install, driver)
    driver = dig_map(nvidia_driver(view, labels), "spec")
    return driver, branch_in(install, driver) if driver else None


def branch_in(install: Install, driver: Obj) -> int | None:
    """The branch that these driver settings come to, such as 580."""
    version = dig_text(driver, "version")
    if not version:
        return default_driver(install.version)
    by_digest = {digest: branch for branch, digest in listed_drivers(install).items()}
    return by_digest.get(version) or branch_of(version)


def listed_drivers(install: Install) -> dict[int, str]:
    """The digests of the driver images that the operator's CSV lists, by branch."""
    digests = {}
    for name, image in related_images(install).items():
        digest = image.partition("@")[2]
        suffix = name.removeprefix("driver-image-")
        branch = int(suffix) if suffix.isdigit() else None
        if name == "driver-image":
            branch = default_driver(install.version)
        if branch and digest:
            digests[branch] = digest
    return digests
