"""Reading Events."""

import re
from datetime import datetime

from gpunodes.cluster.machines import Machine
from gpunodes.core import queries
from gpunodes.core.objects import (
    LONG_AGO,
    Obj,
    created,
    dig,
    dig_text,
    moment,
    name_of,
    namespace_of,
)
from gpunodes.core.snapshot import View


def event_subject(event: Obj) -> str:
    return dig_text(event, "involvedObject", "name")


def event_time(event: Obj) -> datetime:
    times = [moment(event, *path) for path in (["lastTimestamp"], ["eventTime"], ["series", "lastObservedTime"])]
    return created(event) if max(times) == LONG_AGO else max(times)


def _is_about(event: Obj, obj: Obj) -> bool:
    """Whether the Event is about this object rather than an earlier one of its name, as far as UIDs can tell."""
    uids = dig(event, "involvedObject", "uid"), dig(obj, "metadata", "uid")
    return not all(uids) or uids[0] == uids[1]


def warnings_about(view: View, obj: Obj, reason: str = "") -> list[Obj]:
    """Warning events for this very object, newest first; only those of the reason, if one is given."""
    events = view.index(queries.events_in(namespace_of(obj)), event_subject).get(name_of(obj), [])
    warnings = [event for event in events if event.get("type") == "Warning" and _is_about(event, obj)]
    if reason:
        warnings = [event for event in warnings if event.get("reason") == reason]
    return sorted(warnings, key=event_time, reverse=True)


def warnings_since(view: View, obj: Obj, since: datetime) -> list[Obj]:
    """Like `warnings_about`, without those that were last seen before then."""
    return [event for event in warnings_about(view, obj) if event_time(event) >= since]


def events_by_machine(view: View, set_name: str) -> dict[str, list[Obj]]:
    """The Warning events about each Machine that is named as the set's are, even if it is gone."""
    pattern = re.compile(re.escape(set_name) + r"-\w{5}")
    by_name = view.index(queries.events_in(queries.MACHINE_API), event_subject)
    return {name: events for name, events in by_name.items() if pattern.fullmatch(name)}


def latest_complaint(view: View, machine: Machine, reason: str) -> Obj | None:
    """Machine API's newest Event of this reason, unless that says "requeue in", as every healthy Machine's does."""
    events = warnings_about(view, machine, reason)
    newest = [event for event in events if event_time(event) == event_time(events[0])]
    return None if not newest or any("requeue in" in dig_text(event, "message") for event in newest) else newest[0]
