"""`verify --smoke-test`: a CUDA pod on each GPU node, always cleaned up."""

import secrets
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gpunodes.adapters.connection import Connection
from gpunodes.adapters.kube.session import ApiError
from gpunodes.adapters.threads import parallel
from gpunodes.cluster.operands import operand_namespace
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.errors import Failure
from gpunodes.core.findings import Finding, finding, grouped
from gpunodes.core.objects import Obj, name_of
from gpunodes.core.queries import Query
from gpunodes.core.snapshot import Unreadable, View
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import command
from gpunodes.engine.reading import settle
from gpunodes.engine.ui import Ui
from gpunodes.engine.waiting import wait
from gpunodes.health.report import NodeReport, Report, could_not_read
from gpunodes.plan.smoke import SMOKE_IMAGE, SMOKE_LABEL, cuda_resource, smoke_pod, smoke_verdict


class _Test(NamedTuple):
    node: NodeReport
    pod: Obj


def smoke_test(
    connection: Connection, ui: Ui, report: Report, image: str | None, namespace: str | None, deadline: float
) -> Report:
    """The report, with a CUDA pod's verdict for each node that looked ready."""
    testable, skipped = _testable(report)
    if not testable:
        return replace(report, findings=grouped(report.findings + skipped))

    namespace, openshift = settle(connection, partial(_place, connection=connection, namespace=namespace))
    token = secrets.token_hex(4)
    tests = []
    for index, node in enumerate(testable):
        name = f"gpunodes-smoke-{token}-{index}"
        tests.append(_Test(node, smoke_pod(node.target, name, namespace, token, image or SMOKE_IMAGE, openshift)))
    if refusal := _refusal(connection, tests[0].pod):
        return replace(report, findings=grouped([refusal, *report.findings]))

    tested = _run(connection, ui, tests, Query(queries.POD, namespace, labels=f"{SMOKE_LABEL}={token}"), deadline)
    results = {node.target.name: node for node in tested.nodes}
    nodes = [results.get(node.target.name, node) for node in report.nodes]
    return replace(tested, nodes=nodes, findings=grouped(report.findings + skipped + tested.findings))


def _testable(report: Report) -> tuple[list[NodeReport], list[Finding]]:
    """The ready nodes that can run the test, and a warning for all that cannot."""
    testable, skipped = [], []
    for node in report.nodes:
        if not node.ready or not node.target.node:
            continue
        if cuda_resource(node.target):
            testable.append(node)
        else:
            message = "The CUDA test needs an nvidia.com/gpu or MIG resource."
            skipped.append(finding(Code.SMOKE_TEST_SKIPPED, message, node.target.ref))
    if not testable and not skipped:
        skipped.append(finding(Code.SMOKE_TEST_SKIPPED, "There is no GPU node, so the CUDA test did not run."))
    return testable, skipped


def _run(connection: Connection, ui: Ui, tests: list[_Test], query: Query, deadline: float) -> Report:
    """Creates the pods, waits for their verdicts, and deletes them however that ends."""
    try:
        # Every creation ends before a refusal is raised, or a pod could arrive after its deletion.
        for refusal in parallel([partial(_create, connection, test.pod) for test in tests]):
            if refusal:
                raise refusal
        return wait(connection, ui, partial(_verdicts, tests=tests, query=query), deadline, give_up=_all_have_ended)
    finally:
        try:
            parallel([partial(connection.cluster.delete, queries.POD, test.pod) for test in tests])
        except Failure:
            delete = command("oc", "delete", "pod", "-n", query.namespace, "-l", query.labels)
            ui.say(f"Could not delete the test pods. Run: {delete}")


def _verdicts(view: View, tests: list[_Test], query: Query) -> Report:
    try:
        pods = {name_of(pod): pod for pod in view.need(query)}
    except Unreadable as error:
        return Report(findings=[could_not_read(error, Stage.WORKLOAD)])
    nodes, findings = [], []
    for node, pod in tests:
        verdict = smoke_verdict(view, pods.get(name_of(pod)), node.target)
        if verdict:
            findings.append(verdict)
        # A node whose test was skipped has reached no further than before.
        is_skipped = verdict is not None and verdict.state is State.WARNING
        nodes.append(node if is_skipped else NodeReport(node.target, verdict, node.gpus, Stage.WORKLOAD))
    return Report(nodes, grouped(findings))


def _all_have_ended(report: Report) -> bool:
    """One node's failure does not cut the other nodes' tests short."""
    return report.is_fatal and all(found.is_fatal or found.state is State.WARNING for found in report.findings)


def _place(view: View, connection: Connection, namespace: str | None) -> tuple[str, bool]:
    """The namespace, and whether this is OpenShift. In its system namespaces no SCC assigns the pod a user."""
    own = connection.login.namespace
    ordinary = own if own != "default" and not own.startswith(("kube-", "openshift")) else ""
    openshift = not view.listing(queries.CLUSTER_VERSIONS).absent
    return namespace or ordinary or (operand_namespace(view) if openshift else "default"), openshift


def _refusal(connection: Connection, pod: Obj) -> Finding | None:
    """Why the server would not admit the pod."""
    try:
        connection.cluster.create(queries.POD, pod, dry_run=True)
    except ApiError as error:
        code = Code.COULD_NOT_READ if error.is_rbac else Code.SMOKE_TEST_FAILED
        message, fix = "The CUDA test pod may not be created.", "Choose another --smoke-namespace."
        return finding(code, message, evidence=str(error), fix=fix, stage=Stage.WORKLOAD)
    return None


def _create(connection: Connection, pod: Obj) -> ApiError | None:
    """Returns the server's refusal, if there is one."""
    try:
        connection.cluster.create(queries.POD, pod)
    except ApiError as error:
        if error.status != 409:  # else our own, after a lost reply
            return error
    return None
