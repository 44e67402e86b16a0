"""Carrying out a plan's steps: first as a dry run, then for real, safely beside another run of the same command."""

from functools import partial
from itertools import groupby

from gpunodes.adapters.kube.client import Cluster
from gpunodes.adapters.kube.session import ApiError
from gpunodes.adapters.threads import parallel
from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.machines import Machine, MachineSet
from gpunodes.cluster.marks import PROFILE
from gpunodes.cluster.olm import APPROVAL
from gpunodes.cluster.surges import SURGE
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import Failure
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, annotations_of, controller_of, dig, dig_list, ensure, is_deleting, namespace_of
from gpunodes.plan.compare import clashes, declared, merge_patch, missing_from
from gpunodes.plan.sets.in_place import Edit, is_in_place
from gpunodes.plan.steps import Plan, Step

_CONFLICT_TRIES = 8
_ONE_FOR_EACH_NODE = (queries.MACHINE, queries.NODE)


class Overtaken(Failure):
    """Someone else has changed what a step was to change. Nothing of that step was written."""


def side_by_side(steps: list[Step]) -> list[list[Step]]:
    """The steps in groups that keep their order. Neighbours that do the same to Machines, or to Nodes, share one."""
    groups: list[list[Step]] = []
    for (kind, _), alike in groupby(steps, key=lambda step: (step.kind, step.action)):
        neighbours = list(alike)
        groups += [neighbours] if kind in _ONE_FOR_EACH_NODE else [[step] for step in neighbours]
    return groups


def check_on_server(cluster: Cluster, plan: Plan, skip: list[str], writes: bool) -> None:
    """Adds the dry run's findings to a plan that our own checks, less the skipped ones, let through."""
    plan.overrule(skip)
    if not plan.refused:
        samples = [Step("create", queries.MACHINE_SET, reserve.wanted) for reserve in plan.reserves]
        plan.findings += _dry_run(cluster, plan.steps + samples, writes)
        plan.overrule(skip)


def _dry_run(cluster: Cluster, steps: list[Step], writes: bool) -> list[Finding]:
    """What the server says to each step. It checks permission even where the namespace or CRD is yet to come."""
    # One Machine or Node speaks for all: there may be hundreds.
    distinct = {(step.action, step.kind, "" if step.kind in _ONE_FOR_EACH_NODE else step.ref): step for step in steps}
    results = parallel([partial(_rehearse, cluster, step, writes) for step in distinct.values()])
    return [found for findings in results for found in findings]


def _rehearse(cluster: Cluster, step: Step, writes: bool) -> list[Finding]:
    """One step as a dry run."""
    try:
        if step.action == "delete":
            cluster.delete(step.kind, step.obj, dry_run=True)
            return []
        if step.action == "create":
            stored, warnings = cluster.create(step.kind, step.obj, dry_run=True)
        else:
            patch = APPROVAL if step.action == "approve" else step.patch
            stored, warnings = cluster.patch(step.kind, step.obj, patch, dry_run=True)
    except ApiError as error:
        return _objection(step, error, writes)
    found = [finding(Code.SERVER_WARNING, f"The server warns: {warning}", step.ref) for warning in warnings]
    if step.kind != queries.MACHINE_SET:
        return found
    before, wanted = MachineSet(step.before or {}), MachineSet(step.obj)
    if step.action == "change" and before.vm != wanted.vm:
        stored = _as_if_new(cluster, wanted) or stored
    return found + _dropped(step, stored)


def _objection(step: Step, error: ApiError, writes: bool) -> list[Finding]:
    """What a failed dry run means. Only a preview goes on without the server's opinion."""
    if error.status in (404, 409):  # its namespace or CRD is yet to come, or another run has made it
        return []
    if step.is_optional:  # the write itself will say so
        return []
    if not error.is_rbac and not error.transient:
        message = f"The server refuses to {step.action} {step.ref}."
        return [finding(Code.SERVER_REFUSED, message, step.ref, evidence=str(error))]
    if writes:
        raise error
    return [finding(Code.SERVER_WARNING, "The plan could not be tried on the server.", step.ref, evidence=str(error))]


def _as_if_new(cluster: Cluster, machine_set: MachineSet) -> Obj | None:
    """Admission drops unknown fields on a create alone. After an update they stay in the set, and reach no VM."""
    fresh = declared(machine_set)
    fresh["metadata"] = {"generateName": "gpunodes-dry-run-", "namespace": namespace_of(machine_set)}
    try:
        return cluster.create(queries.MACHINE_SET, fresh, dry_run=True)[0]
    except ApiError:
        return None  # the warnings of the update itself still name the fields


def _dropped(step: Step, stored: Obj) -> list[Finding]:
    sent = step.obj["spec"]
    asked = set(missing_from(dig(step.before, "spec"), sent))
    found = []
    for path in missing_from(stored.get("spec"), sent):
        field = path.rpartition("providerSpec.value.")[2]
        spot = field == "provisioningModel"
        message = f"The server would silently drop or change {field}" + (
            ", and the VMs would cost full price." if spot else "."
        )
        # An inherited field that this release does not know has no effect on the source either.
        dropped = finding(Code.FIELD_DROPPED, message, step.ref, fix="Use --preemptible." if spot else "")
        found.append(dropped if path in asked or spot else dropped.as_warning())
    return found


def perform(cluster: Cluster, step: Step) -> Obj | None:
    """Returns the object if this call is what created it."""
    if step.action == "delete":
        if not _has_recovered(cluster, step):
            cluster.delete(step.kind, step.obj)
    elif step.action == "create":
        return _create(cluster, step)
    else:
        _change(cluster, step)
    return None


def _has_recovered(cluster: Cluster, step: Step) -> bool:
    """Whether a Machine that was to be retried has got a VM since the plan was made. The provider retries too."""
    planned = Machine(step.obj)
    if step.kind != queries.MACHINE or not controller_of(planned) or planned.phase == "Failed":
        return False
    if planned.has_vm:  # the plan knew of it, and has had the guard look at its node
        return False
    fresh = Machine(cluster.get(step.kind, step.obj) or {})
    return fresh.has_vm or (fresh.was_granted and not planned.was_granted)


def _create(cluster: Cluster, step: Step) -> Obj | None:
    try:
        return cluster.create(step.kind, step.obj)[0]
    except ApiError as error:
        existing = cluster.get(step.kind, step.obj) if error.status == 409 else None
        if not existing:
            raise
        resent = error.after_lost_reply
    # Our own earlier attempt, whose reply was lost, or another run of the same command.
    if step.kind == queries.MACHINE_SET and not _is_same_set(MachineSet(existing), MachineSet(step.obj)):
        message = f"Someone else has just created a different {step.ref}. Run the command again to see how they differ."
        raise Failure(message)
    return existing if resent else None


def _is_same_set(existing: MachineSet, wanted: MachineSet) -> bool:
    if is_deleting(existing) or annotations_of(existing).get(PROFILE) != annotations_of(wanted).get(PROFILE):
        return False
    # Any other field that it has and we lack may be one of admission's defaults.
    for key in ("preemptible", "provisioningModel"):
        if existing.provider_spec.get(key) and not wanted.provider_spec.get(key):
            return False
    return not any(missing_from(existing["spec"], wanted["spec"]))


def _change(cluster: Cluster, step: Step) -> None:
    """Patches the object as it is now. Controllers write its status all the time, so a conflict is tried again."""
    for attempt in range(_CONFLICT_TRIES):
        fresh = cluster.get(step.kind, step.obj)
        if not fresh and step.kind in _ONE_FOR_EACH_NODE:
            return
        if not fresh or not _still_applies(step, fresh):
            raise Overtaken(f"{step.ref} has changed since the plan was made. Run the command again.")
        if is_in_place(step) and Edit.of_step(step).on_node(fresh) == fresh:
            return  # Machine API has copied it from the Machine already
        try:
            cluster.patch(step.kind, step.obj, _patch_for(step, fresh))
            return
        except ApiError as error:
            if error.status != 409 or attempt == _CONFLICT_TRIES - 1:
                raise


def _patch_for(step: Step, fresh: Obj) -> Obj:
    """The step's patch, for this very version of the object."""
    patch = step.patch
    ensure(patch, "metadata")["resourceVersion"] = fresh["metadata"]["resourceVersion"]
    if _edits_taints(step):
        patch["spec"]["taints"] = Edit.of_step(step).on_taints(dig_list(fresh, "spec", "taints"))
    if SURGE in annotations_of(fresh) and "replicas" in patch.get("spec", {}):
        # Whoever sets the size ends a stopped replacement's claim to one of the replicas.
        ensure(patch, "metadata", "annotations").setdefault(SURGE, None)
    return patch


def _edits_taints(step: Step) -> bool:
    """Several controllers write a Node's taints, and a merge patch would replace the whole list."""
    return step.kind == queries.NODE and "taints" in step.patch.get("spec", {})


def _still_applies(step: Step, fresh: Obj) -> bool:
    """Whether it is the same object, with the same owner, and nobody has changed the fields that the step does."""
    if dig(fresh, "metadata", "uid") != dig(step.before, "metadata", "uid"):
        return False
    meanwhile = merge_patch(declared(step.before or {}), declared(fresh))
    if _edits_taints(step):
        meanwhile.get("spec", {}).pop("taints", None)
    return not clashes(meanwhile, step.patch) and gitops_owner(fresh) == gitops_owner(step.before)
