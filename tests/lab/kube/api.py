"""A raw-dict client that goes straight to the API server."""

import json
import ssl
from urllib.parse import urlencode

import urllib3

from lab.kube.kinds import BY_KIND, BY_PLURAL
from lab.kube.objects import namespace_of


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status

    @property
    def said(self):
        """The message of the server's Status."""
        return json.loads(str(self)[str(self).index("{") :])["message"]


class Api:
    def __init__(self, port, ca_file, token):
        tls = ssl.create_default_context(cafile=ca_file)
        self.pool = urllib3.HTTPSConnectionPool("127.0.0.1", port, maxsize=48, retries=False, ssl_context=tls)
        self.headers = {"Authorization": f"Bearer {token}", "User-Agent": "lab"}

    def request(self, method, path, body=None, **query):
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        query = urlencode({key: value for key, value in query.items() if value})
        response = self.pool.request(
            method,
            f"{path}?{query}",
            body=None if body is None else json.dumps(body).encode(),
            headers=self.headers | {"Content-Type": content_type},
            timeout=70,
        )
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.data.decode(errors='replace')}")
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.data

    def _unless_missing(self, method, path, body=None, **query):
        try:
            return self.request(method, path, body, **query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _path(self, plural, name, ns):
        kind = BY_PLURAL[plural]
        home = "openshift-machine-api" if plural.startswith("machine") else "default"
        return kind.path(ns or home, name)

    def get(self, plural, name, ns=None):
        return self._unless_missing("GET", self._path(plural, name, ns))

    def list(self, plural, ns=None, selector=None):
        """In every namespace by default. A kind that is not served has no items."""
        kind = BY_PLURAL[plural]
        if isinstance(selector, dict):
            selector = ",".join(f"{key}={value}" for key, value in selector.items())
        listing = self._unless_missing("GET", kind.path(ns), labelSelector=selector) or {"items": []}
        return [{"apiVersion": kind.api_version, "kind": kind.kind, **item} for item in listing["items"]]

    def create(self, obj, **query):
        return self.request("POST", self._path(BY_KIND[obj["kind"]].plural, None, namespace_of(obj)), obj, **query)

    def create_with_status(self, obj):
        """The server drops `status` on create wherever it is a subresource."""
        created = self.create(obj)
        if "status" not in obj or created.get("status") == obj["status"]:
            return created
        plural, name = BY_KIND[obj["kind"]].plural, created["metadata"]["name"]
        return self.patch(plural, name, {"status": obj["status"]}, namespace_of(obj), status=True)

    def patch(self, plural, name, merge_patch, ns=None, status=False):
        """With `status=True` the patch goes to that subresource, and still starts at the top: {"status": ...}."""
        return self.request("PATCH", self._path(plural, name, ns) + ("/status" if status else ""), merge_patch)

    def delete(self, plural, name, ns=None, **options):
        return self._unless_missing("DELETE", self._path(plural, name, ns), options or None)

    def log(self, pod, ns, **query):
        return self.request("GET", self._path("pods", pod, ns) + "/log", **query)

    def watch(self, plural, version, selector=""):
        query = urlencode({"watch": "true", "resourceVersion": version, "labelSelector": selector})
        url = f"{BY_PLURAL[plural].path()}?{query}"
        response = self.pool.request("GET", url, headers=self.headers, preload_content=False, timeout=None)
        try:
            if response.status != 200:
                raise ApiError(response.status, f"watch {plural}")
            yield from map(json.loads, response)
        finally:
            response.close()
