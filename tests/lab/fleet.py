"""A large cluster as plain objects of realistic size, for benchmarks. No I/O."""

import copy
import uuid
from functools import partial

from lab import baseline
from lab.gcp.catalogue import GPUS, ZONES
from lab.gcp.compute import describe
from lab.kube.cache import UNWATCHED
from lab.kube.objects import labels_of, name_of, namespace_of, new
from lab.sim import (
    driver_logs,
    gpu_containers,
    gpu_nodes,
    gpu_operator,
    machines,
    machinesets,
    nfd,
    nfd_worker,
    olm,
    operands,
    packages,
    pod_status,
    provider_spec,
    vms,
)
from lab.sim import nodes as node_objects
from lab.sim.pod_status import Run
from lab.timing import timestamp

MACHINESET = f"{baseline.INFRA}-worker-gpu-a"
NAMESPACE = packages.NAMESPACES[packages.GPU]
VERSION = "4.21.3"
RELEASE = packages.numeric(VERSION)
DRIVER_LOG = driver_logs.SECURE_BOOT  # of every nvidia-driver-ctr in a broken fleet
AGE_SECONDS = 7200
HOST_PATHS = ["/run/nvidia", "/run/nvidia/validations", "/var/lib/kubelet/device-plugins", "/var/run/cdi", "/dev/char"]
SETTINGS = ["NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "DRIVER_ROOT", "MIG_STRATEGY", "WITH_WAIT"]


def objects(nodes, broken=False):
    """The whole cluster: platform, operators, and `nodes` GPU nodes with nine operand pods each."""
    yield from map(stored, [*baseline.platform(VERSION), *baseline.catalogs(VERSION)])
    yield from operator_objects()
    yield from gpu_objects(nodes, broken)


def stored(obj):
    """Add what the API server would."""
    identity = f"{obj['kind']}/{namespace_of(obj)}/{name_of(obj)}"
    obj["metadata"] |= {
        "uid": str(uuid.uuid5(uuid.NAMESPACE_URL, identity)),
        "creationTimestamp": timestamp(AGE_SECONDS),
        "resourceVersion": "1",
        "generation": 1,
    }
    return obj


def field_set(value):
    if isinstance(value, dict):
        return {f"f:{key}": field_set(item) for key, item in value.items()}
    first = value[0] if isinstance(value, list) and value and isinstance(value[0], dict) else {}
    key = next((k for k in ("mountPath", "name", "type") if k in first), None)
    return {f'k:{{"{key}":"{item[key]}"}}': {".": {}, **field_set(item)} for item in value} if key else {}


def with_managed_fields(obj):
    entry = {"apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1", "operation": "Update"}
    entry["time"] = obj["metadata"]["creationTimestamp"]
    own = {"metadata": {"labels": labels_of(obj)}, "spec": obj["spec"]}
    status = {key: None if key.lower().endswith("statuses") else value for key, value in obj["status"].items()}
    obj["metadata"]["managedFields"] = [
        entry | {"manager": "kube-controller-manager", "fieldsV1": field_set(own)},
        entry | {"manager": "kubelet", "subresource": "status", "fieldsV1": field_set({"status": status})},
    ]
    return obj


def condition(type_, status, reason, message):
    return baseline.conditions(**{type_: status})[0] | {"reason": reason, "message": message}


def daemonset_status(desired, ready):
    return {
        **dict.fromkeys(["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled"], desired),
        **dict.fromkeys(["numberReady", "numberAvailable"], ready),
        "numberUnavailable": desired - ready,
        "numberMisscheduled": 0,
        "observedGeneration": 1,
    }


def operator_objects():
    for package, namespace in packages.NAMESPACES.items():
        version = packages.channels(package, RELEASE)[packages.default_channel(package)]
        csv = stored(packages.cluster_service_version(package, version, namespace))
        *prerequisites, subscription = map(stored, packages.subscription_stack(package))
        yield from prerequisites
        status = {"state": "AtLatestKnown", "currentCSV": name_of(csv), "installedCSV": name_of(csv)}
        yield subscription | {"status": status | {"lastUpdated": timestamp(AGE_SECONDS)}}
        yield csv | {"status": {"phase": "Succeeded", "reason": "InstallSucceeded"}}
        deployment = stored(olm.operator_deployment(csv, csv["spec"]["install"]["spec"]["deployments"][0]))
        counts = ["replicas", "readyReplicas", "availableReplicas", "updatedReplicas", "observedGeneration"]
        yield deployment | {"status": dict.fromkeys(counts, 1) | {"conditions": baseline.conditions(Available=True)}}
        yield new_pod(deployment, f"{name_of(deployment)}-0", f"{baseline.INFRA}-worker-a-00000", broken=False)
    instance = stored(packages.node_feature_discovery(VERSION))
    yield instance | {"status": {"conditions": baseline.conditions(Available=True, Degraded=False)}}
    yield stored(nfd.worker_daemonset(instance)) | {"status": daemonset_status(2, 2)}


def gpu_objects(nodes, broken, kubelet_port=10250):
    """Owners come before what they own."""
    policy = stored(packages.cluster_policy())
    # With no driver, only the exporter that waits for nothing is ready.
    unready = [operand for operand in operands.USUAL if broken and operand.init]
    yield policy | {"status": gpu_operator.status(NAMESPACE, "Reconciled", unready, condition)}

    version, ostree = packages.GPU_CHANNELS["stable"], baseline.OSTREE_VERSION
    daemonsets = []
    for operand in operands.USUAL:
        daemonset = stored(operands.daemonset(operand, policy, NAMESPACE, version, ostree, [ostree]))
        fill_out(daemonset["spec"]["template"]["spec"])
        daemonsets.append(daemonset | {"status": daemonset_status(nodes, 0 if operand in unready else nodes)})
    yield from daemonsets

    gpu = {"machineType": "a2-highgpu-1g", "onHostMaintenance": "Terminate"}
    machineset = stored(baseline.machineset(MACHINESET, ZONES[0], nodes, **gpu))
    holder = machineset["spec"]["template"]["spec"]["providerSpec"]
    holder["value"] = provider_spec.with_defaults(holder["value"], RELEASE)
    machineset["metadata"]["annotations"] = {"machine.openshift.io/GPU": "1", "machine.openshift.io/vCPU": "12"}
    yield machineset | {"status": machinesets.status(machineset, nodes, nodes)}

    for number in range(nodes):
        vm = describe(f"{MACHINESET}-{number:05}", holder["value"])
        yield new_machine(machineset, vm)
        yield new_node(vm, broken, kubelet_port)
        for daemonset in daemonsets:
            yield new_pod(daemonset, f"{name_of(daemonset)}-{number:05}", vm["name"], broken)


def fill_out(pod_spec, paths=HOST_PATHS, settings=SETTINGS):
    volumes = {f"host{path.replace('/', '-')}": path for path in paths}
    pod_spec["volumes"] = [{"name": name, "hostPath": {"path": path}} for name, path in volumes.items()]
    for container in [*pod_spec["initContainers"], *pod_spec["containers"]]:
        container["env"] = [{"name": name, "value": "all"} for name in settings]
        container["volumeMounts"] = [{"name": name, "mountPath": path} for name, path in volumes.items()]
        container |= {"command": ["/bin/sh", "-c"], "args": ["exec /usr/bin/entrypoint.sh"]}
        container |= {"imagePullPolicy": "IfNotPresent", "terminationMessagePath": "/dev/termination-log"}


def new_machine(machineset, vm):
    machine = copy.deepcopy(machinesets.new_machine(machineset))
    machine["metadata"]["name"] = vm["name"]
    machine["metadata"]["labels"] |= machines.instance_labels(vm)
    machine["spec"]["providerID"] = vms.provider_id(vm)
    machine["status"] = {
        "phase": "Running",
        "nodeRef": {"kind": "Node", "name": vm["name"]},
        "addresses": node_objects.addresses(vm["name"]),
        "conditions": baseline.conditions(Drainable=True, InstanceExists=True, Terminable=True),
        "providerStatus": {"instanceId": vm["name"], "instanceState": "RUNNING"},
    }
    return with_managed_fields(stored(machine))


def new_node(vm, broken, kubelet_port):
    node = stored(node_objects.new_node(vm, vms.provider_id(vm), kubelet_port, RELEASE))
    metadata, status, gpu = node["metadata"], node["status"], GPUS[vm["accelerator"]]
    metadata["annotations"] = {"machine.openshift.io/machine": f"{baseline.MACHINE_API}/{vm['name']}"}
    metadata["labels"] |= nfd_worker.features(has_gpu=True) | {gpu_operator.PRESENT: "true"}
    metadata["labels"] |= {operands.DEPLOY + operand.suffix: "true" for operand in operands.USUAL}
    metadata["labels"] |= {f"{nfd_worker.PREFIX}cpu-cpuid.FEATURE{n}": "true" for n in range(40)}
    status["conditions"] = node_objects.conditions(True, timestamp(AGE_SECONDS))
    images = [packages.pinned("quay.io/openshift-release-dev/ocp-v4.0-art-dev", n) for n in range(40)]
    status["images"] = [{"names": [image], "sizeBytes": 450_000_000} for image in images]
    if not broken:
        metadata["labels"] |= gpu_nodes.feature_labels(gpu, packages.DRIVER_595, gpu.product, 1, 1)
        status["capacity"]["nvidia.com/gpu"] = status["allocatable"]["nvidia.com/gpu"] = "1"
    return with_managed_fields(node)


def run_container(broken, container, is_init):
    failing = {
        "nvidia-driver-ctr": Run("crashing", DRIVER_LOG, restarts=6),
        "driver-validation": gpu_containers.WAITING_FOR_DRIVER,
        "toolkit-validation": gpu_containers.WAITING_FOR_TOOLKIT,
    }
    return (broken and failing.get(container["name"])) or Run("done" if is_init else "ready", "started\n")


def runs(pod, broken):
    """Each container's state and log, by name."""
    return pod_status.play(pod, partial(run_container, broken))


def new_pod(owner, name, node, broken):
    template = copy.deepcopy(owner["spec"]["template"])
    spec = template["spec"] | {"nodeName": node}
    pod = stored(new("Pod", name, namespace_of(owner), labels=labels_of(template), owner=owner, spec=spec))
    pod["status"] = pod_status.build(pod, runs(pod, broken), lambda *_: pod["metadata"]["creationTimestamp"])
    return with_managed_fields(pod)


def plain_node(number):
    """A worker without GPUs."""
    vm = describe(f"{baseline.INFRA}-worker-b-{number:05}", {"machineType": "n2-standard-64", "zone": ZONES[1]})
    node = stored(node_objects.new_node(vm, vms.provider_id(vm), 10250, RELEASE))
    node["status"]["conditions"] = node_objects.conditions(True, timestamp(AGE_SECONDS))
    return node


def other_pod(number, node, namespace=baseline.WORK):
    """Someone else's pod, which asks for no GPU. Every other one has failed."""
    spec = {
        "nodeName": node,
        "initContainers": [],
        "containers": [{"name": "app", "image": "registry.lab.test/shop:1"}],
    }
    fill_out(spec, [f"/srv/shop/volume-{n}" for n in range(5)], [f"SHOP_SETTING_{n}" for n in range(10)])
    labels = {"app": f"shop-{number % 50}", UNWATCHED: ""}
    pod = stored(new("Pod", f"shop-{number:06}", namespace, labels=labels, spec=spec))
    pod["status"] = pod_status.build(pod, runs(pod, broken=False), lambda *_: pod["metadata"]["creationTimestamp"])
    if number % 2:
        pod["status"] |= {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}
    return with_managed_fields(pod)
