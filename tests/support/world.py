"""A cluster in memory, for trying `assess` on states that the lab does not simulate. It starts healthy."""

import copy
from datetime import UTC, datetime, timedelta
from functools import cache

from gpunodes.adapters.bundle.selectors import narrowed
from gpunodes.adapters.kube.slim import log_excerpt, slim
from gpunodes.core import queries
from gpunodes.core.snapshot import Listing, Log, Operations, SerialConsole
from gpunodes.core.stages import Stage
from gpunodes.engine.reading import settle
from gpunodes.health.assess import assess
from gpunodes.health.report import Scope
from lab import fleet

GPU_NAMESPACE, MACHINE_API = "nvidia-gpu-operator", "openshift-machine-api"
FEATURE = "feature.node.kubernetes.io/"


def ago(seconds):
    return (datetime.now(UTC) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(type_, status="True", reason="", message="", age=3600):
    return {"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": ago(age)}


@cache
def _healthy(nodes):
    return [slim(queries.POD, one) if one["kind"] == "Pod" else one for one in fleet.objects(nodes)]


class World:
    is_remote = True

    def __init__(self, nodes=1):
        self.objects = copy.deepcopy(_healthy(nodes))
        self.logs, self.operations, self.console = {}, None, None
        self.absent, self.forbidden, self.asked = set(), set(), []
        self.node, self.machine = self.all("Node")[0], self.all("Machine")[0]
        self.machine_set, self.policy = self.all("MachineSet")[-1], self.one("ClusterPolicy")
        self.name, self.labels = self.node["metadata"]["name"], self.node["metadata"]["labels"]
        self.provider = self.machine["spec"]["providerSpec"]["value"]

    def verdict(self, until="workload", **scope):
        return settle(self, lambda view: assess(view, Scope(until=Stage(until), advice=True, **scope)))

    def now(self):
        return datetime.now(UTC)

    def listing(self, source):
        if source.kind.name in self.forbidden:
            return Listing([], problem=f"cannot list {source.kind.plural}")
        return Listing(narrowed(self.all(source.kind.name), source), absent=source.kind.name in self.absent)

    def answer(self, question):
        self.asked.append(question)
        if isinstance(question, Log):
            every_pods = self.logs.get((question.container, question.previous), "")
            return log_excerpt(self.logs.get((question.pod, question.container), every_pods).encode())
        return {Operations: self.operations, SerialConsole: self.console}.get(type(question))

    def all(self, kind, start=""):
        return [one for one in self.objects if one["kind"] == kind and one["metadata"]["name"].startswith(start)]

    def one(self, kind, start=""):
        return self.all(kind, start)[0]

    def add(self, kind, name, namespace="", age=3600, labels=None, **body):
        metadata = {"name": name, "namespace": namespace, "creationTimestamp": ago(age), "labels": labels or {}}
        self.objects.append({"kind": kind, "metadata": metadata, **body})
        return self.objects[-1]

    def drop(self, kind, start=""):
        doomed = {id(one) for one in self.all(kind, start)}
        self.objects = [one for one in self.objects if id(one) not in doomed]

    def event(self, subject, reason, message, age=10):
        metadata = subject["metadata"]
        about = {"name": metadata["name"]}
        name = f"event-{len(self.objects)}"
        self.add(
            "Event",
            name,
            metadata["namespace"],
            age,
            type="Warning",
            reason=reason,
            message=message,
            involvedObject=about,
        )

    def gpus(self, allocatable, capacity=None, name="nvidia.com/gpu"):
        self.node["status"]["allocatable"][name] = str(allocatable)
        self.node["status"]["capacity"][name] = str(allocatable if capacity is None else capacity)

    def unready(self, pod, container, age=3600, **status):
        """Holds every pod of that name at the container."""
        for one in self.all("Pod", pod):
            one["status"]["conditions"] = [condition("Ready", "False", age=age)]
            statuses = one["status"]["initContainerStatuses"] + one["status"]["containerStatuses"]
            next(each for each in statuses if each["name"] == container).update(
                {"ready": False, "state": {"running": {}}} | status
            )

    def crash(self, pod, container, log, restarts=6, reason="Error", finished=5):
        last = {"terminated": {"exitCode": 1, "reason": reason, "finishedAt": ago(finished)}}
        self.unready(
            pod, container, restartCount=restarts, state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=last
        )
        self.logs[container, True] = log

    def crash_driver(self, log, **options):
        self.gpus(0)
        self.crash("nvidia-driver", "nvidia-driver-ctr", log, **options)
        self.unready("nvidia-container-toolkit", "driver-validation")
        self.unready("nvidia-operator-validator", "driver-validation")
        self.unready("nvidia-device-plugin", "toolkit-validation")

    def no_operands(self):
        self.gpus(0)
        self.drop("Pod", "nvidia-")

    def unclaimed(self):
        """NFD has labelled the node, and the GPU operator has not acted."""
        self.no_operands()
        self.forget("nvidia.com/")

    def unlabelled(self):
        self.unclaimed()
        self.forget(FEATURE)

    def forget(self, prefix):
        for key in [key for key in self.labels if key.startswith(prefix)]:
            del self.labels[key]

    def no_node(self, phase, age=3600, **status):
        self.drop("Node", self.name)
        self.drop("Pod", "nvidia-")
        self.machine["metadata"]["creationTimestamp"] = ago(age)
        self.machine["status"] = {"phase": phase, **status}
        if phase == "Provisioning" and "providerStatus" not in status:
            del self.machine["spec"]["providerID"]

    def refuse(self, message):
        self.no_node("Failed", errorMessage=f"error launching instance: googleapi: {message}")

    def uninstall(self, namespace):
        instance = "ClusterPolicy" if namespace == GPU_NAMESPACE else ""
        self.objects = [
            one for one in self.objects if one["metadata"].get("namespace") != namespace and one["kind"] != instance
        ]

    def installing(self, *conditions):
        """The GPU operator has a Subscription and no more."""
        self.unclaimed()
        for kind in ("ClusterServiceVersion", "Deployment", "Pod"):
            self.drop(kind, "gpu-operator")
        self.drop("ClusterPolicy")
        self.drop("DaemonSet", "nvidia")
        subscription = self.one("Subscription", "gpu")
        subscription["metadata"]["creationTimestamp"] = ago(60)
        subscription["status"] = {"conditions": list(conditions)}

    def plain_kubernetes(self):
        for kind in ("MachineSet", "Machine", "Subscription", "ClusterServiceVersion", "ClusterVersion", "ImageStream"):
            self.drop(kind)
            self.absent.add(kind)

    def dra(self):
        self.unclaimed()
        self.drop("ClusterPolicy")
        self.add("GPUCluster", "gpu-cluster")
        self.add(
            "ResourceSlice",
            "s",
            spec={"driver": "gpu.nvidia.com", "nodeName": self.name, "devices": [{"name": "gpu-0"}]},
        )

    def amd(self):
        """Turns the node into a working AMD one. Returns its NodeModulesConfig."""
        self.unlabelled()
        self.plain_kubernetes()
        self.labels[f"{FEATURE}amd-gpu"] = "true"
        self.labels.pop("node.kubernetes.io/instance-type", None)
        self.gpus(2, name="amd.com/gpu")
        self.node["status"]["nodeInfo"]["bootID"] = "boot-2"
        self.add("DeviceConfig", "amd", "amd-gpu", spec={"driver": {"enable": True}})
        config = {"kernelVersion": self.node["status"]["nodeInfo"]["kernelVersion"], "containerImage": "amdgpu:1"}
        entry = {"name": "amd", "namespace": "amd-gpu", "config": config}
        loaded = copy.deepcopy(entry) | {"bootId": "boot-2"}
        return self.add("NodeModulesConfig", self.name, spec={"modules": [entry]}, status={"modules": [loaded]})

    def pod(self, name, namespace, container, **spec):
        statuses = {"initContainerStatuses": [], "containerStatuses": [{"name": container, "ready": True}]}
        status = {"phase": "Running", "conditions": [condition("Ready")], **statuses}
        return self.add("Pod", name, namespace, spec={"nodeName": self.name, **spec}, status=status)

    def gpu_pod(self, name, namespace="work", age=60, **status):
        containers = [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]
        pod = self.pod(name, namespace, "main", containers=containers)
        pod["status"] |= {"startTime": ago(age), **status}
        return pod

    def rejected_pod(self, name, why, namespace="work", age=60):
        message = f"Pod was rejected: Allocate failed due to {why}, which is unexpected"
        return self.gpu_pod(name, namespace, age, phase="Failed", message=message, conditions=[], containerStatuses=[])

    def pending_pod(self, message, resource="nvidia.com/gpu", **spec):
        containers = [{"name": "main", "resources": {"limits": {resource: "1"}}}]
        status = {"phase": "Pending", "conditions": [condition("PodScheduled", "False", "Unschedulable", message)]}
        return self.add("Pod", "job", "work", spec={"containers": containers, **spec}, status=status)
