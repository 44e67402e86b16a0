"""Planning pools: names, choices, terms, shares, and the order that the autoscaler is given."""

import copy
import re
from dataclasses import replace
from unittest import mock

import pytest
import yaml

from gpunodes.cluster.machines import MachineSet
from gpunodes.cluster.pools import find_pools, select
from gpunodes.core.errors import BadInput
from gpunodes.engine.holdings import Holdings
from gpunodes.engine.reading import settle
from gpunodes.health.assess import assess
from gpunodes.health.report import Scope
from gpunodes.plan.add import check_sets, own_sets, plan_add
from gpunodes.plan.pools.grants import grants_in
from gpunodes.plan.pools.priorities import ALL_OTHERS, PRIORITIES_NAME
from gpunodes.plan.pools.rivals import overtaken
from gpunodes.plan.pools.scale import plan_scale
from gpunodes.plan.profile import parse_profile
from gpunodes.plan.sets.cloud import Reservation, Shape
from gpunodes.workflows.planning import resolve
from lab.baseline import MACHINE_API
from support.names import SET, provider
from support.planning import cloud, cluster, errors, setting, worker
from support.world import World

A, B, C, F = (f"us-central1-{letter}" for letter in "abcf")
A100, L4 = "a2-highgpu-1g", "g2-standard-4"
DEFAULT = "demo-4fj8q-worker-gpu"


def add(world=None, answers=None, profile=A100, writes=True, **flags):
    request = replace(resolve(profile, flags), writes=writes)
    return settle(world or cluster(), lambda view: plan_add(view, request, answers or cloud()))


def scale(world, name, replicas, answers=None, **flags):
    return settle(world, lambda view: plan_scale(view, name, replicas, parse_profile(flags), answers or cloud()))


def applied(world, plan, killed_after=None):
    """The world with the plan's objects, and a running Machine for each replica."""
    for step in plan.steps[:killed_after]:
        obj = copy.deepcopy(dict(step.obj))
        if not killed_after:
            marks(obj).pop("gpunodes/wanted", None)
        world.objects = [other for other in world.objects if identity(other) != identity(obj)]
        world.objects += [] if step.action == "delete" else [obj]
    world.objects = [other for other in world.objects if other["kind"] != "Machine"]
    for machine_set in map(MachineSet, world.all("MachineSet")):
        name = machine_set["metadata"]["name"]
        for number in range(machine_set.replicas if "gpunodes/name" in marks(machine_set) else 0):
            labels = {"machine.openshift.io/cluster-api-machineset": name}
            spec = copy.deepcopy(machine_set.machine_spec)
            world.add("Machine", f"{name}-{number:05}", MACHINE_API, 60, labels, spec=spec, status={"phase": "Running"})
    return world


def identity(obj):
    return obj["kind"], obj["metadata"]["name"]


def with_pool(answers=None, **flags):
    world = cluster()
    return applied(world, add(world, answers, **flags))


def marks(machine_set):
    return machine_set["metadata"].get("annotations", {})


def sizes(plan):
    return {planned.name: planned.autoscale or planned.wanted.replicas for planned in plan.sets}


def tried(plan):
    offers = plan.growth.search.offers if plan.growth else ()
    return [f"{offer.placement.choice} {offer.placement.zone[-1]}" for offer in offers if offer.is_open]


def as_before_pools(world):
    for obj in world.objects:
        spec = MachineSet(obj).machine_spec
        if "gpunodes/pool" in spec.get("metadata", {}).get("labels", {}):
            del spec["metadata"]
        for mark in ("gpunodes/placed", "gpunodes/zones", "gpunodes/given-profile"):
            marks(obj).pop(mark, None)
    return world


def test_choices_are_tried_in_order_and_only_the_first_gets_a_set():
    plan = add(name="llm", alternatives=[f"{A100}:spot", L4], replicas=2)
    assert sizes(plan) == {"llm": 2} and not errors(plan)
    assert tried(plan) == [f"{choice} {zone}" for choice in (A100, f"{A100}:spot", L4) for zone in "abcf"]
    templates = {template["metadata"]["name"]: template for template in plan.growth.templates.values()}
    assert provider(templates[f"llm--{A100}-spot-b"]).items() >= {"provisioningModel": "Spot", "zone": B}.items()
    assert {template.node_labels["gpunodes/pool"] for template in templates.values()} == {"llm"}


def test_a_choice_takes_the_pools_options_but_its_own_hardware():
    plan = add(profile="n1-t4", gpu_count=2, spot=True, labels=["team=ml"], alternatives=[L4, f"{A100}:on-demand"])
    l4, a100 = (choice.sample.wanted for choice in plan.choices[1:])
    assert (l4.vm.provisioning, a100.vm.provisioning) == ("spot", "on-demand")
    assert "gpus" not in l4.provider_spec and l4.node_labels["team"] == a100.node_labels["team"] == "ml"


def test_what_the_quota_lacks_comes_from_the_next_choice():
    assert sizes(add(answers=cloud(NVIDIA_A100_GPUS=1), name="p", alternatives=[L4], replicas=3)) == {
        "p": 1,
        f"p--{L4}-a": 2,
    }
    plan = add(answers=cloud(NVIDIA_A100_GPUS=0), name="p", alternatives=[L4])
    assert [choice.left_out for choice in plan.choices] == ["no quota", ""] and not errors(plan)
    assert errors(add(answers=cloud(NVIDIA_A100_GPUS=1, NVIDIA_L4_GPUS=1), alternatives=[L4], replicas=3)) == {
        "gcp-quota-exceeded"
    }


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ({"alternatives": ["a3-highgpu-1g:on-demand"]}, "provisioning-unavailable"),
        ({"alternatives": [L4], "mig": "1g.5gb"}, "sharing-unsupported"),
        ({"alternatives": ["n1-v100"]}, "driver-branch"),
    ],
)
def test_a_later_choice_that_fails_a_check_refuses_the_plan(flags, code):
    assert not errors(add(**{key: value for key, value in flags.items() if key != "alternatives"}))
    assert errors(add(**flags)) == {code}


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ({"alternatives": ["h1000"]}, "There is no profile"),
        ({"alternatives": [f"{L4}:cheap"]}, "after the colon"),
        ({"alternatives": [L4, L4]}, "among the choices already"),
        ({"alternatives": [f"{A100}:spot"], "spot": True}, "among the choices already"),
        ({"alternatives": [A100], "profile": L4, "machine_type": A100}, f"already, as {L4}"),
        ({"alternatives": [L4], "max_price": "0.5"}, "passes its cap of $0.50"),
        ({"machine_type": "g9-standard-4", "max_price": "500"}, "is not known"),
        *(({"max_price": price}, "is not a price") for price in ("0", "-1", "nan", "inf", "1e3", "ten")),
        ({"autoscale": "0:2", "wait_for_stock": "1h"}, "cannot go with --autoscale"),
        ({"autoscale": "0:2", "all_or_nothing": True}, "cannot go with --autoscale"),
        ({"autoscale": "0:1", "alternatives": [L4]}, "must be at least 2"),
        ({"autoscale": "0:4", "alternatives": [L4], "max_price": "8"}, "passes its cap"),
        ({"labels": ["gpunodes/pool=other"]}, "the pool's name"),
    ],
)
def test_bad_input(flags, reason):
    with pytest.raises(BadInput, match=re.escape(reason)):
        add(**flags)


def test_a_profile_file_gives_the_same_pool_as_the_flags(tmp_path):
    (tmp_path / "base.yaml").write_text(f"extends: {A100}\nlabels: [team=ml]\n")
    (tmp_path / "two.yaml").write_text("extends: n1-t4\ngpuCount: 2\nlabels: [team=ml]\n")
    (tmp_path / "pool.yaml").write_text(
        f"extends: base.yaml\nor: ['{L4}:spot', two.yaml]\nmaxPrice: 12.5\nwait-for-stock: 6h\nallOrNothing: true\n"
    )
    plan = add(profile=str(tmp_path / "pool.yaml"))
    assert [choice.name for choice in plan.choices] == [A100, f"{L4}:spot", "two"]
    assert (plan.growth.search.cap, plan.growth.search.all_or_nothing) == (12.5, True)
    assert plan.choices[2].sample.hardware.gpu_count == 2
    with pytest.raises(BadInput, match="Move `labels` to the first profile"):
        add(alternatives=[str(tmp_path / "two.yaml")])


def test_the_terms_are_stored_so_that_any_later_command_goes_on_by_them():
    world = with_pool(cloud(NVIDIA_A100_GPUS=0), name="p", alternatives=[f"{L4}:spot"], max_price="8")
    assert [identity(one)[1] for one in world.all("MachineSet", "p")] == [f"p--{L4}-spot-a"]
    for plan in (add(world, name="p", replicas=2), scale(world, "p", 2)):
        assert sizes(plan) == {"p": 1, f"p--{L4}-spot-a": 1}
        assert plan.sets[0].wanted.vm.provisioning == "on-demand" and plan.sets[0].wanted.vm.machine_type == A100
    assert add(world, name="p").steps == []
    assert sizes(scale(world, "p", 4)) == {f"p--{L4}-spot-a": 4}, "three A100 would pass the cap"
    assert errors(scale(world, "p", 50)) == errors(scale(world, f"p--{L4}-spot-a", 50)) == {"over-max-price"}
    assert not errors(scale(world, "p", 3, max_price="none"))
    assert tried(add(world, name="p", alternatives=["none"], replicas=2)) == [f"{A100} {zone}" for zone in "abcf"]


def test_a_damaged_mark_is_named():
    world = with_pool(name="p", alternatives=[L4])
    for damaged in ("{", "[1]", '[{"profile": "x", "gpuCount": "many"}]', "null"):
        marks(world.one("MachineSet", "p"))["gpunodes/choices"] = damaged
        with pytest.raises(BadInput, match="damaged gpunodes/choices"):
            scale(world, "p", 2)


def test_the_cap_counts_sets_that_the_command_does_not_name_and_vms_of_an_older_template():
    world = with_pool(name="p", zones=[A, B], max_price="8")
    assert errors(add(world, name="p", zones=[A], replicas=2)) == {"over-max-price"}
    applied_before = world.all("Machine")
    applied(world, add(world, name="p", machine_type=L4, update=True))
    world.objects = [other for other in world.objects if other["kind"] != "Machine"] + applied_before
    assert errors(scale(world, "p", 3)) == {"over-max-price"}


def test_an_unfinished_search_goes_on_to_the_size_that_was_asked():
    world = with_pool(name="p")
    marks(world.one("MachineSet", "p"))["gpunodes/wanted"] = "3"
    plan = add(world, name="p")
    assert sizes(plan) == {"p": 3} and "gpunodes/wanted" not in marks(plan.sets[0].exports[0])
    assert "gpunodes/wanted" not in marks(scale(world, "p", 0).sets[0].wanted)


def fail(machine):
    machine["status"] = {"phase": "Failed", "errorMessage": "ZONE_RESOURCE_POOL_EXHAUSTED"}


def test_a_run_that_is_killed_between_two_sets_goes_on_to_the_same_size():
    world = cluster()
    applied(world, add(world, name="p", zones=[A, B]), killed_after=1)
    assert sizes(add(world, name="p", zones=[A, B])) == {"p-a": 1, "p-b": 1}


def test_nodes_that_move_to_another_set_leave_the_old_one_first():
    world = with_pool(cloud(NVIDIA_A100_GPUS=0), name="p", alternatives=[L4])
    fail(world.one("Machine", "p--"))
    plan = add(world, name="p")
    resizes = [step.obj for step in plan.steps if step.kind.name == "MachineSet"]
    assert [(one["metadata"]["name"], one.replicas) for one in resizes] == [(f"p--{L4}-a", 0), ("p", 1)]
    assert marks(resizes[0])["gpunodes/wanted"] == "1", "so the empty set is deleted, and a rerun knows the size"


def test_a_refused_machine_that_was_given_back_already_costs_no_granted_one():
    world = with_pool(name="p", alternatives=[L4], replicas=2)
    fail(world.one("Machine", "p-"))
    world.one("MachineSet", "p")["spec"]["replicas"] = 1
    assert sizes(add(world, cloud(NVIDIA_A100_GPUS=0), name="p", replicas=2)) == {"p": 1, f"p--{L4}-a": 1}


def test_the_size_of_an_unfinished_search_is_the_whole_pools():
    world = with_pool(name="p", zones=[A, B])
    marks(world.one("MachineSet", "p-a"))["gpunodes/wanted"] = "4"
    assert sizes(add(world, name="p", zones=[A])) == {"p-a": 3}
    applied(world, scale(world, "p-b", 0))
    assert sizes(add(world, name="p")) == {"p-a": 1, "p-b": 0}, "a size that is given ends the search"


def test_the_cap_holds_in_a_new_zone():
    world = with_pool(name="p", zones=[A, B], max_price="8")
    assert errors(add(world, name="p", zones=[C])) == {"over-max-price"}


def test_new_terms_reach_every_set_of_the_pool():
    world = with_pool(name="p", zones=[A, B], max_price="8")
    plan = scale(world, "p", 3, max_price="12")
    assert {marks(template)["gpunodes/max-price"] for template in plan.growth.templates.values()} == {"12"}
    applied(world, add(world, name="p", zones=[B], max_price="20", alternatives=[L4]))
    plan = scale(world, "p", 5)
    assert not errors(plan) and [choice.name for choice in plan.choices] == [A100, L4]


def test_the_name_of_one_set_keeps_the_search_to_that_set():
    world = with_pool(cloud(NVIDIA_A100_GPUS=1), name="p", alternatives=[L4], replicas=2)
    plan = add(world, name=f"p--{L4}-a", replicas=3)
    assert (sizes(plan), tried(plan)) == ({f"p--{L4}-a": 3}, [f"{L4} a"])
    with pytest.raises(BadInput, match=r"--name p$"):
        add(world, name=f"p--{L4}-a", alternatives=["n1-t4"])


def test_a_later_choice_keeps_its_own_hardware_and_follows_its_file(tmp_path):
    file = tmp_path / "two.yaml"
    file.write_text("extends: n1-t4\ngpuCount: 2\n")
    flags = {"name": "p", "alternatives": [str(file)]}
    world = with_pool(cloud(NVIDIA_A100_GPUS=0), patch=setting(machineType="a2-highgpu-2g"), **flags)
    [new] = add(world, zones=[B], patch=setting(machineType="a2-highgpu-2g"), **flags).sets
    assert new.wanted.vm.machine_type == "a2-highgpu-2g"
    [kept] = add(world, name="p", patch=setting(machineType="a2-highgpu-4g"), update=True).sets
    assert kept.wanted.vm == kept.live.vm
    file.write_text("extends: n1-t4\ngpuCount: 4\n")
    assert errors(add(world, **flags)) == {"update-needed"}
    assert add(world, update=True, **flags).sets[0].hardware.gpu_count == 4


def test_all_or_nothing_refuses_what_it_cannot_do():
    world = with_pool(cloud(NVIDIA_A100_GPUS=0), name="p", alternatives=[L4], all_or_nothing=True)
    with pytest.raises(BadInput, match="no longer among"):
        add(world, name="p", alternatives=["none"], replicas=2)
    request = replace(resolve(A100, {"name": "p", "replicas": 2}), writes=True, waits=False)
    with pytest.raises(BadInput, match="--no-wait"):
        settle(world, lambda view: plan_add(view, request, cloud()))


def test_the_most_that_a_wait_can_cost_has_spot_vms_replaced():
    world = with_pool(name="p", spot=True, alternatives=[f"{A100}:on-demand"])
    plan = scale(world, "p", 2, wait_for_stock="1h")
    assert plan.growth.most_hourly == 2 * plan.choices[1].sample.hardware.hourly
    assert scale(world, "p", 2).growth.most_hourly < plan.growth.most_hourly


def test_a_copy_made_by_hand_is_no_rival_but_a_set_of_the_pool_is():
    world = with_pool(name="p")
    growth = scale(world, "p", 2).growth
    twin = copy.deepcopy(world.one("MachineSet", "p"))
    twin["metadata"]["name"] = "p-b"
    world.objects.append(twin)
    assert settle(world, lambda view: overtaken(view, growth, {"p": 2})) == []
    marks(twin)["gpunodes/name"] = "p-b"
    assert [found.code for found in settle(world, lambda view: overtaken(view, growth, {"p": 2}))] == ["set-changed"]


def test_a_set_in_a_new_zone_takes_no_mark_of_a_replacement():
    world = with_pool(name="p")
    marks(world.one("MachineSet", "p"))["gpunodes/surge"] = "{}"
    assert not any("gpunodes/surge" in marks(template) for template in scale(world, "p", 2).growth.templates.values())


def test_a_bare_diff_takes_a_pools_name():
    world = with_pool(name="p", zones=[A, B])
    assert list(sizes(settle(world, lambda view: own_sets(view, "p")))) == ["p-a", "p-b"]


def test_a_named_zone_that_had_no_stock_is_no_new_zone():
    world = with_pool(name="p", zones=[A, B])
    world.drop("MachineSet", "p-a")
    assert add(world, name="p", zones=[A, B]).steps == []
    assert sizes(scale(world, "p", 3)) == {"p-a": 2, "p-b": 1}


def test_shrinking_gives_up_the_worse_choice_first():
    world = with_pool(cloud(NVIDIA_A100_GPUS=2), name="p", alternatives=[L4], replicas=4)
    assert sizes(scale(world, "p", 1)) == {"p": 1, f"p--{L4}-a": 0}


def test_reserved_vms_decide_the_zone_and_advice_never_changes_an_export():
    answers = cloud()
    answers.obtainability[Shape(A100, spot=True)] = {A: 0.1, F: 0.9}
    assert add(answers=answers, spot=True).sets[0].wanted.vm.zone == F
    assert add(answers=answers, spot=True, writes=False).sets[0].wanted.vm.zone == A
    answers.reservations.append(Reservation("mine", C, Shape(A100), 2, 2))
    plan = add(answers=answers, name="p", writes=False)
    assert (plan.sets[0].name, plan.sets[0].wanted.vm.zone) == ("p", C)
    assert any("2 unused reserved VMs" in found.message for found in plan.findings)
    assert add(answers=answers, zone_fallback=False).sets[0].wanted.vm.zone == A


def test_a_default_name_that_another_profile_holds_gets_the_gpus_model():
    world = with_pool()
    for profile, pool in [(L4, f"{DEFAULT}-l4"), ("g2-standard-8", f"{DEFAULT}-g2-standard-8")]:
        plan = add(world, profile=profile)
        assert (list(sizes(plan)), plan.sets[0].wanted.node_labels["gpunodes/pool"]) == ([f"{pool}-a"], pool)
        assert add(applied(world, plan), profile=profile).steps == []
    assert errors(add(world, profile="n1-t4", name=DEFAULT)) == {"name-taken"}


def test_the_longest_name_still_gives_each_placement_a_set_of_its_own():
    plan = add(name="p" * 57, alternatives=[L4, "g2-standard-8"])
    names = {template["metadata"]["name"] for template in plan.growth.templates.values()}
    assert len(names) == 12 and max(map(len, names)) <= 57


def test_sets_from_before_pools_are_labelled_in_place_and_stay_in_their_zones():
    world = as_before_pools(with_pool(zones=[A, B], replicas=2))
    assert list(find_pools(list(map(MachineSet, world.all("MachineSet"))))) == [DEFAULT]
    plan = add(world)
    assert [step.kind.name for step in plan.steps] == ["Machine", "MachineSet"] * 2 and not plan.findings
    assert plan.steps[0].patch == {"spec": {"metadata": {"labels": {"gpunodes/pool": DEFAULT}}}}
    assert tried(scale(world, DEFAULT, 3)) == [f"{A100} a", f"{A100} b"]
    for machine_set in world.all("MachineSet", DEFAULT):
        machine_set["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "gpu"
    assert add(world).steps == []


def test_a_bare_name_never_reaches_more_than_it_did():
    world = with_pool(name="p")
    applied(world, add(world, name="p", zones=[A, B]))

    def meant(reference):
        return settle(world, lambda view: select(view, reference).set_names)

    assert (meant("p"), meant("machineset/p"), meant("p-b"), meant("pool/p-b")) == (("p", "p-b"), ("p",), ("p-b",), ())
    as_before_pools(world)
    with pytest.raises(BadInput, match="pool/p or machineset/p"):
        meant("p")
    assert meant("pool/p") == ("p", "p-b")
    world.drop("MachineSet", "p-b")
    assert meant("p") == ("p",)


def priorities_in(plan):
    [step] = [step for step in plan.steps if step.kind.name == "ConfigMap"]
    return yaml.safe_load(step.obj["data"]["priorities"])


def level(priorities, name):
    group = f"MachineSet/{MACHINE_API}/{name}"
    return max(key for key, patterns in priorities.items() if any(re.search(each, group) for each in patterns))


def test_an_autoscaled_pool_divides_its_maximum_and_ranks_its_choices_below_all_else():
    world = cluster()
    world.objects.append(worker("odd--name"))
    plan = add(world, name="p", alternatives=[f"{A100}:spot", L4], autoscale="1:7")
    assert sizes(plan) == {"p": (1, 3), f"p--{A100}-spot-a": (0, 2), f"p--{L4}-a": (0, 2)}
    assert [planned.wanted.replicas for planned in plan.sets] == [1, 0, 0]
    priorities = priorities_in(plan)
    assert [level(priorities, name) for name in (*sizes(plan), "odd--name", "made-next-year")] == [
        100,
        99,
        98,
        100,
        100,
    ]
    assert plan.steps[-1].obj["spec"]["expanders"] == ["Priority", "LeastWaste"]
    assert add(applied(world, plan), name="p", alternatives=[f"{A100}:spot", L4], autoscale="1:7").steps == []
    other = add(world, name="q", profile=L4, alternatives=["n1-t4"], autoscale="0:2")
    assert level(priorities_in(other), f"p--{L4}-a") == 98 and any(
        "may go there instead: p, " in n for n in other.notes
    )


def test_a_first_choice_is_ranked_whatever_its_name():
    priorities = priorities_in(add(name="a--b", alternatives=[L4], autoscale="0:2"))
    assert level(priorities, "a--b") > level(priorities, f"a--b--{L4}-a")


def test_running_nodes_count_against_an_autoscaled_pools_maximum():
    world = with_pool(name="p", autoscale="0:4", replicas=3)
    assert sizes(add(world, name="p", alternatives=[L4])) == {"p": (0, 3), f"p--{L4}-a": (0, 1)}
    with pytest.raises(BadInput, match="at least 5"):
        add(world, name="p", alternatives=[L4, "n1-t4"])
    assert sizes(add(world, name="p", autoscale="0:2")) == {"p": (0, 2)}


def test_the_autoscaler_starts_no_vm_of_a_choice_that_was_dropped():
    world = with_pool(name="p", alternatives=[L4, "n1-t4"], autoscale="0:6")
    world.one("MachineSet", "p--n1")["spec"]["replicas"] = 1
    plan = add(world, name="p", alternatives=["none"])
    assert sizes(plan) == {"p": (0, 5), "p--n1-t4-a": (0, 1)}
    applied(world, plan)
    assert not world.all("MachineSet", "p--g2") and not world.all("MachineAutoscaler", "p--g2")
    assert add(world, name="p").steps == []


def test_the_first_choice_gets_the_range_of_a_pool_whose_only_set_is_dropped():
    world = with_pool(cloud(NVIDIA_A100_GPUS=0), name="p", alternatives=[L4], autoscale="0:4")
    assert sizes(add(world, name="p", alternatives=["none"])) == {"p": (0, 4)}


def test_a_choice_that_gets_quota_later_is_ranked():
    world = with_pool(cloud(NVIDIA_L4_GPUS=0), name="p", alternatives=[L4, "n1-t4"], autoscale="0:6")
    priorities = priorities_in(add(world, name="p"))
    assert level(priorities, "p") > level(priorities, f"p--{L4}-a") > level(priorities, "p--n1-t4-a")


def test_an_autoscaled_set_that_was_removed_comes_back_only_with_its_autoscaler():
    world = with_pool(name="p", zones=[A, B], autoscale="0:4")
    world.drop("MachineSet", "p-b")
    world.drop("MachineAutoscaler", "p-b")
    assert add(world, name="p").steps == []
    assert sizes(add(world, name="p", zones=[A, B])) == {"p-a": (0, 1), "p-b": (0, 1)}


def test_an_autoscaled_set_that_was_killed_while_it_moved_is_one_set_again():
    world = with_pool(autoscale="1:1")
    applied(world, add(world, zones=[B], autoscale="1:1"))
    world.one("MachineSet", f"{DEFAULT}-a")["spec"]["replicas"] = 0
    world.drop("Machine", f"{DEFAULT}-a")
    for machine_set in world.all("MachineSet", DEFAULT):
        marks(machine_set)["gpunodes/wanted"] = "1"
    for plan in (add(world), add(world, autoscale="1:1")):
        assert sizes(plan) == {f"{DEFAULT}-b": (1, 1)}
        assert [step.kind.name for step in plan.steps if step.action == "delete"] == ["MachineSet", "MachineAutoscaler"]


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        ({50: ["spot"], 10: [".*"]}, {50: ["spot"], 10: [ALL_OTHERS], 9: [f"/p--{L4}-a$"]}),
        ({5: ["worker"]}, {5: ["worker"], 4: [ALL_OTHERS], 3: [f"/p--{L4}-a$"]}),
    ],
)
def test_someone_elses_autoscaler_keeps_its_order_and_needs_consent(theirs, expected):
    world = cluster()
    world.add("ClusterAutoscaler", "default", spec={"expanders": ["Random"]})
    world.add("ConfigMap", PRIORITIES_NAME, MACHINE_API, data={"priorities": yaml.dump(theirs)})
    flags = {"name": "p", "alternatives": [L4], "autoscale": "0:2"}
    assert errors(add(world, **flags)) == {"autoscaler-limit"}
    plan = add(world, update_operators=True, **flags)
    assert not errors(plan) and priorities_in(plan) == expected
    assert plan.steps[1].patch == {"spec": {"expanders": ["Priority", "Random"]}}


@pytest.mark.parametrize("text", ["50: [standard]", "- not a map", "1: ['(']"])
def test_priorities_that_would_defeat_the_order_are_refused(text):
    world = cluster()
    world.add("ConfigMap", PRIORITIES_NAME, MACHINE_API, data={"priorities": text})
    assert errors(add(world, alternatives=[L4], autoscale="0:2", update_operators=True)) == {"autoscaler-limit"}


def test_choices_cannot_be_ordered_before_4_16():
    assert errors(add(cluster("4.15.9"), alternatives=[L4], autoscale="0:2")) >= {"autoscaler-limit"}


def test_a_set_that_has_yet_to_follow_the_plans_shrink_is_not_shrunk_again():
    """Its refused Machines are paid for already, so a second shrink would take the VMs that run."""
    world = World(2)
    world.refuse("ZONE_RESOURCE_POOL_EXHAUSTED")

    def grants(wanted):
        return settle(world, lambda view: grants_in(view, assess(view, Scope((SET,))), wanted))

    assert (len(grants(2).refused), grants(2).undecided) == (1, 0)
    world.machine_set["spec"]["replicas"] = 1
    behind = grants(2)
    assert behind.undecided and not (behind.refused or behind.has_other_fault)


def test_a_scale_down_that_leaves_too_few_vms_asks_again_for_a_failed_machine():
    world = with_pool(name="p", zones=[A], replicas=4)
    for machine in world.all("Machine", "p-")[:2]:
        fail(machine)
    plan = scale(world, "p", 3)
    assert [step.action for step in plan.steps if step.kind.name == "Machine"] == ["change", "delete"]
    assert (plan.sets[0].new_vms, plan.findings) == (1, [])
    assert not any(step.action == "delete" for step in scale(world, "p", 2).steps)


@pytest.mark.parametrize("has_zones_mark", [True, False])
def test_a_failed_search_forgets_no_zone(has_zones_mark):
    world = with_pool(name="p", zones=[A, B], replicas=0)
    if not has_zones_mark:
        as_before_pools(world)
    growth = scale(world, "p", 2).growth
    for refused in growth.sets.values():
        refused["spec"]["replicas"], marks(refused)["gpunodes/wanted"] = 0, "2"
    run = mock.Mock(connection=world, perform=lambda step: world.drop(*identity(step.obj)))
    run.ledger.created = []
    Holdings(run, growth).tidy(is_full=False)
    assert len(world.all("MachineSet", "p-")) == (1 if has_zones_mark else 2)
    assert sizes(scale(world, "p", 2)) == {"p-a": 1, "p-b": 1}


def test_a_stale_until_mark_spares_a_scale_no_check():
    world = with_pool(name="p")
    marks(world.one("MachineSet", "p"))["gpunodes/until"] = "node"
    world.one("ClusterVersion")["status"]["history"][0]["version"] = "4.18.22"

    def checked(view):
        options = parse_profile({"install": False})
        plan = plan_scale(view, "p", 2, options, None)
        check_sets(view, plan, options, None)
        return plan

    assert errors(settle(world, checked)) == {"operator-version"}
    world.uninstall("nvidia-gpu-operator")
    assert errors(settle(world, checked)) == set()


def test_a_pool_is_no_rival_of_its_own_choices():
    flags = {"name": "a--b", "alternatives": [L4], "autoscale": "0:2"}
    assert not any("may go there instead" in note for note in add(with_pool(**flags), **flags).notes)
