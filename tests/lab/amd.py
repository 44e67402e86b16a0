"""An AMD GPU node, as the AMD GPU Operator and KMM leave it. Nothing reconciles these objects."""

from lab.baseline import KERNEL, conditions
from lab.kube.objects import dig, is_ready, name_of, new
from lab.sim import nodes, packages

NAMESPACE, CONFIG = "openshift-amd-gpu", "amd-gpus"
SELECTOR = {"feature.node.kubernetes.io/amd-gpu": "true"}
READY_LABEL = f"kmm.node.kubernetes.io/{NAMESPACE}.{CONFIG}.ready"
DRIVER_IMAGE = f"registry.lab.test/amdgpu_kmod:{KERNEL}"
MODPROBE_FAILURE = """\
E0101 10:00:00.000000 1 main.go:41] "Could not get the git commit" logger="kmm-worker"
I0101 10:00:00.100000 1 modprobe.go:33] "Running modprobe" logger="kmm-worker" command="/usr/sbin/modprobe -vd /tmp/opt amdgpu"
I0101 10:00:00.200000 1 cmdlogger.go:70] "modprobe: ERROR: could not open drm_exec.ko.zst error=No such file or directory" logger="kmm-worker.modprobe.stderr"
"""  # noqa: E501


def add_node(world, wait_for, name, loaded):
    api = world.api
    world.crds.install(["deviceconfigs", "modules", "nodemodulesconfigs"])
    if not api.get("namespaces", NAMESPACE):
        for obj in shared_objects():
            api.create(obj)
    node = api.create(new_node(world, name, loaded))
    api.create_with_status(node_modules_config(node, loaded))
    if not loaded:
        world.crashing["worker"] = MODPROBE_FAILURE
        api.create(worker_pod(name))
    report(api, name, loaded)

    def has_settled():
        pods = [pod for pod in world.all("pods", NAMESPACE) if pod["spec"].get("nodeName") == name]
        if loaded:
            return any(map(is_ready, pods))
        statuses = [status for pod in pods for status in dig(pod, "status", "containerStatuses", default=[])]
        return any(status["restartCount"] >= 6 for status in statuses)

    wait_for(has_settled)
    return name


def shared_objects():
    container = {
        "modprobe": {"moduleName": "amdgpu"},
        "kernelMappings": [{"literal": KERNEL, "containerImage": DRIVER_IMAGE}],
    }
    labels = {"daemonset-name": CONFIG}
    plugin = {
        "nodeSelector": {READY_LABEL: ""},
        "initContainers": [{"name": "driver-init", "image": "registry.lab.test/busybox:1"}],
        "containers": [{"name": "device-plugin", "image": "registry.lab.test/k8s-device-plugin:1"}],
    }
    daemonset = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": plugin}}
    operator = packages.deployment_spec(
        "manager", {"control-plane": "controller-manager"}, {"image": "registry.lab.test/amd-gpu-operator:1"}
    )
    return [
        new("Namespace", NAMESPACE),
        new("Deployment", "amd-gpu-operator-controller-manager", NAMESPACE, spec=operator),
        new("DeviceConfig", CONFIG, NAMESPACE, spec={"selector": SELECTOR, "driver": {"enable": True}}),
        new("Module", CONFIG, NAMESPACE, spec={"selector": SELECTOR, "moduleLoader": {"container": container}}),
        new("DaemonSet", f"{CONFIG}-device-plugin", NAMESPACE, spec=daemonset),
    ]


def new_node(world, name, loaded):
    hardware = {"name": name, "machine_type": "metal", "zone": "rack-1", "cpus": 64, "memory_gb": 512}
    node = nodes.new_node(hardware, "", world.kubelet_port, world.release, ready=True)
    node["metadata"]["labels"] |= SELECTOR | {"feature.node.kubernetes.io/pci-1002.present": "true"}
    if loaded:
        node["metadata"]["labels"][READY_LABEL] = ""
        for section in ("capacity", "allocatable"):
            node["status"][section]["amd.com/gpu"] = "1"
    return node


def node_modules_config(node, loaded):
    config = {"containerImage": DRIVER_IMAGE, "insecurePull": False, "kernelVersion": KERNEL}
    config["modprobe"] = {"moduleName": "amdgpu"}
    module = {"name": CONFIG, "namespace": NAMESPACE, "serviceAccountName": "module-loader", "config": config}
    status = {"modules": [module | {"bootId": node["status"]["nodeInfo"]["bootID"]}]} if loaded else {}
    return new("NodeModulesConfig", name_of(node), spec={"modules": [module]}, status=status)


def worker_pod(node):
    labels = {"app.kubernetes.io/component": "worker", "kmm.node.kubernetes.io/module.name": CONFIG}
    spec = {
        "nodeName": node,
        "restartPolicy": "OnFailure",
        "initContainers": [{"name": "image-extractor", "image": DRIVER_IMAGE}],
        "containers": [{"name": "worker", "image": "registry.lab.test/kmm-worker:1"}],
    }
    return new("Pod", f"kmm-worker-{node}-{CONFIG}", NAMESPACE, labels=labels, spec=spec)


def report(api, node, loaded):
    matching, available = len(api.list("nodes", selector=SELECTOR)), len(api.list("nodes", selector=READY_LABEL))
    counts = {"nodesMatchingSelectorNumber": matching, "desiredNumber": matching, "availableNumber": available or None}
    status = {
        "driver": counts,
        "devicePlugin": counts,
        "nodeModuleStatus": {node: {"status": "Install-Complete" if loaded else "Install-In-Progress"}},
        # Ready says only that the spec was processed.
        "conditions": [conditions(Ready=True)[0] | {"reason": "OperatorReady"}],
    }
    api.patch("deviceconfigs", CONFIG, {"status": status}, NAMESPACE, status=True)
    api.patch("modules", CONFIG, {"status": {"moduleLoader": counts}}, NAMESPACE, status=True)
