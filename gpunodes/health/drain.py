"""Why a Machine that is being deleted is still there, and still billed."""

import re

from gpunodes.core import sources
from gpunodes.core.findings import Finding, finding
from gpunodes.core.machines import node_name_of, provider_spec
from gpunodes.core.objects import (
    Obj,
    condition,
    dig,
    dig_list,
    dig_map,
    dig_text,
    holds,
    labels_of,
    name_of,
    namespace_of,
    ref,
    selects,
)
from gpunodes.core.snapshot import View
from gpunodes.core.text import command
from gpunodes.health.pods import warnings_about


def drain_trouble(view: View, machine: Obj) -> Finding | None:
    """An error. It is final only where nothing in the cluster could end the wait by itself."""
    subject = ref("machine", machine)
    for phase in ("preDrain", "preTerminate") if holds(machine, "Drained") else ("preDrain",):
        for hook in dig_list(machine, "spec", "lifecycleHooks", phase):
            message = (
                f"The {phase} hook {hook.get('name')} of {hook.get('owner')} holds the Machine's deletion. "
                "Its VM is still billed."
            )
            return finding(
                "drain-blocked", message, subject, fix="Have the hook's owner finish and remove it.", severity="error"
            )
    if provider_spec(machine).get("deletionProtection"):
        fix = "Turn it off with: gcloud compute instances update NAME --no-deletion-protection"
        return finding(
            "drain-blocked",
            "deletionProtection keeps the VM, which is still billed.",
            subject,
            fix=fix,
            severity="error",
        )
    if holds(machine, "Drained"):
        return None
    events = [
        dig_text(event, "message") for event in warnings_about(view, machine) if "Drain" in dig_text(event, "reason")
    ]
    said = next(filter(None, (dig_text(condition(machine, "Drained"), "message"), *events)), "")
    if not said and not condition(machine, "Drained"):
        return None
    for budget, pod in _budgets_in_the_way(view, node_name_of(machine)):
        # With every pod healthy and still no disruption allowed, none ever will be.
        never = dig(budget, "status", "currentHealthy") == dig(budget, "status", "expectedPods")
        message = (
            f"PodDisruptionBudget {namespace_of(budget)}/{name_of(budget)} forbids evicting pod {name_of(pod)}. "
            "The VM is still billed."
        )
        fix = command("oc", "edit", "pdb", name_of(budget), "-n", namespace_of(budget))
        return finding(
            "drain-blocked",
            message,
            subject,
            ref("PodDisruptionBudget", budget),
            evidence=said,
            fix=fix,
            severity="error",
            final=never,
        )
    if re.search(r"disruption budget", said):
        return finding(
            "drain-blocked",
            "A PodDisruptionBudget blocks the node's drain. The VM is still billed.",
            subject,
            evidence=said,
            severity="error",
        )
    return None


def _budgets_in_the_way(view: View, node: str) -> list[tuple[Obj, Obj]]:
    spent = [budget for budget in view.peek(sources.BUDGETS) if not dig(budget, "status", "disruptionsAllowed")]
    pods = view.peek(sources.live_pods_on(node)) if spent and node else []
    return [
        (budget, pod)
        for budget in spent
        for pod in pods
        if namespace_of(pod) == namespace_of(budget)
        and dig(budget, "spec", "selector") is not None
        and selects(dig_map(budget, "spec", "selector"), labels_of(pod))
        and not dig(pod, "metadata", "deletionTimestamp")
    ]
