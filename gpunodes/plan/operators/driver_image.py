"""--driver-image: giving the sets a signed or precompiled driver, and what can be known about it beforehand."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from gpunodes.cluster.driver_images import DriverImage, parse_driver_image
from gpunodes.cluster.drivers import (
    driver_owners,
    driver_settings,
    drivers_selecting,
    serving_driver,
    uses_nvidia_drivers,
)
from gpunodes.cluster.installs import GPU, cluster_policy, find_install, release_of
from gpunodes.cluster.machines import MachineSet
from gpunodes.cluster.marks import POOL_LABEL
from gpunodes.cluster.operands import DRIVER, pod_of
from gpunodes.cluster.pods import is_ready
from gpunodes.cluster.releases import NVIDIA_DRIVERS_HAVE_POLICIES, os_tag
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, dig, dig_list, dig_text, first, labels_of, name_of, ref
from gpunodes.core.queries import Kind, Query
from gpunodes.core.snapshot import View
from gpunodes.core.stages import State
from gpunodes.core.text import some
from gpunodes.health.compatibility import future_labels
from gpunodes.plan.operators.install import with_existing
from gpunodes.plan.operators.rollout import driver_nodes
from gpunodes.plan.operators.tuning import tuned_driver
from gpunodes.plan.profile import Profile
from gpunodes.plan.steps import Plan, Step, new_object

_IMAGE_CONFIGS = Query(Kind("Image", "config.openshift.io/v1", "images", namespaced=False))


def with_driver_image(view: View, steps: list[Step], sets: list[MachineSet], options: Profile) -> list[Step]:
    """The steps, and those that give an existing install the image. Others' drivers need --update-operators."""
    if not options.driver_image:
        return steps
    image = parse_driver_image(options.driver_image)
    if own := _driver_for_pool(view, sets, image):
        return [*steps, Step("create", queries.NVIDIA_DRIVER, own)]
    by_ref = {step.ref: step for step in steps}
    for kind, owner in _owners(view, sets):
        if not options.update_operators and _serves_others(view, owner, sets):
            continue
        step = by_ref.get(ref(kind.name, owner)) or Step("change", kind, owner, owner)
        wanted = copy.deepcopy(step.obj)
        image.put_in(driver_settings(wanted))
        impact = f"Every GPU node that it serves, now or later, gets its driver from {image.name}."
        by_ref[step.ref] = step if wanted == step.obj else replace(step, obj=wanted, cluster_impact=impact)
    return list(by_ref.values())


def _owners(view: View, sets: list[MachineSet]) -> list[tuple[Kind, Obj]]:
    """The objects that hold the sets' driver settings. With no set to go by, all of them."""
    serving = {name_of(serving_driver(view, future_labels(view, machine_set))) for machine_set in sets}
    return [(kind, owner) for kind, owner in driver_owners(view) if not sets or name_of(owner) in serving]


def _serves_others(view: View, owner: Obj, sets: list[MachineSet]) -> bool:
    """Whether it serves a running node, or a set other than these."""
    labels = [target.labels for target in driver_nodes(view)]
    labels += [future_labels(view, other) for other in with_existing(view, sets)[len(sets) :]]
    return any(name_of(serving_driver(view, node_labels)) == name_of(owner) for node_labels in labels)


def _driver_for_pool(view: View, sets: list[MachineSet], image: DriverImage) -> Obj | None:
    """A new NVIDIADriver for the sets' pool alone, where the cluster's others leave room for one."""
    pools = {machine_set.node_labels.get(POOL_LABEL, "") for machine_set in sets}
    pool = pools.pop() if len(pools) == 1 else ""
    if not pool or not uses_nvidia_drivers(view):
        return None
    selecting = [obj for machine_set in sets for obj in drivers_selecting(view, future_labels(view, machine_set))]
    if any(not dig(obj, "spec", "default") or image.is_in(obj["spec"]) for obj in selecting):
        return None
    nodes = [target for target in driver_nodes(view) if target.labels.get(POOL_LABEL) == pool]
    if any(is_ready(pod_of(view, DRIVER, target)) for target in nodes):
        return None  # a node that moves to another NVIDIADriver loses its driver at once, held or not
    install = find_install(view, GPU)
    spec: Obj = {"driverType": "gpu", "nodeSelector": {POOL_LABEL: pool}}
    image.put_in(spec)
    if install.version >= NVIDIA_DRIVERS_HAVE_POLICIES:
        spec["upgradePolicy"] = {"autoUpgrade": False}
    return tuned_driver(new_object(queries.NVIDIA_DRIVER, pool, spec=spec), sets, install, None)


def judge_driver_image(afterwards: View, sets: list[MachineSet], options: Profile) -> Plan:
    """What speaks against the image, on the cluster as the plan would leave it; and what the nodes will pull."""
    if not options.driver_image:
        return Plan()
    image = parse_driver_image(options.driver_image)
    kernels = _worker_kernels(afterwards)
    findings = [*_not_in_force(afterwards, sets, image, options), *_blocked_registry(afterwards, image)]
    if image.kernel and kernels and image.kernel not in kernels:
        message = f"The driver image is for kernel {image.kernel}, but the workers run {some(kernels)}."
        findings.append(finding(Code.DRIVER_BUILD_FAILED, message, fix="Give an image that is built for their kernel."))
    return Plan(findings=findings, notes=[f"Driver image: the nodes will pull {_pulled(afterwards, image, kernels)}"])


def _worker_kernels(view: View) -> list[str]:
    """A new node boots what the other workers run."""
    workers = (node for node in view.peek(queries.NODES) if "node-role.kubernetes.io/worker" in labels_of(node))
    return sorted({dig_text(node, "status", "nodeInfo", "kernelVersion") for node in workers} - {""})


def _pulled(view: View, image: DriverImage, kernels: list[str]) -> str:
    if image.version.startswith("sha256:"):
        return f"{image.name}@{image.version}"
    release = release_of(view)
    system = os_tag(release, find_install(view, GPU).version) if release else "OS"
    endings = [f"{kernel}-{system}" for kernel in kernels or ["KERNEL"]] if image.precompiled else [system]
    return some(f"{image.name}:{image.version}-{ending}" for ending in endings)


def _not_in_force(view: View, sets: list[MachineSet], image: DriverImage, options: Profile) -> Iterator[Finding]:
    policy = cluster_policy(view)
    if not policy:
        return  # that it is missing is said elsewhere
    if not driver_owners(view) and not uses_nvidia_drivers(view):
        message = "The ClusterPolicy runs no driver, so --driver-image would have no effect."
        fix = "Leave out --driver-image, or set the ClusterPolicy's spec.driver.enabled."
        yield finding(Code.DRIVER_BRANCH, message, ref("ClusterPolicy", policy), fix=fix)
    for kind, owner in _owners(view, sets):
        if not image.is_in(driver_settings(owner)):
            message = f"--driver-image would change the driver of every GPU node that {ref(kind.name, owner)} serves."
            fix = "Add --update-operators." if options.install else "Leave out --no-install, or --driver-image."
            yield finding(Code.DRIVER_BRANCH, message, ref(kind.name, owner), fix=fix)
    for extra in ("gds", "gdrcopy"):
        if image.precompiled and not uses_nvidia_drivers(view) and dig(policy, "spec", extra, "enabled"):
            message = f"The operator cannot run {extra} with a precompiled driver."
            fix = f"Set the ClusterPolicy's spec.{extra}.enabled to false."
            yield finding(Code.POLICY_ERROR, message, ref("ClusterPolicy", policy), fix=fix, state=State.FATAL)


def _blocked_registry(view: View, image: DriverImage) -> Iterator[Finding]:
    """Whether the cluster's image policy keeps nodes from pulling it."""
    config = first(view.peek(_IMAGE_CONFIGS))
    allowed = dig_list(config, "spec", "registrySources", "allowedRegistries")
    # A blocked registry may still be served by a mirror, which is the usual reason to block one.
    is_blocked = _is_listed(image, dig_list(config, "spec", "registrySources", "blockedRegistries"))
    if is_blocked or (allowed and not _is_listed(image, allowed)):
        message = f"The cluster's image policy does not let nodes pull from {image.repository}."
        fix = "Allow it, or mirror the image: oc edit images.config.openshift.io cluster"
        state = State.WARNING if is_blocked else State.FATAL
        yield finding(Code.IMAGE_PULL, message, ref("Image", config), fix=fix, state=state)


def _is_listed(image: DriverImage, entries: list[str]) -> bool:
    """An entry names a registry, or a path in one, and may have a wildcard."""
    parts = image.name.split("/")
    prefixes = ["/".join(parts[: length + 1]) for length in range(len(parts))]
    return any(fnmatchcase(prefix, entry) for entry in entries for prefix in prefixes)
