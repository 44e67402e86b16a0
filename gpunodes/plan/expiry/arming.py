"""The steps that give a set its CronJob, mend it, or take it away."""

import copy

from gpunodes.cluster.expiry import EXPIRY_QUERIES, expiry_object
from gpunodes.cluster.machines import MachineSet
from gpunodes.cluster.marks import REPLICAS_WHEN_ARMED
from gpunodes.core.objects import annotations_of, dig, ensure
from gpunodes.core.snapshot import View
from gpunodes.plan.compare import missing_from, patched
from gpunodes.plan.expiry.manifests import expiry_manifests
from gpunodes.plan.steps import Step


def creating_steps(machine_set: MachineSet, image: str) -> list[Step]:
    """Arms a set that is new, and so has none of the objects."""
    return [Step("create", query.kind, obj) for query, obj in expiry_manifests(machine_set, image).items()]


def mending_steps(view: View, machine_set: MachineSet, image: str) -> list[Step]:
    """Arms a live set: makes the objects that it lacks, and puts right those that differ."""
    steps = []
    for query, wanted in expiry_manifests(machine_set, image).items():
        live = expiry_object(view, query, machine_set)
        body = {key: value for key, value in wanted.items() if key not in ("apiVersion", "kind", "metadata")}
        if not live:
            steps.append(Step("create", query.kind, wanted))
        elif any(missing_from(live, body)) or dig(live, "spec", "suspend"):
            steps.append(Step("change", query.kind, patched(live, body), live))  # keeps the server's defaults
    return steps


def deleting_steps(view: View, machine_set: MachineSet) -> list[Step]:
    """Disarms a live set."""
    found = ((query.kind, expiry_object(view, query, machine_set)) for query in reversed(EXPIRY_QUERIES))
    return [Step("delete", kind, live, live) for kind, live in found if live]


def held_at_zero(machine_set: MachineSet) -> MachineSet:
    """A new set as it is first written. Its CronJob needs its UID, and no VM may start before that exists."""
    held = copy.deepcopy(machine_set)
    if machine_set.replicas:
        ensure(held, "metadata", "annotations")[REPLICAS_WHEN_ARMED] = str(machine_set.replicas)
        held["spec"]["replicas"] = 0
    return held


def released(machine_set: MachineSet) -> MachineSet:
    """A copy of the set, with the replicas that it was held back from, if it was."""
    result = copy.deepcopy(machine_set)
    replicas = annotations_of(result).pop(REPLICAS_WHEN_ARMED, "")
    if replicas.isdecimal() and not result.replicas:
        result["spec"]["replicas"] = int(replicas)
    return result
