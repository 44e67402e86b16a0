"""Changes to an operator that is installed already."""

import copy

from gpunodes.core import sources
from gpunodes.core.findings import finding
from gpunodes.core.machines import is_ours
from gpunodes.core.objects import Obj, dig_text, name_of, ref
from gpunodes.core.snapshot import View
from gpunodes.health.fitness import future_labels
from gpunodes.health.installs import (
    GPU,
    NFD,
    driver_in_use,
    find_install,
    nvidia_driver,
)
from gpunodes.plan.compare import merge_patch
from gpunodes.plan.install import planned_policy, with_existing
from gpunodes.plan.profile import Profile
from gpunodes.plan.sharing import config_map, enable_sharing
from gpunodes.plan.steps import Plan, Step
from gpunodes.plan.tuning import legacy_driver, tuned_driver, tuned_nfd, tuned_policy
from gpunodes.rules.stack import is_stock_driver, patch_command


def plan_updates(view: View, sets: list[Obj], options: Profile) -> Plan:
    """Changes to an existing install, which only --update-operators allows."""
    nfd, gpu, plan = find_install(view, NFD), find_install(view, GPU), Plan()
    if gpu.present and (options.channel or options.catalog or options.approval):
        plan.notes.append(
            "The GPU Operator is installed already, so its channel, catalog and approval stay as they are."
        )
    if not options.update_operators:
        if (
            gpu.instance
            and options.driver_version
            and not dig_text(gpu.instance, "spec", "driver", "version").startswith(options.driver_version)
        ):
            plan.findings.append(
                finding(
                    "driver-branch",
                    "--driver-version would restart the driver on every GPU node.",
                    fix="Add --update-operators.",
                )
            )
        return plan
    changes = []
    if nfd.instance:
        changes.append(
            (
                sources.NFD_INSTANCE,
                nfd.instance,
                tuned_nfd(nfd.instance, sets, nfd.version),
                "Restarts NFD's worker on every node.",
            )
        )
    if gpu.instance:
        legacy, (driver, branch) = legacy_driver(sets, view.catalogue), driver_in_use(view, {})
        too_new = legacy and branch and branch > legacy and is_stock_driver(driver)
        policy = tuned_policy(gpu.instance, sets, options.driver_version or (str(legacy) if too_new else None))
        reach = "Restarts GPU operands on every GPU node. Where that includes the driver, running GPU jobs are evicted."
        changes.append((sources.CLUSTER_POLICY, gpu.instance, policy, reach))
    drivers = {name_of(one): one for machine_set in sets if (one := nvidia_driver(view, future_labels(machine_set)))}
    changes += [
        (sources.NVIDIA_DRIVER, one, tuned_driver(one, sets), "Restarts the driver on its nodes.")
        for one in drivers.values()
    ]
    plan.steps = [Step("change", kind, wanted, live, reach) for kind, live, wanted, reach in changes if wanted != live]
    return plan


def plan_sharing(view: View, so_far: Plan, sets: list[Obj], options: Profile) -> Plan:
    install, plan = find_install(view, GPU), Plan()
    policy = planned_policy(view, so_far)
    sets = sets if install.instance else with_existing(view, sets)
    if not policy:
        return plan
    needed = copy.deepcopy(policy)
    enable_sharing(needed, sets)
    if needed != policy:
        fix = "Add --update-operators. It changes the ClusterPolicy as this does: " + patch_command(
            "ClusterPolicy", policy, merge_patch(policy, needed)
        )
        plan.findings.append(
            finding(
                "sharing-unsupported",
                "The ClusterPolicy is not set up for this kind of sharing.",
                ref("ClusterPolicy", policy),
                fix=fix,
            )
        )
    elif (step := config_map(view, policy, install.namespace, sets)) and step.obj != step.before:
        if options.install and (options.update_operators or not step.before or is_ours(step.before)):
            plan.steps.append(step)
        else:
            fix = "Add --update-operators, without --no-install."
            plan.findings.append(
                finding("sharing-unsupported", f"Time-slicing needs a new entry in {step.ref}.", step.ref, fix=fix)
            )
    return plan
