"""OLM's catalog operator, from a Subscription to an InstallPlan. Its conditions outlive their causes."""

from lab.kube.objects import dig, name_of, namespace_of, new, reference, uid_of
from lab.sim import packages
from lab.sim.packages import MARKETPLACE
from lab.timing import timestamp

UNPACK_TIMEOUT = (
    "bundle unpacking failed. Reason: DeadlineExceeded, and Message: Job was active longer than specified deadline"
)


def reconcile(world):
    for subscription in world.all("subscriptions"):
        subscription = update(world, subscription, catalog_health(world, subscription["spec"]))
        if dig(subscription, "status", "installPlanRef"):
            subscription = follow_plan(world, subscription)
        if dig(subscription, "status", "state") in (None, "AtLatestKnown"):
            look_for_work(world, subscription)


def update(world, subscription, *conditions, clear=(), **fields):
    """Set some conditions and clear others. The rest stay as they are, true or not."""
    status = subscription.get("status", {})
    merged = {condition["type"]: condition for condition in status.get("conditions", [])}
    for facts in conditions:
        merged[facts[0]] = world.condition(subscription, *facts)
        if facts[0].startswith(("Resolution", "Bundle")):
            del merged[facts[0]]["lastTransitionTime"]
    fields["conditions"] = [condition for type_, condition in merged.items() if type_ not in clear]
    if all(status.get(name) == value for name, value in fields.items()):
        return subscription
    # OLM writes the whole status as it last read it, even over a later change.
    return world.patch(subscription, {"status": status | fields | {"lastUpdated": timestamp()}}, status=True)


def is_up(catalog):
    return dig(catalog, "status", "connectionState", "lastObservedState") == "READY"


def catalog_health(world, spec):
    # For a catalog that exists OLM judges only the pod and the Service, never the connection.
    if world.get("catalogsources", spec["source"], spec["sourceNamespace"]):
        return "CatalogSourcesUnhealthy", False, "AllCatalogSourcesHealthy", "all available catalogsources are healthy"
    message = f"targeted catalogsource {spec['sourceNamespace']}/{spec['source']} missing"
    return "CatalogSourcesUnhealthy", True, "UnhealthyCatalogSourceFound", message


def follow_plan(world, subscription):
    status, namespace = subscription["status"], namespace_of(subscription)
    plan = world.get("installplans", status["installPlanRef"]["name"], namespace)
    phase = dig(plan, "status", "phase")
    if not plan:
        conditions = [("InstallPlanMissing", True, "ReferencedInstallPlanNotFound")]
    elif phase == "Failed":
        conditions = [("InstallPlanFailed", True, "InstallComponentFailed", plan["status"]["message"])]
    else:
        conditions = [] if phase == "Complete" else [("InstallPlanPending", True, phase)]
    clear = {"InstallPlanMissing", "InstallPlanFailed", "InstallPlanPending"} - {each[0] for each in conditions}
    if not world.get("clusterserviceversions", status["currentCSV"], namespace):
        return update(world, subscription, *conditions, clear=clear, state="UpgradePending")  # installedCSV stays
    if phase in ("Complete", "Failed"):
        clear |= {"BundleUnpacking", "BundleUnpackFailed"}
    # "Installed" as soon as the CSV exists, whether or not it will ever run.
    installed = {"state": "AtLatestKnown", "installedCSV": status["currentCSV"]}
    return update(world, subscription, *conditions, clear=clear, **installed)


def look_for_work(world, subscription):
    uid = uid_of(subscription)
    if uid in world.unfinished_plans:
        finish_plan(world, subscription, world.unfinished_plans[uid])
        return
    edits = (subscription["spec"], subscription["metadata"].get("annotations"))
    if not world.has_changed((uid, "edits"), edits) and (uid, "backing off") in world.finished:
        return  # after an error OLM retries ever more slowly; an edit to the Subscription prompts it
    world.forget((uid, "backing off"))
    groups = len(world.all("operatorgroups", namespace_of(subscription)))
    if not groups:
        return  # OLM says nothing at all
    csv_name, problem = resolve(world, subscription, groups)
    if problem:
        world.fault_shows()
        update(world, subscription, ("ResolutionFailed", True, *problem))
        if "error using catalogsource" in problem[1]:
            world.first_time((uid, "backing off"))
    elif csv_name == dig(subscription, "status", "currentCSV"):
        update(world, subscription, clear=["ResolutionFailed"])
    elif not world.passed((uid, "unpack", csv_name), world.clock.install / 2):
        update(world, subscription, ("BundleUnpacking", True, "UnpackingInProgress"))
    elif world.faults.unpack_fails and subscription["spec"]["name"] == packages.GPU:
        world.fault_shows()
        update(world, subscription, ("BundleUnpackFailed", True, "BundleUnpackFailed", UNPACK_TIMEOUT))
    else:
        make_plan(world, subscription, csv_name)


def resolve(world, subscription, groups):
    """Return (CSV name, None) or (None, (reason, message))."""
    spec = subscription["spec"]

    def unsatisfiable(why):
        return None, ("ConstraintsNotSatisfiable", f"constraints not satisfiable: {why}")

    def none_found(where):
        return unsatisfiable(f"no operators found {where} referenced by subscription {name_of(subscription)}")

    if groups > 1:
        return None, ("ErrorPreventedResolution", f"expected 1 OperatorGroup in the namespace, found {groups}")
    for catalog in world.all("catalogsources"):
        if not is_up(catalog):  # any catalog, whether or not it has the package
            source = f"{namespace_of(catalog)}/{name_of(catalog)}"
            why = "failed to list bundles: rpc error: code = Unavailable desc = connection error"
            return None, ("ErrorPreventedResolution", f"error using catalogsource {source}: {why}")
    if not world.get("catalogsources", spec["source"], spec["sourceNamespace"]):
        return none_found(f"from catalog {spec['source']} in namespace {spec['sourceNamespace']}")
    manifest = dig(world.get("packagemanifests", spec["name"], MARKETPLACE), "status", default={})
    if manifest.get("catalogSource") != spec["source"]:
        return none_found(f"in package {spec['name']} in the catalog")
    wanted = spec.get("channel") or manifest["defaultChannel"]
    head = next((channel["currentCSV"] for channel in manifest["channels"] if channel["name"] == wanted), None)
    if not head:
        return none_found(f"in channel {wanted} of package {spec['name']} in the catalog")
    if dig(subscription, "status", "currentCSV"):
        return head, None
    if (spec.get("startingCSV") or head) != head:
        return none_found(f"with name {spec['startingCSV']} in channel {wanted} in the catalog")
    for csv in world.all("clusterserviceversions", namespace_of(subscription)):
        if packages.parse_csv_name(name_of(csv))[0] == spec["name"]:
            return unsatisfiable(f"clusterserviceversion {name_of(csv)} exists and is not referenced by a subscription")
    return head, None


def make_plan(world, subscription, csv_name):
    generations = (each["spec"]["generation"] for each in world.all("installplans", namespace_of(subscription)))
    if plan := world.create(new_plan(subscription, csv_name, max(generations, default=0) + 1)):
        world.unfinished_plans[uid_of(subscription)] = plan


def finish_plan(world, subscription, plan):
    """Two more writes, each after a pause: the plan's status, and the Subscription's reference to the plan."""
    uid = uid_of(subscription)
    if "status" not in plan:
        if world.passed((uid_of(plan), "status"), world.clock.write):
            del world.unfinished_plans[uid]
            if written := write_status(world, subscription, plan):
                world.unfinished_plans[uid] = written
    elif world.passed((uid_of(plan), "reference"), world.clock.write):
        [csv_name] = plan["spec"]["clusterServiceVersionNames"]
        pointing = {"state": "UpgradePending", "currentCSV": csv_name, "installPlanRef": reference(plan)}
        if update(world, subscription, clear=["ResolutionFailed"], **pointing) is not subscription:
            del world.unfinished_plans[uid]


def write_status(world, subscription, plan):
    """Return the plan, or None if someone has changed it meanwhile. OLM then abandons it, and makes another."""
    phase = "Installing" if plan["spec"]["approved"] else "RequiresApproval"
    status = {"phase": phase, "catalogSources": [subscription["spec"]["source"]]}
    unchanged = {"resourceVersion": plan["metadata"]["resourceVersion"]}
    written = world.patch(plan, {"metadata": unchanged, "status": status}, status=True)
    if written is not plan:
        return written
    message = (
        "error ensuring InstallPlan: Operation cannot be fulfilled on installplans.operators.coreos.com "
        f'"{name_of(plan)}": the object has been modified; please apply your changes to the latest version'
    )
    update(world, subscription, ("BundleUnpackFailed", True, "EnsureInstallPlanFailed", message))
    return None


def new_plan(subscription, csv_name, generation):
    approval = subscription["spec"].get("installPlanApproval", "Automatic")
    spec = {"approval": approval, "approved": approval != "Manual", "generation": generation}
    spec["clusterServiceVersionNames"] = [csv_name]
    return new("InstallPlan", "install-", namespace_of(subscription), owner=subscription, spec=spec)
