"""Driver settings that the operator cannot apply, or applies unreliably."""

from gpunodes.cluster.drivers import drivers_selecting, listed_drivers, nvidia_driver, uses_nvidia_drivers
from gpunodes.cluster.features import OS_RELEASE
from gpunodes.cluster.installs import GPU, find_install
from gpunodes.cluster.releases import branch_of
from gpunodes.cluster.targets import PRESENT_LABEL
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    condition,
    dig,
    dig_map,
    dig_text,
    holds,
    labels_of,
    name_of,
    ref,
)
from gpunodes.core.remedies import Caution, DriverPin, MergePatch, Remedy
from gpunodes.core.signatures import Place
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import some
from gpunodes.health.pods.signatures import explained


def selection_trouble(view: View, labels: dict[str, str], subject: str) -> Finding | None:
    """Whether no NVIDIADriver, or more than one, selects a node with these labels."""
    view.need(queries.NVIDIA_DRIVERS)
    claimants = drivers_selecting(view, labels)
    if not claimants:
        # Not fatal: Argo CD may be about to create one.
        return finding(
            Code.POLICY_ERROR,
            "The ClusterPolicy leaves drivers to NVIDIADriver objects, and none selects these nodes.",
            subject,
            fix="Create an NVIDIADriver whose nodeSelector matches them.",
            stage=Stage.DRIVER,
            is_stuck=True,
        )
    return _conflict(claimants, subject) if len(claimants) > 1 else None


def _conflict(claimants: list[Obj], subject: str) -> Finding:
    fix = "Make their nodeSelectors disjoint."
    catch_alls = [driver for driver in claimants if not dig(driver, "spec", "nodeSelector")]
    # The field is there from 26.7, and is refused beside a nodeSelector.
    if len(claimants) == 2 and len(catch_alls) == 1 and dig(catch_alls[0], "spec", "default") is False:
        patch = MergePatch("NVIDIADriver", catch_alls[0], {"spec": {"default": True}}).command
        fix = f"Make their nodeSelectors disjoint, or one of them the default: {patch}"
    error = condition(claimants[0], "Error") if holds(claimants[0], "Error") else {}
    return finding(
        Code.POLICY_ERROR,
        f"Several NVIDIADrivers match one node, so the operator applies none: {some(map(name_of, claimants))}.",
        subject,
        *(ref("NVIDIADriver", driver) for driver in claimants),
        evidence=f"{error.get('reason')}: {error.get('message')}" if error else "",
        fix=fix,
        stage=Stage.DRIVER,
        state=State.FATAL,
    )


def reconcile_trouble(view: View, labels: dict[str, str]) -> Finding | None:
    """What the operator says of the NVIDIADriver in charge. A conflict over any node stops them all."""
    driver = nvidia_driver(view, labels)
    error = condition(driver, "Error")
    if not driver or not holds(driver, "Error"):
        return None
    if error.get("reason") == "ConflictingNodeSelector":  # the condition may be older than the selectors
        return view.once(_conflict, lambda: _any_conflict(view))
    if error.get("reason") != "ReconcileFailed":
        return None
    message, said = "The operator cannot apply an NVIDIADriver.", dig_text(error, "message")
    found = finding(Code.POLICY_ERROR, message, ref("NVIDIADriver", driver), evidence=said, stage=Stage.DRIVER)
    return explained(view, found, Place.STATUS, said)


def _any_conflict(view: View) -> Finding | None:
    """The conflict over the first GPU node that several NVIDIADrivers select."""
    for node in view.peek(queries.NODES):
        labels = labels_of(node)
        if labels.get(PRESENT_LABEL) != "true":
            continue
        claimants = drivers_selecting(view, labels)
        if len(claimants) > 1:
            return _conflict(claimants, ref("node", node))
    return None


def tag_trouble(view: View, nodes: list[Obj]) -> Finding | None:
    """Whether the driver is pinned by a tag that means different images on these nodes.

    The operator ends a ClusterPolicy's driver tag with the OS of whichever GPU node it lists first.
    """
    if not _has_several_systems(nodes):
        return None
    install = find_install(view, GPU)
    if not install.instance or uses_nvidia_drivers(view):
        return None
    driver = dig_map(install.instance, "spec", "driver")
    version = dig_text(driver, "version")
    if not version or version.startswith("sha256:") or driver.get("enabled") is False:
        return None
    digest = listed_drivers(install).get(branch_of(version) or 0)
    fix = Remedy.of(DriverPin(digest), caution=Caution.APPROVES_UPGRADE) if digest else ""
    message = "The driver is pinned by tag while GPU nodes run several OS releases, so its image may flap between them."
    evidence = f"spec.driver.version: {version}"
    return finding(
        Code.DRIVER_TAG_AMBIGUOUS, message, ref("ClusterPolicy", install.instance), evidence=evidence, fix=fix
    )


def _has_several_systems(nodes: list[Obj]) -> bool:
    """Whether the nodes' OS releases differ, as far as a driver's tag tells them apart."""
    systems = set()
    for node in nodes:
        name, version = (labels_of(node).get(OS_RELEASE + key, "") for key in ("ID", "VERSION_ID"))
        if name and version:
            systems.add((name, version.partition(".")[0] if name in ("rhel", "rocky", "ol") else version))
    return len(systems) > 1
