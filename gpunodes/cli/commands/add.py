from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gpunodes.cli import completion
from gpunodes.cli.console import out
from gpunodes.cli.options import NoWait, Timeout, Until, Where, Yes, with_flags
from gpunodes.core.objects import Obj

if TYPE_CHECKING:
    from gpunodes.workflows.run import Run


@with_flags()
def command(
    *,
    profile: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE",
            autocompletion=completion.profile,
            help="A built-in profile (see gpunodes profiles) or your own YAML file.",
        ),
    ],
    flags: Obj,
    until: Until = "workload",
    cleanup_on_failure: Annotated[
        bool,
        typer.Option(
            "--cleanup-on-failure", help="If it fails or is interrupted, delete the sets that this run created."
        ),
    ] = False,
    output: Annotated[
        Literal["text", "json", "name"],
        typer.Option("--output", "-o", help="json and name say what exists, on failure too."),
    ] = "text",
    yes: Yes = False,
    no_wait: NoWait = False,
    timeout: Timeout = "45m",
    where: Where,
) -> None:
    """Add GPU nodes and wait until pods can use them.

    Clones a worker MachineSet, checks it, shows the diff and the price, asks, creates it, and installs NFD and the
    GPU Operator if they are missing. Run it again to resume: nothing is created twice.
    """
    from gpunodes.cli.changing import carry_out, open_run
    from gpunodes.cli.show_report import report_lines
    from gpunodes.workflows.add import add
    from gpunodes.workflows.planning import resolve

    request = replace(resolve(profile, flags), writes=True, waits=not no_wait, until=until)
    if no_wait and not request.options.install:  # the operators are someone else's job, and nobody waits for them
        request = replace(request, until="node")
    run, done = open_run(where, yes, no_wait, timeout), False
    try:
        report = carry_out(run, where, lambda: add(run, request, cleanup_on_failure))
        done = True
    finally:
        if output != "text":
            _what_exists(run, output, ready=done and not no_wait)
    if output == "text":
        out(
            *(
                [
                    f"MachineSet {name} exists. Follow it with: gpunodes verify --wait --machineset {name}"
                    for name in run.sets
                ]
                if no_wait
                else report_lines(report)
            )
        )


def _what_exists(run: "Run", output: str, ready: bool) -> None:
    from gpunodes.cli.serialise import to_json
    from gpunodes.cli.show_report import report_json
    from gpunodes.core.machines import has_vm, phase_of, replicas_of, zone_of
    from gpunodes.core.objects import name_of
    from gpunodes.health.report import Report

    if output == "name":
        out(*run.sets)
        return
    sets = [
        {
            "name": name,
            "zone": zone_of(one),
            "replicas": replicas_of(one),
            "machines": [
                {"name": name_of(each), "phase": phase_of(each), "billed": has_vm(each)}
                for each in run.machines_of(name)
            ],
        }
        for name, one in run.sets.items()
    ]
    out(to_json(report_json(run.report or Report()) | {"ready": ready, "machineSets": sets}))
