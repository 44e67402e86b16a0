"""Reading quantities, pods' GPUs, other clouds' sets and the marks of GitOps tools."""

import json

import pytest

from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.gpus import requested
from gpunodes.cluster.machines import ROLE_LABEL
from gpunodes.core.catalogue import provisioning
from gpunodes.core.objects import quantity
from support.planning import plan, worker

NAME = "demo-4fj8q-worker-a"
TRACKING, INSTANCE = "argocd.argoproj.io/tracking-id", "app.kubernetes.io/instance"
ARGO_ID = f"app:machine.openshift.io/MachineSet:openshift-machine-api/{NAME}"
SYNC_ID = f"machine.openshift.io_machineset_openshift-machine-api_{NAME}"
ACM = {"apps.open-cluster-management.io/hosting-subscription": "apps/gpu"}


def config_sync(resource_id, managed="enabled"):
    return {"configmanagement.gke.io/managed": managed, "configsync.gke.io/resource-id": resource_id}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("16Gi", 2**34), ("16384Mi", 2**34), ("1.5Ki", 1536), ("16G", 16 * 10**9), ("1k", 1000), ("1e3", 1000)],
        *[("1E", 10**18), ("3500m", 4), ("2000m", 2), (8, 8), (None, 0), ("", 0), ("many", 0), ("-1", 0)],
        *[("1e999999999", 0), ("NaN", 0), ("Infinity", 0)],
    ],
)
def test_quantity(text, number):
    assert quantity(text) == number


@pytest.mark.parametrize(
    ("init", "total"),
    [([(1, "Always")], 2), ([(1, None)], 1), ([(1, "Always"), (3, None)], 4), ([(3, None), (1, "Always")], 3)],
)
def test_a_sidecars_gpus_add_to_the_pods(init, total):
    def container(gpus, restart_policy=None):
        return {"resources": {"limits": {"nvidia.com/gpu": gpus}}, "restartPolicy": restart_policy}

    pod = {"spec": {"containers": [container(1)], "initContainers": [container(*entry) for entry in init]}}
    assert requested(pod) == {"nvidia.com/gpu": total}


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({"annotations": {TRACKING: ARGO_ID}}, "Argo CD"),
        ({"annotations": {TRACKING: ARGO_ID + "-2"}, "labels": {INSTANCE: "app"}}, ""),
        ({"annotations": {TRACKING: ARGO_ID.replace("MachineSet", "Machine")}}, ""),
        ({"annotations": {TRACKING: ARGO_ID.replace("openshift-machine-api", "other")}}, ""),
        ({"labels": {INSTANCE: "app"}}, ""),
        ({"labels": {INSTANCE: "app"}, "managedFields": [{"manager": "argocd-controller"}]}, "Argo CD"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "gpu"}}, "Flux"),
        ({"annotations": config_sync(SYNC_ID)}, "Config Sync"),
        ({"annotations": config_sync(SYNC_ID + "-2")}, ""),
        ({"annotations": config_sync(SYNC_ID, "disabled")}, ""),
        ({"annotations": ACM}, "ACM"),
        ({"ownerReferences": [{"kind": "AppliedManifestWork"}]}, "ACM"),
    ],
)
def test_who_manages_a_set(metadata, owner):
    machine_set = worker()
    machine_set["metadata"] |= metadata
    assert gitops_owner(machine_set) == owner


@pytest.mark.parametrize(
    "annotations",
    [{TRACKING: "app:nvidia.com/ClusterPolicy:gpu/policy"}, config_sync("nvidia.com_clusterpolicy_policy")],
)
def test_a_cluster_scoped_object_is_recognised(annotations):
    metadata = {"name": "policy", "annotations": annotations}
    assert gitops_owner({"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": metadata})


def test_a_clone_leaves_the_sources_owner_behind():
    source = worker()
    source["metadata"]["annotations"] |= ACM | config_sync(SYNC_ID)
    text = json.dumps(plan(source).sets[0].wanted)
    assert "gke.io" not in text and "open-cluster-management" not in text


@pytest.mark.parametrize("spec", [{"spotMarketOptions": {}}, {"marketType": "Spot"}, {"spotVMOptions": {}}])
def test_other_clouds_spot(spec):
    assert provisioning(spec) == "spot"


@pytest.mark.parametrize(
    "spec",
    [
        {"kind": "AWSMachineProviderConfig", "tags": [{"name": "a", "value": "b"}]},
        {"instanceType": "m6i.large", "tags": [{"name": "a", "value": "b"}]},
        {"kind": "AzureMachineProviderSpec", "tags": {"a": "b"}, "zone": 1},
    ],
)
def test_another_clouds_set_in_a_file_is_called_that(offline, spec):
    source = worker()
    source["spec"]["template"]["spec"]["providerSpec"]["value"] = spec
    assert "not a GCP set" in offline("diff", "--from-file", "-", stdin=json.dumps(source).encode(), code=1).err


def test_a_role_label_that_is_null_is_no_role():
    source = worker()
    source["spec"]["template"]["metadata"]["labels"][ROLE_LABEL] = None
    assert plan(source).sets
