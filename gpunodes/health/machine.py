"""From a MachineSet to a running VM."""

import re
from datetime import timedelta

from gpunodes.core import sources
from gpunodes.core.catalogue import provisioning
from gpunodes.core.codes import CODES
from gpunodes.core.findings import Finding, finding
from gpunodes.core.machines import NAMESPACE, has_vm, node_name_of, phase_of, provider_spec, replicas_of, zone_of
from gpunodes.core.objects import (
    LONG_AGO,
    Obj,
    changed,
    condition,
    created,
    dig,
    dig_list,
    dig_map,
    dig_text,
    holds,
    labels_of,
    moment,
    name_of,
    ref,
    selects,
)
from gpunodes.core.snapshot import View
from gpunodes.core.text import command
from gpunodes.health import patience
from gpunodes.health.cloud import failed_insert, other_refusal, project_of, refusal
from gpunodes.health.pods import event_subject, event_time, warnings_about
from gpunodes.health.report import Scope, Target

_CHURN = 3  # lost Machines for each wanted one


def set_trouble(view: View, machine_set: Obj, machines: list[Obj]) -> Finding | None:
    """A set with fewer Machines than it wants."""
    if len(machines) >= replicas_of(machine_set):
        return None
    subject = ref("MachineSet", machine_set)
    paused = dig_text(condition(machine_set, "Paused"), "message") if holds(machine_set, "Paused") else ""
    if said := dig_text(machine_set, "status", "errorMessage") or paused:
        return finding("machine-api-error", "Machine API is not creating the set's Machines.", subject, evidence=said)
    # Nothing says when a set was last scaled, so only one that was never acted on can be overdue.
    since = view.now if dig(machine_set, "status", "observedGeneration") else created(machine_set)
    fix = CODES["machine-api-error"].fix
    return patience.starting(
        view, "machine", "Machine API to create Machines", since, patience.LABELS, subject, fix=fix
    )


def machine_trouble(view: View, target: Target, machine: Obj, scope: Scope) -> Finding | None:
    state = dig_text(machine, "status", "providerStatus", "instanceState")
    stopped = state in ("STOPPING", "TERMINATED") and bool(node_name_of(machine))
    if _is_interruptible(machine) and (stopped or holds(target.node, "Terminating")):
        return _reclaimed(view, machine)
    if phase_of(machine) == "Failed":
        return _failed(view, machine)
    if stopped:
        return finding(
            "node-not-ready",
            "The node's VM is stopped.",
            ref("machine", machine),
            evidence=f"instanceState: {state}",
            stage="machine",
        )
    return None if has_vm(machine) or target.node else _provisioning(view, target, machine, scope)


def _is_interruptible(machine: Obj) -> bool:
    spec = provider_spec(machine)
    labelled = "machine.openshift.io/interruptible-instance" in labels_of(machine)
    return labelled or provisioning(spec) != "on-demand" or "spotMarketOptions" in spec


def _failed(view: View, machine: Obj) -> Finding:
    said, subject = dig_text(machine, "status", "errorMessage"), ref("machine", machine)
    vanished = "find created instance" in said
    if _is_interruptible(machine) and (not said or (vanished and node_name_of(machine))):
        return _reclaimed(view, machine)
    if vanished and not node_name_of(machine):
        return failed_insert(view, machine, None) or _vanished(machine, said, final=True)
    if "error launching instance" in said or "googleapi:" in said:
        return other_refusal(said, machine)
    message = "The Machine's VM was deleted." if vanished else "The Machine has failed."
    return refusal(said, machine) or finding("machine-failed", message, subject, evidence=said)


def _vanished(machine: Obj, evidence: str, final: bool) -> Finding:
    message = (
        "Google accepted the VM and then dropped it, which is usually a stock-out or a project-wide quota. "
        "Only Google has the reason."
    )
    fix = command(
        "gcloud",
        "compute",
        "operations",
        "list",
        "--project",
        project_of(machine),
        "--zones",
        zone_of(machine),
        "--filter=httpErrorStatusCode>=400",
    )
    return finding("gcp-instance-vanished", message, ref("machine", machine), evidence=evidence, fix=fix, final=final)


def _reclaimed(view: View, machine: Obj) -> Finding:
    subject, delete = ref("machine", machine), command("oc", "delete", "machine", name_of(machine), "-n", NAMESPACE)
    checks = [
        one for one in view.peek(sources.HEALTH_CHECKS) if selects(dig_map(one, "spec", "selector"), labels_of(machine))
    ]
    if checks and all(dig(one, "spec", "maxUnhealthy") in (0, "0", "0%") for one in checks):
        message = "The Spot VM was reclaimed, and its MachineHealthCheck may not replace it."
        evidence = f"{ref('MachineHealthCheck', checks[0])} has maxUnhealthy: 0"
        return finding("spot-reclaimed", message, subject, evidence=evidence, fix=delete, severity="error", final=True)
    since = max(created(machine), moment(machine, "status", "lastUpdated"))
    if phase_of(machine) != "Running" and view.age(since) > patience.REACTION:
        return finding(
            "spot-reclaimed",
            "The Spot VM was reclaimed, and nothing has replaced it.",
            subject,
            fix=delete,
            severity="error",
        )
    return finding("spot-reclaimed", "The Spot VM was reclaimed; waiting for its replacement.", subject)


def _provisioning(view: View, target: Target, machine: Obj, scope: Scope) -> Finding:
    subject, exists = ref("machine", machine), condition(machine, "InstanceExists")
    if exists.get("reason") == "ErrorCheckingProvider":
        said = dig_text(exists, "message")
        lasting = "not found" in said and "ecret" in said
        fix = (
            "Repair the cloud credentials: oc get credentialsrequest -n openshift-cloud-credential-operator"
            if lasting
            else ""
        )
        young = view.age(changed(machine, "InstanceExists")) < patience.MINUTE and not lasting
        message = "Machine API cannot ask the cloud about the VM."
        return finding(
            "machine-api-error",
            message,
            subject,
            evidence=said,
            fix=fix,
            final=lasting,
            severity="waiting" if young else "error",
        )
    # Healthy Machines emit FailedCreate too, to be looked at again in a moment.
    events = (dig_text(event, "message") for event in warnings_about(view, machine))
    conditions = (
        one for one in dig_list(machine, "status", "providerStatus", "conditions") if one.get("status") == "False"
    )
    said = next(
        (text for text in (*(dig_text(one, "message") for one in conditions), *events) if "requeue in" not in text), ""
    )
    if "error fetching disk information" in said:
        return finding(
            "gcp-boot-image",
            "The boot image cannot be read.",
            subject,
            evidence=said,
            final=bool(re.search(r"Error 40[34]", said)),
        )
    replaced_since = (scope.since or LONG_AGO) if _is_interruptible(machine) else None
    if refused := failed_insert(view, machine, replaced_since) or refusal(said, machine):
        return refused
    if replaced_since and target.machine_set:
        lost = view.once(
            ("lost", name_of(target.machine_set)), lambda: _lost_machines(view, name_of(target.machine_set), scope)
        )
        if lost >= _CHURN * replicas_of(target.machine_set):
            return _vanished(machine, f"{lost} Machines of this set have come and gone", final=scope.since is not None)
    if "Error 404" in said and view.age(created(machine)) > patience.REACTION:
        return _vanished(machine, said, final=False)
    return patience.starting(
        view, "machine", "the VM to start", created(machine), patience.JOIN, subject, evidence=said
    )


def _lost_machines(view: View, set_name: str, scope: Scope) -> int:
    since = scope.since or view.now - timedelta(minutes=10)
    present = set(map(name_of, view.peek(sources.MACHINES)))
    pattern = re.compile(re.escape(set_name) + r"-\w{5}")
    return sum(
        1
        for name, events in view.index(sources.events_in(NAMESPACE), event_subject).items()
        if pattern.fullmatch(name) and name not in present and min(map(event_time, events)) >= since
    )
