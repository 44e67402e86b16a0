"""The Node Feature Discovery operator and its workers."""

import yaml

from lab.baseline import KERNEL, OSTREE_VERSION
from lab.kube.objects import dig, is_deleting, is_ready, labels_of, namespace_of, new, uid_of
from lab.sim import olm, packages

PREFIX = "feature.node.kubernetes.io/"
IMAGE = "registry.redhat.io/openshift4/ose-node-feature-discovery-rhel9:latest"
NETWORK_CARD = {"class": "0200", "vendor": "1af4", "device": "1000"}
NVIDIA_CARD = {"class": "0302", "vendor": "10de", "device": "20b0"}


def reconcile(world):
    operator = olm.running_operator(world, packages.NFD)
    if not operator:
        return
    namespace = namespace_of(operator)  # an instance anywhere else is ignored
    instance = next(iter(world.all("nodefeaturediscoveries", namespace)), None)
    if not instance:
        # The garbage collector can take half a minute to learn of this kind.
        for plural, name in [("daemonsets", "nfd-worker"), ("deployments", "nfd-master")]:
            if (operand := world.get(plural, name, namespace)) and not is_deleting(operand):
                world.delete(operand)
        return
    if world.release <= (4, 16) and not dig(instance, "spec", "operand", "image"):
        report(world, instance, "FailedGettingNFDWorkerDaemonSet")
        return
    master, workers = world.apply(master_deployment(instance)), world.apply(worker_daemonset(instance))
    if not dig(master, "status", "availableReplicas"):
        report(world, instance, "NFDMasterDeploymentDegraded")
        return
    report(world, instance, None if dig(workers, "status", "numberReady") else "NFDWorkerDaemonSetDegraded")
    fields = label_fields(instance)
    for pod in world.all("pods", namespace):
        node = world.get("nodes", pod["spec"].get("nodeName"))
        is_working = node and labels_of(pod).get("app") == "nfd-worker" and is_ready(pod)
        if is_working and world.passed((uid_of(pod), "scan"), world.clock.nfd):
            found = features(dig(world.compute.instances, pod["spec"]["nodeName"], "gpus"), fields)
            stale = [key for key in labels_of(node) if key.startswith(f"{PREFIX}pci-") and "10de" in key]
            world.label(node, dict.fromkeys(stale) | found)


def report(world, instance, problem):
    states = {"Available": not problem, "Upgradeable": not problem, "Progressing": False, "Degraded": bool(problem)}
    reason = problem or "AllInstanceComponentsAreDeployedSuccessfuly"
    world.report(instance, {"conditions": [world.condition(instance, *state, reason, "") for state in states.items()]})


def label_fields(instance):
    text = dig(instance, "spec", "workerConfig", "configData", default="")
    try:
        config = None if text == packages.NFD_CONFIG else yaml.safe_load(text) or {}
    except yaml.YAMLError:
        config = {}
    return ["vendor"] if config is None else dig(config, "sources", "pci", "deviceLabelFields") or ["class", "vendor"]


def features(has_gpu, fields=("vendor",)):
    found = {
        "kernel-version.full": KERNEL,
        "system-os_release.ID": "rhel",
        "system-os_release.VERSION_ID": "9.6",
        "system-os_release.OSTREE_VERSION": OSTREE_VERSION,
    }
    for card in [NETWORK_CARD, NVIDIA_CARD] if has_gpu else [NETWORK_CARD]:
        found[f"pci-{'_'.join(value for field, value in card.items() if field in fields)}.present"] = "true"
    return {PREFIX + name: value for name, value in found.items()}


def master_deployment(instance):
    image = dig(instance, "spec", "operand", "image") or IMAGE
    spec = packages.deployment_spec("nfd-master", {"app": "nfd-master"}, {"image": image})
    return new("Deployment", "nfd-master", namespace_of(instance), owner=instance, spec=spec)


def worker_daemonset(instance):
    operand, labels = dig(instance, "spec", "operand", default={}), {"app": "nfd-worker"}
    pod = {
        "containers": [{"name": "nfd-worker", "image": operand.get("image") or IMAGE}],
        "nodeSelector": operand.get("workerNodeSelector"),
        # Before 4.19 the CRD has no workerTolerations, so the API server has pruned them.
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}, *operand.get("workerTolerations", [])],
    }
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return new("DaemonSet", "nfd-worker", namespace_of(instance), labels=labels, owner=instance, spec=spec)
