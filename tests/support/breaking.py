"""Breaking a lab in ways that `fix` can mend."""

import yaml

from lab.kube.objects import labels_of, name_of, namespace_of


def set_policy(lab, **spec):
    lab.api.patch("clusterpolicies", "gpu-cluster-policy", {"spec": spec})


def lose_deploy_label(lab, node):
    # Until this label is there, the operator is still writing the others. A lean cluster never gets it.
    lab.wait_for(lambda: labels_of(lab.api.get("nodes", node)).get("nvidia.com/mig.config.state"))
    lab.api.patch("nodes", node, {"metadata": {"labels": {"nvidia.com/gpu.deploy.device-plugin": None}}})
    lab.wait_for(lambda: node not in lab.usable_at)


def label_by_device(lab):
    """Has NFD write a PCI label that the GPU operator ignores."""
    [instance] = lab.api.list("nodefeaturediscoveries")
    config = yaml.safe_dump({"sources": {"pci": {"deviceLabelFields": ["vendor", "device"]}}})
    patch = {"spec": {"workerConfig": {"configData": config}}}
    lab.api.patch("nodefeaturediscoveries", name_of(instance), patch, namespace_of(instance))


def add_tainted_set(lab, name, key):
    lab.add_machineset(name, replicas=0)
    template = {"spec": {"taints": [{"key": key, "value": "ml", "effect": "NoSchedule"}]}}
    lab.api.patch("machinesets", name, {"spec": {"replicas": 1, "template": template}})
