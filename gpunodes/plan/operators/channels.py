"""Upgrading the GPU Operator through OLM, one release line at a time. OLM itself would jump any distance."""

import copy
from dataclasses import replace

from gpunodes.cluster.installs import GPU, find_install, own_csvs, release_of
from gpunodes.cluster.olm import UPGRADE_TO, awaits_approval, pending_version, subscribed_plan
from gpunodes.cluster.releases import LINES
from gpunodes.cluster.upgrades import is_held
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    Version,
    annotations_of,
    condition,
    dig,
    dig_list,
    dig_text,
    dotted,
    ensure,
    holds,
    name_of,
    namespace_of,
    ref,
    version_in,
)
from gpunodes.core.remedies import Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import command, some, suggestion
from gpunodes.health.operators.olm import plan_failure
from gpunodes.plan.operators.packages import Offer, subscribed_offers
from gpunodes.plan.operators.prerequisites import approving
from gpunodes.plan.steps import Step
from gpunodes.rules.stack import operator_support

_AGAIN = "then run the command again."


def running_version(view: View) -> Version:
    """The version that OLM is upgrading from. Its CSV stays until the new one has succeeded."""
    versions = [version_in(name_of(csv)) for csv in own_csvs(view, GPU)]
    return min(versions, default=find_install(view, GPU).version)


def plan_route(view: View, channel: str | None) -> tuple[list[Offer], list[Finding]]:
    """The offers to install in turn, up to the head of the channel; and what speaks against that."""
    install, running = find_install(view, GPU), running_version(view)
    offers, own_channel, trouble = subscribed_offers(view, install)
    if trouble:
        return [], [trouble]
    waiting = _waiting_version(view)
    offers = {name: _or_newer_patch(offer, waiting) for name, offer in offers.items()}
    unfinished = annotations_of(install.subscription).get(UPGRADE_TO)
    wanted = (unfinished or own_channel) if channel is None else channel
    if wanted not in offers:
        message = f"The GPU Operator has no channel {wanted}.{suggestion(wanted, offers)}"
        return [], [finding(Code.PACKAGE_MISSING, message, fix=f"Use --channel with one of: {some(offers, 20)}")]
    target = offers[wanted]
    if target.version <= running and wanted == own_channel and not unfinished:
        return [], []
    if target.version < running:
        return [], [_no_downgrade(running, target, offers)]
    stops, findings = _stops_between(running, target, offers)
    unsupported = operator_support(target.version, release_of(view)) if target.version > running else None
    route = [*stops, target]
    if () < waiting < route[0].version:  # OLM offers nothing else until that is installed
        route.insert(0, _at_version(route[0], waiting))
    return route, findings + ([unsupported] if unsupported else [])


def _or_newer_patch(offer: Offer, waiting: Version) -> Offer:
    """The package server can be behind the catalog from which OLM has made its plan."""
    return _at_version(offer, waiting) if waiting[:2] == offer.version[:2] and waiting > offer.version else offer


def _at_version(offer: Offer, version: Version) -> Offer:
    return replace(offer, version=version, csv=offer.csv.replace(dotted(offer.version), dotted(version)))


def _no_downgrade(running: Version, target: Offer, offers: dict[str, Offer]) -> Finding:
    message = f"Channel {target.channel} has {dotted(target.version)}, and OLM cannot go back from {dotted(running)}."
    newer = [name for name, offer in offers.items() if offer.version >= running]
    fix = f"Use --channel with one of: {some(newer, 20)}" if newer else "Mirror a newer catalog."
    return finding(Code.OPERATOR_VERSION, message, fix=fix)


def _stops_between(running: Version, target: Offer, offers: dict[str, Offer]) -> tuple[list[Offer], list[Finding]]:
    """The head of each line on the way. NVIDIA supports an upgrade only within a line, or to the next one."""
    # `stable` may move on to another line at any time, so a line's own channel comes last, and wins.
    ranked = sorted(offers.values(), key=lambda offer: (offer.channel != "stable", offer.version))
    by_line = {offer.version[:2]: offer for offer in ranked}
    between = [line for line in sorted({*LINES, *by_line}) if running[:2] < line < target.version[:2]]
    stops = [by_line[line] for line in between if line in by_line]
    lacking = [f"v{dotted(line)}" for line in between if line not in by_line]
    if not lacking:
        return stops, []
    message = f"NVIDIA supports no upgrade that skips a line, and catalog {target.catalog} lacks {some(lacking, 8)}."
    fix = f"Mirror those channels too, or jump with --skip-check {Code.OPERATOR_VERSION}."
    return stops, [finding(Code.OPERATOR_VERSION, message, fix=fix)]


def unfinished_upgrade(view: View) -> list[Finding]:
    """Refuses to lift any hold while OLM, needing no approval, goes on with an `upgrade` that was stopped."""
    install = find_install(view, GPU)
    if not install.subscription or dig(install.subscription, "spec", "installPlanApproval") == "Manual":
        return []
    if not any(map(is_held, view.need(queries.NODES))):
        return []
    offers, channel, _ = subscribed_offers(view, install)
    is_behind = channel in offers and offers[channel].version > running_version(view)
    if not is_behind and UPGRADE_TO not in annotations_of(install.subscription):
        return []
    return [finding(Code.UPGRADE_PENDING, "An upgrade of the GPU Operator is not finished.", state=State.FATAL)]


def subscribe(subscription: Obj, stop: Offer, destination: str) -> Step:
    """Turns the Subscription to the stop's channel. Short of the destination, it is marked so that a rerun goes on."""
    wanted = copy.deepcopy(subscription)
    if stop.channel != (wanted["spec"].get("channel") or stop.default_channel):
        wanted["spec"]["channel"] = stop.channel
    if stop.channel == destination:
        annotations_of(wanted).pop(UPGRADE_TO, None)
    else:
        ensure(wanted, "metadata", "annotations")[UPGRADE_TO] = destination
    return Step("change", queries.SUBSCRIPTION, wanted, subscription)


def route_steps(view: View, route: list[Offer]) -> list[Step]:
    """The route as it is shown and rehearsed. Its InstallPlans do not exist yet."""
    subscription, steps = find_install(view, GPU).subscription or {}, []
    for stop in route:
        step = subscribe(subscription, stop, route[-1].channel)
        if step.patch:
            steps.append(step)
        subscription = step.obj
        if stop.version > running_version(view) and dig(subscription, "spec", "installPlanApproval") == "Manual":
            metadata = {"name": f"for-{stop.csv}", "namespace": namespace_of(subscription)}
            placeholder = {"metadata": metadata, "spec": {"clusterServiceVersionNames": [stop.csv]}}
            steps.append(Step("approve", queries.INSTALL_PLAN, placeholder))
    return steps


def dead_end(view: View, stop: Offer) -> list[Step] | None:
    """The deletions that clear away a pending upgrade which has failed or goes too far. None if there is no such one.

    OLM looks at no other channel or version while one is pending.
    """
    install = find_install(view, GPU)
    view.need(queries.install_plans_in(install.namespace))
    pending, plan = pending_version(install, running_version(view)), subscribed_plan(view, install.subscription)
    has_failed = dig(plan, "status", "phase") == "Failed"
    goes_too_far = pending[:2] > stop.version[:2] and not dig(plan, "spec", "approved")
    if not pending or (plan and not has_failed and not goes_too_far):
        return None
    half_made = [csv for csv in own_csvs(view, GPU) if version_in(name_of(csv)) == pending]
    if half_made and not has_failed:
        return None
    steps = [Step("delete", queries.CSV, csv, csv) for csv in half_made]
    return steps + ([Step("delete", queries.INSTALL_PLAN, plan, plan)] if plan else [])


def nothing_pending(view: View) -> Obj:
    """The patch of the Subscription's status that makes OLM resolve it afresh."""
    running = name_of(min(own_csvs(view, GPU), key=lambda csv: version_in(name_of(csv)), default=None))
    reset = {"state": "AtLatestKnown", "currentCSV": running, "installedCSV": running}
    return {"status": reset | {"installPlanRef": None, "installplan": None}}


def has_arrived(view: View, stop: Offer) -> bool:
    """Whether the stop's version, or a later one, is the only one there and works."""
    install = find_install(view, GPU)
    return len(own_csvs(view, GPU)) == 1 and install.succeeded and install.version >= stop.version


def approval(view: View, stop: Offer) -> Step | None:
    """The step that approves the plan on the way to the stop, once OLM has finished writing it."""
    plan = _plan_towards(view, stop)
    return approving(plan) if plan else None


def _waiting_version(view: View) -> Version:
    """The version whose InstallPlan waits for approval; empty if none does, or while another is being installed."""
    install = find_install(view, GPU)
    if len(own_csvs(view, GPU)) == 1 and awaits_approval(subscribed_plan(view, install.subscription)):
        return pending_version(install, install.version)
    return ()


def _plan_towards(view: View, stop: Offer) -> Obj | None:
    """The InstallPlan that waits for approval, if it goes no further than the stop."""
    is_on_the_way = () < _waiting_version(view) <= stop.version
    return subscribed_plan(view, find_install(view, GPU).subscription) if is_on_the_way else None


def _passengers(view: View, plan: Obj) -> list[str]:
    """What else the plan would install: it covers every Subscription in its namespace."""
    there = {name_of(csv) for csv in view.peek(queries.CSVS) if namespace_of(csv) == namespace_of(plan)}
    names = dig_list(plan, "spec", "clusterServiceVersionNames")
    return [name for name in names if not GPU.owns(name) and name not in there]


def shared_plan(view: View, stop: Offer) -> Finding | None:
    """Refuses to approve another operator's upgrade along with ours."""
    plan = _plan_towards(view, stop)
    passengers = _passengers(view, plan) if plan else []
    if not plan or not passengers:
        return None
    message = f"The InstallPlan for {stop.csv} would also install {some(passengers)}."
    fix = f"To take them too, add --skip-check {Code.INSTALLPLAN_APPROVAL}."
    return finding(Code.INSTALLPLAN_APPROVAL, message, ref("InstallPlan", plan), fix=fix)


def arrival_trouble(view: View, stop: Offer) -> Finding:
    """Why OLM has not got to the stop yet."""
    install = find_install(view, GPU)
    subscription, plan = install.subscription or {}, subscribed_plan(view, install.subscription)
    subject = ref("Subscription", subscription)
    if failure := plan_failure(install, plan):
        return replace(failure, remedy=Remedy(f"Correct what the evidence names, {_AGAIN}"))
    if (waiting := _waiting_version(view)) > stop.version:
        message = f"OLM now offers {dotted(waiting)}, which the plan did not show."
        return finding(Code.UPGRADE_PENDING, message, subject, state=State.FATAL)
    newest = max(own_csvs(view, GPU), key=lambda csv: version_in(name_of(csv)), default={})
    if dig(newest, "status", "phase") == "Failed":  # OLM retries most of these
        message, said = f"{name_of(newest)} has failed.", dig_text(newest, "status", "message")
        return finding(Code.CSV_FAILED, message, ref("ClusterServiceVersion", newest), evidence=said)
    unpack = condition(subscription, "BundleUnpackFailed")
    # OLM files a failed write of the InstallPlan under the same condition, and then tries again.
    is_unpacked = pending_version(install, running_version(view)) or unpack.get("reason") == "EnsureInstallPlanFailed"
    if holds(subscription, "BundleUnpackFailed") and not is_unpacked:
        delete = command(
            *("oc", "delete", "jobs", "-n", stop.catalog_namespace),
            *("-l", "operatorframework.io/bundle-unpack-ref", "--field-selector", "status.successful=0"),
        )
        message, fix = f"OLM could not unpack {stop.csv}.", f"Make its image pullable, run {delete}, {_AGAIN}"
        # The condition outlives its cause, so it does not end the wait.
        said = dig_text(unpack, "message")
        return finding(Code.BUNDLE_UNPACK_FAILED, message, subject, evidence=said, fix=fix, state=State.ERROR)
    unresolved = condition(subscription, "ResolutionFailed") if holds(subscription, "ResolutionFailed") else {}
    message, said = f"Waiting for OLM to install {stop.csv}.", dig_text(unresolved, "message")
    return finding(Code.STARTING, message, subject, evidence=said, stage=Stage.OPERATOR)
