"""Installing what is missing of NFD and the GPU operator, and leaving the rest alone."""

import copy
from dataclasses import replace

from gpunodes.core import sources
from gpunodes.core.findings import Finding, errors, finding
from gpunodes.core.machines import is_gpu, is_ours
from gpunodes.core.objects import Obj, annotations_of, dig, dig_map, dig_text, dotted, name_of, ref, version_in
from gpunodes.core.snapshot import View
from gpunodes.core.sources import Source
from gpunodes.health.assess import operator_findings
from gpunodes.health.fitness import future_labels, stack_fit
from gpunodes.health.installs import (
    GPU,
    NFD,
    Install,
    Product,
    driver_in_use,
    find_install,
    nfd_worker,
    nvidia_driver,
    release_of,
    require_readable,
    standalone_plugin,
)
from gpunodes.health.olm import APPROVAL, groups_in, may_approve, unapproved_first_plan
from gpunodes.health.operators import expect_operators
from gpunodes.health.report import Scope
from gpunodes.plan.compare import merge_patch
from gpunodes.plan.packages import Offer, example_in, find_offer, package_source
from gpunodes.plan.profile import Profile
from gpunodes.plan.sharing import config_map_step, enable_sharing
from gpunodes.plan.steps import Plan, Step, new_object
from gpunodes.plan.tuning import legacy_driver, tuned_driver, tuned_nfd, tuned_policy
from gpunodes.rules.stack import default_driver, is_stock_driver, operator_support, patch_command

_LISTED_IN = {
    sources.OPERATOR_GROUP: sources.OPERATOR_GROUPS,
    sources.NFD_INSTANCE: sources.NFD_INSTANCES,
    sources.CLUSTER_POLICY: sources.POLICIES,
    sources.NVIDIA_DRIVER: sources.NVIDIA_DRIVERS,
}
_MISSING = ("package-missing", "nfd-missing", "operator-missing")


def expect_stack(view: View) -> None:
    """One round of reads for all that planning the operators may need."""
    expect_operators(view)
    view.expect(sources.CLUSTER_VERSIONS, sources.MACHINE_SETS, sources.OPERATOR_GROUPS, sources.GPU_CLUSTERS)


def plan_operators(view: View, sets: list[Obj], options: Profile, until: str = "workload") -> Plan:
    """`until` is the last stage that anyone waits for. An operator that is missing beyond it is only a warning."""
    expect_stack(view)
    plan, assumed = Plan(), []
    for product in (NFD, GPU) if options.install else ():
        part, csv = _install(view, product, sets, options)
        plan.extend(part)
        assumed += csv
    if options.install:
        plan.extend(_update(view, sets, options))
    plan.extend(_sharing(view, plan, sets, options))
    planned = view.assuming(
        assumed + [(_LISTED_IN[step.kind], step.obj) for step in plan.steps if step.kind in _LISTED_IN]
    )
    unavailable = {one.stage for one in errors(plan.findings) if one.code == "package-missing"}
    for one in errors(operator_findings(planned, Scope(installing=options.install))):
        if not (one.code in _MISSING and one.stage in unavailable):
            plan.findings.append(one if one.final or one.code in _MISSING else one.as_warning())
    plan.findings += [_with_flag(one, options) for machine_set in sets for one in stack_fit(planned, machine_set)]
    plan.findings += _cautions(view, plan)
    scope = Scope(until=until)
    plan.findings = [
        one.as_warning() if one.code in _MISSING and not scope.covers(one.stage) else one for one in plan.findings
    ]
    return plan


def _with_flag(one: Finding, options: Profile) -> Finding:
    mendable = one.fix.startswith("oc patch") or (one.code == "driver-branch" and "or older" in one.message)
    return (
        replace(one, fix=f"Add --update-operators, or do it yourself: {one.fix}")
        if mendable and not options.update_operators
        else one
    )


def runs_without_operator(view: View, product: Product) -> bool:
    return not find_install(view, product).present and bool(
        nfd_worker(view) if product is NFD else standalone_plugin(view)
    )


def _install(view: View, product: Product, sets: list[Obj], options: Profile) -> tuple[Plan, list[tuple[Source, Obj]]]:
    """The steps, and the CSV that they will lead to."""
    install, plan = find_install(view, product), Plan()
    if runs_without_operator(view, product):
        return plan, []
    offer, assumed = None, []
    if not install.present:
        require_readable(view, product)
        view.need(sources.DAEMON_SETS)
        namespace = sources.named(sources.NAMESPACE_KIND, install.namespace)
        view.expect(package_source(product), namespace)
        offer, plan.findings = offer_for(view, install, options)
        if not offer:
            return plan, []
        if not view.need(namespace):
            plan.steps.append(
                Step("create", sources.NAMESPACE_KIND, new_object(sources.NAMESPACE_KIND, install.namespace))
            )
        assumed.append(
            (
                sources.CSVS,
                new_object(sources.CSV, offer.csv, install.namespace, spec={"version": dotted(offer.version)}),
            )
        )
    if (offer or (install.subscription and not install.succeeded)) and not groups_in(view, install.namespace):
        plan.steps.append(Step("create", sources.OPERATOR_GROUP, operator_group(install)))
    subscription = subscription_for(install, offer, options) if offer else install.subscription
    if offer and subscription:
        plan.steps.append(Step("create", sources.SUBSCRIPTION, subscription))
    first_install = not install.csv and not dig(subscription, "status", "installedCSV")
    if is_ours(subscription) and dig(subscription, "spec", "installPlanApproval") == "Manual" and first_install:
        placeholder = {"metadata": {"name": f"first-of-{product.packages[0]}", "namespace": install.namespace}}
        plan.steps.append(Step("approve", sources.INSTALL_PLAN, placeholder, after=product))
    replaced = view.peek(sources.GPU_CLUSTERS) if product is GPU else nfd_worker(view)
    if not install.instance and not replaced:
        view.need(product.instances)
        plan.extend(instance_plan(view, install, offer, sets, options))
    return plan, assumed


def offer_for(view: View, install: Install, options: Profile) -> tuple[Offer | None, list[Finding]]:
    subscribed = dig_map(install.subscription, "spec")
    channel = options.channel if install.product is GPU else None
    return find_offer(
        view, install.product, options.catalog or subscribed.get("source"), channel or subscribed.get("channel")
    )


def operator_group(install: Install) -> Obj:
    # A fixed name, so that two runs at once cannot make two.
    return new_object(
        sources.OPERATOR_GROUP,
        f"{install.namespace}-group",
        install.namespace,
        spec={"targetNamespaces": [install.namespace]},
    )


def subscription_for(install: Install, offer: Offer, options: Profile) -> Obj:
    package = install.product.packages[0]
    # An unattended upgrade of the GPU operator restarts drivers under running jobs.
    approval = (options.approval or "Manual") if install.product is GPU else "Automatic"
    spec = {
        "name": package,
        "channel": offer.channel,
        "source": offer.catalog,
        "sourceNamespace": offer.catalog_namespace,
        "installPlanApproval": approval,
    }
    return new_object(sources.SUBSCRIPTION, package, install.namespace, spec=spec)


def instance_plan(view: View, install: Install, offer: Offer | None, sets: list[Obj], options: Profile) -> Plan:
    """A new NodeFeatureDiscovery or ClusterPolicy, from the operator's own example."""
    kind = install.product.instances.kind
    example = example_in(annotations_of(install.csv), kind.name)
    if not example:
        offer = offer or offer_for(view, install, options)[0]
        example = example_in(dig_map(offer.description, "annotations"), kind.name) if offer else None
    if not example:
        message = f"There is no {kind.name}, and no catalog has an example to make one from."
        return Plan(
            findings=[
                finding(
                    "nfd-missing" if install.product is NFD else "operator-missing",
                    message,
                    fix=f"Create a {kind.name}.",
                )
            ]
        )
    instance = new_object(
        kind, name_of(example), install.namespace if kind.namespaced else "", spec=dig_map(example, "spec")
    )
    version = install.version or (offer.version if offer else ())
    # The operator will run on GPU nodes that exist already, too.
    everyone = sets + [one for one in view.peek(sources.MACHINE_SETS) if is_gpu(one, view.catalogue)]
    if install.product is NFD:
        return Plan(steps=[Step("create", kind, tuned_nfd(instance, everyone, version), after=NFD)])
    legacy = legacy_driver(everyone, view.catalogue)
    pin = options.driver_version or (str(legacy) if legacy and (default_driver(version) or legacy) >= legacy else None)
    policy = tuned_policy(instance, everyone, pin)
    reach = f"Pins the driver of every GPU node to {dig(policy, 'spec', 'driver', 'version')}." if pin else ""
    return Plan(steps=[Step("create", kind, policy, reach=reach, after=GPU)])


def _update(view: View, sets: list[Obj], options: Profile) -> Plan:
    """Changes to an existing install, which only --update-operators allows."""
    nfd, gpu, plan = find_install(view, NFD), find_install(view, GPU), Plan()
    if gpu.present and (options.channel or options.catalog or options.approval):
        plan.notes.append(
            "The GPU Operator is installed already, so its channel, catalog and approval stay as they are."
        )
    if not options.update_operators:
        if (
            gpu.instance
            and options.driver_version
            and not dig_text(gpu.instance, "spec", "driver", "version").startswith(options.driver_version)
        ):
            plan.findings.append(
                finding(
                    "driver-branch",
                    "--driver-version would restart the driver on every GPU node.",
                    fix="Add --update-operators.",
                )
            )
        return plan
    changes = []
    if nfd.instance:
        changes.append(
            (
                sources.NFD_INSTANCE,
                nfd.instance,
                tuned_nfd(nfd.instance, sets, nfd.version),
                "Restarts NFD's worker on every node.",
            )
        )
    if gpu.instance:
        legacy, (driver, branch) = legacy_driver(sets, view.catalogue), driver_in_use(view, {})
        too_new = legacy and branch and branch > legacy and is_stock_driver(driver)
        policy = tuned_policy(gpu.instance, sets, options.driver_version or (str(legacy) if too_new else None))
        reach = "Restarts GPU operands on every GPU node. Where that includes the driver, running GPU jobs are evicted."
        changes.append((sources.CLUSTER_POLICY, gpu.instance, policy, reach))
    drivers = {name_of(one): one for machine_set in sets if (one := nvidia_driver(view, future_labels(machine_set)))}
    changes += [
        (sources.NVIDIA_DRIVER, one, tuned_driver(one, sets), "Restarts the driver on its nodes.")
        for one in drivers.values()
    ]
    plan.steps = [Step("change", kind, wanted, live, reach) for kind, live, wanted, reach in changes if wanted != live]
    return plan


def _sharing(view: View, so_far: Plan, sets: list[Obj], options: Profile) -> Plan:
    install, plan = find_install(view, GPU), Plan()
    policy = next((step.obj for step in so_far.steps if step.kind == sources.CLUSTER_POLICY), install.instance)
    if not policy:
        return plan
    needed = copy.deepcopy(policy)
    enable_sharing(needed, sets)
    if needed != policy:
        fix = "Add --update-operators. It changes the ClusterPolicy as this does: " + patch_command(
            "ClusterPolicy", policy, merge_patch(policy, needed)
        )
        plan.findings.append(
            finding(
                "sharing-unsupported",
                "The ClusterPolicy is not set up for this kind of sharing.",
                ref("ClusterPolicy", policy),
                fix=fix,
            )
        )
    elif step := config_map_step(view, policy, install.namespace, sets):
        if options.install and (options.update_operators or not step.before or is_ours(step.before)):
            plan.steps.append(step)
        else:
            fix = "Add --update-operators, without --no-install."
            plan.findings.append(
                finding("sharing-unsupported", f"Time-slicing needs a new entry in {step.ref}.", step.ref, fix=fix)
            )
    return plan


def _cautions(view: View, plan: Plan) -> list[Finding]:
    install, found = find_install(view, GPU), []
    if trouble := operator_support(install.version, release_of(view)):
        # One that is running is the better witness than our table.
        found.append(
            trouble.as_warning()
            if install.instance and dig(install.instance, "status", "state") == "ready"
            else trouble
        )
    version = dig_text(next(iter(view.peek(sources.CLUSTER_VERSIONS)), None), "status", "desired", "version")
    policy = next((step.obj for step in plan.steps if step.kind == sources.CLUSTER_POLICY), install.instance)
    if "okd" in version and version_in(version) and policy and is_stock_driver(dig_map(policy, "spec", "driver")):
        found.append(finding("okd-driver", "This is OKD, for which NVIDIA's stock driver may not build."))
    return found


def due(view: View, step: Step) -> Step | None:
    """A waiting step as it can be carried out now; None if OLM is not there yet."""
    install = find_install(view, step.after or GPU)
    if step.action != "approve":
        return step if install.succeeded or (install.present and not install.subscription and not install.csv) else None
    waiting = unapproved_first_plan(view, install)
    if not waiting or not may_approve(view, install, waiting):
        return None
    return Step("change", step.kind, waiting | {"spec": waiting["spec"] | APPROVAL["spec"]}, waiting)


def is_overtaken(view: View, step: Step) -> bool:
    """Whether someone else has done a waiting step meanwhile. A second ClusterPolicy would be ignored, or worse."""
    install = find_install(view, step.after or GPU)
    return bool(install.csv if step.action == "approve" else install.instance)
