"""From a running VM to a Ready, schedulable Node."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace

from gpunodes.cluster.machines import Machine
from gpunodes.cluster.surges import surge_of
from gpunodes.cluster.targets import Target
from gpunodes.cluster.upgrades import is_held, is_upgrading
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    annotations_of,
    changed,
    condition,
    created,
    dig,
    dig_list,
    dig_map,
    dig_text,
    holds,
    is_deleting,
    name_of,
    ref,
    selects,
)
from gpunodes.core.remedies import Caution, Remedy, ReplaceNode, Uncordon
from gpunodes.core.snapshot import SerialConsole, View
from gpunodes.core.stages import Stage, State
from gpunodes.core.taints import is_transient_taint, spell
from gpunodes.core.text import command
from gpunodes.health import timeouts
from gpunodes.health.machines.drain import blocking_budget, refusal_by
from gpunodes.health.operators.upgrade import RESUME
from gpunodes.health.pods.lines import telling_line
from gpunodes.health.pods.logs import RUNNING_SAMPLES
from gpunodes.health.report import Scope
from gpunodes.health.stages.cloud import gcloud_instance

_MCO = "machineconfiguration.openshift.io/"
_BOOT_FAILURE = re.compile(
    r"(?m)^.*(parsing Ignition config failed|Ignition (has )?failed|unsupported config version|emergency mode).*"
)


def schedulable(view: View, target: Target, scope: Scope) -> Finding | None:
    """The Node has joined, is Ready, and takes new pods."""
    node = target.node
    if not node:
        return _not_joined(view, target.machine, target.ref)
    taints = _transient_taints(node)
    is_cordoned = dig(node, "spec", "unschedulable")
    if holds(node, "Ready") and not is_cordoned and not taints and not is_deleting(node):
        return None
    return _pool_trouble(view, target) or _out_of_service(view, target, taints)


def _transient_taints(node: Obj) -> list[Obj]:
    """The taints by which the cluster keeps pods off a node for a while."""
    taints = dig_list(node, "spec", "taints")
    return [taint for taint in taints if is_transient_taint(taint) and taint.get("effect") != "PreferNoSchedule"]


def _out_of_service(view: View, target: Target, taints: list[Obj]) -> Finding | None:
    """Why a node that is not being updated takes no pods."""
    if any(taint["key"] == "ToBeDeletedByClusterAutoscaler" for taint in taints):
        return finding(Code.STARTING, "Waiting for the autoscaler to remove the node.", target.ref, stage=Stage.NODE)
    if not holds(target.node, "Ready"):
        return _not_ready(view, target)
    if not dig(target.node, "spec", "unschedulable"):
        return _unwell(view, target, taints)
    if is_upgrading(target):
        return None  # the GPU operator cordoned it; the driver stage explains
    surge = surge_of(target.machine_set)
    if surge and name_of(target.machine) in surge.old:
        go_on = Remedy.of(ReplaceNode(target.name, target.machine_set), lead="If that has stopped:")
        return finding(Code.NODE_CORDONED, "The node is cordoned, to be replaced.", target.ref, fix=go_on)
    uncordon = Remedy.of(Uncordon((target.name,)), caution=Caution.UNDOES_A_CHOICE)
    return finding(Code.NODE_CORDONED, "The node is cordoned.", target.ref, fix=uncordon)


def _not_ready(view: View, target: Target) -> Finding:
    ready = condition(target.node, "Ready")
    said = dig_text(ready, "message")
    if ready.get("status") == "Unknown" or view.age(changed(target.node)) > 2 * timeouts.LABELS:
        describe = command("oc", "describe", "node", target.name)
        return finding(Code.NODE_NOT_READY, "The node is not Ready.", target.ref, evidence=said, fix=describe)
    return finding(Code.STARTING, "Waiting for the node to be Ready.", target.ref, evidence=said, stage=Stage.NODE)


def _unwell(view: View, target: Target, taints: list[Obj]) -> Finding:
    """The finding for a node that is Ready and not cordoned, but is tainted or being deleted."""
    is_under_pressure = any("pressure" in taint["key"] for taint in taints)
    if view.age(changed(target.node)) < timeouts.LABELS and not is_under_pressure:
        message = "Waiting for the node to be Ready."
        return finding(Code.STARTING, message, target.ref, evidence=spell(taints), stage=Stage.NODE)
    message, describe = "The node is unwell or being deleted.", command("oc", "describe", "node", target.name)
    return finding(Code.NODE_NOT_READY, message, target.ref, evidence=spell(taints), fix=describe)


def _not_joined(view: View, machine: Machine, subject: str) -> Finding:
    """Why a running VM has no Node yet."""
    if machine.node_name:
        what = "the Machine's Node to appear"
        return timeouts.starting(view, Stage.NODE, what, created(machine), timeouts.JOIN, subject)
    if pending := pending_requests(view, name_of(machine)):
        return _not_approved(view, pending[0], subject)
    console = _serial_console(view, machine)
    fix = gcloud_instance("get-serial-port-output", machine) if machine.project else ""
    if failure := _BOOT_FAILURE.search(console):
        message = "The VM cannot finish its first boot. Its boot image may be too old for the cluster."
        return finding(Code.NODE_NEVER_JOINED, message, subject, evidence=failure[0], fix=fix, state=State.FATAL)
    if view.age(created(machine)) > timeouts.JOIN:
        message = "The VM has run for over 15 minutes without joining. The cause is on its serial console."
        said, is_stuck = telling_line(view, console), view.age(created(machine)) > timeouts.STUCK
        return finding(Code.NODE_NEVER_JOINED, message, subject, evidence=said, fix=fix, is_stuck=is_stuck)
    message = "Waiting for the VM to join the cluster."
    return finding(Code.STARTING, message, subject, evidence=telling_line(view, console), stage=Stage.NODE)


def _not_approved(view: View, request: Obj, subject: str) -> Finding:
    is_young = view.age(created(request)) < 2 * timeouts.MINUTE
    return finding(
        Code.CSR_PENDING,
        "The VM's request for a node certificate has not been approved.",
        subject,
        ref("csr", request),
        evidence=f"{name_of(request)} from {dig_text(request, 'spec', 'username')} is Pending",
        state=State.WAITING if is_young else State.ERROR,
    )


def _serial_console(view: View, machine: Machine) -> str:
    """The VM's console output. Empty past the first few VMs."""
    asked: list[str] = view.once(SerialConsole, list)
    question = SerialConsole(machine.project, machine.vm.zone, name_of(machine))
    if not question.project or len(asked) >= RUNNING_SAMPLES:
        return ""
    asked.append(question.instance)
    return view.ask(question, timeouts.recheck(view, created(machine), first=4, growth=1.3)) or ""


def _requested_name(request: Obj) -> str:
    """The short name of the node that a pending request is for; "" for any other request."""
    if dig_list(request, "status", "conditions"):
        return ""
    subject = dig_text(request, "spec", "username").encode()
    try:  # a bootstrap request has the name only inside the certificate request
        pem = base64.b64decode(dig_text(request, "spec", "request"))
        subject += b" " + base64.b64decode(b"".join(pem.splitlines()[1:-1]))
    except ValueError:
        pass
    # In DER the byte before the name is its length.
    match = re.search(rb"(?s)(.?)(system:node:[a-z0-9-]+)", subject)
    if not match:
        return ""
    length, name = match.groups()
    if length:
        name = name[: length[0]]
    return name.decode().removeprefix("system:node:")


def pending_requests(view: View, name: str) -> list[Obj]:
    """The node's certificate requests that are neither approved nor denied, oldest first."""
    return sorted(view.index(queries.CSRS, _requested_name).get(name.split(".")[0], []), key=created)


def _degraded(pool: Obj) -> str:
    """Why the pool is degraded; empty if it is not."""
    for type_ in ("NodeDegraded", "RenderDegraded", "Degraded"):
        if holds(pool, type_):
            return dig_text(condition(pool, type_), "message") or type_
    return ""


def _pools_of(view: View, target: Target) -> list[Obj]:
    pools = view.peek(queries.POOLS)
    return [
        pool
        for pool in pools
        if dig(pool, "spec", "nodeSelector") and selects(dig_map(pool, "spec", "nodeSelector"), target.labels)
    ]


def _pool_trouble(view: View, target: Target) -> Finding | None:
    """Whether an OS update is why the node is down or cordoned."""
    notes = annotations_of(target.node)
    state = notes.get(f"{_MCO}state")
    if state == "Done" and notes.get(f"{_MCO}currentConfig") == notes.get(f"{_MCO}desiredConfig"):
        return None
    for pool in _pools_of(view, target):
        if trouble := _held_by_pool(view, pool, target):
            return trouble
    if state == "Working":
        return finding(Code.POOL_UPDATING, "The machine config daemon is updating the node.", target.ref)
    return None


def _held_by_pool(view: View, pool: Obj, target: Target) -> Finding | None:
    """Whether this pool is updating the node, or has failed to."""
    notes, said = annotations_of(target.node), _degraded(pool)
    state = notes.get(f"{_MCO}state")
    is_named = re.search(rf"(?<![\w-]){re.escape(target.name)}(?![\w-])", said)  # worker-1 is not worker-10
    pool_blames_node = said and (not state or is_named)
    if state in ("Degraded", "Unreconcilable") or pool_blames_node:
        message = f"MachineConfigPool {name_of(pool)} is degraded, and the node cannot finish updating."
        evidence = notes.get(f"{_MCO}reason") or said
        found = finding(Code.POOL_DEGRADED, message, target.ref, ref("MachineConfigPool", pool), evidence=evidence)
        return _why_not_drained(view, target, found) if "drain node" in evidence + said else found
    if holds(pool, "Updating"):
        return finding(Code.POOL_UPDATING, f"MachineConfigPool {name_of(pool)} is updating the node.", target.ref)
    return None


def _why_not_drained(view: View, target: Target, found: Finding) -> Finding:
    """Adds the budget that blocks an update's drain, which the pool's message never names."""
    if blocker := blocking_budget(view, target.name):
        budget, pod = blocker
        cause, edit = refusal_by(budget, pod)
        found = replace(found, objects=(*found.objects, ref("PodDisruptionBudget", budget)))
        fix = f"Give its application another replica, or relax the budget: {edit}"
    else:
        cause = "A pod cannot be evicted, most often because of a PodDisruptionBudget."
        namespace = re.search(r"evicting pods?/\S+ -n \W*([a-z0-9-]+)", found.evidence)
        budgets = command("oc", "get", "pdb", *(["-n", namespace[1]] if namespace else ["-A"]))
        fix = f"Relax the budget, or delete the pod that the evidence names. See the budgets with: {budgets}"
    return replace(found, message=f"{found.message} {cause}", remedy=Remedy(fix))


def node_advice(view: View, target: Target) -> Iterator[Finding]:
    """Warnings about a node whose GPUs work."""
    if is_held(target.node):
        yield finding(
            Code.DRIVER_HELD, "A driver change was stopped before it reached these nodes.", target.ref, fix=RESUME
        )
    for request in pending_requests(view, target.name)[:1]:
        message = "A node's serving certificate is not approved, so oc logs and oc exec may fail for its pods."
        yield finding(
            Code.CSR_PENDING, message, target.ref, evidence=f"{name_of(request)} is Pending", state=State.WARNING
        )
    for pool in _pools_of(view, target):
        if said := _degraded(pool):
            message = f"MachineConfigPool {name_of(pool)} is degraded, so these nodes get no updates."
            yield finding(
                Code.POOL_DEGRADED, message, ref("MachineConfigPool", pool), evidence=said, state=State.WARNING
            )
