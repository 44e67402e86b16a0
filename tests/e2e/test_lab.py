"""The lab does what the other tests take for granted."""

import json
import os
import ssl
import subprocess
import time

import pytest
import urllib3

from lab import baseline, fleet
from lab.kube import crds
from lab.kube.api import ApiError
from lab.kube.objects import dig, is_ready, labels_of, name_of, new
from lab.sim import packages, provider, provider_spec

GPU_NAMESPACE = "nvidia-gpu-operator"
VERDICTS = crds.UPSTREAM.parent / "machinesets" / "verdicts.jsonl"


def oc(lab, *args, **env):
    return subprocess.run(["oc", *args], env=os.environ | lab.env | env, capture_output=True, text=True, timeout=60)


def through_relay(lab, method, path, **options):
    pool = urllib3.PoolManager(ssl_context=ssl.create_default_context(cafile=lab.ca_file), retries=False, timeout=10)
    headers = {"Authorization": f"Bearer {lab.token}"}
    return pool.request(method, lab.relay.url + path, headers=headers, **options)


def watch_nodes(lab):
    version = lab.api.request("GET", "/api/v1/nodes")["metadata"]["resourceVersion"]
    return through_relay(lab, "GET", f"/api/v1/nodes?watch=true&resourceVersion={version}", preload_content=False)


def google(lab, path, **query):
    url = f"{lab.env['CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE']}projects/lab-project/{path}"
    headers = {"Authorization": f"Bearer {lab.env['CLOUDSDK_AUTH_ACCESS_TOKEN']}"}
    return urllib3.request("GET", url, fields=query, headers=headers).json()


def gpu_machines(lab, phase=None):
    machines = lab.api.list("machines", selector="machine.openshift.io/cluster-api-machineset=gpu")
    return [machine for machine in machines if phase in (None, dig(machine, "status", "phase"))]


def add_gpu_node(lab, **spec):
    lab.add_machineset("gpu", **spec)
    return lab.wait_for(lambda: list(lab.usable_at))[0]


def allocatable(lab, node):
    return lab.api.get("nodes", node)["status"]["allocatable"].get("nvidia.com/gpu")


def crashed_driver(lab):
    for pod in lab.api.list("pods", GPU_NAMESPACE, "app.kubernetes.io/component=nvidia-driver"):
        if any(status["restartCount"] == 6 for status in dig(pod, "status", "containerStatuses", default=[])):
            return name_of(pod)
    return None


def test_gpus_are_allocatable_and_the_policy_ready_too_early(lab):
    assert lab.api.get("clusterpolicies", "gpu-cluster-policy")["status"]["state"] == "ready"
    lab.clock.validate = 999
    lab.add_machineset("gpu")
    node = name_of(lab.wait_for(lambda: gpu_machines(lab, "Running"))[0])
    lab.wait_for(lambda: allocatable(lab, node) == "1")
    assert not lab.usable_at
    released, lab.clock.validate = time.time(), 0
    assert lab.wait_for(lambda: lab.usable_at.get(node)) >= released


def test_bare_cluster_installs_operators_after_approval(lab):
    lab.reset(operators=False)
    assert not lab.api.get("customresourcedefinitions", "clusterpolicies.nvidia.com")
    *prerequisites, subscription = packages.subscription_stack(packages.GPU)
    subscription["spec"]["installPlanApproval"] = "Manual"
    for obj in [*prerequisites, subscription]:
        lab.api.create(obj)
    [plan] = lab.wait_for(lambda: [plan for plan in lab.api.list("installplans") if "status" in plan])
    lab.api.patch("installplans", name_of(plan), {"spec": {"approved": True}}, GPU_NAMESPACE)
    lab.wait_for(
        lambda: [c for c in lab.api.list("clusterserviceversions") if dig(c, "status", "phase") == "Succeeded"]
    )
    lab.api.create(packages.cluster_policy())
    status = lab.wait_for(lambda: lab.api.get("clusterpolicies", "gpu-cluster-policy").get("status"))
    assert (status["state"], status["conditions"][0]["reason"]) == ("ready", "NFDLabelsMissing")


def test_an_offered_upgrade_waits_and_can_be_taken(lab):
    plan = lab.offer_upgrade()
    assert plan["status"]["phase"] == "RequiresApproval"
    lab.api.patch("installplans", name_of(plan), {"spec": {"approved": True}}, GPU_NAMESPACE)
    wanted = plan["spec"]["clusterServiceVersionNames"]
    lab.wait_for(lambda: list(map(name_of, lab.api.list("clusterserviceversions", GPU_NAMESPACE))) == wanted)


@pytest.mark.parametrize(("version", "kept"), [("4.18.9", None), ("4.21.3", "Spot")])
def test_admission_drops_what_the_release_does_not_know(lab, version, kept):
    lab.reset(version=version)
    stored = lab.api.create(baseline.machineset("spot", "us-central1-a", 0, provisioningModel="Spot"), dryRun="All")
    assert stored["spec"]["template"]["spec"]["providerSpec"]["value"].get("provisioningModel") == kept
    with pytest.raises(ApiError, match="onHostMaintenance must be set to Terminate"):
        lab.add_machineset("gpu", onHostMaintenance="Migrate")


@pytest.mark.skipif(not VERDICTS.exists(), reason="upstream's verdicts are not beside the checkout")
def test_admission_and_provider_agree_with_upstream(lab):
    worker = baseline.workers()[0]["spec"]["template"]["spec"]["providerSpec"]["value"]
    for case in map(json.loads, VERDICTS.read_text().splitlines()):
        spec = provider_spec.with_defaults(worker | case["providerSpec"], (4, 21))
        if any(provider_spec.denials(spec, (4, 21))):
            verdict = "denied"
        else:
            verdict = "failed" if provider.refusal(lab._world, spec) else "created"
        # Upstream's stand-in for Google still offered the two GPUs that have since been shut down.
        is_retired = any(model in json.dumps(case) for model in ("p100", "k80"))
        assert verdict == case["verdict"] or (is_retired and verdict == "failed"), case


def test_a_crashing_driver_has_logs_and_heals(lab):
    lab.faults.driver_log = "first\nlast\n"
    lab.add_machineset("gpu")
    pod = lab.wait_for(lambda: crashed_driver(lab))
    logs = oc(lab, "logs", "-n", GPU_NAMESPACE, pod, "-c", "nvidia-driver-ctr", "--previous", "--tail=1")
    assert logs.stdout == "last\n", logs.stderr
    assert lab.fault_at
    lab.faults.driver_log = None
    lab.wait_for(lambda: lab.usable_at)


def test_a_v100_works_only_with_the_older_driver(lab):
    lab.add_machineset("gpu", machineType="n1-standard-8", gpus=[{"type": "nvidia-tesla-v100", "count": 1}])
    pod = lab.wait_for(lambda: crashed_driver(lab))
    assert b"Legacy drivers" in lab.api.log(pod, GPU_NAMESPACE, container="nvidia-driver-ctr")
    driver = {"repository": "nvcr.io/nvidia", "image": "driver", "version": "580.173.02"}
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": {"driver": driver}})
    lab.wait_for(lambda: lab.usable_at)


@pytest.mark.cluster(lean=False)
def test_mig_and_time_slicing_multiply_gpus(lab):
    node = add_gpu_node(lab)
    lab.api.patch("nodes", node, {"metadata": {"labels": {"nvidia.com/mig.config": "all-1g.5gb"}}})
    lab.wait_for(lambda: allocatable(lab, node) == "7")
    assert labels_of(lab.api.get("nodes", node))["nvidia.com/mig.config.state"] == "success"
    config = {"sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 2}]}}}
    lab.api.create(new("ConfigMap", "sharing", GPU_NAMESPACE, data={"two": json.dumps(config), "none": "version: v1"}))
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": {"devicePlugin": {"config": {"name": "sharing"}}}})
    lab.api.patch("nodes", node, {"metadata": {"labels": {"nvidia.com/device-plugin.config": "two"}}})
    lab.wait_for(lambda: allocatable(lab, node) == "14")


def test_the_scheduler_places_a_smoke_pod(lab):
    node = add_gpu_node(lab)
    container = {"name": "test", "image": "k8s/cuda-sample:1", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    lab.api.create(new("Pod", "smoke", "work", spec={"restartPolicy": "Never", "containers": [container]}))
    lab.wait_for(lambda: lab.api.get("pods", "smoke", "work")["status"]["phase"] == "Succeeded")
    assert lab.api.get("pods", "smoke", "work")["spec"]["nodeName"] == node
    assert b"Test PASSED" in lab.api.log("smoke", "work")


def test_a_stockout_is_explained_only_by_google(lab):
    lab.compute.stock = {"us-central1-a": 0, "us-central1-b": 0}
    lab.add_machineset("gpu")
    [machine] = lab.wait_for(lambda: gpu_machines(lab, "Failed"))
    assert machine["status"]["errorMessage"] == "can't find created instance"
    wanted = "(operationType eq insert) (targetLink eq .*/instances/gpu-.*)"
    [operation] = google(lab, "zones/us-central1-a/operations", filter=wanted)["items"]
    hints = operation["error"]["errors"][0]["errorDetails"][1]["errorInfo"]["metadatas"]
    assert hints["zonesAvailable"] == "us-central1-c,us-central1-f"


def test_a_preempted_machine_is_replaced(lab):
    first = add_gpu_node(lab, provisioningModel="Spot")
    lab.preempt(first)
    lab.wait_for(lambda: lab.usable_at.keys() - {first} and not lab.api.get("machines", first))


def test_a_budget_blocks_the_drain(lab):
    node = add_gpu_node(lab)
    lab.run_pod("job", node, gpus=1, labels={"app": "job"})
    lab.protect({"app": "job"})
    lab.api.delete("machinesets", "gpu")
    lab.wait_for(lambda: any(event["reason"] == "DrainRequeued" for event in lab.api.list("events")))
    assert node in lab.compute.instances
    lab.api.delete("poddisruptionbudgets", "protected", "work")
    lab.wait_for(lambda: not gpu_machines(lab))
    assert node not in lab.compute.instances


def test_amd_nodes(lab):
    assert lab.api.get("nodes", lab.add_amd_node())["status"]["allocatable"]["amd.com/gpu"] == "1"
    assert not dig(lab.api.get("nodemodulesconfigs", lab.add_amd_node(False, "amd-node-2")), "status", "modules")


def test_relay_breaks_watches(lab):
    watch = watch_nodes(lab)
    lab.relay.expire_watches()
    assert json.loads(watch.read().splitlines()[-1])["object"]["code"] == 410
    watch = watch_nodes(lab)
    lab.relay.down(0.5)
    with pytest.raises(urllib3.exceptions.HTTPError):
        watch.read()
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        through_relay(lab, "GET", "/version")
    lab.wait_for(lambda: oc(lab, "get", "nodes").returncode == 0)


def test_relay_loses_the_reply_but_not_the_write(lab):
    stored = []
    lab.relay.after_write = stored.append
    lab.relay.lose_reply("POST", "namespaces")
    assert through_relay(lab, "POST", "/api/v1/namespaces?dryRun=All", json=new("Namespace", "lost")).status == 201
    with pytest.raises(urllib3.exceptions.ProtocolError):
        through_relay(lab, "POST", "/api/v1/namespaces", json=new("Namespace", "lost"))
    assert lab.api.get("namespaces", "lost")
    assert (stored, lab.relay.writes) == ([1], [("POST", "/api/v1/namespaces")])


def test_every_way_in(lab):
    reader = lab.kubeconfig_for([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}])
    for config in (reader, lab.client_cert_kubeconfig(), lab.slow_kubeconfig(0.01)):
        assert "worker-a" in oc(lab, "get", "nodes", KUBECONFIG=str(config)).stdout
    assert "Forbidden" in oc(lab, "get", "pods", KUBECONFIG=str(reader)).stderr
    with lab.proxy() as proxy:
        env = {"KUBECONFIG": str(proxy.kubeconfig), "HTTPS_PROXY": proxy.url, "NO_PROXY": "", "no_proxy": ""}
        assert "worker-a" in oc(lab, "get", "nodes", **env).stdout
        assert set(proxy.targets) == {"api.lab.test:6443"}
    lab.revoke_token(lab.token)
    assert through_relay(lab, "GET", "/api/v1/nodes").status == 401


def test_the_simulator_survives_a_restart(lab):
    lab.restart_apiserver()
    add_gpu_node(lab)


def test_a_simulator_error_is_raised(lab):
    lab.clock.provision = "soon"
    lab.add_machineset("gpu")
    with pytest.raises(TypeError):
        lab.wait_for(lambda: False)
    lab.pause()
    lab._errors.clear()


def test_a_fleet_loads_as_generated(lab):
    lab.populate(2, broken=True)
    generated = [obj for obj in fleet.objects(2, broken=True) if obj["kind"] == "Pod" and not is_ready(obj)]
    loaded = [pod for pod in lab.api.list("pods") if not is_ready(pod)]
    assert sorted(map(name_of, generated)) == sorted(map(name_of, loaded))
    assert b"Key was rejected" in lab.api.log(crashed_driver(lab), GPU_NAMESPACE, container="nvidia-driver-ctr")
