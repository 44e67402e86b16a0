"""Google's reasons for refusing a VM, told apart."""

import re
from collections.abc import Hashable
from datetime import datetime, timedelta

from gpunodes.cluster.events import event_subject, event_time, events_by_machine
from gpunodes.cluster.machines import Machine, peek_machines
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, created, dig_list, dig_map, dig_text, moment, name_of, ref
from gpunodes.core.queries import MACHINE_API
from gpunodes.core.remedies import OtherZones, Remedy
from gpunodes.core.snapshot import Operations, View
from gpunodes.core.stages import Stage
from gpunodes.core.text import command
from gpunodes.health import timeouts

_STOCKOUT = r"ZONE_RESOURCE_POOL_EXHAUSTED|does not have enough resources|STOCKOUT"
_QUOTA = r"Quota '(\w+)' exceeded|(?:Quota exceeded|No quota found)\. Metric: (\w+)|QUOTA_EXCEEDED"
_CONSTRAINT = r"\b(?:constraints|customConstraints)/[\w.]*\w"
_NOT_OFFERED = r"not available in the zone|(accelerator|machine)Types/[\w-]+' was not found|does not exist in zone"
_TRANSIENT = r"Error (429|5\d\d)|[rR]ateLimitExceeded|i/o timeout|connection (refused|reset)|deadline exceeded"
_POLL_SECONDS, _EAGER_SECONDS = 0.5, 90  # Google nearly always settles an insert within that time
_SUCCESSOR_GAP = timedelta(minutes=2)


def gcloud_instance(verb: str, machine: Machine, *flags: str) -> str:
    """The gcloud command that does this to the Machine's VM."""
    place = ("--zone", machine.vm.zone, "--project", machine.project)
    return command("gcloud", "compute", "instances", verb, name_of(machine), *place, *flags)


def is_transient(said: str) -> bool:
    """Whether the text shows only that Google could not be asked. A stock-out is a 503 too."""
    return bool(re.search(_TRANSIENT, said)) and not re.search(_STOCKOUT, said)


def refusal(said: str, machine: Machine) -> Finding | None:
    """What Google, or the provider asking Google, meant by this text."""
    if not machine.vm.is_gcp:
        return None
    subject = ref("machine", machine)
    if is_transient(said):  # first: the provider says "not available in the zone" for any error
        message = "Google could not be asked for the VM, and Machine API will not try again."
        return finding(Code.GCP_UNAVAILABLE, message, subject, evidence=said)
    if re.search(_STOCKOUT, said):
        return _stock_out(said, machine)
    if re.search(_QUOTA, said):
        return _quota_exceeded(said, machine)
    if re.search(_CONSTRAINT, said):
        return _forbidden_by_policy(said, machine)
    if "cloudkms." in said:
        message = "Compute Engine may not use the disk's KMS key."
        return finding(Code.GCP_KMS_DENIED, message, subject, evidence=said, fix=_grant(machine))
    if re.search(_NOT_OFFERED, said):
        message = f"{machine.vm.zone} does not offer this machine type or GPU."
        return finding(Code.GCP_NOT_OFFERED, message, subject, evidence=said)
    if "do not support live migration" in said:
        message = "Google refuses a GPU VM that is set to live-migrate."
        return finding(Code.HOST_MAINTENANCE, message, subject, evidence=said, stage=Stage.CLOUD)
    return None


def other_refusal(said: str, machine: Machine) -> Finding:
    """Like `refusal`, for a text that is known to be one even if its reason is not recognised."""
    if recognised := refusal(said, machine):
        return recognised
    return finding(Code.GCP_REFUSED, "Google refused to create the VM.", ref("machine", machine), evidence=said)


def _quota_exceeded(said: str, machine: Machine) -> Finding:
    metrics = (match[1] or match[2] for match in re.finditer(_QUOTA, said))
    metric = next(filter(None, metrics), "")
    where = "project-wide" if "globally" in said or metric.endswith("ALL_REGIONS") else "regional"
    message = f"The {where} quota {metric} is used up."
    return finding(Code.GCP_QUOTA_EXCEEDED, message, ref("machine", machine), evidence=said)


def _forbidden_by_policy(said: str, machine: Machine) -> Finding:
    constraints = dict.fromkeys(re.findall(_CONSTRAINT, said))
    fix = ""
    if "constraints/compute.requireShieldedVm" in constraints:
        fix = "The policy needs Secure Boot, and so a signed GPU driver. Else ask for an exception for this project."
    message = f"Organisation policy forbids the VM: {', '.join(constraints)}."
    return finding(Code.GCP_ORG_POLICY, message, ref("machine", machine), evidence=said, fix=fix)


def _stock_out(said: str, machine: Machine) -> Finding:
    hint = re.search(r"zonesAvailable\W+([a-z0-9,-]+)", said)
    zones = [zone for zone in hint[1].split(",") if zone] if hint else []
    fix: Remedy | str = ""
    if zones:
        text = f"Google reports stock in {', '.join(zones)}: add the missing nodes with --zone {zones[0]}"
        fix = Remedy(text, (OtherZones(zones),))
    message = f"Google is out of stock for this VM in {machine.vm.zone}."
    return finding(Code.GCP_STOCKOUT, message, ref("machine", machine), evidence=said, fix=fix)


def _grant(machine: Machine) -> str:
    """The gcloud command that lets Compute Engine use the boot disk's KMS key."""
    encryption = dig_map(machine.vm.boot_disk, "encryptionKey")
    key, project = dig_map(encryption, "kmsKey"), machine.project
    if not key:
        return ""
    number = command("gcloud", "projects", "describe", project, "--format=value(projectNumber)")
    account = dig_text(encryption, "kmsKeyServiceAccount")
    member = (
        command(f"serviceAccount:{account}")
        if account
        else f'"serviceAccount:service-$({number})@compute-system.iam.gserviceaccount.com"'
    )
    grant = command(
        *("gcloud", "kms", "keys", "add-iam-policy-binding", key.get("name"), "--keyring", key.get("keyRing")),
        *("--location", key.get("location"), "--project", key.get("projectID") or project),
        *("--role", "roles/cloudkms.cryptoKeyEncrypterDecrypter", "--member"),
    )
    return f"{grant} {member}"


def failed_insert(view: View, machine: Machine, replaced_since: datetime | None) -> Finding | None:
    """Google's verdict on the Machine's VM. The provider throws it away, so only the zone's operations have it.

    A health check replaces failed Spot Machines at once; with `replaced_since`, a predecessor's verdict counts.
    """
    attempts = _set_inserts(view, machine)
    insert = _deciding(attempts[name_of(machine)]) if name_of(machine) in attempts else None
    if not insert and replaced_since:
        gone = view.once((_of_gone_machines, operations_of(machine)), lambda: _of_gone_machines(view, attempts))
        insert = _predecessors_insert(machine, gone, replaced_since)
    problems = dig_list(insert, "error", "errors")
    return other_refusal(" ".join(map(_spelt, problems)), machine) if problems else None


def inserts_for(view: View, machine: Machine) -> list[Obj]:
    """Google's attempts to create the Machine's VM, oldest first; none if it cannot be asked."""
    return _set_inserts(view, machine).get(name_of(machine), [])


def inserts_by_vm(operations: list[Obj] | None) -> dict[str, list[Obj]]:
    attempts: dict[str, list[Obj]] = {}
    for insert in sorted(operations or [], key=_inserted):
        attempts.setdefault(dig_text(insert, "targetLink").rpartition("/")[2], []).append(insert)
    return attempts


def operations_of(machine: Machine) -> Operations:
    """The question to Google about the Machine and its siblings."""
    return Operations(machine.project, machine.vm.zone, machine.group)


def _set_inserts(view: View, machine: Machine) -> dict[str, list[Obj]]:
    """The attempts for the Machine and its siblings, from one question."""
    question = operations_of(machine)
    if not question.project or not question.zone:
        return {}

    def ask() -> dict[str, list[Obj]]:
        siblings = [other for other in peek_machines(view) if other.group == machine.group]
        pending = [other for other in siblings if not other.has_vm]
        narrowed = question._replace(names=_names_in_question(view, siblings))
        return inserts_by_vm(view.ask(narrowed, (_progress(view, pending), _tick(view, pending))))

    return view.once(question, ask)


def _names_in_question(view: View, siblings: list[Machine]) -> tuple[str, ...]:
    """The Machines with no node, and their recent predecessors. A long search's history is not read again and again."""
    waiting = [machine for machine in siblings if not machine.node_name]
    names = set(map(name_of, waiting))
    if any(machine.is_interruptible for machine in waiting):
        earliest = min(map(created, waiting)) - _SUCCESSOR_GAP
        for name, events in events_by_machine(view, waiting[0].group).items():
            if max(map(event_time, events)) >= earliest:
                names.add(name)
    return tuple(sorted(names))


def _of_gone_machines(view: View, attempts: dict[str, list[Obj]]) -> dict[str, Obj]:
    """The deciding insert of each VM whose Machine is gone."""
    present = set(map(name_of, peek_machines(view)))
    return {name: _deciding(inserts) for name, inserts in attempts.items() if name not in present}


def _predecessors_insert(machine: Machine, gone: dict[str, Obj], since: datetime) -> Obj | None:
    """The last insert, shortly before this Machine was made, for one of its set that is gone now."""
    latest, length = created(machine), len(name_of(machine))
    earliest = max(since, latest - _SUCCESSOR_GAP)
    of_siblings = (insert for name, insert in gone.items() if len(name) == length)
    candidates = [insert for insert in of_siblings if earliest <= _inserted(insert) <= latest]
    return max(candidates, key=_inserted, default=None)


def _progress(view: View, pending: list[Machine]) -> Hashable:
    """A stamp that changes whenever one of the Machines has a new phase or Event."""
    events = view.index(queries.events_in(MACHINE_API), event_subject)
    progress = []
    for machine in pending:
        event_count = sum(event.get("count") or 1 for event in events.get(name_of(machine), []))
        progress.append((name_of(machine), machine.phase, event_count))
    return tuple(progress)


def _tick(view: View, pending: list[Machine]) -> Hashable:
    """A stamp that changes with time, quickly at first."""
    # The operation has the answer up to half a minute before the Machine does, and nothing announces it.
    newest = max(map(created, pending), default=view.now)
    if view.age(newest) < _EAGER_SECONDS:
        return "eager", view.age(newest) // _POLL_SECONDS
    return "slow", timeouts.recheck(view, newest, first=4, growth=1.25)


def _deciding(inserts: list[Obj]) -> Obj:
    """The provider may insert again and again, so that one is always under way. That outweighs one failure, not two."""
    last_two = [insert for insert in inserts if insert.get("status") == "DONE"][-2:]
    keeps_failing = len(last_two) == 2 and all(insert.get("error") for insert in last_two)
    return last_two[-1] if keeps_failing else inserts[-1]


def _inserted(operation: Obj) -> datetime:
    return moment(operation, "insertTime")


def _spelt(problem: Obj) -> str:
    """An operation's error as one line, with the zones that have stock if Google names any."""
    text = f"{problem.get('code')}: {problem.get('message')}"
    for detail in dig_list(problem, "errorDetails"):
        if zones := dig_text(detail, "errorInfo", "metadatas", "zonesAvailable"):
            return f"{text} (zonesAvailable: {zones})"
    return text
