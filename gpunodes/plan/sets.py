"""The MachineSets that an `add` wants: one for each zone, cloned from the source or carried on from a live one."""

import copy
from dataclasses import dataclass, replace

from gpunodes.core import sources
from gpunodes.core.catalogue import Catalogue
from gpunodes.core.errors import BadInput
from gpunodes.core.findings import Finding, finding
from gpunodes.core.machines import (
    GIVEN_NAME,
    OWNED,
    PROFILE,
    SOURCE,
    autoscale_range,
    autoscaler_of,
    is_ours,
    machine_spec,
    phase_of,
    provider_spec,
    replicas_of,
    zone_of,
)
from gpunodes.core.objects import Obj, annotations_of, dig, dig_map, ensure, name_of, ref
from gpunodes.core.snapshot import View
from gpunodes.core.text import count, some
from gpunodes.plan.autoscale import machine_autoscaler
from gpunodes.plan.clone import CAPACITY, clone, portable
from gpunodes.plan.compare import missing_from, same
from gpunodes.plan.naming import earlier_sets, is_same_job, name_trouble, set_name
from gpunodes.plan.options import apply_options
from gpunodes.plan.patching import apply_patch
from gpunodes.plan.profile import Profile, parse_range
from gpunodes.plan.resize import autoscaler_owned, resize, retries
from gpunodes.plan.source import choose_source, plain_workers, unsuitable
from gpunodes.plan.steps import Plan, SetPlan, Step
from gpunodes.rules.shape import require_shape


@dataclass(frozen=True)
class Request:
    profile: str  # the built-in profile at the root of `extends`, or else the machine type
    options: Profile  # the user's files and flags
    offline: bool = False
    writes: bool = False
    until: str = "workload"


@dataclass(frozen=True)
class _Slot:
    """One zone's set."""

    zone: str
    name: str
    live: Obj | None
    source: Obj | None
    sibling: Obj | None = None  # a live set of the same command, whose options a new zone keeps
    replicas: int | None = None
    autoscale: tuple[int, int] | None = None


def plan_sets(view: View, request: Request, zone: str = "") -> Plan:
    """`zone` is for a new set whose zone the user left open."""
    plan = Plan()
    for slot in _shared_out(_slots(view, request, zone), request.options):
        if slot.source and not slot.live and (why := unsuitable(slot.source)):
            better = some(map(name_of, plain_workers(view.peek(sources.MACHINE_SETS), view.catalogue)), 1)
            fix = f"Clone a plain x86 Linux worker set: --from {better.split()[0]}" if better else ""
            return Plan(findings=[finding("source-unsuitable", f"MachineSet {name_of(slot.source)} {why}.", fix=fix)])
        part = _plan_set(view, request, slot)
        plan.extend(part)
        plan.sets += part.sets
    # A set that a patch has moved is named for the zone that it is really in.
    moved = zone_of(plan.sets[0].wanted)
    if (
        not zone
        and not request.options.zones
        and not plan.sets[0].live
        and moved not in ("", zone_of(plan.sets[0].source))
    ):
        return plan_sets(view, request, moved)
    return plan


def _slots(view: View, request: Request, zone: str) -> list[_Slot]:
    options, sets = request.options, view.need(sources.MACHINE_SETS)
    by_name, zones = {name_of(one): one for one in sets}, list(dict.fromkeys(options.zones))
    earlier = earlier_sets(sets, request.profile, options)

    def again(live: Obj, zone: str) -> _Slot:
        return _Slot(zone, name_of(live), live, by_name.get(annotations_of(live).get(SOURCE, "")))

    if earlier and not zones:
        return [again(one, zone_of(one)) for one in earlier]
    if len(zones) == 1 and any(options.name == name_of(one) for one in earlier):
        return [again(by_name[options.name or ""], zones[0])]
    in_zone = {zone_of(one): one for one in reversed(earlier)}
    sibling = next((in_zone[one] for one in zones if one in in_zone), None)
    slots = []
    for wanted_zone in zones or [zone]:
        if wanted_zone in in_zone:
            slots.append(again(in_zone[wanted_zone], wanted_zone))
            continue
        inherited = by_name.get(annotations_of(sibling or next(iter(earlier), None)).get(SOURCE, ""))
        source = inherited or choose_source(sets, options.source, view.catalogue, request.offline)
        require_shape(source, f"MachineSet {name_of(source)}")
        own_zone = wanted_zone or zone_of(source)
        name = set_name(source, own_zone, options.name, several=len(zones) > 1 or bool(earlier))
        holder = by_name.get(name)
        slots.append(
            again(holder, own_zone)
            if holder and is_same_job(holder, request.profile)
            else _Slot(own_zone, name, None, source, sibling)
        )
    return slots


def _spread(total: int, parts: int) -> list[int]:
    return [total // parts + (index < total % parts) for index in range(parts)]


def _shared_out(slots: list[_Slot], options: Profile) -> list[_Slot]:
    if options.replicas is not None:
        live = [replicas_of(slot.live) for slot in slots if slot.live]
        shares = (
            live if len(live) == len(slots) and sum(live) == options.replicas else _spread(options.replicas, len(slots))
        )
        slots = [replace(slot, replicas=share) for slot, share in zip(slots, shares, strict=True)]
    if options.autoscale:
        low, high = parse_range(options.autoscale)
        if high < len(slots):
            raise BadInput(f"--autoscale: MAX is spread over the zones, so it must be at least {len(slots)}.")
        if options.replicas is not None and not low <= options.replicas <= high:
            raise BadInput(f"--replicas {options.replicas} is outside --autoscale {options.autoscale}.")
        ranges = zip(_spread(low, len(slots)), _spread(high, len(slots)), strict=True)
        slots = [replace(slot, autoscale=limits) for slot, limits in zip(slots, ranges, strict=True)]
    return slots


def with_built_in(profile: str, options: Profile, catalogue: Catalogue) -> Profile:
    built_in = catalogue.profiles.get(profile, {})
    attached = {"gpu_type": built_in["gpuType"], "gpu_count": 1} if "gpuType" in built_in else {}
    return options.over(Profile.model_construct(machine_type=built_in.get("machineType"), **attached))


def _build(view: View, request: Request, slot: _Slot, autoscaled: bool) -> tuple[Obj, list[Finding]]:
    """`autoscaled`: whether the live set is already, and so has had its taint decided."""
    options, carried = request.options, slot.live or slot.sibling
    if slot.live:
        wanted = copy.deepcopy(slot.live)
    else:
        wanted = clone(slot.sibling or slot.source or {}, slot.name)
        marks = {OWNED: slot.name, PROFILE: request.profile, SOURCE: name_of(slot.source)} | (
            {GIVEN_NAME: options.name} if options.name else {}
        )
        kept = {key: value for key, value in annotations_of(slot.sibling).items() if key.startswith("gpunodes/")}
        ensure(wanted, "metadata", "annotations").update(kept | marks)
        wanted["spec"]["replicas"] = slot.autoscale[0] if slot.autoscale else 1
    if slot.sibling:
        machine_spec(wanted)["metadata"] = copy.deepcopy(dig_map(machine_spec(slot.sibling), "metadata"))
    if not carried:  # on a rerun it would undo an earlier --machine-type or --gpu-count
        options = with_built_in(request.profile, options, view.catalogue)
    if options.autoscale and options.dedicated is None and not autoscaled:
        options = options.model_copy(update={"dedicated": True})  # or ordinary pods would start GPU nodes
    if slot.zone:
        provider_spec(wanted)["zone"] = slot.zone
    found = apply_options(wanted, options, view.catalogue)
    if slot.replicas is not None and not (autoscaled and slot.autoscale):
        wanted["spec"]["replicas"] = slot.replicas
    apply_patch(wanted, options.patch, carried)
    return wanted, found


def _plan_set(view: View, request: Request, slot: _Slot) -> Plan:
    autoscalers = view.peek(sources.MACHINE_AUTOSCALERS)
    live, autoscaler = slot.live, autoscaler_of(slot.name, autoscalers)
    current_range = autoscale_range(live, autoscalers) if live else None
    wanted, found = _build(view, request, slot, autoscaled=bool(current_range))
    plan = Plan(findings=found)
    if live:
        new_vms = _change(view, request, plan, live, wanted)
        if current_range and replicas_of(wanted) != replicas_of(live):
            plan.findings.append(autoscaler_owned(live, current_range))
    else:
        new_vms = replicas_of(wanted)
        plan.findings += filter(None, [name_trouble(slot.name, view.peek(sources.MACHINE_SETS), request.profile)])
        plan.steps.append(Step("create", sources.MACHINE_SET, wanted, slot.source))
    limits = slot.autoscale or current_range
    if slot.autoscale:
        scaler = machine_autoscaler(slot.name, slot.autoscale, autoscaler)
        if scaler != autoscaler:
            plan.steps.append(
                Step("change" if autoscaler else "create", sources.MACHINE_AUTOSCALER, scaler, autoscaler)
            )
        if autoscaler and scaler != autoscaler and not is_ours(autoscaler):
            plan.findings.append(autoscaler_owned(autoscaler, current_range or slot.autoscale))
        plan.extend(_into_range(wanted, slot.autoscale, live))
        new_vms += max(slot.autoscale[0] - replicas_of(wanted), 0)
    exports = [_export(view, request, slot, wanted, bool(limits))]
    if limits and (slot.autoscale or is_ours(autoscaler)):
        exports.append(machine_autoscaler(slot.name, limits))
    hardware = view.catalogue.hardware(provider_spec(wanted))
    plan.sets = [SetPlan(wanted, live, slot.source, hardware, new_vms, limits, tuple(exports))]
    return plan


def _into_range(wanted: Obj, limits: tuple[int, int], live: Obj | None) -> Plan:
    if live and not limits[0] <= replicas_of(wanted) <= limits[1]:
        return Plan(
            notes=[
                f"{name_of(wanted)} has {count(replicas_of(wanted), 'replica')}; "
                "the autoscaler moves it into its new range as pods come and go."
            ]
        )
    return Plan()


def _change(view: View, request: Request, plan: Plan, live: Obj, wanted: Obj) -> int:
    """Adds the steps from the live set to the wanted one. Returns how many VMs they start."""
    subject = ref("MachineSet", live)
    if not same(
        {"spec": {"template": dig(live, "spec", "template")}}, {"spec": {"template": dig(wanted, "spec", "template")}}
    ):
        if not request.options.update:
            message = f"This changes the template of the existing set {name_of(live)}."
            plan.findings.append(
                finding("update-needed", message, subject, severity="error" if request.writes else "warning")
            )
        if any(provider_spec(live).get(key) != provider_spec(wanted).get(key) for key in ("machineType", "gpus")):
            wanted["metadata"]["annotations"] = {
                key: value for key, value in annotations_of(wanted).items() if not CAPACITY.match(key)
            }
    shrinking, staying = resize(view, live, wanted)
    plan.extend(shrinking)
    if not same(live, wanted):
        plan.steps.append(Step("change", sources.MACHINE_SET, wanted, live))
    again = retries(staying)
    plan.steps += again
    outdated = [name_of(one) for one in staying if phase_of(one) != "Failed" and _differs(one, wanted)]
    if outdated:
        plan.findings.append(
            finding("machines-outdated", f"Running Machines differ from the template: {some(outdated)}.", subject)
        )
    return max(replicas_of(wanted) - replicas_of(live), 0) + len(again)


def _differs(machine: Obj, machine_set: Obj) -> bool:
    template, actual = copy.deepcopy(machine_spec(machine_set)), machine_spec(machine)
    for disk in provider_spec({"spec": template}).get("disks") or []:
        disk.pop("image", None)  # OpenShift updates the boot image in place
    dropped = any(
        provider_spec(machine).get(key) and not provider_spec(machine_set).get(key)
        for key in ("preemptible", "provisioningModel", "gpus")
    )
    return (
        dropped
        or any(missing_from(actual, template))
        or len(actual.get("taints") or []) != len(template.get("taints") or [])
    )


def _export(view: View, request: Request, slot: _Slot, wanted: Obj, autoscaled: bool) -> Obj:
    """The same text whether or not the set exists yet: the server's additions to a live one are left out."""
    result = portable(wanted) if slot.live else copy.deepcopy(wanted)
    if slot.live and slot.source and not unsuitable(slot.source):
        try:
            fresh, _ = _build(
                view, request, replace(slot, live=None, sibling=None, replicas=replicas_of(wanted)), autoscaled=False
            )
        except BadInput:  # the source has changed since, and the patch no longer fits it
            fresh = result
        result = fresh if same(fresh, result) else result
    if autoscaled:
        result["spec"].pop("replicas", None)
    return result
