"""A bundle or must-gather as one place to read a cluster from."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from gpunodes.adapters.bundle.folder import MustGather, has_nodes
from gpunodes.adapters.bundle.lists import Lists
from gpunodes.adapters.bundle.manifest import Index, read_index
from gpunodes.adapters.bundle.nvidia import NvidiaMustGather
from gpunodes.adapters.bundle.search import Found, Place, search
from gpunodes.adapters.bundle.source import Source
from gpunodes.adapters.bundle.tree import DiskFolder
from gpunodes.core import queries
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import Obj, dig_text, first, name_of, namespace_of
from gpunodes.core.queries import Query
from gpunodes.core.snapshot import Listing, Log, Question
from gpunodes.core.text import some, utc

T = TypeVar("T")
_FAR_APART = timedelta(hours=1)


class Bundle:
    """Reads a bundle of ours, or else Red Hat's must-gather, NVIDIA's, or both together."""

    is_remote = False

    def __init__(self, path: Path) -> None:
        found = search(path)
        self._lock = threading.Lock()  # the files of an archive share one stream
        self._lists = Lists()
        self._index: Index | None = None
        self._sources: list[Source]  # the first has the last word
        self.notes = [f"Passed over: {error}" for error in found.passed_over]
        if found.bundles:
            self._open_ours(path, found)
        else:
            self._open_must_gathers(path, found)

    def _open_ours(self, path: Path, found: Found) -> None:
        others = [place.parent.label for place in found.trees if has_nodes(place.folder)]
        folders = [place.folder for place in found.bundles]
        if others or sum(isinstance(folder, DiskFolder) for folder in folders) > 1:
            raise _several(path, [*(folder.label for folder in folders), *others])
        indexes = {folder.label: (read_index(folder), folder) for folder in folders}
        self._index, folder = _only(path, indexes, lambda opened: opened[0].time)
        self._sources = [MustGather([folder], [], self._lists)]
        self.notes += [
            f"Passed over: {place.folder.label}, as the bundle has all that it has." for place in found.nvidias
        ]

    def _open_must_gathers(self, path: Path, found: Found) -> None:
        sources: list[Source] = []
        if found.nvidias:
            nvidias = {
                place.folder.label: NvidiaMustGather(place.folder, place.parent, self._lists) for place in found.nvidias
            }
            sources.append(_only(path, nvidias, lambda source: source.time))
        if found.trees:
            sources.append(self._red_hats(path, found.trees))
        if len(sources) == 2:
            self._sources = self._combined(path, *sources)
        else:
            self._sources = sources
        if not found.trees:
            self.notes.append("Not checked, as NVIDIA's must-gather lacks them: MachineSets, OLM, and users' pods.")

    def _red_hats(self, path: Path, trees: list[Place]) -> MustGather:
        """One must-gather has a tree for each image, side by side. Nodes in two such groups are two collections."""

        def read(places: list[Place]) -> MustGather:
            return MustGather([place.folder for place in places], [place.parent for place in places], self._lists)

        groups = {place.parent.label for place in trees if has_nodes(place.folder)}
        collections = {label: [place for place in trees if place.parent.label == label] for label in groups}
        inspects = [place for place in trees if place.parent.label not in groups]
        chosen = _only(path, collections, lambda places: read(places).time) if groups else []
        return read(chosen + inspects)

    def _combined(self, path: Path, nvidias: Source, red_hats: Source) -> list[Source]:
        """Nodes must be judged beside the pods of the same moment, so whichever has the newest operands leads."""
        versions = (first(source.listing(queries.CLUSTER_VERSIONS).items) for source in (nvidias, red_hats))
        if len({dig_text(version, "spec", "clusterID") for version in versions} - {""}) > 1:
            raise BadInput(f"{path} holds must-gathers of two different clusters. Name one of them.")
        if abs(nvidias.time - red_hats.time) > _FAR_APART:
            one, other = (utc(source.time.astimezone(UTC)) for source in (nvidias, red_hats))
            self.notes.append(f"NVIDIA's must-gather is of {one} and Red Hat's of {other}, so they may disagree.")
        is_newer = red_hats.time > nvidias.time and red_hats.listing(queries.OPERATOR_PODS).items
        return [red_hats, nvidias] if is_newer else [nvidias, red_hats]

    def now(self) -> datetime:
        """When it was collected."""
        with self._lock:
            return (self._index or self._sources[0]).time.astimezone(UTC)

    def listing(self, query: Query) -> Listing:
        """The result of the list call: from our index, or else from what the must-gathers have between them."""
        with self._lock:
            stored = self._index.listing(query) if self._index else None
            if stored is not None:
                return stored
            sources = self._sources
            if query.kind.group == queries.MACHINE.group:  # NVIDIA's has only a table of them
                sources = sorted(sources, key=lambda source: isinstance(source, NvidiaMustGather))
            return _merged(query, [source.listing(query) for source in sources])

    def answer(self, question: Question) -> Any:
        """The answer in our index. A log may also come from a must-gather's files."""
        with self._lock:
            stored = self._index.answer(question) if self._index else None
            if stored is None and isinstance(question, Log):
                return next(filter(None, (source.log(question) for source in self._sources)), None)
            return stored


def _merged(query: Query, listings: list[Listing]) -> Listing:
    """The first listing that can tell, with the nodes or the namespaces that only a later one has."""
    whole = [listing for listing in listings if not listing.problem]
    if not whole:
        return max(listings, key=lambda listing: len(listing.items))
    if len(whole) == 1 or (query.kind != queries.NODE and (query.namespace or not query.kind.namespaced)):
        return whole[0]
    part: Callable[[Obj], str] = name_of if query.kind == queries.NODE else namespace_of
    leading, other = whole
    covered = set(map(part, leading.items))
    return leading._replace(items=leading.items + [obj for obj in other.items if part(obj) not in covered])


def _only(path: Path, collections: dict[str, T], time_of: Callable[[T], datetime]) -> T:
    """The one collection. Those of the same moment are copies, as when an archive lies beside its unpacked folder."""
    if len(collections) > 1 and len(set(map(time_of, collections.values()))) > 1:
        raise _several(path, list(collections))
    return collections[min(collections)]


def _several(path: Path, labels: list[str]) -> BadInput:
    names = sorted(set(labels))
    return BadInput(f"{path} holds {len(labels)} bundles or must-gathers: {some(names)}. Name one of them.")
