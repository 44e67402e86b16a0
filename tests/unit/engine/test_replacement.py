"""The rounds of `replace`, on a cluster in memory. That cluster fails a test as soon as a job is evicted."""

import itertools
import json

import pytest

from gpunodes.cluster.surges import SURGE
from gpunodes.core.objects import annotations_of
from support.names import SET
from support.replacing import Killed, Rounds


def assert_tidy(pool, replicas):
    assert (pool.machine_set["spec"]["replicas"], len(pool.working), pool.cordoned) == (replicas, replicas, [])
    assert SURGE not in pool.marks
    marks = json.dumps([annotations_of(obj) for obj in pool.all("Node", SET) + pool.all("Machine", SET)])
    assert not any(mark in marks for mark in ("gpunodes/", "scale-down-disabled", "delete-machine"))


def killed_after(writes, pool, *references, surge=1):
    """Whether the command got as far as that. Machine API goes on."""
    pool.writes_until_killed = writes
    try:
        pool.replace(*references, surge=surge)
    except Killed:
        pool.reconcile()
        return True
    finally:
        pool.writes_until_killed = float("inf")
    return False


@pytest.mark.parametrize(("surge", "is_autoscaled"), [(0, False), (1, True), (2, False)])
def test_a_rerun_converges_after_a_kill_at_any_write(surge, is_autoscaled):
    for writes in itertools.count(1):
        pool = Rounds(3, spare=2)
        if is_autoscaled:
            pool.autoscale(3, 3)
        pool.job(0)
        going = pool.names[1:3]
        if not killed_after(writes, pool, *going, surge=surge):
            break
        assert pool.replace(*going, surge=surge)[0].ready
        assert pool.working == [pool.names[0], *pool.names[3:]]
        assert_tidy(pool, 3)
    assert writes > 5


@pytest.mark.parametrize("is_autoscaled", [False, True])
def test_with_no_surge_and_no_stock_only_one_gpu_is_lost_however_often_it_is_run(is_autoscaled):
    pool = Rounds(3, spare=6)
    if is_autoscaled:
        pool.autoscale(0, 3)
    pool.has_stock, pool.takes_failed_back = False, is_autoscaled
    for _ in range(3):
        report, replaced = pool.replace(surge=0)
        assert (report.ready, replaced, pool.working) == (False, [], pool.names[1:3])
    pool.has_stock = True
    report, replaced = pool.replace(surge=0)
    assert (report.ready, len(replaced), pool.working) == (True, 3, pool.names[6:])
    assert_tidy(pool, 3)


def test_an_idle_extra_vm_is_given_back_though_the_other_must_stay():
    pool = Rounds(2)
    assert killed_after(3, pool, surge=2)  # two cordons, and the replicas
    for index in (1, 2, 3):
        pool.job(index)
    report, replaced = pool.replace(surge=2)
    assert ([found.code for found in report.findings], replaced) == (["pods-in-the-way"], pool.names[:1])
    assert pool.working == pool.names[1:4]

    pool.drop("Pod", "job-")
    assert pool.replace(surge=2)[0].ready and pool.working == pool.names[2:4]
    assert_tidy(pool, 2)


def test_a_round_is_finished_though_another_set_of_the_pool_is_deleted():
    pool = Rounds(2)
    second = pool.second_set()
    pool.one("Machine", second)["spec"] = pool.one("MachineSet", second)["spec"]["template"]["spec"]
    pool.while_waiting = lambda: pool.drop("MachineSet", second)
    report, replaced = pool.replace(SET, second)
    assert "MachineSet second has been deleted" in report.findings[0].message and not report.ready
    assert replaced == pool.names[:1]
    assert_tidy(pool, 2)


def test_a_killed_runs_deletion_mark_is_lifted_with_its_cordon():
    """Or else the next scale-down would take that node, whatever runs there by then."""
    pool = Rounds(2)
    assert killed_after(2, pool, surge=0)  # the cordon and the mark
    pool.job(0)
    pool.job(1)
    assert not pool.replace(surge=0)[0].ready
    assert_tidy(pool, 2)


def test_a_round_reads_the_old_nodes_pods_only_to_choose_it_after_its_cordon_and_before_it_goes():
    pool, sent = Rounds(1), []
    listing = pool.listing
    pool.listing = lambda query: sent.append(query) or listing(query)
    assert pool.replace()[0].ready
    assert sum(query.guards_work and query.fields.endswith(pool.names[0]) for query in sent) == 3
