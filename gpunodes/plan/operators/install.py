"""The steps of an operator's first install, or of what is missing from it."""

from dataclasses import replace

from gpunodes.cluster.driver_images import driver_of
from gpunodes.cluster.installs import (
    GPU,
    NFD,
    Install,
    Product,
    find_install,
    nfd_worker,
    require_readable,
    standalone_plugin,
)
from gpunodes.cluster.machines import MachineSet, is_gpu, peek_machine_sets
from gpunodes.cluster.marks import is_ours
from gpunodes.cluster.olm import groups_in
from gpunodes.cluster.releases import NFD_KNOWS_ITS_IMAGE, default_driver
from gpunodes.cluster.upgrades import is_automatic
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import BadInput
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, annotations_of, dig, dig_map, dotted, ensure, name_of
from gpunodes.core.queries import Query
from gpunodes.core.snapshot import View
from gpunodes.health.operators.olm import olm_trouble
from gpunodes.plan.jobs import in_the_way, never_waited_for
from gpunodes.plan.operators.packages import Offer, example_in, find_offer, package_query
from gpunodes.plan.operators.prerequisites import FirstPlanWritten, OperatorInstalled
from gpunodes.plan.operators.rollout import driver_nodes, gpu_nodes
from gpunodes.plan.operators.tuning import legacy_driver, tuned_nfd, tuned_policy
from gpunodes.plan.pools.choices import with_choice
from gpunodes.plan.pools.terms import stored_terms
from gpunodes.plan.profile import Profile
from gpunodes.plan.steps import Plan, Step, new_object


def with_existing(view: View, sets: list[MachineSet]) -> list[MachineSet]:
    """The sets, then the cluster's other GPU sets and those that their pools may add: the operators run on all."""
    names = set(map(name_of, sets))
    existing = (machine_set for machine_set in peek_machine_sets(view) if is_gpu(machine_set, view.catalogue))
    others = [machine_set for machine_set in existing if name_of(machine_set) not in names]
    return sets + others + [later for other in others for later in _with_other_gpus(view, other)]


def _with_other_gpus(view: View, machine_set: MachineSet) -> list[MachineSet]:
    """The set as each of its pool's choices that has another GPU. `scale` may take one at any time."""
    try:
        choices = stored_terms([machine_set]).choices
    except BadInput:  # nothing can be made from a damaged annotation
        return []
    own = view.catalogue.hardware(machine_set.provider_spec).gpu
    models = (with_choice(machine_set, choice, view.catalogue)[0] for choice in choices)
    return [model for model in models if view.catalogue.hardware(model.provider_spec).gpu != own]


def planned_policy(view: View, plan: Plan) -> Obj | None:
    """The ClusterPolicy as the plan would leave it."""
    written = (step.obj for step in plan.steps if step.kind == queries.CLUSTER_POLICY)
    return next(written, find_install(view, GPU).instance)


def runs_without_operator(view: View, product: Product) -> bool:
    """Whether NFD's worker, or the device plugin, runs here without its operator."""
    if find_install(view, product).present:
        return False
    return bool(nfd_worker(view) if product is NFD else standalone_plugin(view))


def plan_install(
    view: View, product: Product, sets: list[MachineSet], options: Profile
) -> tuple[Plan, list[tuple[Query, Obj]]]:
    """The steps that install what is missing of an operator, and the CSV that they will lead to."""
    install, plan = find_install(view, product), Plan()
    if runs_without_operator(view, product):
        return plan, []
    offer, assumed = None, []
    if not install.present:
        require_readable(view, product)
        view.need(queries.DAEMON_SETS)
        namespace_query = queries.named(queries.NAMESPACE_KIND, install.namespace)
        view.expect(package_query(product), namespace_query)
        offer, plan.findings = offer_for(view, install, options)
        if not offer:
            return plan, []
        if not view.need(namespace_query):
            namespace = new_object(queries.NAMESPACE_KIND, install.namespace)
            plan.steps.append(Step("create", queries.NAMESPACE_KIND, namespace))
        csv = new_object(queries.CSV, offer.csv, install.namespace, spec={"version": dotted(offer.version)})
        assumed.append((queries.CSVS, csv))
    plan.steps += _olm_steps(view, install, offer, options)
    plan.extend(_missing_instance(view, install, offer, sets, options))
    return plan, assumed


def _olm_steps(view: View, install: Install, offer: Offer | None, options: Profile) -> list[Step]:
    """The OperatorGroup, the Subscription and the approval that OLM lacks. Only a new install has an `offer`."""
    steps = []
    is_unfinished = install.subscription and not install.succeeded
    if (offer or is_unfinished) and not groups_in(view, install.namespace):
        steps.append(Step("create", queries.OPERATOR_GROUP, operator_group(install)))
    subscription = install.subscription
    if offer:
        subscription = subscription_for(install, offer, options)
        steps.append(Step("create", queries.SUBSCRIPTION, subscription))
    if _needs_first_approval(install, subscription):
        placeholder = {"metadata": {"name": f"first-of-{install.product.packages[0]}", "namespace": install.namespace}}
        steps.append(Step("approve", queries.INSTALL_PLAN, placeholder, after=FirstPlanWritten(install.product)))
    return steps


def _needs_first_approval(install: Install, subscription: Obj | None) -> bool:
    """Whether our own Subscription will wait for its first InstallPlan to be approved."""
    if install.csv or dig(subscription, "status", "installedCSV"):
        return False
    return is_ours(subscription) and dig(subscription, "spec", "installPlanApproval") == "Manual"


def _missing_instance(
    view: View, install: Install, offer: Offer | None, sets: list[MachineSet], options: Profile
) -> Plan:
    """Creates the operator's custom resource, unless there is one or something else does its job."""
    product = install.product
    replaced = view.peek(queries.GPU_CLUSTERS) if product is GPU else nfd_worker(view)
    if offer and product is GPU and install.instance:
        return Plan(findings=reinstall_guard(view))
    if install.instance or replaced:
        return Plan()
    view.need(product.instances)
    if install.subscription and not install.csv and not offer:
        offer, objections = offer_for(view, install, options)
        if not offer:  # it asks for what no catalog has. Once OLM says so, that finding has the better fix
            stuck = olm_trouble(view, install, installing=True)
            return Plan(findings=[] if stuck and stuck.is_fatal else objections)
    return instance_plan(view, install, offer, sets, options)


def reinstall_guard(view: View) -> list[Finding]:
    """A ClusterPolicy that has outlived its operator is taken up by the new one, which may bring another driver."""
    nodes = [target.name for target in driver_nodes(view) if is_automatic(view, target.labels)]
    fix = "Let them finish, or set the ClusterPolicy's spec.driver.upgradePolicy.autoUpgrade to false, or add --force."
    return never_waited_for(in_the_way(view, nodes, gpus_only=True), fix)


def restarted_by_new_policy(view: View, steps: list[Step]) -> list[str]:
    """The nodes whose driver starts anew. Jobs outlive a deleted ClusterPolicy, but not the drivers of a new one."""
    if not any(step.kind == queries.CLUSTER_POLICY and step.action == "create" for step in steps):
        return []
    return [target.name for target in gpu_nodes(view)]


def offer_for(view: View, install: Install, options: Profile) -> tuple[Offer | None, list[Finding]]:
    """The offer in the catalog and channel that the options name, or else the live Subscription."""
    subscribed = dig_map(install.subscription, "spec")
    catalog = options.catalog or subscribed.get("source")
    channel = options.channel if install.product is GPU else None
    return find_offer(view, install.product, catalog, channel or subscribed.get("channel"))


def operator_group(install: Install) -> Obj:
    """A new OperatorGroup for the operator's own namespace."""
    # A fixed name, so that two runs at once cannot make two.
    return new_object(
        queries.OPERATOR_GROUP,
        f"{install.namespace}-group",
        install.namespace,
        spec={"targetNamespaces": [install.namespace]},
    )


def subscription_for(install: Install, offer: Offer, options: Profile) -> Obj:
    """A new Subscription to the offer."""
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
    return new_object(queries.SUBSCRIPTION, package, install.namespace, spec=spec)


def instance_plan(view: View, install: Install, offer: Offer | None, sets: list[MachineSet], options: Profile) -> Plan:
    """A new NodeFeatureDiscovery or ClusterPolicy, from the operator's own example."""
    kind = install.product.instances.kind
    example = example_in(annotations_of(install.csv), kind.name)
    if not example:
        offer = offer or offer_for(view, install, options)[0]
        if offer:
            example = example_in(dig_map(offer.description, "annotations"), kind.name)
    if not example:
        code = Code.NFD_MISSING if install.product is NFD else Code.OPERATOR_MISSING
        message = f"There is no {kind.name}, and no catalog has an example to make one from."
        return Plan(findings=[finding(code, message, fix=f"Create a {kind.name}.")])
    namespace = install.namespace if kind.namespaced else ""
    instance = new_object(kind, name_of(example), namespace, spec=dig_map(example, "spec"))
    version = install.version or (offer.version if offer else ())
    all_sets = with_existing(view, sets)
    if install.product is NFD:
        return Plan(steps=[_create_nfd(instance, all_sets, version)])
    ensure(instance, "spec", "driver").update(driver_of(options.driver_image))
    driver_version = _first_driver_pin(view, all_sets, version, options)
    return Plan(steps=[_create_policy(instance, all_sets, install, driver_version)])


def _create_nfd(instance: Obj, sets: list[MachineSet], version: Version) -> Step:
    if version >= NFD_KNOWS_ITS_IMAGE:  # a pinned image is never upgraded, and breaks with the next release
        dig_map(instance, "spec", "operand").pop("image", None)
    return Step("create", NFD.instances.kind, tuned_nfd(instance, sets, version), after=OperatorInstalled(NFD))


def _first_driver_pin(view: View, sets: list[MachineSet], operator_version: Version, options: Profile) -> str | None:
    """The driver that the user asks for, or else the last branch for an old GPU unless the default is older still."""
    if options.driver_version or options.driver_image:
        return options.driver_version
    legacy = legacy_driver(sets, view.catalogue)
    if not legacy:
        return None
    default = default_driver(operator_version)
    return None if default and default < legacy else str(legacy)


def _create_policy(instance: Obj, sets: list[MachineSet], install: Install, driver_version: str | None) -> Step:
    policy = tuned_policy(instance, sets, install, driver_version)
    # Or the operator would evict running jobs at the next change of its driver, whoever makes that.
    ensure(policy, "spec", "driver", "upgradePolicy")["autoUpgrade"] = False
    step = Step("create", GPU.instances.kind, policy, after=OperatorInstalled(GPU))
    if not driver_version:
        return step
    branch = driver_version if driver_version.isdigit() else ""
    by_digest = f"branch {branch}, by the digest that the operator lists for it if there is one"
    cluster_impact = f"Pins the driver of every GPU node to {by_digest if branch else driver_version}."
    return replace(step, cluster_impact=cluster_impact, after=OperatorInstalled(GPU, branch))
