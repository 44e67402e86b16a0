"""Takes the cluster back to its baseline."""

from lab import baseline
from lab.kube import purge
from lab.kube.kinds import ADD_ONS
from lab.kube.objects import controller_of, dig, is_deleting, is_ready, labels_of, name_of, namespace_of, uid_of
from lab.sim import nfd_worker, packages

OPTIONAL_OPERANDS = ("dcgm", "dcgmExporter", "nodeStatusExporter", "migManager")
PERMANENT_NAMESPACES = {*baseline.NAMESPACES, "default", "kube-system", "kube-public", "kube-node-lease"}


def wipe(world, etcd_url, keep_crds, wait_for):
    """The simulator must be paused."""

    def is_empty(folders, plurals):
        # Again each time: a real controller may have made something while its owner was going.
        purge.folders(etcd_url, folders)
        return all(namespace_of(obj) == purge.SPARED for plural in plurals for obj in world.all(plural))

    def other_namespaces():
        return [name for name in map(name_of, world.all("namespaces")) if name not in PERMANENT_NAMESPACES]

    wait_for(lambda: is_empty(purge.OWNERS, purge.OWNERS))
    wait_for(lambda: is_empty(purge.OWNERS + purge.DEPENDANTS, world.cache.stores.keys() - {"namespaces"}))
    listed = [name_of(namespace) for namespace in world.api.list("namespaces")]
    purge.keys(etcd_url, [f"namespaces/{name}" for name in listed if name not in PERMANENT_NAMESPACES])
    wait_for(lambda: not other_namespaces())
    world.crds.remove([kind.plural for kind in ADD_ONS if kind.plural not in keep_crds])


def build(world, operators, lean, wait_for):
    """The simulator must be running: it is what starts the workers and installs the operators."""
    for obj in baseline.secrets():
        world.cache.put(world.api.create(obj))
    for obj in baseline.storage_classes():
        world.api.create(obj)
    catalogs = [] if "olm" in world.without else baseline.catalogs(world.version)
    for obj in [*baseline.workers(), *baseline.platform(world.version), *catalogs]:
        world.api.create_with_status(obj)
    if "machine-api" in world.without:
        return  # the workers come with the real one
    # Pods that come before their nodes would sit out the scheduler's back-off.
    wait_for(lambda: workers_are_up(world))
    if operators:
        for package in packages.CATALOGS:
            for obj in packages.subscription_stack(package):
                world.api.create(obj)
        phases = ["Complete"] * len(packages.CATALOGS)
        wait_for(lambda: [dig(plan, "status", "phase") for plan in world.all("installplans")] == phases)
        world.api.create(packages.node_feature_discovery(world.version))
        world.api.create(cluster_policy(lean))
        wait_for(lambda: operators_are_up(world))
    wait_for(lambda: has_no_strays(world))


def cluster_policy(lean):
    """A lean one lacks the operands that no whole GPU waits for. Each of their pods costs the lab much."""
    policy = packages.cluster_policy()
    if lean:
        policy["spec"] |= {name: {"enabled": False} for name in OPTIONAL_OPERANDS}
    return policy


def workers_are_up(world):
    ready = sum(dig(machineset, "status", "readyReplicas", default=0) for machineset in world.all("machinesets"))
    return ready == sum(baseline.WORKERS.values()) and not any(n["spec"].get("taints") for n in world.all("nodes"))


def operators_are_up(world):
    def first_condition(plural):
        objects = world.all(plural)
        return dig(objects[0], "status", "conditions", default=[{}])[0] if objects else {}

    return (
        all(dig(csv, "status", "phase") == "Succeeded" for csv in world.all("clusterserviceversions"))
        and all(dig(each, "status", "state") == "AtLatestKnown" for each in world.all("subscriptions"))
        and all(nfd_worker.features(has_gpu=False).keys() <= labels_of(node).keys() for node in world.all("nodes"))
        and all(dig(d, "status", "numberReady") == len(world.all("nodes")) for d in world.all("daemonsets"))
        and first_condition("nodefeaturediscoveries").get("status") == "True"
        and first_condition("clusterpolicies").get("reason") == "NoGPUNodes"
    )


def has_no_strays(world):
    owners = {uid_of(owner) for plural in purge.OWNERS for owner in world.all(plural)}
    return all(controller_of(p).get("uid") in owners and is_ready(p) and not is_deleting(p) for p in world.all("pods"))
