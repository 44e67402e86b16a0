"""Comparing objects without the server's noise."""

import copy
from collections.abc import Iterator
from typing import Any

from jsonpointer import JsonPointer

from gpunodes.cluster.machines import PROVIDER_PATH
from gpunodes.core.objects import Obj, annotations_of, dig_map, ensure

_SERVER_OWNED = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "generateName"),
    *("ownerReferences", "finalizers", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def declared(obj: Obj) -> Obj:
    """A copy with only what a person would write."""
    result = {key: value for key, value in obj.items() if key != "status"}
    result["metadata"] = {key: value for key, value in dig_map(obj, "metadata").items() if key not in _SERVER_OWNED}
    result = copy.deepcopy(result)
    annotations_of(result).pop(LAST_APPLIED, None)
    return result


def without_zeros(value: Any) -> Any:
    """The value without its empty fields, which admission adds and removes as it re-encodes a providerSpec."""
    if isinstance(value, list):
        return [without_zeros(item) for item in value]
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := without_zeros(item))}
    return value


def same(left: Obj, right: Obj) -> bool:
    """Whether two objects differ only in what the server writes."""

    def normal(obj: Obj) -> Obj:
        result = declared(obj)
        if spec := dig_map(result, *PROVIDER_PATH):
            ensure(result, *PROVIDER_PATH[:-1])["value"] = without_zeros(spec)
        return result

    return normal(left) == normal(right)


def missing_from(actual: Any, wanted: Any, path: str = "") -> Iterator[str]:
    """The paths at which `actual` lacks, or differs from, what `wanted` sets."""
    if isinstance(wanted, dict):
        fields = actual if isinstance(actual, dict) else {}
        for key, item in wanted.items():
            if key not in ("apiVersion", "creationTimestamp"):
                yield from missing_from(fields.get(key), item, f"{path}.{key}")
    elif _are_lists_of_same_length(wanted, actual):
        for index, item in enumerate(wanted):
            yield from missing_from(actual[index], item, f"{path}[{index}]")
    elif wanted and wanted != actual:
        yield path.lstrip(".")


def _are_lists_of_same_length(left: Any, right: Any) -> bool:
    return isinstance(left, list) and isinstance(right, list) and len(left) == len(right)


def json_patch(before: Any, after: Any, path: tuple[str, ...] = ()) -> list[Obj]:
    """The difference as an RFC 6902 patch. jsonpatch's own diff emits moves, which no reader expects."""

    def pointer(*more: str) -> str:
        return str(JsonPointer.from_parts([*path, *more]).path)

    if not (isinstance(before, dict) and isinstance(after, dict)):
        if before == after and type(before) is type(after):
            return []
        return [{"op": "replace", "path": pointer(), "value": after}]
    operations: list[Obj] = [{"op": "remove", "path": pointer(key)} for key in sorted(before.keys() - after.keys())]
    for key in sorted(after):
        if key in before:
            operations += json_patch(before[key], after[key], (*path, key))
        else:
            operations.append({"op": "add", "path": pointer(key), "value": after[key]})
    return operations


def merge_patch(before: Obj, after: Obj) -> Obj:
    """The difference as an RFC 7386 merge patch."""
    patch: Obj = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := merge_patch(before[key], value):
                patch[key] = inner
        elif value != before.get(key):
            patch[key] = value
    return patch


def patched(obj: Obj, patch: Obj) -> Obj:
    """The object after a merge patch. It shares with the original whatever the patch leaves alone."""
    result = dict(obj)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = patched(dig_map(obj, key), value)
        else:
            result[key] = value
    return result


def clashes(left: Any, right: Any) -> bool:
    """Whether two merge patches set the same field to different values."""
    if isinstance(left, dict) and isinstance(right, dict):
        return any(clashes(left[key], right[key]) for key in left.keys() & right.keys())
    return bool(left != right)
