"""What running operands do to their Node: MIG layout, GPU resources and feature labels."""

import time

from lab.kube.objects import dig, labels_of, name_of, namespace_of, uid_of, would_change
from lab.sim import gpu_containers, operands
from lab.sim.operands import DISCOVERY, MIG_MANAGER, PLUGIN, VALIDATOR

MIG_CONFIG, MIG_STATE = "nvidia.com/mig.config", "nvidia.com/mig.config.state"
WHOLE_GPUS = "all-disabled"
# Slices on each GPU, by its memory in GB.
MIG_PROFILES = {
    40: {"1g.5gb": 7, "1g.10gb": 4, "2g.10gb": 3, "3g.20gb": 2, "4g.20gb": 1, "7g.40gb": 1},
    80: {"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "4g.40gb": 1, "7g.80gb": 1},
    96: {"1g.24gb": 4, "2g.48gb": 2, "4g.96gb": 1},
    140: {"1g.18gb": 7, "1g.35gb": 4, "2g.35gb": 3, "3g.71gb": 2, "4g.71gb": 1, "7g.141gb": 1},
    179: {"1g.23gb": 7, "1g.45gb": 4, "2g.45gb": 3, "3g.90gb": 2, "4g.90gb": 1, "7g.180gb": 1},
}


def reconcile(world):
    for stack in gpu_containers.stacks(world).values():
        state, slices = mig_layout(world, stack)
        devices, product = physical_devices(stack, slices)
        plugin = stack.pods.get(PLUGIN)
        sharing = dig(plugin and stack.plugin_config(namespace_of(plugin)), "sharing", "timeSlicing", default={})
        resources, replicas = shared(devices, sharing)
        labels = {MIG_STATE: state} if state else {}
        if stack.is_up(DISCOVERY):
            product += "-SHARED" if replicas > 1 and not sharing.get("renameByDefault") else ""
            labels |= feature_labels(stack.gpu, stack.driver_version(), product, sum(devices.values()), replicas)
            labels["nvidia.com/mig.strategy"] = strategy(stack)
        # The label goes first, as it does when the real plugin restarts after a change of layout.
        node = world.label(stack.node, labels)
        advertise(world, node, resources if stack.is_up(PLUGIN) and state != "pending" else {})

        validator = stack.pods.get(VALIDATOR)
        if stack.policy and stack.has_passed("cuda-validation") and world.first_time((uid_of(validator), "cuda pod")):
            world.create(operands.cuda_validator(validator, stack.policy))
        has_layout = state == "success" or labels_of(node).get(MIG_CONFIG, WHOLE_GPUS) == WHOLE_GPUS
        if stack.is_up(VALIDATOR) and stack.is_up(PLUGIN) and has_layout and resources:
            last_write = max(world.written_at.get(uid_of(obj), 0) for obj in (node, validator))
            world.usable_at.setdefault(name_of(node), last_write)
        else:
            world.usable_at.pop(name_of(node), None)


def strategy(stack):
    return dig(stack.policy, "spec", "mig", "strategy", default="single")


def mig_profiles(gpu):
    return MIG_PROFILES.get(round(gpu.memory_mib / 1024), {})


def mig_layout(world, stack):
    """Return the mig.config.state (None before the manager runs), and the slices on each GPU."""
    wanted, profiles = labels_of(stack.node).get(MIG_CONFIG, WHOLE_GPUS), mig_profiles(stack.gpu)
    if not stack.is_up(MIG_MANAGER):
        return None, {}
    if wanted == WHOLE_GPUS:
        return "success", {}
    if not world.passed((uid_of(stack.node), "mig", wanted), world.clock.validate):
        return "pending", {}
    if (profile := wanted.removeprefix("all-")) in profiles and wanted != profile:
        return "success", {profile: profiles[profile]}
    if wanted == "all-balanced" and len(profiles) > 3:
        small, _, medium, large = list(profiles)[:4]
        return "success", {small: 2, medium: 1, large: 1}
    world.fault_shows()
    return "failed", {}


def physical_devices(stack, slices):
    """Return the devices by resource name, and the product label."""
    count, product = stack.vm["gpus"], stack.gpu.product
    if not slices or strategy(stack) == "none":
        return {"nvidia.com/gpu": count}, product
    if strategy(stack) == "mixed":
        return {f"nvidia.com/mig-{profile}": n * count for profile, n in slices.items()}, product
    if len(slices) > 1:
        return {}, f"{product}-MIG-INVALID"
    [(profile, n)] = slices.items()
    return {"nvidia.com/gpu": n * count}, f"{product}-MIG-{profile}"


def shared(devices, sharing):
    replicas = {resource["name"]: resource["replicas"] for resource in sharing.get("resources", [])}
    suffix = ".shared" if sharing.get("renameByDefault") else ""
    resources = {name + (suffix if name in replicas else ""): n * replicas.get(name, 1) for name, n in devices.items()}
    return resources, max((replicas.get(name, 1) for name in devices), default=1)


def feature_labels(gpu, driver_version, product, count, replicas):
    labels = {
        "gpu.product": product,
        "gpu.family": gpu.family,
        "gpu.memory": gpu.memory_mib,
        "gpu.count": count,
        "gpu.replicas": replicas,
        "gpu.sharing-strategy": "time-slicing" if replicas > 1 else "none",
        "mig.capable": "true" if mig_profiles(gpu) else "false",
        "cuda.driver-version.full": driver_version,
        "cuda.driver-version.major": driver_version.partition(".")[0],
    }
    return {f"nvidia.com/{name}": str(value) for name, value in labels.items()}


def advertise(world, node, resources):
    # A kubelet never drops a resource that it once had: it counts zero.
    counts = {name: 0 for name in dig(node, "status", "capacity", default={}) if name.startswith("nvidia.com/")}
    counts |= resources
    status = {
        "capacity": {name: str(count) for name, count in counts.items()},
        "allocatable": {name: str(max(0, count - world.faults.unhealthy_gpus)) for name, count in counts.items()},
    }
    if would_change(node, {"status": status}):
        if status["capacity"] != status["allocatable"]:
            world.fault_shows()
        world.written_at[uid_of(node)] = time.time()
        world.set_status(node, **status)
