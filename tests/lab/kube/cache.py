"""An in-memory copy of the cluster, kept by watches and by the simulator's own writes."""

import threading

import urllib3

from lab.kube.api import ApiError
from lab.kube.kinds import BY_KIND, BY_PLURAL
from lab.kube.objects import name_of, namespace_of, uid_of
from lab.net.web import in_background

# A label. The simulator shares its process with the relay, and would starve it while it took in 150,000 pods.
UNWATCHED = "lab/unwatched"


def version_of(obj):
    return int(obj["metadata"]["resourceVersion"])  # one etcd, so versions are ordered


class Cache:
    def __init__(self, api, plurals, on_change, errors):
        self.api, self.on_change, self.errors = api, on_change, errors
        self.stores = {plural: {} for plural in plurals}
        self.deleted = set()  # so that a late event cannot bring an object back
        self.lock = threading.Lock()
        self.maybe_served = {plural: threading.Event() for plural in plurals}
        self.stopped = threading.Event()

    def start(self):
        for plural in self.stores:
            in_background(self._follow, plural)

    def stop(self):
        self.stopped.set()
        self.look_for_new_kinds()

    def look_for_new_kinds(self):
        for event in self.maybe_served.values():
            event.set()

    def all(self, plural, ns=None):
        with self.lock:
            return [obj for (namespace, _), obj in self.stores[plural].items() if ns in (None, namespace)]

    def get(self, plural, name, ns=None):
        return self.stores[plural].get((ns, name))

    def put(self, obj):
        store, key = self._place(obj)
        with self.lock:
            if uid_of(obj) in self.deleted or (key in store and version_of(store[key]) >= version_of(obj)):
                return
            store[key] = obj
        self.on_change()

    def drop(self, obj):
        store, key = self._place(obj)
        with self.lock:
            self.deleted.add(uid_of(obj))
            if key in store and uid_of(store[key]) == uid_of(obj):
                del store[key]
        self.on_change()

    def _place(self, obj):
        return self.stores.get(BY_KIND[obj["kind"]].plural, {}), (namespace_of(obj), name_of(obj))

    def _follow(self, plural):
        while not self.stopped.is_set():
            self.maybe_served[plural].clear()
            try:
                for event in self.api.watch(plural, self._relist(plural), f"!{UNWATCHED}"):
                    if event["type"] == "ERROR":
                        break
                    (self.drop if event["type"] == "DELETED" else self.put)(event["object"])
            except ApiError as error:
                if error.status == 404:
                    self.maybe_served[plural].wait(2)
                else:
                    self.stopped.wait(0.05)
            except (urllib3.exceptions.HTTPError, ValueError):  # the server went away, perhaps in mid-line
                self.stopped.wait(0.2)
            except Exception as error:
                self.errors.append(error)
                self.stopped.wait(1)

    def _relist(self, plural):
        kind = BY_PLURAL[plural]
        listing = self.api.request("GET", kind.path(), labelSelector=f"!{UNWATCHED}")
        listed = {uid_of(item) for item in listing["items"]}
        for obj in self.all(plural):
            if uid_of(obj) not in listed and version_of(obj) <= version_of(listing):
                self.drop(obj)
        for item in listing["items"]:
            self.put({"apiVersion": kind.api_version, "kind": kind.kind, **item})
        return version_of(listing)
