"""Why pods that ask for GPUs do not start on nodes whose GPUs work."""

from collections.abc import Iterator
from dataclasses import replace

from gpunodes.cluster.gpus import allocatable, requested
from gpunodes.cluster.pods import ended_at, last_run, node_of, unfinished
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, changed, condition, dig, dig_list, dig_map, dig_text, ref
from gpunodes.core.signatures import Place
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.core.taints import spell, toleration_for, untolerated
from gpunodes.core.text import some
from gpunodes.health.pods.logs import CRASHED_SAMPLES, own_crash_log
from gpunodes.health.pods.signatures import proved_by


def workload_advice(view: View, ready: list[Target]) -> Iterator[Finding]:
    """Warns of GPU pods that do not start. Someone's pod does not make the nodes unready."""
    if not ready:
        return
    for pod in view.peek(queries.UNSTARTED_PODS):
        if not requested(pod):
            continue
        if condition(pod, "PodScheduled").get("reason") == "Unschedulable":
            yield _unschedulable(view, pod, ready)
        elif proved := proved_by(view, _container_messages(pod), Place.WORKLOAD, Stage.WORKLOAD, pod):
            yield proved.as_warning()


def crash_advice(view: View, target: Target) -> Iterator[Finding]:
    """Warns of a driver or CUDA error in the node's crashing GPU pods. No other line of their logs is quoted."""
    ended = view.index(queries.UNSTARTED_PODS, node_of).get(target.name, [])
    pods = {ref("pod", pod): pod for pod in [*view.peek(queries.live_pods_on(target.name)), *ended]}
    crashing = [pod for pod in pods.values() if requested(pod) and _crashed(pod, target)]
    crashing.sort(key=lambda pod: max(map(ended_at, _crashed(pod, target))), reverse=True)
    for pod in crashing[:CRASHED_SAMPLES]:
        log = own_crash_log(view, pod, _crashed(pod, target), Place.WORKLOAD)
        if proved := proved_by(view, log, Place.WORKLOAD, Stage.WORKLOAD, pod):
            yield replace(proved.as_warning(), objects=(*proved.objects, target.ref))


def _crashed(pod: Obj, target: Target) -> list[Obj]:
    """The pod's containers that are not ready, and have failed since the node came up."""
    failed = [status for status in unfinished(pod) if dig(last_run(status), "exitCode")]
    return [status for status in failed if ended_at(status) >= changed(target.node)]


def _container_messages(pod: Obj) -> str:
    """What the kubelet says of the pod's unfinished containers, and of their previous runs."""
    states: list[Obj] = []
    for status in unfinished(pod):
        states += dig_map(status, "state").values()
        states += dig_map(status, "lastState").values()
    return "\n".join(dig_text(state, "message") for state in states)


def _unschedulable(view: View, pod: Obj, ready: list[Target]) -> Finding:
    # Pods with the same needs share one pass over the nodes.
    needs = repr((requested(pod), dig_map(pod, "spec", "nodeSelector"), dig_list(pod, "spec", "tolerations")))
    message, fix = view.once(("pending", needs), lambda: _why_pending(pod, ready))
    said = dig_text(condition(pod, "PodScheduled"), "message")
    return finding(Code.WORKLOAD_PENDING, message, ref("pod", pod), evidence=said, fix=fix)


def _why_pending(pod: Obj, ready: list[Target]) -> tuple[str, str]:
    """A message and a fix for an unschedulable pod. The scheduler counts every node; only the GPU nodes matter."""
    wants = requested(pod)
    offering = [target for target in ready if wants.keys() <= allocatable(target.node).keys()]
    if not offering:
        offered = sorted({name for target in ready for name in allocatable(target.node)})
        return (
            f"A pod asks for {some(wants)}, but these nodes offer {some(offered) or 'GPUs only through DRA'}.",
            "Ask for the resource that the nodes offer.",
        )
    large_enough = [target for target in offering if _has_enough(target, wants)]
    if not large_enough:
        return "A pod asks for more GPUs than any of these nodes has.", "Ask for fewer, or add a larger machine type."
    return _why_not_placed(pod, large_enough)


def _has_enough(target: Target, wants: dict[str, int]) -> bool:
    offered = allocatable(target.node)
    return all(offered[name] >= number for name, number in wants.items())


def _why_not_placed(pod: Obj, targets: list[Target]) -> tuple[str, str]:
    """A message and a fix for a pod that is on none of these nodes, although each has enough GPUs."""
    selector, tolerations = dig_map(pod, "spec", "nodeSelector"), dig_list(pod, "spec", "tolerations")
    selected = [target for target in targets if selector.items() <= target.labels.items()]
    if not selected:
        return "A GPU pod's nodeSelector matches none of these nodes.", "Correct the pod's nodeSelector."
    blocking_by_node = [untolerated(dig_list(target.node, "spec", "taints"), tolerations) for target in selected]
    blocking = min(blocking_by_node, key=len)
    if blocking:
        return (
            f"A GPU pod does not tolerate the nodes' taint {spell(blocking)}.",
            f"Add to the pod: tolerations: {[toleration_for(taint) for taint in blocking]}",
        )
    return (
        "A GPU pod fits these nodes, but their GPUs, CPU or memory are in use, or its affinity excludes them.",
        "Wait, or add nodes with gpunodes scale.",
    )
