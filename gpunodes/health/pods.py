"""Why a pod is not Ready."""

import re
from dataclasses import replace
from datetime import datetime

from gpunodes.core import sources
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    LONG_AGO,
    Obj,
    changed,
    condition,
    created,
    dig,
    dig_list,
    dig_map,
    dig_text,
    holds,
    is_deleting,
    moment,
    name_of,
    namespace_of,
    ref,
)
from gpunodes.core.snapshot import Log, View
from gpunodes.core.text import command
from gpunodes.health import patience
from gpunodes.health.signatures import recognise, telling_line

LOGS_PER_SYMPTOM = 4
_CRASH_LOOP, _NO_HOPE = 3, 5  # restarts; the back-off makes five take about five minutes
_NOT_STARTED = ("CreateContainerError", "RunContainerError", "StartError")
_NO_SUCH_IMAGE = re.compile(r"manifest unknown|name unknown|: not found|InvalidImageName")


def is_ready(pod: Obj | None) -> bool:
    return holds(pod, "Ready") and not is_deleting(pod)


def node_of(pod: Obj) -> str:
    """The pod's node, or the one that its DaemonSet means it for."""
    if name := dig_text(pod, "spec", "nodeName"):
        return name
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    fields = (field for term in dig_list(required, "nodeSelectorTerms") for field in dig_list(term, "matchFields"))
    return next((str(value) for field in fields for value in dig_list(field, "values")), "")


def current(pods: list[Obj]) -> Obj | None:
    """Of a pod and its replacements, the one that counts."""
    return max(pods, key=lambda pod: (not is_deleting(pod), is_ready(pod), created(pod)), default=None)


def daemon_pod(view: View, daemon_set: Obj, node: str) -> Obj | None:
    on_node = view.index(sources.pods_in(namespace_of(daemon_set)), node_of).get(node, [])
    return current([pod for pod in on_node if name_of(pod).startswith(name_of(daemon_set))])


def event_subject(event: Obj) -> str:
    return dig_text(event, "involvedObject", "name")


def event_time(event: Obj) -> datetime:
    times = [moment(event, *path) for path in (["lastTimestamp"], ["eventTime"], ["series", "lastObservedTime"])]
    return created(event) if max(times) == LONG_AGO else max(times)


def warnings_about(view: View, obj: Obj) -> list[Obj]:
    """Warning events for this very object, newest first."""
    events = view.index(sources.events_in(namespace_of(obj)), event_subject).get(name_of(obj), [])
    own = (dig(obj, "metadata", "uid"), None)
    warnings = [one for one in events if one.get("type") == "Warning" and dig(one, "involvedObject", "uid") in own]
    return sorted(warnings, key=event_time, reverse=True)


def unfinished(pod: Obj) -> list[Obj]:
    """The statuses of the containers that hold the pod up."""
    for status in dig_list(pod, "status", "initContainerStatuses"):
        if dig(status, "state", "terminated", "exitCode") != 0 and not status.get("ready"):
            return [status]
    return [status for status in dig_list(pod, "status", "containerStatuses") if not status.get("ready")]


def logs_of(view: View, pod: Obj, statuses: list[Obj], stage: str) -> str:
    """The containers' logs, oldest run first. Past the first few pods with a symptom, the first one's stand in."""
    failing = any(_failure(status) for status in statuses)
    symptom = (stage, *((status.get("name"), _failure(status).get("exitCode")) for status in statuses))
    samples: dict[str, str] = view.once(symptom, dict)
    if name_of(pod) not in samples and len(samples) < (LOGS_PER_SYMPTOM if failing else 1):
        texts = []
        for status in statuses:
            stamp = (status.get("restartCount"), *dig_map(status, "state"), patience.recheck(view, created(pod)))
            runs = [True, False] if dig(status, "lastState", "terminated", "exitCode") else [False]
            for previous in runs if _failure(status) or not dig(status, "state", "waiting") else []:
                texts.append(view.ask(Log(namespace_of(pod), name_of(pod), status["name"], previous), stamp) or "")
            texts.append(dig_text(_failure(status), "message"))
        samples[name_of(pod)] = "\n".join(texts)
    return samples.get(name_of(pod), next(iter(samples.values())))


def proved_by(view: View, log: str, stage: str, *objects: str) -> Finding | None:
    known = view.once(("signature", stage, log), lambda: recognise(log, stage))
    if not known:
        return None
    signature, line = known
    final = False if signature.may_pass else None
    return finding(
        signature.code, signature.message, *objects, evidence=line, stage=stage, severity="error", final=final
    )


def diagnose(view: View, pod: Obj, stage: str, title: str, since: datetime = LONG_AGO) -> Finding:
    """`since` is when what the pod depends on became ready. Its failures from before then mean nothing."""
    pod_ref, statuses = ref("pod", pod), unfinished(pod)
    describe = command("oc", "describe", "pod", name_of(pod), "-n", namespace_of(pod))
    since_down = max(since, changed(pod))
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") == "False" and view.age(changed(pod, "PodScheduled")) > patience.MINUTE:
        message = f"The pod of {title} cannot be scheduled."
        return finding("pod-blocked", message, pod_ref, evidence=dig_text(scheduled, "message"), stage=stage)
    if not is_deleting(pod):
        for status in statuses:
            if cannot_start := _cannot_start(view, pod, status, stage, title):
                return cannot_start
        crashed = [status for status in statuses if _has_crashed(view, status, since)]
        if crashed:
            # A sidecar that is still running may hold the cause: the driver is compiled in one.
            siblings = dig_list(pod, "status", "containerStatuses")
            log = logs_of(view, pod, siblings if crashed[0] in siblings else crashed, stage)
            return _crash(view, pod, crashed[0], log, stage, title)
        building = any(status.get("name") == "nvidia-driver-ctr" for status in statuses)
        if building and (proved := proved_by(view, logs_of(view, pod, statuses, stage), stage, pod_ref)):
            return proved
    stuck = [dig_text(status, "state", "waiting", "message") for status in statuses]
    limit = patience.BACK_OFF if any(map(_never_ran, statuses)) else patience.OPERAND
    if view.age(since_down) >= limit:
        stuck += [dig_text(event, "message") for event in warnings_about(view, pod)]
    evidence = next(filter(None, stuck), "")
    return patience.starting(view, stage, title, since_down, limit, pod_ref, evidence=evidence, fix=describe)


def _failure(status: Obj) -> Obj:
    """The container's latest run, if that failed."""
    run = dig_map(status, "state", "terminated") or dig_map(status, "lastState", "terminated")
    return run if run.get("exitCode") else {}


def _never_ran(status: Obj) -> bool:
    """Normal on CRI-O until the toolkit has configured the runtime."""
    return dig(status, "state", "waiting", "reason") in _NOT_STARTED or _failure(status).get("reason") in _NOT_STARTED


def _has_crashed(view: View, status: Obj, since: datetime) -> bool:
    looping = dig(status, "state", "waiting", "reason") == "CrashLoopBackOff"
    # A container that is killed by its liveness probe may exit with 0 every time.
    killed = status.get("restartCount", 0) >= _NO_HOPE and dig(status, "lastState", "terminated", "exitCode") in (
        0,
        None,
    )
    if view.age(since) < patience.BACK_OFF and LONG_AGO < moment(_failure(status), "finishedAt") < since:
        return False
    return bool(_failure(status) or looping or killed) and not _never_ran(status)


def _cannot_start(view: View, pod: Obj, status: Obj, stage: str, title: str) -> Finding | None:
    reason, said = (dig_text(status, "state", "waiting", key) for key in ("reason", "message"))
    if reason == "CreateContainerConfigError":
        message = f"Container {status['name']} of {title} cannot be created."
        return finding("pod-blocked", message, ref("pod", pod), evidence=said, stage=stage)
    if reason not in ("ErrImagePull", "ImagePullBackOff", "InvalidImageName"):
        return None
    pulls = (dig_text(event, "message") for event in warnings_about(view, pod))
    evidence = next((text for text in pulls if "Failed to pull" in text), said)
    message = f"The image of container {status['name']} ({title}) cannot be pulled."
    if _NO_SUCH_IMAGE.search(f"{reason} {evidence}"):
        fix = "The registry has no such image or tag. Correct the version, or mirror the image."
        return finding("image-pull", message, ref("pod", pod), evidence=evidence, stage=stage, fix=fix, final=True)
    return finding("image-pull", message, ref("pod", pod), evidence=evidence, stage=stage)


def _crash(view: View, pod: Obj, status: Obj, log: str, stage: str, title: str) -> Finding:
    restarts, name, run = status.get("restartCount", 0), status["name"], _failure(status)
    if proved := proved_by(view, log, stage, ref("pod", pod)):
        return replace(proved, final=proved.final or restarts >= _NO_HOPE)
    gave_up = dig(pod, "status", "phase") == "Failed"
    if run.get("reason") == "OOMKilled" and restarts >= 1:
        message = f"Container {name} of {title} is killed for using more than its memory limit."
        evidence = f"OOMKilled, {restarts} restarts"
        return finding(
            "out-of-memory", message, ref("pod", pod), evidence=evidence, stage=stage, final=restarts >= _CRASH_LOOP
        )
    previous = ["--previous"] if restarts else []
    return finding(
        "container-failing",
        f"Container {name} of {title} is failing.",
        ref("pod", pod),
        evidence=view.once(("line", log), lambda: telling_line(log))
        or f"exit code {run.get('exitCode', 0)}, {restarts} restarts",
        fix=command("oc", "logs", name_of(pod), "-n", namespace_of(pod), "-c", name, *previous),
        stage=stage,
        severity="error" if restarts >= _CRASH_LOOP or gave_up else "waiting",
        final=restarts >= _NO_HOPE,
    )
