"""Whether NFD and the GPU operator are there and working, for the cluster as a whole."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from gpunodes.cluster.events import warnings_about
from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.installs import (
    GPU,
    NFD,
    Install,
    Product,
    cluster_policy,
    find_install,
    install_queries,
    nfd_worker,
    release_of,
    require_readable,
    standalone_plugin,
)
from gpunodes.cluster.olm import newest_plan
from gpunodes.cluster.pods import current, is_ready
from gpunodes.cluster.releases import NFD_KNOWS_ITS_IMAGE
from gpunodes.cluster.targets import Target
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import (
    Obj,
    Version,
    changed,
    condition,
    created,
    dig,
    dig_text,
    dotted,
    holds,
    name_of,
    namespace_of,
    ref,
    version_in,
)
from gpunodes.core.remedies import Caution, Delete, InstallOperators, JsonPatch, MergePatch, Remedy
from gpunodes.core.signatures import Place
from gpunodes.core.snapshot import ServerVersion, View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import command, one_line
from gpunodes.health import timeouts
from gpunodes.health.operators.monitoring import monitoring_advice
from gpunodes.health.operators.olm import olm_trouble, plan_failure
from gpunodes.health.operators.upgrade import RESUME
from gpunodes.health.pods.diagnosis import diagnose, in_the_log_of
from gpunodes.health.pods.repairs import doubled_memory
from gpunodes.health.pods.signatures import explained, proved_by
from gpunodes.rules.stack import incomplete_image

_GRPC_PROBES = (1, 24)
_DRA_SINCE = (26, 7)


def expect_operators(view: View) -> None:
    """Asks in one round trip for the lists that judging NFD and the GPU operator starts from."""
    view.expect(*install_queries(NFD), *install_queries(GPU), queries.DAEMON_SETS, queries.OPERATOR_PODS)


def nfd_trouble(view: View, installing: bool) -> Finding | None:
    """Why NFD does not work, for any node. `installing` says that our own writes are still to come."""
    expect_operators(view)
    return view.once(nfd_trouble, lambda: _nfd_trouble(view, installing))


def operator_trouble(view: View, installing: bool) -> Finding | None:
    """Why the GPU operator does not work, for any node. `installing` says that our own writes are still to come."""
    expect_operators(view)
    return view.once(operator_trouble, lambda: _operator_trouble(view, installing))


def _nfd_trouble(view: View, installing: bool) -> Finding | None:
    install, worker = find_install(view, NFD), nfd_worker(view)
    if worker:
        return _master_trouble(view, install, namespace_of(worker) or install.namespace)
    if not install.present:
        return _nfd_missing(view, install, installing)
    if trouble := _with_pod(view, install, olm_trouble(view, install, installing)):
        return trouble
    if not install.instance:
        return _no_instance(view, install, Code.NFD_MISSING, installing)
    if trouble := _master_trouble(view, install, install.namespace):
        return trouble
    if holds(install.instance, "Available"):
        return None
    return timeouts.starting(view, Stage.NFD, "NFD to start its workers", created(install.instance), timeouts.LABELS)


def _nfd_missing(view: View, install: Install, installing: bool) -> Finding:
    require_readable(view, NFD)
    view.need(queries.DAEMON_SETS)
    # Older GPU operators bring NFD along, by Helm or in their own InstallPlan.
    gpu = find_install(view, GPU)
    bundled = plan_failure(gpu, newest_plan(view, NFD, gpu.namespace)) if gpu.subscription else None
    return bundled or kubernetes_too_old(view) or _missing(view, install, Code.NFD_MISSING, installing)


def _master_trouble(view: View, install: Install, namespace: str) -> Finding | None:
    """Why the pod of NFD's master is not Ready, if there is one."""
    pods = view.peek(queries.pods_in(namespace))
    master = current([pod for pod in pods if "nfd-master" in name_of(pod) or "discovery-master" in name_of(pod)])
    if not master or is_ready(master):
        return None
    trouble = diagnose(view, master, Stage.NFD, "NFD's master")
    pinned = _image_of_another_release(view, install)
    if not trouble.is_error or not pinned:
        return trouble
    return finding(
        Code.NFD_IMAGE_PINNED,
        "NFD's master is failing, on an image that is pinned to another release.",
        *trouble.objects,
        evidence=f"operand.image: {pinned}",
        fix=_unpin(view, install),
        state=State.error(fatal=trouble.is_fatal),
        is_stuck=True,
    )


def _unpin(view: View, install: Install) -> Remedy | str:
    if not install.instance or (release_of(view) or install.version) < NFD_KNOWS_ITS_IMAGE:
        return ""
    removal = {"op": "remove", "path": "/spec/operand/image"}
    return Remedy.of(JsonPatch("NodeFeatureDiscovery", install.instance, [removal]))


def _image_of_another_release(view: View, install: Install) -> str:
    """The image that NFD's instance pins, if its tag names a release other than the cluster's."""
    image = dig_text(install.instance, "spec", "operand", "image")
    release = release_of(view)[:2] or install.version[:2]
    tagged = version_in(image.rpartition(":")[2])[:2]
    return image if tagged and tagged != release else ""


def _operator_trouble(view: View, installing: bool) -> Finding | None:
    install = find_install(view, GPU)
    if not install.present:
        if standalone_plugin(view):
            return None
        require_readable(view, GPU)
        view.need(queries.DAEMON_SETS)
        return kubernetes_too_old(view) or _missing(view, install, Code.OPERATOR_MISSING, installing)
    if trouble := _with_pod(view, install, olm_trouble(view, install, installing)):
        return trouble
    if install.instance:
        return _policy_trouble(view, install.instance)
    read = view.need if install.version >= _DRA_SINCE else view.peek
    if read(queries.GPU_CLUSTERS):
        return None
    return _no_instance(view, install, Code.OPERATOR_MISSING, installing)


def _policy_trouble(view: View, policy: Obj) -> Finding | None:
    """Whether the operator cannot apply its ClusterPolicy, or has yet to act on it."""
    if trouble := incomplete_image(policy) or _reconcile_failed(view, policy):
        return trouble
    if dig(policy, "status", "state"):
        return None
    what, subject = "the GPU operator to act on its ClusterPolicy", ref("ClusterPolicy", policy)
    waiting = timeouts.starting(view, Stage.OPERATOR, what, created(policy), timeouts.REACTION, subject)
    return by_the_operators_log(view, waiting, created(policy))


def by_the_operators_log(view: View, waiting: Finding, since: datetime) -> Finding:
    """Why the GPU operator, whose pod is Ready, is overdue with something. Only its log says."""
    pod = find_install(view, GPU).pod if waiting.is_error else None
    if not pod:
        return waiting
    proved, line = in_the_log_of(view, pod, Stage.OPERATOR, since)
    if proved:
        return replace(proved, message=f"The GPU operator is stuck. {proved.message}")
    logs = command("oc", "logs", name_of(pod), "-n", namespace_of(pod))
    remedy = Remedy(f"The cause is not known. Look at: {logs}")
    return replace(waiting, evidence=one_line(line) or waiting.evidence, remedy=remedy)


def _reconcile_failed(view: View, policy: Obj) -> Finding | None:
    """The operator's own complaint. It does not say which spec it was about, so it is fatal only with proof."""
    error = condition(policy, "Error")
    said = dig_text(error, "message")
    if not holds(policy, "Error") or error.get("reason") != "ReconcileFailed":
        return None
    # The missing OS label is NFD's doing, and normal while a node joins. Images were judged from the spec itself.
    if "unable to retrieve OS" in said or "repository, image and version must all be set" in said:
        return None
    is_fatal = "cannot co-exist" in said and bool(view.peek(queries.GPU_CLUSTERS))
    message = "The GPU operator cannot apply its ClusterPolicy."
    found = finding(
        Code.POLICY_ERROR, message, ref("ClusterPolicy", policy), evidence=said, state=State.error(fatal=is_fatal)
    )
    return explained(view, found, Place.STATUS, said)


def ignored_policies(view: View) -> Iterator[Finding]:
    """A finding for each ClusterPolicy but the one that the operator acts on."""
    active = cluster_policy(view)
    for policy in view.peek(queries.POLICIES):
        if policy is not active:
            message = f"The operator acts on ClusterPolicy {name_of(active)} alone, and ignores {name_of(policy)}."
            fix = Remedy.of(Delete.of(queries.CLUSTER_POLICY, policy), caution=Caution.UNDOES_A_CHOICE)
            yield finding(Code.POLICY_IGNORED, message, ref("ClusterPolicy", policy), fix=fix)


def _with_pod(view: View, install: Install, trouble: Finding | None) -> Finding | None:
    """Refines OLM's trouble by the operator's pod. OLM sees a failing pod only as a timeout; the pod has the cause."""
    if trouble and not trouble.is_only_slow and trouble.code is not Code.CSV_FAILED:
        return trouble
    pod = _operator_pod(view, install)
    if not pod:
        return _scaled_to_zero(install) or trouble
    if is_ready(pod):
        return trouble
    from_pod = diagnose(view, pod, Stage.OPERATOR, install.product.title)
    if from_pod.code is Code.OUT_OF_MEMORY and install.subscription:
        return replace(from_pod, remedy=_more_memory(install.subscription, pod))
    return from_pod if from_pod.is_error or not trouble else trouble


def _more_memory(subscription: Obj, pod: Obj) -> Remedy:
    patch = {"spec": {"config": doubled_memory(pod)}}
    lead = "Raise its memory limit in the Subscription, since OLM undoes edits to the Deployment:"
    return Remedy.of(MergePatch("Subscription", subscription, patch), lead=lead)


def _operator_pod(view: View, install: Install) -> Obj | None:
    if install.product is NFD and (install.csv or install.deployment):
        pods = view.peek(queries.pods_in(install.namespace))
        return current([pod for pod in pods if name_of(pod).startswith(NFD.deployment)])
    return install.pod


def _scaled_to_zero(install: Install) -> Finding | None:
    if not install.deployment or dig(install.deployment, "spec", "replicas") != 0:
        return None
    scale = MergePatch("Deployment", install.deployment, {"spec": {"replicas": 1}})
    fix = Remedy.of(scale, caution=Caution.UNDOES_A_CHOICE)
    return finding(Code.OPERATOR_MISSING, f"The Deployment of {install.product.title} is scaled to 0.", fix=fix)


def awaiting_olm(product: Product) -> Finding:
    """The finding for an install that we have begun and OLM has yet to finish."""
    return finding(Code.STARTING, f"Waiting for OLM to install {product.title}.", stage=Stage.OPERATOR)


def _missing(view: View, install: Install, code: Code, installing: bool) -> Finding:
    if installing:
        return awaiting_olm(install.product)
    has_olm = not view.listing(queries.SUBSCRIPTIONS).absent
    fix = Remedy.of(InstallOperators()) if has_olm else "Install it with NVIDIA's Helm chart."
    return finding(code, f"There is no install of {install.product.title}.", fix=fix)


def _no_instance(view: View, install: Install, code: Code, installing: bool) -> Finding:
    """The finding for an operator that has no ClusterPolicy or NodeFeatureDiscovery to act on."""
    kind = install.product.instances.kind.name
    elsewhere = view.need(install.product.instances)
    if installing:
        return awaiting_olm(install.product)
    # Argo CD creates the instance a moment after the operator.
    fresh = view.age(created(install.csv or install.deployment)) < timeouts.REACTION
    message = f"There is no {kind} for {install.product.title} to act on."
    evidence = f"{ref(kind, elsewhere[0])} is ignored outside namespace {install.namespace}" if elsewhere else ""
    owner = gitops_owner(install.subscription) if fresh else ""
    return finding(
        code,
        message,
        f"namespace/{install.namespace}",
        evidence=evidence,
        fix=f"Wait for {owner} to create it, or: gpunodes install" if owner else Remedy.of(InstallOperators()),
        state=State.error(fatal=not fresh),
    )


def kubernetes_version(view: View) -> Version:
    """The older of the API server and the newest kubelet."""
    kubelets = [version_in(dig_text(node, "status", "nodeInfo", "kubeletVersion")) for node in view.peek(queries.NODES)]
    newest_kubelet = max(kubelets, default=())
    server = version_in(view.ask(ServerVersion()) or "")
    known = [version for version in (newest_kubelet, server) if version]
    return min(known, default=())


def kubernetes_too_old(view: View) -> Finding | None:
    """Whether Kubernetes is too old for NVIDIA's chart. Helm fails before it writes, so there is no other trace."""
    if find_install(view, GPU).present or not view.listing(queries.SUBSCRIPTIONS).absent:
        return None
    version = kubernetes_version(view)
    if not version or version >= _GRPC_PROBES:
        return None
    message = (
        f"The GPU Operator is not installed, and Kubernetes {dotted(version[:2])} is too old for it: "
        'the chart\'s NFD uses gRPC probes from v24.3 (unknown field "grpc").'
    )
    return finding(Code.KUBERNETES_TOO_OLD, message, evidence=f"Kubernetes v{dotted(version)}")


def creation_refused(view: View, daemon_set: Obj, stage: Stage) -> Finding | None:
    """Whether the DaemonSet may not create its pods. It says so only in its events."""
    refusals = warnings_about(view, daemon_set, "FailedCreate")
    wanted, placed = (dig(daemon_set, "status", key) for key in ("desiredNumberScheduled", "currentNumberScheduled"))
    if not refusals or (wanted and placed == wanted):
        return None
    # The operator creates a DaemonSet before its service account's rights have spread.
    young = view.age(changed(daemon_set)) < timeouts.MINUTE
    message = f"DaemonSet {name_of(daemon_set)} is not allowed to create its pods."
    evidence = dig_text(refusals[0], "message")
    is_stuck = view.age(changed(daemon_set)) > timeouts.INSTALL
    if not young and (proved := proved_by(view, evidence, Place.CREATION, stage, daemon_set, "DaemonSet")):
        return replace(proved, message=f"{message} {proved.message}", is_stuck=is_stuck)
    return finding(
        Code.POD_BLOCKED,
        message,
        ref("DaemonSet", daemon_set),
        evidence=evidence,
        stage=stage,
        state=State.WAITING if young else State.ERROR,
        is_stuck=is_stuck,
    )


def operator_advice(view: View, ready: list[Target], all_ready: bool) -> Iterator[Finding]:
    """Warnings about the GPU operator. While a node is not ready, that node's own finding says more."""
    pod, policy = current(view.peek(queries.OPERATOR_PODS)), cluster_policy(view)
    yield from ignored_policies(view)
    yield from _pending_upgrades(view)
    is_not_ready = dig(policy, "status", "state") == "notReady"
    failing = list(monitoring_advice(view, ready)) if is_not_ready else []
    yield from failing
    if not all_ready:
        return
    if pod and not is_ready(pod):
        yield diagnose(view, pod, Stage.OPERATOR, GPU.title).as_warning()
    elif policy and is_not_ready and not failing:
        yield _policy_not_ready(policy)


def _pending_upgrades(view: View) -> Iterator[Finding]:
    for subscription in view.peek(queries.SUBSCRIPTIONS):
        installed = dig_text(subscription, "status", "installedCSV")
        # The condition may be left over from the first install.
        is_behind = dig(subscription, "status", "currentCSV") != installed
        asks = condition(subscription, "InstallPlanPending").get("reason") == "RequiresApproval"
        if GPU.owns(installed) and is_behind and asks:
            message = f"An upgrade from {installed} waits for approval."
            yield finding(Code.UPGRADE_PENDING, message, ref("Subscription", subscription))


def _policy_not_ready(policy: Obj) -> Finding:
    evidence = dig_text(condition(policy, "Error"), "message")
    is_paused = "state-driver" in evidence and not dig(policy, "spec", "driver", "upgradePolicy", "autoUpgrade")
    return finding(
        Code.OPERAND_NOT_READY,
        "These GPUs work, but the ClusterPolicy is not ready.",
        ref("ClusterPolicy", policy),
        evidence=evidence,
        fix=f"If its driver has changed, restart the old ones: {RESUME}" if is_paused else "",
    )
