"""The few calls that gpunodes makes, for any kind."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import quote

from pydantic_core import from_json

from gpunodes.adapters.kube.discovery import Discovery
from gpunodes.adapters.kube.session import ApiError, HangUp, Reply, Session, Unreachable
from gpunodes.adapters.kube.slim import log_excerpt, slim
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import Obj, dig, dig_list, dig_text, name_of, namespace_of
from gpunodes.core.queries import Kind, Query
from gpunodes.core.snapshot import Listing, Log

_PAGE = 1000  # pages come in series, and one of nodes is some 16 MB
_GPU_NODES_PAGE = 6000  # the pods of 500 nodes at once, so that the round trips do not grow with the nodes
_URL_TOO_LONG = (400, 414, 431)  # as HAProxy, nginx and Envoy say it
_LOG_LINES, _LOG_BYTES = 2000, 32 * 2**20


def _path(kind: Kind, namespace: str = "", name: str = "") -> str:
    parts = ["apis" if kind.group else "api", kind.api_version]
    if namespace:
        parts += ["namespaces", quote(namespace, safe="")]
    parts.append(kind.plural)
    if name:
        parts.append(quote(name, safe=""))
    return "/" + "/".join(parts)


def _object_path(kind: Kind, obj: Obj) -> str:
    if name_of(obj) in ("", ".", ".."):  # the request would go to the whole collection, or the namespace
        raise BadInput(f"{name_of(obj)!r} is not the name of a {kind.name}.")
    return _path(kind, namespace_of(obj), name_of(obj))


def _names_missing(error: ApiError, kind: Kind, obj: Obj) -> bool:
    """Whether the error is the API server's Status for this very object, or for its namespace."""
    missing = (error.details.get("kind"), error.details.get("name"))
    return error.reason == "NotFound" and missing in (
        (kind.plural, name_of(obj)),
        (kind.name, name_of(obj)),
        ("namespaces", namespace_of(obj)),
    )


def _selectors(query: Query) -> dict[str, object]:
    terms = [query.fields, *(f"spec.nodeName!={node}" for node in sorted(query.except_nodes))]
    selectors = {"labelSelector": query.labels, "fieldSelector": ",".join(filter(None, terms))}
    return {key: value for key, value in selectors.items() if value}


def _page_parameters(query: Query, token: str) -> dict[str, object]:
    """For the first page of a list, or for the page that the token continues with."""
    parameters = _selectors(query) | {"limit": _GPU_NODES_PAGE if query.on_nodes and query.except_nodes else _PAGE}
    if token:
        parameters["continue"] = token
    elif query.cached:
        parameters["resourceVersion"] = "0"
    return parameters


def _write_options(dry_run: bool) -> dict[str, object]:
    return {"fieldManager": "gpunodes", **({"dryRun": "All"} if dry_run else {})}


class Cluster:
    """An ApiError with status 404 from here is proof of absence. Any other 404 is retried, and then Unreachable."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._discovery = Discovery(session)
        self._decoding = threading.Lock()
        self._takes_long_urls = True

    def _send(
        self,
        method: str,
        path: str,
        kind: Kind,
        obj: Obj,
        parameters: dict[str, object] | None = None,
        body: object = None,
    ) -> Reply:
        def proves_absence(error: ApiError) -> bool:
            return (bool(obj) and _names_missing(error, kind, obj)) or self._discovery.lacks(kind)

        reply = self.session.send(method, path, parameters, body, proves_absence=proves_absence)
        self._discovery.note_served(kind)
        return reply

    def _decode(self, data: bytes, expected_key: str) -> Obj:
        """Parses a reply. A proxy's or another service's 200 must not read as an empty list, or as a write made."""
        with suppress(ValueError):
            decoded = from_json(data)
            if isinstance(decoded, dict) and expected_key in decoded:
                return decoded
        raise Unreachable(
            f"{self.session.login.server} does not answer as a Kubernetes API server. "
            "Check the kubeconfig and the proxy."
        )

    def listing(self, query: Query) -> Listing:
        """Lists all pages. A refusal is returned as the listing's problem, not raised."""
        return self.versioned_listing(query)[0]

    def versioned_listing(self, query: Query) -> tuple[Listing, str]:
        """The listing, and the version from which to watch it."""
        items: list[Obj] = []
        path, token = _path(query.kind, query.namespace), ""
        while True:
            sent = self._fitted(query)
            parameters = _page_parameters(sent, token)
            try:
                page = self._page(query, self._send("GET", path, query.kind, {}, parameters).data)
            except ApiError as error:
                if error.status == 410 and token:  # the pages have expired
                    items, token = [], ""
                    continue
                if error.status in _URL_TOO_LONG and sent.except_nodes:
                    self._takes_long_urls = False
                    continue
                if error.status == 404:
                    return Listing([], absent=True), ""
                return Listing([], problem=str(error), lasting=not error.transient and error.status != 410), ""
            items += page["items"]
            token = dig_text(page, "metadata", "continue")
            if not token:
                return Listing(items), dig_text(page, "metadata", "resourceVersion")

    def _fitted(self, query: Query) -> Query:
        """The API server takes a URL of 1 MiB, but a proxy may not. Leaving out nodes only saves bytes."""
        return query if self._takes_long_urls else query._replace(except_nodes=frozenset())

    def _page(self, query: Query, data: bytes) -> Obj:
        with self._decoding:  # a page is several times larger before it is slimmed, so only one is at a time
            page = self._decode(data, "items")
            page["items"] = [slim(query.kind, item) for item in dig_list(page, "items")]
            return page

    def events(
        self, query: Query, version: str, seconds: int, silence: float, opened: Callable[[HangUp], None]
    ) -> Iterator[Obj]:
        """The events of one watch request."""
        parameters = _selectors(self._fitted(query)) | {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        rest = b""
        for chunk in self.session.stream(_path(query.kind, query.namespace), parameters, silence, opened):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (self._decode(line, "type") for line in lines if line.strip())

    def get(self, kind: Kind, like: Obj) -> Obj | None:
        """The object, or None if the API server says that there is none."""
        try:
            return slim(kind, self._decode(self._send("GET", _object_path(kind, like), kind, like).data, "metadata"))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def create(self, kind: Kind, obj: Obj, dry_run: bool = False) -> tuple[Obj, list[str]]:
        """Creates the object. Returns what the server stored, or would store, and its warnings."""
        return self._stored(self._send("POST", _path(kind, namespace_of(obj)), kind, obj, _write_options(dry_run), obj))

    def patch(
        self, kind: Kind, like: Obj, patch: Obj, dry_run: bool = False, subresource: str = ""
    ) -> tuple[Obj, list[str]]:
        """Applies a merge patch. Returns what the server stored, or would store, and its warnings."""
        path = _object_path(kind, like) + (f"/{subresource}" if subresource else "")
        return self._stored(self._send("PATCH", path, kind, like, _write_options(dry_run), patch))

    def _stored(self, reply: Reply) -> tuple[Obj, list[str]]:
        return self._decode(reply.data, "metadata"), reply.warnings

    def delete(self, kind: Kind, obj: Obj, dry_run: bool = False) -> None:
        """Deletes this very object, never a namesake made since. One that is gone already is fine."""
        uid = dig(obj, "metadata", "uid")
        options: Obj = {"propagationPolicy": "Background"}
        if uid:
            options["preconditions"] = {"uid": uid}
        if dry_run:  # with a body, the server reads the options from there alone
            options["dryRun"] = ["All"]
        parameters: dict[str, object] = {"dryRun": "All"} if dry_run else {}
        try:
            self._decode(self._send("DELETE", _object_path(kind, obj), kind, obj, parameters, options).data, "kind")
        except ApiError as error:
            replaced = error.status == 409 and uid and "precondition" in str(error) and uid in str(error)
            if error.status != 404 and not replaced:
                raise

    def log(self, log: Log) -> str | None:
        """The end of a container's log, or None if it cannot be read."""
        path = f"/api/v1/namespaces/{quote(log.namespace, safe='')}/pods/{quote(log.pod, safe='')}/log"
        parameters = {
            "container": log.container,
            "previous": str(log.previous).lower(),
            "tailLines": _LOG_LINES,
            "limitBytes": _LOG_BYTES,
        }
        try:
            return log_excerpt(b"".join(self.session.stream(path, parameters, silence=5)))
        except (ApiError, Unreachable):
            return None

    def server_version(self) -> str | None:
        """The Kubernetes version, or None if the server refuses to say."""
        try:
            return dig_text(self._decode(self.session.send("GET", "/version").data, "gitVersion"), "gitVersion")
        except ApiError:
            return None
