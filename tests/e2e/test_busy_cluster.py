"""Beside other people's pods: they are not read, and those that matter still are."""

import time
from contextlib import closing

from gpunodes.adapters.connection import Connection
from gpunodes.cli.terminal import Terminal
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import finding
from gpunodes.core.objects import name_of
from gpunodes.engine.narrowing import narrow
from gpunodes.engine.reading import settle
from gpunodes.engine.waiting import wait
from gpunodes.health.report import Report
from gpunodes.plan.jobs import jobs_on
from lab import fleet, populate
from lab.baseline import WORK

GPU_NODES = [f"{fleet.MACHINESET}-{number:05}" for number in range(21)]


def is_pod_list(request):
    return "/pods?" in request.path and "status.phase%21%3DFailed" in request.path


def pod_lists(lab):
    """How each list of the nodes' live pods was asked for."""
    lists = filter(is_pod_list, lab.relay.requests)
    return ["cached" if "resourceVersion=0" in request.path else "current" for request in lists]


def test_one_list_leaves_out_other_nodes_and_misses_nothing(lab, cli):
    lab.populate(len(GPU_NODES))
    plain = populate.add_plain_nodes(lab.api, 2)
    populate.add_other_pods(lab.api, lab.etcd_url, 8, plain)  # half of them have failed
    lab.submit_pod("trainer", GPU_NODES[-1], gpus=1)
    lab.submit_pod("rejected", GPU_NODES[0], gpus=1)
    lab.api.patch("pods", "rejected", {"status": {"phase": "Failed"}}, WORK, status=True)
    lab.submit_pod("unplaced", gpus=64)
    connection = Connection(str(lab.kubeconfig), None)

    def unstarted(view):
        return sorted(name_of(pod) for pod in view.need(queries.UNSTARTED_PODS))

    assert settle(connection, unstarted) == ["rejected", "trainer", "unplaced"]
    live = queries.live_pods_on()._replace(on_nodes=frozenset(GPU_NODES))
    narrowed = narrow(live, lab.api.list("nodes"))
    assert not any(name_of(pod).startswith("shop") for pod in connection.listing(narrowed).items)

    lab.relay.requests.clear()
    assert "trainer" in cli("remove", fleet.MACHINESET, "--yes", code=1).text
    assert pod_lists(lab) == ["cached"]

    # Each list may cost the server a scan of all pods, so a handful of nodes share one too, whoever asks for each.
    lab.relay.requests.clear()
    each_alone = settle(connection, lambda view: [jobs_on(view, [node])[node] for node in GPU_NODES[-4:]])
    assert list(map(len, each_alone)) == [0, 0, 0, 1]
    assert pod_lists(lab) == ["cached"]

    # A wait follows the same lists, and takes in a node that turns out to have GPUs.
    def change(view):
        if "shop-000001" not in unstarted(view):
            lab.api.patch("nodes", plain[0], {"metadata": {"labels": {"nvidia.com/gpu.present": "true"}}})
        elif busy(view):
            lab.api.patch("pods", "trainer", {"status": {"phase": "Succeeded"}}, WORK, status=True)

    def busy(view):
        return any(jobs_on(view, GPU_NODES).values())

    def done(view):
        is_done = "shop-000001" in unstarted(view) and not busy(view)
        return Report(findings=[] if is_done else [finding(Code.STARTING, "Waiting.")])

    with closing(Terminal()) as terminal:
        assert wait(connection, terminal, done, time.monotonic() + 60, change).ready

    # A proxy that refuses long URLs costs bytes, and no more.
    lab.relay.fail_next(414, plural="pods")
    assert "shop-000000" in map(name_of, connection.listing(narrowed).items)


def test_only_the_look_after_the_cordon_goes_past_the_servers_cache(lab, cli, without_google):
    lab.populate(8)
    for command in (["list"], ["top"], ["verify", "--node", GPU_NODES[0]]):
        cli(*command, code=None)
    assert set(pod_lists(lab)) == {"cached"}

    lab.relay.requests.clear()
    cli("scale", fleet.MACHINESET, "--replicas", 2, "--yes", "--no-wait")
    assert pod_lists(lab) == ["cached", "current"]
    methods = [request.method for request in lab.relay.requests if is_pod_list(request) or request in lab.relay.writes]
    assert methods[:8] == ["GET", *["PATCH"] * 6, "GET"]
