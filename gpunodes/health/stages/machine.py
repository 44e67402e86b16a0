"""From a MachineSet to a running VM."""

import re
from dataclasses import replace
from datetime import timedelta

from gpunodes.cluster.events import event_time, events_by_machine, latest_complaint, warnings_about
from gpunodes.cluster.machines import Machine, MachineSet, peek_machines
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    LONG_AGO,
    Obj,
    changed,
    condition,
    created,
    dig_list,
    dig_text,
    holds,
    moment,
    name_of,
    ref,
)
from gpunodes.core.queries import MACHINE_API
from gpunodes.core.remedies import Caution, CloudCommand, Delete, Remedy
from gpunodes.core.signatures import Place
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import command
from gpunodes.health import timeouts
from gpunodes.health.machines.spot import reclaimed
from gpunodes.health.pods.signatures import explained
from gpunodes.health.report import Scope
from gpunodes.health.stages.cloud import failed_insert, gcloud_instance, is_transient, other_refusal, refusal

_CHURN = 3  # lost Machines for each wanted one
# The provider repeats a refused insert at once, and the next may be granted. So one refusal is no verdict.
_REFUSALS, _REFUSED_SECONDS, _REFUSED_SECONDS_UNCOUNTED = 3, 1, 10


def running_vm(view: View, target: Target, scope: Scope) -> Finding | None:
    """The node's Machine, if it has one, has a VM that runs."""
    machine = target.machine
    if not machine:
        return None
    if machine.is_interruptible and (machine.is_stopped or holds(target.node, "Terminating")):
        return reclaimed(view, machine, target.node)
    if machine.phase == "Failed":
        return _with_cause(view, _with_deletion(machine, _failed(view, machine)))
    if machine.is_stopped:
        return finding(
            Code.NODE_NOT_READY,
            "The node's VM is stopped.",
            ref("machine", machine),
            evidence=f"instanceState: {machine.instance_state}",
            fix=Remedy.of(CloudCommand(gcloud_instance("start", machine))) if machine.project else "Start the VM.",
            stage=Stage.MACHINE,
            is_stuck=True,
        )
    if machine.has_vm or target.node:
        return None
    found = _provisioning(view, target, machine, scope)
    return _with_cause(view, _with_deletion(machine, found) if found.code is Code.GCP_STOCKOUT else found)


def _with_cause(view: View, found: Finding) -> Finding:
    """Adds a signature's cause to a finding that only quotes the cloud."""
    only_quotes = found.code in (Code.GCP_REFUSED, Code.MACHINE_FAILED, Code.OVERDUE)
    return explained(view, found, Place.MACHINE) if only_quotes else found


def _with_deletion(machine: Machine, found: Finding) -> Finding:
    """Adds to a failed Machine's remedy that it must be deleted, so that its set makes another."""
    if found.remedy.writes or not machine.set_name or found.code is Code.SPOT_RECLAIMED:
        return found
    delete = Delete.of(queries.MACHINE, machine)
    if found.code in (Code.GCP_STOCKOUT, Code.GCP_INSTANCE_VANISHED):  # stock comes back, and a refusal is free
        return replace(found, remedy=Remedy(found.remedy.text, (*found.remedy.changes, delete)))
    if found.code is Code.GCP_UNAVAILABLE or (machine.has_vanished and machine.node_name):
        return replace(found, remedy=Remedy.of(delete, lead="Run gpunodes add again, or:"))
    if found.code is Code.MACHINE_FAILED and dig_text(machine, "status", "errorMessage"):
        return replace(found, remedy=Remedy.of(delete, lead="Correct the cause, then:"))
    # Google would refuse the next one too.
    return replace(found, remedy=Remedy(found.remedy.text, (delete,), Caution.NEEDS_PREPARATION))


def needs_retry(view: View, machine: Machine) -> bool:
    """Whether the Machine has no VM and will not get one by itself, so that deleting it loses nothing."""
    if machine.has_vm:
        return False
    if machine.phase == "Failed":
        return not machine.node_name or machine.has_vanished
    if machine.is_stopped:
        return machine.is_interruptible and machine.instance_state == "TERMINATED"
    if _cannot_check(view, machine):
        return False  # it could not be deleted either
    return _provisioning(view, Target(MachineSet(), machine, None), machine, Scope(since=view.now)).is_fatal


def _failed(view: View, machine: Machine) -> Finding:
    """Why a Machine is in phase Failed."""
    subject, exists = ref("machine", machine), condition(machine, "InstanceExists")
    said = dig_text(machine, "status", "errorMessage")
    if machine.has_vanished:
        return _why_vanished(view, machine, said)
    if not said and exists.get("reason") == "ErrorCheckingProvider":  # as for a zone or project that does not exist
        fix = "Remove the set, and add it again with a zone and project that exist."
        evidence = exists.get("message", "")
        return finding(Code.MACHINE_FAILED, "The Machine has failed.", subject, evidence=evidence, fix=fix)
    if not said and machine.is_interruptible:
        return reclaimed(view, machine, None)
    return _refused_or_failed(machine, said, "The Machine has failed.")


def _why_vanished(view: View, machine: Machine, said: str) -> Finding:
    """Why the provider cannot find a VM that it created: Google dropped it, reclaimed it, or someone deleted it."""
    if not machine.node_name and machine.vm.is_gcp:
        return failed_insert(view, machine, None) or _vanished(machine, said, is_fatal=True)
    if machine.is_interruptible:
        return reclaimed(view, machine, None)
    return _refused_or_failed(machine, said, "The Machine's VM was deleted.")


def _refused_or_failed(machine: Machine, said: str, message: str) -> Finding:
    """Google's refusal if the text holds one, and else a plain failure with this message."""
    if machine.vm.is_gcp and ("error launching instance" in said or "googleapi:" in said):
        return other_refusal(said, machine)
    return refusal(said, machine) or finding(Code.MACHINE_FAILED, message, ref("machine", machine), evidence=said)


def _vanished(machine: Machine, evidence: str, is_fatal: bool) -> Finding:
    message = (
        "Google accepted the VM and then dropped it, which is usually a stock-out or a project-wide quota. "
        "Only Google has the reason."
    )
    fix = command(
        *("gcloud", "compute", "operations", "list", "--project", machine.project),
        *("--zones", machine.vm.zone, "--filter=httpErrorStatusCode>=400"),
    )
    return finding(
        Code.GCP_INSTANCE_VANISHED,
        message,
        ref("machine", machine),
        evidence=evidence,
        fix=fix,
        state=State.error(fatal=is_fatal),
    )


def _provisioning(view: View, target: Target, machine: Machine, scope: Scope) -> Finding:
    """Why a Machine's VM has not been seen running, or that it is still starting."""
    if unchecked := _cannot_check(view, machine):
        return unchecked
    # Once an insert has been accepted, whatever went wrong before it is history.
    said = "" if machine.was_granted else _last_complaint(view, machine)
    trouble = (
        _obstacle(machine, said)
        or _insert_refused(view, machine, said, scope)
        or _churn(view, target.machine_set, machine, scope)
    )
    if trouble:
        return trouble
    since, subject = created(machine), ref("machine", machine)
    if "googleapi: Error 404" in said and view.age(since) > timeouts.REACTION:
        return _vanished(machine, said, is_fatal=False)
    return timeouts.starting(view, Stage.MACHINE, "the VM to start", since, timeouts.JOIN, subject, evidence=said)


def _insert_refused(view: View, machine: Machine, said: str, scope: Scope) -> Finding | None:
    """Google's refusal, by the zone's operations or else by what the provider keeps saying."""
    replaced_since = (scope.since or LONG_AGO) if machine.is_interruptible else None
    if failed := failed_insert(view, machine, replaced_since):
        return failed
    refused = refusal(said, machine)
    if refused and refused.code is not Code.GCP_UNAVAILABLE and _is_refused_again(view, machine):
        return refused
    return None


def _churn(view: View, machine_set: MachineSet, machine: Machine, scope: Scope) -> Finding | None:
    """Whether a Spot set's Machines keep being replaced without ever getting a VM."""
    if not machine.is_interruptible or not machine_set or not machine.vm.is_gcp:
        return None
    name = name_of(machine_set)
    lost = view.once(("lost", name), lambda: _lost_machines(view, name, scope))
    if lost < _CHURN * max(machine_set.replicas, 1):
        return None
    return _vanished(machine, f"{lost} Machines of this set have come and gone", is_fatal=scope.since is not None)


def _creation_condition(machine: Machine) -> Obj:
    conditions = dig_list(machine, "status", "providerStatus", "conditions")
    return next((entry for entry in conditions if dig_text(entry, "type").startswith("MachineCreat")), {})


def _cannot_check(view: View, machine: Machine) -> Finding | None:
    """Whether Machine API fails to ask the cloud if the VM exists."""
    exists, since = condition(machine, "InstanceExists"), changed(machine, "InstanceExists")
    # The condition is not written again until the VM runs, so an insert may have overtaken it.
    overtaken = machine.was_granted and moment(_creation_condition(machine), "lastTransitionTime") >= since
    if exists.get("reason") != "ErrorCheckingProvider" or overtaken:
        return None
    said = dig_text(exists, "message")
    no_secret = "not found" in said and "ecret" in said
    is_error = no_secret or view.age(since) >= timeouts.MINUTE
    fix = "Repair the cloud credentials: oc get credentialsrequest -n openshift-cloud-credential-operator"
    return finding(
        Code.MACHINE_API_ERROR,
        "Machine API cannot ask the cloud about the VM.",
        ref("machine", machine),
        evidence=said,
        fix=fix if no_secret else "",
        state=State.error(fatal=no_secret) if is_error else State.WAITING,
    )


def _last_complaint(view: View, machine: Machine) -> str:
    """Why the provider's latest attempt failed. Its condition records only some failures, so an Event is newer."""
    creation = _creation_condition(machine)
    from_condition = dig_text(creation, "message") if creation.get("status") == "False" else ""
    return dig_text(latest_complaint(view, machine, "FailedCreate"), "message") or from_condition


def _obstacle(machine: Machine, said: str) -> Finding | None:
    """What keeps the provider from sending an insert at all. The Machine stays Provisioning for ever."""
    subject = ref("machine", machine)
    if "error fetching disk information" in said and not is_transient(said):
        is_fatal = bool(re.search(r"Error 40[034]", said))
        return finding(
            Code.GCP_BOOT_IMAGE,
            "The boot image cannot be read.",
            subject,
            evidence=said,
            state=State.error(fatal=is_fatal),
        )
    if "error getting custom user data" in said and re.search(r"not found|does not have", said):
        secret = dig_text(machine.provider_spec, "userDataSecret", "name")
        return finding(
            Code.MACHINE_API_ERROR,
            f"The user data Secret {MACHINE_API}/{secret} is missing or empty.",
            subject,
            evidence=said,
            fix="Create the Secret, then run gpunodes add again. Or remove the set and add it with worker-user-data.",
            state=State.FATAL,
        )
    return None


def _is_refused_again(view: View, machine: Machine) -> bool:
    """Whether the provider's own retries have been refused too."""
    refusals = sum(event.get("count") or 1 for event in warnings_about(view, machine, "FailedCreate"))
    seconds = view.age(max(moment(_creation_condition(machine), "lastTransitionTime"), created(machine)))
    return seconds >= (_REFUSED_SECONDS if refusals >= _REFUSALS else _REFUSED_SECONDS_UNCOUNTED)


def _lost_machines(view: View, set_name: str, scope: Scope) -> int:
    """How many of the set's Machines have lately come and gone, leaving only their Events."""
    since = scope.since or view.now - timedelta(minutes=10)
    present = set(map(name_of, peek_machines(view)))
    gone = [events for name, events in events_by_machine(view, set_name).items() if name not in present]
    return sum(min(map(event_time, events)) >= since for events in gone)
