"""The MachineAutoscaler of a set, and the ClusterAutoscaler without which it does nothing."""

import copy
from collections.abc import Iterator

from gpunodes.core import sources
from gpunodes.core.findings import Finding, finding
from gpunodes.core.machines import ACCELERATOR_LABEL, NAMESPACE, node_labels, replicas_of
from gpunodes.core.objects import Obj, dig, dig_list, dig_map, dig_text, name_of, quantity, ref
from gpunodes.core.snapshot import View
from gpunodes.core.text import some
from gpunodes.plan.steps import Plan, SetPlan, Step, new_object


def machine_autoscaler(set_name: str, limits: tuple[int, int], live: Obj | None = None) -> Obj:
    target = {"apiVersion": sources.MACHINE_SET.api_version, "kind": "MachineSet", "name": set_name}
    result = copy.deepcopy(live) or new_object(
        sources.MACHINE_AUTOSCALER, set_name, NAMESPACE, spec={"scaleTargetRef": target}
    )
    result["spec"] |= {"minReplicas": limits[0], "maxReplicas": limits[1]}
    return result


def plan_cluster_autoscaler(view: View, sets: list[SetPlan]) -> Plan:
    existing = next((one for one in view.need(sources.CLUSTER_AUTOSCALERS) if name_of(one) == "default"), None)
    if view.listing(sources.CLUSTER_AUTOSCALERS).absent or view.listing(sources.MACHINE_AUTOSCALERS).absent:
        return Plan(
            findings=[
                finding(
                    "autoscaler-limit",
                    "This cluster has no autoscaler API.",
                    fix="Leave out --autoscale.",
                    severity="error",
                )
            ]
        )
    if existing:
        return Plan(findings=list(_limits(view, existing, sets)))
    own = {one.name for one in sets}
    dormant = [
        name_of(one)
        for one in view.need(sources.MACHINE_AUTOSCALERS)
        if dig(one, "spec", "scaleTargetRef", "name") not in own
    ]
    reach = "Turns autoscaling, with scale-down, on for the cluster."
    if dormant:
        reach += f" That also wakes these MachineAutoscalers, which may add or remove nodes: {some(dormant, 20)}."
    autoscaler = new_object(sources.CLUSTER_AUTOSCALER, "default", spec={"scaleDown": {"enabled": True}})
    return Plan(steps=[Step("create", sources.CLUSTER_AUTOSCALER, autoscaler, reach=reach)])


def _limits(view: View, autoscaler: Obj, sets: list[SetPlan]) -> Iterator[Finding]:
    subject, limits = ref("ClusterAutoscaler", autoscaler), dig_map(autoscaler, "spec", "resourceLimits")
    if dig(autoscaler, "spec", "scaleDown", "enabled") is False:
        yield finding(
            "autoscaler-limit",
            "The ClusterAutoscaler has scale-down off, so idle GPU nodes stay, and stay billed.",
            subject,
        )
    capacities = [dig_map(node, "status", "capacity") for node in view.peek(sources.NODES)]
    growth = [(one, one.autoscale[1] - (replicas_of(one.live) if one.live else 0)) for one in sets if one.autoscale]
    machines = [(one.hardware.machine, more) for one, more in growth if one.hardware.machine]
    memory = sum(quantity(dig_text(one, "memory").removesuffix("Ki")) for one in capacities) / 2**20
    totals = [
        ("maxNodesTotal", limits.get("maxNodesTotal"), len(capacities) + sum(more for _, more in growth)),
        (
            "cores.max",
            dig(limits, "cores", "max"),
            sum(quantity(one.get("cpu")) for one in capacities) + sum(one.cpus * more for one, more in machines),
        ),
        ("memory.max", dig(limits, "memory", "max"), memory + sum(one.memory * more for one, more in machines)),
    ]
    for gpus in dig_list(limits, "gpus"):
        same = [
            one for one in sets if one.autoscale and node_labels(one.wanted).get(ACCELERATOR_LABEL) == gpus.get("type")
        ]
        totals.append(
            (
                f"gpus[{gpus.get('type')}].max",
                gpus.get("max"),
                sum(one.hardware.gpu_count * one.autoscale[1] for one in same if one.autoscale),
            )
        )
    for name, limit, need in totals:
        if limit and need > limit:
            yield finding(
                "autoscaler-limit",
                f"The ClusterAutoscaler's resourceLimits.{name} is {limit}; at its maximum the set needs {need:.0f}.",
                subject,
            )
