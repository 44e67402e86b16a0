"""`top --watch`: redrawn in place on a terminal, and one look after another in a pipe."""

import gc
import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from gpunodes.cli.console import Line, err, is_fancy, out, text_and_colour
from gpunodes.cli.layout import Verbatim, wrapped
from gpunodes.cli.show_top import note_lines, table_lines, usage_lines
from gpunodes.cli.top_json import usage_json
from gpunodes.core.errors import CannotTell
from gpunodes.core.text import one_line, printable
from gpunodes.workflows.top import Top, Usage

if TYPE_CHECKING:
    from rich.text import Text

Look = Usage | CannotTell


def watch_top(top: Top, pause: float, output: str, flags: list[str]) -> None:
    """Goes on until Ctrl-C, or until the pipe's reader has left."""
    looks = _looks(top, top.look(), pause)
    if output != "json" and is_fancy(sys.stdout):
        _redraw(looks, output == "wide", flags)
        return
    # `out` never raises, so it is `print` that notices a closed pipe.
    with suppress(BrokenPipeError):
        for look in looks:
            if isinstance(look, CannotTell):
                err(_outage(look))
            elif output == "json":
                print(json.dumps(usage_json(look, flags)), flush=True)
            else:
                out(_title(look), *usage_lines(look, output == "wide", flags))
                print(flush=True)


def _looks(top: Top, first: Usage, pause: float) -> Iterator[Look]:
    """A cluster that cannot be reached at first is an error. A later outage is shown, and sat out."""
    gc.enable()
    yield first
    while True:
        time.sleep(pause)
        try:
            yield top.look()
        except CannotTell as failure:
            yield failure


def _title(usage: Usage) -> Line:
    return f"At {usage.time.astimezone():%H:%M:%S}"


def _outage(failure: CannotTell) -> Line:
    return f"{one_line(str(failure))} Trying again.", "red"


def _redraw(looks: Iterator[Look], wide: bool, flags: list[str]) -> None:
    from rich.console import Console
    from rich.live import Live

    console = Console()
    title: Line = ""
    rows: list[Line] = []
    notes: list[Line] = []
    with Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
        for look in looks:
            if isinstance(look, CannotTell):  # the last look stays, under its own time
                top_lines = [title, _outage(look)]
            else:
                title, rows, notes = _title(look), table_lines(look, wide), note_lines(look, wide, flags)
                top_lines = [title]
            top_lines, wrapped_notes = on_screen(top_lines, console.width), on_screen(notes, console.width)
            lines = [*top_lines, *fitted(rows, wrapped_notes, console.height - len(top_lines) - 1)]
            live.update(_styled(lines), refresh=True)


def on_screen(lines: list[Line], width: int) -> list[Line]:
    """One line for each row of the screen. A long command runs on in the next: cut short, it would be another."""
    rows: list[Line] = []
    for text, colour in map(text_and_colour, lines):
        if isinstance(text, Verbatim):
            rows.append((text, colour))
            continue
        for line in wrapped(text, width).split("\n"):
            rows += [(line[start : start + width], colour) for start in range(0, len(line) or 1, width)]
    return rows


def fitted(rows: list[Line], notes: list[Line], height: int) -> list[Line]:
    """The rows and the notes in so many lines. Where both are long, each gets half; the last notes matter most."""
    room_for_notes = max(height - len(rows), height // 2, 1)
    notes = notes[-room_for_notes:]
    room = max(height - len(notes), 1)
    if len(rows) > room:
        rows = [*rows[: room - 1], f"... and {len(rows) - room + 1} more lines. Name a pool or a node to see fewer."]
    return [*rows, *notes]


def _styled(lines: list[Line]) -> "Text":
    from rich.text import Text

    pairs = map(text_and_colour, lines)
    return Text("\n", no_wrap=True, overflow="ellipsis").join(Text(printable(text), style) for text, style in pairs)
