"""The lab's names, and short ways to look at it."""

ADD = ("add", "--profile", "a2-highgpu-1g", "--yes")
DIFF = ("diff", "--profile", "a2-highgpu-1g")
WORKER, SET = "lab-x7k2p-worker-a", "lab-x7k2p-worker-gpu-a"
GPU_NAMESPACE = "nvidia-gpu-operator"
NO_GOOGLE = {"CLOUDSDK_AUTH_ACCESS_TOKEN": ""}
SECURE_BOOT_LOG = "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service\n"


def provider(machine_set):
    return machine_set["spec"]["template"]["spec"]["providerSpec"]["value"]


def provider_patch(**fields):
    return {"spec": {"template": {"spec": {"providerSpec": {"value": fields}}}}}


def names(objects):
    return sorted(one["metadata"]["name"] for one in objects)


def gpu_sets(lab):
    return names(one for one in lab.api.list("machinesets") if provider(one)["machineType"] != "n2-standard-4")


def machines(lab, name=SET):
    return lab.api.list("machines", selector=f"machine.openshift.io/cluster-api-machineset={name}")


def policy(lab):
    [only] = lab.api.list("clusterpolicies")
    return only


def codes(report):
    return [finding["code"] for finding in report["findings"]]


def unchanged(lab, run):
    """Runs a command, and requires that it wrote nothing."""
    before = len(lab.relay.writes)
    result = run()
    assert lab.relay.writes[before:] == [], result.text
    return result
