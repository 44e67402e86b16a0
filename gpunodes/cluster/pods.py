"""Reading pods."""

from datetime import datetime

from gpunodes.core import queries
from gpunodes.core.objects import (
    Obj,
    controller_of,
    created,
    dig,
    dig_list,
    dig_map,
    dig_text,
    first,
    holds,
    is_deleting,
    labels_of,
    moment,
    name_of,
    namespace_of,
    selects,
)
from gpunodes.core.snapshot import View


def is_ready(pod: Obj | None) -> bool:
    return holds(pod, "Ready") and not is_deleting(pod)


def node_of(pod: Obj) -> str:
    """The pod's node, or the one that its DaemonSet means it for."""
    if name := dig_text(pod, "spec", "nodeName"):
        return name
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    fields = (field for term in dig_list(required, "nodeSelectorTerms") for field in dig_list(term, "matchFields"))
    return next((str(value) for field in fields for value in dig_list(field, "values")), "")


def current(pods: list[Obj]) -> Obj | None:
    """Of a pod and its replacements, the one that counts."""
    if len(pods) == 1:  # as nearly always, and ranking it would be much of the cost of judging a node
        return pods[0]
    return max(pods, key=lambda pod: (not is_deleting(pod), is_ready(pod), created(pod)), default=None)


def daemon_pod(view: View, daemon_set: Obj, node: str) -> Obj | None:
    on_node = view.index(queries.pods_in(namespace_of(daemon_set)), node_of).get(node, [])
    return current([pod for pod in on_node if _is_made_by(pod, name_of(daemon_set))])


def _is_made_by(pod: Obj, name: str) -> bool:
    """A Helm chart starts all its DaemonSets' names alike, so the pod's name counts only if it shows no owner."""
    owner = controller_of(pod).get("name")
    return owner == name if owner else name_of(pod).startswith(name)


def unfinished(pod: Obj) -> list[Obj]:
    """The statuses of the containers that hold the pod up."""
    for status in dig_list(pod, "status", "initContainerStatuses"):
        if dig(status, "state", "terminated", "exitCode") != 0 and not status.get("ready"):
            return [status]
    return [status for status in dig_list(pod, "status", "containerStatuses") if not status.get("ready")]


def last_run(status: Obj) -> Obj:
    return dig_map(status, "state", "terminated") or dig_map(status, "lastState", "terminated")


def ended_at(status: Obj) -> datetime:
    """When the container's last run ended; LONG_AGO if none has."""
    return moment(last_run(status), "finishedAt")


def forbids_eviction(budget: Obj, pod: Obj) -> bool:
    """Whether the budget stands in the way of a drain that would evict the pod."""
    if dig(budget, "status", "disruptionsAllowed") or dig(budget, "spec", "selector") is None:
        return False
    # A drain leaves a DaemonSet's pods alone, and a budget does not cover a pod that has yet to start.
    if is_deleting(pod) or controller_of(pod).get("kind") == "DaemonSet" or dig(pod, "status", "phase") == "Pending":
        return False
    if not holds(pod, "Ready") and _lets_unready_pods_go(budget):
        return False
    selector = dig_map(budget, "spec", "selector")
    return namespace_of(pod) == namespace_of(budget) and selects(selector, labels_of(pod))


def _lets_unready_pods_go(budget: Obj) -> bool:
    """By default they may go while the application has all the healthy pods that it needs."""
    healthy, needed = (dig(budget, "status", key) or 0 for key in ("currentHealthy", "desiredHealthy"))
    return dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow" or 0 < needed <= healthy


def held_at(pod: Obj) -> str:
    """The name of the first container that keeps the pod from being Ready."""
    return "" if is_ready(pod) else dig_text(first(unfinished(pod)), "name")
