"""The plan of `uninstall`: what gpunodes installed and nothing else needs, in the order that does not hang."""

from dataclasses import dataclass, field, replace

from gpunodes.cluster.drivers import drivers_selecting
from gpunodes.cluster.installs import GPU, NFD, Install, Product, find_install, own_csvs
from gpunodes.cluster.machines import need_machine_sets, need_machines
from gpunodes.cluster.marks import POOL_LABEL, is_ours
from gpunodes.cluster.olm import groups_in
from gpunodes.cluster.pods import node_of
from gpunodes.cluster.pools import find_pools
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, dig, dig_list, holds, is_deleting, labels_of, name_of, namespace_of, ref
from gpunodes.core.queries import Kind, Query
from gpunodes.core.remedies import MergePatch
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.core.text import command, some
from gpunodes.plan.jobs import in_the_way
from gpunodes.plan.operators.dependants import gpu_operator_users, nfd_users, other_operators_in, others_in
from gpunodes.plan.operators.rollout import gpu_nodes
from gpunodes.plan.operators.stack import expect_stack
from gpunodes.plan.pools.priorities import PRIORITIES
from gpunodes.plan.steps import Plan, Step
from gpunodes.plan.teams.following import plan_leftovers

_LEFT_BEHIND = {
    GPU: "NVIDIA's CRDs and their ClusterRoles, the nvidia.com node labels, and a loaded driver until its node reboots",
    NFD: "NFD's CRDs and their ClusterRoles, and the feature.node.kubernetes.io node labels",
}


@dataclass
class Removal:
    """Each phase is gone before the next begins: an operator has to outlive its custom resources."""

    plan: Plan = field(default_factory=Plan)
    phases: list[list[Step]] = field(default_factory=list)
    removes_drivers: bool = False  # from every GPU node, also from one that joins after the plan was made

    def leave(self, what: str) -> None:
        self.plan.notes.append(f"Stays: {what}.")

    def delete(self, objects: list[tuple[Kind, Obj]]) -> None:
        steps = [Step("delete", kind, obj, obj) for kind, obj in objects]
        self.plan.steps += steps
        self.phases += [steps] if steps else []


def plan_uninstall(view: View) -> Removal:
    """Plans to delete the GPU Operator, then NFD, then the ClusterAutoscaler, as far as each is ours and unused."""
    expect_stack(view)
    view.expect(queries.NODES, queries.MACHINES, queries.CLUSTER_AUTOSCALERS, queries.MACHINE_AUTOSCALERS)
    view.expect(queries.NVIDIA_DRIVERS, PRIORITIES)
    for query in (queries.SUBSCRIPTIONS, queries.CSVS):
        view.need(query)
    removal = Removal()
    removal.plan.findings += _pools_left(view)

    gpu = find_install(view, GPU)
    resources = [(query.kind, obj) for query in (queries.NVIDIA_DRIVERS, queries.POLICIES) for obj in view.need(query)]
    gpu_operator_stays = _remove(view, removal, gpu, resources, gpu_operator_users(view))
    if any(step.kind in (queries.CLUSTER_POLICY, queries.NVIDIA_DRIVER) for step in removal.plan.steps):
        removal.removes_drivers = True
        removal.plan.extend(_losing_their_gpus(view))
    else:
        removal.delete([(queries.NVIDIA_DRIVER, driver) for driver in _unused_drivers(view)])

    nfd = find_install(view, NFD)
    instances = [(queries.NFD_INSTANCE, obj) for obj in view.need(queries.NFD_INSTANCES)]
    has_ours = is_ours(nfd.subscription) or any(is_ours(obj) for _, obj in instances)
    users = nfd_users(view, gpu_operator_stays) if has_ours else []
    _remove(view, removal, nfd, instances, users)

    _remove_autoscaler(view, removal)
    removal.plan.extend(plan_leftovers(view))
    return removal


def _pools_left(view: View) -> list[Finding]:
    """Their VMs would go on being billed with no driver. Machines can outlive their set."""
    pools = set(find_pools(need_machine_sets(view)))
    pools |= {machine.node_labels[POOL_LABEL] for machine in need_machines(view) if POOL_LABEL in machine.node_labels}
    if not pools:
        return []
    message = f"These pools still exist, and would be billed with no working GPU: {some(sorted(pools), 8)}."
    return [
        finding(
            Code.POOLS_EXIST, message, fix=command("gpunodes", "remove", *(f"pool/{name}" for name in sorted(pools)))
        )
    ]


def _unused_drivers(view: View) -> list[Obj]:
    """The NVIDIADrivers that we made for pools, and that select no node now."""
    in_use = [driver for target in gpu_nodes(view) for driver in drivers_selecting(view, target.labels)]
    return [driver for driver in view.need(queries.NVIDIA_DRIVERS) if is_ours(driver) and driver not in in_use]


def _remove(
    view: View, removal: Removal, install: Install, resources: list[tuple[Kind, Obj]], users: list[str]
) -> bool:
    """Adds what is ours of one operator, unless it has users. Returns whether the operator stays."""
    title = install.product.title
    ours = [(kind, obj) for kind, obj in resources if is_ours(obj)]
    operator = _our_operator(view, install)
    not_ours = f"{title}, which gpunodes did not install"
    if users:
        removal.leave(f"{title}, which is used by {some(users)}" if ours or operator else not_ours)
        return True
    removal.plan.findings += [_stuck(install.product, kind, obj) for kind, obj in ours if _would_hang(install, obj)]
    removal.delete(ours)
    config_maps = view.need(Query(queries.CONFIG_MAP, install.namespace))
    removal.delete(operator + [(queries.CONFIG_MAP, obj) for obj in config_maps if is_ours(obj)])
    stays = not operator and _is_someone_elses(install)
    if stays:
        removal.leave(not_ours)
    else:
        _remove_home(view, removal, install)
    if ours or operator:
        removal.leave(_LEFT_BEHIND[install.product])
    return stays


def _is_someone_elses(install: Install) -> bool:
    """For an install with nothing of ours. OLM's Deployment with no CSV is left from a stopped uninstall."""
    has_csv = install.csv is not None and not is_deleting(install.csv)
    is_outside_olm = install.deployment is not None and "olm.owner" not in labels_of(install.deployment)
    return bool(install.subscription or has_csv or install.extension or is_outside_olm)


def _our_operator(view: View, install: Install) -> list[tuple[Kind, Obj]]:
    """The Subscription and its CSVs. A CSV is marked before its Subscription goes, so that a rerun knows it."""
    csvs = own_csvs(view, install.product)
    if not install.subscription:
        return [(queries.CSV, csv) for csv in csvs if is_ours(csv)]
    if not is_ours(install.subscription):
        return []
    return [(queries.SUBSCRIPTION, install.subscription), *((queries.CSV, csv) for csv in csvs)]


def _would_hang(install: Install, resource: Obj) -> bool:
    return bool(dig(resource, "metadata", "finalizers")) and not dig(install.deployment, "status", "availableReplicas")


def _stuck(product: Product, kind: Kind, resource: Obj) -> Finding:
    message = f"{ref(kind.name, resource)} has a finalizer, and {product.title} is not running to lift it."
    lift = MergePatch(kind.name, resource, {"metadata": {"finalizers": None}}).command
    fix = f"Repair the operator, or do without its clean-up: {lift}"
    return finding(Code.OPERATOR_MISSING, message, ref(kind.name, resource), fix=fix)


def _remove_home(view: View, removal: Removal, install: Install) -> None:
    """The OperatorGroup and the namespace, unless something else lives there."""
    operators = other_operators_in(view, install)
    groups = [] if operators else list(filter(is_ours, groups_in(view, install.namespace)))
    namespaces = list(filter(is_ours, view.need(queries.named(queries.NAMESPACE_KIND, install.namespace))))
    others = operators + others_in(view, install) if namespaces and not is_deleting(namespaces[0]) else []
    if others:
        removal.leave(f"namespace {install.namespace}, which also holds {some(others)}")
        namespaces = []
    elif namespaces:
        removal.plan.notes.append(f"Secrets are not read. Any in namespace {install.namespace} go with it.")
    removal.delete(
        [(queries.OPERATOR_GROUP, group) for group in groups] + [(queries.NAMESPACE_KIND, obj) for obj in namespaces]
    )


def _losing_their_gpus(view: View) -> Plan:
    """The nodes that the operator serves now. Idle ones are only named."""
    nodes = sorted(target.name for target in gpu_nodes(view))
    plan = Plan(restarts=nodes)
    for found in in_the_way(view, nodes, gpus_only=True):
        message = f"These pods would lose their GPUs: {some(found.objects, 6)}."
        plan.findings.append(replace(found, message=message) if found.code is Code.PODS_IN_THE_WAY else found)
    if nodes:
        plan.notes.append(f"These GPU nodes stay and are billed, but their GPUs stop working: {some(nodes, 20)}")
    return plan


def _remove_autoscaler(view: View, removal: Removal) -> None:
    """The ClusterAutoscaler, and the priorities that we wrote for it, unless one that stays goes by them."""
    autoscalers = view.need(queries.CLUSTER_AUTOSCALERS)
    going = list(filter(is_ours, autoscalers))
    users = [ref("MachineAutoscaler", obj) for obj in view.need(queries.MACHINE_AUTOSCALERS)] if going else []
    if users:
        removal.leave(f"the ClusterAutoscaler, which is used by {some(users)}")
        going = []
    priorities = list(filter(is_ours, view.need(PRIORITIES)))
    if priorities and any("Priority" in dig_list(obj, "spec", "expanders") for obj in autoscalers if obj not in going):
        removal.leave(f"{ref('ConfigMap', priorities[0])}, which the ClusterAutoscaler reads")
        priorities = []
    removal.delete(
        [(queries.CLUSTER_AUTOSCALER, obj) for obj in going] + [(queries.CONFIG_MAP, obj) for obj in priorities]
    )


def still_there(view: View, phase: list[Step]) -> list[Finding]:
    """What the phase has deleted and is not gone yet. With a ClusterPolicy, that includes the pods that serve GPUs."""
    found = []
    for step in phase:
        for obj in view.need(queries.named(step.kind, name_of(step.obj), namespace_of(step.obj))):
            if dig(obj, "metadata", "uid") == dig(step.obj, "metadata", "uid"):
                message = f"Waiting for {step.ref} to go."
                found.append(finding(Code.STARTING, message, step.ref, evidence=_held_by(obj), stage=Stage.OPERATOR))
    if any(step.kind == queries.CLUSTER_POLICY for step in phase):
        # A pod on a node that is down stays until the node is back or deleted.
        up = {name_of(node) for node in view.need(queries.NODES) if holds(node, "Ready")}
        pods = view.need(queries.DRIVER_PODS) + view.need(queries.PLUGIN_PODS)
        nodes = sorted({node_of(pod) for pod in pods} & up)
        found += [
            finding(Code.STARTING, f"Waiting for the driver to leave {node}.", f"node/{node}", stage=Stage.DRIVER)
            for node in nodes
        ]
    return found


def _held_by(obj: Obj) -> str:
    """What keeps a deleted object: its finalizers, or what a namespace says of its content."""
    said = [
        entry.get("message", "") for entry in dig_list(obj, "status", "conditions") if entry.get("status") == "True"
    ]
    finalizers = dig_list(obj, "metadata", "finalizers")
    return f"finalizers: {', '.join(finalizers)}" if finalizers else " ".join(said)
