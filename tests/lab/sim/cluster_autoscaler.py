"""The cluster autoscaler, for GPU pods: it grows sets for those that are pending, backs off, and removes idle nodes."""

import math

from lab.baseline import MACHINE_API
from lab.kube.objects import annotations_of, controller_of, dig, is_deleting, is_ready, labels_of, name_of, uid_of
from lab.sim import eviction
from lab.sim.autoscaler import MAX_SIZE, MIN_SIZE
from lab.sim.expander import priority

GPU, ACCELERATOR = "nvidia.com/gpu", "cluster-api/accelerator"
THRESHOLD = "machine.openshift.io/autoscaling-options-scaledowngpuutilizationthreshold"


def reconcile(world):
    autoscaler = world.get("clusterautoscalers", "default")
    if not autoscaler or not world.retry_due("autoscaler scan", world.clock.scan):
        return
    groups = [Group(world, each) for each in world.all("machinesets", MACHINE_API) if MAX_SIZE in annotations_of(each)]
    # Each scan does one thing, and none while Machine API has yet to follow the last.
    if any(len(group.machines) != group.size for group in groups) or any(group.drop_failed() for group in groups):
        return
    if not scale_up(world, groups) and dig(autoscaler, "spec", "scaleDown", "enabled"):
        any(group.scale_down() for group in groups)


def gpus_of(pod):
    return sum(int(dig(container, "resources", "limits", GPU, default=0)) for container in pod["spec"]["containers"])


def tolerates(pod, taint):
    return taint["effect"] == "PreferNoSchedule" or any(
        each.get("key") in (None, taint["key"]) and each.get("effect") in (None, taint["effect"])
        for each in pod["spec"].get("tolerations", [])
    )


def fits(pod, labels, taints, free):
    selected = pod["spec"].get("nodeSelector", {}).items() <= labels.items()
    return selected and gpus_of(pod) <= free and all(tolerates(pod, taint) for taint in taints)


def is_unschedulable(pod):
    conditions = dig(pod, "status", "conditions", default=[])
    return any(condition.get("reason") == "Unschedulable" for condition in conditions)


def fits_a_node(world, pod):
    """A pod stays Unschedulable for a moment after a node has offered it room. The real one looks for itself."""
    running = [other for other in world.all("pods") if dig(other, "status", "phase") not in ("Succeeded", "Failed")]
    for node in filter(is_ready, world.all("nodes")):
        used = sum(gpus_of(other) for other in running if other["spec"].get("nodeName") == name_of(node))
        if fits(pod, labels_of(node), node["spec"].get("taints", []), allocatable(node) - used):
            return True
    return False


def scale_up(world, groups):
    unplaced = [pod for pod in world.all("pods") if gpus_of(pod) and is_unschedulable(pod)]
    pending = [pod for pod in unplaced if not fits_a_node(world, pod)]
    for group in sorted(groups, key=lambda group: (-priority(world, group.machineset), name_of(group.machineset))):
        pods = [pod for pod in pending if group.would_fit(pod)]
        if not pods or group.is_backing_off():
            continue
        needed = math.ceil(sum(map(gpus_of, pods)) / group.gpus_per_node()) - group.upcoming()
        growth = min(needed, group.most - group.size)
        if growth > 0:
            group.resize(group.size + growth)
        if needed <= 0 or growth > 0:
            return True
    return False


class Group:
    def __init__(self, world, machineset):
        self.world, self.machineset, self.size = world, machineset, machineset["spec"].get("replicas", 1)
        self.marks = annotations_of(machineset)
        self.least, self.most = int(self.marks[MIN_SIZE]), int(self.marks[MAX_SIZE])
        self.machines = [
            machine
            for machine in world.all("machines", MACHINE_API)
            if controller_of(machine).get("uid") == uid_of(machineset) and not is_deleting(machine)
        ]

    def node_of(self, machine):
        return self.world.get("nodes", dig(machine, "status", "nodeRef", "name"))

    def is_started(self, node):
        """A node with the accelerator label counts only once it offers whole GPUs, so under MIG mixed never."""
        return is_ready(node) and (ACCELERATOR not in labels_of(node) or allocatable(node) > 0)

    def upcoming(self):
        return sum(not self.is_started(self.node_of(machine)) for machine in self.machines)

    def gpus_per_node(self):
        """A running node is the model. From zero there are only annotations; gpu-count is read from 4.19."""
        nodes = [node for node in map(self.node_of, self.machines) if self.is_started(node)]
        stated = self.marks.get("capacity.cluster-autoscaler.kubernetes.io/gpu-count")
        stated = stated if stated and self.world.release >= (4, 19) else self.marks.get("machine.openshift.io/GPU", 0)
        return allocatable(nodes[0]) if nodes else int(stated)

    def would_fit(self, pod):
        template = self.machineset["spec"]["template"]["spec"]
        labels = dig(template, "metadata", "labels", default={})
        return fits(pod, labels, template.get("taints", []), self.gpus_per_node())

    def resize(self, size):
        self.world.patch(self.machineset, {"spec": {"replicas": size}})

    def remove(self, machine):
        self.world.patch(machine, {"metadata": {"annotations": {"machine.openshift.io/delete-machine": "autoscaler"}}})
        self.resize(self.size - 1)

    def is_backing_off(self):
        key = (uid_of(self.machineset), "back-off")
        return key in self.world.started and not self.world.passed(key, self.world.clock.back_off)

    def drop_failed(self):
        """The cause is not passed on. Within the minimum a Failed Machine stays, and nothing retries it."""
        failed = [each for each in self.machines if dig(each, "status", "errorMessage") and not self.node_of(each)]
        if not failed or self.size <= self.least:
            return False
        key = (uid_of(self.machineset), "back-off")
        self.world.forget(key)
        self.world.passed(key, self.world.clock.back_off)
        self.world.event(self.machineset, "ScaleUpFailed", "Failed adding 1 nodes: ProvisioningFailed")
        self.remove(failed[0])
        return True

    def scale_down(self):
        for machine in self.machines if self.size > self.least else []:
            key, node = (uid_of(machine), "unneeded"), self.node_of(machine)
            if not self.is_started(node) or not self.is_unneeded(node):
                self.world.forget(key)
            elif self.world.passed(key, self.world.clock.unneeded):
                self.remove(machine)  # Machine API's drain then evicts what runs there
                return True
        return False

    def is_unneeded(self, node):
        """Under half of its GPUs are asked for, and its pods would fit elsewhere."""
        if annotations_of(node).get("cluster-autoscaler.kubernetes.io/scale-down-disabled") == "true":
            return False
        threshold = float(self.marks.get(THRESHOLD, 0.5)) if self.world.release >= (4, 18) else 0.5
        pods = live_pods(self.world, node)
        if sum(map(gpus_of, pods)) / max(allocatable(node), 1) >= threshold:
            return False
        others = [other for other in self.world.all("nodes") if other is not node and is_ready(other)]
        return all(is_movable(pod) and any(has_room(self.world, other, pod) for other in others) for pod in pods)


def allocatable(node):
    return int(dig(node, "status", "allocatable", GPU, default=0))


def live_pods(world, node):
    return [pod for pod in eviction.pods_on(world, node) if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]


def is_movable(pod):
    return controller_of(pod) and annotations_of(pod).get("cluster-autoscaler.kubernetes.io/safe-to-evict") != "false"


def has_room(world, node, pod):
    free = allocatable(node) - sum(map(gpus_of, live_pods(world, node)))
    return fits(pod, labels_of(node), node["spec"].get("taints", []), free)
