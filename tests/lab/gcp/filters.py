"""The `filter` parameter of Compute's list calls: `a = "x" AND ...`, or `(a eq REGEX) (b eq REGEX)`."""

import fnmatch
import re

from lab.gcp.compute import GoogleError

TERM = re.compile(r"""([\w.]+)\s*(\beq\b|\bne\b|!=|=|:)\s*("[^"]*"|'[^']*'|(?:[^\s()]|\([^\s()]*\))+)""")


def parse(expression):
    """Return a predicate on resources."""
    if not expression:
        return lambda _: True
    # As at Google, OR binds more tightly than AND.
    alternatives, operators, position = [], set(), 0
    for match in TERM.finditer(expression):
        if "OR" not in expression[position : match.start()] or not alternatives:
            alternatives.append([])
        field, operator, value = match.groups()
        alternatives[-1].append((field, operator, value.strip("\"'")))
        operators.add(operator)
        position = match.end()
    joints = set(re.sub("[()]", " ", TERM.sub(" ", expression)).split())
    uses_regex = operators & {"eq", "ne"}
    if not operators or joints - {"AND", "OR"} or (uses_regex and (joints or operators - uses_regex)):
        raise GoogleError(400, f"Invalid value for field 'filter': '{expression}'. Invalid list filter expression.")
    return lambda resource: all(any(holds(resource, *term) for term in terms) for terms in alternatives)


def holds(resource, field, operator, value):
    actual = str(resource.get(field, ""))
    found = re.fullmatch(value, actual) if operator in ("eq", "ne") else fnmatch.fnmatchcase(actual, value)
    return bool(found) != (operator in ("ne", "!="))
