"""Reading Kubernetes objects. They stay plain dicts, so fields that we do not know survive."""

import math
import re
from datetime import UTC, datetime
from typing import Any

Obj = dict[str, Any]
Version = tuple[int, ...]

LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


def dig(value: Any, *path: str) -> Any:
    """The value at the path, or None if any step is absent or null."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def dig_list(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def dig_map(value: Any, *path: str) -> Obj:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def dig_text(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def first(objects: list[Obj]) -> Obj:
    return objects[0] if objects else {}


def ensure(obj: Obj, *path: str) -> Obj:
    """The mapping at the path, made if it is absent or null."""
    for key in path:
        if not isinstance(obj.get(key), dict):
            obj[key] = {}
        obj = obj[key]
    return obj


def name_of(obj: Obj | None) -> str:
    return dig_text(obj, "metadata", "name")


def namespace_of(obj: Obj | None) -> str:
    return dig_text(obj, "metadata", "namespace")


def labels_of(obj: Obj | None) -> dict[str, str]:
    return dig_map(obj, "metadata", "labels")


def annotations_of(obj: Obj | None) -> dict[str, str]:
    return dig_map(obj, "metadata", "annotations")


def ref(kind: str, obj: Obj) -> str:
    """How findings name an object: node/NAME or pod/NAMESPACE/NAME."""
    return "/".join(part for part in (kind.lower(), namespace_of(obj), name_of(obj)) if part)


def is_deleting(obj: Obj | None) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def controller_of(obj: Obj) -> Obj:
    return next((owner for owner in dig_list(obj, "metadata", "ownerReferences") if owner.get("controller")), {})


def condition(obj: Obj | None, type_: str) -> Obj:
    conditions: list[Obj] = dig_list(obj, "status", "conditions")
    for entry in conditions:
        if entry.get("type") == type_:
            return entry
    return {}


def holds(obj: Obj | None, type_: str) -> bool:
    return condition(obj, type_).get("status") == "True"


def moment(value: Any, *path: str) -> datetime:
    """The timestamp at the path, or LONG_AGO if there is none."""
    try:
        return datetime.fromisoformat(dig_text(value, *path)).astimezone(UTC)
    except ValueError:
        return LONG_AGO


def created(obj: Obj | None) -> datetime:
    return moment(obj, "metadata", "creationTimestamp")


def changed(obj: Obj | None, type_: str = "Ready") -> datetime:
    """When the condition last flipped; the object's creation if it does not say."""
    flipped = moment(condition(obj, type_), "lastTransitionTime")
    return created(obj) if flipped == LONG_AGO else flipped


def version_in(text: str) -> Version:
    """The first dotted number in the text, such as (25, 10, 1); empty if there is none."""
    match = re.search(r"\d{1,9}(\.\d{1,9}){1,2}", text)
    return tuple(int(part) for part in match[0].split(".")) if match else ()


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def quantity(value: object) -> int:
    """A Kubernetes quantity, such as 1k, 16Gi or 3500m, rounded up to whole units; 0 if it is not one."""
    text = str(value or 0)[:64]
    if text.isdecimal():  # as nearly all are. Judging a bundle should not wait for the client library's import
        return int(text)
    from kubernetes.utils.quantity import parse_quantity

    try:
        number = parse_quantity(text)
        return math.ceil(number) if 0 < number < 2**64 else 0
    except (ValueError, ArithmeticError):
        return 0


def selects(selector: Obj, labels: dict[str, str]) -> bool:
    """Whether a LabelSelector matches the labels."""

    def satisfied(expression: Obj) -> bool:
        key, operator = expression.get("key", ""), expression.get("operator")
        if operator in ("In", "NotIn"):
            return (labels.get(key) in dig_list(expression, "values")) is bool(operator == "In")
        return (key in labels) is bool(operator == "Exists")

    exact = all(labels.get(key) == value for key, value in dig_map(selector, "matchLabels").items())
    return exact and all(map(satisfied, dig_list(selector, "matchExpressions")))
