"""The GPU Operator's DaemonSets."""

from typing import NamedTuple

from lab.kube.objects import dig, namespace_of, new
from lab.sim import packages

DEPLOY = "nvidia.com/gpu.deploy."
DEFAULT_TOLERATIONS = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
IMAGE_MISSING = "openshift.driver-toolkit.rhcos-image-missing"
OSTREE_LABEL = "feature.node.kubernetes.io/system-os_release.OSTREE_VERSION"


class Operand(NamedTuple):
    name: str
    suffix: str  # of the node label that selects it
    section: str  # of the ClusterPolicy
    containers: tuple
    init: tuple = ("toolkit-validation",)


DRIVER = Operand("nvidia-driver-daemonset", "driver", "driver", ("nvidia-driver-ctr",), ("k8s-driver-manager",))
TOOLKIT = Operand(
    "nvidia-container-toolkit-daemonset",
    "container-toolkit",
    "toolkit",
    ("nvidia-container-toolkit-ctr",),
    ("driver-validation",),
)
VALIDATOR = Operand(
    "nvidia-operator-validator",
    "operator-validator",
    "validator",
    ("nvidia-operator-validator",),
    ("driver-validation", "toolkit-validation", "cuda-validation", "plugin-validation"),
)
PLUGIN = Operand("nvidia-device-plugin-daemonset", "device-plugin", "devicePlugin", ("nvidia-device-plugin",))
DISCOVERY = Operand("gpu-feature-discovery", "gpu-feature-discovery", "gfd", ("gpu-feature-discovery",))
MIG_MANAGER = Operand("nvidia-mig-manager", "mig-manager", "migManager", ("nvidia-mig-manager",))
MPS = Operand("nvidia-device-plugin-mps-control-daemon", "device-plugin", "devicePlugin", ("mps-control-daemon-ctr",))
USUAL = [
    DRIVER,
    TOOLKIT,
    VALIDATOR,
    PLUGIN,
    DISCOVERY,
    Operand("nvidia-dcgm", "dcgm", "dcgm", ("nvidia-dcgm-ctr",)),
    Operand("nvidia-dcgm-exporter", "dcgm-exporter", "dcgmExporter", ("nvidia-dcgm-exporter",)),
    MIG_MANAGER,
    Operand(
        "nvidia-node-status-exporter",
        "node-status-exporter",
        "nodeStatusExporter",
        ("nvidia-node-status-exporter",),
        (),
    ),
]


def is_enabled(policy, operand):
    return dig(policy, "spec", operand.section, "enabled", default=True)


def driver_image(policy, operator_version):
    driver = dig(policy, "spec", "driver", default={})
    if not all(driver.get(part) for part in ("repository", "image", "version")):
        return packages.driver_image(packages.default_driver(operator_version))
    image, version = f"{driver['repository']}/{driver['image']}", driver["version"]
    return f"{image}@{version}" if version.startswith("sha256:") else f"{image}:{version}-rhel9.6"


def driver_version(image):
    for version in (packages.DRIVER_580, packages.DRIVER_595):
        if image.endswith(packages.driver_image(version).partition("@")[2]):
            return version
    tag = image.rpartition(":")[2].partition("-")[0]
    return tag if "." in tag and tag.partition(".")[0].isdigit() else packages.DRIVER_595


def daemonset(operand, policy, namespace, operator_version, ostree=None, toolkit_tags=None):
    """`toolkit_tags` is None when the cluster has no driver-toolkit ImageStream."""
    name, containers, init = operand.name, list(operand.containers), list(operand.init)
    labels, selector = {"app.kubernetes.io/managed-by": "gpu-operator"}, {DEPLOY + operand.suffix: "true"}
    images = {"nvidia-driver-ctr": driver_image(policy, operator_version)}
    if operand is DRIVER:
        labels["app.kubernetes.io/component"] = "nvidia-driver"
        if ostree and toolkit_tags is not None:
            name += f"-{ostree}"
            containers.append("openshift-driver-toolkit-ctr")
            selector[OSTREE_LABEL] = ostree
            labels |= {"openshift.driver-toolkit": "true"} | ({} if ostree in toolkit_tags else {IMAGE_MISSING: "true"})
    if operand is MPS:
        selector["nvidia.com/mps.capable"] = "true"
    if operand in (PLUGIN, DISCOVERY) and dig(policy, "spec", "devicePlugin", "config", "name"):
        init.append("config-manager-init")
        containers.append("config-manager")
    labels["app"] = name

    def container(container_name):
        image = images.get(container_name, f"nvcr.io/nvidia/cloud-native/{container_name}:v{operator_version}")
        return {"name": container_name, "image": image, "securityContext": {"privileged": True}}

    pod = {
        "nodeSelector": selector,
        "priorityClassName": "system-node-critical",
        "tolerations": dig(policy, "spec", "daemonsets", "tolerations")
        or DEFAULT_TOLERATIONS,  # replaced, not extended
        "initContainers": [container(each) for each in init],
        "containers": [container(each) for each in containers],
    }
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}},
    }
    return new("DaemonSet", name, namespace, labels=labels, owner=policy, spec=spec)


def cuda_validator(validator_pod, policy):
    image = validator_pod["spec"]["containers"][0]["image"]
    spec = {
        "nodeName": validator_pod["spec"]["nodeName"],
        "restartPolicy": "OnFailure",
        "tolerations": validator_pod["spec"].get("tolerations"),
        "initContainers": [{"name": "cuda-validation", "image": image}],
        "containers": [{"name": "nvidia-cuda-validator", "image": image}],
    }
    labels = {"app": "nvidia-cuda-validator"}
    return new("Pod", "nvidia-cuda-validator-", namespace_of(validator_pod), labels=labels, owner=policy, spec=spec)
