"""What the real GPU Operator does with drivers and labels, and each fix that we print for it."""

import pytest

from lab.kube.objects import labels_of, new
from lab.sim import packages
from support.names import ADD, DIGEST_580, NO_GOOGLE, first_finding, machines, names, policy, run_fix, unchanged

pytestmark = pytest.mark.usefixtures("without_google")

V100 = ("add", "--profile", "n1-v100", "--name", "v100", "--yes")
PIN = ("install", "--yes", "--update-operators", "--driver-version", "580")
STATE = "nvidia.com/gpu-driver-upgrade-state"


def set_driver(lab, **driver):
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": {"driver": driver}})


def add_node(lab, cli):
    cli(*ADD, env=NO_GOOGLE)
    return names(machines(lab))[0]


def version_of(lab, driver):
    return lab.api.get("nvidiadrivers", driver)["spec"]["version"]


def test_a_version_alone_starts_no_vm_and_the_printed_patch_mends_it(lab, cli):
    set_driver(lab, version="580.173.02")
    refused = unchanged(lab, lambda: cli(*V100, code=1, env=NO_GOOGLE)).err
    run_fix(cli, next(line for line in refused.splitlines() if "oc patch" in line))
    cli(*V100, env=NO_GOOGLE)


def test_a_broken_pin_is_repaired_although_the_policy_still_shows_its_error(lab, cli):
    set_driver(lab, version="580.173.02")
    lab.add_machineset("by-hand")
    lab.wait_for(lambda: "ReconcileFailed" in str(policy(lab)["status"]))
    cli(*PIN)
    cli("verify", "--wait", env=NO_GOOGLE)


def test_the_printed_pin_brings_a_v100_up(lab, cli):
    cli(*V100, "--skip-check", "driver-branch", code=1, env=NO_GOOGLE)
    run_fix(cli, first_finding(cli)["fix"])
    lab.wait_for(lambda: lab.usable_at)
    cli("verify", "--wait", env=NO_GOOGLE)
    unchanged(lab, lambda: cli(*PIN))


def test_a_failed_upgrade_names_the_job_and_the_printed_label_resumes_it(lab, cli):
    node = add_node(lab, cli)
    lab.run_pod("trainer", node, gpus=1, scratch=True)
    set_driver(lab, repository="nvcr.io/nvidia", image="driver", version=DIGEST_580)
    lab.wait_for(lambda: labels_of(lab.api.get("nodes", node))[STATE] == "upgrade-failed")
    found = first_finding(cli, "--wait")
    assert "work/trainer has an emptyDir" in found["message"] and not found["canHeal"]
    lab.api.delete("pods", "trainer", "work", gracePeriodSeconds=0)
    run_fix(cli, found["fix"])
    cli("verify", "--wait")


@pytest.mark.parametrize("value", [None, "false"])
@pytest.mark.cluster(lean=False)
def test_a_deploy_label_that_is_off_or_gone_is_set_again(lab, cli, value):
    node = add_node(lab, cli)
    lab.wait_for(lambda: labels_of(lab.api.get("nodes", node)).get("nvidia.com/mig.config.state"))
    lab.api.patch("nodes", node, {"metadata": {"labels": {"nvidia.com/gpu.deploy.device-plugin": value}}})
    lab.wait_for(lambda: not lab.usable_at)
    found = first_finding(cli, "--wait")
    assert found["code"] == "operand-disabled"
    run_fix(cli, found["fix"])
    cli("verify", "--wait")


def test_a_second_policy_is_mentioned(lab, cli):
    lab.wait_for(lambda: lab.api.get("clusterpolicies", "gpu-cluster-policy")["status"])
    add_node(lab, cli)
    lab.api.create(new("ClusterPolicy", "second", spec=policy(lab)["spec"]))
    assert "ignores second" in cli("diff", "--profile", "a2-highgpu-1g").err
    run_fix(cli, first_finding(cli, code=0)["fix"])
    assert names(lab.api.list("clusterpolicies")) == ["gpu-cluster-policy"]


def test_with_no_nvidiadriver_no_vm_is_started(lab, cli):
    set_driver(lab, useNvidiaDriverCRD=True)
    assert "none selects" in unchanged(lab, lambda: cli(*ADD, code=1, env=NO_GOOGLE)).err


def test_the_nvidiadriver_that_will_serve_the_set_is_the_one_that_is_pinned(lab, cli):
    set_driver(lab, useNvidiaDriverCRD=True)
    selector = {
        "feature.node.kubernetes.io/system-os_release.VERSION_ID": "9.6",
        "node.kubernetes.io/instance-type": "n1-standard-8",
    }
    lab.api.create(packages.nvidia_driver("fallback", default=True))
    lab.api.create(packages.nvidia_driver("rhel9", nodeSelector=selector))
    assert "--update-operators" in unchanged(lab, lambda: cli(*V100, code=1, env=NO_GOOGLE)).err
    cli(*V100, "--update-operators", env=NO_GOOGLE)
    assert version_of(lab, "rhel9") == DIGEST_580 != version_of(lab, "fallback")


def test_install_pins_nvidiadrivers(lab, cli):
    set_driver(lab, useNvidiaDriverCRD=True)
    lab.api.create(packages.nvidia_driver())
    cli(*PIN)
    assert version_of(lab, "gpu-driver") == DIGEST_580


def test_conflicting_nvidiadrivers_are_final_and_the_printed_default_settles_it(lab, cli):
    set_driver(lab, useNvidiaDriverCRD=True)
    lab.api.create(packages.nvidia_driver(default=False))
    lab.api.create(packages.nvidia_driver("a2", nodeSelector={"node.kubernetes.io/instance-type": "a2-highgpu-1g"}))
    assert "Several NVIDIADrivers" in unchanged(lab, lambda: cli(*ADD, code=1, env=NO_GOOGLE)).err
    lab.add_machineset("by-hand")
    run_fix(cli, first_finding(cli, "--wait", env=NO_GOOGLE)["fix"])
    cli("verify", "--wait")
