"""Users' pods, and budgets that protect them."""

from lab.baseline import WORK
from lab.kube.objects import is_ready, name_of, new


def run_pod(api, wait_for, name, node, gpus, controlled, labels):
    container = {"name": "main", "image": "registry.lab.test/trainer:1"}
    if gpus:
        container["resources"] = {"limits": {"nvidia.com/gpu": str(gpus)}}
    owner = None
    if controlled:
        # A real owner keeps the garbage collector off, and no controller here acts on a StatefulSet.
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        owner = api.get("statefulsets", name, WORK) or api.create(new("StatefulSet", name, WORK, spec=spec))
    spec = {"nodeName": node, "containers": [container], "tolerations": [{"operator": "Exists"}]}
    api.create(new("Pod", name, WORK, labels=labels, owner=owner, spec=spec))
    return wait_for(lambda: is_ready(pod := api.get("pods", name, WORK)) and pod)


def protect(api, labels, name):
    count = len(api.list("pods", WORK, labels))
    budget = api.create(
        new("PodDisruptionBudget", name, WORK, spec={"maxUnavailable": 0, "selector": {"matchLabels": labels}})
    )
    status = dict.fromkeys(["currentHealthy", "desiredHealthy", "expectedPods"], count)
    status |= {"disruptionsAllowed": 0, "observedGeneration": 1}
    return api.patch("poddisruptionbudgets", name_of(budget), {"status": status}, WORK, status=True)
