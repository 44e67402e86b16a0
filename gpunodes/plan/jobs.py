"""Whose work a drain or a driver restart would end."""

from dataclasses import replace

from gpunodes.cluster.gpus import requested
from gpunodes.cluster.operands import operand_namespace
from gpunodes.cluster.upgrades import HELD, UPGRADE_SKIP, UPGRADE_STATE, WITH_CORDON
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    annotations_of,
    controller_of,
    dig,
    dig_list,
    is_deleting,
    labels_of,
    namespace_of,
    ref,
)
from gpunodes.core.remedies import Remedy
from gpunodes.core.snapshot import Unreadable, View
from gpunodes.core.stages import Stage
from gpunodes.core.text import count, some
from gpunodes.health.report import could_not_read

CORDONED = "gpunodes/cordoned"  # annotation on a Node: the cordon is ours to lift. See docs/formats.md

Job = tuple[Obj, str]  # a pod, and why ending it would lose work


def pods_on(view: View, nodes: list[str]) -> dict[str, list[Obj]]:
    """The pods that have not finished, by node."""
    lists = {node: queries.live_pods_on(node)._replace(guards_work=True) for node in nodes}
    view.expect(*lists.values())
    return {node: view.need(query) for node, query in lists.items()}


def is_operand(view: View, pod: Obj) -> bool:
    """Whether it is one of the GPU operator's test pods. Anyone can copy a label, so that proves nothing."""
    owners = dig_list(pod, "metadata", "ownerReferences")
    is_owned = any(owner.get("kind") in ("ClusterPolicy", "GPUCluster") for owner in owners)
    return is_owned and namespace_of(pod) == operand_namespace(view)


def uses_gpus(pod: Obj) -> bool:
    """Whether the pod asks for a GPU resource, or has a DRA claim."""
    return bool(requested(pod) or dig_list(pod, "spec", "resourceClaims"))


def jobs_on(view: View, nodes: list[str], gpus_only: bool = False) -> dict[str, list[Job]]:
    """The jobs on each node. A driver restart ends only those that use GPUs."""
    jobs: dict[str, list[Job]] = {}
    for node, pods in pods_on(view, nodes).items():
        jobs[node] = []
        for pod in pods:
            if why := _why_at_risk(view, pod, gpus_only):
                jobs[node].append((pod, why))
    return jobs


def _why_at_risk(view: View, pod: Obj, gpus_only: bool) -> str:
    """Why ending the pod would lose work; "" if it would not."""
    owner = controller_of(pod).get("kind")
    if is_deleting(pod) or owner == "Node":  # a static pod belongs to the node
        return ""
    if not uses_gpus(pod) and (owner or gpus_only):
        return ""
    if is_operand(view, pod):
        return ""
    return "uses GPUs" if uses_gpus(pod) else "no controller would recreate it"


def spell_jobs(jobs: list[Job]) -> str:
    """The number of jobs and the first few of them, for a message."""
    names = (f"{ref('pod', pod)} ({why})" for pod, why in jobs)
    return f"{count(len(jobs), 'pod')}: {some(names, 6)}"


def in_the_way(view: View, nodes: list[str], gpus_only: bool = False) -> list[Finding]:
    """The refusal to end the jobs on these nodes, if there are any or they cannot be seen."""
    try:
        jobs = [job for on_node in jobs_on(view, nodes, gpus_only).values() for job in on_node]
    except Unreadable as error:  # whoever may not see the pods can still stop the bill, with --force
        remedy = Remedy("Add --force to evict whatever runs on the nodes.")
        return [replace(could_not_read(error, Stage.PLAN), remedy=remedy)]
    if not jobs:
        return []
    what = "Restarting the driver" if gpus_only else "This"
    pods = [ref("pod", pod) for pod, _ in jobs]
    return [finding(Code.PODS_IN_THE_WAY, f"{what} would evict {spell_jobs(jobs)}.", *pods)]


def never_waited_for(refusals: list[Finding], fix: str) -> list[Finding]:
    """The same refusals, for nodes that the plan does not cordon. --wait-for-jobs does not lift these."""
    return [replace(found, remedy=Remedy(fix), is_stuck=True) for found in refusals]


def can_be_waited_for(found: Finding) -> bool:
    return found.code is Code.PODS_IN_THE_WAY and not found.is_stuck


def is_our_cordon(node: Obj | None) -> bool:
    """Whether the node is cordoned, and by gpunodes."""
    return CORDONED in annotations_of(node) and bool(dig(node, "spec", "unschedulable"))


def cordon_patch(node: Obj, purpose: str) -> Obj:
    """Cordons the node. If it waits for a driver upgrade, a cordon alone would start that, and so evict its jobs."""
    metadata: Obj = {"annotations": {CORDONED: purpose}}
    if UPGRADE_STATE in labels_of(node) and labels_of(node).get(UPGRADE_SKIP) != "true":
        metadata["labels"] = {UPGRADE_SKIP: "true"}
        metadata["annotations"][HELD] = WITH_CORDON
    return {"metadata": metadata, "spec": {"unschedulable": True}}


def uncordon_patch(node: Obj) -> Obj:
    """Undoes `cordon_patch`."""
    metadata: Obj = {"annotations": {CORDONED: None}}
    if annotations_of(node).get(HELD) == WITH_CORDON:
        metadata["labels"] = {UPGRADE_SKIP: None}
        metadata["annotations"][HELD] = None
    return {"metadata": metadata, "spec": {"unschedulable": None}}
