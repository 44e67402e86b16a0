"""Which GitOps tool manages an object, by the marks that each really writes."""

import re

from gpunodes.core.objects import Obj, annotations_of, dig_list, dig_text, labels_of, name_of, namespace_of


def gitops_owner(obj: Obj | None) -> str:
    """The tool that would undo a change to this object, or ""."""
    labels = labels_of(obj)
    if "hive.openshift.io/machine-pool" in labels or "hive.openshift.io/managed" in labels:
        return "Hive"
    if "kustomize.toolkit.fluxcd.io/name" in labels or "helm.toolkit.fluxcd.io/name" in labels:
        return "Flux"
    if _argo_manages(obj):
        return "Argo CD"
    if _config_sync_manages(obj):
        return "Config Sync"
    return "ACM" if _acm_manages(obj) else ""


def _argo_manages(obj: Obj | None) -> bool:
    labels, tracking_id = labels_of(obj), annotations_of(obj).get("argocd.argoproj.io/tracking-id")
    if tracking_id:
        # APP:GROUP/KIND:NAMESPACE/NAME. Argo CD disowns a copy, whose id names the original.
        match = re.fullmatch(r"[^:]+:([^:/]*)/([^:/]+):([^:/]*)/(.+)", tracking_id)
        return match is not None and _is_named(obj, *match.groups())
    # Helm and Kustomize set this label too, so it counts only where Argo CD has written the object.
    managers = [entry.get("manager") for entry in dig_list(obj, "metadata", "managedFields")]
    by_label = "app.kubernetes.io/instance" in labels and "argocd-controller" in managers
    return by_label or "argocd.argoproj.io/instance" in labels


def _config_sync_manages(obj: Obj | None) -> bool:
    annotations = annotations_of(obj)
    # GROUP_KIND_NAMESPACE_NAME, with no namespace for a cluster-scoped object.
    match = re.fullmatch(
        r"([^_]*)_([^_]+)_(?:([^_]+)_)?([^_]+)", annotations.get("configsync.gke.io/resource-id") or ""
    )
    enabled = annotations.get("configmanagement.gke.io/managed") == "enabled"
    return enabled and match is not None and _is_named(obj, *match.groups(""))


def _acm_manages(obj: Obj | None) -> bool:
    """Whether an application subscription or a ManifestWork delivers the object."""
    owners = [owner.get("kind") for owner in dig_list(obj, "metadata", "ownerReferences")]
    is_subscribed = "apps.open-cluster-management.io/hosting-subscription" in annotations_of(obj)
    return "AppliedManifestWork" in owners or is_subscribed


def _is_named(obj: Obj | None, group: str, kind: str, namespace: str, name: str) -> bool:
    """Whether the parts identify this very object."""
    # The items of a list may lack their type, and Argo CD gives cluster-scoped objects its application's namespace.
    api_version = dig_text(obj, "apiVersion")
    return (
        name == name_of(obj)
        and namespace_of(obj) in ("", namespace)
        and dig_text(obj, "kind").lower() in ("", kind.lower())
        and (not api_version or api_version.rpartition("/")[0] == group)
    )
