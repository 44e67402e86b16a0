"""Small helpers for words, commands and durations."""

import difflib
import re
import shlex
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from gpunodes.core.redaction import redact, redact_arguments

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,200}(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def printable(text: str) -> str:
    """The text without anything that a terminal would obey or XML would reject. Newlines stay."""
    return _UNPRINTABLE.sub(" ", _ESCAPE_SEQUENCE.sub("", text))


@lru_cache(maxsize=64)  # nodes with one fault share its words, and redacting is slow
def one_line(text: str, limit: int = 400) -> str:
    """Outside text as one short, safe line. A long one keeps both ends: Go errors put the cause last."""
    # Redacted first: a cut could part a secret from the name that gives it away.
    line = " ".join(redact(printable(text)).split())
    return line if len(line) <= limit else f"{line[: limit // 2]} ... {line[5 - limit // 2 :]}"


def command(*words: object) -> str:
    """A line that is safe to paste into a shell, whatever the names in it hold, and safe to print."""
    return shlex.join(redact_arguments(map(str, words)))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(names: Iterable[str], limit: int = 3) -> str:
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word[:100], list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def parse_duration(text: str) -> float:
    if not re.fullmatch(r"(\d{1,6}(\.\d+)?[dhms])+", text, re.ASCII):
        raise ValueError(f"{text!r} is not a duration such as 90s, 45m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([dhms])", text))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def utc(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M} UTC"


def dollars(amount: float | None) -> str:
    return "?" if amount is None else f"${amount:,.2f}"
