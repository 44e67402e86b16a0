"""The plan of `upgrade`, on a cluster in memory."""

import json

import pytest

from gpunodes.core.errors import CannotTell
from gpunodes.engine.narrowing import merge
from gpunodes.engine.reading import settle
from gpunodes.plan.operators import channels
from gpunodes.plan.operators.stack import plan_operators
from gpunodes.plan.operators.upgrade import listed_pins, plan_upgrade
from gpunodes.plan.profile import parse_profile
from lab.sim import packages
from support.names import DIGEST_580
from support.operators import running, said, upgrade
from support.planning import errors
from support.world import GPU_NAMESPACE


@pytest.mark.parametrize(
    ("operator", "subscribed", "asked", "route"),
    [
        ("26.7.0", "v26.7", None, []),
        ("26.3.1", "v26.3", None, ["v26.3"]),
        ("26.3.1", "v26.3", "v26.7", ["v26.7"]),
        ("25.3.4", "stable", None, ["v25.10", "v26.3", "stable"]),
        ("26.7.0", "v26.7", "stable", ["stable"]),
    ],
)
def test_the_route_leaves_out_no_line(operator, subscribed, asked, route):
    planned = upgrade(running(operator, channel=subscribed), channel=asked)
    assert ([stop.channel for stop in planned.route], planned.plan.refused) == (route, False)
    assert bool(planned.plan.restarts) == (operator != "26.7.0")


def test_an_operator_that_is_up_to_date_gets_no_write():
    plan = upgrade(running()).plan
    assert (plan.steps, plan.restarts, plan.findings) == ([], [], [])


def test_a_rerun_is_bound_for_the_channel_of_the_run_that_was_stopped():
    world = running("25.10.1", channel="v26.3")
    world.one("Subscription", "gpu")["metadata"]["annotations"] = {"gpunodes/upgrade-to": "stable"}
    planned = upgrade(world)
    assert [stop.channel for stop in planned.route] == ["v26.3", "stable"]
    assert planned.plan.steps[-2].obj["metadata"]["annotations"] == {}


@pytest.mark.parametrize(
    ("world", "options", "code", "words"),
    [
        ({}, {"channel": "v26.9"}, "package-missing", "stable, v25.10, v26.3, v26.7"),
        ({}, {"channel": ""}, "package-missing", "stable, v25.10"),  # as from a variable that is not set
        ({}, {"channel": "v26.3"}, "operator-version", "cannot go back"),
        ({"operator": "24.9.2", "release": "4.17.1"}, {"channel": "v25.10"}, "operator-version", "lacks v25.3"),
        ({"operator": "26.3.3", "release": "4.17.1"}, {"channel": "v26.7"}, "operator-version", "4.18 to 4.22"),
        ({}, {"driver_version": "999.1.2"}, "driver-branch", "(580, 595)"),
        ({}, {"driver_version": "535"}, "driver-branch", "(580, 595)"),
    ],
)
def test_what_cannot_be_had_is_refused_with_what_can(world, options, code, words):
    plan = upgrade(running(**world), **options).plan
    assert errors(plan) == {code} and words in said(plan)


def test_a_v100_outside_any_set_is_pinned_first_and_never_given_a_driver_that_has_dropped_it():
    world = running("26.3.3")
    world.labels["nvidia.com/gpu.product"] = "Tesla-V100-SXM2-16GB-SHARED"
    planned = upgrade(world, channel="v26.7")
    assert [step.kind.name for step in planned.plan.steps] == ["ClusterPolicy", "Subscription", "InstallPlan"]
    assert planned.settings[0].obj["spec"]["driver"]["version"] == DIGEST_580
    assert "V100 needs driver 580" in said(upgrade(world, channel="v26.7", driver_version="595.91.07").plan)
    assert upgrade(running("26.3.3"), channel="v26.7").settings == []


def test_another_operators_upgrade_is_not_approved_along_with_ours():
    world, ours = running("26.3.1"), f"{packages.GPU}.v26.3.3"
    spec = {"approved": False, "clusterServiceVersionNames": [ours, "other.v2.0.0"]}
    world.add("InstallPlan", "both", GPU_NAMESPACE, spec=spec, status={"phase": "RequiresApproval"})
    world.one("Subscription", "gpu")["status"] |= {"currentCSV": ours, "installPlanRef": {"name": "both"}}
    assert "would also install other.v2.0.0" in said(upgrade(world).plan)


def test_without_a_subscription_only_the_driver_can_be_changed():
    world = running()
    world.drop("Subscription", "gpu")
    assert errors(upgrade(world).plan) == {"not-ours"}
    assert not upgrade(world, driver_version="580").plan.refused


def test_planning_reads_as_many_lists_in_as_many_rounds_however_many_nodes_there_are():
    def cost(nodes):
        world, passes = running("25.10.1", nodes=nodes), []
        settle(world, lambda view: passes.append(view) or plan_upgrade(view, parse_profile({"channel": "v26.7"})))
        return [len(merge(view.missing)) for view in passes]

    assert cost(25) == cost(75)


def offered(world):
    """The GPU Operator's channels."""
    return world.one("PackageManifest", packages.GPU)["status"]["channels"]


def pending(world, version):
    name = packages.csv_name(packages.GPU, version)
    spec = {"approved": False, "clusterServiceVersionNames": [name]}
    world.add("InstallPlan", version, GPU_NAMESPACE, spec=spec, status={"phase": "RequiresApproval"})
    world.one("Subscription", "gpu")["status"] |= {"currentCSV": name, "installPlanRef": {"name": version}}


@pytest.mark.parametrize(
    ("version", "asked", "shown"),
    [
        ("26.3.3", "v26.7", "26.3.1 -> 26.3.3 (channel v26.7) -> 26.7.0 (channel v26.7)"),
        ("26.3.2", None, "26.3.1 -> 26.3.2 (channel v26.3) -> 26.3.3 (channel v26.3)"),
        ("26.3.4", None, "26.3.1 -> 26.3.4 (channel v26.3)"),  # the package server is behind the catalog
        ("26.7.0", "v26.3", "26.3.1 -> 26.3.3 (channel v26.3)"),  # it is discarded
    ],
)
def test_a_pending_upgrade_that_would_be_approved_is_shown(version, asked, shown):
    world = running("26.3.1")
    pending(world, version)
    assert upgrade(world, channel=asked).plan.notes[0] == f"GPU Operator: {shown}"


def test_a_release_that_has_come_out_since_the_plan_was_shown_is_not_approved():
    world = running("26.3.1")
    [stop] = upgrade(world).route
    pending(world, "26.3.4")
    assert settle(world, lambda view: channels.approval(view, stop)) is None
    assert "26.3.4" in settle(world, lambda view: channels.arrival_trouble(view, stop)).message


def test_stable_is_no_step_on_the_way():
    world = running("25.10.1")
    by_name = {channel["name"]: channel for channel in offered(world)}
    offered(world)[:] = [by_name["v26.3"], by_name["v26.7"], by_name["v26.3"] | {"name": "stable"}]
    assert [stop.channel for stop in upgrade(world, channel="v26.7").route] == ["v26.3", "v26.7"]


def test_holds_stay_while_olm_upgrades_by_itself():
    """After a run that was stopped once it had turned the channel."""
    world = running("26.3.3", channel="v26.7")
    world.one("Subscription", "gpu")["spec"]["installPlanApproval"] = "Automatic"
    world.node["metadata"]["annotations"] = {"gpunodes/held": "true"}
    update = parse_profile({"update_operators": True})
    assert errors(settle(world, lambda view: plan_operators(view, [], update))) == {"upgrade-pending"}
    assert errors(upgrade(world, driver_version="580").plan) == {"upgrade-pending"}
    assert errors(upgrade(world).plan) == set()


def with_later_choice(world, gpu_type):
    later = {"profile": "later", "machineType": "n1-standard-8", "gpuType": gpu_type, "gpuCount": 1}
    choices = [{"profile": "first", "machineType": "a2-highgpu-1g"}, later]
    world.machine_set["metadata"]["annotations"] = {"gpunodes/choices": json.dumps(choices)}
    return world


def test_a_gpu_that_is_only_a_pools_later_choice_keeps_its_driver():
    world = with_later_choice(running("26.3.3"), "nvidia-tesla-v100")
    assert [step.obj["spec"]["driver"]["version"] for step in upgrade(world, channel="v26.7").settings] == [DIGEST_580]
    assert "V100 needs driver 580" in said(upgrade(world, driver_version="595.91.07").plan)
    update = parse_profile({"update_operators": True, "driver_version": "595.91.07"})
    assert "V100 needs driver 580" in said(settle(world, lambda view: plan_operators(view, [], update)))
    assert upgrade(with_later_choice(running("26.3.3"), "nvidia-tesla-t4"), channel="v26.7").settings == []


@pytest.mark.parametrize("kind", ["MachineSet", "DaemonSet"])
def test_what_decides_on_pins_and_restarts_must_be_readable(kind):
    world = running("26.3.3")
    world.forbidden.add(kind)
    with pytest.raises(CannotTell):
        upgrade(world, channel="v26.7")


def test_a_pin_stays_as_it_is_if_the_new_operator_does_not_list_its_branch():
    world = running("26.7.0")
    world.policy["spec"]["driver"] |= {"repository": "nvcr.io/nvidia", "image": "driver", "version": "sha256:01d"}
    name = world.policy["metadata"]["name"]
    assert settle(world, lambda view: listed_pins(view, {name: "570"})) == []
    [step] = settle(world, lambda view: listed_pins(view, {name: "580"}))
    assert step.obj["spec"]["driver"]["version"] == DIGEST_580


def test_the_default_driver_of_an_operator_newer_than_the_table_is_not_claimed():
    world = running()
    offered(world).append({"name": "v27.1", "currentCSV": packages.csv_name(packages.GPU, "27.1.0")})
    assert "branch 595 or newer" in upgrade(world, channel="v27.1").plan.notes[1]


def test_a_catalog_in_the_operators_own_namespace_is_followed():
    """Its packages are listed only in that namespace."""
    world = running("26.3.1")
    world.one("Subscription", "gpu")["spec"]["sourceNamespace"] = GPU_NAMESPACE
    world.one("PackageManifest", packages.GPU)["metadata"]["namespace"] = GPU_NAMESPACE
    planned = upgrade(world)
    assert (errors(planned.plan), [stop.channel for stop in planned.route]) == (set(), ["v26.3"])


def test_the_way_back_is_not_the_version_of_a_pools_own_image():
    world = running(nodes=2)
    world.policy["spec"]["driver"]["useNvidiaDriverCRD"] = True
    own = {"repository": "quay.test/me", "image": "driver", "version": "570.1.2", "nodeSelector": {"pool": "secure"}}
    world.add("NVIDIADriver", "secure", spec=own)
    world.add("NVIDIADriver", "default", spec={"default": True})
    world.labels["pool"] = "secure"
    signed, stock = (pod["spec"]["containers"][0] for pod in world.all("Pod", "nvidia-driver"))
    signed["image"] = "quay.test/me/driver:570.1.2-rhel9.6"
    assert stock["image"].partition("@")[2] in upgrade(world, driver_version="580").way_back
