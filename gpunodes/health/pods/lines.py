"""The lines of a log, and a guess at the one that explains a failure."""

import re

from gpunodes.core.snapshot import View
from gpunodes.core.text import printable

_LONGEST = 2000
# Gravest first. A word in a path or a package's name, as in libgpg-error, is no alarm.
_FATAL = re.compile(r"(?<![\w/.-])(fatal|panic|sigsegv|sigabrt)(?![\w/-])|^F\d{4} ", re.IGNORECASE)
_ERROR = re.compile(r"(?<![\w/.-])error(?![\w/-])|^E\d{4} |^E: ", re.IGNORECASE)
_TROUBLE = re.compile(
    r"\b(fail(ed|s|ure|ing)?|cannot|can't|could not|couldn't|unable|denied|refused|invalid|unsupported|no such"
    r"|not found|not supported|timed out|\w{1,40}(error|exception):)(?!\w)",
    re.IGNORECASE,
)


def own_lines(log: str) -> list[str]:
    """The log's own lines. The driver scripts trace themselves, error messages that they never print included."""
    lines = (line.strip() for line in printable(log).splitlines())
    return [_shortened(line) for line in lines if line and not line.startswith("+")]


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST // 2]} ... {line[-_LONGEST // 2 :]}"


def _candidates(view: View, log: str) -> list[str]:
    """The lines that are not known to be harmless, last first."""
    harmless = re.compile(view.catalogue.signatures().harmless)
    return [line for line in reversed(own_lines(log)) if not harmless.search(line)]


def has_another_error(view: View, log: str, known: str) -> bool:
    return any(_ERROR.search(line) for line in _candidates(view, log) if line != known)


def error_line(view: View, log: str) -> str:
    """The last of the most alarming lines; empty if none is alarming."""

    def find() -> str:
        candidates = _candidates(view, log)
        return next((line for alarm in (_FATAL, _ERROR, _TROUBLE) for line in candidates if alarm.search(line)), "")

    return view.once((error_line, log), find) if log.strip() else ""


def telling_line(view: View, log: str) -> str:
    """The line of the error; with none, the last one, which shows how far the program got."""
    if not log.strip():
        return ""
    return error_line(view, log) or next(iter(_candidates(view, log)), "")
