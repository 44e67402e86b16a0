"""The plan of `upgrade`: the operator's route, the driver that it leads to, and the restarts."""

import copy
from dataclasses import dataclass, field, replace

from gpunodes.cluster.drivers import (
    LEGACY_DRIVERS,
    branch_in,
    driver_owners,
    driver_settings,
    is_stock_driver,
    listed_drivers,
    serving_driver,
)
from gpunodes.cluster.installs import GPU, Install, find_install, release_of
from gpunodes.cluster.olm import subscribed_query
from gpunodes.cluster.operands import DRIVER, pod_of
from gpunodes.cluster.pods import is_ready
from gpunodes.cluster.releases import LINES
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.catalogue import Gpu
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, dig_list, dig_text, dotted, first, name_of, ref
from gpunodes.core.remedies import Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.text import command, some
from gpunodes.health.compatibility import future_labels
from gpunodes.health.operators.install import operator_trouble
from gpunodes.plan.operators.channels import (
    dead_end,
    plan_route,
    route_steps,
    running_version,
    shared_plan,
    unfinished_upgrade,
)
from gpunodes.plan.operators.install import with_existing
from gpunodes.plan.operators.packages import Offer, package_query, subscribed_offers
from gpunodes.plan.operators.restarts import with_restarts
from gpunodes.plan.operators.rollout import driver_nodes, is_stale
from gpunodes.plan.operators.stack import assuming, expect_stack
from gpunodes.plan.operators.tuning import pin, unknown_version
from gpunodes.plan.profile import Profile
from gpunodes.plan.steps import Plan, Step
from gpunodes.rules.stack import branch_fit, operator_support

_RUNNING_DRIVER = "nvidia.com/cuda.driver-version.full"


@dataclass
class Upgrade:
    plan: Plan
    settings: list[Step] = field(default_factory=list)  # those of the plan's steps that come before OLM's part
    route: list[Offer] = field(default_factory=list)
    branches: dict[str, str] = field(default_factory=dict)  # the branch that is pinned, by the name of its owner
    way_back: str = ""  # the command that restores today's driver


def plan_upgrade(view: View, options: Profile) -> Upgrade:
    """Plans the channel's newest operator, or the given driver, or both if a channel is named too."""
    expect_stack(view)
    view.expect(queries.NODES, queries.DRIVER_PODS, queries.NVIDIA_DRIVERS, package_query(GPU))
    for query in (queries.SUBSCRIPTIONS, queries.CSVS, queries.POLICIES, queries.MACHINE_SETS):
        view.need(query)
    install = replace(find_install(view, GPU), version=running_version(view))
    route, findings = _route(view, install, options)
    findings += unknown_version(view, options.driver_version)
    upgraded = replace(install, version=route[-1].version) if route else install
    is_new_operator = upgraded.version > install.version

    versions = _versions_to_pin(view, upgraded, options.driver_version)
    pins = _pin_steps(view, versions)
    plan = with_restarts(view, pins, every_node=is_new_operator)
    afterwards = assuming(view, plan.steps)
    plan.notes[:0] = [_operator_line(install, route), *_driver_lines(view, afterwards, upgraded)]
    plan.findings += findings + _unfit(view, afterwards, upgraded) + _obstacles(afterwards, route, versions, options)
    if versions and not options.driver_version:
        plan.notes.append("The driver is pinned first, since the new default has dropped a GPU that this cluster has.")
    if is_new_operator:
        plan.notes.append("The operator's other pods restart on every GPU node at once. Running pods keep their GPUs.")
    if route and dead_end(view, route[0]) is not None:
        plan.notes.append("The InstallPlan that OLM has pending has failed or goes too far, and is discarded.")

    branches = {name: version for name, version in versions.items() if version.isdigit() and is_new_operator}
    upgrade = Upgrade(plan, list(plan.steps), route, branches, _way_back(view, is_resumed=not pins and not route))
    plan.steps += route_steps(view, route)
    return upgrade


def _route(view: View, install: Install, options: Profile) -> tuple[list[Offer], list[Finding]]:
    if options.driver_version and options.channel is None:
        return [], []
    if install.subscription and install.csv:
        return plan_route(view, options.channel)
    if install.present and not install.subscription:
        message = "The GPU Operator has no Subscription, so gpunodes cannot upgrade it."
        fix = "Upgrade it the way it was installed. To change the driver alone, give only --driver-version."
        return [], [finding(Code.NOT_OURS, message, fix=fix)]
    return [], []


def _obstacles(afterwards: View, route: list[Offer], versions: dict[str, str], options: Profile) -> list[Finding]:
    """What would keep the operator from following. On a route, OLM's trouble may be what a rerun is to mend."""
    if route:
        return list(filter(None, [shared_plan(afterwards, route[0])]))
    trouble = operator_trouble(afterwards, installing=False)
    if trouble and (trouble.is_fatal or not find_install(afterwards, GPU).csv):
        return [trouble]
    if options.driver_version and not versions:
        message = "The GPU Operator runs no driver here, so there is none to change."
        return [finding(Code.POLICY_ERROR, message, fix="Change the driver where the nodes get it from.")]
    return unfinished_upgrade(afterwards)


def _gpus(view: View) -> dict[str, list[tuple[Gpu, str]]]:
    """The GPUs of the cluster's sets and nodes, each with what has it, by the name of their driver's owner."""
    users = []
    for machine_set in with_existing(view, []):
        gpu = view.catalogue.hardware(machine_set.provider_spec).gpu
        users.append((gpu, future_labels(view, machine_set), ref("MachineSet", machine_set)))
    by_model = {gpu.model: gpu for gpu in view.catalogue.gpus.values()}
    for target in driver_nodes(view):
        words = target.labels.get("nvidia.com/gpu.product", "").split("-")
        users.append((next((by_model[word] for word in words if word in by_model), None), target.labels, target.ref))
    gpus: dict[str, list[tuple[Gpu, str]]] = {}
    for gpu, labels, subject in users:
        if gpu:
            gpus.setdefault(name_of(serving_driver(view, labels)), []).append((gpu, subject))
    return gpus


def _stock_owners(view: View) -> list[Obj]:
    return [owner for _, owner in driver_owners(view) if is_stock_driver(driver_settings(owner))]


def _pinned_by_option(view: View) -> list[str]:
    """The owners that --driver-version reaches. Beside NVIDIA's own, a pool's own image has versions of its own."""
    return list(map(name_of, _stock_owners(view) or [owner for _, owner in driver_owners(view)]))


def _nodes_served_by(view: View, owners: list[str]) -> list[Target]:
    return [target for target in driver_nodes(view) if name_of(serving_driver(view, target.labels)) in owners]


def _versions_to_pin(view: View, upgraded: Install, asked: str | None) -> dict[str, str]:
    """By owner: the version that was asked for, or else the last branch for a GPU that the new default has dropped."""
    if asked:
        return dict.fromkeys(_pinned_by_option(view), asked)
    gpus, versions = _gpus(view), {}
    for owner in _stock_owners(view):
        settings = driver_settings(owner)
        limits = [gpu.last_driver for gpu, _ in gpus.get(name_of(owner), []) if gpu.last_driver in LEGACY_DRIVERS]
        last = min(filter(None, limits), default=None)
        if last and not settings.get("version") and (branch_in(upgraded, settings) or 0) > last:
            versions[name_of(owner)] = str(last)
    return versions


def listed_pins(view: View, branches: dict[str, str]) -> list[Step]:
    """The changes to a new operator's own build of each pinned branch. One that it does not list stays as it is."""
    listed = listed_drivers(find_install(view, GPU))
    return _pin_steps(view, {owner: branch for owner, branch in branches.items() if int(branch) in listed})


def _pin_steps(view: View, versions: dict[str, str]) -> list[Step]:
    """The changes that pin each named owner's driver. A branch becomes the digest that the installed CSV lists."""
    steps = []
    for kind, owner in driver_owners(view):
        wanted = copy.deepcopy(owner)
        if name_of(owner) in versions:
            pin(driver_settings(wanted), find_install(view, GPU), versions[name_of(owner)])
        if wanted != owner:
            steps.append(Step("change", kind, wanted, owner))
    return steps


def _final_branch(view: View, upgraded: Install, settings: Obj) -> int | None:
    """A digest is known by the CSV that is there now, and the default by the operator that is to come."""
    return branch_in(find_install(view, GPU) if settings.get("version") else upgraded, settings)


def _unfit(view: View, afterwards: View, upgraded: Install) -> list[Finding]:
    """The GPUs that a changed driver would not drive."""
    before = {name_of(owner): driver_settings(owner) for _, owner in driver_owners(view)}
    gpus, found = _gpus(view), []
    remedy = Remedy("Choose a --driver-version that suits every GPU in the cluster.")
    for _, owner in driver_owners(afterwards):
        settings = driver_settings(owner)
        branch = _final_branch(view, upgraded, settings)
        if branch == branch_in(find_install(view, GPU), before.get(name_of(owner), {})):
            continue
        for gpu, subject in gpus.get(name_of(owner), []):
            found += [replace(unfit, objects=(subject,), remedy=remedy) for unfit in branch_fit(gpu, settings, branch)]
    return found


def _operator_line(install: Install, route: list[Offer]) -> str:
    running = dotted(install.version) or "unknown"
    if not route:
        return f"GPU Operator: {running}, unchanged"
    stops = [f"{dotted(stop.version)} (channel {stop.channel})" for stop in route]
    return f"GPU Operator: {' -> '.join([running, *stops])}"


def _driver_lines(view: View, afterwards: View, upgraded: Install) -> list[str]:
    """For each owner, what its nodes run now and what they will."""
    owners, lines = [owner for _, owner in driver_owners(afterwards)], []
    for owner in owners:
        nodes = _nodes_served_by(view, [name_of(owner)])
        running = sorted({target.labels[_RUNNING_DRIVER] for target in nodes if _RUNNING_DRIVER in target.labels})
        settings = driver_settings(owner)
        version, branch = dig_text(settings, "version"), _final_branch(view, upgraded, settings)
        if not version:
            or_newer = " or newer" if upgraded.version[:2] > max(LINES) else ""
            wanted = f"branch {branch or 'unknown'}{or_newer}, the operator's default"
        else:
            wanted = f"branch {branch}, pinned by digest" if branch and ":" in version else f"{version}, pinned"
        title = f"Driver of {name_of(owner)}" if len(owners) > 1 else "Driver"
        lines.append(f"{title}: {some(running) or 'none running'} -> {wanted}")
    return lines


def _way_back(view: View, is_resumed: bool) -> str:
    """The command that puts today's driver back. Halfway through a rollout, that is the one on an outdated node."""
    nodes = _nodes_served_by(view, _pinned_by_option(view))
    pods = [pod for target in nodes if (pod := pod_of(view, DRIVER, target))]
    old = [pod for pod in pods if is_stale(view, pod)] or ([] if is_resumed else pods)
    if not old:
        return ""
    image = dig_text(first(dig_list(max(old, key=is_ready), "spec", "containers")), "image")
    # The operator has added the node's kernel or OS to a tag.
    version = image.partition("@")[2] or image.rpartition(":")[2].partition("-")[0]
    return command("gpunodes", "upgrade", "--driver-version", version, "--wait-for-jobs", "1h")


def newer_channel(view: View) -> str:
    """The channel of the next release line, if the catalog has one that supports this cluster."""
    install = find_install(view, GPU)
    if not install.subscription or view.listing(subscribed_query(install.subscription)).problem:
        return ""
    offers = subscribed_offers(view, install)[0].values()
    newer = [
        offer
        for offer in offers
        if offer.version[:2] > install.version[:2] and not operator_support(offer.version, release_of(view))
    ]
    return min(newer, key=lambda offer: (offer.version, offer.channel == "stable")).channel if newer else ""
