"""Deletes straight from etcd, which skips finalizers and grace periods. Watchers see ordinary deletions."""

import base64

import urllib3

from lab.kube.kinds import ADD_ONS, OPENSHIFT

# What the real controllers would make again goes after its owner.
OWNERS = ["deployments", "replicasets", "daemonsets"]
DEPENDANTS = [
    *("minions", "pods", "controllerrevisions", "statefulsets", "jobs", "cronjobs", "poddisruptionbudgets"),
    *("configmaps", "secrets", "serviceaccounts", "resourcequotas", "resourceslices", "events"),
    *sorted({kind.group for kind in [*OPENSHIFT, *ADD_ONS]}),
]


def _encode(key):
    return base64.b64encode(f"/registry/{key}".encode()).decode()


def _delete(etcd_url, ranges):
    operations = [{"request_delete_range": key_range} for key_range in ranges]
    response = urllib3.request("POST", f"{etcd_url}/v3/kv/txn", json={"success": operations}, timeout=60)
    if response.status != 200:
        raise RuntimeError(f"etcd refused a purge: {response.data}")


def folders(etcd_url, names):
    # "0" is the byte after "/".
    _delete(etcd_url, [{"key": _encode(f"{name}/"), "range_end": _encode(f"{name}0")} for name in names])


def keys(etcd_url, names):
    if names:
        _delete(etcd_url, [{"key": _encode(name)} for name in names])
