"""`verify`: once, or until the answer is final. Imports are late so that a bundle needs no client library."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpunodes.core import sources
from gpunodes.core.objects import dig_list, dig_text
from gpunodes.health.assess import assess
from gpunodes.health.report import Report, Scope
from gpunodes.workflows.reading import Reader, settle

if TYPE_CHECKING:
    from gpunodes.adapters.live import Live
    from gpunodes.workflows.ui import Ui


def open_bundle(path: Path) -> Reader:
    from gpunodes.adapters.bundle import Bundle

    return Bundle(path)


def look(reader: Reader, scope: Scope) -> Report:
    return settle(reader, lambda view: assess(view, scope))


def watch(live: "Live", ui: "Ui", scope: Scope, deadline: float) -> Report:
    from gpunodes.workflows.waiting import wait

    # A cluster that cannot be reached at all is reported now; only a later outage is sat out.
    first = look(live, scope)
    if first.ready or first.hopeless:
        return first
    return wait(live, ui, lambda view: assess(view, replace(scope, advice=False)), deadline)


def toolkit_tags(reader: Reader) -> list[str]:
    return [
        dig_text(tag, "name")
        for stream in reader.listing(sources.TOOLKIT_STREAM).items
        for tag in dig_list(stream, "spec", "tags")
    ]
