"""MIG and time-slicing. Node labels choose them, so they apply to the set's nodes alone."""

import copy
import re
from collections.abc import Iterator

import yaml

from gpunodes.cluster.gpus import MIG_LABEL, PLUGIN_CONFIG_LABEL, TIME_SLICE_PREFIX, time_slices
from gpunodes.cluster.installs import GPU, find_install
from gpunodes.cluster.machines import MachineSet
from gpunodes.core import queries
from gpunodes.core.catalogue import Hardware
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, dig, dig_list, dig_text, ensure
from gpunodes.core.snapshot import View
from gpunodes.plan.steps import Step, new_object

_CONFIG_MAP = "gpunodes-device-plugin"


def mig_of(machine_set: MachineSet) -> str:
    """The MIG profile of the set's nodes, such as 1g.5gb; "" for none."""
    return machine_set.node_labels.get(MIG_LABEL, "").removeprefix("all-").replace("disabled", "")


def slices_of(machine_set: MachineSet) -> int:
    """Into how many time-slices the set's nodes cut each GPU; 0 for none."""
    return time_slices(machine_set.node_labels.get(PLUGIN_CONFIG_LABEL, "")) or 0


def is_shared(machine_set: MachineSet) -> bool:
    """Whether the set's nodes use MIG or time-slicing."""
    return bool(mig_of(machine_set) or slices_of(machine_set))


def devices_of(machine_set: MachineSet, hardware: Hardware) -> int:
    """How many GPUs each node offers to pods, counting MIG slices and time-slices."""
    mig_slices = hardware.gpu.mig.get(mig_of(machine_set), 1) if hardware.gpu else 1
    return hardware.gpu_count * mig_slices * (slices_of(machine_set) or 1)


def is_mixed_mig(view: View, machine_set: MachineSet) -> bool:
    """Whether the set's nodes offer nvidia.com/mig-* resources, and so no nvidia.com/gpu."""
    return bool(mig_of(machine_set)) and dig(find_install(view, GPU).instance, "spec", "mig", "strategy") == "mixed"


def judge_mig(asked: str | None, hardware: Hardware) -> Iterator[Finding]:
    """Refuses a MIG profile that the GPU does not have."""
    gpu = hardware.gpu
    if not asked or not gpu or asked.removeprefix("all-") in (*gpu.mig, "disabled"):
        return
    if gpu.mig:
        yield finding(
            Code.SHARING_UNSUPPORTED,
            f"The {gpu.title} has no MIG profile {asked}.",
            fix=f"Use --mig with one of: {', '.join(gpu.mig)}",
        )
    else:
        yield finding(
            Code.SHARING_UNSUPPORTED,
            f"The {gpu.model} does not support MIG.",
            fix="Use --mig disabled, or share it with --time-slice N.",
        )


def enable_sharing(policy: Obj, sets: list[MachineSet]) -> None:
    """Changes the ClusterPolicy in place to what the sets' sharing cannot do without."""
    if any(map(mig_of, sets)):
        if dig(policy, "spec", "mig", "strategy") == "none":
            policy["spec"]["mig"]["strategy"] = "single"
        if dig(policy, "spec", "migManager", "enabled") is False:
            policy["spec"]["migManager"]["enabled"] = True
    if any(map(slices_of, sets)) and not dig_text(policy, "spec", "devicePlugin", "config", "name"):
        # With no default named, a node without the label gets an empty config.
        ensure(policy, "spec", "devicePlugin", "config")["name"] = _CONFIG_MAP


def allow_mig_reboot(policy: Obj, sets: list[MachineSet]) -> None:
    """Lets the MIG manager reboot nodes, in place: a cloud VM cannot reset its GPU to turn MIG mode on."""
    env = dig_list(policy, "spec", "migManager", "env")
    if any(map(mig_of, sets)) and not any(variable.get("name") == "WITH_REBOOT" for variable in env):
        ensure(policy, "spec", "migManager")["env"] = [*env, {"name": "WITH_REBOOT", "value": "true"}]


def config_map(view: View, policy: Obj, namespace: str, sets: list[MachineSet]) -> Step | None:
    """The device plugin's ConfigMap as the sets need it, which may be as it is. None without time-slicing."""
    counts = sorted(set(map(slices_of, sets)) - {0})
    if not counts:
        return None
    name = dig_text(policy, "spec", "devicePlugin", "config", "name") or _CONFIG_MAP
    live = next(iter(view.need(queries.named(queries.CONFIG_MAP, name, namespace))), None)
    # Some of the plugin's fallbacks apply a lone entry to every node, so a neutral default stands beside ours.
    wanted = copy.deepcopy(live) or new_object(queries.CONFIG_MAP, name, namespace, data={"default": "version: v1\n"})
    entries = ensure(wanted, "data")
    for slices in counts:
        key = f"{TIME_SLICE_PREFIX}{slices}"
        # An earlier pool may have written the entry for another resource. One that an admin has edited stays.
        listed = set(re.findall(r"name: (\S+)", entries.get(key, "")))
        if key not in entries or entries[key] == _time_slicing_config(listed, slices):
            entries[key] = _time_slicing_config(listed | _sliced_resources(policy, sets, slices), slices)
    return Step("change" if live else "create", queries.CONFIG_MAP, wanted, live)


def _sliced_resources(policy: Obj, sets: list[MachineSet], slices: int) -> set[str]:
    """What pods ask for on those of the sets that have this many time-slices."""
    # Under the mixed strategy each MIG profile is a resource of its own.
    mixed = dig(policy, "spec", "mig", "strategy") == "mixed"
    names = set()
    for machine_set in sets:
        if slices_of(machine_set) == slices:
            mig = mig_of(machine_set) if mixed else ""
            names.add(f"nvidia.com/mig-{mig}" if mig else "nvidia.com/gpu")
    return names


def _time_slicing_config(names: set[str], slices: int) -> str:
    """The device plugin's config file that cuts these resources into so many time-slices."""
    resources = [{"name": name, "replicas": slices} for name in sorted(names)]
    return yaml.safe_dump({"version": "v1", "sharing": {"timeSlicing": {"resources": resources}}}, sort_keys=False)
