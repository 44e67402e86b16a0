"""Recognising NFD and the GPU operator, however they were installed."""

import re
from dataclasses import dataclass

from gpunodes.cluster.pods import current
from gpunodes.core import queries
from gpunodes.core.objects import (
    Obj,
    Version,
    annotations_of,
    created,
    dig,
    dig_list,
    dig_map,
    dig_text,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    version_in,
)
from gpunodes.core.queries import Query
from gpunodes.core.snapshot import View


@dataclass(frozen=True)
class Product:
    title: str
    packages: tuple[str, ...]  # the first is the one that gpunodes installs
    catalog: str  # preferred among those that offer it
    namespace: str
    deployment: str
    instances: Query

    def owns(self, csv_name: str) -> bool:
        return csv_name.split(".")[0] in self.packages


NFD = Product(
    "NFD",
    ("nfd", "node-feature-discovery"),
    "redhat-operators",
    "openshift-nfd",
    "nfd-controller-manager",
    queries.NFD_INSTANCES,
)
GPU = Product(
    "the GPU Operator",
    ("gpu-operator-certified", "gpu-operator"),
    "certified-operators",
    "nvidia-gpu-operator",
    "gpu-operator",
    queries.POLICIES,
)
_NFD_WORKER = re.compile(r"nfd-worker|node-feature-discovery-worker")


@dataclass(frozen=True)
class Install:
    product: Product
    subscription: Obj | None
    csv: Obj | None
    extension: Obj | None
    deployment: Obj | None
    pod: Obj | None
    instance: Obj | None
    namespace: str
    version: Version

    @property
    def present(self) -> bool:
        """A CRD or a custom resource proves nothing: both outlive an uninstall."""
        return bool(self.subscription or self.csv or self.extension or self.deployment or self.pod)

    @property
    def succeeded(self) -> bool:
        return dig_text(self.csv, "status", "phase") == "Succeeded"


def install_queries(product: Product) -> tuple[Query, ...]:
    deployment = queries.named(queries.DEPLOYMENT, product.deployment)
    return queries.SUBSCRIPTIONS, queries.CSVS, deployment, queries.EXTENSIONS, product.instances


def find_install(view: View, product: Product) -> Install:
    return view.once(product, lambda: _find(view, product))


def require_readable(view: View, product: Product) -> None:
    """To be called before concluding that an operator is missing."""
    if view.listing(product.instances).absent and not view.listing(queries.SUBSCRIPTIONS).problem:
        return  # no CRD, and none on its way
    for query in install_queries(product):
        if query != queries.EXTENSIONS:
            view.need(query)


def own_csvs(view: View, product: Product) -> list[Obj]:
    """The operator's ClusterServiceVersions. During an upgrade there are two."""
    namespace = find_install(view, product).namespace
    csvs = (csv for csv in view.peek(queries.CSVS) if namespace_of(csv) == namespace and not is_deleting(csv))
    return [csv for csv in csvs if product.owns(name_of(csv)) and not _is_copy(csv)]


def related_images(install: Install) -> dict[str, str]:
    """The images that the operator's CSV lists, by name."""
    images = dig_list(install.csv, "spec", "relatedImages")
    return {dig_text(image, "name"): dig_text(image, "image") for image in images}


def _find(view: View, product: Product) -> Install:
    subscriptions, csvs, deployments, extensions, instances = map(view.peek, install_queries(product))
    csv = _own_csv(product, csvs)
    subscription = _own_subscription(product, subscriptions, csv)
    extension = _own_extension(product, extensions)
    deployment = next(iter(deployments), None)
    pod = current(view.peek(queries.OPERATOR_PODS)) if product is GPU else None

    namespace = namespace_of(csv or subscription or deployment or pod) or dig_text(extension, "spec", "namespace")
    instance = _own_instance(product, instances, namespace)
    namespace = namespace or _namespace_by_instance(product, instance)
    version = _version(csv, extension, deployment or pod)
    return Install(product, subscription, csv, extension, deployment, pod, instance, namespace, version)


def _own_csv(product: Product, csvs: list[Obj]) -> Obj | None:
    """During an upgrade there are two, and the one that works counts."""

    def rank(csv: Obj) -> tuple[bool, Version]:
        return dig(csv, "status", "phase") == "Succeeded", version_in(name_of(csv))

    return max((csv for csv in csvs if product.owns(name_of(csv)) and not _is_copy(csv)), key=rank, default=None)


def _own_subscription(product: Product, subscriptions: list[Obj], csv: Obj | None) -> Obj | None:
    own = [subscription for subscription in subscriptions if dig(subscription, "spec", "name") in product.packages]
    return max(own, key=lambda subscription: namespace_of(subscription) == namespace_of(csv), default=None)


def _own_extension(product: Product, extensions: list[Obj]) -> Obj | None:
    for extension in extensions:
        if dig(extension, "spec", "source", "catalog", "packageName") in product.packages:
            return extension
    return None


def _own_instance(product: Product, instances: list[Obj], namespace: str) -> Obj | None:
    if product is NFD and namespace:  # the operator ignores an instance in any other namespace
        instances = [instance for instance in instances if namespace_of(instance) == namespace]
    return min(instances, key=_precedence, default=None)


def _namespace_by_instance(product: Product, instance: Obj | None) -> str:
    return dig_text(instance, "status", "namespace") or namespace_of(instance) or product.namespace


def _version(csv: Obj | None, extension: Obj | None, workload: Obj | None) -> Version:
    """From OLM, OLM v1 or Helm, whichever installed it."""
    return version_in(
        dig_text(csv, "spec", "version")
        or name_of(csv)
        or dig_text(extension, "status", "install", "bundle", "version")
        or labels_of(workload).get("app.kubernetes.io/version", "")
    )


def _is_copy(csv: Obj) -> bool:
    home = annotations_of(csv).get("olm.operatorNamespace", namespace_of(csv))
    return dig(csv, "status", "reason") == "Copied" or "olm.copiedFrom" in labels_of(csv) or home != namespace_of(csv)


def _precedence(instance: Obj) -> tuple[bool, object]:
    return dig(instance, "status", "state") in (None, "ignored"), created(instance)


def cluster_policy(view: View) -> Obj | None:
    """The one ClusterPolicy that the operator acts on."""
    return view.once(cluster_policy, lambda: min(view.peek(queries.POLICIES), key=_precedence, default=None))


def nfd_worker(view: View) -> Obj | None:
    """NFD's worker DaemonSet. A Helm install has this and no operator."""
    return view.once(nfd_worker, lambda: next(filter(_is_nfd_worker, view.peek(queries.DAEMON_SETS)), None))


def _is_nfd_worker(daemon_set: Obj) -> bool:
    words = [name_of(daemon_set)]
    for container in dig_list(pod_template(daemon_set), "containers"):
        words += [dig_text(container, "name"), *map(str, dig_list(container, "command"))]
    return any(map(_NFD_WORKER.search, words))


def standalone_plugin(view: View) -> Obj | None:
    """The DaemonSet of an NVIDIA device plugin that someone runs without the operator."""
    daemon_sets = view.peek(queries.DAEMON_SETS)
    return view.once(standalone_plugin, lambda: next(filter(_is_standalone_plugin, daemon_sets), None))


def _is_standalone_plugin(daemon_set: Obj) -> bool:
    is_plugin = bool(re.search(r"nvidia.*device-plugin", name_of(daemon_set)))
    return is_plugin and not dig(daemon_set, "metadata", "ownerReferences")


def pod_template(daemon_set: Obj | None) -> Obj:
    return dig_map(daemon_set, "spec", "template", "spec")


def release_of(view: View) -> Version:
    """The OpenShift release that is fully in force: during an upgrade, still the old one."""
    status = dig_map(next(iter(view.peek(queries.CLUSTER_VERSIONS)), None), "status")
    completed = next((entry for entry in dig_list(status, "history") if entry.get("state") == "Completed"), None)
    return version_in(dig_text(completed or status.get("desired"), "version"))
