"""The defaults of `add`, against the lab's scheduler and autoscaler."""

import pytest

from lab.kube.objects import dig, is_ready
from lab.sim import packages
from support.names import ADD, DIFF, NO_GOOGLE, SET, machines, names, unchanged


def node_of(lab, pod):
    return lab.wait_for(lambda: dig(lab.api.get("pods", pod, "work"), "spec", "nodeName"))


def test_ordinary_pods_keep_off_new_nodes_and_the_storage_class_is_named(lab, cli):
    added = cli("add", "--profile", "g2-standard-4", "--yes", env=NO_GOOGLE)
    assert "storage-class" in added.err and "ssd-csi" in added.err
    for index in range(6):
        lab.submit_pod(f"web-{index}")
    assert not {node_of(lab, f"web-{index}") for index in range(6)} & set(names(machines(lab)))


def test_the_autoscaler_leaves_small_jobs_alone_and_removes_an_idle_node(lab, cli):
    cli("add", "--profile", "a2-highgpu-4g", "--autoscale", "0:3", "--replicas", "3", "--yes", env=NO_GOOGLE)
    *busy, _idle = names(machines(lab))
    for node in busy:
        lab.run_pod(f"on-{node}", node, gpus=1)
    lab.clock.unneeded = 0
    lab.wait_for(lambda: len(machines(lab)) < 3)
    assert (names(machines(lab)), lab.evicted) == (busy, [])
    lab.api.delete("pods", f"on-{busy[1]}", "work")
    lab.wait_for(lambda: len(machines(lab)) < 2)
    assert (names(machines(lab)), lab.evicted) == (busy[:1], [])


@pytest.mark.cluster(lean=False)
def test_seven_pods_start_one_vm_with_seven_slices(lab, cli):
    cli(*ADD, "--autoscale", "0:8", "--mig", "1g.5gb", "--update-operators", env=NO_GOOGLE)
    pods = [f"job-{index}" for index in range(7)]
    lab.clock.set(scan=600, boot=600)
    for pod in pods:
        lab.submit_pod(pod, gpus=1)
    lab.wait_for(lambda: all(pod["status"].get("conditions") for pod in lab.api.list("pods", "work")))
    lab.clock.scan = 0.1
    lab.wait_for(lambda: machines(lab))
    # One scan only: a node may offer its whole GPU for a moment before MIG is applied, which misleads a later one.
    lab.clock.set(scan=600, boot=0)
    lab.wait_for(lambda: all(is_ready(lab.api.get("pods", pod, "work")) for pod in pods), timeout=60)
    assert lab.api.get("machinesets", SET)["spec"]["replicas"] == 1


@pytest.mark.cluster(operators=False)
def test_a_set_that_ends_at_nfd_can_grow(lab, cli):
    lab.remove_package(packages.GPU)
    cli(*ADD, "--until", "nfd", env=NO_GOOGLE)
    unchanged(lab, lambda: cli(*ADD, "--until", "nfd", env=NO_GOOGLE))
    cli("scale", SET, "--replicas", "2", "--yes", "--no-wait", env=NO_GOOGLE)
    assert lab.api.get("machinesets", SET)["spec"]["replicas"] == 2


def test_diff_exits_3_where_add_does(lab, cli):
    cli(*ADD, env=NO_GOOGLE)
    groups = ["machine.openshift.io", "config.openshift.io", "operators.coreos.com", "nvidia.com", "nfd.openshift.io"]
    groups += ["apps", "autoscaling.openshift.io", "image.openshift.io", "olm.operatorframework.io"]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]
    rules += [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]
    options = ("--replicas", "0", "--kubeconfig", lab.kubeconfig_for(rules))
    for command in ((*ADD, "--no-wait"), DIFF):
        assert "could-not-read" in cli(*command, *options, code=3, env=NO_GOOGLE).err


@pytest.mark.cluster(operators=False)
def test_scale_waits_for_gpus_once_the_operators_have_come(lab, cli):
    cli(*ADD, "--no-install", "--until", "node", env=NO_GOOGLE)
    cli("install", "--yes")
    assert "2 GPUs usable" in cli("scale", SET, "--replicas", "2", "--yes", env=NO_GOOGLE).out
