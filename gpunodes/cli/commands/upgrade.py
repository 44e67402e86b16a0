import re
from typing import Annotated, Literal

import typer

from gpunodes.cli.console import out
from gpunodes.cli.options import ClusterFlags, Force, NoWait, Timeout, WaitForJobs, Yes, with_flags
from gpunodes.core.errors import BadInput, CannotTell
from gpunodes.core.objects import Obj, version_in
from gpunodes.core.text import one_line


@with_flags("channel", "driver_version", "skip_checks")
def command(
    *,
    flags: Obj,
    force: Force = False,
    wait_for_jobs: WaitForJobs = None,
    yes: Yes = False,
    no_wait: NoWait = False,
    timeout: Timeout = "45m",
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and say whether GPUs will survive an OpenShift upgrade.")
    ] = False,
    openshift: Annotated[
        str | None, typer.Option(metavar="VERSION", help="For --check: the release. Default: the newest offered.")
    ] = None,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="For --check.")] = "text",
    cluster_flags: ClusterFlags,
) -> None:
    """Upgrade the GPU Operator or its driver, node by node, around running jobs.

    With no option it takes the upgrade that the operator's channel offers. --timeout counts for each operator
    release and for each node.

    \b
    Examples:
      gpunodes upgrade --channel v26.7 --wait-for-jobs 12h
      gpunodes upgrade --driver-version 580
      gpunodes upgrade --check --openshift 4.22
    """
    from gpunodes.cli.changing import carry_out, open_run
    from gpunodes.plan.profile import parse_profile
    from gpunodes.workflows.upgrade import outcome, upgrade

    options = parse_profile(flags)
    if check:
        if options.channel or options.driver_version or force or wait_for_jobs:
            raise BadInput(
                "--check writes nothing, so it takes no --channel, --driver-version, --force or --wait-for-jobs."
            )
        raise typer.Exit(_check(cluster_flags, openshift, options.skip_checks, output))
    if openshift is not None or output != "text":
        raise BadInput("--openshift and --output go with --check. gpunodes does not upgrade OpenShift itself.")
    run = open_run(cluster_flags, yes, no_wait, timeout, force, wait_for_jobs)
    carry_out(run, cluster_flags, lambda: upgrade(run, options))
    out(*outcome(run, cluster_flags.flags))


def _check(cluster_flags: ClusterFlags, openshift: str | None, skipped: list[str], output: str) -> int:
    """Prints the outlook, and returns the exit code. A script gets a document whatever happens."""
    from gpunodes.cli.serialise import to_json
    from gpunodes.cli.show_outlook import outlook_json, outlook_lines
    from gpunodes.workflows.upgrade import check_upgrade, no_outlook

    if openshift is not None and not re.fullmatch(r"v?\d{1,3}\.\d{1,3}(\.\d{1,4}(-[\w.-]+)?)?", openshift):
        raise BadInput(f"--openshift: {one_line(openshift, 80)!r} is not a release such as 4.22 or 4.22.3.")
    try:
        outlook = check_upgrade(cluster_flags.connect(), version_in(openshift or ""), skipped)
    except CannotTell as error:
        if output == "json":
            out(to_json(outlook_json(no_outlook(error))))
        raise
    if output == "json":
        out(to_json(outlook_json(outlook)))
    else:
        out(*outlook_lines(outlook, cluster_flags))
    return outlook.exit_code
