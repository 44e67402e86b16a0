"""The answer of `upgrade --check`, as text or JSON."""

from collections.abc import Iterator

from gpunodes.cli.console import Line
from gpunodes.cli.options import ClusterFlags
from gpunodes.cli.show_report import finding_json, finding_lines
from gpunodes.core.codes import Code
from gpunodes.core.findings import errors
from gpunodes.core.objects import Obj, dotted
from gpunodes.core.text import count
from gpunodes.plan.operators.next_release import Outlook


def outlook_lines(outlook: Outlook, cluster_flags: ClusterFlags) -> Iterator[Line]:
    yield f"OpenShift {dotted(outlook.current)} -> {dotted(outlook.target)} ({outlook.why})"
    blockers = [found for found in errors(outlook.findings) if found.code is not Code.COULD_NOT_READ]
    if blockers:
        yield f"Not ready for it: {count(len(blockers), 'blocker')}, in the order to clear them.", "red"
    elif outlook.exit_code:
        yield "Could not tell whether the GPUs will survive it.", "yellow"
    else:
        yield "Nothing that was checked stands in the way.", "green"
    yield from finding_lines(outlook.findings)
    yield from (f"Not checked: {text}." for text in outlook.not_checked)
    if not outlook.exit_code:
        upgrade = cluster_flags.suggest("oc", "adm", "upgrade")
        yield f"Next: {upgrade}, and afterwards {cluster_flags.suggest('gpunodes', 'verify', '--wait')}"


def outlook_json(outlook: Outlook) -> Obj:
    return {
        "ready": not outlook.exit_code,
        "current": dotted(outlook.current) or None,
        "target": dotted(outlook.target) or None,
        "findings": list(map(finding_json, outlook.findings)),
        "notChecked": outlook.not_checked,
    }
