"""The Machine controller, from insert to a linked Node, and the health check that replaces Spot Machines."""

from lab.baseline import MACHINE_API
from lab.gcp.catalogue import PROJECT, REGION
from lab.gcp.compute import GoogleError, not_found
from lab.kube.objects import dig, is_deleting, labels_of, name_of, reference, uid_of
from lab.sim import nodes, provider, provider_spec, teardown
from lab.sim.machinesets import FINALIZER

INTERRUPTIBLE = "machine.openshift.io/interruptible-instance"
INSTANCE_STATE = "machine.openshift.io/instance-state"
RETRY_SECONDS = 1
IGNITION_FAILURE = """\
[    4.118204] systemd[1]: Starting Ignition (fetch)...
[    4.204411] ignition[812]: GET https://api-int.lab.test:22623/config/worker: attempt #1
[   34.207735] ignition[812]: GET error: Get "https://api-int.lab.test:22623/config/worker": dial tcp: i/o timeout
[   34.409120] ignition[812]: GET https://api-int.lab.test:22623/config/worker: attempt #2
[   64.411876] ignition[812]: GET error: Get "https://api-int.lab.test:22623/config/worker": dial tcp: i/o timeout
[  ***] A start job is running for Ignition (fetch) (1min 4s / no limit)
"""


def reconcile(world):
    for machine in world.all("machines", MACHINE_API):
        if is_deleting(machine):
            teardown.proceed(world, machine)
        elif dig(machine, "status", "phase") == "Failed":
            replace_if_interruptible(world, machine)
        elif "providerID" not in machine["spec"]:
            launch(world, machine)
        else:
            follow(world, machine)


def launch(world, machine):
    if not world.retry_due((uid_of(machine), "insert"), RETRY_SECONDS):
        return
    name = name_of(machine)
    spec = provider_spec.with_defaults(dig(machine, "spec", "providerSpec", "value", default={}), world.release)
    machine = world.patch(machine, {"metadata": {"finalizers": machine["metadata"].get("finalizers") or [FINALIZER]}})
    secret = spec["credentialsSecret"].get("name")
    if not world.get("secrets", secret, MACHINE_API):
        message = f'Failed to check if machine exists: error getting credentials secret: Secret "{secret}" not found'
        world.set_status(
            machine, world.condition(machine, "InstanceExists", "Unknown", "ErrorCheckingProvider", message)
        )
        return
    absent = world.condition(machine, "InstanceExists", False, "InstanceNotCreated", "Instance has not been created")
    machine = world.set_status(machine, absent, *teardown.hook_conditions(world, machine), phase="Provisioning")
    if name not in world.compute.instances and not insert(world, machine, spec):
        return
    if vm := world.compute.instances.get(name):
        adopt(world, machine, vm)
    else:
        missing = not_found(f"{PROJECT}/zones/{spec['zone']}/instances/{name}")
        world.fault_shows()
        failed_create(world, machine, f"failed to get instance via compute service: {missing}")


def insert(world, machine, spec):
    if message := provider.refusal(world, spec):
        fail(world, machine, message)
        return False
    try:
        if world.faults.insert_error:
            raise GoogleError(*world.faults.insert_error)
        world.compute.insert(name_of(machine), spec)
    except GoogleError as error:
        world.fault_shows()
        created = world.condition(machine, "MachineCreated", False, "MachineCreationFailed", str(error))
        machine = world.set_status(machine, providerStatus={"conditions": [created]})
        if error.code < 500:
            fail(world, machine, f"error launching instance: {error}")
        else:
            failed_create(world, machine, f"failed to create instance via compute service: {error}")
        return False
    return True


def failed_create(world, machine, why):
    world.event(machine, "FailedCreate", f"{name_of(machine)}: reconciler failed to Create machine: {why}")


def fail(world, machine, message, reason="InvalidConfiguration", conditions=()):
    world.fault_shows()
    if reason:
        failed_create(world, machine, message)
    machine = world.patch(machine, {"metadata": {"annotations": {INSTANCE_STATE: "Unknown"}}})
    world.set_status(machine, *conditions, phase="Failed", errorReason=reason, errorMessage=message)


def provider_id(vm):
    return f"gce://{PROJECT}/{vm['zone']}/{vm['name']}"


def instance_labels(vm):
    facts = {"instance-type": vm["machine_type"], "region": REGION, "zone": vm["zone"]}
    return {f"machine.openshift.io/{name}": value for name, value in facts.items()}


def adopt(world, machine, vm):
    changes = {"metadata": {"labels": instance_labels(vm)}, "spec": {"providerID": provider_id(vm)}}
    if vm["spot"]:
        changes["metadata"]["labels"][INTERRUPTIBLE] = ""
        changes["spec"]["metadata"] = {"labels": {INTERRUPTIBLE: ""}}
    created = world.condition(
        machine, "MachineCreated", True, "MachineCreationSucceeded", "machine successfully created"
    )
    seen = {"instanceId": vm["name"], "instanceState": vm["status"], "conditions": [created]}
    world.set_status(world.patch(machine, changes), providerStatus=seen)
    failed_create(world, machine, "requeue in: 20s")  # healthy Machines say this too


def follow(world, machine):
    name, uid, instances = name_of(machine), uid_of(machine), world.compute.instances
    if dig(instances, name, "status") == "STAGING":
        if not world.passed((uid, "provision"), world.clock.provision):
            return
        world.compute.finish_insert(name)
    if not (vm := instances.get(name)):
        missing = world.condition(machine, "InstanceExists", False, "InstanceMissing", "Instance not found on provider")
        fail(world, machine, "can't find created instance", reason=None, conditions=[missing])
        return

    has_joined = dig(machine, "status", "nodeRef")
    if world.faults.never_joins and not has_joined:
        vm["serial"] = IGNITION_FAILURE
        world.fault_shows()
    machine = world.patch(machine, {"metadata": {"annotations": {INSTANCE_STATE: vm["status"]}}})
    machine = world.set_status(
        machine,
        world.condition(machine, "InstanceExists", True),
        *teardown.hook_conditions(world, machine),
        phase="Running" if has_joined else "Provisioned",
        addresses=nodes.addresses(name),
        providerStatus={"instanceState": vm["status"]},
    )
    node = world.get("nodes", name)
    if vm["status"] == "TERMINATED":
        if node:
            nodes.power_off(world, node)
        replace_if_interruptible(world, machine)
    elif node:
        link(world, machine, node)
    elif not (has_joined or world.faults.never_joins) and world.passed((uid, "boot"), world.clock.boot):
        # NoExecute taints come early, or whether a DaemonSet's pod gets to run first would be a race.
        taints = [taint for taint in machine["spec"].get("taints", []) if taint["effect"] == "NoExecute"]
        world.create(nodes.new_node(vm, provider_id(vm), world.kubelet_port, world.release, taints))


def link(world, machine, node):
    """Machine to Node is continuous, and only ever adds."""
    annotations = dig(machine, "spec", "metadata", "annotations", default={})
    annotations = annotations | {"machine.openshift.io/machine": f"{MACHINE_API}/{name_of(machine)}"}
    labels = dig(machine, "spec", "metadata", "labels", default={})
    node = world.patch(node, {"metadata": {"labels": labels, "annotations": annotations}})
    taints = node["spec"].get("taints", [])
    present = {(taint["key"], taint["effect"]) for taint in taints}
    missing = [t for t in machine["spec"].get("taints", []) if (t["key"], t["effect"]) not in present]
    if not missing or nodes.set_taints(world, node, taints + missing):
        node_ref = {key: value for key, value in reference(node).items() if key != "apiVersion"}
        world.set_status(machine, phase="Running", nodeRef=node_ref)
        nodes.become_ready(world, node)


def replace_if_interruptible(world, machine):
    if INTERRUPTIBLE in labels_of(machine):
        world.delete(machine)
