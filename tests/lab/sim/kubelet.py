"""Every node's kubelet: runs pods, finishes deleting them, and serves their logs."""

from functools import partial

from lab.kube.objects import controller_of, dig, is_deleting, name_of, namespace_of, uid_of
from lab.sim import gpu_containers, pod_status
from lab.sim.pod_status import Run

MAX_RESTARTS = 6
SECONDS_PER_RESTART = 0.1
SMOKE_LOG = (
    "[Vector addition of 50000 elements]\nCUDA kernel launch with 196 blocks of 256 threads\nTest PASSED\nDone\n"
)


def reconcile(world):
    stacks = gpu_containers.stacks(world)
    for pod in world.all("pods"):
        node = pod["spec"].get("nodeName")
        if not node:
            delete_if_stranded(world, pod)
        elif is_deleting(pod) or not world.get("nodes", node):
            # The pause covers a Node that the cache has yet to hear of.
            if is_deleting(pod) or world.passed((uid_of(pod), "orphan"), 0.1):
                world.delete(pod, gracePeriodSeconds=0)
        elif dig(pod, "status", "phase") not in ("Succeeded", "Failed"):
            runs = pod_status.play(pod, partial(run_container, world, stacks.get(node), pod))
            keep_logs(world, pod, runs)
            world.report(pod, pod_status.build(pod, runs, world.since))


def delete_if_stranded(world, pod):
    """A DaemonSet's pod whose Node went before it was scheduled would stay Pending until the next resync."""
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    if required and controller_of(pod).get("kind") == "DaemonSet":
        target = required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        if not world.get("nodes", target) and world.passed((uid_of(pod), "stranded"), 0.1):
            world.delete(pod)


def run_container(world, stack, pod, container, is_init):
    if container["name"] in world.crashing:
        run = Run("crashing", world.crashing[container["name"]])
    elif "cuda-sample" in container["image"]:
        run = Run("done", SMOKE_LOG) if world.faults.smoke_log is None else Run("failed", world.faults.smoke_log)
    else:
        run = (stack and stack.run(pod, container)) or Run("done" if is_init else "ready", "started\n")

    key = (uid_of(pod), container["name"])
    if run.state in ("crashing", "failed"):
        world.fault_shows()
    if run.state == "crashing" and pod["spec"].get("restartPolicy") == "Never":
        return run._replace(state="failed")
    restarts = world.restarts.get(key, 0)
    if run.state == "crashing" and restarts < MAX_RESTARTS and world.retry_due((key, "crash"), SECONDS_PER_RESTART):
        restarts = world.restarts[key] = restarts + 1
    return run._replace(restarts=restarts)


def keep_logs(world, pod, runs):
    for container, run in runs.items():
        key = (namespace_of(pod), name_of(pod), container)
        world.logs[*key, "current"] = None if run.state == "queued" else run.log
        if run.state == "crashing":
            world.logs[*key, "previous"] = run.log


def serve_log(world, request):
    namespace, pod, container = request.route.split("/")[-3:]
    previous = request.query.get("previous") == "true"
    log = world.logs.get((namespace, pod, container, "previous" if previous else "current"))
    if log is None:
        where = f'container "{container}" in pod "{pod}"'
        why = f"previous terminated {where} not found" if previous else f"{where} is waiting to start: PodInitializing"
        request.reply(400, why.encode())
        return
    lines = (log.encode() if isinstance(log, str) else log).splitlines(keepends=True)
    lines = lines[max(0, len(lines) - int(request.query.get("tailLines", len(lines)))) :]
    request.reply(200, b"".join(lines)[: int(request.query.get("limitBytes", 0)) or None])
