"""A Report as text, JSON or JUnit."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gpunodes.cli.console import Line, text_and_colour
from gpunodes.cli.layout import Verbatim, table
from gpunodes.cluster.features import OS_BUILD_LABEL, nvidia_pci_label, os_build
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding
from gpunodes.core.objects import Obj, dig_text, name_of
from gpunodes.core.stages import Stage, State
from gpunodes.core.text import command, count, printable, some
from gpunodes.health.mending import can_fix
from gpunodes.health.report import NodeReport, Report

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_COLOURS = {State.ERROR: "red", State.WAITING: "cyan", State.WARNING: "yellow", State.INFO: ""}
_MOST_FINDINGS, _MOST_NODES = 5, 8
_HEADER = ["NODE", "MACHINESET", "STATE", "GPUS"]
_WIDE_HEADER = [*_HEADER, "OS BUILD", "KERNEL", "NFD OS LABEL", "NFD PCI LABEL", "TOOLKIT TAG", "DRIVER"]
_CLUSTER_CASE = "GPUs are usable"


def finding_lines(findings: list[Finding], waiting_matters: bool = False) -> Iterator[Line]:
    """Each finding with its objects, evidence and fix. With `waiting_matters`, also whether an error can heal."""
    for found in findings:
        severity = found.state.severity
        # The code of a mere wait is "starting", whatever is waited for.
        tag = found.stage if found.code is Code.STARTING else f"{found.stage}: {found.code}"
        yield f"{severity}: {found.message} [{tag}]", _COLOURS[severity]
        nodes = [name for name in found.objects if name.startswith("node/")]
        others = [name for name in found.objects if not name.startswith("node/")]
        details = {
            "on": some(nodes or others),
            "see": some(others) if nodes else "",
            "evidence": found.evidence,
            "fix": found.remedy.text if found.state is not State.WAITING else "",
        }
        for label, text in details.items():
            if text:
                yield f"  {label}: {' '.join(text.splitlines())}"
        # The fix for a stock-out may well be to wait, and then try again.
        if waiting_matters and found.is_error and found.code is not Code.GCP_STOCKOUT:
            yield "  This may still heal by itself." if found.can_heal else "  Waiting will not help."


def headline(report: Report) -> Line:
    """The verdict in one line."""
    if report.exit_code == 3:
        return "Could not tell whether the GPUs are usable.", "yellow"
    ready = [node for node in report.nodes if node.ready]
    if report.ready:
        return _ready_headline(ready, report.findings), "green"
    verdict = "Timed out" if report.timed_out else "Not ready"
    usable = f": {len(ready)} of {count(len(report.nodes), 'GPU node')} usable" if report.nodes else ""
    return f"{verdict}{usable}.", "red"


def _ready_headline(ready: list[NodeReport], findings: list[Finding]) -> str:
    """Claims no more than was checked."""
    if not ready:
        return "Ready, but no GPU was tested: there is no GPU node."
    reached, nodes = ready[0].stage, count(len(ready), "node")
    if reached not in (Stage.VALIDATOR, Stage.WORKLOAD):
        return f"Ready up to stage {reached}: {nodes}. Later stages were not checked."
    gpus = count(sum(node.gpus for node in ready), "GPU")
    test_skipped = any(found.code is Code.SMOKE_TEST_SKIPPED for found in findings)
    smoke = " The CUDA test passed." if reached is Stage.WORKLOAD and not test_skipped else ""
    return f"Ready: {gpus} usable on {nodes}.{smoke}"


def report_lines(
    report: Report, toolkit_tags: list[str] | None = None, flags: Sequence[str] | None = ()
) -> Iterator[Line]:
    """The verdict, the findings and a table of nodes.

    With `toolkit_tags`, the wide form: nothing is left out, and versions stand side by side.
    `flags` choose the cluster, in the command that is suggested; a bundle has none.
    """
    wide = toolkit_tags is not None
    yield headline(report)
    shown = report.findings if wide else report.findings[:_MOST_FINDINGS]
    if shown:
        yield ""
    yield from finding_lines(shown, waiting_matters=True)
    if len(shown) < len(report.findings):
        yield f"... and {count(len(report.findings) - len(shown), 'more finding')}: see -o wide."
    unready_first = sorted(report.nodes, key=lambda node: node.ready)
    nodes = unready_first if wide else unready_first[:_MOST_NODES]
    if nodes:
        yield ""
        yield from _node_table(nodes, toolkit_tags)
    if len(nodes) < len(report.nodes):
        yield f"... and {count(len(report.nodes) - len(nodes), 'more node')}: see -o wide."
    if fixable := list(filter(can_fix, report.findings)):
        codes = some(dict.fromkeys(found.code for found in fixable))
        yield ""
        where = " on that cluster" if flags is None else ""
        yield f"Next, mend {codes}{where}: {command('gpunodes', 'fix', *(flags or ()))}"


def _node_table(nodes: list[NodeReport], toolkit_tags: list[str] | None) -> list[str]:
    rows, wide = [], toolkit_tags is not None
    for node in nodes:
        row = [node.target.name, name_of(node.target.machine_set), state_of(node), node.gpus]
        if toolkit_tags is not None:
            row += _versions(node, toolkit_tags)
        rows.append(row)
    return table(_WIDE_HEADER if wide else _HEADER, rows, optional=["MACHINESET"], wide=wide)


def state_of(node: NodeReport) -> str:
    """The node's entry in the STATE column."""
    return f"{node.trouble.state.severity} at {node.stage}" if node.trouble else "ready"


def _versions(node: NodeReport, toolkit_tags: list[str]) -> list[str]:
    """The cells that the wide form adds."""
    labels, obj = node.target.labels, node.target.node
    build = labels.get(OS_BUILD_LABEL, "")
    driver_parts = [labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev")]
    from_older_labels = ".".join(part for part in driver_parts if part)
    return [
        os_build(obj) or dig_text(obj, "status", "nodeInfo", "osImage"),
        dig_text(obj, "status", "nodeInfo", "kernelVersion"),
        build,
        nvidia_pci_label(labels).rpartition("/")[2],
        _toolkit_tag(build, toolkit_tags),
        labels.get("nvidia.com/cuda.driver-version.full", from_older_labels),
    ]


def _toolkit_tag(build: str, toolkit_tags: list[str]) -> str:
    if not build or not toolkit_tags:
        return ""
    return build if build in toolkit_tags else "missing"


def finding_json(found: Finding) -> Obj:
    """A finding as `-o json` prints it."""
    return {
        "code": found.code.value,
        "stage": found.stage.value,
        "severity": found.state.severity.value,
        "objects": found.objects,
        "message": found.message,
        "evidence": found.evidence,
        "fix": found.remedy.text,
        "canHeal": found.can_heal,
    }


def report_json(report: Report) -> Obj:
    """A report as `-o json` prints it."""
    nodes = [
        {
            "name": node.target.name,
            "machineSet": name_of(node.target.machine_set) or None,
            "ready": node.ready,
            "stage": node.stage.value,
            "gpus": node.gpus,
        }
        for node in report.nodes
    ]
    return {
        "ready": report.ready,
        "tested": report.tested,
        "nodes": nodes,
        "findings": [finding_json(found) | {"canFix": can_fix(found)} for found in report.findings],
    }


def report_junit(report: Report) -> str:
    """A case for the cluster, which fails exactly when the exit code is not 0, and one for each node."""
    from xml.etree import ElementTree

    suite = ElementTree.Element("testsuite", name="gpunodes verify")
    skip_reasons = _skip_reasons(report)
    blocking = [found for found in report.findings if found.is_blocking]
    suite.append(_test_case("cluster", _CLUSTER_CASE, blocking, skip_reasons))
    for node in report.nodes:
        troubles = [node.trouble] if node.trouble else []
        suite.append(_test_case("node", node.target.name, troubles, skip_reasons))
    suite.attrib |= {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "skipped": str(len(suite.findall("*/skipped"))),
        "errors": str(len(suite.findall("*/error"))),
    }
    ElementTree.indent(suite)
    return Verbatim(ElementTree.tostring(suite, encoding="us-ascii"), "ascii")


def _skip_reasons(report: Report) -> dict[str, str]:
    """Why a case tested nothing, by its name. Such a case has not passed."""
    by_ref: dict[str, str] = {}
    for found in report.findings:
        if found.code is Code.SMOKE_TEST_SKIPPED:
            by_ref |= dict.fromkeys(found.objects, found.message)
    reasons = {node.target.name: by_ref[node.target.ref] for node in report.nodes if node.target.ref in by_ref}
    if not report.tested:
        reasons[_CLUSTER_CASE] = "There is no GPU node."
    return reasons


def _test_case(kind: str, name: str, findings: list[Finding], skip_reasons: dict[str, str]) -> "Element":
    from xml.etree import ElementTree

    case = ElementTree.Element("testcase", classname=f"gpunodes.{kind}", name=printable(name))
    if findings:
        cause = findings[0]
        tag = "error" if cause.code is Code.COULD_NOT_READ else "failure"
        failure = ElementTree.SubElement(case, tag, type=cause.code, message=cause.message)
        lines = [text for text, _ in map(text_and_colour, finding_lines(findings))]
        failure.text = printable("\n".join(lines))
    elif name in skip_reasons:
        ElementTree.SubElement(case, "skipped", message=skip_reasons[name])
    return case
