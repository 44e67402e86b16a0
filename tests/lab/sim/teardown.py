"""Deleting a Machine: hooks, a drain through the real Eviction API, the VM, the Node, the finalizer."""

from lab.kube.api import ApiError
from lab.kube.kinds import BY_PLURAL
from lab.kube.objects import annotations_of, controller_of, dig, is_deleting, name_of, namespace_of, uid_of
from lab.sim.machinesets import FINALIZER

RETRY_SECONDS = 0.5


def hooks(machine, stage):
    return dig(machine, "spec", "lifecycleHooks", stage, default=[])


def hook_conditions(world, machine):
    for type_, stage, operation in [("Drainable", "preDrain", "Drain"), ("Terminable", "preTerminate", "Terminate")]:
        if blocking := hooks(machine, stage):
            names = " ".join(f"{{Name:{hook['name']} Owner:{hook['owner']}}}" for hook in blocking)
            message = f"{operation} operation currently blocked by: [{names}]"
            yield world.condition(machine, type_, False, "HookPresent", message)
        else:
            yield world.condition(machine, type_, True)


def proceed(world, machine):
    finalizers = machine["metadata"].get("finalizers", [])
    if FINALIZER not in finalizers:
        return
    machine = world.set_status(machine, *hook_conditions(world, machine), phase="Deleting")
    node = world.get("nodes", name_of(machine))
    if hooks(machine, "preDrain") or (node and not drain(world, machine, node)) or hooks(machine, "preTerminate"):
        return
    if name_of(machine) in world.compute.instances and not world.passed(
        (uid_of(machine), "delete"), world.clock.delete
    ):
        return
    world.compute.delete(name_of(machine))
    if node:
        world.delete(node)
    remaining = [finalizer for finalizer in finalizers if finalizer != FINALIZER]
    version = machine["metadata"]["resourceVersion"]
    world.patch(machine, {"metadata": {"finalizers": remaining, "resourceVersion": version}})


def drain(world, machine, node):
    """Return whether the Node is drained."""
    if "machine.openshift.io/exclude-node-draining" in annotations_of(machine):
        return True
    world.patch(node, {"spec": {"unschedulable": True}})
    on_node = [pod for pod in world.all("pods") if pod["spec"].get("nodeName") == name_of(node)]
    pods = [pod for pod in on_node if controller_of(pod).get("kind") != "DaemonSet"]
    if not pods:
        world.set_status(machine, world.condition(machine, "Drained", True, message="Drain finished successfully"))
        return True
    if world.retry_due((uid_of(machine), "drain"), RETRY_SECONDS):
        refusals = [refusal for pod in pods if not is_deleting(pod) and (refusal := evict(world, pod))]
        if refusals:
            why = refusals[0] if len(refusals) == 1 else f"[{', '.join(refusals)}]"
            world.event(machine, "DrainRequeued", f"Node drain requeued: {why}", "Normal")
            blocked = world.condition(machine, "Drained", False, "DrainError", f"could not drain machine: {why}")
            world.set_status(machine, blocked)
    return False


def evict(world, pod):
    name, namespace = name_of(pod), namespace_of(pod)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}
    try:
        world.api.request("POST", BY_PLURAL["pods"].path(namespace, name) + "/eviction", eviction)
    except ApiError as error:
        if error.status != 404:
            why = "Cannot evict pod as it would violate the pod's disruption budget."
            return f'error when evicting pods/"{name}" -n "{namespace}": {why if error.status == 429 else error}'
    return None
