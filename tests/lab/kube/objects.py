"""Building and reading Kubernetes objects as plain dicts."""

from lab.kube.kinds import BY_KIND


def new(kind, name, namespace=None, *, labels=None, annotations=None, owner=None, **fields):
    """A name that ends in a dash is a prefix for the server to complete."""
    metadata = {
        "generateName" if name.endswith("-") else "name": name,
        "namespace": namespace,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": owner and [owned_by(owner)],
    }
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": BY_KIND[kind].api_version, "kind": kind, "metadata": metadata, **fields}


def owned_by(owner):
    identity = {key: value for key, value in reference(owner).items() if key != "namespace"}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def reference(obj):
    identity = {key: obj["metadata"][key] for key in ("name", "namespace", "uid") if key in obj["metadata"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **identity}


def dig(value, *keys, default=None):
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return default if value is None else value


def name_of(obj):
    return obj["metadata"]["name"]


def namespace_of(obj):
    return obj["metadata"].get("namespace")


def uid_of(obj):
    return obj["metadata"]["uid"]


def labels_of(obj):
    return dig(obj, "metadata", "labels", default={})


def annotations_of(obj):
    return dig(obj, "metadata", "annotations", default={})


def controller_of(obj):
    return next((ref for ref in obj["metadata"].get("ownerReferences", []) if ref.get("controller")), {})


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def is_ready(obj):
    conditions = dig(obj, "status", "conditions", default=[])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def would_change(current, merge_patch):
    if not isinstance(merge_patch, dict):
        return current != merge_patch
    return any(would_change(dig(current, key), value) for key, value in merge_patch.items())
