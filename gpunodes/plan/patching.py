"""Applying a profile's RFC 6902 patch, so that applying it again changes nothing."""

import copy
import hashlib
import json

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from gpunodes.core.errors import BadInput
from gpunodes.core.machines import PATCHES
from gpunodes.core.objects import Obj, annotations_of, ensure, name_of, namespace_of
from gpunodes.plan.profile import PatchOperation
from gpunodes.rules.shape import require_shape

_ABSENT = object()
_SIZE_LIMIT = 1_000_000  # more than the API server stores; `copy` can double a document with each operation


def apply_patch(machine_set: Obj, patch: list[PatchOperation], live: Obj | None) -> None:
    """Changes the set in place.

    Appending twice would double an entry and removing twice would fail, so the set records which operations it has
    had. For those, what they wrote is taken from the live set.
    """
    identity = name_of(machine_set), namespace_of(machine_set)
    earlier = annotations_of(live).get(PATCHES, "").split()
    digests = []
    for index, model in enumerate(patch):
        operation = model.model_dump(by_alias=True, exclude_unset=True)
        digests.append(hashlib.sha256(json.dumps(operation, sort_keys=True).encode()).hexdigest()[:8])
        place = f"patch[{index}] ({model.op} {model.path})"
        try:
            if live and digests[-1] in earlier:
                _keep(machine_set, live, model)
            else:
                jsonpatch.apply_patch(machine_set, [operation], in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise BadInput(f"{place}: the value there is different.") from None
        except jsonpatch.InvalidJsonPatch as error:
            raise BadInput(f"{place}: {error}.") from None
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, KeyError):
            hint = (
                "its parent does not exist, so add that first" if model.op == "add" else "there is nothing at that path"
            )
            raise BadInput(f"{place}: {hint}.") from None
        if model.op == "copy" and len(json.dumps(machine_set)) > _SIZE_LIMIT:
            raise BadInput(f"{place}: the MachineSet grows past 1 MB.")
    if not patch:
        return
    require_shape(machine_set, "After the profile's patch")
    if (name_of(machine_set), namespace_of(machine_set)) != identity:
        raise BadInput("A patch cannot change the set's name or namespace. Use --name.")
    # An edited operation replaces the old one, so going back to that one applies it anew.
    ensure(machine_set, "metadata", "annotations")[PATCHES] = " ".join(dict.fromkeys(digests))


def _keep(machine_set: Obj, live: Obj, operation: PatchOperation) -> None:
    for path in filter(None, (operation.path, operation.from_ if operation.op == "move" else None)):
        *parents, key = JsonPointer(path).parts
        parent = JsonPointer.from_parts(parents).resolve(machine_set, None)
        value = JsonPointer(path).resolve(live, _ABSENT)
        if isinstance(parent, dict) and operation.op != "test":
            parent.pop(key, None)
            if value is not _ABSENT:
                parent[key] = copy.deepcopy(value)
