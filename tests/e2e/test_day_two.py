"""`list`, `scale`, `remove`, autoscaling and sharing."""

import time

import pytest

from lab.kube.objects import new
from support.names import ADD, DIFF, NO_GOOGLE, SET, WORKER, gpu_sets, machines, names, policy, unchanged


def test_the_life_of_a_set(lab, cli):
    cli(*ADD, env=NO_GOOGLE)
    lab.compute.quota["NVIDIA_A100_GPUS"] = 3
    assert "need 3 more" in unchanged(lab, lambda: cli("scale", SET, "--replicas", "4", "--yes", code=1)).err
    assert "3 GPUs usable" in cli("scale", SET, "--replicas", "3", "--yes").out

    busy = names(machines(lab))[1]
    lab.run_pod("training", busy, gpus=1)
    [row] = cli("list", "-o", "json").json
    assert (
        row | {"gpu": "A100 40GB", "readyNodes": 3, "gpusInUse": 1, "hourlyCost": 11.01, "idleHourlyCost": 7.34} == row
    )
    assert "$11.01" in cli("list").out

    cli("scale", SET, "--replicas", "1", "--yes")
    assert names(machines(lab)) == [busy]
    for command in (("scale", SET, "--replicas", "0", "--yes"), (*ADD, "--replicas", "0"), ("remove", SET, "--yes")):
        refused = unchanged(lab, lambda: cli(*command, code=1)).err  # noqa: B023
        assert "pods-in-the-way" in refused and "work/training" in refused

    lab.clock.delete = 1
    cli("remove", SET, "--yes", "--force")
    assert not any(name.startswith(SET) for name in lab.compute.instances)
    assert gpu_sets(lab) == [] and policy(lab)
    cli("remove", SET, "--yes", code=2)
    cli("remove", SET, "--ignore-not-found")


def test_an_autoscaled_set(lab, cli):
    target = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": WORKER}
    dormant = {"minReplicas": 1, "maxReplicas": 3, "scaleTargetRef": target}
    lab.api.create(new("MachineAutoscaler", "dormant", "openshift-machine-api", spec=dormant))
    added = cli(*ADD, "--autoscale", "0:4", "-o", "json")
    assert (added.json["ready"], added.json["tested"]) == (True, False)
    assert all(text in added.err for text in ("Affects the whole cluster", "dormant", "up to $14.68", "tolerations"))
    node = lab.api.get("machinesets", SET)["spec"]["template"]["spec"]
    assert node["taints"] == [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]
    assert node["metadata"]["labels"] == {"cluster-api/accelerator": "nvidia-tesla-a100", "gpunodes/pool": SET[:-2]}
    assert lab.api.get("clusterautoscalers", "default")["spec"]["scaleDown"]["enabled"] is True

    assert "autoscaler-owned" in unchanged(lab, lambda: cli("scale", SET, "--replicas", "2", "--yes", code=1)).err
    unchanged(lab, lambda: cli(*ADD))
    lab.api.patch("clusterautoscalers", "default", {"spec": {"resourceLimits": {"maxNodesTotal": 3}}})
    assert "autoscaler-limit" in cli(*DIFF, "--autoscale", "0:4").err
    assert "1 GPU usable" in cli(*ADD, "--autoscale", "1:4", env=NO_GOOGLE).out
    cli(*ADD, "--zone", "us-central1-a", "--zone", "us-central1-b", "--no-wait", env=NO_GOOGLE)
    assert lab.api.get("machineautoscalers", f"{SET[:-1]}b")["spec"]["maxReplicas"] == 4
    cli("remove", SET, f"{SET[:-1]}b", "--yes")
    assert names(lab.api.list("machineautoscalers")) == ["dormant"]


def test_other_peoples_sets_and_pods_are_protected(lab, cli):
    lab.add_machineset("by-hand")
    [node] = lab.wait_for(lambda: list(lab.usable_at))
    lab.run_pod("notebook", node, controlled=False)
    for command in (("scale", WORKER, "--replicas", "0"), ("remove", WORKER)):
        assert "not-a-gpu-set" in unchanged(lab, lambda: cli(*command, "--yes", "--force", code=1)).err  # noqa: B023
    refused = unchanged(lab, lambda: cli("remove", "by-hand", "--yes", code=1)).err
    assert "not-ours" in refused and "no controller would recreate it" in refused
    assert cli("list", "-o", "json").json[0]["managedBy"] is None
    cli("remove", "by-hand", "--yes", "--force")
    assert gpu_sets(lab) == []


def test_a_drain_that_cannot_finish_names_its_budget_and_remove_can_be_resumed(lab, cli):
    cli(*ADD, env=NO_GOOGLE)
    lab.run_pod("web", names(machines(lab))[0], labels={"app": "web"})
    lab.protect({"app": "web"})
    assert "PodDisruptionBudget work/protected" in cli("remove", SET, "--yes", code=1).err
    assert machines(lab)[0]["metadata"]["finalizers"]
    assert [(row["name"], row["hourlyCost"]) for row in cli("list", "-o", "json").json] == [(SET, 3.67)]
    assert "work/protected" in cli("remove", "--expired", code=1).err
    lab.clock.delete = 3
    lab.api.delete("poddisruptionbudgets", "protected", "work")
    cli("remove", SET, "--yes", "--ignore-not-found")
    assert machines(lab) == []


def test_a_hook_is_named(lab, cli):
    cli(*ADD, env=NO_GOOGLE)
    hooks = {"preDrain": [{"name": "Checkpoint", "owner": "trainer"}]}
    lab.api.patch("machines", names(machines(lab))[0], {"spec": {"lifecycleHooks": hooks}})
    assert "hook Checkpoint of trainer" in cli("remove", SET, "--yes", "--timeout", "2s", code=1).err


def test_only_expired_sets_are_removed(lab, cli):
    for name, ttl in (("old", ["--ttl", "1s"]), ("young", ["--ttl", "4h"]), ("forever", [])):
        cli(*ADD, "--name", name, *ttl, "--no-wait", env=NO_GOOGLE)
    time.sleep(1)
    cli("remove", "--expired", "--yes")
    assert gpu_sets(lab) == ["forever", "young"]


@pytest.mark.parametrize(
    ("options", "gpus"), [(["--mig", "1g.5gb"], 7), (["--time-slice", "4", "--update-operators"], 4)]
)
@pytest.mark.cluster(lean=False)
def test_sharing_is_waited_for_and_touches_only_its_set(lab, cli, options, gpus):
    cli(*ADD, "--name", "whole", env=NO_GOOGLE)
    assert "sharing-unsupported" in cli(*DIFF, "--time-slice", "4", code=1, env=NO_GOOGLE).err
    assert f"{gpus} GPUs usable" in cli(*ADD, *options, env=NO_GOOGLE).out
    report = cli("verify", "--wait", "-o", "json").json
    assert {node["machineSet"]: node["gpus"] for node in report["nodes"]} == {"whole": 1, SET: gpus}
    unchanged(lab, lambda: cli(*ADD, *options))


def test_plugins_and_completion(lab, cli):
    lab.add_machineset("by-hand", replicas=0)
    assert "by-hand" in cli("gpunodes", "list", program="oc").out
    assert "Usage: kubectl gpunodes" in cli("--help", program="kubectl-gpunodes").out

    def complete(line):
        env = {"_GPUNODES_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return cli(env=env).out.split()

    assert complete("gpunodes remove b") == ["by-hand"]
    assert complete("gpunodes add --profile a2-mega") == ["a2-megagpu-16g"]


def test_the_bill_can_be_stopped_without_seeing_pods_and_after_an_orphaning_delete(lab, cli):
    cli(*ADD, "--replicas", "2", env=NO_GOOGLE)
    blind = lab.kubeconfig_for([{"apiGroups": ["machine.openshift.io"], "resources": ["*"], "verbs": ["*"]}])
    shrink = ("scale", SET, "--replicas", "1", "--yes", "--kubeconfig", blind)
    unchanged(lab, lambda: cli(*shrink, code=3))
    cli(*shrink, "--force")
    cli(
        "delete",
        "machinesets.machine.openshift.io",
        SET,
        "-n",
        "openshift-machine-api",
        "--cascade=orphan",
        program="oc",
    )
    unchanged(lab, lambda: cli("remove", SET, "--yes", code=1))
    cli("remove", SET, "--yes", "--force")
    assert machines(lab) == []


def test_someone_elses_autoscaler_is_not_taken_for_the_set(lab, cli):
    cli(*ADD, "--replicas", "0", env=NO_GOOGLE)
    target = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": SET}
    spec = {"minReplicas": 0, "maxReplicas": 3, "scaleTargetRef": target}
    lab.api.create(new("MachineAutoscaler", "theirs", "openshift-machine-api", spec=spec))
    assert f"An autoscaler keeps {SET} between 0 and 3" in cli(*DIFF, "--autoscale", "0:5", code=1, env=NO_GOOGLE).err
