from typing import Annotated

import typer

from gpunodes.cli import completion
from gpunodes.cli.console import out
from gpunodes.cli.options import ClusterFlags, Force, NoWait, WaitForJobs, Yes, bare_name, kind_in, with_flags
from gpunodes.core import text
from gpunodes.core.objects import Obj

_KINDS = ("pool", "machineset", "node", "machine")


@with_flags("skip_checks", "require_cloud_checks")
def command(
    *,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME",
            autocompletion=completion.gpu_set,
            help="A pool or set, for its outdated nodes; or a node or Machine, outdated or not.",
        ),
    ],
    surge: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            max=5000,
            help="How many extra VMs may run at a time. With 0 the old VM goes first, and its GPU may not come back.",
        ),
    ] = 1,
    force: Force = False,
    wait_for_jobs: WaitForJobs = None,
    flags: Obj,
    yes: Yes = False,
    no_wait: NoWait = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long to wait for each new node.")] = "45m",
    cluster_flags: ClusterFlags,
) -> None:
    """Replace nodes with new ones, around running jobs.

    A new node is usable before an old one goes. Idle nodes go first, and busy ones when their jobs have ended. If a
    new node fails, it is given back and the old ones stay. Run the command again to go on after any stop.

    \b
    Example:
      gpunodes replace training --surge 2 --wait-for-jobs 12h
    """
    from gpunodes.cli.changing import carry_out, open_run
    from gpunodes.plan.profile import parse_profile
    from gpunodes.workflows.replace import replace

    references = list(dict.fromkeys(map(_reference, names)))
    options = parse_profile(flags | {"install": False})
    run = open_run(cluster_flags, yes, no_wait, timeout, force, wait_for_jobs)
    carry_out(run, cluster_flags, lambda: replace(run, references, surge, options), offer_removal=False)
    still_billed = " An old VM is billed until it has gone." if no_wait else ""
    out(f"Nothing is left to replace of {text.some(references)}.{still_billed}")
    out(cluster_flags.next_step("check the nodes", "verify"))


def _reference(given: str) -> str:
    """NAME or KIND/NAME, from those or from what `oc get -o name` prints."""
    kind, name = kind_in(given), bare_name(given, _KINDS)
    return f"{kind}/{name}" if kind else name
