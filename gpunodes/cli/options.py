"""Options that several commands share, declared once."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from gpunodes.cli import completion
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import Obj
from gpunodes.core.text import command, one_line, parse_duration

if TYPE_CHECKING:
    from gpunodes.adapters.connection import Connection

_StageName = Literal["cloud", "machine", "node", "nfd", "operator", "driver", "device-plugin", "validator", "workload"]
Until = Annotated[
    _StageName,
    typer.Option(
        metavar="STAGE",
        show_choices=False,
        help="Go no further than machine, node, nfd, operator, driver, device-plugin or validator.",
        show_default=False,
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before changing the cluster.")]
FullPlan = Annotated[bool, typer.Option("--full-plan", help="Show every object of the plan in full, as diff does.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once everything is written.")]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="How long to wait, such as 90s or 4h.")]
Force = Annotated[bool, typer.Option("--force", help="Also evict pods that use GPUs or that nothing would recreate.")]
WaitForJobs = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Cordon busy nodes and wait this long for their jobs to end.")
]
Kubeconfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="Use this kubeconfig, not $KUBECONFIG or ~/.kube/config.")
]
KubeContext = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="Use this context of the kubeconfig.")
]


@dataclass(frozen=True)
class ClusterFlags:
    """The options that choose the cluster."""

    kubeconfig: str | None
    context: str | None

    def connect(self) -> "Connection":
        """Finds the login. The client libraries are loaded only now."""
        from gpunodes.adapters.connection import Connection

        return Connection(self.kubeconfig, self.context)

    def suggest(self, *words: object) -> str:
        """A command of gpunodes or oc to print, made to act on the same cluster."""
        return command(*words, *self.flags)

    def next_step(self, purpose: str, *arguments: object) -> str:
        """The line with which a command that has succeeded ends."""
        return f"Next, {purpose}: {self.suggest('gpunodes', *arguments)}"

    @property
    def flags(self) -> list[str]:
        """For suggested commands, so that they act on the same cluster."""
        return [f"--{name}={value}" for name, value in vars(self).items() if value]


def seconds(timeout: str, flag: str = "--timeout") -> float:
    """The value of a duration option."""
    try:
        return parse_duration(timeout)
    except ValueError as error:
        raise BadInput(f"{flag}: {error}.") from None


def kind_in(text: str) -> str:
    """The kind in KIND/NAME, however oc spells it: machineset for machinesets.machine.openshift.io/NAME. Or ""."""
    prefix = text.rpartition("/")[0]
    return prefix.partition(".")[0].partition("/")[0].lower().removesuffix("s")


def bare_name(text: str, kinds: tuple[str, ...] = ("machineset",)) -> str:
    """An object's name, from that or from what `oc get -o name` prints. An unset shell variable is no name."""
    prefix, _, name = text.rpartition("/")
    is_right_kind = not prefix or kind_in(text) in kinds
    if not is_right_kind or not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        raise BadInput(f"{one_line(text, 80)!r} is not the name of a {kinds[0]}.")
    return name


def pool_or_set(text: str) -> str:
    """NAME, pool/NAME or machineset/NAME, which `cluster.pools.select` resolves."""
    name = bare_name(text, ("pool", "machineset"))
    if "/" not in text:
        return name
    return f"pool/{name}" if kind_in(text) == "pool" else f"machineset/{name}"


class _Flag(NamedTuple):
    """An option that sets a field of the profile."""

    name: str
    option: str
    kind: Any
    metavar: str | None
    help_text: str

    def parameter(self) -> inspect.Parameter:
        """The option, in the form that typer reads from a signature."""
        complete = completion.any_set if self.name == "source" else None
        option = typer.Option(
            self.option, metavar=self.metavar, help=self.help_text, show_default=False, autocompletion=complete
        )
        annotation: Any = Annotated[self.kind | None, option]
        return inspect.Parameter(self.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_Many = list[str]
# Each is named as its field of Profile, which checks the values. None means "not given".
# fmt: off
_FLAGS = [
    _Flag("source", "--from", str, "NAME", "The MachineSet to clone. Default: a plain worker set."),
    _Flag("name", "--name", str, "NAME", "The pool's name. Default: the source's, with gpu in place of its zone."),
    _Flag("replicas", "--replicas", int, "N", "How many nodes, over all zones. Default: 1 for each new zone."),
    _Flag("zones", "--zone", _Many, "ZONE",
          "One set in each; repeatable. Default: the source's zone, or another that has the GPU."),
    _Flag("no_zone_fallback", "--no-zone-fallback", bool, None,
          "Stay in the source's zone even if it lacks the GPU or is out of stock."),
    _Flag("alternatives", "--or", _Many, "PROFILE[:spot]",
          "What to take when the choices before it have no stock or quota; repeatable. "
          "Also :preemptible and :on-demand; none drops the pool's choices."),
    _Flag("wait_for_stock", "--wait-for-stock", str, "DURATION", "Keep trying this long until the pool is full."),
    _Flag("max_price", "--max-price", str, "DOLLARS", "The most that the pool may cost in an hour, or none."),
    _Flag("all_or_nothing", "--all-or-nothing/--no-all-or-nothing", bool, None,
          "All nodes of one choice in one zone, as training needs. A part is given back."),
    _Flag("machine_type", "--machine-type", str, "TYPE", "Override the profile's machine type."),
    _Flag("gpu_type", "--gpu-type", str, "TYPE", "For N1: the GPU to attach, such as nvidia-tesla-v100."),
    _Flag("gpu_count", "--gpu-count", int, "N", "For N1: GPUs in each node."),
    _Flag("spot", "--spot", bool, None, "Use Spot VMs (OpenShift 4.21 and later)."),
    _Flag("preemptible", "--preemptible", bool, None, "Use preemptible VMs, which last at most 24 hours."),
    _Flag("on_demand", "--on-demand", bool, None, "Use standard VMs even if the profile or the source does not."),
    _Flag("restart_policy", "--restart-policy", str, "Always|Never",
          "Whether Google restarts a VM that it has stopped."),
    _Flag("labels", "--label", _Many, "K=V", "A node label; repeatable or comma-separated. K- drops one."),
    _Flag("taints", "--taint", _Many, "K=V:Effect", "A node taint; repeatable or comma-separated. K- drops one."),
    _Flag("dedicated", "--dedicated/--no-dedicated", bool, None,
          "Taint the nodes nvidia.com/gpu:NoSchedule, or not at all. "
          "Default: PreferNoSchedule, but NoSchedule with --autoscale, or for slices beside whole GPUs."),
    _Flag("gcp_labels", "--gcp-label", _Many, "K=V", "A label for the VMs in Google Cloud; repeatable."),
    _Flag("gcp_metadata", "--gcp-metadata", _Many, "K=V", "Instance metadata; repeatable."),
    _Flag("disk_type", "--disk-type", str, "TYPE", "The boot disk's type, such as pd-balanced."),
    _Flag("disk_size", "--disk-size", int, "GB", "The boot disk's size."),
    _Flag("kms_key", "--kms-key", str, "KEY", "Encrypt the disks with projects/P/locations/L/keyRings/R/cryptoKeys/K."),
    _Flag("kms_service_account", "--kms-service-account", str, "EMAIL",
          "The account that uses the key. Default: Compute Engine's agent."),
    _Flag("secure_boot", "--secure-boot/--no-secure-boot", bool, None,
          "Shielded VM: Secure Boot, which needs a signed driver."),
    _Flag("vtpm", "--vtpm/--no-vtpm", bool, None, "Shielded VM: the virtual TPM."),
    _Flag("integrity_monitoring", "--integrity-monitoring/--no-integrity-monitoring", bool, None,
          "Shielded VM: integrity monitoring."),
    _Flag("confidential", "--confidential/--no-confidential", bool, None,
          "Confidential VM. No OpenShift release admits it with a GPU yet."),
    _Flag("autoscale", "--autoscale", str, "MIN:MAX", "Let the cluster autoscaler size the set, from zero too."),
    _Flag("mig", "--mig", str, "PROFILE", "Split each GPU into MIG slices, such as 1g.5gb."),
    _Flag("time_slice", "--time-slice", int, "N", "Let N pods take turns on each GPU."),
    _Flag("ttl", "--ttl", str, "DURATION", "Have the cluster delete the pool after this long, even if jobs run."),
    _Flag("no_ttl", "--no-ttl", bool, None, "Keep a pool that was to expire."),
    _Flag("hardware_profile", "--hardware-profile/--no-hardware-profile", bool, None,
          "Offer the pool in OpenShift AI, as a HardwareProfile."),
    _Flag("kueue", "--kueue", str, "CLUSTERQUEUE", "Give this Kueue queue the pool's GPUs, as a flavor with a quota."),
    _Flag("no_kueue", "--no-kueue", bool, None, "Take the pool out of its queue."),
    _Flag("update", "--update", bool, None, "Allow a change to an existing set's template."),
    _Flag("no_install", "--no-install", bool, None, "Leave the operators out of the plan."),
    _Flag("update_operators", "--update-operators", bool, None,
          "Allow adding what the nodes need, such as a toleration, to an existing install."),
    _Flag("channel", "--channel", str, "NAME", "The GPU Operator's channel. Default: the catalog's."),
    _Flag("catalog", "--catalog", str, "NAME", "The CatalogSource to install from, where several offer an operator."),
    _Flag("approval", "--approval", str, "Manual|Automatic",
          "How the GPU Operator's upgrades are approved. Default: Manual."),
    _Flag("driver_version", "--driver-version", str, "VERSION", "Pin the driver, such as 580.173.02."),
    _Flag("driver_image", "--driver-image", str, "IMAGE", "A signed or precompiled driver, as Secure Boot needs."),
    _Flag("skip_checks", "--skip-check", _Many, "CODE", "Overrule one check, by the code in its message; repeatable."),
    _Flag("require_cloud_checks", "--require-cloud-checks", bool, None,
          "Refuse if a zone or a quota could not be checked."),
]
# fmt: on


def with_flags(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the named plan options, or all of them. It gets those that were given as its `flags`."""
    chosen = [flag for flag in _FLAGS if not names or flag.name in names]

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def gather(**arguments: Any) -> None:
            given: Obj = {}
            for flag in chosen:
                value = arguments.pop(flag.name)
                if value is not None and value != []:
                    _refuse_blank(flag, value)
                    given[flag.name] = value
            function(flags=given, **arguments)

        replace_parameter(gather, "flags", [flag.parameter() for flag in chosen])
        return gather

    return decorate


def _refuse_blank(flag: _Flag, value: object) -> None:
    values = value if isinstance(value, list) else [value]
    if any(isinstance(text, str) and not text.strip() for text in values):
        raise BadInput(f"{flag.option} is empty. Is a shell variable not set?")


def keyword_parameters(function: Callable[..., None]) -> list[inspect.Parameter]:
    """The function's parameters, made keyword-only so that they can stand in any order."""
    parameters = inspect.signature(function).parameters.values()
    return [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]


def replace_parameter(function: Callable[..., None], name: str, others: list[inspect.Parameter]) -> None:
    """Puts `others` in the place of one parameter of the signature, from which typer reads a command's options."""
    parameters: list[inspect.Parameter] = []
    for parameter in keyword_parameters(function):
        parameters += others if parameter.name == name else [parameter]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
