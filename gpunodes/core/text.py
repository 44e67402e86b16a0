"""Small helpers for words, commands and durations."""

import difflib
import re
import shlex
from collections.abc import Iterable

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,200}(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SECRET_NAME = r"(?:password|passwd|token|secret|(?:api|access|secret|private)[_-]?key)"
_SECRETS = (
    re.compile(r"(?i)(\bbearer\s+|authorization\W{1,6}basic\s+)[\w.~+/=-]{8,}"),
    re.compile(rf"(?i)({_SECRET_NAME}=['\\\"]*|--{_SECRET_NAME} +|(?:{_SECRET_NAME}|\"auth)\\?\": ?\\?\")[^\s\"\\]+"),
    # After a colon, a plain word that more text follows is the next clause of an error message.
    re.compile(rf"(?im)({_SECRET_NAME}: +)(?![a-z]{{1,16}}:? )\S+"),
    re.compile(r"(://)[^/\s:@]{1,200}:(?!\d+/)[^\s@]{1,200}(?=@)"),
    re.compile(r"()\b(?:(?:sha256~|ya29\.|nvapi-|hf_|gh[pos]_)[\w.-]{20,}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]*)"),
    re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]*"),
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
REDACTED = "REDACTED"


def printable(text: str) -> str:
    """The text without anything that a terminal would obey or XML would reject. Newlines stay."""
    return _UNPRINTABLE.sub(" ", _ESCAPE_SEQUENCE.sub("", text))


def redact(text: str) -> str:
    for pattern in _SECRETS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def one_line(text: str, limit: int = 400) -> str:
    """Outside text as one short, safe line. A long one keeps both ends: Go errors put the cause last."""
    if len(text) > limit * 10:
        text = f"{text[: limit * 5]} {text[-limit * 5 :]}"
    line = redact(" ".join(printable(text).split()))
    return line if len(line) <= limit else f"{line[: limit // 2]} ... {line[5 - limit // 2 :]}"


def command(*words: object) -> str:
    """A line that is safe to paste into a shell, whatever the names in it hold."""
    return shlex.join(str(word) for word in words)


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
    if not re.fullmatch(r"(\d{1,6}(\.\d+)?[dhms])+", text):
        raise ValueError(f"{text!r} is not a duration such as 90s, 45m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([dhms])", text))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def dollars(amount: float | None) -> str:
    return "?" if amount is None else f"${amount:,.2f}"
