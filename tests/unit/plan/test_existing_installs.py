"""An install is recognised however it was made."""

import pytest
import yaml

from gpunodes.cluster.machines import MachineSet
from gpunodes.engine.reading import settle
from gpunodes.plan.operators.stack import plan_operators
from gpunodes.plan.profile import parse_profile
from support.planning import worker
from support.world import GPU_NAMESPACE, World


def planned(world, *sets):
    return settle(world, lambda view: plan_operators(view, list(map(MachineSet, sets)), parse_profile({})))


def helm(w):
    w.plain_kubernetes()
    w.drop("NodeFeatureDiscovery")
    w.drop("Deployment", "nfd")
    w.one("DaemonSet", "nfd")["metadata"]["name"] = "gpu-operator-node-feature-discovery-worker"


def olm_v1(w):
    for kind in ("Subscription", "ClusterServiceVersion", "Deployment", "Pod"):
        w.drop(kind, "gpu")
    spec = {"namespace": GPU_NAMESPACE, "source": {"catalog": {"packageName": "gpu-operator-certified"}}}
    w.add("ClusterExtension", "gpus", spec=spec, status={"conditions": [{"type": "Installed", "status": "True"}]})


def other_names(w):
    w.one("Subscription", "nfd")["metadata"]["name"] = "nfd-4.2-redhat-operators-openshift-marketplace"
    w.drop("Subscription", "gpu")


@pytest.mark.parametrize("layout", [helm, olm_v1, other_names])
def test_it_is_left_alone(layout):
    world = World()
    layout(world)
    plan = planned(world)
    assert (plan.steps, plan.refused) == ([], False)


def test_a_missing_policy_comes_from_the_installed_operators_example():
    world = World()
    world.drop("ClusterPolicy")
    assert [(step.action, step.kind.name) for step in planned(world).steps] == [("create", "ClusterPolicy")]


def test_a_deleted_policy_is_not_made_again_under_a_job_that_has_outlived_it():
    world = World()
    world.drop("ClusterPolicy")
    world.gpu_pod("trainer")
    [found] = planned(world).findings
    assert (found.code, found.is_error) == ("pods-in-the-way", True)
    assert "--wait-for-jobs" not in found.remedy.text  # `install` does not cordon for this


def time_sliced(name, mig=""):
    machine_set = worker(name, machineType="a2-highgpu-1g")
    labels = {"nvidia.com/device-plugin.config": "time-slice-4"} | ({"nvidia.com/mig.config": mig} if mig else {})
    machine_set["spec"]["template"]["spec"]["metadata"] = {"labels": labels}
    return machine_set


def test_a_second_pool_with_as_many_time_slices_gets_them_for_its_own_mig_resource():
    world = World()
    world.policy["spec"] |= {"mig": {"strategy": "mixed"}, "devicePlugin": {"config": {"name": "plugin"}}}
    [step] = planned(world, time_sliced("whole")).steps
    world.objects.append(step.obj)
    assert not planned(world, time_sliced("whole")).steps

    [change] = planned(world, time_sliced("cut", "all-1g.5gb")).steps
    resources = yaml.safe_load(change.obj["data"]["time-slice-4"])["sharing"]["timeSlicing"]["resources"]
    assert resources == [{"name": "nvidia.com/gpu", "replicas": 4}, {"name": "nvidia.com/mig-1g.5gb", "replicas": 4}]

    step.obj["data"]["time-slice-4"] += "flags: {failOnInitError: false}\n"  # now it is an admin's
    assert not planned(world, time_sliced("cut", "all-1g.5gb")).steps


@pytest.mark.parametrize(
    ("driver", "severity"),
    [
        ({}, "error"),
        ({"enabled": False}, "warning"),
        ({"usePrecompiled": True}, "warning"),
        ({"repository": "quay.test/signed", "image": "driver", "version": "580.173.02"}, "warning"),
    ],
)
def test_secure_boot_is_only_a_warning_with_a_driver_that_may_be_signed(driver, severity):
    world = World()
    world.policy["spec"]["driver"] |= driver
    [found] = planned(world, worker(shieldedInstanceConfig={"secureBoot": "Enabled"})).findings
    assert (found.code, found.state.severity) == ("driver-secure-boot", severity)


def test_what_is_knowable_about_an_install_is_said_before_spending():
    world = World()
    world.one("NodeFeatureDiscovery")["spec"]["workerConfig"]["configData"] = (
        "sources: {pci: {deviceLabelFields: [vendor, device]}}"
    )
    world.one("ClusterVersion")["status"]["desired"]["version"] = "4.21.0-okd-scos.1"
    assert {(one.code, one.state.severity) for one in planned(world, worker()).findings} == {
        ("nfd-label-shape", "error"),
        ("okd-driver", "warning"),
    }
