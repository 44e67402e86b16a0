"""The whole plan of `add` and `diff`, and the checks that `scale` shares with them."""

from gpunodes.cluster.driver_images import driver_of
from gpunodes.cluster.gitops import gitops_owner
from gpunodes.cluster.installs import release_of
from gpunodes.cluster.machines import autoscale_range, need_machine_sets, need_machines
from gpunodes.cluster.marks import SOURCE, UNTIL, is_ours
from gpunodes.cluster.operands import operand_namespace
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, annotations_of, dig_text, first, name_of
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage, State
from gpunodes.health.report import Scope
from gpunodes.plan.expiry.deadline import plan_expiry
from gpunodes.plan.marking import pool_holding, team_marks
from gpunodes.plan.operators.sharing import judge_mig, mig_of
from gpunodes.plan.operators.stack import MISSING_OPERATOR, expect_stack, plan_operators
from gpunodes.plan.pools.choices import is_first_choice
from gpunodes.plan.pools.offers import search_notes
from gpunodes.plan.pools.orders import open_search
from gpunodes.plan.pools.priorities import expanders, plan_priorities
from gpunodes.plan.profile import Profile
from gpunodes.plan.request import Request
from gpunodes.plan.sets.autoscale import judge_autoscaling, machine_autoscaler, plan_cluster_autoscaler
from gpunodes.plan.sets.clone import portable
from gpunodes.plan.sets.cloud import Cloud, CloudQuery, cloud_query
from gpunodes.plan.sets.preflight import preflight
from gpunodes.plan.sets.source import require_machine_api_on_gcp
from gpunodes.plan.sets.storage import STORAGE_CLASSES, judge_storage
from gpunodes.plan.sets.tainting import taint_notes
from gpunodes.plan.sets.wanted import plan_sets
from gpunodes.plan.steps import Plan, SetPlan, Step
from gpunodes.plan.teams.export import export_for_teams
from gpunodes.plan.teams.following import plan_teams
from gpunodes.rules.stack import broken_release, driver_fit
from gpunodes.rules.template import judge

PLAN_QUERIES = (queries.MACHINE_SETS, queries.MACHINES, queries.MACHINE_AUTOSCALERS, queries.INFRASTRUCTURES)


def plan_add(view: View, request: Request, cloud: Cloud | None = None) -> Plan:
    """Plans the sets, autoscalers and operators that the request asks for, and judges them.

    Run first without `cloud` to learn what to ask Google.
    """
    if not request.offline:
        view.expect(*PLAN_QUERIES)
        expect_stack(view)
        view.expect(STORAGE_CLASSES)
        if view.missing:
            return Plan()
        require_machine_api_on_gcp(view)
    plan = plan_sets(view, request, cloud)
    if not plan.sets:
        return plan
    if not plan.growth and request.alternatives is None and not request.options.autoscale:
        plan.choices = []  # none is about to be used, so none is checked or shown
    for planned in plan.sets + plan.reserves:
        plan.findings += judge_mig(request.options.mig or _kept_mig(planned), planned.hardware)
    if request.offline:
        _check_offline(view, plan, request.options)
    else:
        _fit_to_cluster(view, plan, request, cloud)
    plan.notes += taint_notes(view, plan.sets[0])
    export_for_teams(view, plan)
    return plan


def _check_offline(view: View, plan: Plan, options: Profile) -> None:
    """Adds to the plan what can be said against its sets with no cluster and no Google to ask."""
    for planned in plan.sets + plan.reserves:
        plan.findings += judge(planned.wanted, view.catalogue, (), view.now.date())
        plan.findings += driver_fit(
            planned.wanted.provider_spec, planned.hardware, driver_of(options.driver_image), None
        )
    if options.require_cloud_checks:
        message = "Zones, quota and the boot image were not checked: --from-file does not ask Google."
        fix = "Leave out --from-file, or --require-cloud-checks."
        plan.findings.append(finding(Code.CLOUD_NOT_CHECKED, message, fix=fix, state=State.ERROR))


def _fit_to_cluster(view: View, plan: Plan, request: Request, cloud: Cloud | None) -> None:
    """Adds to the plan the steps and findings that depend on the rest of the cluster."""
    check_sets(view, plan, request.options, cloud, request.until)
    autoscaled = [planned for planned in plan.sets if planned.autoscale]
    has_new_choice = any(not planned.live and not is_first_choice(planned.wanted) for planned in autoscaled)
    if autoscaled and (request.options.autoscale or request.alternatives or has_new_choice):
        _plan_autoscaling(view, plan, request.options)
    for planned in plan.sets + plan.reserves:
        plan.findings += judge_autoscaling(view, planned)
        plan.findings += judge_storage(view, planned.hardware.machine)
    _mark_until(plan, request)
    plan_teams(view, plan, team_marks(request.options))
    plan_expiry(view, plan, request.options.ttl, request.writes)
    plan.notes += search_notes(plan, request.options.wait_for_stock, request.waits)
    if request.writes:
        open_search(plan, request.waits)


def _plan_autoscaling(view: View, plan: Plan, options: Profile) -> None:
    """The ClusterAutoscaler and, for a pool with several choices, their order."""
    sets = [planned.wanted for planned in plan.sets]
    has_order = not all(map(is_first_choice, sets))
    if has_order:
        # First, or the autoscaler would pick among the new sets as it likes.
        priorities = plan_priorities(view, sets, options.update_operators)
        plan.steps, priorities.steps = priorities.steps + plan.steps, []
        plan.extend(priorities)
    plan.extend(plan_cluster_autoscaler(view, plan.sets, expanders({}, release_of(view)) if has_order else []))


def _mark_until(plan: Plan, request: Request) -> None:
    """Records --until on the sets while a missing operator keeps their nodes from going further, for `scale`."""
    if not request.waits and not request.options.install:  # the operators are someone else's job, and yet to come
        return
    missing = lacks_an_operator(plan)
    if missing and request.until is Stage.WORKLOAD:
        return
    for planned in plan.sets:
        _set_until(plan, planned, request.until.value if missing else None)
    for template in plan.growth.templates.values() if plan.growth else ():
        annotations_of(template).pop(UNTIL, None)
        if missing:
            annotations_of(template)[UNTIL] = request.until.value


def lacks_an_operator(plan: Plan) -> bool:
    """Whether NFD or the GPU Operator would still be missing after the plan."""
    return any(trouble.code in MISSING_OPERATOR for trouble in plan.findings)


def _set_until(plan: Plan, planned: SetPlan, until: str | None) -> None:
    """Writes the set's mark, or removes it for None, and sees to it that a step carries the change."""
    marks = annotations_of(planned.wanted)
    if gitops_owner(planned.live) or marks.get(UNTIL) == until:
        return
    if until is None:
        del marks[UNTIL]
    else:
        marks[UNTIL] = until
    if not any(step.obj is planned.wanted for step in plan.steps):
        plan.steps.append(Step("change", queries.MACHINE_SET, planned.wanted, planned.live))


def _kept_mig(planned: SetPlan) -> str:
    """A MIG layout that the set keeps while its GPU changes, or takes over from a set of another choice."""
    if planned.live and planned.live.vm.machine_type == planned.wanted.vm.machine_type:
        return ""
    return mig_of(planned.wanted) if planned.live or not is_first_choice(planned.wanted) else ""


def check_sets(view: View, plan: Plan, options: Profile, cloud: Cloud | None, until: Stage | None = None) -> None:
    """Adds to the plan the operators' steps, and all that is knowable against its sets and its other choices.

    Without `until`, it goes as far as the first set's mark says, for as long as an operator is missing.
    """
    marked = plan.sets[0].wanted.until
    release, checked = release_of(view), plan.sets + plan.reserves
    operators = plan_operators(view, [planned.wanted for planned in checked], options, until or marked)
    until = until or (marked if lacks_an_operator(operators) else Stage.WORKLOAD)
    for planned in checked:
        plan.findings += _template_findings(view, planned, release, until)
    # The VMs take longest, so they go first; but not ahead of a toleration that they depend on.
    changes = [step for step in operators.steps if step.action == "change"]
    operators.steps = [step for step in operators.steps if step.action != "change"]
    plan.steps = changes + plan.steps
    plan.extend(operators)
    if cloud:
        plan.findings += _cloud_findings(plan, cloud, options.require_cloud_checks, release)


def _cloud_findings(plan: Plan, cloud: Cloud, required: bool, release: Version) -> list[Finding]:
    found = list(preflight(plan.sets, cloud, required, release))
    for reserve in plan.reserves:  # one that lacks quota is left out, which refuses nothing
        found += (
            one for one in preflight([reserve], cloud, required, release) if one.code is not Code.GCP_QUOTA_EXCEEDED
        )
    if plan.growth and cloud.operations_problem:
        message = f"A stock-out will show only as a VM that vanishes, up to 30 s later: {cloud.operations_problem}."
        fix = "Let the Google account list zone operations (compute.zoneOperations.list)."
        found.append(finding(Code.CLOUD_NOT_CHECKED, message, fix=fix))
    return found


def _template_findings(view: View, planned: SetPlan, release: Version, until: Stage) -> list[Finding]:
    """What speaks against starting this set's VMs on this OpenShift release."""
    if not planned.wanted.vm.is_gcp:
        return []
    found = judge(planned.wanted, view.catalogue, release, view.now.date())
    broken = broken_release(release)
    if broken and Scope(until=until).covers(Stage.DRIVER):
        found.append(broken)
    # Turning a set down, or only waiting for it, is never refused over what it is.
    if not planned.new_vms and _keeps_its_vm_spec(planned):
        return [trouble.as_warning() for trouble in found]
    return found


def _keeps_its_vm_spec(planned: SetPlan) -> bool:
    """Whether the set exists, and its providerSpec stays as it is."""
    return planned.live is not None and planned.live.vm == planned.wanted.vm


def require_read_access(view: View, until: Stage) -> None:
    """Raises Unreadable unless this user could follow the progress of the VMs that would be started."""
    need_machines(view)
    view.need(queries.named(queries.NODE, "any"))
    if Scope(until=until).covers(Stage.DRIVER):
        view.need(queries.named(queries.POD, "any", operand_namespace(view)))


def question_for_google(view: View, plan: Plan) -> CloudQuery | None:
    """What to ask Compute Engine about the plan; None if it starts no VM, now or by autoscaling."""
    changed = any(step.kind in (queries.MACHINE_SET, queries.MACHINE_AUTOSCALER) for step in plan.steps)
    may_start = [
        planned for planned in plan.sets if planned.new_vms or plan.growth or (changed and not _only_shrinks(planned))
    ]
    specs = [planned.wanted.provider_spec for planned in may_start + plan.reserves]
    if not specs or "machineType" not in specs[0]:
        return None
    return cloud_query(specs, gcp_setting(view, "projectID"))


def _only_shrinks(planned: SetPlan) -> bool:
    return not planned.autoscale and _keeps_its_vm_spec(planned)


def gcp_setting(view: View, key: str) -> str:
    """A field of the cluster's GCP platform status, such as projectID; "" if it is unknown."""
    return dig_text(first(view.peek(queries.INFRASTRUCTURES)), "status", "platformStatus", "gcp", key)


def own_sets(view: View, name: str | None) -> Plan:
    """For a bare `diff`: each set that gpunodes made, beside its source. The steps are history, not work to do."""
    view.expect(*PLAN_QUERIES)
    by_name = {name_of(machine_set): machine_set for machine_set in need_machine_sets(view)}
    plan = Plan()
    for live in sorted(by_name.values(), key=name_of):
        if not is_ours(live) or name not in (None, name_of(live), pool_holding(view, live)):
            continue
        source = by_name.get(annotations_of(live).get(SOURCE, ""))
        limits = autoscale_range(live, view.peek(queries.MACHINE_AUTOSCALERS))
        plan.steps.append(Step("create", queries.MACHINE_SET, portable(live), source and portable(source)))
        exports: list[Obj] = [portable(live)]
        if limits:
            exports[0]["spec"].pop("replicas", None)
            exports.append(machine_autoscaler(name_of(live), limits))
        hardware = view.catalogue.hardware(live.provider_spec)
        plan.sets.append(SetPlan(live, live, source, hardware, 0, limits, tuple(exports)))
    export_for_teams(view, plan)
    return plan
