"""A Spot or preemptible VM that Google has taken back, and whether anything will replace it."""

from gpunodes.cluster.machines import Machine
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    changed,
    created,
    dig,
    dig_list,
    dig_map,
    holds,
    labels_of,
    moment,
    ref,
    selects,
)
from gpunodes.core.remedies import Caution, Delete, Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.stages import State
from gpunodes.health import timeouts


def reclaimed(view: View, machine: Machine, node: Obj | None) -> Finding:
    """Waiting while a health check is due to replace the Machine, and an error if none is."""
    checks = _health_checks_of(view, machine)
    allowed = [check for check in checks if _may_replace(check)]
    if checks and not allowed:
        message = "The Spot VM was reclaimed, and its MachineHealthCheck may not replace it."
        evidence = f"{ref('MachineHealthCheck', checks[0])} has maxUnhealthy: 0"
        return _not_replaced(machine, message, evidence, State.FATAL)

    # OpenShift's own check acts on these two signs alone. A VM that stops with no notice shows neither.
    noticed = machine.phase == "Failed" or holds(node, "Terminating")
    evidence = _state_evidence(machine)
    if not noticed and view.listing(queries.HEALTH_CHECKS).problem:
        message = "The Spot VM was reclaimed. The MachineHealthChecks that might replace it could not be read."
        return _not_replaced(machine, message, evidence, State.ERROR)
    if not noticed and not any(_acts_on_silence(check, node) for check in allowed):
        return _not_replaced(machine, "The Spot VM was reclaimed, and nothing will replace it.", evidence, State.FATAL)
    if _is_overdue(view, machine, node, noticed):
        return _not_replaced(machine, "The Spot VM was reclaimed, and nothing has replaced it.", evidence, State.ERROR)
    message = "The Spot VM was reclaimed; waiting for its replacement."
    return finding(Code.SPOT_RECLAIMED, message, ref("machine", machine))


def _health_checks_of(view: View, machine: Machine) -> list[Obj]:
    checks = view.peek(queries.HEALTH_CHECKS)
    return [check for check in checks if selects(dig_map(check, "spec", "selector"), labels_of(machine))]


def _may_replace(check: Obj) -> bool:
    return dig(check, "spec", "maxUnhealthy") not in (0, "0", "0%")


def _state_evidence(machine: Machine) -> str:
    state = machine.instance_state
    return f"instanceState: {state}" if state else ""


def _is_overdue(view: View, machine: Machine, node: Obj | None, noticed: bool) -> bool:
    since = max(created(machine), moment(machine, "status", "lastUpdated"), changed(node, "Terminating"))
    return view.age(since) > (timeouts.REACTION if noticed else timeouts.JOIN)


def _not_replaced(machine: Machine, message: str, evidence: str, state: State) -> Finding:
    delete = Delete.of(queries.MACHINE, machine)
    fix = Remedy.of(delete, lead="Run gpunodes add again, or:")
    if not machine.set_name:
        fix = Remedy.of(
            delete, lead="No MachineSet would make another. To give it up:", caution=Caution.UNDOES_A_CHOICE
        )
    return finding(Code.SPOT_RECLAIMED, message, ref("machine", machine), evidence=evidence, fix=fix, state=state)


def _acts_on_silence(check: Obj, node: Obj | None) -> bool:
    """Whether a health check replaces a Machine whose Node has stopped reporting, or never came."""
    if not node:
        return dig(check, "spec", "nodeStartupTimeout") not in ("0", "0s")  # ten minutes if it is left out
    return any(entry.get("type") == "Ready" for entry in dig_list(check, "spec", "unhealthyConditions"))
