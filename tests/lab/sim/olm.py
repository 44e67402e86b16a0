"""Operator Lifecycle Manager: Subscription, InstallPlan, CRDs and CSV, operator Deployment."""

from lab.kube.objects import controller_of, dig, name_of, namespace_of, new, reference, uid_of
from lab.sim import packages
from lab.sim.packages import MARKETPLACE


def reconcile(world):
    for group in world.all("operatorgroups"):
        report_group(world, group)
    for subscription in world.all("subscriptions"):
        subscribe(world, subscription)
    for plan in world.all("installplans"):
        if is_ours(plan["spec"]["clusterServiceVersionNames"]):
            execute(world, plan)
    for csv in world.all("clusterserviceversions"):
        if is_ours([name_of(csv)]) and dig(csv, "metadata", "annotations", "olm.operatorNamespace") == namespace_of(
            csv
        ):
            install(world, csv)


def is_ours(csv_names):
    return csv_names and all(packages.parse_csv_name(name)[0] in packages.CATALOGS for name in csv_names)


def running_operator(world, package):
    """The operator's Deployment, if it has a pod that works."""
    named = [d for d in world.all("deployments") if name_of(d) == packages.DEPLOYMENTS[package]]
    return next((d for d in named if dig(d, "status", "availableReplicas")), None)


def report_group(world, group):
    conditions = None
    if len(world.all("operatorgroups", namespace_of(group))) > 1:
        message = "Multiple OperatorGroup found in the same namespace"
        conditions = [world.condition(group, "MultipleOperatorGroup", True, "MultipleOperatorGroupsFound", message)]
    namespaces = dig(group, "spec", "targetNamespaces") or [""]
    updated = world.since((uid_of(group), "updated"), namespaces)
    world.report(group, {"namespaces": namespaces, "conditions": conditions, "lastUpdated": updated})


def subscribe(world, subscription):
    spec, uid = subscription["spec"], uid_of(subscription)
    catalog = world.get("catalogsources", spec["source"], spec["sourceNamespace"])
    if dig(catalog, "status", "connectionState", "lastObservedState") == "READY":
        health = (False, "AllCatalogSourcesHealthy", "all available catalogsources are healthy")
    else:
        message = f"targeted catalogsource {spec['sourceNamespace']}/{spec['source']}"
        health = (True, "UnhealthyCatalogSourceFound", f"{message} {'unhealthy' if catalog else 'missing'}")
    conditions = [("CatalogSourcesUnhealthy", *health)]
    status = {}

    plans = [p for p in world.all("installplans", namespace_of(subscription)) if controller_of(p).get("uid") == uid]
    if plans:
        status = plan_status(world, plans, conditions)
    elif len(world.all("operatorgroups", namespace_of(subscription))) == 1:  # otherwise OLM says nothing at all
        csv_name, problem = resolve(world, spec, catalog)
        if problem:
            conditions.append(("ResolutionFailed", True, *problem))
        elif not world.passed((uid, "unpack"), world.clock.install / 2):
            conditions.append(("BundleUnpacking", True, "UnpackingInProgress"))
        else:
            world.create(new_plan(subscription, csv_name, spec.get("installPlanApproval", "Automatic")))
            return
    status["lastUpdated"] = world.since((uid, "updated"), (dict(status), conditions))
    status["conditions"] = [world.condition(subscription, *condition) for condition in conditions]
    world.report(subscription, status)


def resolve(world, spec, catalog):
    """Return (CSV name, None) or (None, (reason, message))."""

    def unsatisfiable(what):
        message = f"constraints not satisfiable: no operators found {what} referenced by subscription {spec['name']}"
        return None, ("ConstraintsNotSatisfiable", message)

    source = f"{spec['sourceNamespace']}/{spec['source']}"
    if not catalog:
        return unsatisfiable(f"from catalog {spec['source']} in namespace {spec['sourceNamespace']}")
    if dig(catalog, "status", "connectionState", "lastObservedState") != "READY":
        return None, ("ErrorPreventedResolution", f"error using catalogsource {source}: failed to list bundles")
    manifest = dig(world.get("packagemanifests", spec["name"], MARKETPLACE), "status", default={})
    if manifest.get("catalogSource") != spec["source"]:
        return unsatisfiable(f"in package {spec['name']} in the catalog")
    wanted = spec.get("channel") or manifest["defaultChannel"]
    head = next((channel["currentCSV"] for channel in manifest["channels"] if channel["name"] == wanted), None)
    if not head:
        return unsatisfiable(f"in channel {wanted} of package {spec['name']} in the catalog")
    if (spec.get("startingCSV") or head) != head:
        return unsatisfiable(f"with name {spec['startingCSV']} in channel {wanted} in the catalog")
    return head, None


def new_plan(subscription, csv_name, approval, generation=1):
    spec = {"approval": approval, "approved": approval != "Manual", "generation": generation}
    spec["clusterServiceVersionNames"] = [csv_name]
    return new("InstallPlan", "install-", namespace_of(subscription), owner=subscription, spec=spec)


def plan_status(world, plans, conditions):
    """The Subscription's view of its plans. Appends to `conditions`."""
    plans = sorted(plans, key=lambda plan: plan["spec"].get("generation", 0))
    names = [plan["spec"]["clusterServiceVersionNames"][0] for plan in plans]
    latest, phase = plans[-1], dig(plans[-1], "status", "phase")
    installed = [name for name in names if world.get("clusterserviceversions", name, namespace_of(latest))]
    if phase == "Failed":
        message = dig(latest, "status", "conditions", default=[{}])[0].get("message")
        conditions.append(("InstallPlanFailed", True, "InstallComponentFailed", message))
    elif phase != "Complete":
        conditions.append(("InstallPlanPending", True, phase or "InstallPlanNotYetReconciled"))
    return {
        "state": "AtLatestKnown" if names[-1] in installed else "UpgradePending",
        "currentCSV": names[-1],
        "installedCSV": installed[-1] if installed else None,
        "installPlanRef": reference(latest),
    }


def execute(world, plan):
    if dig(plan, "status", "phase") in ("Complete", "Failed"):
        return
    package, version = packages.parse_csv_name(plan["spec"]["clusterServiceVersionNames"][0])
    status = {"catalogSources": [packages.CATALOGS[package]]}
    if not plan["spec"]["approved"]:
        world.report(plan, status | {"phase": "RequiresApproval"})
    elif package == packages.GPU and (message := world.faults.install_plan_failure):
        world.fault_shows()
        failed = world.condition(plan, "Installed", False, "InstallComponentFailed", message)
        world.report(plan, status | {"phase": "Failed", "message": message, "conditions": [failed]})
    else:
        world.crds.install(packages.CRDS[package], world.release)
        world.cache.look_for_new_kinds()
        csv = packages.cluster_service_version(package, version, namespace_of(plan))
        for other in world.all("clusterserviceversions", namespace_of(plan)):
            if name_of(other) != name_of(csv) and packages.parse_csv_name(name_of(other))[0] == package:
                csv["spec"]["replaces"] = name_of(other)
        if world.apply(csv):
            world.report(plan, status | {"phase": "Complete", "conditions": [world.condition(plan, "Installed", True)]})


def install(world, csv):
    phase, reason, message = install_step(world, csv)
    changed = world.since((uid_of(csv), "phase"), phase)
    status = {"phase": phase, "reason": reason, "message": message}
    world.report(csv, status | {"lastTransitionTime": changed, "lastUpdateTime": changed})
    replaced = world.get("clusterserviceversions", csv["spec"].get("replaces"), namespace_of(csv))
    if replaced and phase == "Succeeded":
        world.delete(replaced)


def install_step(world, csv):
    namespace = namespace_of(csv)
    groups = world.all("operatorgroups", namespace)
    if not groups:
        return "Failed", "NoOperatorGroup", "csv in namespace with no operatorgroups"
    if len(groups) > 1:
        message = "csv created in namespace with multiple operatorgroups, can't pick one automatically"
        return "Failed", "TooManyOperatorGroups", message
    if len(targets := dig(groups[0], "spec", "targetNamespaces", default=[])) != 1:
        mode = "MultiNamespace" if targets else "AllNamespaces"
        return "Failed", "UnsupportedOperatorGroup", f"{mode} InstallModeType not supported, cannot configure to watch"
    if any(other["spec"].get("replaces") == name_of(csv) for other in world.all("clusterserviceversions", namespace)):
        return "Replacing", "BeingReplaced", "being replaced by a newer csv"
    if not world.passed((uid_of(csv), "requirements"), world.clock.install / 2):
        return "Pending", "RequirementsNotMet", "one or more requirements couldn't be found"
    for wanted in dig(csv, "spec", "install", "spec", "deployments", default=[]):
        deployment = world.apply(operator_deployment(csv, wanted))
        if not dig(deployment, "status", "availableReplicas"):
            return (
                "Installing",
                "InstallWaiting",
                f"installing: waiting for deployment {wanted['name']} to become ready",
            )
    return "Succeeded", "InstallSucceeded", "install strategy completed with no errors"


def operator_deployment(csv, wanted):
    namespace = namespace_of(csv)
    labels = {"olm.owner": name_of(csv), "olm.owner.kind": csv["kind"], "olm.owner.namespace": namespace}
    return new("Deployment", wanted["name"], namespace, labels=labels, owner=csv, spec=wanted["spec"])
