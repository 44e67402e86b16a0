"""Writing to the terminal. All text passes through here, so nothing from a cluster can steer it."""

import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from gpunodes.cli.layout import Verbatim, width_of, wrapped
from gpunodes.core.text import one_line, printable

_COLOURS = {"red": 31, "green": 32, "yellow": 33, "cyan": 36, "bold": 1}
Line = str | tuple[str, str]  # text, or text and its colour
lost_output: list[str] = []  # why writes to standard output failed


def is_fancy(stream: TextIO | None) -> bool:
    """Whether the stream is a terminal that can show colours and redraw."""
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def text_and_colour(line: Line) -> tuple[str, str]:
    return (line, "") if isinstance(line, str) else line


def _render(line: Line, stream: TextIO, coloured: bool) -> str:
    text, colour = text_and_colour(line)
    safe = printable(text).encode(stream.encoding, "replace").decode(stream.encoding)
    safe = safe if isinstance(text, Verbatim) else wrapped(safe, width_of(stream))
    return f"\x1b[{_COLOURS[colour]}m{safe}\x1b[0m" if coloured and colour else safe


def _write(stream: TextIO | None, lines: Sequence[Line], end: str = "\n") -> None:
    """Never raises: writes to the cluster and clean-up must not depend on being able to print."""
    if stream is None:  # it was closed when we started
        return
    coloured = is_fancy(stream) and not os.environ.get("NO_COLOR")
    try:
        for line in lines:
            stream.write(_render(line, stream, coloured) + end)
        stream.flush()
    except OSError as error:
        # A reader that has left wants no more. A full disk means that a file is cut short.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            lost_output.append(error.strerror or "")


def out(*lines: Line) -> None:
    """Prints results, to standard output."""
    _write(sys.stdout, lines)


def err(*lines: Line) -> None:
    """Prints progress and messages, to standard error."""
    _write(sys.stderr, lines)


def prompt(text: str) -> None:
    """Prints a question, and stays on its line."""
    _write(sys.stderr, [text], end=" ")


def report_bug(error: Exception) -> None:
    """Prints one line with the error and its innermost frames, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    summary = f"{type(error).__name__}: {one_line(str(error), 200)}"
    err((f"This is a bug in gpunodes. Please report it: {summary} ({places})", "red"))
