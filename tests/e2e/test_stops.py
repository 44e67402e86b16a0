"""Each command that writes, stopped at each of its writes: no job is lost, no bill hidden, and a rerun converges."""

import functools
import itertools
import random
from collections import Counter

import pytest

from lab.switches import Switches
from support.breaking import lose_deploy_label
from support.names import ADD, DIFF, NO_GOOGLE, SET, cordoned
from support.stops import FAST, STOPS, Scenario, Trial, outdate_one, vms_by_set, vms_reported
from support.upgrading import csv_names, driver_pods, marked

SEED = 1
OTHER = SET.removesuffix("a") + "b"


TWO_NODES = ("--replicas", "2")
ZONES = ("--zone", "us-central1-a", "--zone", "us-central1-b", "--replicas", "2")
SCENARIOS = {
    "add": Scenario((*ADD, *ZONES, "--cleanup-on-failure"), {SET: 1, OTHER: 1}),
    "scale up": Scenario(("scale", SET, "--replicas", "3", "--yes"), {SET: 3}, TWO_NODES),
    "scale down": Scenario(("scale", SET, "--replicas", "1", "--yes"), {SET: 1}, TWO_NODES),
    "remove": Scenario(("remove", SET, "--ignore-not-found", "--yes"), {}, ("--autoscale", "2:2")),
    "first add": Scenario(ADD, {SET: 1}, operators=False),
    "replace": Scenario(("replace", SET, "--yes"), {SET: 2}, TWO_NODES, outdated=True),
}


@functools.cache
def exported(cli, options):
    export = cli(*DIFF, *options, "-o", "json").json
    return export.get("items", [export])


def prepare(lab, cli, scenario, lean=True):
    lab.reset(operators=scenario.operators, lean=lean)
    lab.clock.set(**FAST)
    cli.env |= NO_GOOGLE  # its client takes a second to import, and no write goes to Google
    if scenario.existing:
        for obj in exported(cli, scenario.existing):
            lab.api.create(obj)
        lab.api.patch("machinesets", SET, {"spec": {"replicas": 2}})  # an autoscaled set's export has none
        lab.wait_for(lambda: len(lab.usable_at) == 2)
    if scenario.outdated:
        outdate_one(lab)
    lab.relay.writes.clear()


def count_writes(lab, cli, scenario):
    prepare(lab, cli, scenario)
    cli(*scenario.arguments)
    return len(lab.relay.writes)


def check(lab, cli, scenario, stop, nth):
    if scenario.outdated:  # the last run has left the set as it was, which saves a new cluster
        outdate_one(lab)
        lab.relay.reset()
    else:
        prepare(lab, cli, scenario)
    trial = Trial(lab, cli, scenario, stop, nth, SEED)
    result = trial.run()
    print(f"{stop} at write {nth} of {lab.relay.writes}, with {trial.jobs}: exit {result.code}\n{result.text}")
    assert trial.was_stopped
    assert result.code in (0, 1, 3, 130) and "Traceback" not in result.text

    if stop in ("lost reply", "closed pipe") and not trial.jobs:
        assert result.code == 0
    if result.code == 0:
        assert vms_by_set(lab) == Counter(scenario.vms)
    elif result.text:
        # Machine API goes on after the command has ended, towards what was reported.
        lab.wait_for(lambda: vms_by_set(lab) == vms_reported(result))
    lab.wait_for(lambda: not cordoned(lab))
    assert lab.evicted == []

    trial.finish_jobs()
    cli(*scenario.arguments)
    assert (vms_by_set(lab), cordoned(lab)) == (Counter(scenario.vms), [])


def before_upgrade(lab, cli):
    lab.add_machineset("gpus", 2)
    lab.wait_for(lambda: len(lab.usable_at) == 2)
    lab.api.patch(
        "clusterpolicies", "gpu-cluster-policy", {"spec": {"driver": {"upgradePolicy": {"autoUpgrade": False}}}}
    )
    lab.offer_upgrade()
    old = set(driver_pods(lab).values())
    return lambda: old.isdisjoint(driver_pods(lab).values()) and csv_names(lab) == ["gpu-operator-certified.v26.7.1"]


def before_uninstall(lab, cli):
    lab.add_machineset("theirs")
    cli("install", "--yes")
    lab.wait_for(lambda: lab.usable_at)
    return lambda: not lab.api.list("clusterserviceversions") and not lab.api.get("namespaces", "openshift-nfd")


@pytest.mark.parametrize(
    ("command", "before"),
    [
        ("upgrade", before_upgrade),
        pytest.param("uninstall", before_uninstall, marks=pytest.mark.cluster(operators=False)),
    ],
)
def test_a_long_command_that_is_stopped_again_and_again(lab, cli, command, before):
    """Each rerun gets a write or two further, which tries every write for the price of one cluster."""
    lab.clock.set(**FAST)
    is_done, scenario = before(lab, cli), Scenario((command, "--yes"), {})
    for attempt, (stop, nth) in enumerate(itertools.cycle([("403", 2), ("signal", 2)])):
        assert attempt < 40
        lab.relay.reset()
        trial = Trial(lab, cli, scenario, stop, nth, SEED + attempt)
        result = trial.run()
        print(f"{stop} at write {nth} of {lab.relay.writes}, with {trial.jobs}: exit {result.code}\n{result.text}")
        assert result.code in (0, 1, 3, 130) and "Traceback" not in result.text
        lab.wait_for(lambda: not cordoned(lab))
        assert lab.evicted == []
        trial.finish_jobs()
        if result.code == 0:
            break
    assert attempt > 3 and is_done() and marked(lab) == []


def test_fix_that_is_stopped_at_a_later_write_each_time(lab, cli):
    """Its restarts of drivers and its replacements are those of `upgrade` and `replace`."""
    prepare(lab, cli, Scenario((), {}, TWO_NODES), lean=False)
    Switches(lab).turn("broken-driver", on=True)
    lab.wait_for(lambda: not lab.usable_at)
    lose_deploy_label(lab, min(driver_pods(lab)))
    for nth, stop in enumerate(["signal", "403", "403", "signal", "lost reply"], 1):
        lab.relay.reset()
        trial = Trial(lab, cli, Scenario(("fix", "--yes"), {}), stop, nth, SEED)
        result = trial.run()
        print(f"{stop} at write {nth} of {lab.relay.writes}, with {trial.jobs}: exit {result.code}\n{result.text}")
        assert result.code in (0, 1, 3, 130) and "Traceback" not in result.text
        assert trial.was_stopped or nth > 4
        lab.wait_for(lambda: not cordoned(lab))
        assert lab.evicted == []
        trial.finish_jobs()
    assert result.code == 0 and len(lab.usable_at) == 2 and marked(lab) == []


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_command_that_is_stopped_at_each_write(lab, cli, name, exhaustive):
    """Each write gets one of the stops, in turn, or every third of a first add; with --exhaustive, each gets all."""
    scenario = SCENARIOS[name]
    stops = itertools.cycle(random.Random(f"{SEED} {name}").sample(STOPS, len(STOPS)))
    stride = 1 if exhaustive or scenario.operators else 3  # each try is a whole install
    for nth in range(count_writes(lab, cli, scenario), 0, -stride):
        for stop in STOPS if exhaustive else [next(stops)]:
            check(lab, cli, scenario, stop, nth)
