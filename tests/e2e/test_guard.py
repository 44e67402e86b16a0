"""No job is lost: whatever can end a pod refuses, waits, or was given --force."""

import pytest

from lab.baseline import WORK
from lab.kube.objects import labels_of, new
from support.names import (
    ADD,
    DIFF,
    SECURE_BOOT_LOG,
    SET,
    cordoned,
    gpu_sets,
    machines,
    names,
    policy,
    run_fix,
    unchanged,
)

pytestmark = pytest.mark.usefixtures("without_google")

PIN = ("install", "--yes", "--update-operators", "--driver-version", "580")
STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"


def add_nodes(lab, cli, number=1, *options):
    cli(*ADD, "--replicas", number, *options)
    return names(machines(lab))


def driver_pods(lab):
    pods = [pod for pod in lab.api.list("pods") if pod["metadata"]["name"].startswith("nvidia-driver")]
    return {pod["spec"]["nodeName"]: pod["metadata"]["uid"] for pod in pods}


def set_auto_upgrade(lab, value):
    patch = {"spec": {"driver": {"upgradePolicy": {"autoUpgrade": value}}}}
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", patch)


def finish(lab, job):
    lab.api.delete("pods", job, WORK)


@pytest.mark.parametrize("name", ["", " ", "a b", "../nodes", "machineset/"])
def test_an_empty_or_malformed_name_is_bad_input(lab, cli, name):
    unchanged(lab, lambda: cli("remove", name, "--yes", "--force", code=2))
    unchanged(lab, lambda: cli("scale", name, "--replicas", 0, "--yes", code=2))
    unchanged(lab, lambda: cli(*ADD, "--name", name, code=2))


def test_a_node_is_not_taken_for_its_set(lab, cli):
    [node] = add_nodes(lab, cli)
    said = unchanged(lab, lambda: cli("remove", node, "--yes", code=2)).err
    assert "is one node" in said and "Did you mean" not in said


def test_a_label_does_not_make_a_pod_an_operand(lab, cli):
    [node] = add_nodes(lab, cli)
    lab.run_pod("mine", node, gpus=1, labels={"app": "nvidia-model-validator"})
    assert "work/mine" in unchanged(lab, lambda: cli("remove", SET, "--yes", code=1)).err


@pytest.mark.parametrize("command", [("remove", SET), ("scale", SET, "--replicas", "0")])
def test_a_job_that_lands_after_the_first_look_is_seen(lab, cli, command):
    [node] = add_nodes(lab, cli)
    lab.relay.writes.clear()
    lab.relay.before_write = lambda number, _: number == 1 and lab.run_pod("late", node, gpus=1)
    assert "work/late" in cli(*command, "--yes", code=1).err
    assert (lab.evicted, cordoned(lab), names(machines(lab))) == ([], [], [node])


def test_jobs_are_waited_for_on_cordoned_nodes(lab, cli):
    [node] = add_nodes(lab, cli)
    lab.run_pod("training", node, gpus=1)
    assert "work/training" in cli("remove", SET, "--yes", "--wait-for-jobs", "1s", code=1).err
    assert cordoned(lab) == []

    running = cli.start("remove", SET, "--yes", "--wait-for-jobs", "10m")
    lab.wait_for(lambda: "Waiting for 1 pod" in running.err)
    assert (cordoned(lab), gpu_sets(lab)) == ([node], [SET])
    finish(lab, "training")
    running.finish()
    assert (lab.evicted, gpu_sets(lab)) == ([], [])


def test_someone_elses_cordon_stays_and_that_of_a_killed_run_is_lifted(lab, cli):
    theirs, ours = add_nodes(lab, cli, 2)
    lab.api.patch("nodes", theirs, {"spec": {"unschedulable": True}})
    lab.run_pod("training", ours, gpus=1)
    running = cli.start("remove", SET, "--yes", "--wait-for-jobs", "10m")
    lab.wait_for(lambda: "Waiting for 1 pod" in running.err)
    running.process.kill()
    cli("scale", SET, "--replicas", 2, "--yes", "--no-wait")
    assert cordoned(lab) == [theirs]


def test_the_clean_up_spares_a_job_that_has_started_and_names_it(lab, cli):
    lab.compute.stock["us-central1-a"] = 1
    lab.clock.set(poll=4)  # the second Machine fails only then
    running = cli.start(*ADD, "--replicas", 2, "--no-zone-fallback", "--cleanup-on-failure")
    lab.run_pod("early", *lab.wait_for(lambda: list(lab.usable_at)), gpus=1)
    lab.clock.set(poll=0.1)
    said = running.finish(1).err
    assert "work/early" in said and f"{SET} exists" in said and "empty set" not in said
    assert (lab.evicted, cordoned(lab)) == ([], [])


def test_a_scale_down_takes_the_outdated_node(lab, cli):
    add_nodes(lab, cli)
    [old] = add_nodes(lab, cli, 1, "--disk-size", 300, "--update")
    cli("scale", SET, "--replicas", 2, "--yes")
    cli("scale", SET, "--replicas", 1, "--yes")
    assert old not in names(machines(lab))


@pytest.mark.parametrize("index", [0, 1])
def test_a_scale_down_takes_the_node_that_has_lost_a_gpu(lab, cli, index):
    nodes = add_nodes(lab, cli, 2, "--machine-type", "a2-highgpu-2g")
    lab.pause()
    lab.api.patch("nodes", nodes[index], {"status": {"allocatable": {"nvidia.com/gpu": "1"}}}, status=True)
    assert cli("list", "-o", "json").json[0]["readyNodes"] == 1
    assert f"deleted: {nodes[index]}" in cli("scale", SET, "--replicas", 1, "--yes", "--no-wait").err


@pytest.mark.parametrize("automatic", [True, False])
def test_a_driver_change_goes_round_running_jobs(lab, cli, automatic):
    set_auto_upgrade(lab, automatic)
    busy, idle = add_nodes(lab, cli, 2)
    lab.run_pod("training", busy, gpus=1)
    before = driver_pods(lab)
    assert "work/training" in unchanged(lab, lambda: cli(*PIN, code=1)).err

    running = cli.start(*PIN, "--wait-for-jobs", "10m")
    lab.wait_for(lambda: "Waiting for 1 pod" in running.err)
    now = driver_pods(lab)
    assert now[idle] != before[idle] and now[busy] == before[busy]
    running.process.terminate()
    assert f"held back from the driver change: {busy}" in running.finish(130).err
    assert cordoned(lab) == [] and labels_of(lab.api.get("nodes", busy))[SKIP] == "true"

    [held] = [found for found in cli("verify", "-o", "json").json["findings"] if found["code"] == "driver-held"]
    finish(lab, "training")
    run_fix(cli, held["fix"])
    assert driver_pods(lab)[busy] != before[busy]
    assert (lab.evicted, cordoned(lab)) == ([], [])
    assert not any(SKIP in labels_of(node) for node in lab.api.list("nodes"))


@pytest.mark.parametrize("automatic", [True, False])
def test_force_restarts_the_driver_under_a_job(lab, cli, automatic):
    set_auto_upgrade(lab, automatic)
    [node] = add_nodes(lab, cli)
    lab.run_pod("training", node, gpus=1)
    assert "will be evicted" in cli(*PIN, "--force").err
    assert (lab.evicted, cordoned(lab)) == (["work/training"], [])


@pytest.mark.parametrize("automatic", [True, False])
def test_a_rerun_mends_its_own_crashing_driver(lab, cli, automatic):
    set_auto_upgrade(lab, automatic)
    v100 = ("add", "--profile", "n1-v100", "--yes")
    cli(*v100, "--skip-check", "driver-branch", code=1)
    assert "1 GPU usable" in cli(*v100, "--update-operators").out


@pytest.mark.cluster(lean=False)
def test_the_plan_says_what_each_change_restarts(lab, cli):
    [node] = add_nodes(lab, cli)
    lab.run_pod("training", node, gpus=1)
    other = ("--name", "other", "--update-operators")
    slices = cli(*DIFF, *other, "--time-slice", 4).text
    assert "Running pods keep their GPUs" in slices and "the driver" not in slices
    toleration = cli(*DIFF, *other, "--taint", "team=a:NoSchedule", code=1).text
    assert "Restarts the driver" in toleration and "work/training" in toleration


@pytest.mark.cluster(operators=False)
def test_the_policy_that_we_install_evicts_nothing_when_someone_changes_its_driver(lab, cli):
    [node] = add_nodes(lab, cli)
    lab.run_pod("training", node, gpus=1)
    driver = {"repository": "nvcr.io/nvidia", "image": "driver", "version": "580.173.02"}
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": {"driver": driver}})
    lab.wait_for(lambda: policy(lab)["status"]["state"] == "notReady")
    assert "work/training" in unchanged(lab, lambda: cli("install", "--update-operators", "--yes", code=1)).err
    assert (lab.evicted, cordoned(lab)) == ([], [])


def test_a_user_who_may_not_cordon_is_told_of_force(lab, cli):
    add_nodes(lab, cli)
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["machine.openshift.io"], "resources": ["*"], "verbs": ["*"]},
    ]
    limited = {"KUBECONFIG": str(lab.kubeconfig_for(rules))}
    said = cli("remove", SET, "--yes", code=3, env=limited).err
    assert "--force" in said and "still be cordoned" not in said
    cli("remove", SET, "--yes", "--force", env=limited)


def test_a_gpu_sidecar_counts_beside_its_container(lab, cli):
    [node] = add_nodes(lab, cli, 1, "--machine-type", "a2-highgpu-2g")
    container = {"image": "i", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    sidecar = container | {"name": "side", "restartPolicy": "Always"}
    spec = {"nodeName": node, "containers": [container | {"name": "main"}], "initContainers": [sidecar]}
    lab.api.create(new("Pod", "pair", WORK, spec=spec))
    assert cli("list", "-o", "json").json[0]["gpusInUse"] == 2


def test_our_cordon_does_not_start_a_waiting_driver_upgrade(lab, cli):
    [node] = add_nodes(lab, cli)
    cli(*ADD, "--name", "other")
    lab.run_pod("training", node, gpus=1)
    # Another cordon uses up maxUnavailable, so that the busy node has to queue.
    lab.api.patch("nodes", *names(machines(lab, "other")), {"spec": {"unschedulable": True}})
    driver = {"repository": "nvcr.io/nvidia", "image": "driver", "version": "580.173.02"}
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": {"driver": driver}})
    lab.wait_for(lambda: labels_of(lab.api.get("nodes", node))[STATE] == "upgrade-required")
    assert "work/training" in cli("remove", SET, "--yes", "--wait-for-jobs", "2s", code=1).err
    assert lab.evicted == [] and SKIP not in labels_of(lab.api.get("nodes", node))


@pytest.mark.parametrize("automatic", [True, False])
def test_a_rerun_does_not_spread_a_driver_that_fails(lab, cli, automatic):
    set_auto_upgrade(lab, automatic)
    _, second = add_nodes(lab, cli, 2)
    before = driver_pods(lab)[second]
    lab.faults.driver_log = SECURE_BOOT_LOG
    for _ in range(2):
        assert "driver-secure-boot" in cli(*PIN, code=1).err
        assert driver_pods(lab)[second] == before


def test_a_ready_node_outweighs_a_machine_that_says_stopped(lab, cli):
    [node] = add_nodes(lab, cli, 1, "--spot")
    lab.run_pod("training", node, gpus=1)
    lab.pause()
    stopped = {"status": {"providerStatus": {"instanceState": "TERMINATED"}}}
    lab.api.patch("machines", node, stopped, "openshift-machine-api", status=True)
    assert "work/training" in unchanged(lab, lambda: cli("remove", SET, "--yes", "--no-wait", code=1)).err
    unchanged(lab, lambda: cli(*ADD, "--no-wait"))


def test_nodes_stay_held_until_the_operator_has_taken_up_a_toleration(lab, cli):
    [node] = add_nodes(lab, cli)
    tolerate = ("install", "--yes", "--update-operators", "--taint")
    cli(*tolerate, "team=a:NoSchedule")
    lab.pause()
    cli(*tolerate, "team=a:NoExecute", "--timeout", "2s", code=1)
    assert labels_of(lab.api.get("nodes", node))[SKIP] == "true"


def test_no_vm_starts_until_the_operator_has_taken_up_its_driver(lab, cli):
    add_nodes(lab, cli)
    lab.pause()
    running = cli.start("add", "--profile", "n1-v100", "--name", "v100", "--yes", "--update-operators")
    lab.wait_for(lambda: "take up the change" in running.err)
    assert gpu_sets(lab) == [SET]
    lab.resume()
    running.finish()


def test_a_shrink_does_not_wait_for_jobs_on_the_nodes_that_stay(lab, cli):
    busy, _ = add_nodes(lab, cli, 2)
    lab.run_pod("training", busy, gpus=1)
    options = ("--replicas", 1, "--update-operators", "--driver-version", 580, "--wait-for-jobs", "10m")
    running = cli.start(*ADD, *options)
    lab.wait_for(lambda: names(machines(lab)) == [busy])
    finish(lab, "training")
    running.finish()
    assert lab.evicted == []


def test_a_node_that_someone_else_holds_is_named_and_left(lab, cli):
    [node] = add_nodes(lab, cli)
    lab.api.patch("nodes", node, {"metadata": {"labels": {SKIP: "true"}}})
    said = cli(*PIN).err
    assert "keep their old driver" in said and "Drivers to restart" not in said
