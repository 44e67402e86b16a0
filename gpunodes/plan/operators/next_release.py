"""`upgrade --check`: whether the GPUs will survive an upgrade of OpenShift. Nothing in the cluster blocks one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from gpunodes.cluster.drivers import branch_in, driver_owners, driver_settings, is_stock_driver, listed_drivers
from gpunodes.cluster.gpus import allocatable
from gpunodes.cluster.installs import GPU, NFD, find_install, release_of, require_readable
from gpunodes.cluster.pods import forbids_eviction
from gpunodes.cluster.releases import LINES, NEWEST_RELEASE, NFD_KNOWS_ITS_IMAGE, line_of, os_tag
from gpunodes.cluster.upgrades import is_held, is_upgrading
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import BadInput, CannotTell
from gpunodes.core.findings import Finding, finding, grouped
from gpunodes.core.objects import (
    Obj,
    Version,
    dig_list,
    dig_text,
    dotted,
    first,
    name_of,
    namespace_of,
    ref,
    version_in,
)
from gpunodes.core.queries import Kind
from gpunodes.core.remedies import MergePatch, Remedy
from gpunodes.core.snapshot import Unreadable, View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import command, some
from gpunodes.health.operators.install import expect_operators, operator_trouble
from gpunodes.health.operators.upgrade import RESUME
from gpunodes.health.report import Report, could_not_read
from gpunodes.plan.jobs import jobs_on, pods_on, spell_jobs
from gpunodes.plan.operators.rollout import gpu_nodes
from gpunodes.rules.stack import broken_release, operator_support


@dataclass
class Outlook:
    """What an upgrade from one release to another would mean for the GPUs."""

    current: Version
    target: Version
    why: str  # how the target was chosen
    findings: list[Finding] = field(default_factory=list)  # the blockers first, in the order to clear them
    not_checked: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return Report(findings=self.findings).exit_code


def check_release(view: View, asked: Version, skipped: list[str]) -> Outlook:
    """Judges the upgrade to the release that was asked for, or else to the next one."""
    expect_operators(view)
    view.expect(queries.NODES, queries.BUDGETS, queries.NVIDIA_DRIVERS)
    cluster_version, current = first(view.need(queries.CLUSTER_VERSIONS)), release_of(view)
    if not current:
        raise CannotTell("This cluster has no ClusterVersion, so there is no OpenShift upgrade to check.")
    if asked and asked < current[: len(asked)]:
        raise BadInput(f"--openshift {dotted(asked)} is older than this cluster's {dotted(current)}.")
    outlook = Outlook(current, *((asked, "as asked") if asked else _next_release(cluster_version, current)))
    findings = []
    for title, check in _CHECKS:
        try:
            findings += grouped(check(view, outlook))
        except Unreadable as error:
            if (unread := could_not_read(error)) not in findings:
                findings.append(unread)
            outlook.not_checked.append(f"{title}: {error.query} could not be read")
    findings = [found.as_warning() if found.code in skipped else found for found in findings]
    outlook.findings = sorted(findings, key=lambda found: (not found.is_error, found.code is Code.COULD_NOT_READ))
    outlook.not_checked.append(
        "whether the driver compiles for the new kernel: its Driver Toolkit comes with the upgrade"
    )
    return outlook


def _next_release(cluster_version: Obj, current: Version) -> tuple[Version, str]:
    def newest(releases: list[Obj]) -> Version:
        return max((version_in(dig_text(release, "version")) for release in releases), default=())

    status = cluster_version.get("status", {})
    conditional = [update.get("release") for update in dig_list(status, "conditionalUpdates")]
    candidates = [
        (newest([status.get("desired")]), "the upgrade under way"),
        (newest(dig_list(status, "availableUpdates")), "the newest that is offered"),
        (newest(conditional), "the newest that is offered with known risks"),
    ]
    next_minor = ((current[0], current[1] + 1), "the next minor release, as none is offered")
    return next((candidate for candidate in candidates if candidate[0] > current), next_minor)


def _cannot_tell(message: str, fix: str) -> Finding:
    return finding(Code.COULD_NOT_READ, f"Could not tell: {message}", fix=fix, stage=Stage.OPERATOR, state=State.FATAL)


def _release(view: View, outlook: Outlook) -> Iterator[Finding]:
    if broken := broken_release(outlook.target):
        yield replace(broken, remedy=Remedy("Choose 4.18.24 or later."))
    elif len(outlook.target) < 3:
        outlook.not_checked.append("known bad patch releases: name one, as in --openshift 4.18.24")


def _todays_state(view: View, outlook: Outlook) -> Iterator[Finding]:
    """What is broken or half done already. Every node reboots, and then needs the operator."""
    require_readable(view, GPU)
    trouble = operator_trouble(view, installing=False)
    if trouble and trouble.is_error and (find_install(view, GPU).present or gpu_nodes(view)):
        yield trouble
    for target in gpu_nodes(view):
        if is_held(target.node) or is_upgrading(target):
            message = "A driver change is not finished. The upgrade would give it to every node, with no way back."
            yield finding(Code.DRIVER_HELD, message, target.ref, fix=RESUME, state=State.ERROR)


def _supported_range(view: View, outlook: Outlook) -> Iterator[Finding]:
    require_readable(view, GPU)
    install, release = find_install(view, GPU), outlook.target[:2]
    line, look_it_up = line_of(install.version), "Look it up in NVIDIA's platform support table."
    if not install.present:
        outlook.not_checked.append("the operator's supported range: the GPU Operator is not installed")
    elif release > NEWEST_RELEASE:
        message = f"OpenShift {dotted(release)} is newer than gpunodes' table, which ends at {dotted(NEWEST_RELEASE)}."
        yield _cannot_tell(message, f"Upgrade gpunodes. Or: {look_it_up}")
    elif not line:
        yield _cannot_tell(
            f"GPU Operator {dotted(install.version) or 'of this version'} is not in the table.", look_it_up
        )
    elif unsupported := operator_support(install.version, release):
        fix = _operator_for(install.version, outlook, has_subscription=bool(install.subscription))
        yield replace(unsupported, remedy=Remedy(fix))


def _operator_for(running: Version, outlook: Outlook, has_subscription: bool) -> str:
    """How to get to an operator that supports both releases, or failing that, as far as one goes."""
    newer = {name: line for name, line in LINES.items() if name >= running[:2] and line.oldest <= outlook.current[:2]}
    if not newer:
        return "Choose a release that the operator supports."
    fitting = [name for name, line in newer.items() if line.newest >= outlook.target[:2]]
    name = min(fitting) if fitting else max(newer)
    upgrade = command("gpunodes", "upgrade", "--channel", f"v{dotted(name)}", "--wait-for-jobs", "1h")
    if not has_subscription:
        upgrade = f"upgrade the GPU Operator to the newest {dotted(name)}, the way it was installed"
    if fitting:
        return f"First: {upgrade}"
    return (
        f"No operator supports both. Stop at OpenShift {dotted(newer[name].newest)} and check again. First: {upgrade}"
    )


def _driver_pins(view: View, outlook: Outlook) -> Iterator[Finding]:
    require_readable(view, GPU)
    for kind, owner in driver_owners(view):
        settings = driver_settings(owner)
        is_listed = settings.get("version") in listed_drivers(find_install(view, GPU)).values()
        if settings.get("version") and not is_listed:
            yield _driver_pin(view, outlook, kind, owner)
            outlook.not_checked.append(f"whether the registry has an image for {ref(kind.name, owner)} on the new OS")


def _driver_pin(view: View, outlook: Outlook, kind: Kind, owner: Obj) -> Finding:
    """A blocker if the nodes are sure to need another image than they run now, and a warning otherwise."""
    install, settings = find_install(view, GPU), driver_settings(owner)
    version, name = settings["version"], f"{settings.get('repository')}/{settings.get('image')}"
    is_digest = version.startswith("sha256:")
    old_os, new_os = (os_tag(release, install.version) for release in (outlook.current, outlook.target))
    fix = f"Once you know that it is there, add --skip-check {Code.DRIVER_PINNED}."
    branch = branch_in(install, settings)
    if is_stock_driver(settings) and branch in listed_drivers(install):
        fix += f" Or take the operator's own build: gpunodes upgrade --driver-version {listed_drivers(install)[branch]}"
    state = State.FATAL
    if settings.get("usePrecompiled"):
        message = f"The driver is precompiled, so the new kernel needs an image {name}:{version}-KERNEL-{new_os}."
    elif is_digest and not is_stock_driver(settings):
        message = f"The driver is one fixed image of {name}, which has to hold a module for the new kernel too."
    elif not is_digest and old_os != new_os:
        message = f"The driver is pinned by tag, so the nodes will need another image: {name}:{version}-{new_os}."
    else:
        message, state = f"The driver is pinned to {version}, which may not compile for the new kernel.", State.WARNING
        fix = "Try it on one node first, or move to a driver that the operator lists."
    return finding(Code.DRIVER_PINNED, message, ref(kind.name, owner), fix=fix, state=state)


def _nfd_pin(view: View, outlook: Outlook) -> Iterator[Finding]:
    if outlook.target[:2] == outlook.current[:2]:
        return
    for instance in view.need(queries.NFD_INSTANCES):
        image = dig_text(instance, "spec", "operand", "image")
        if not image:
            continue
        message = "NFD's image is pinned, so it would stay behind on this release's."
        found = finding(Code.NFD_IMAGE_PINNED, message, ref("NodeFeatureDiscovery", instance), evidence=image)
        if (find_install(view, NFD).version or outlook.current) >= NFD_KNOWS_ITS_IMAGE:
            unpin = MergePatch("NodeFeatureDiscovery", instance, {"spec": {"operand": {"image": None}}})
            yield replace(found, remedy=Remedy.of(unpin))
        else:
            fix = "This NFD needs it. Right after the upgrade, set it to the new release's, or from 4.17 remove it."
            yield replace(found.as_warning(), remedy=Remedy(fix))


def _drained(view: View) -> list[str]:
    """Every node with GPUs, whoever drives them."""
    working = (name_of(node) for node in view.need(queries.NODES) if allocatable(node))
    return sorted({*working, *(target.name for target in gpu_nodes(view))})


def _budgets(view: View, outlook: Outlook) -> Iterator[Finding]:
    by_namespace: dict[str, list[Obj]] = {}
    for pods in pods_on(view, _drained(view)).values():
        for pod in pods:
            by_namespace.setdefault(namespace_of(pod), []).append(pod)
    for budget in view.need(queries.BUDGETS):
        kept = [ref("pod", pod) for pod in by_namespace.get(namespace_of(budget), []) if forbids_eviction(budget, pod)]
        if kept:
            subject = ref("PodDisruptionBudget", budget)
            message = f"{subject} allows no eviction, and would stall the drain of a GPU node over {some(kept)}."
            fix = "Let the pods finish, or relax the budget."
            yield finding(Code.DRAIN_BLOCKED, message, subject, *kept, fix=fix, state=State.ERROR)


def _jobs(view: View, outlook: Outlook) -> Iterator[Finding]:
    jobs = [job for on_node in jobs_on(view, _drained(view)).values() for job in on_node]
    if jobs:
        message = f"The upgrade drains every node and waits for no job, so it would evict {spell_jobs(jobs)}."
        fix = "Let them finish first, or pause their nodes' MachineConfigPool until they have."
        pods = (ref("pod", pod) for pod, _ in jobs)
        yield finding(Code.PODS_IN_THE_WAY, message, *pods, fix=fix, state=State.WARNING)


# In the order to clear what they find. Jobs come last, since others start while the rest is mended.
_CHECKS: list[tuple[str, Callable[[View, Outlook], Iterator[Finding]]]] = [
    ("known bad releases", _release),
    ("the operator's health", _todays_state),
    ("the operator's supported range", _supported_range),
    ("pinned drivers", _driver_pins),
    ("NFD's image", _nfd_pin),
    ("disruption budgets", _budgets),
    ("running jobs", _jobs),
]
