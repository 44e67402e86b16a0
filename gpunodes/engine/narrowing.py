"""Listing the pods of many nodes in one request, and keeping other nodes' pods out of it.

A field selector cannot say "on one of these nodes", but it can say "on none of those". So one list or one watch
serves any number of GPU nodes. It errs on the safe side: a pod on no node yet, or on a node just joined, is listed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from gpunodes.cluster.pods import node_of
from gpunodes.core.objects import Obj, dig_map, labels_of, name_of
from gpunodes.core.queries import ON_NODE, Query
from gpunodes.core.snapshot import Listing

# Wider than what makes a GPU node: one that has lost its GPUs keeps a label, or the resource at 0.
_SIGN_OF_GPUS = re.compile(r"gpu|nvidia|amd\.com/|pci-[\d_]*10de|accelerator")
# Up to here each node gets a list of its own. An API server that cannot answer from its cache reads every pod in etcd
# for each list, and a dozen of those at once can run it out of memory.
_FEW_NODES = 3


def merge(wanted: Iterable[Query]) -> list[Query]:
    """The same queries, but one in the place of many that differ only in their node."""
    merged = []
    by_node: dict[Query, dict[str, Query]] = defaultdict(dict)
    for query in wanted:
        fields, _, node = query.fields.partition(ON_NODE)
        if node:
            by_node[query._replace(fields=fields)][node] = query
        else:
            merged.append(query)
    for on_all, each in by_node.items():
        merged += each.values() if len(each) <= _FEW_NODES else [on_all._replace(on_nodes=frozenset(each))]
    return merged


def split(query: Query, listing: Listing) -> dict[Query, Listing]:
    """Undoes `merge`: a listing for each of the queries that this one stands for."""
    if not query.on_nodes:
        return {query: listing}
    pods = defaultdict(list)
    for pod in listing.items:
        pods[node_of(pod)].append(pod)
    return {
        query._replace(fields=query.fields + ON_NODE + node, on_nodes=frozenset()): listing._replace(items=pods[node])
        for node in query.on_nodes
    }


def can_be_narrowed(query: Query) -> bool:
    return bool(query.on_nodes or query.on_gpu_nodes)


def narrow(query: Query, nodes: list[Obj]) -> Query:
    """The query to send, given the cluster's nodes."""
    if query.on_nodes:
        return query._replace(except_nodes=frozenset(map(name_of, nodes)) - query.on_nodes)
    if query.on_gpu_nodes:
        return query._replace(except_nodes=frozenset(name_of(node) for node in nodes if not _may_have_gpus(node)))
    return query


def _may_have_gpus(node: Obj) -> bool:
    return bool(_SIGN_OF_GPUS.search(" ".join([*dig_map(node, "status", "capacity"), *labels_of(node)])))
