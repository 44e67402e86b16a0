"""Deletes and copies straight in etcd, past finalizers and admission. Watchers see ordinary changes."""

import base64

import urllib3

from lab.kube.kinds import ADD_ONS, OPENSHIFT

SPARED = "kube-system"  # the API server puts its own ConfigMaps straight back
# What the real controllers would make again goes after its owner.
OWNERS = ["deployments", "replicasets", "daemonsets"]
DEPENDANTS = [
    *("minions", "pods", "controllerrevisions", "statefulsets", "jobs", "cronjobs", "poddisruptionbudgets"),
    *("configmaps", "secrets", "serviceaccounts", "resourcequotas", "resourceslices", "storageclasses", "events"),
    *sorted({kind.group for kind in [*OPENSHIFT, *ADD_ONS]}),
]


def _encode(key):
    return base64.b64encode(f"/registry/{key}".encode()).decode()


def _call(etcd_url, method, body):
    response = urllib3.request("POST", f"{etcd_url}/v3/kv/{method}", json=body, timeout=60)
    if response.status != 200:
        raise RuntimeError(f"etcd refused {method}: {response.data}")
    return response.json()


def _delete(etcd_url, encoded_keys):
    # One revision each. A controller whose watch breaks inside a shared revision resumes after it,
    # and believes in the remaining objects for ever.
    for key in encoded_keys:
        _call(etcd_url, "deleterange", {"key": key})


def _under(prefix):
    return {"key": _encode(prefix), "range_end": _encode(prefix + "~")}  # no name has a later character


def folders(etcd_url, names):
    if "events" in names:  # numerous, and no controller watches them
        _call(etcd_url, "deleterange", _under("events/"))
    found = _call(etcd_url, "range", _under("") | {"keys_only": True})["kvs"]
    paths = [base64.b64decode(entry["key"]).decode().removeprefix("/registry/") for entry in found]
    for name in names:
        keys(etcd_url, [path for path in paths if path.startswith(f"{name}/") and f"/{SPARED}/" not in path])


def keys(etcd_url, names):
    _delete(etcd_url, map(_encode, names))


def read(etcd_url, key):
    return base64.b64decode(_call(etcd_url, "range", {"key": _encode(key)})["kvs"][0]["value"])


def write(etcd_url, values):
    """At most 128 at once, which is etcd's limit."""
    puts = [{"key": _encode(key), "value": base64.b64encode(value).decode()} for key, value in values.items()]
    _call(etcd_url, "txn", {"success": [{"request_put": put} for put in puts]})
