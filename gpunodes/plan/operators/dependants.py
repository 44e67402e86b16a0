"""What other people have that needs an operator, or lives in its namespace. `uninstall` leaves those be."""

import json

from gpunodes.cluster.features import FEATURE
from gpunodes.cluster.installs import GPU, NFD, Install, find_install, own_csvs, pod_template
from gpunodes.cluster.marks import is_ours
from gpunodes.core import queries
from gpunodes.core.objects import Obj, dig, dig_list, dig_map, is_deleting, labels_of, name_of, namespace_of, ref
from gpunodes.core.queries import Kind, Query
from gpunodes.core.snapshot import View

_FEATURE_RULES = (
    Query(Kind("NodeFeatureRule", "nfd.k8s-sigs.io/v1alpha1", "nodefeaturerules", namespaced=False)),
    Query(Kind("NodeFeatureRule", "nfd.openshift.io/v1alpha1", "nodefeaturerules")),
)
# Operators that find their hardware by NFD's labels, but do not tell OLM that they need it.
_PACKAGES_THAT_NEED_NFD = (
    *("amd-gpu-operator", "nvidia-network-operator", "sandboxed-containers-operator"),
    *("intel-device-plugins-operator", "habana-ai-operator", "gaudi-base-operator", "sriov-network-operator"),
)
_STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets")
_WORKLOADS = (queries.DAEMON_SETS.kind, queries.DEPLOYMENT, _STATEFUL_SET, queries.CRON_JOBS.kind)
_KINDS_WORTH_KEEPING = (
    *(queries.OPERATOR_GROUP, queries.CONFIG_MAP),
    *(*_WORKLOADS, Kind("ReplicaSet", "apps/v1", "replicasets"), queries.JOBS.kind, queries.POD),
    Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims"),
)
# What one of these owns is judged by its owner.
_JUDGED_OWNERS = {
    *(kind.name for kind in _KINDS_WORTH_KEEPING),
    *(kind.name for kind in (queries.CSV, queries.CLUSTER_POLICY, queries.NVIDIA_DRIVER, queries.NFD_INSTANCE)),
}
_IN_EVERY_NAMESPACE = ("kube-root-ca.crt", "openshift-service-ca.crt", "odh-trusted-ca-bundle")


def gpu_operator_users(view: View) -> list[str]:
    """The GPU Operator's custom resources that gpunodes did not make."""
    return _not_ours(view, queries.POLICIES, queries.NVIDIA_DRIVERS, queries.GPU_CLUSTERS)


def nfd_users(view: View, gpu_operator_stays: bool) -> list[str]:
    """What would break without NFD's labels."""
    users = [GPU.title] if gpu_operator_stays else []
    users += _not_ours(view, queries.NFD_INSTANCES, queries.DEVICE_CONFIGS, *_FEATURE_RULES)
    for subscription in view.need(queries.SUBSCRIPTIONS):
        if dig(subscription, "spec", "name") in _PACKAGES_THAT_NEED_NFD:
            users.append(ref("Subscription", subscription))
    users += [
        ref("Module", obj) for obj in view.need(queries.MODULES) if _names_a_feature(dig(obj, "spec", "selector"))
    ]
    return users or _selecting_on_features(view)


def _not_ours(view: View, *listed: Query) -> list[str]:
    view.expect(*listed)
    return [ref(query.kind.name, obj) for query in listed for obj in view.need(query) if not is_ours(obj)]


def _selecting_on_features(view: View) -> list[str]:
    """The workloads that choose their nodes by NFD's labels, apart from the two operators' own.

    A pod that runs has its node already. So pods are read only where that is cheap: on GPU nodes, or on none yet.
    """
    homes = (find_install(view, GPU).namespace, find_install(view, NFD).namespace)
    pods, workloads = queries.live_pods_on()._replace(on_gpu_nodes=True), list(map(Query, _WORKLOADS))
    view.expect(pods, *workloads)
    specs = [("Pod", pod, dig_map(pod, "spec")) for pod in view.need(pods)]
    for query in workloads:
        for obj in view.need(query):
            specs.append((query.kind.name, obj, pod_template(dig_map(obj, "spec", "jobTemplate") or obj)))
    return [
        ref(kind, obj)
        for kind, obj, spec in specs
        if namespace_of(obj) not in homes and _names_a_feature([spec.get("nodeSelector"), spec.get("affinity")])
    ]


def _names_a_feature(selector: object) -> bool:
    return FEATURE in json.dumps(selector)


def other_operators_in(view: View, install: Install) -> list[str]:
    """The Subscriptions and CSVs beside the operator's own. An operator runs on when its Subscription is deleted."""
    own = [install.subscription, *own_csvs(view, install.product)]
    return [
        ref(query.kind.name, obj)
        for query in (queries.SUBSCRIPTIONS, queries.CSVS)
        for obj in view.need(query)
        if namespace_of(obj) == install.namespace and obj not in own and not is_deleting(obj)
    ]


def others_in(view: View, install: Install) -> list[str]:
    """What someone else has put in the operator's namespace."""
    listed = [Query(kind, install.namespace) for kind in _KINDS_WORTH_KEEPING]
    view.expect(*listed)
    return [ref(query.kind.name, obj) for query in listed for obj in view.need(query) if _is_someone_elses(obj)]


def _is_someone_elses(obj: Obj) -> bool:
    """What OLM or the platform has made is nobody's."""
    owners = {owner.get("kind") for owner in dig_list(obj, "metadata", "ownerReferences")}
    is_made = not owners.isdisjoint(_JUDGED_OWNERS) or "olm.owner" in labels_of(obj)
    return not (is_ours(obj) or is_made or name_of(obj) in _IN_EVERY_NAMESPACE)
