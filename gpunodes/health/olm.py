"""Why OLM has not finished installing an operator."""

import re

from gpunodes.core import sources
from gpunodes.core.findings import Finding, finding
from gpunodes.core.machines import is_ours
from gpunodes.core.objects import (
    Obj,
    changed,
    condition,
    created,
    dig,
    dig_list,
    dig_text,
    holds,
    name_of,
    namespace_of,
    ref,
)
from gpunodes.core.snapshot import View
from gpunodes.core.text import command, count
from gpunodes.health import patience
from gpunodes.health.installs import Install, Product
from gpunodes.rules.stack import patch_command

APPROVAL = {"spec": {"approved": True}}
_GROUP_REASONS = ("NoOperatorGroup", "TooManyOperatorGroups", "UnsupportedOperatorGroup")
_LASTING_REASONS = ("InterOperatorGroupOwnerConflict", "OwnerConflict", "InstallComponentFailedNoRetry")


def groups_in(view: View, namespace: str) -> list[Obj]:
    return [group for group in view.need(sources.OPERATOR_GROUPS) if namespace_of(group) == namespace]


def group_trouble(view: View, namespace: str) -> Finding | None:
    """With none or several groups, OLM stops without a word."""
    groups = groups_in(view, namespace)
    refs = [ref("OperatorGroup", group) for group in groups] or [f"namespace/{namespace}"]
    if len(groups) != 1:
        message = (
            f"Namespace {namespace} has {count(len(groups), 'OperatorGroup')}; "
            "OLM installs nothing unless there is exactly one."
        )
        fix = (
            command("oc", "delete", "operatorgroup", name_of(max(groups, key=created)), "-n", namespace)
            if groups
            else "gpunodes install"
        )
        return finding("operator-group", message, *refs, evidence=", ".join(map(name_of, groups)), fix=fix)
    if len(dig_list(groups[0], "spec", "targetNamespaces")) != 1 and not dig(groups[0], "spec", "selector"):
        message = (
            f"The OperatorGroup in {namespace} targets all or several namespaces, which this operator does not support."
        )
        return finding("operator-group", message, *refs)
    return None


def install_plan(view: View, product: Product, namespace: str, subscription: Obj | None) -> Obj | None:
    """The plan that the Subscription points at or, with no Subscription, the newest that names the product."""
    plans = view.peek(sources.install_plans_in(namespace))
    if pointed := dig_text(subscription, "status", "installPlanRef", "name"):
        return next((plan for plan in plans if name_of(plan) == pointed), None)
    recent = (plan for plan in plans if created(plan) >= created(subscription))
    naming = [plan for plan in recent if any(map(product.owns, dig_list(plan, "spec", "clusterServiceVersionNames")))]
    return max(naming, key=created, default=None)


def unapproved_first_plan(view: View, install: Install) -> Obj | None:
    if not install.subscription or install.csv or dig(install.subscription, "status", "installedCSV"):
        return None
    plan = install_plan(view, install.product, install.namespace, install.subscription)
    return plan if plan and not dig(plan, "spec", "approved") else None


def may_approve(view: View, install: Install, plan: Obj) -> bool:
    """Only our own install, and never an upgrade: one plan covers every Subscription in its namespace."""
    installed = {
        name_of(csv).split(".")[0] for csv in view.peek(sources.CSVS) if namespace_of(csv) == install.namespace
    }
    planned = {name.split(".")[0] for name in dig_list(plan, "spec", "clusterServiceVersionNames")}
    return is_ours(install.subscription) and installed.isdisjoint(planned)


def plan_failure(plan: Obj | None) -> Finding | None:
    if not plan or dig(plan, "status", "phase") != "Failed":
        return None
    said = dig_text(condition(plan, "Installed"), "message") or dig_text(plan, "status", "message")
    # The message can embed the whole CSV; the cause follows it.
    evidence = said.rpartition("validation failure list:")[2]
    names = ", ".join(dig_list(plan, "spec", "clusterServiceVersionNames"))
    code = "bundle-unpack-failed" if re.search(r"[Bb]undle unpacking failed", said) else "installplan-failed"
    return finding(code, f"The InstallPlan for {names} failed.", ref("InstallPlan", plan), evidence=evidence)


def olm_trouble(view: View, install: Install, installing: bool) -> Finding | None:
    if install.extension and not holds(install.extension, "Installed"):
        return _extension_trouble(view, install.extension, install.product)
    subject = install.subscription or install.csv
    if not subject or install.succeeded:
        return None
    view.expect(sources.OPERATOR_GROUPS, sources.install_plans_in(install.namespace))
    subject_ref = ref("Subscription" if install.subscription else "ClusterServiceVersion", subject)
    since = max(created(subject), created(install.csv))
    return (
        (None if view.listing(sources.OPERATOR_GROUPS).problem else group_trouble(view, install.namespace))
        or (_csv_trouble(install.csv) if install.csv else _subscription_trouble(view, install, subject, installing))
        or patience.starting(
            view, "operator", f"OLM to install {install.product.title}", since, patience.INSTALL, subject_ref
        )
    )


def _extension_trouble(view: View, extension: Obj, product: Product) -> Finding:
    progress, subject = condition(extension, "Progressing"), ref("ClusterExtension", extension)
    said = dig_text(progress, "message")
    if progress.get("reason") in ("Blocked", "Retrying"):
        fix, final = "Correct the ClusterExtension.", progress["reason"] == "Blocked"
        return finding(
            "resolution-failed", f"OLM v1 cannot install {product.title}.", subject, evidence=said, fix=fix, final=final
        )
    return patience.starting(
        view,
        "operator",
        f"OLM to install {product.title}",
        created(extension),
        patience.INSTALL,
        subject,
        evidence=said,
    )


def _subscription_trouble(view: View, install: Install, subscription: Obj, installing: bool) -> Finding | None:
    plan = install_plan(view, install.product, install.namespace, subscription)
    if failure := plan_failure(plan):
        return failure
    subject, title = ref("Subscription", subscription), install.product.title

    def said(type_: str) -> str:
        entry = condition(subscription, type_)
        return (dig_text(entry, "message") or dig_text(entry, "reason") or type_) if holds(subscription, type_) else ""

    if evidence := said("BundleUnpackFailed"):
        return finding(
            "bundle-unpack-failed", f"OLM could not unpack the bundle of {title}.", subject, evidence=evidence
        )
    if evidence := said("InstallPlanFailed") or said("InstallPlanMissing"):
        evidence = evidence.rpartition("validation failure list:")[2]
        return finding(
            "installplan-failed", f"The InstallPlan of {title} failed or is gone.", subject, evidence=evidence
        )
    catalogs, resolution = said("CatalogSourcesUnhealthy"), said("ResolutionFailed")
    if "targeted" in catalogs or (
        resolution and condition(subscription, "ResolutionFailed").get("reason") == "ErrorPreventedResolution"
    ):
        evidence = catalogs if "targeted" in catalogs else resolution
        message = f"OLM cannot install {title} while a catalog is missing or down."
        return finding("catalog-unhealthy", message, subject, evidence=evidence, final=evidence.endswith("missing"))
    if resolution:
        # OLM can trip over the CSV that it has only just created.
        fleeting = (
            "not referenced by a subscription" in resolution
            and view.age(changed(subscription, "ResolutionFailed")) < patience.MINUTE
        )
        return finding(
            "resolution-failed",
            f"OLM cannot resolve the Subscription of {title}.",
            subject,
            evidence=resolution,
            final=not fleeting,
        )
    waiting = unapproved_first_plan(view, install)
    if waiting and not (installing and may_approve(view, install, waiting)):
        fix = patch_command("InstallPlan", waiting, APPROVAL)
        return finding(
            "installplan-approval",
            f"The InstallPlan of {title} waits for manual approval.",
            ref("InstallPlan", waiting),
            fix=fix,
        )
    return None


def _csv_trouble(csv: Obj) -> Finding | None:
    reason, said = (dig_text(csv, "status", key) for key in ("reason", "message"))
    subject = ref("ClusterServiceVersion", csv)
    for requirement in dig_list(csv, "status", "requirementStatus"):
        if "minKubeVersion" in dig_text(requirement, "message") and requirement.get("status") != "Present":
            return finding(
                "operator-version",
                f"{name_of(csv)} needs a newer Kubernetes.",
                subject,
                evidence=requirement["message"],
            )
    if dig(csv, "status", "phase") != "Failed":
        return None
    if reason in _GROUP_REASONS:  # the count and scope were found right just now, so OLM may yet retry
        return finding(
            "operator-group",
            f"{name_of(csv)} rejects its OperatorGroup.",
            subject,
            evidence=said or reason,
            final=False,
        )
    return finding(
        "csv-failed", f"{name_of(csv)} has failed ({reason}).", subject, evidence=said, final=reason in _LASTING_REASONS
    )
