"""Why a Machine that is being deleted is still there, and still billed."""

import re

from gpunodes.cluster.events import event_subject, event_time, latest_complaint, warnings_about
from gpunodes.cluster.machines import Machine
from gpunodes.cluster.pods import forbids_eviction
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    dig,
    dig_list,
    dig_map,
    dig_text,
    holds,
    name_of,
    namespace_of,
    ref,
)
from gpunodes.core.remedies import CloudCommand, Remedy
from gpunodes.core.snapshot import Listing, View
from gpunodes.core.stages import State
from gpunodes.core.text import command
from gpunodes.health import timeouts
from gpunodes.health.report import Scope
from gpunodes.health.stages.cloud import gcloud_instance, is_transient


def drain_trouble(view: View, machine: Machine, scope: Scope) -> Finding | None:
    """What holds up the Machine's deletion. It is fatal only if nothing in the cluster could end the wait."""
    if holds(machine, "Drained"):
        return _hook(machine, "preTerminate") or _protected(view, machine) or _deletion_refused(view, machine, scope)
    return _hook(machine, "preDrain") or _eviction_refused(view, machine) or _protected(view, machine)


def _hook(machine: Machine, phase: str) -> Finding | None:
    """A lifecycle hook of this phase that its owner has yet to remove."""
    hooks = dig_list(machine, "spec", "lifecycleHooks", phase)
    if not hooks:
        return None
    name, owner = hooks[0].get("name"), hooks[0].get("owner")
    message = f"The {phase} hook {name} of {owner} holds the Machine's deletion. Its VM is still billed."
    fix = "Have the hook's owner finish and remove it."
    return finding(Code.DRAIN_BLOCKED, message, ref("machine", machine), fix=fix, state=State.ERROR)


def _protected(view: View, machine: Machine) -> Finding | None:
    """Whether deletionProtection keeps the VM."""
    if not machine.provider_spec.get("deletionProtection"):
        return None
    # The spec still says so after it has been turned off at Google; then an attempt goes through.
    tried = warnings_about(view, machine, "FailedDelete")
    if tried and not latest_complaint(view, machine, "FailedDelete"):
        return None
    message = "deletionProtection keeps the VM, which is still billed."
    fix = Remedy.of(CloudCommand(gcloud_instance("update", machine, "--no-deletion-protection")))
    return finding(Code.DRAIN_BLOCKED, message, ref("machine", machine), fix=fix, state=State.ERROR, is_stuck=True)


def _deletion_refused(view: View, machine: Machine, scope: Scope) -> Finding | None:
    """Why the provider's last attempt to delete the VM failed."""
    event = latest_complaint(view, machine, "FailedDelete")
    if not event:
        return None
    said, subject = dig_text(event, "message"), ref("machine", machine)
    if is_transient(said):
        return finding(Code.STARTING, "Waiting for the cloud to accept the VM's deletion.", subject, evidence=said)
    message = "Machine API cannot delete the VM, which is still billed."
    fix = "Correct what the evidence names. Machine API then tries again, within 17 minutes."
    # A refusal from before this command may have been mended since.
    is_fatal = bool(re.search(r"Error 4\d\d", said)) and scope.is_recent(event_time(event))
    return finding(
        Code.DRAIN_BLOCKED,
        message,
        subject,
        evidence=said,
        fix=fix,
        state=State.error(fatal=is_fatal),
    )


def _eviction_refused(view: View, machine: Machine) -> Finding | None:
    """The budget that blocks the drain. A refused drain sets no condition, and its Event never says why."""
    node = machine.node_name
    if not node:
        return None
    if blocker := blocking_budget(view, node):
        return _budget_forbids(machine, *blocker)
    is_blind = view.listing(queries.BUDGETS).problem or _pods_if_it_matters(view, node).problem
    return _by_the_event(view, machine) if is_blind else None


def _spent_budgets(view: View) -> list[Obj]:
    return [budget for budget in view.peek(queries.BUDGETS) if not dig(budget, "status", "disruptionsAllowed")]


def _pods_if_it_matters(view: View, node: str) -> Listing:
    return view.listing(queries.live_pods_on(node)) if _spent_budgets(view) else Listing([])


def blocking_budget(view: View, node: str) -> tuple[Obj, Obj] | None:
    """A budget that keeps the node from being drained, and the pod that it protects."""
    spent = _spent_budgets(view)
    for pod in _pods_if_it_matters(view, node).items:
        for budget in spent:
            if forbids_eviction(budget, pod):
                return budget, pod
    return None


def refusal_by(budget: Obj, pod: Obj) -> tuple[str, str]:
    """The sentence that blames the budget, and the command that edits it."""
    name, namespace = name_of(budget), namespace_of(budget)
    cause = f"PodDisruptionBudget {namespace}/{name} forbids evicting pod {name_of(pod)}."
    return cause, command("oc", "edit", "pdb", name, "-n", namespace)


def _budget_forbids(machine: Machine, budget: Obj, pod: Obj) -> Finding:
    cause, edit = refusal_by(budget, pod)
    return finding(
        Code.DRAIN_BLOCKED,
        f"{cause} The VM is still billed.",
        ref("machine", machine),
        ref("PodDisruptionBudget", budget),
        evidence="disruptionsAllowed: 0",
        fix=edit,
        state=State.error(fatal=_never_allows(budget)),
    )


def _never_allows(budget: Obj) -> bool:
    """With every pod healthy and still no disruption allowed, none ever will be."""
    status = dig_map(budget, "status")
    # An eviction spends the budget at once, and its pod counts as healthy until the controller has looked again.
    if status.get("disruptedPods") or status.get("observedGeneration") != dig(budget, "metadata", "generation"):
        return False
    return status.get("currentHealthy") == status.get("expectedPods")


def _by_the_event(view: View, machine: Machine) -> Finding | None:
    """What the drain's Event shows, for a user who may not see budgets or pods."""
    events = view.index(queries.REQUEUED_DRAINS, event_subject).get(name_of(machine), [])
    latest = max(events, key=event_time, default=None)
    said = dig_text(latest, "message")
    if not latest or "error when evicting" not in said or view.age(event_time(latest)) > timeouts.OPERAND:
        return None
    message = "The drain cannot evict a pod, most likely for a PodDisruptionBudget. The VM is still billed."
    return finding(Code.DRAIN_BLOCKED, message, ref("machine", machine), evidence=said, state=State.ERROR)
