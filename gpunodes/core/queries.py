"""Everything that gpunodes reads from a cluster. This one table drives fetching, bundles and the example RBAC."""

from typing import NamedTuple

MACHINE_API = "openshift-machine-api"
ON_NODE = ",spec.nodeName="  # ends the fields of a list of one node's pods


class Kind(NamedTuple):
    name: str
    api_version: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """As oc and RBAC errors spell it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


class Query(NamedTuple):
    """One list call."""

    kind: Kind
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    # Served from the API server's cache, which may be a moment behind. Otherwise it would read every pod in the
    # cluster from etcd, once for each selector.
    cached: bool = False
    guards_work: bool = False  # cached only for a plan: before a pod is ended, nothing older than now will do
    on_gpu_nodes: bool = False  # pods on other nodes may be left out
    # Set by engine/narrowing.py alone: the nodes whose lists it has merged, and those that it has the server leave out.
    on_nodes: frozenset[str] = frozenset()
    except_nodes: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return self.kind.resource + (f" in {self.namespace}" if self.namespace else "")


POD = Kind("Pod", "v1", "pods")
EVENT = Kind("Event", "v1", "events")
NODE = Kind("Node", "v1", "nodes", namespaced=False)
NAMESPACE_KIND = Kind("Namespace", "v1", "namespaces", namespaced=False)
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")
CONTROLLER_REVISION = Kind("ControllerRevision", "apps/v1", "controllerrevisions")
MACHINE_SET = Kind("MachineSet", "machine.openshift.io/v1beta1", "machinesets")
MACHINE = Kind("Machine", "machine.openshift.io/v1beta1", "machines")
MACHINE_AUTOSCALER = Kind("MachineAutoscaler", "autoscaling.openshift.io/v1beta1", "machineautoscalers")
CLUSTER_AUTOSCALER = Kind("ClusterAutoscaler", "autoscaling.openshift.io/v1", "clusterautoscalers", namespaced=False)
SUBSCRIPTION = Kind("Subscription", "operators.coreos.com/v1alpha1", "subscriptions")
OPERATOR_GROUP = Kind("OperatorGroup", "operators.coreos.com/v1", "operatorgroups")
INSTALL_PLAN = Kind("InstallPlan", "operators.coreos.com/v1alpha1", "installplans")
CSV = Kind("ClusterServiceVersion", "operators.coreos.com/v1alpha1", "clusterserviceversions")
PACKAGE = Kind("PackageManifest", "packages.operators.coreos.com/v1", "packagemanifests")
NFD_INSTANCE = Kind("NodeFeatureDiscovery", "nfd.openshift.io/v1", "nodefeaturediscoveries")
CLUSTER_POLICY = Kind("ClusterPolicy", "nvidia.com/v1", "clusterpolicies", namespaced=False)
NVIDIA_DRIVER = Kind("NVIDIADriver", "nvidia.com/v1alpha1", "nvidiadrivers", namespaced=False)

NODES = Query(NODE)
MACHINE_SETS = Query(MACHINE_SET, MACHINE_API)
MACHINES = Query(MACHINE, MACHINE_API)
MACHINE_AUTOSCALERS = Query(MACHINE_AUTOSCALER, MACHINE_API)
CLUSTER_AUTOSCALERS = Query(CLUSTER_AUTOSCALER)
HEALTH_CHECKS = Query(Kind("MachineHealthCheck", "machine.openshift.io/v1beta1", "machinehealthchecks"), MACHINE_API)
INFRASTRUCTURES = Query(Kind("Infrastructure", "config.openshift.io/v1", "infrastructures", namespaced=False))
CLUSTER_VERSIONS = Query(Kind("ClusterVersion", "config.openshift.io/v1", "clusterversions", namespaced=False))
POOLS = Query(Kind("MachineConfigPool", "machineconfiguration.openshift.io/v1", "machineconfigpools", namespaced=False))
CSRS = Query(
    Kind("CertificateSigningRequest", "certificates.k8s.io/v1", "certificatesigningrequests", namespaced=False)
)
BUDGETS = Query(Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets"))
DAEMON_SETS = Query(Kind("DaemonSet", "apps/v1", "daemonsets"))
TOOLKIT_STREAM = Query(
    Kind("ImageStream", "image.openshift.io/v1", "imagestreams"), "openshift", fields="metadata.name=driver-toolkit"
)
CLI_STREAM = Query(TOOLKIT_STREAM.kind, "openshift", fields="metadata.name=cli")
REQUEUED_DRAINS = Query(EVENT, MACHINE_API, fields="reason=DrainRequeued")  # these are not Warnings

# What enforces a set's TTL.
CRON_JOBS = Query(Kind("CronJob", "batch/v1", "cronjobs"), MACHINE_API)
JOBS = Query(Kind("Job", "batch/v1", "jobs"), MACHINE_API)
SERVICE_ACCOUNTS = Query(Kind("ServiceAccount", "v1", "serviceaccounts"), MACHINE_API)
ROLES = Query(Kind("Role", "rbac.authorization.k8s.io/v1", "roles"), MACHINE_API)
ROLE_BINDINGS = Query(Kind("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings"), MACHINE_API)

SUBSCRIPTIONS = Query(SUBSCRIPTION)
CATALOGS = Query(Kind("CatalogSource", "operators.coreos.com/v1alpha1", "catalogsources"), "openshift-marketplace")
OPERATOR_GROUPS = Query(OPERATOR_GROUP)
CSVS = Query(CSV, labels="!olm.copiedFrom")
EXTENSIONS = Query(Kind("ClusterExtension", "olm.operatorframework.io/v1", "clusterextensions", namespaced=False))
NFD_INSTANCES = Query(NFD_INSTANCE)
POLICIES = Query(CLUSTER_POLICY)
NVIDIA_DRIVERS = Query(NVIDIA_DRIVER)
GPU_CLUSTERS = Query(Kind("GPUCluster", "nvidia.com/v1alpha1", "gpuclusters", namespaced=False))
SLICES = Query(Kind("ResourceSlice", "resource.k8s.io/v1", "resourceslices", namespaced=False))

DEVICE_CONFIGS = Query(Kind("DeviceConfig", "amd.com/v1alpha1", "deviceconfigs"))
MODULES = Query(Kind("Module", "kmm.sigs.x-k8s.io/v1beta1", "modules"))
NODE_MODULES = Query(Kind("NodeModulesConfig", "kmm.sigs.x-k8s.io/v1beta1", "nodemodulesconfigs", namespaced=False))

# A healthy cluster is judged from these four kinds of pod. One list for each keeps the pages parallel.
DRIVER_PODS = Query(POD, labels="app.kubernetes.io/component=nvidia-driver", cached=True)
TOOLKIT_PODS = Query(POD, labels="app=nvidia-container-toolkit-daemonset", cached=True)
PLUGIN_PODS = Query(POD, labels="app=nvidia-device-plugin-daemonset", cached=True)
VALIDATOR_PODS = Query(POD, labels="app=nvidia-operator-validator", cached=True)
OPERATOR_PODS = Query(POD, labels="app=gpu-operator", cached=True)
# Workloads. A broken driver leaves seven operands unstarted on each node, which would dwarf them.
_WAITING_OPERANDS = (
    *("nvidia-container-toolkit-daemonset", "nvidia-device-plugin-daemonset", "nvidia-operator-validator"),
    *("gpu-feature-discovery", "nvidia-dcgm", "nvidia-dcgm-exporter", "nvidia-mig-manager"),
)
UNSTARTED_PODS = Query(
    POD,
    labels=",".join(f"app!={app}" for app in _WAITING_OPERANDS),
    fields="status.phase!=Running,status.phase!=Succeeded",
    cached=True,
    on_gpu_nodes=True,
)


def pods_in(namespace: str) -> Query:
    return Query(POD, namespace)


def live_pods_on(node: str = "") -> Query:
    """Pods that still hold their resources: on one node, or on all."""
    fields = "status.phase!=Succeeded,status.phase!=Failed" + (ON_NODE + node if node else "")
    return Query(POD, fields=fields, cached=True)


def events_in(namespace: str) -> Query:
    return Query(EVENT, namespace, fields="type=Warning")


def install_plans_in(namespace: str) -> Query:
    return Query(INSTALL_PLAN, namespace)


def named(kind: Kind, name: str, namespace: str = "") -> Query:
    return Query(kind, namespace, fields=f"metadata.name={name}")


# What nearly every verdict needs, fetched at once. Checks ask for the rest when they meet a fault.
FIRST_LOOK = (NODES, MACHINE_SETS, MACHINES, POLICIES, DRIVER_PODS, TOOLKIT_PODS, PLUGIN_PODS, VALIDATOR_PODS)
# What `verify` reads besides, for its advice.
FOR_ADVICE = (OPERATOR_PODS, SUBSCRIPTIONS, POOLS, CSRS, UNSTARTED_PODS)
_ON_A_FAULT = (
    *(HEALTH_CHECKS, CLUSTER_VERSIONS, POOLS, CSRS, BUDGETS, DAEMON_SETS, TOOLKIT_STREAM),
    *(SUBSCRIPTIONS, OPERATOR_GROUPS, CSVS, EXTENSIONS, CATALOGS, NFD_INSTANCES, NVIDIA_DRIVERS),
    *(GPU_CLUSTERS, SLICES, DEVICE_CONFIGS, MODULES, NODE_MODULES),
    *(CRON_JOBS, JOBS, SERVICE_ACCOUNTS, ROLES, ROLE_BINDINGS),
)
# Every kind that verify may read.
VERIFY_KINDS = frozenset(
    {POD, EVENT, DEPLOYMENT, INSTALL_PLAN, PACKAGE, *(query.kind for query in FIRST_LOOK + _ON_A_FAULT)}
)
