"""Replaying what upstream's real controllers wrote, from the recordings beside the checkout."""

import copy
import json
from datetime import datetime

import pytest

from gpunodes.adapters.bundle.selectors import narrowed
from gpunodes.adapters.kube.slim import slim
from gpunodes.core.snapshot import Listing, Operations
from gpunodes.engine.reading import settle
from lab import baseline
from support.cli import SHARED

RECORDINGS = SHARED / "recordings"
needs_recordings = pytest.mark.skipif(not RECORDINGS.exists(), reason="the recordings are not beside the checkout")


def load(name):
    return json.loads((RECORDINGS / f"{name}.json").read_text())


class Replay:
    """A recorded cluster at one moment. A snapshot holds only what changed, so the platform comes from the lab."""

    is_remote = False

    def __init__(self, objects, time, operations=None):
        self.objects, self.operations = copy.deepcopy(objects), operations
        self.time = datetime.fromisoformat(time)
        kinds = {obj["kind"] for obj in objects}
        self.objects += [obj for obj in baseline.platform("4.21.3") if obj["kind"] not in kinds]

    @classmethod
    def of(cls, name, snapshot=0, operations=None):
        recorded = load(name)["snapshots"][snapshot]
        return cls(recorded["objects"], recorded["time"], operations)

    def decide(self, function):
        return settle(self, function)

    def all(self, kind):
        return [obj for obj in self.objects if obj["kind"] == kind]

    def now(self):
        return self.time

    def listing(self, source):
        return Listing([slim(source.kind, copy.deepcopy(obj)) for obj in narrowed(self.all(source.kind.name), source)])

    def answer(self, question):
        return self.operations if isinstance(question, Operations) else None


def moments(name):
    """After each row of the timeline: the row, and the latest change of every object, by kind and name."""
    state = {}
    for row in load(name)["timeline"]:
        key = (row["kind"], row["name"])
        if row["change"] == "deleted":
            state.pop(key, None)
        elif row["kind"] == "Event":
            state[key] = [*state.get(key, []), row["change"]]
        elif row["kind"] not in ("gpunodes", "note", "Compute"):
            state[key] = row["change"] if isinstance(row["change"], dict) else {}
        yield row, dict(state)


def conditions(rows):
    """A timeline writes a condition as "Type Status Reason Message"."""
    return [dict(zip(("type", "status", "reason", "message"), row.split(" ", 3), strict=False)) for row in rows]
