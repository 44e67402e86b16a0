"""Commands beside other people's pods, against the same cluster without them."""

import os
import time
from typing import NamedTuple

from benchmarks.measure import peak_megabytes, report
from lab import fleet, populate
from lab.kube.objects import name_of

NO_TERMINAL = 2  # with no --yes a command plans, looks for jobs, and stops at its question


class Cost(NamedTuple):
    kilobytes: float  # read from the API server
    megabytes: float  # of memory
    seconds: float


def busy_cluster(lab, env, slow):
    """OTHER_PODS=150000 is the most that Kubernetes supports."""
    pods = int(os.environ.get("OTHER_PODS", 5000))
    for nodes in map(int, os.environ.get("GPU_NODES", "24 500").split()):
        lab.populate(nodes)
        plain_nodes = populate.add_plain_nodes(lab.api, max(pods // 250, 1))
        quiet = dict(_costs(lab, env, nodes))
        populate.add_other_pods(lab.api, lab.etcd_url, pods, plain_nodes)
        for title, cost in _costs(lab, env, nodes):
            report(
                f"{title}, {nodes} nodes, {pods:,} other pods",
                kB_read=round(cost.kilobytes),
                times_the_bytes=cost.kilobytes / quiet[title].kilobytes,
                MB=round(cost.megabytes),
                times_the_memory=cost.megabytes / quiet[title].megabytes,
                seconds=cost.seconds,
                when_quiet=quiet[title].seconds,
            )


def _costs(lab, env, nodes):
    commands = {
        "verify": ("verify", 0),
        "list": ("list", 0),
        "top": ("top", 0),
        "diff": ("diff --profile g2-standard-4 --name new", 0),
        "upgrade --check": ("upgrade --check", 0),
        "upgrade's plan": ("upgrade --driver-version 580", NO_TERMINAL),
        "replace's plan": (f"replace {fleet.MACHINESET}-00000", NO_TERMINAL),
        "remove's plan": (f"remove {fleet.MACHINESET} --force", NO_TERMINAL),
        "scale": (f"scale {fleet.MACHINESET} --replicas {nodes - 4} --yes --no-wait", 0),
    }
    for title, (command, code) in commands.items():
        lab.relay.chunk_sizes.clear()
        started = time.perf_counter()
        megabytes = peak_megabytes(f"gpunodes {command}", env, code)
        yield title, Cost(sum(lab.relay.chunk_sizes) / 1000, megabytes, time.perf_counter() - started)
    _undo_scale(lab.api, nodes)


def _undo_scale(api, nodes):
    """The cluster is frozen, so no Machine has gone."""
    api.patch("machinesets", fleet.MACHINESET, {"spec": {"replicas": nodes}})
    for node in filter(lambda node: node["spec"].get("unschedulable"), api.list("nodes")):
        lifted = {"metadata": {"annotations": {"gpunodes/cordoned": None}}, "spec": {"unschedulable": None}}
        api.patch("nodes", name_of(node), lifted)
        api.patch(
            "machines", name_of(node), {"metadata": {"annotations": {"machine.openshift.io/delete-machine": None}}}
        )
