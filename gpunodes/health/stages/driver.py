"""The driver and the container toolkit."""

from dataclasses import replace

from gpunodes.cluster.drivers import driver_settings, is_stock_driver, serving_driver
from gpunodes.cluster.features import OS_BUILD_LABEL
from gpunodes.cluster.installs import cluster_policy
from gpunodes.cluster.operands import DRIVER, TOOLKIT, VALIDATOR, is_expected, pod_of, ready_since
from gpunodes.cluster.pods import held_at
from gpunodes.cluster.targets import Target
from gpunodes.cluster.upgrades import FOR_ROLLOUT, HELD
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, annotations_of, changed, dig, dig_list, dig_text, labels_of, ref
from gpunodes.core.remedies import FinishRollout, Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.health import timeouts
from gpunodes.health.operators.operands import operand_trouble
from gpunodes.health.operators.upgrade import upgrade_trouble
from gpunodes.health.pods.diagnosis import diagnose
from gpunodes.health.report import Scope
from gpunodes.health.stages.nfd import stale_labels

_BEFORE_THE_PLUGIN = ("driver-validation", "toolkit-validation")
_BEYOND_DOUBT = (Code.DRIVER_SECURE_BOOT, Code.GPU_FAILED)


def pod(view: View, target: Target, scope: Scope) -> Finding | None:
    """The driver's pod is Ready. An upgrade under way explains a slow one, but not one that fails."""
    trouble = _pod_trouble(view, target, scope)
    if trouble and not trouble.is_only_slow:
        return _if_held(target, trouble)
    return upgrade_trouble(view, target) or trouble


def _if_held(target: Target, trouble: Finding) -> Finding:
    """The cure for a failing driver may be written already, by a run that was stopped before it reached this node."""
    is_waiting_its_turn = annotations_of(target.node).get(HELD) == FOR_ROLLOUT
    if not is_waiting_its_turn or not trouble.is_error or trouble.stage is not Stage.DRIVER or trouble.remedy.changes:
        return trouble
    return replace(trouble, remedy=Remedy.of(FinishRollout(), lead="A driver change has yet to reach the node:"))


def upgrade(view: View, target: Target, scope: Scope) -> Finding | None:
    """The operator has not taken the node out of service for a driver upgrade."""
    return upgrade_trouble(view, target)


def on_host(view: View, target: Target, scope: Scope) -> Finding | None:
    """Where the operator runs no driver, its validator waits in silence for one on the host."""
    if is_expected(view, DRIVER, target):
        return None
    # The toolkit makes the same check, and the validator cannot start before the toolkit has finished.
    toolkit_pod = pod_of(view, TOOLKIT, target) if is_expected(view, TOOLKIT, target) else None
    checker = toolkit_pod or pod_of(view, VALIDATOR, target)
    if not checker or held_at(checker) != "driver-validation":
        return None
    since = max(changed(target.node), changed(checker))
    trouble = diagnose(view, checker, Stage.DRIVER, "the check of the host's driver", changed(target.node))
    if not trouble.is_only_slow:
        return trouble
    fix = "The operator is told not to install one: install it on the node, or set the ClusterPolicy's driver.enabled."
    return timeouts.starting(
        view,
        Stage.DRIVER,
        "a driver on the host",
        since,
        timeouts.LABELS,
        target.ref,
        evidence=trouble.evidence,
        fix=fix,
    )


def toolkit(view: View, target: Target, scope: Scope) -> Finding | None:
    """The container toolkit's pod is Ready."""
    return operand_trouble(view, TOOLKIT, target, scope, ready_since(view, target, DRIVER))


def validation(view: View, target: Target, scope: Scope) -> Finding | None:
    """The validator's first two checks have passed. The device plugin waits for them, so they belong to this stage."""
    validator = pod_of(view, VALIDATOR, target)
    if not validator or held_at(validator) not in _BEFORE_THE_PLUGIN:
        return None
    since = ready_since(view, target, DRIVER, TOOLKIT)
    return diagnose(view, validator, Stage.DRIVER, f"the validator's {held_at(validator)}", since)


def _pod_trouble(view: View, target: Target, scope: Scope) -> Finding | None:
    """Why the pod is not Ready, by a cause outside the pod if there is one."""
    trouble = operand_trouble(view, DRIVER, target, scope, changed(target.node))
    if not trouble or trouble.stage is not Stage.DRIVER:
        return trouble
    if trouble.code not in _BEYOND_DOUBT and (stale := stale_labels(view, target, harmful=trouble.is_error)):
        return stale
    driver_pod = pod_of(view, DRIVER, target)
    may_lack_toolkit = trouble.code not in (Code.IMAGE_PULL, Code.GPU_FAILED)
    if driver_pod and may_lack_toolkit and (no_tag := _toolkit_tag_missing(view, target, driver_pod)):
        return no_tag
    if trouble.code is Code.DRIVER_LOAD_FAILED and target.machine.vm.secure_boot:
        message = "The kernel does not load the driver, and the Machine has Secure Boot on."
        return finding(Code.DRIVER_SECURE_BOOT, message, *trouble.objects, evidence=trouble.evidence)
    return trouble


def _toolkit_tags(view: View) -> list[str]:
    streams = view.peek(queries.TOOLKIT_STREAM)
    return [dig_text(tag, "name") for stream in streams for tag in dig_list(stream, "spec", "tags")]


def _toolkit_tag_missing(view: View, target: Target, pod: Obj) -> Finding | None:
    """Whether the Driver Toolkit, in which the stock driver is built, has no image for the node's OS."""
    build, policy = target.labels.get(OS_BUILD_LABEL, ""), cluster_policy(view)
    opted_out = dig(policy, "spec", "operator", "use_ocp_driver_toolkit") is False
    if not build or opted_out or not is_stock_driver(driver_settings(serving_driver(view, target.labels))):
        return None
    tags = _toolkit_tags(view)
    operator_says_so = labels_of(pod).get("openshift.driver-toolkit.rhcos-image-missing") == "true"
    if build in tags or not (tags or operator_says_so):
        return None
    message = f"The driver-toolkit ImageStream has no tag for the node's OS build, {build}."
    return finding(Code.DRIVER_TOOLKIT_MISSING, message, ref("pod", pod), evidence=f"tags: {', '.join(tags) or 'none'}")
