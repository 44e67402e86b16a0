"""Reading YAML and JSON as `oc` does, within limits."""

import io
import re
import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from gpunodes.core.errors import BadInput
from gpunodes.core.text import one_line

MEBIBYTE = 2**20
SIZE_LIMIT = 4 * MEBIBYTE
DEPTH_LIMIT = 64
_TEXT_KEYS = re.compile(r"(gcp[-_]?)?(labels?|taints?)|gcp[-_]?metadata", re.IGNORECASE)
_TAG = "tag:yaml.org,2002:"


def _refusal(problem: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


class _Loader(yaml.CSafeLoader):
    """Only JSON's types, text for every key, and no key twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or (key.value in seen and key.tag != f"{_TAG}merge"):
                problem = (
                    f"the key {key.value!r} appears twice" if isinstance(key, yaml.ScalarNode) else "a key must be text"
                )
                raise _refusal(problem, key)
            seen.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


# PyYAML reads 1:4 as the number 64 and 2027-01-01 as a date. Go's parser keeps both as text.
_PLAIN_NUMBER = {
    "int": re.compile(r"[-+]?(0[0-7]{0,21}|[1-9][0-9_]{0,25}|0x[0-9a-fA-F]{1,16})$"),
    "float": re.compile(r"[-+]?([0-9]{1,25}\.[0-9]{0,25}|\.[0-9]{1,25})([eE][-+]?[0-9]{1,2})?$"),
}
_Loader.yaml_implicit_resolvers = {
    first: [
        (tag, _PLAIN_NUMBER.get(tag.removeprefix(_TAG), pattern))
        for tag, pattern in resolvers
        if not tag.endswith(("timestamp", "value"))
    ]
    for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}
_Loader.yaml_constructors = {
    tag: constructor
    for tag, constructor in yaml.CSafeLoader.yaml_constructors.items()
    if tag is None or tag.removeprefix(_TAG) in ("null", "bool", "int", "float", "str", "seq", "map")
}


class _ProfileLoader(_Loader):
    """Labels, taints and metadata are text, so `010` and `no` stay as they were typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        for key, value in node.value:
            if _TEXT_KEYS.fullmatch(str(key.value)):
                _keep_as_text(value)
        return super().construct_mapping(node, deep)


def _keep_as_text(node: yaml.Node) -> None:
    if isinstance(node, yaml.ScalarNode):
        node.tag = node.tag if node.tag == f"{_TAG}null" else f"{_TAG}str"
        return
    for child in node.value:
        _keep_as_text(child[1] if isinstance(node, yaml.MappingNode) else child)


def label_of(path: str | Path) -> str:
    return "standard input" if path == "-" else str(path)


def read_documents(path: str | Path, limit: int = SIZE_LIMIT, profile: bool = False) -> list[Any]:
    """The file's non-empty documents. "-" is standard input."""
    label = label_of(path)
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read {label}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > limit:
        raise BadInput(f"{label} is larger than the limit of {limit // MEBIBYTE} MiB.")
    try:
        _check_growth(data, limit)
        # From a stream, an error gives its place without quoting the line, which may hold a token.
        return [
            document
            for document in yaml.load_all(io.BytesIO(data), _ProfileLoader if profile else _Loader)
            if document is not None
        ]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise BadInput(f"{label}{place}: {one_line(error.problem or 'not valid YAML', 200)}.") from None
    except yaml.reader.ReaderError as error:
        raise BadInput(
            f"{label}, byte {error.position}: not text in UTF-8, or in UTF-16 with a byte order mark."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{label}: a value does not fit its !!tag.") from None


def _check_growth(data: bytes, limit: int) -> None:
    """Measures the document as its aliases would expand it, before anything is built."""
    anchors: dict[str | None, tuple[int, int]] = {}  # size and depth
    open_nodes: list[tuple[str | None, int]] = []
    deepest, size = [0], 0  # for the document and each open node, the deepest level seen in it
    for event in yaml.parse(io.BytesIO(data), yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (len(event.value) + 1, 0)
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, size))
            deepest.append(len(open_nodes))
            anchors[event.anchor] = (limit * 2, 0)  # an alias to a node from inside it has no end
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, started), reached = open_nodes.pop(), deepest.pop()
            anchors[anchor] = (size - started, reached - len(open_nodes))
            deepest[-1] = max(deepest[-1], reached)
        elif isinstance(event, yaml.AliasEvent):
            more, depth = anchors.get(event.anchor, (0, 0))
            size += more
            deepest[-1] = max(deepest[-1], len(open_nodes) + depth)
            if size > limit:
                raise _refusal(f"aliases expand past the limit of {limit // MEBIBYTE} MiB", event)
        if deepest[-1] > DEPTH_LIMIT:
            raise _refusal(f"nested deeper than the limit of {DEPTH_LIMIT} levels", event)
