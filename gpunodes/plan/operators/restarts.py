"""Which drivers a plan restarts, and what has to be so before it does."""

import copy
from dataclasses import replace

from gpunodes.cluster.drivers import driver_settings, serving_driver, uses_nvidia_drivers
from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.installs import GPU, find_install
from gpunodes.cluster.releases import NVIDIA_DRIVERS_HAVE_POLICIES
from gpunodes.cluster.targets import Target
from gpunodes.cluster.upgrades import (
    AUTO_UPGRADE,
    UPGRADE_SKIP,
    has_upgrade_controller,
    is_automatic,
    is_held_by_others,
    upgrade_policy_owner,
)
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, annotations_of, dig, dig_map, ensure, ref
from gpunodes.core.queries import Kind
from gpunodes.core.snapshot import View
from gpunodes.core.text import some
from gpunodes.health.operators.upgrade import RESUME
from gpunodes.plan.jobs import in_the_way
from gpunodes.plan.operators.rollout import driver_nodes, require_driver_state, unfinished_nodes
from gpunodes.plan.steps import Plan, Step


def with_restarts(view: View, steps: list[Step], every_node: bool = False) -> Plan:
    """A plan of the steps, with the driver restarts that they cause and those that an earlier run left."""
    if any(map(restarts_all_at_once, steps)):
        return _all_at_once(view, steps)
    names = set(unfinished_nodes(view)).union(*(restarted_by(view, step) for step in steps))
    affected = [target for target in driver_nodes(view) if every_node or target.name in names]
    ours = [target for target in affected if not is_held_by_others(target)]
    nodes = sorted(target.name for target in ours)
    findings = [_held_by_others(target) for target in affected if is_held_by_others(target)]
    if not nodes:
        return Plan(steps=_switched(steps, _turned_on_by_us(view), on=False), findings=findings)
    require_driver_state(view)
    plan = Plan(steps=steps, findings=findings + in_the_way(view, nodes, gpus_only=True), restarts=nodes)
    plan.notes.append(f"Drivers to restart, each on a cordoned node with no GPU pod, in turn: {some(nodes, 8)}")
    if owners := _to_turn_on(view, ours):
        plan.steps = _switched(steps, owners, on=True)
        plan.notes.append("autoUpgrade is turned on once every GPU node is held, and off again after the last one.")
    return plan


def nodes_to_hold(view: View, plan: Plan) -> list[Target]:
    """The nodes to hold before the plan is written. Some may have joined while it was being read."""
    if any(map(_changes_drivers, plan.steps)) or (plan.steps and plan.restarts):
        return driver_nodes(view)
    # With nothing to write, this is the rest of a rollout, and the nodes that it has done are left alone.
    restarts = set(plan.restarts)
    return [target for target in driver_nodes(view) if target.name in restarts] if restarts else []


def _changes_drivers(step: Step) -> bool:
    """Whether the step leads to another driver pod: by its settings, or by an operator of another version."""
    if step.kind == queries.INSTALL_PLAN:
        return step.action == "approve" and not step.after  # a first install has no driver to lose
    if step.kind == queries.SUBSCRIPTION:
        return step.action == "change" and dig(step.obj, "spec", "installPlanApproval") != "Manual"
    if step.action != "change" or step.kind not in (queries.CLUSTER_POLICY, queries.NVIDIA_DRIVER):
        return False
    changed = dig_map(step.patch, "spec")
    settings = changed if step.kind == queries.NVIDIA_DRIVER else dig_map(changed, "driver")
    return "daemonsets" in changed or bool(settings.keys() - {"upgradePolicy"})


def restarts_all_at_once(step: Step) -> bool:
    """Whether the step turns precompiled drivers on or off. The operator then deletes every driver pod, held or not."""
    if not _changes_drivers(step):
        return False
    before, after = (bool(driver_settings(obj).get("usePrecompiled")) for obj in (step.before, step.obj))
    return before != after


def _all_at_once(view: View, steps: list[Step]) -> Plan:
    nodes = sorted(target.name for target in driver_nodes(view))
    require_driver_state(view)
    plan = Plan(steps=steps, findings=in_the_way(view, nodes, gpus_only=True), restarts=nodes)
    if nodes:
        plan.notes.append(
            "The operator replaces all drivers together when precompiled ones are turned on or off. "
            f"These nodes are cordoned, and must all be free of GPU pods first: {some(nodes, 8)}"
        )
    return plan


def restarted_by(view: View, step: Step) -> list[str]:
    """The nodes whose driver this step restarts. A new NVIDIADriver has none yet."""
    if not _changes_drivers(step):
        return []
    owner = ref("", step.obj)
    served = (target for target in driver_nodes(view) if ref("", serving_driver(view, target.labels) or {}) == owner)
    return [target.name for target in served]


def _held_by_others(target: Target) -> Finding:
    message = f"Someone has labelled these nodes {UPGRADE_SKIP}, so they keep their old driver."
    return finding(Code.DRIVER_HELD, message, target.ref, fix=f"To change it, remove the label, then: {RESUME}")


def _to_turn_on(view: View, targets: list[Target]) -> list[tuple[Kind, Obj]]:
    """The objects whose autoUpgrade is off for these nodes. While it is, a driver pod that is remade evicts jobs."""
    if not has_upgrade_controller(view):
        return []
    owners = {}
    for target in targets:
        kind, owner = upgrade_policy_owner(view, target.labels)
        if owner and not is_automatic(view, target.labels) and not gitops_owner(owner):
            owners[ref(kind.name, owner)] = (kind, owner)
    return list(owners.values())


def _turned_on_by_us(view: View) -> list[tuple[Kind, Obj]]:
    """The objects whose autoUpgrade is to go off again. The ClusterPolicy comes last, as its mark speaks for others."""
    policies = [obj for obj in view.need(queries.POLICIES) if AUTO_UPGRADE in annotations_of(obj)]
    # A rollout to 26.7 hands the ClusterPolicy's setting to the NVIDIADrivers, where it is on by default.
    is_handed_on = bool(policies) and find_install(view, GPU).version >= NVIDIA_DRIVERS_HAVE_POLICIES
    drivers = [
        obj
        for obj in (view.need(queries.NVIDIA_DRIVERS) if uses_nvidia_drivers(view) else [])
        if AUTO_UPGRADE in annotations_of(obj)
        or (is_handed_on and not dig(obj, "spec", "upgradePolicy") and not gitops_owner(obj))
    ]
    return [(queries.NVIDIA_DRIVER, obj) for obj in drivers] + [(queries.CLUSTER_POLICY, obj) for obj in policies]


def auto_upgrade_resets(view: View) -> list[Step]:
    """The steps that turn autoUpgrade off again after a rollout, so that nobody's later change evicts a job."""
    return _switched([], _turned_on_by_us(view), on=False)


def _switched(steps: list[Step], owners: list[tuple[Kind, Obj]], on: bool) -> list[Step]:
    """The steps, with autoUpgrade set in each owner: in the step that changes it anyway, or else in a new one."""
    by_ref = {step.ref: step for step in steps}
    for kind, owner in owners:
        step = by_ref.get(ref(kind.name, owner)) or Step("change", kind, owner, owner)
        wanted = copy.deepcopy(step.obj)
        settings = ensure(wanted, "spec", "driver") if kind == queries.CLUSTER_POLICY else wanted["spec"]
        ensure(settings, "upgradePolicy")["autoUpgrade"] = on
        if on:
            ensure(wanted, "metadata", "annotations")[AUTO_UPGRADE] = "for-rollout"
        else:
            annotations_of(wanted).pop(AUTO_UPGRADE, None)
        by_ref[step.ref] = replace(step, obj=wanted)
    return list(by_ref.values())
