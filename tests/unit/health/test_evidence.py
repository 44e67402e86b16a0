"""A verdict rests on the very object that it names, and on what is true of it now."""

import copy

import pytest

from gpunodes.engine.reading import settle
from gpunodes.health.machines.shutdown import shutdown
from gpunodes.health.report import Scope
from grid import driver, layouts, node, operator
from grid.scenario import MCO
from support.world import FEATURE, World, ago, condition

HEALTHY = {"currentHealthy": 2, "desiredHealthy": 2, "expectedPods": 2, "observedGeneration": 1}


def drain_findings(is_ready=True, **status):
    """What `remove` says of a node with a pod under a budget that allows no disruption."""
    world = World()
    world.machine["metadata"]["deletionTimestamp"] = ago(5)
    world.pod("db", "work", "db")["status"]["conditions"] = [condition("Ready", str(is_ready))]
    status = HEALTHY | {"disruptionsAllowed": 0} | status
    world.add("PodDisruptionBudget", "db", "work", spec={"selector": {}}, status=status)["metadata"]["generation"] = 1
    world.machine_set["spec"]["replicas"] = 0
    report = settle(world, lambda view: shutdown(view, {world.machine_set["metadata"]["name"]: 0}, Scope()))
    return [(found.code, found.state) for found in report.findings]


def test_a_budget_that_can_never_allow_an_eviction_ends_the_wait():
    assert drain_findings() == [("drain-blocked", "fatal")]


@pytest.mark.parametrize(
    "status",
    [
        {"desiredHealthy": 1, "disruptedPods": {"db-1": ago(1)}},
        {"currentHealthy": 0, "desiredHealthy": 0, "expectedPods": 0, "observedGeneration": None},
    ],
    ids=["has just allowed an eviction", "has not been counted yet"],
)
def test_a_budget_whose_counts_lag_does_not_end_the_wait(status):
    assert drain_findings(**status) == [("drain-blocked", "error")]


def test_a_pod_that_is_not_ready_is_protected_only_while_its_budget_is_short():
    assert drain_findings(is_ready=False, expectedPods=3) == [("starting", "waiting")]
    assert drain_findings(is_ready=False, currentHealthy=1) == [("drain-blocked", "error")]


@pytest.mark.parametrize(
    ("blamed", "code"),
    [
        ("{}", "pool-degraded"),
        ("{}.c.project.internal", "pool-degraded"),
        ("{}1", "node-cordoned"),
        ("{}-b", "node-cordoned"),
        ("old-{}", "node-cordoned"),
    ],
)
def test_a_pool_blames_a_node_by_its_whole_name(blamed, code):
    world = World()
    node.cordoned(world)
    world.node["metadata"]["annotations"] |= {f"{MCO}state": "Done", f"{MCO}desiredConfig": "next"}
    said = f'Node {blamed.format(world.name)} is reporting: "unexpected on-disk state"'
    world.one("MachineConfigPool")["status"]["conditions"] = [condition("NodeDegraded", message=said)]
    assert world.verdict().findings[0].code == code


def test_a_pod_of_a_daemon_set_with_a_longer_name_does_not_stand_in_for_the_plugin():
    world = World()
    layouts.device_plugin_alone(world)
    world.gpus(0)
    for name in ("nvidia-device-plugin", "nvidia-device-plugin-gpu-feature-discovery"):  # as Helm names them
        world.add("DaemonSet", name, "nvdp", spec={})
        owner = {"kind": "DaemonSet", "name": name, "controller": True}
        world.pod(f"{name}-x7k2p", "nvdp", "main")["metadata"]["ownerReferences"] = [owner]
    world.crash("nvidia-device-plugin-x7k2p", "main", "ERROR: something new")
    [found] = world.verdict().findings
    assert (found.code, found.evidence) == ("container-failing", "ERROR: something new")


@pytest.mark.parametrize(("precompiled", "code"), [(True, "driver-packages"), (False, "driver-toolkit-missing")])
def test_the_driver_toolkit_matters_only_if_the_nodes_own_driver_is_built_in_it(precompiled, code):
    world = World()
    driver.no_tag(world)
    world.policy["spec"]["driver"]["useNvidiaDriverCRD"] = True
    world.add("NVIDIADriver", "default", spec={"usePrecompiled": precompiled})
    assert world.verdict().findings[0].code == code


@pytest.mark.parametrize("is_labelled", [True, False])
def test_a_set_may_have_hosts_with_and_without_gpus(is_labelled):
    world = World()
    for spec in (world.provider, world.machine_set["spec"]["template"]["spec"]["providerSpec"]["value"]):
        spec.clear()
        spec["kind"] = "BareMetalMachineProviderSpec"
    del world.machine_set["metadata"]["annotations"]
    world.machine_set["spec"]["replicas"] = 2
    plain = copy.deepcopy(world.machine)
    plain["metadata"]["name"] = plain["status"]["nodeRef"]["name"] = "plain"
    world.objects.append(plain)
    world.add("Node", "plain", labels={f"{FEATURE}system-os_release.ID": "rhcos"} if is_labelled else {})
    assert world.verdict().ready == is_labelled  # until NFD has looked, the host may have a GPU


def test_a_node_that_is_being_deleted_is_not_said_not_to_exist():
    world = World()
    world.machine["metadata"]["deletionTimestamp"] = ago(5)
    [found] = world.verdict(nodes=(world.name,)).findings
    assert (found.code, found.message) == ("no-gpu-nodes", f"Node {world.name} is being deleted.")


def test_hidden_health_checks_are_not_taken_for_none():
    world = World()
    world.provider["preemptible"] = True
    world.machine["status"]["providerStatus"]["instanceState"] = "TERMINATED"
    assert "nothing will replace it" in world.verdict().findings[0].message
    world.forbidden.add("MachineHealthCheck")
    [found] = world.verdict().findings
    assert (found.code, found.state) == ("spot-reclaimed", "error") and "could not be read" in found.message


def test_what_cannot_be_read_for_a_parked_set_does_not_cost_the_report():
    world = World()
    layouts.nvidia_driver_objects(world)
    layouts.a_parked_set_of_a_retired_gpu(world)
    world.forbidden.add("NVIDIADriver")
    report = world.verdict()
    assert report.ready and "could-not-read" in [found.code for found in report.findings]
    assert "could-not-read" in [found.code for found in world.verdict(machine_sets=("old",)).findings]


def test_a_catalog_in_a_namespace_of_its_own_is_not_swapped_for_a_global_one():
    world = World()
    operator.channel_does_not_exist(world)
    spec = world.one("Subscription", "gpu")["spec"]
    spec |= {"source": "mirror", "sourceNamespace": "private"}
    offer = {"catalogSource": "mirror", "defaultChannel": "v24.9", "channels": [{"name": "v24.9"}]}
    world.add("PackageManifest", spec["name"], "private", status=offer)
    found = world.verdict().findings[0]
    assert "the catalog has v24.9" in found.message and "source" not in found.remedy.text
