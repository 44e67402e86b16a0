"""`add --update` on running nodes, and what `list` says of those that it cannot reach."""

import signal

import pytest

from lab.baseline import WORK
from lab.kube.objects import labels_of
from support.names import ADD, NO_GOOGLE, cordoned, machines, names, unchanged
from support.stops import FAST

UPDATE = (*ADD, "--update")


def taints(node):
    return sorted(f"{taint['key']}={taint.get('value', '')}" for taint in node["spec"].get("taints", []))


def test_labels_and_taints_change_under_a_job_and_the_rest_is_left_to_replace(lab, cli):
    lab.clock.set(**FAST)
    cli.env |= NO_GOOGLE
    cli(*ADD, "--replicas", "2", "--label", "team=a,old=1", "--taint", "team=a:PreferNoSchedule")
    busy, idle = before = names(machines(lab))
    lab.run_pod("trainer", busy, gpus=1)
    cli("label", "node", busy, "theirs=1", program="oc")
    cli("adm", "taint", "node", busy, "theirs=1:PreferNoSchedule", program="oc")

    # Killed between the Machines and the Nodes, where nothing else would take the old label off.
    change = (*UPDATE, "--label", "team=b,old-", "--taint", "team=b:PreferNoSchedule", "--no-dedicated")
    last_machine = len(lab.relay.writes) + 2
    lab.relay.before_write = lambda number, _: number == last_machine and cli.started[-1].process.kill()
    cli(*change, code=-signal.SIGKILL)
    assert "outdated" not in cli(*change).err
    for name, expected in ((busy, ["team=b", "theirs=1"]), (idle, ["team=b"])):
        node = lab.api.get("nodes", name)
        assert (labels_of(node)["team"], "old" in labels_of(node), taints(node)) == ("b", False, expected)
    assert "theirs" in labels_of(lab.api.get("nodes", busy))
    assert (names(machines(lab)), lab.evicted) == (before, [])

    result = cli(*UPDATE, "--disk-size", "200")
    assert "2 nodes are outdated, in disks" in result.err and "gpunodes replace pool/lab-x7k2p-worker-gpu" in result.err
    listed = cli("list", "--nodes").out.splitlines()
    assert listed[1].split() == [busy, "1", "x", "A100", "40GB", "1", "disks"]
    assert listed[-1] == "2 outdated nodes: gpunodes replace pool/lab-x7k2p-worker-gpu"


@pytest.mark.cluster(lean=False)
def test_sharing_changes_in_place_and_mig_waits_for_the_job(lab, cli):
    def node():
        return cli("list", "-o", "json").json[0]["nodes"][0]

    lab.clock.set(**FAST)
    cli.env |= NO_GOOGLE
    cli(*ADD)
    [name] = names(machines(lab))
    lab.run_pod("trainer", name, gpus=1)
    mig = (*UPDATE, "--mig", "1g.5gb", "--update-operators")
    assert "pod/work/trainer" in unchanged(lab, lambda: cli(*mig, code=1)).err

    running = cli.start(*mig, "--wait-for-jobs", "5m")
    lab.wait_for(lambda: "Waiting for 1 pod" in running.err)
    lab.clock.validate = 999
    lab.api.delete("pods", "trainer", WORK)
    lab.wait_for(lambda: "MIG layout" in running.err)
    assert cordoned(lab) == [name]
    lab.clock.validate = 0
    running.finish()
    assert (node()["gpusAllocatable"], cordoned(lab)) == (7, [])

    lab.run_pod("on-a-slice", name, gpus=1)
    cli(*UPDATE, "--mig", "disabled", "--time-slice", "2", "--update-operators", "--force")
    assert (lab.api.list("pods", WORK), cordoned(lab)) == ([], [])
    assert {"name": name, "gpusAllocatable": 2, "mig": None, "timeSlices": 2, "outdated": []}.items() <= node().items()
