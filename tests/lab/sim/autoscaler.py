"""MachineAutoscalers annotate their target. By default the real autoscaler does not enforce the minimum either."""

from lab.baseline import MACHINE_API
from lab.kube.objects import annotations_of, dig, name_of

OWNER = "autoscaling.openshift.io/machineautoscaler"
MIN_SIZE = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size"


def reconcile(world):
    by_target = {dig(a, "spec", "scaleTargetRef", "name"): a for a in world.all("machineautoscalers", MACHINE_API)}
    for machineset in world.all("machinesets", MACHINE_API):
        if autoscaler := by_target.get(name_of(machineset)):
            enrol(world, machineset, autoscaler)
        elif OWNER in annotations_of(machineset):
            world.patch(machineset, {"metadata": {"annotations": dict.fromkeys([OWNER, MIN_SIZE, MAX_SIZE])}})


def enrol(world, machineset, autoscaler):
    spec, current = autoscaler["spec"], annotations_of(machineset)
    gpus = current.get("machine.openshift.io/GPU")
    if gpus is None:
        capacity = {}
    else:
        capacity = {
            "cpu": current.get("machine.openshift.io/vCPU"),
            "memory": str(int(current.get("machine.openshift.io/memoryMb", 0)) * 2**20),
            "gpu-count": gpus,
            "gpu-type": "" if gpus == "0" else "nvidia.com/gpu",
        }
    # Filled in only where absent, which is why a clone must not inherit them.
    annotations = {f"capacity.cluster-autoscaler.kubernetes.io/{name}": value for name, value in capacity.items()}
    annotations = {key: value for key, value in annotations.items() if key not in current}
    annotations[OWNER] = f"{MACHINE_API}/{name_of(autoscaler)}"
    annotations |= {MIN_SIZE: str(spec["minReplicas"]), MAX_SIZE: str(spec["maxReplicas"])}
    world.patch(machineset, {"metadata": {"annotations": annotations}})
    world.report(autoscaler, {"lastTargetRef": spec["scaleTargetRef"]})
