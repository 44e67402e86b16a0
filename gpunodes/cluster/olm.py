"""Reading OLM's objects."""

from gpunodes.cluster.installs import Install, Product, own_csvs
from gpunodes.cluster.marks import is_ours
from gpunodes.core import queries
from gpunodes.core.objects import (
    Obj,
    Version,
    created,
    dig,
    dig_list,
    dig_map,
    dig_text,
    name_of,
    namespace_of,
    version_in,
)
from gpunodes.core.snapshot import View

APPROVAL = {"spec": {"approved": True}}
UPGRADE_TO = "gpunodes/upgrade-to"  # annotation on a Subscription: the channel that an unfinished upgrade is bound for


def groups_in(view: View, namespace: str) -> list[Obj]:
    return [group for group in view.need(queries.OPERATOR_GROUPS) if namespace_of(group) == namespace]


def subscribed_query(subscription: Obj | None) -> queries.Query:
    """The list call for the Subscription's package. A catalog that is not a global one shows only in its namespace."""
    spec = dig_map(subscription, "spec")
    namespace = dig_text(spec, "sourceNamespace") or "openshift-marketplace"
    return queries.named(queries.PACKAGE, dig_text(spec, "name"), namespace)


def plan_name(subscription: Obj | None) -> str:
    return dig_text(subscription, "status", "installPlanRef", "name")


def subscribed_plan(view: View, subscription: Obj | None) -> Obj | None:
    """The InstallPlan that the Subscription points at. OLM sets the reference only once it has written the plan."""
    name = plan_name(subscription)
    plans = view.peek(queries.install_plans_in(namespace_of(subscription))) if subscription else []
    return next((plan for plan in plans if name_of(plan) == name), None)


def newest_plan(view: View, product: Product, namespace: str, subscription: Obj | None = None) -> Obj | None:
    """The newest InstallPlan that names the product, and is no older than the Subscription."""
    plans = [
        plan
        for plan in view.peek(queries.install_plans_in(namespace))
        if created(plan) >= created(subscription)
        and any(map(product.owns, dig_list(plan, "spec", "clusterServiceVersionNames")))
    ]
    return max(plans, key=created, default=None)


def unapproved_first_plan(view: View, install: Install) -> Obj | None:
    """The plan that is ready to be approved. An earlier approval would make OLM's own write of it conflict."""
    if install.csv or dig(install.subscription, "status", "installedCSV"):
        return None
    plan = subscribed_plan(view, install.subscription)
    return plan if awaits_approval(plan) else None


def awaits_approval(plan: Obj | None) -> bool:
    return dig(plan, "status", "phase") == "RequiresApproval" and not dig(plan, "spec", "approved")


def may_approve(view: View, install: Install, plan: Obj) -> bool:
    """Only our own install, and never an upgrade: one plan covers every Subscription in its namespace."""
    return is_ours(install.subscription) and not upgrades_something(view, install, plan)


def upgrades_something(view: View, install: Install, plan: Obj) -> bool:
    """Whether the plan names an operator that its namespace has already."""
    installed = {
        name_of(csv).split(".")[0] for csv in view.peek(queries.CSVS) if namespace_of(csv) == install.namespace
    }
    planned = {name.split(".")[0] for name in dig_list(plan, "spec", "clusterServiceVersionNames")}
    return not installed.isdisjoint(planned)


def pending_version(install: Install, running: Version) -> Version:
    """The newer version that OLM has written an InstallPlan for; empty if there is none."""
    version = version_in(dig_text(install.subscription, "status", "currentCSV"))
    return version if version > running else ()


def is_being_replaced(view: View, install: Install) -> bool:
    """Whether OLM is upgrading the operator now."""
    if len(own_csvs(view, install.product)) > 1:
        return True
    plan = subscribed_plan(view, install.subscription) if pending_version(install, install.version) else None
    return bool(dig(plan, "spec", "approved")) and dig(plan, "status", "phase") != "Failed"


def catalogs_down(view: View) -> list[Obj]:
    """The CatalogSources that OLM cannot connect to."""
    states = ("TRANSIENT_FAILURE", "CONNECTING", "SHUTDOWN")
    return [catalog for catalog in view.peek(queries.CATALOGS) if connection_state(catalog) in states]


def connection_state(catalog: Obj) -> str:
    return dig_text(catalog, "status", "connectionState", "lastObservedState")
