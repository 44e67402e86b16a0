"""The whole plan of `add` and `diff`, and the checks that `scale` shares with them."""

from gpunodes.core import sources
from gpunodes.core.findings import finding
from gpunodes.core.machines import SOURCE, autoscale_range, expiry_of, is_ours, node_taints, provider_spec, zone_of
from gpunodes.core.objects import Obj, annotations_of, dig_text, name_of
from gpunodes.core.snapshot import View
from gpunodes.health.installs import release_of
from gpunodes.health.operands import operand_namespace
from gpunodes.health.report import Scope
from gpunodes.plan.autoscale import machine_autoscaler, plan_cluster_autoscaler
from gpunodes.plan.clone import portable
from gpunodes.plan.naming import zone_suffix
from gpunodes.plan.operators import expect_stack, plan_operators
from gpunodes.plan.preflight import Cloud, CloudQuery, cloud_query, preflight
from gpunodes.plan.profile import Profile, toleration_note
from gpunodes.plan.request import Request
from gpunodes.plan.sets import plan_sets
from gpunodes.plan.sharing import judge_mig, mig_of
from gpunodes.plan.source import require_machine_api_on_gcp
from gpunodes.plan.steps import Plan, SetPlan, Step
from gpunodes.rules.stack import driver_fit
from gpunodes.rules.template import judge

PLAN_SOURCES = (sources.MACHINE_SETS, sources.MACHINES, sources.MACHINE_AUTOSCALERS, sources.INFRASTRUCTURES)


def plan_add(view: View, request: Request, cloud: Cloud | None = None, zone: str = "") -> Plan:
    """Run first without `cloud` to learn what to ask Google. `zone` overrides the choice after a stock-out."""
    options = request.options
    if not request.offline:
        view.expect(*PLAN_SOURCES)
        expect_stack(view)
        if view.missing:
            return Plan()
        require_machine_api_on_gcp(view)
    plan = plan_sets(view, request, zone)
    if cloud and plan.sets:
        plan = _placed(view, request, plan, cloud)
    if not plan.sets:
        return plan
    for one in plan.sets:
        plan.findings += judge_mig(options.mig or _kept_mig(one), one.hardware)
    if request.offline:
        for one in plan.sets:
            plan.findings += judge(one.wanted, view.catalogue, (), view.now.date())
            plan.findings += driver_fit(provider_spec(one.wanted), one.hardware, {}, None)
    else:
        check_sets(view, plan, options, cloud, request.until)
        if options.autoscale:
            plan.extend(plan_cluster_autoscaler(view, plan.sets))
    if taints := [one for one in node_taints(plan.sets[0].wanted) if one.get("effect") != "PreferNoSchedule"]:
        plan.notes.append(toleration_note(taints))
    if options.ttl:
        expiry = expiry_of(plan.sets[0].wanted)
        when = f"at {expiry:%Y-%m-%d %H:%M} UTC" if expiry else f"{options.ttl} after its creation"
        plan.notes.append(f"The set expires {when}. Nothing happens then until someone runs: gpunodes remove --expired")
    return plan


def _kept_mig(one: SetPlan) -> str:
    """A MIG layout that the set keeps while its GPU changes."""
    changes = one.live and provider_spec(one.live).get("machineType") != provider_spec(one.wanted).get("machineType")
    return mig_of(one.wanted) if changes else ""


def check_sets(view: View, plan: Plan, options: Profile, cloud: Cloud | None, until: str = "workload") -> None:
    """Adds to the plan the operators' steps, and all that is knowable against its sets."""
    for one in plan.sets:
        if "machineType" in provider_spec(one.wanted):
            found = judge(one.wanted, view.catalogue, release_of(view), view.now.date())
            # Turning a set down, or only waiting for it, is never refused over what it is.
            starts_nothing = one.live and not one.new_vms and provider_spec(one.live) == provider_spec(one.wanted)
            plan.findings += [trouble.as_warning() if starts_nothing else trouble for trouble in found]
    operators = plan_operators(view, [one.wanted for one in plan.sets], options, until)
    # The VMs take longest, so they go first; but not ahead of a toleration that they depend on.
    changes = [step for step in operators.steps if step.action == "change"]
    operators.steps = [step for step in operators.steps if step.action != "change"]
    plan.steps = changes + plan.steps
    plan.extend(operators)
    if cloud:
        plan.findings += preflight(plan.sets, cloud, options.require_cloud_checks)


def require_sight(view: View, until: str) -> None:
    """No VM is started whose progress this user could not then follow."""
    view.need(sources.MACHINES)
    view.need(sources.named(sources.NODE, "any"))
    if Scope(until=until).covers("driver"):
        view.need(sources.named(sources.POD, "any", operand_namespace(view)))


def question_for_google(view: View, plan: Plan) -> CloudQuery | None:
    """None if the plan starts no VM, now or by autoscaling."""
    changed = any(step.kind in (sources.MACHINE_SET, sources.MACHINE_AUTOSCALER) for step in plan.steps)
    specs = [provider_spec(one.wanted) for one in plan.sets if one.new_vms or (changed and not _only_shrinks(one))]
    if not specs or "machineType" not in specs[0]:
        return None
    return cloud_query(specs, gcp_setting(view, "projectID"))


def _only_shrinks(one: SetPlan) -> bool:
    return bool(one.live) and not one.autoscale and provider_spec(one.live) == provider_spec(one.wanted)


def gcp_setting(view: View, key: str) -> str:
    return dig_text(next(iter(view.peek(sources.INFRASTRUCTURES)), None), "status", "platformStatus", "gcp", key)


def _placed(view: View, request: Request, plan: Plan, cloud: Cloud) -> Plan:
    """The plan in a zone that offers the GPU, if the zone is ours to choose."""
    options, first = request.options, plan.sets[0]
    spec = provider_spec(first.wanted)
    named = options.zones or any(operation.path.endswith(("/zone", "/value")) for operation in options.patch)
    if named or first.live or not options.zone_fallback:
        return plan
    sets = view.peek(sources.MACHINE_SETS)
    in_use = set(map(zone_of, sets))
    # Zones with longer suffixes are special ones, which a project has to opt in to.
    others = [zone for zone in cloud.zones_for(spec) or [] if zone != spec.get("zone") and len(zone_suffix(zone)) == 2]
    others.sort(key=lambda zone: zone not in in_use)
    if cloud.lacks(spec) and others:
        plan = plan_sets(view, request, others.pop(0))
        message = (
            f"{spec.get('zone')} does not offer this GPU, so the set goes in {zone_of(plan.sets[0].wanted)}. "
            "Zonal volumes do not follow it there."
        )
        plan.findings.append(
            finding("zone-changed", message, fix="Stay put with --no-zone-fallback, or choose with --zone.")
        )
    if request.waits and plan.sets[0].new_vms and cloud.zones_for(spec):
        plan.fallback_zones = others
        then = f" and these zones are tried: {', '.join(others)}. Zonal volumes do not follow" if others else ""
        plan.notes.append(
            f"If Google is out of stock, the empty set is removed{then}. --no-zone-fallback turns this off."
        )
    return plan


def own_sets(view: View, name: str | None) -> Plan:
    """For a bare `diff`: each set that gpunodes made, beside its source. The steps are history, not work to do."""
    view.expect(*PLAN_SOURCES)
    sets: dict[str, Obj] = {name_of(one): one for one in view.need(sources.MACHINE_SETS)}
    plan = Plan()
    for live in sorted((one for one in sets.values() if is_ours(one) and name in (None, name_of(one))), key=name_of):
        source, export = sets.get(annotations_of(live).get(SOURCE, "")), portable(live)
        limits = autoscale_range(live, view.peek(sources.MACHINE_AUTOSCALERS))
        plan.steps.append(Step("create", sources.MACHINE_SET, portable(live), source and portable(source)))
        if limits:
            export["spec"].pop("replicas", None)
        exports = (export, machine_autoscaler(name_of(live), limits)) if limits else (export,)
        plan.sets.append(SetPlan(live, live, source, view.catalogue.hardware(provider_spec(live)), 0, limits, exports))
    return plan
