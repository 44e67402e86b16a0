"""Driver restarts, on a cluster in memory whose operator acts whenever the command waits."""

import copy
from unittest import mock

import pytest

from gpunodes.cluster.upgrades import HELD, UPGRADE_SKIP, UPGRADE_STATE
from gpunodes.core.errors import Failure
from gpunodes.core.objects import ensure, name_of
from gpunodes.core.snapshot import Listing
from gpunodes.engine.reading import settle
from gpunodes.engine.rollout import clear_all, roll
from gpunodes.engine.run import Run
from gpunodes.engine.ui import WriteOptions
from gpunodes.plan.jobs import in_the_way, never_waited_for
from gpunodes.plan.steps import Plan
from support.replacing import Rounds
from support.world import GPU_NAMESPACE, ago, condition

REVISION = "controller-revision-hash"


class Held(Rounds):
    """Every node is held, with an outdated driver."""

    def __init__(self, nodes):
        super().__init__(nodes, spare=0)
        self.restarted, self.looks, self._is_watching = [], 0, False
        self.while_waiting_for_jobs = self.after_cordon = lambda: None
        revision = self.add("ControllerRevision", "new", GPU_NAMESPACE, labels={REVISION: "new"}, revision=2)
        revision["metadata"]["ownerReferences"] = self.one("Pod", "nvidia-driver")["metadata"]["ownerReferences"]
        for node in self.all("Node", "lab-x7k2p-worker-gpu"):
            node["metadata"]["labels"] |= {UPGRADE_SKIP: "true", UPGRADE_STATE: "upgrade-required"}
            ensure(node, "metadata", "annotations")[HELD] = "true"

    def roll(self, wait_for_jobs=0):
        run = Run(self, mock.Mock(), WriteOptions(yes=True, wait=True, timeout=60, wait_for_jobs=wait_for_jobs))
        run.ledger.holds = set(self.names)
        with (
            mock.patch("gpunodes.engine.rollout.wait", self._wait),
            mock.patch("time.sleep", lambda seconds: self.after_cordon()),
        ):
            return roll(run)

    def listing(self, source):
        self.looks += source.guards_work and not self._is_watching
        return Listing(copy.deepcopy(super().listing(source).items))

    def _wait(self, connection, ui, decide, deadline, act):
        self.reconcile()
        self._is_watching = True
        if not (report := settle(self, decide)).ready:
            self.while_waiting_for_jobs()
            report = settle(self, decide)
        self._is_watching = False
        return report

    def reconcile(self):
        """As the operator."""
        for name, pod in zip(self.names, self.all("Pod", "nvidia-driver"), strict=True):
            node = self.one("Node", name)
            labels = node["metadata"]["labels"]
            if UPGRADE_SKIP not in labels and labels[UPGRADE_STATE] == "upgrade-required":
                assert not any(job["spec"]["nodeName"] == name for job in self.all("Pod", "job-")), "a job is evicted"
                labels[UPGRADE_STATE] = "upgrade-done"
                pod["metadata"]["labels"] = pod["metadata"]["labels"] | {REVISION: "new"}
                del node["spec"]["unschedulable"]
                self.restarted.append(name_of(node))


def test_the_pods_are_read_once_to_choose_a_node_and_once_after_its_cordon():
    pool = Held(1)
    assert pool.roll().ready
    assert (pool.restarted, pool.looks) == (pool.names, 2)


def test_a_job_that_lands_before_the_cordon_keeps_its_driver():
    pool = Held(2)
    pool.after_cordon = lambda: pool.all("Pod", "job-") or pool.job(0)
    assert [found.code for found in pool.roll().findings] == ["pods-in-the-way"]
    assert pool.restarted == pool.names[1:]


def test_a_node_that_goes_down_while_its_job_is_waited_for_stays_held_and_the_others_go_on():
    pool = Held(2)
    pool.job(0)
    pool.job(1)
    lost, finished = pool.all("Pod", "job-")

    def go_down():
        pool.one("Node", pool.names[0])["status"]["conditions"] = [condition("Ready", "Unknown")]
        lost["metadata"]["deletionTimestamp"] = ago(1)  # and there it stays, with no kubelet to end it
        pool.objects = [obj for obj in pool.objects if obj is not finished]

    pool.while_waiting_for_jobs = go_down
    report = pool.roll(wait_for_jobs=60)
    assert ([found.code for found in report.findings], report.ready) == (["driver-held"], True)
    assert pool.restarted == pool.names[1:]


def test_all_drivers_go_only_once_no_pod_is_saving_its_work_on_a_node_that_is_up():
    pool = Held(1)
    pool.job(0)
    pool.one("Pod", "job-")["metadata"]["deletionTimestamp"] = ago(1)
    run = Run(pool, mock.Mock(), WriteOptions(yes=True, wait=True, timeout=60))
    with mock.patch("gpunodes.engine.run.wait", lambda connection, ui, decide, *_, **__: settle(pool, decide)):
        with pytest.raises(Failure, match=r"Timed out\. Waiting for pod/.*job-.* to stop"):
            clear_all(run)
        pool.one("Node", pool.names[0])["status"]["conditions"] = [condition("Ready", "Unknown")]
        clear_all(run)


@pytest.mark.parametrize(
    ("options", "refused"), [({}, [True, True]), ({"wait_for_jobs": 60}, [False, True]), ({"force": True}, [False] * 2)]
)
def test_waiting_for_jobs_lifts_no_refusal_over_jobs_that_nobody_would_wait_for(options, refused):
    pool = Held(2)
    pool.job(0)
    pool.job(1)
    drained, other = (settle(pool, lambda view, name=name: in_the_way(view, [name])) for name in pool.names)
    plan = Plan(findings=drained + never_waited_for(other, "Let them finish."), drains=pool.names[:1])
    Run(pool, mock.Mock(), WriteOptions(yes=True, wait=True, timeout=60, **options)).check(plan)
    assert [found.is_error for found in sorted(plan.findings, key=lambda found: found.objects)] == refused
