"""Why a pod is not Ready."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from gpunodes.cluster.events import warnings_about, warnings_since
from gpunodes.cluster.pods import ended_at, last_run, unfinished
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    LONG_AGO,
    Obj,
    changed,
    condition,
    dig,
    dig_list,
    dig_text,
    is_deleting,
    moment,
    name_of,
    namespace_of,
    ref,
)
from gpunodes.core.signatures import Place
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import command, count
from gpunodes.health import timeouts
from gpunodes.health.pods.lines import error_line, telling_line
from gpunodes.health.pods.logs import crash_log, running_log
from gpunodes.health.pods.repairs import more_memory
from gpunodes.health.pods.signatures import explained, proved_by

# Numbers of restarts.
_CRASH_LOOP = 3
_FATAL_LOOP = 5  # the back-off makes these take about five minutes
_COUNTLESS = 50  # reboots count as restarts too, but never so many
_NOT_STARTED = ("CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun")
_NO_SUCH_IMAGE = re.compile(r"manifest unknown|name unknown|: not found|InvalidImageName")
_SET_UP_FAILURES = ("FailedMount", "FailedCreatePodSandBox", "FailedPrepareDynamicResources")
_NEWEST_LINES = 60  # of a container that retries in a loop. What it said before may have been mended


@dataclass(frozen=True)
class _Subject:
    """A pod, and what it is to us."""

    pod: Obj
    stage: Stage
    title: str
    place: Place

    @property
    def ref(self) -> str:
        return ref("pod", self.pod)

    def proved_by(self, view: View, text: str, place: Place | None = None) -> Finding | None:
        return proved_by(view, text, place or self.place, self.stage, self.pod)

    def blocked(self, message: str, evidence: str, fix: str = "") -> Finding:
        return finding(Code.POD_BLOCKED, message, self.ref, evidence=evidence, fix=fix, stage=self.stage)

    def oc(self, *words: str, flags: tuple[str, ...] = ()) -> str:
        return command("oc", *words, name_of(self.pod), "-n", namespace_of(self.pod), *flags)


def diagnose(
    view: View, pod: Obj, stage: Stage, title: str, since: datetime = LONG_AGO, place: Place | None = None
) -> Finding:
    """Why a pod is not Ready, or that it is still starting.

    `since` is when what the pod depends on became ready. Its failures from before then mean nothing.
    `place` chooses the signatures for its logs, if they are not those of its stage.
    """
    subject = _Subject(pod, stage, title, place or Place(stage.value))
    if is_deleting(pod):
        since = moment(pod, "metadata", "deletionTimestamp")
        return timeouts.starting(view, stage, title, since, timeouts.OPERAND, subject.ref)
    if trouble := _unschedulable(view, subject) or _thrown_out(view, subject):
        return trouble
    statuses = unfinished(pod)
    for status in statuses:
        if cannot_start := _cannot_start(view, subject, status):
            return cannot_start
    if crashed := [status for status in statuses if _has_crashed(view, status, since)]:
        return _crash(view, subject, crashed, since)
    return _in_the_build_log(view, subject, since) or _slow(view, subject, max(since, changed(pod)))


def in_the_log_of(view: View, pod: Obj, stage: Stage, since: datetime) -> tuple[Finding | None, str]:
    """What the newest lines of a pod that is Ready prove, and failing that, the most alarming of them."""
    place = Place(stage.value)
    log = _newest_lines(running_log(view, pod, dig_list(pod, "status", "containerStatuses"), place))
    proved = proved_by(view, log, place, stage, pod)
    return _aged(view, proved, since) if proved else None, error_line(view, log)


def _newest_lines(log: str) -> str:
    return "\n".join(log.splitlines()[-_NEWEST_LINES:])


def _unschedulable(view: View, subject: _Subject) -> Finding | None:
    scheduled = condition(subject.pod, "PodScheduled")
    if scheduled.get("status") != "False" or view.age(changed(subject.pod, "PodScheduled")) <= timeouts.MINUTE:
        return None
    return subject.blocked(f"The pod of {subject.title} cannot be scheduled.", dig_text(scheduled, "message"))


def _thrown_out(view: View, subject: _Subject) -> Finding | None:
    """Whether the kubelet has rejected or evicted the pod. Its controller makes another, which may fare better."""
    said = dig_text(subject.pod, "status", "message")
    if not said or dig(subject.pod, "status", "phase") != "Failed":
        return None
    message = f"The kubelet has rejected or evicted the pod of {subject.title}."
    state = State.WAITING if "shutdown" in said else State.ERROR
    proved = subject.proved_by(view, said, Place.ADMISSION)
    if proved and proved.code is Code.GPU_FAILED:
        return proved
    fix = subject.oc("describe", "pod")
    return finding(
        Code.CONTAINER_FAILING, message, subject.ref, evidence=said, fix=fix, stage=subject.stage, state=state
    )


def _cannot_start(view: View, subject: _Subject, status: Obj) -> Finding | None:
    """Whether the container cannot be created, or its image cannot be pulled."""
    reason, said = (dig_text(status, "state", "waiting", key) for key in ("reason", "message"))
    if reason == "CreateContainerConfigError":
        message = f"Container {status['name']} of {subject.title} cannot be created."
        return replace(subject.blocked(message, said), is_stuck=True)
    if reason not in ("ErrImagePull", "ImagePullBackOff", "InvalidImageName"):
        return None
    pulls = (dig_text(event, "message") for event in warnings_about(view, subject.pod))
    evidence = next((text for text in pulls if "Failed to pull" in text), said)
    message = f"The image of container {status['name']} ({subject.title}) cannot be pulled."
    found = finding(Code.IMAGE_PULL, message, subject.ref, evidence=evidence, stage=subject.stage)
    from_registry = re.sub(r"\(Mirrors also failed: .*\]\)", "", evidence)
    if _NO_SUCH_IMAGE.search(reason + from_registry):
        fix = "The registry has no such image or tag. Correct the version, or mirror the image."
        found = replace(found, remedy=replace(found.remedy, text=fix), state=State.FATAL)
    return explained(view, found, Place.REGISTRY, from_registry)


def _in_the_build_log(view: View, subject: _Subject, since: datetime) -> Finding | None:
    """A known error in the logs of the driver's containers, which can fail without exiting."""
    pod, statuses = subject.pod, unfinished(subject.pod)
    if not any(status.get("name") == "nvidia-driver-ctr" for status in statuses):
        return None
    proved = subject.proved_by(view, running_log(view, pod, statuses, subject.place))
    # A build goes on after some errors, such as that of one repository.
    if proved and (proved.is_fatal or view.age(max(since, changed(pod))) >= timeouts.BACK_OFF):
        return _aged(view, proved, max(since, changed(pod)))
    # One that its start-up probe has killed exits with 0.
    ended = [status for status in statuses if last_run(status)]
    failed = [status for status in ended if last_run(status).get("exitCode") or ended_at(status) >= since]
    if not failed:
        return None
    earlier = subject.proved_by(view, running_log(view, pod, failed, subject.place, previous=True))
    # A reboot since then may have been the cure.
    rebooted = any(LONG_AGO < ended_at(status) < since for status in failed)
    return replace(earlier, state=State.WAITING) if earlier and rebooted else earlier


def _slow(view: View, subject: _Subject, since: datetime) -> Finding:
    """The finding for a pod that has not crashed: a cause once it has had time to start, and else the best clue."""
    statuses, age = unfinished(subject.pod), view.age(since)
    running = [status for status in statuses if _is_running(status)]
    clue = next(filter(None, map(_start_error, statuses)), "")
    if age >= timeouts.BACK_OFF:
        log = _newest_lines(running_log(view, subject.pod, running, subject.place))
        probe = _failed_probe(view, subject, since) if running else ""
        trouble = (
            _not_started(view, subject, since)
            or subject.proved_by(view, probe, Place.PROBE)
            or subject.proved_by(view, log)
        )
        if trouble:
            return _aged(view, trouble, since)
        if age >= timeouts.OPERAND:
            clue = error_line(view, log) or probe or clue
    if not clue and not running and age >= 2 * timeouts.MINUTE:
        clue = next((dig_text(event, "message") for event in warnings_since(view, subject.pod, since)), "")
    fix = f"The cause is not known. Look at: {subject.oc('describe', 'pod')}"
    if running:
        fix += f" && {subject.oc('logs', flags=('-c', running[0]['name']))}"
    return timeouts.starting(
        view, subject.stage, subject.title, since, timeouts.OPERAND, subject.ref, evidence=clue, fix=fix
    )


def _aged(view: View, found: Finding, since: datetime) -> Finding:
    """The finding for a fault that a retry could heal, but has not since then."""
    return replace(found, is_stuck=found.is_stuck or view.age(since) >= timeouts.OPERAND)


def _failed_probe(view: View, subject: _Subject, since: datetime) -> str:
    probes = [event for event in warnings_since(view, subject.pod, since) if event.get("reason") == "Unhealthy"]
    return dig_text(probes[0], "message") if probes else ""


def _start_error(status: Obj) -> str:
    """What the runtime says of a container that it could not start."""
    if _is_running(status):
        return ""
    said = dig_text(status, "state", "waiting", "message")
    if dig(status, "state", "waiting", "reason") in _NOT_STARTED or not _never_ran(status):
        return said
    return dig_text(last_run(status), "message") or said


def _not_started(view: View, subject: _Subject, since: datetime) -> Finding | None:
    """Why the runtime still cannot set the pod up, or start a container, after the kubelet has tried again."""
    statuses = unfinished(subject.pod)
    if any(map(_is_running, statuses)):
        statuses = [status for status in statuses if not _is_running(status)]
        events = []
    else:
        events = warnings_since(view, subject.pod, since)
    status = next(filter(_never_ran, statuses), None)
    if status:
        message = f"Container {status['name']} of {subject.title} cannot be started."
        failures = (dig_text(event, "message") for event in events if event.get("reason") == "Failed")
        said = "\n".join([next(failures, ""), _start_error(status)]).strip()
    elif events and events[0].get("reason") in _SET_UP_FAILURES:
        message, said = f"The pod of {subject.title} cannot be set up.", dig_text(events[0], "message")
    else:
        return None
    fix = f"Correct what the evidence names, or look further with: {subject.oc('describe', 'pod')}"
    return subject.proved_by(view, said, Place.RUNTIME) or subject.blocked(message, telling_line(view, said), fix)


def _never_ran(status: Obj) -> bool:
    """Whether the runtime could not start the container. Normal on CRI-O until the toolkit has configured it."""
    return dig(status, "state", "waiting", "reason") in _NOT_STARTED or last_run(status).get("reason") in _NOT_STARTED


def _is_running(status: Obj) -> bool:
    return dig(status, "state", "running") is not None


def _has_crashed(view: View, status: Obj, since: datetime) -> bool:
    """Whether the container has failed, leaving aside failures from before `since` that it may yet get over."""
    if _is_running(status):
        return _is_between_crashes(status, since)
    failed_too_early = LONG_AGO < ended_at(status) < since
    if _never_ran(status) or (failed_too_early and view.age(since) < timeouts.BACK_OFF):
        return False
    return bool(last_run(status).get("exitCode")) or dig(status, "state", "waiting", "reason") == "CrashLoopBackOff"


def _is_between_crashes(status: Obj, since: datetime) -> bool:
    """Whether a container that runs just now has failed since then, or countless times."""
    restarts, ended = status.get("restartCount", 0), ended_at(status)
    if restarts >= _COUNTLESS:
        return True
    # One that its liveness probe kills may exit with 0 every time.
    failed = bool(last_run(status).get("exitCode")) or restarts >= _FATAL_LOOP
    return failed and ended > LONG_AGO and ended >= since and not _never_ran(status)


def _crash(view: View, subject: _Subject, crashed: list[Obj], since: datetime) -> Finding:
    """Why a container has crashed: by its log, its memory limit or its probe, or for no reason that we know."""
    pod, status = subject.pod, crashed[0]
    # A sidecar that is still running may hold the cause: the driver is compiled in one.
    siblings = dig_list(pod, "status", "containerStatuses")
    log = crash_log(view, pod, siblings if status in siblings else crashed, subject.place)
    state = _crash_state(pod, status)
    found = subject.proved_by(view, log) or _out_of_memory(view, subject, status)
    if not found:
        # While the log is still to come, the Events may turn out not to be needed.
        probe = _failed_probe(view, subject, since) if log.strip() or view.complete else ""
        found = subject.proved_by(view, probe, Place.PROBE) or _unknown_crash(view, subject, status, log, probe)
    # However long it runs between its crashes, so many of them do not stop by themselves.
    is_stuck = status.get("restartCount", 0) >= _FATAL_LOOP and not _has_just_begun(status)
    return replace(found, state=State.FATAL if state is State.FATAL else found.state, is_stuck=is_stuck)


def _out_of_memory(view: View, subject: _Subject, status: Obj) -> Finding | None:
    restarts = status.get("restartCount", 0)
    if last_run(status).get("reason") != "OOMKilled" or not restarts:
        return None
    return finding(
        Code.OUT_OF_MEMORY,
        f"Container {status['name']} of {subject.title} is killed for using more than its memory limit.",
        subject.ref,
        evidence=f"OOMKilled, {restarts} restarts",
        fix=more_memory(view, subject.pod) or "",
        stage=subject.stage,
        state=State.error(fatal=restarts >= _CRASH_LOOP),
    )


def _unknown_crash(view: View, subject: _Subject, status: Obj, log: str, probe: str) -> Finding:
    restarts, name, exit_code = status.get("restartCount", 0), status["name"], last_run(status).get("exitCode", 0)
    ending = f"exit code {exit_code}, {count(restarts, 'restart')}"
    if log.strip():
        ending += "; its log shows no error"
    else:
        ending += "; its log is empty or was not read (that needs get on pods/log)"
    # After SIGKILL or SIGTERM the log ends wherever it was, and the probe that had it killed says more.
    was_killed = exit_code in (0, 137, 143)
    clues = (probe, error_line(view, log)) if was_killed else (error_line(view, log), probe)
    return finding(
        Code.CONTAINER_FAILING,
        f"Container {name} of {subject.title} is failing, and the cause is not known.",
        subject.ref,
        evidence=next(filter(None, clues), ending),
        fix=subject.oc("logs", flags=("-c", name, "--previous") if restarts else ("-c", name)),
        stage=subject.stage,
        state=_crash_state(subject.pod, status),
    )


def _has_just_begun(status: Obj) -> bool:
    """The count of restarts lasts for the pod's life. A back-off of mere seconds shows that this loop is new."""
    return bool(re.search(r"back-off \d+s", dig_text(status, "state", "waiting", "message")))


def _crash_state(pod: Obj, status: Obj) -> State:
    """How grave a container's crashes are, by their number alone."""
    restarts = status.get("restartCount", 0)
    if restarts >= _FATAL_LOOP and not _has_just_begun(status) and not _is_running(status):
        return State.FATAL
    if restarts >= _CRASH_LOOP or dig(pod, "status", "phase") == "Failed":
        return State.ERROR
    return State.WAITING
