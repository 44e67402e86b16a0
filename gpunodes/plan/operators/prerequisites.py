"""The points in OLM's work that steps of an install wait for."""

import copy
from dataclasses import dataclass, replace

from gpunodes.cluster.installs import Product, find_install
from gpunodes.cluster.olm import APPROVAL, may_approve, unapproved_first_plan
from gpunodes.core import queries
from gpunodes.core.findings import Finding
from gpunodes.core.objects import Obj
from gpunodes.core.snapshot import View
from gpunodes.health.operators.install import awaiting_olm
from gpunodes.plan.operators.tuning import pin
from gpunodes.plan.steps import Step


def approving(plan: Obj) -> Step:
    """The step that approves an InstallPlan."""
    return Step("change", queries.INSTALL_PLAN, plan | {"spec": plan["spec"] | APPROVAL["spec"]}, plan)


@dataclass(frozen=True)
class FirstPlanWritten:
    """OLM has finished writing the InstallPlan that is to be approved."""

    product: Product

    def due(self, view: View, step: Step) -> Step | None:
        install = find_install(view, self.product)
        plan = unapproved_first_plan(view, install)
        if not plan or not may_approve(view, install, plan):
            return None
        return approving(plan)

    def is_overtaken(self, view: View) -> bool:
        return bool(find_install(view, self.product).csv)

    def waiting(self) -> Finding:
        return awaiting_olm(self.product)


@dataclass(frozen=True)
class OperatorInstalled:
    """The operator is there to act on its custom resource."""

    product: Product
    driver_branch: str = ""  # for a new ClusterPolicy: pinned by the digest in the CSV, which is yet to come

    def due(self, view: View, step: Step) -> Step | None:
        install = find_install(view, self.product)
        is_outside_olm = install.present and not install.subscription and not install.csv
        if not install.succeeded and not is_outside_olm:
            return None
        if not self.driver_branch:
            return step
        policy = copy.deepcopy(step.obj)
        del policy["spec"]["driver"]["version"]
        pin(policy["spec"]["driver"], install, self.driver_branch)
        return replace(step, obj=policy)

    def is_overtaken(self, view: View) -> bool:
        """A second ClusterPolicy would be ignored, or worse."""
        return bool(find_install(view, self.product).instance)

    def waiting(self) -> Finding:
        return awaiting_olm(self.product)
