"""GPU pods that the kubelet has rejected. A node that has lost a GPU may show nothing else."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from gpunodes.cluster.gpus import requested
from gpunodes.cluster.operands import PLUGIN, PLUGIN_TEST, belongs_to
from gpunodes.cluster.pods import current, node_of
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, changed, created, dig, dig_text, moment, ref
from gpunodes.core.signatures import Place
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.health.pods.signatures import proved_by, recognise
from gpunodes.health.report import Scope

_REJECTED = re.compile(r"Pod was rejected|Allocate failed|Topology locality|have enough resource")
_MOST_NAMED = 50  # a Deployment can leave thousands behind
_DAY = 24 * 3600


def gpus_can_be_given(view: View, target: Target, scope: Scope) -> Finding | None:
    """The kubelet is not rejecting pods over a GPU that has failed. Only `verify` lists such pods."""
    pod = _rejected_over_a_failed_gpu(view, target) if scope.advice else None
    if not pod or _admitted_since(view, target, _arrival(pod)):
        return None
    proved = _proved(view, pod)
    return replace(proved, message=f"{proved.message} The kubelet rejects the node's GPU pods.") if proved else None


def admission_advice(view: View, target: Target) -> Iterator[Finding]:
    """Warns of pods that a node whose GPUs work has rejected in the last day."""
    recent = [pod for pod in _rejected(view, target) if view.age(_arrival(pod)) < _DAY]
    for pod in recent[:_MOST_NAMED]:
        proved = _proved(view, pod)
        if not proved:
            message, said = "The kubelet has rejected GPU pods, and the cause is not known.", _said(pod)
            yield finding(Code.PODS_REJECTED, message, target.ref, ref("pod", pod), evidence=said)
        elif proved.code is Code.PODS_REJECTED:  # a GPU that failed then works now
            yield replace(proved.as_warning(), objects=(target.ref, *proved.objects))


def _said(pod: Obj) -> str:
    return dig_text(pod, "status", "message")


def _proved(view: View, pod: Obj) -> Finding | None:
    return proved_by(view, _said(pod), Place.ADMISSION, Stage.DEVICE_PLUGIN, pod)


def _arrival(pod: Obj) -> datetime:
    """When the kubelet took the pod on, or turned it away."""
    return moment(pod, "status", "startTime") if dig(pod, "status", "startTime") else created(pod)


def _rejected(view: View, target: Target) -> list[Obj]:
    """The users' GPU pods that the node has rejected, newest first."""
    pods = view.index(queries.UNSTARTED_PODS, node_of).get(target.name, [])
    rejected = [pod for pod in pods if _REJECTED.search(_said(pod)) and requested(pod)]
    return sorted((pod for pod in rejected if not belongs_to(PLUGIN_TEST, pod)), key=_arrival, reverse=True)


def _rejected_over_a_failed_gpu(view: View, target: Target) -> Obj | None:
    """The newest such pod, unless the node or its device plugin has started since."""
    rejected = _rejected(view, target)
    if not rejected:
        return None
    plugin = current(view.index(PLUGIN.source, node_of).get(target.name, [])) if PLUGIN.source else None
    since = max(changed(target.node), changed(plugin))
    for pod in rejected:
        match = recognise(view, _said(pod), Place.ADMISSION) if _arrival(pod) >= since else None
        if match and match.signature.code is Code.GPU_FAILED:
            return pod
    return None


def _admitted_since(view: View, target: Target, since: datetime) -> bool:
    pods = view.peek(queries.live_pods_on(target.name))
    return any(requested(pod) and dig(pod, "status", "phase") == "Running" and _arrival(pod) > since for pod in pods)
