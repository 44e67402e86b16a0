"""`upgrade`: the operator and its driver change, and no job notices."""

import shlex

import pytest
import yaml

from lab.baseline import WORK
from lab.kube.objects import labels_of
from lab.rebuild import OPTIONAL_OPERANDS
from lab.sim import packages
from support.churn import Churn
from support.cli import EXAMPLES
from support.names import (
    ADD,
    DIGEST_580,
    GPU_NAMESPACE,
    NO_GOOGLE,
    SECURE_BOOT_LOG,
    codes,
    cordoned,
    machines,
    names,
    policy,
    unchanged,
)
from support.stops import FAST
from support.upgrading import SKIP, csv_names, driver_pods, driver_versions, marked, subscription

UPGRADE = ("upgrade", "--yes")
PATIENT = (*UPGRADE, "--wait-for-jobs", "10m")
BARE = pytest.mark.cluster(operators=False, version="4.20.3")


@pytest.fixture(autouse=True)
def quick(lab, cli):
    cli.env |= NO_GOOGLE
    lab.clock.set(**FAST)


def add_nodes(lab, number, name="gpus", **provider_spec):
    """Working GPU nodes, for less than a run of `add` costs."""
    lab.add_machineset(name, number, **provider_spec)
    lab.wait_for(lambda: sum(node.startswith(name) for node in list(lab.usable_at)) == number, timeout=120)
    return names(machines(lab, name))


def auto_upgrade(lab):
    return policy(lab)["spec"]["driver"]["upgradePolicy"]["autoUpgrade"]


def set_upgrade_policy(lab, **settings):
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": {"driver": {"upgradePolicy": settings}}})


@BARE
def test_many_nodes_get_a_new_operator_and_driver_while_jobs_come_and_go(lab, cli, exhaustive):
    size = 20 if exhaustive else 6
    cli("install", "--yes", "--channel", "v26.3")
    # These operands' pods cost the lab much, and play no part in an upgrade.
    unused = {section: {"enabled": False} for section in OPTIONAL_OPERANDS}
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": unused})
    set_upgrade_policy(lab, maxParallelUpgrades=size // 2, maxUnavailable="75%")
    nodes = add_nodes(lab, size)
    with Churn(lab, jobs=size) as churn:
        lab.wait_for(lambda: churn.finished)
        said = cli.start(*PATIENT, "--channel", "v26.7").finish(timeout=400).err
    assert "26.3.3 -> 26.7.0" in said and "580.173.02 -> branch 595" in said and f"{size} of {size}" in said
    deleted = [write.path for write in lab.relay.writes if write.method == "DELETE"]
    assert (lab.evicted, deleted, marked(lab), auto_upgrade(lab)) == ([], [], [], False)
    lab.wait_for(lambda: driver_versions(lab) == dict.fromkeys(nodes, packages.DRIVER_595), interval=0.3)


@BARE
def test_stable_is_followed_line_by_line_and_a_v100_keeps_its_driver(lab, cli):
    cli("install", "--yes", "--channel", "v25.10")
    [node] = add_nodes(lab, 1, machineType="n1-standard-8", gpus=[{"type": "nvidia-tesla-v100", "count": 1}])
    lab.api.patch("subscriptions", packages.GPU, {"spec": {"channel": "stable"}}, GPU_NAMESPACE)
    lab.wait_for(lambda: subscription(lab)["status"]["currentCSV"].endswith("26.7.0"))
    lab.run_pod("training", node, gpus=1)
    assert "work/training" in unchanged(lab, lambda: cli(*UPGRADE, code=1)).err

    before, seen = driver_pods(lab), []

    def note(number, request):
        if "/installplans/" in request.route and request.command == "PATCH":
            is_held = SKIP in labels_of(lab.api.get("nodes", node))
            seen.append((subscription(lab)["status"]["currentCSV"], is_held, policy(lab)["spec"]["driver"]["version"]))

    lab.relay.before_write = note
    said = cli(*UPGRADE, "--wait-for-jobs", "1s", code=1).err
    assert "25.10.1 -> 26.3.3 (channel v26.3) -> 26.7.0 (channel stable)" in said
    assert seen == [(packages.csv_name(packages.GPU, version), True, DIGEST_580) for version in ("26.3.3", "26.7.0")]
    assert (driver_pods(lab), cordoned(lab)) == (before, [])
    assert "driver-held" in codes(cli("verify", "-o", "json").json)

    lab.api.delete("pods", "training", WORK)
    assert "is at 26.7.0" in cli(*UPGRADE).out
    assert driver_pods(lab) != before and (lab.evicted, marked(lab)) == ([], [])
    assert (csv_names(lab), subscription(lab)["spec"]["channel"]) == ([f"{packages.GPU}.v26.7.0"], "stable")


def test_a_node_that_joins_before_the_approval_is_held_too(lab, cli):
    add_nodes(lab, 1)
    lab.clock.install = 999
    lab.api.patch("subscriptions", packages.GPU, {"spec": {"installPlanApproval": "Manual"}}, GPU_NAMESPACE)
    channels = lab.api.get("packagemanifests", packages.GPU, packages.MARKETPLACE)["status"]["channels"]
    channels[-1]["currentCSV"] = f"{packages.GPU}.v26.7.1"
    lab.api.patch("packagemanifests", packages.GPU, {"status": {"channels": channels}}, packages.MARKETPLACE)
    running = cli.start(*PATIENT)
    lab.wait_for(lambda: "Waiting for OLM" in running.err)

    [late] = add_nodes(lab, 1, "late")
    lab.wait_for(lambda: late in marked(lab))
    lab.run_pod("training", late, gpus=1)
    lab.clock.install = 0
    lab.wait_for(lambda: "Waiting for 1 pod" in running.err)
    lab.api.delete("pods", "training", WORK)
    running.finish()
    assert (csv_names(lab), lab.evicted, marked(lab)) == ([f"{packages.GPU}.v26.7.1"], [], [])


def test_a_driver_that_fails_reaches_one_node_and_the_way_back_disturbs_no_other(lab, cli):
    busy, idle = add_nodes(lab, 2)
    lab.run_pod("training", busy, gpus=1)
    before = driver_pods(lab)
    lab.faults.driver_log = SECURE_BOOT_LOG
    said = cli(*PATIENT, "--driver-version", "580", code=1).err
    assert "driver-secure-boot" in said and f"held back from the driver change: {busy}" in said
    assert driver_pods(lab)[idle] != before[idle]

    lab.faults.driver_log = None
    way_back = next(line for line in said.splitlines() if "To go back: " in line).partition("To go back: gpunodes")[2]
    cli(*shlex.split(way_back), "--yes")
    lab.wait_for(lambda: set(driver_versions(lab).values()) == {packages.DRIVER_595})
    assert (driver_pods(lab)[busy], lab.evicted, marked(lab)) == (before[busy], [], [])

    # --force also ends a job that the operator would not evict.
    lab.run_pod("bare", idle, gpus=1, controlled=False, scratch=True)
    cli(*UPGRADE, "--driver-version", "580", "--force")
    assert (lab.api.list("pods", WORK), marked(lab)) == ([], [])


def test_a_failed_installplan_stops_it_and_a_rerun_makes_a_new_one(lab, cli):
    [node] = add_nodes(lab, 1)
    lab.offer_upgrade()
    lab.faults.install_plan_failure = "error validating existing CRs against new CRD's schema"
    assert "against new CRD" in cli(*UPGRADE, code=1).err
    assert marked(lab) == [node]
    lab.faults.install_plan_failure = None
    lost = set()

    def lose_each_first_reply(number, request):
        if request.route not in lost:
            lost.add(request.route)
            lab.relay.lose_reply(request.command, request.route.split("/")[-1])

    # OLM, with an older copy of the status in hand, undoes the first reset of it.
    stale = [{"status": subscription(lab)["status"]}]

    def undo_the_reset(number):
        if stale and sum("/status" in write.path for write in lab.relay.writes) == 2:  # the first reply was lost
            lab.api.patch("subscriptions", packages.GPU, stale.pop(), GPU_NAMESPACE, status=True)
            lab.resume()
        elif stale and "/status" in lab.relay.writes[-1].path:
            lab.pause()

    lab.relay.before_write, lab.relay.after_write = lose_each_first_reply, undo_the_reset
    cli(*UPGRADE)
    assert not stale
    assert (csv_names(lab), marked(lab)) == ([f"{packages.GPU}.v26.7.1"], [])


def test_auto_upgrade_is_off_again_after_add_and_where_git_manages_it_is_not_written(lab, cli):
    cli(*ADD)
    [node] = names(machines(lab))
    set_upgrade_policy(lab, autoUpgrade=False)
    assert "autoUpgrade is turned on" in cli(*ADD, "--update-operators", "--driver-version", "580").err
    assert auto_upgrade(lab) is False

    from_git = {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "gpus"}}}
    generation = lab.api.patch("clusterpolicies", "gpu-cluster-policy", from_git)["metadata"]["generation"]
    lab.offer_upgrade()
    before = driver_pods(lab)
    cli(*UPGRADE)
    assert driver_pods(lab)[node] != before[node]
    assert (policy(lab)["metadata"]["generation"], marked(lab)) == (generation, [])


def test_the_check_needs_only_the_rights_of_verify(lab, cli):
    [node] = add_nodes(lab, 1)
    lab.run_pod("training", node, gpus=1, labels={"team": "ml"})
    lab.protect({"team": "ml"})
    reader = {"KUBECONFIG": str(lab.kubeconfig_for(yaml.safe_load((EXAMPLES / "rbac.yaml").read_text())["rules"]))}
    check = ("upgrade", "--check", "--openshift")
    answer = unchanged(lab, lambda: cli(*check, "4.22.1", "-o", "json", code=1, env=reader)).json
    assert (answer["target"], codes(answer)) == ("4.22.1", ["drain-blocked", "pods-in-the-way"])
    lab.api.delete("poddisruptionbudgets", "protected", WORK)
    said = cli(*check, "5.0", code=3, env=reader).out
    assert "Could not tell whether" in said and "Not checked: " in said and "could not be read" not in said
    assert "is not a release" in cli(*check, "latest", code=2).err
