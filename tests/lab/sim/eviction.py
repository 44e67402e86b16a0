"""Evicting a pod through the real Eviction API, which honours PodDisruptionBudgets."""

from lab.kube.api import ApiError
from lab.kube.kinds import BY_PLURAL
from lab.kube.objects import controller_of, name_of, namespace_of, uid_of


def pods_on(world, node):
    """Those that a drain would move: a DaemonSet's pods stay."""
    on_node = [pod for pod in world.all("pods") if pod["spec"].get("nodeName") == name_of(node)]
    return [pod for pod in on_node if controller_of(pod).get("kind") != "DaemonSet"]


def evict(world, pod):
    """Return whether the pod is going."""
    name, namespace = name_of(pod), namespace_of(pod)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}
    try:
        world.api.request("POST", BY_PLURAL["pods"].path(namespace, name) + "/eviction", eviction)
    except ApiError as error:
        return error.status == 404
    is_running = pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    if is_running and world.first_time((uid_of(pod), "evicted")):  # the cache may not show an earlier eviction yet
        world.evicted.append(f"{namespace}/{name}")
    return True
