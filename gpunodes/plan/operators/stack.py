"""The operators' part of a plan, judged on the cluster as the plan would leave it."""

from dataclasses import replace

from gpunodes.cluster.drivers import driver_in_use, is_stock_driver
from gpunodes.cluster.installs import GPU, NFD, find_install, release_of
from gpunodes.cluster.machines import MachineSet
from gpunodes.cluster.olm import catalogs_down
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, errors, finding
from gpunodes.core.objects import dig, dig_map, dig_text, ref, version_in
from gpunodes.core.remedies import Change, DriverPin, MergePatch, Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage, State
from gpunodes.health.assess import operator_findings
from gpunodes.health.compatibility import future_labels, stack_fit
from gpunodes.health.operators.install import expect_operators, ignored_policies
from gpunodes.health.report import Scope
from gpunodes.plan.jobs import in_the_way, never_waited_for
from gpunodes.plan.operators.driver_image import judge_driver_image
from gpunodes.plan.operators.install import plan_install, planned_policy, restarted_by_new_policy, with_existing
from gpunodes.plan.operators.tuning import unknown_version
from gpunodes.plan.operators.updates import plan_sharing, plan_updates
from gpunodes.plan.profile import Profile
from gpunodes.plan.steps import Plan, Step
from gpunodes.rules.stack import operator_support

_LISTED_IN = {
    queries.OPERATOR_GROUP: queries.OPERATOR_GROUPS,
    queries.NFD_INSTANCE: queries.NFD_INSTANCES,
    queries.CLUSTER_POLICY: queries.POLICIES,
    queries.NVIDIA_DRIVER: queries.NVIDIA_DRIVERS,
}
MISSING_OPERATOR = (Code.PACKAGE_MISSING, Code.NFD_MISSING, Code.OPERATOR_MISSING)


def expect_stack(view: View) -> None:
    """One round of reads for all that planning the operators may need."""
    expect_operators(view)
    view.expect(queries.CLUSTER_VERSIONS, queries.MACHINE_SETS, queries.OPERATOR_GROUPS, queries.GPU_CLUSTERS)


def plan_operators(view: View, sets: list[MachineSet], options: Profile, until: Stage = Stage.WORKLOAD) -> Plan:
    """Plans the operators' installs and updates, and judges whether they would then serve the sets.

    `until` is the last stage that anyone waits for. An operator that is missing beyond it is only a warning.
    """
    expect_stack(view)
    plan, afterwards = _plan_steps(view, sets, options)
    plan.findings += _jobs_under_new_policy(view, plan)
    plan.findings += unknown_version(view, options.driver_version)
    plan.extend(judge_driver_image(afterwards, sets, options))
    plan.findings += _remaining_trouble(afterwards, plan, options)
    for machine_set in sets:
        plan.findings += [_with_flag(found, options) for found in stack_fit(afterwards, machine_set)]
    plan.findings += _other_sets_drivers(view, afterwards, sets)
    plan.findings += _cautions(view, plan)
    scope = Scope(until=until)
    for index, found in enumerate(plan.findings):
        if found.code in MISSING_OPERATOR and not scope.covers(found.stage):
            plan.findings[index] = found.as_warning()
    return plan


def _plan_steps(view: View, sets: list[MachineSet], options: Profile) -> tuple[Plan, View]:
    """The steps, and a view of the cluster as they would leave it."""
    plan, assumed = Plan(), []
    if options.install:
        for product in (NFD, GPU):
            part, csvs = plan_install(view, product, sets, options)
            plan.extend(part)
            assumed += csvs
        plan.extend(plan_updates(view, sets, options))
    plan.extend(plan_sharing(view, plan, sets, options))
    return plan, assuming(view.assuming(assumed), plan.steps)


def assuming(view: View, steps: list[Step]) -> View:
    """The cluster as the steps would leave the operators' settings."""
    return view.assuming([(_LISTED_IN[step.kind], step.obj) for step in steps if step.kind in _LISTED_IN])


def _jobs_under_new_policy(view: View, plan: Plan) -> list[Finding]:
    """With no device plugin, no further job can start there, so the nodes need no cordon."""
    refusals = in_the_way(view, restarted_by_new_policy(view, plan.steps), gpus_only=True)
    return never_waited_for(refusals, "Let them finish, or add --force.")


def _remaining_trouble(afterwards: View, plan: Plan, options: Profile) -> list[Finding]:
    """What would still be wrong with the operators. What may heal by itself is only a warning."""
    catalog_codes = (Code.PACKAGE_MISSING, Code.CATALOG_UNHEALTHY)
    unavailable = {found.stage for found in errors(plan.findings) if found.code in catalog_codes}
    remaining = []
    for trouble in errors(operator_findings(afterwards, Scope(installing=options.install))):
        is_missing = trouble.code in MISSING_OPERATOR
        if is_missing and trouble.stage in unavailable:
            continue  # the plan says already why it cannot be installed
        if trouble.is_fatal or is_missing:
            remaining.append(_with_flag(trouble, options))
        else:
            remaining.append(trouble.as_warning())
    return remaining


def _other_sets_drivers(view: View, afterwards: View, sets: list[MachineSet]) -> list[Finding]:
    """One driver serves every GPU node, so a pin for these sets must not break the others."""
    found = []
    for other in with_existing(view, sets)[len(sets) :]:
        labels = future_labels(view, other)
        driver = driver_in_use(afterwards, labels)[0]
        if driver.get("version") != driver_in_use(view, labels)[0].get("version"):
            unfit = (trouble for trouble in stack_fit(afterwards, other) if trouble.code is Code.DRIVER_BRANCH)
            fix = "Choose a --driver-version that suits every GPU in the cluster."
            found += [replace(trouble, objects=(ref("MachineSet", other),), remedy=Remedy(fix)) for trouble in unfit]
    return found


def _with_flag(found: Finding, options: Profile) -> Finding:
    """Offers --update-operators where that would make the finding's changes."""
    changes = found.remedy.changes
    if options.update_operators or not changes or not all(map(_is_operator_update, changes)):
        return found
    return replace(found, remedy=Remedy(f"Add --update-operators, or do it yourself: {found.remedy.text}", changes))


def _is_operator_update(change: Change) -> bool:
    settings = (queries.CLUSTER_POLICY.name, queries.NVIDIA_DRIVER.name, queries.NFD_INSTANCE.name)
    return isinstance(change, DriverPin) or (isinstance(change, MergePatch) and change.kind in settings)


def _cautions(view: View, plan: Plan) -> list[Finding]:
    """What else speaks against the install: ignored policies, a catalog that is down, an unsupported version, OKD."""
    install, found = find_install(view, GPU), list(ignored_policies(view))
    subscribes = any(step.kind == queries.SUBSCRIPTION for step in plan.steps)
    down = catalogs_down(view) if subscribes else []
    if down:
        message = "A catalog is down, which can keep OLM from installing from any other."
        refs = (ref("CatalogSource", catalog) for catalog in down)
        found.append(finding(Code.CATALOG_UNHEALTHY, message, *refs, state=State.WARNING))
    if trouble := operator_support(install.version, release_of(view)):
        # One that is running is the better witness than our table.
        is_running = dig(install.instance, "status", "state") == "ready"
        found.append(trouble.as_warning() if is_running else trouble)
    if _has_stock_driver_on_okd(view, plan):
        found.append(finding(Code.OKD_DRIVER, "This is OKD, for which NVIDIA's stock driver may not build."))
    return found


def _has_stock_driver_on_okd(view: View, plan: Plan) -> bool:
    version = dig_text(next(iter(view.peek(queries.CLUSTER_VERSIONS)), None), "status", "desired", "version")
    policy = planned_policy(view, plan)
    is_okd = "okd" in version and version_in(version)
    return bool(is_okd and policy and is_stock_driver(dig_map(policy, "spec", "driver")))
