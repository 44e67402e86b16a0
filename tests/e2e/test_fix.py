"""Each remedy: break the lab, run `fix --yes`, and end Ready. One test has several faults, as clusters do."""

import re

import pytest

from lab.baseline import WORK
from lab.kube.objects import dig, labels_of
from lab.sim import packages
from lab.switches import Switches
from support.breaking import add_tainted_set, label_by_device, lose_deploy_label, set_policy
from support.names import DIGEST_580, GPU_NAMESPACE, NO_GOOGLE, cordoned, machines, policy, unchanged
from support.stops import FAST, vms_by_set
from support.upgrading import marked, subscription

FIX = ("fix", "--yes")


@pytest.fixture(autouse=True)
def _quick(lab, cli):
    lab.clock.set(**FAST)
    cli.env |= NO_GOOGLE


def mended(result):
    print(result.text)
    return re.findall(r"To mend ([\w-]+):", result.err)


def usable(lab, number):
    lab.wait_for(lambda: len(lab.usable_at) == number)
    return sorted(lab.usable_at)


@pytest.mark.cluster(operators=False)
def test_a_wrong_channel_then_a_waiting_plan_then_a_failed_one(lab, cli):
    *prerequisites, theirs = packages.subscription_stack(packages.GPU)
    settings = {"installPlanApproval": "Manual", "config": {"env": [{"name": "NO_PROXY", "value": ".lab.test"}]}}
    theirs["spec"] |= settings | {"channel": "v99"}
    for obj in [*prerequisites, theirs]:
        lab.api.create(obj)
    lab.faults.install_plan_failure = "etcdserver: request timed out"
    lab.add_machineset("by-hand")
    lab.wait_for(lambda: "ResolutionFailed" in str(subscription(lab).get("status")))
    refused = unchanged(lab, lambda: cli("install", "--yes", code=1)).err
    assert "There is no channel v99" in refused and "no catalog has an example" not in refused

    failed = cli(*FIX, code=1)
    assert set(mended(failed)) == {"nfd-missing", "resolution-failed", "installplan-approval", "installplan-failed"}
    assert mended(failed).count("installplan-failed") == 1 and "tried once" in failed.err

    lab.faults.install_plan_failure = None
    done = cli(*FIX)
    assert mended(done) == ["installplan-failed", "installplan-approval", "operator-missing"]
    assert "Ready: 1 GPU" in done.out and subscription(lab)["spec"].items() >= settings.items()

    waiting = lab.offer_upgrade()
    assert "nothing to mend" in unchanged(lab, lambda: cli(*FIX)).out
    assert not lab.api.get("installplans", waiting["metadata"]["name"], GPU_NAMESPACE)["spec"].get("approved")


@pytest.mark.cluster(lean=False)
def test_nfds_label_then_half_a_pin_then_a_taint_then_a_lost_label(lab, cli):
    label_by_device(lab)
    set_policy(lab, driver={"version": DIGEST_580})
    in_git = {"kustomize.toolkit.fluxcd.io/name": "gpus"}
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"metadata": {"labels": in_git}})
    add_tainted_set(lab, "team", "team")

    left = cli(*FIX, code=1)
    assert mended(left) == ["nfd-label-shape"] and "Flux manages clusterpolicy" in left.err
    assert not dig(policy(lab), "spec", "driver", "repository")

    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"metadata": {"labels": dict.fromkeys(in_git)}})
    assert "Did you mean gpu-failed?" in cli(*FIX, "--code", "gpu-faild", code=2).err
    assert "--yes" in unchanged(lab, lambda: cli("fix", code=2)).err
    assert mended(cli(*FIX)) == ["policy-error", "taint-not-tolerated"]

    [node] = usable(lab, 1)
    lose_deploy_label(lab, node)
    assert "--code leaves this out" in unchanged(lab, lambda: cli(*FIX, "--code", "gpu-failed", code=1)).err
    assert mended(cli(*FIX, "--code", "operand-disabled", "--no-wait")) == ["operand-disabled"]
    assert usable(lab, 1) == [node] and marked(lab) == []


def test_no_driver_is_restarted_under_a_job(lab, cli):
    lab.add_machineset("busy")
    [node] = usable(lab, 1)
    lab.run_pod("trainer", node, gpus=1, scratch=True)
    add_tainted_set(lab, "team", "team")
    refused = unchanged(lab, lambda: cli(*FIX, code=1))
    assert mended(refused) == ["taint-not-tolerated"] and "would evict 1 pod: pod/work/trainer" in refused.err

    # Someone changes the driver regardless, and the operator cannot evict the job.
    lab.api.delete("machinesets", "team")
    set_policy(lab, driver={"repository": "nvcr.io/nvidia", "image": "driver", "version": DIGEST_580})
    lab.wait_for(lambda: "upgrade-failed" in labels_of(lab.api.get("nodes", node)).values())
    lab.wait_for(lambda: not machines(lab, "team"))
    assert "pod/work/trainer" in unchanged(lab, lambda: cli(*FIX, code=1)).err

    waiting = cli.start(*FIX, "--wait-for-jobs", "5m")
    lab.wait_for(lambda: "Waiting for 1 pod" in waiting.err)
    assert lab.evicted == [] and "upgrade-failed" in labels_of(lab.api.get("nodes", node)).values()
    lab.api.delete("pods", "trainer", WORK, gracePeriodSeconds=0)
    assert mended(waiting.finish()) == ["driver-upgrade"] and marked(lab) == []


def test_a_driver_that_is_too_new_and_then_has_the_wrong_modules(lab, cli):
    set_policy(lab, driver={"kernelModuleType": "open"})
    lab.add_machineset("v100", machineType="n1-standard-8", gpus=[{"type": "nvidia-tesla-v100", "count": 1}])
    assert mended(cli(*FIX)) == ["driver-branch", "driver-branch"]
    assert policy(lab)["spec"]["driver"].items() >= {"version": DIGEST_580, "kernelModuleType": "auto"}.items()
    assert usable(lab, 1) and marked(lab) == []


def test_a_stock_out_a_reclaimed_vm_a_broken_driver_and_a_dead_gpu(lab, cli):
    with Switches(lab).as_command():
        lab.add_machineset("spot", zone="us-central1-b", preemptible=True)
        [reclaimed] = usable(lab, 1)
        cli("on", "stockout", program="lab")
        lab.add_machineset("plain")
        lab.wait_for(lambda: [dig(machine, "status", "phase") for machine in machines(lab, "plain")] == ["Failed"])
        in_vain = cli(*FIX, code=1).err
        assert "tried once" in in_vain and in_vain.count("Deleted machine") == 1

        cli("off", "stockout", program="lab")
        lab.preempt(reclaimed, notice=False)
        lab.wait_for(lambda: "TERMINATED" in str(machines(lab, "spot")))
        cli("on", "broken-driver", program="lab")
        done = cli(*FIX)
        assert {"spot-reclaimed", "driver-build-failed"} < set(mended(done))
        assert re.search(r"plain then starts 1 new VM, at about \$\d", done.err)

        before = usable(lab, 2)
        cli("off", "broken-driver", program="lab")
        cli("on", "dead-gpu", program="lab")
        [spared] = usable(lab, 1)
        assert "gpunodes fix" in cli("verify", code=1).out
        done = cli(*FIX)
        assert mended(done) == ["gpu-failed"] and "Surge: up to 1 more VM" in done.err
        assert set(before) & set(usable(lab, 2)) == {spared}
        assert (vms_by_set(lab), cordoned(lab)) == ({"spot": 1, "plain": 1}, [])
        assert "dead-gpu" in cli("on", "fire", program="lab", code=2).err
