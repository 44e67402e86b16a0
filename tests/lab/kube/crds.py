"""CustomResourceDefinitions: upstream's where a copy lies beside the checkout, else minimal ones."""

import contextlib
import functools
import json
from pathlib import Path

import urllib3
import yaml

from lab.kube import purge
from lab.kube.api import ApiError
from lab.kube.kinds import BY_PLURAL
from lab.kube.objects import dig, new
from lab.timing import timestamp, wait_for

UPSTREAM = Path(__file__).resolve().parents[4] / "shared" / "crds"
CRDS = "customresourcedefinitions"
SHORT_NAMES = {"clusterserviceversions": ["csv"], "subscriptions": ["sub"], "machineconfigpools": ["mcp"]}
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
OPEN_OBJECT = {"type": "object", **ANYTHING}
OPERAND_FIELDS = ["image", "imagePullPolicy", "servicePort", "workerEnvs", "workerNodeSelector", "workerTolerations"]
POLICY_SECTIONS = "daemonsets dcgm dcgmExporter devicePlugin driver gfd nodeStatusExporter operator toolkit"
MINIMAL_SPECS = {
    "machinesets": {"properties": {"replicas": {"type": "integer", "default": 1}}},
    "clusterpolicies": {"required": POLICY_SECTIONS.split()},
    "nodefeaturediscoveries": {
        "properties": {"operand": {"type": "object", "properties": dict.fromkeys(OPERAND_FIELDS, ANYTHING)}}
    },
}


def crd_name(plural):
    return f"{plural}.{BY_PLURAL[plural].group}"


def minimal(plural):
    kind = BY_PLURAL[plural]
    # OpenShift serves these two from aggregated servers, where nobody writes the status separately.
    subresources = {} if plural in ("packagemanifests", "imagestreams") else {"status": {}}
    if plural == "machinesets":
        subresources["scale"] = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    properties = {"spec": OPEN_OBJECT | MINIMAL_SPECS.get(plural, {}), "status": OPEN_OBJECT}
    version = {
        "name": kind.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": subresources,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
    }
    spec = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.kind, "plural": plural, "shortNames": SHORT_NAMES.get(plural, [])},
        "versions": [version],
    }
    return new("CustomResourceDefinition", crd_name(plural), spec=spec)


@functools.cache
def _as_json(plural):
    """Without the fields' descriptions: the server renders every schema anew whenever a CRD comes or goes."""

    def terse(mapping):
        return {key: value for key, value in mapping.items() if key != "description" or not isinstance(value, str)}

    path = UPSTREAM / f"{plural}.yaml"
    crd = yaml.load(path.read_text(), yaml.CSafeLoader) if path.exists() else minimal(plural)
    return json.dumps(json.loads(json.dumps(crd), object_hook=terse))


def definition(plural, release):
    crd = json.loads(_as_json(plural))
    if plural == "nodefeaturediscoveries" and release < (4, 19):
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        del schema["properties"]["spec"]["properties"]["operand"]["properties"]["workerTolerations"]
    return crd


class Crds:
    def __init__(self, api, etcd_url):
        self.api, self.etcd_url = api, etcd_url

    def is_served(self, plural):
        try:
            return bool(self.api.request("GET", BY_PLURAL[plural].path(), limit=1))
        except ApiError as error:
            if error.status not in (404, 429, 503):
                raise
            return False

    def install(self, plurals, release=()):
        missing = {plural for plural in plurals if not self.is_served(plural)}

        def all_served():
            # A starved API server drops connections. Every step here is safe to repeat.
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                missing.difference_update([plural for plural in missing if self._advance(plural, release)])
            return not missing

        wait_for(all_served, timeout=180)

    def _advance(self, plural, release):
        """Take the kind one step towards being served. Return whether it is."""
        if self.api.get(CRDS, crd_name(plural)):
            return self._backdate(plural) and self.is_served(plural)
        try:
            self.api.create(definition(plural, release))
        except ApiError as error:
            if error.status not in (409, 429, 503, 504):
                raise
        return False

    def _backdate(self, plural):
        # The server holds every create for 2 s while a CRD is under 5 s old, for the sake of peers it has none of.
        conditions = dig(self.api.get(CRDS, crd_name(plural)), "status", "conditions", default=[])
        if not any(c["type"] == "Established" and c["status"] == "True" for c in conditions):
            return False
        aged = [condition | {"lastTransitionTime": timestamp(seconds_ago=10)} for condition in conditions]
        return self.api.patch(CRDS, crd_name(plural), {"status": {"conditions": aged}}, status=True)

    def remove(self, plurals):
        purge.keys(self.etcd_url, [f"apiextensions.k8s.io/{CRDS}/{crd_name(plural)}" for plural in plurals])
        wait_for(lambda: not any(map(self.is_served, plurals)))
