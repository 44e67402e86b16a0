from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gpunodes.cli import completion
from gpunodes.cli.console import out
from gpunodes.cli.options import ClusterFlags, Force, FullPlan, NoWait, Timeout, Until, WaitForJobs, Yes, with_flags
from gpunodes.core.objects import Obj
from gpunodes.core.stages import Stage

if TYPE_CHECKING:
    from gpunodes.engine.run import Run
    from gpunodes.health.report import Report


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
    force: Force = False,
    wait_for_jobs: WaitForJobs = None,
    yes: Yes = False,
    full_plan: FullPlan = False,
    no_wait: NoWait = False,
    timeout: Timeout = "45m",
    cluster_flags: ClusterFlags,
) -> None:
    """Add GPU nodes and wait until pods can use them.

    Clones a worker MachineSet, checks it, shows the diff and the price, asks, creates it, and installs NFD and the
    GPU Operator if they are missing. Run it again to resume: nothing is created twice.

    \b
    Examples:
      gpunodes add --profile g2-standard-4
      gpunodes add --profile n1-t4 --spot --ttl 4h
      gpunodes add --profile g2-standard-8 --autoscale 0:4
      gpunodes add --name llm --profile a2-ultragpu-8g --or a2-highgpu-8g \\
        --replicas 2 --wait-for-stock 6h --max-price 90
    """
    from gpunodes.cli.changing import carry_out, open_run
    from gpunodes.cli.show_report import report_lines
    from gpunodes.workflows.add import add
    from gpunodes.workflows.planning import resolve

    request = replace(resolve(profile, flags), writes=True, waits=not no_wait, until=Stage(until))
    if no_wait and not request.options.install:  # the operators are someone else's job, and nobody waits for them
        request = replace(request, until=Stage.NODE)
    run = open_run(cluster_flags, yes, no_wait, timeout, force, wait_for_jobs, full_plan)
    done = False
    try:
        report = carry_out(run, cluster_flags, lambda: add(run, request, cleanup_on_failure))
        done = True
    finally:
        if output != "text":
            _what_exists(run, output, ready=done and not no_wait)
    if output != "text":
        return
    if no_wait:
        _how_to_follow(run, cluster_flags)
    else:
        out(*report_lines(report), *_what_next(run, report, cluster_flags))


def _what_next(run: "Run", report: "Report", cluster_flags: ClusterFlags) -> list[str]:
    from gpunodes.cluster.marks import POOL_LABEL

    pools = [entry.machine_set.node_labels.get(POOL_LABEL) for entry in run.ledger.entries if entry.machine_set]
    if not any(node.gpus for node in report.nodes) or not pools or not pools[0]:
        return ["", cluster_flags.next_step("see the pool", "list")]
    selector = f"Pods that ask for a GPU can now run. To keep one to this pool, select {POOL_LABEL}={pools[0]}."
    return ["", selector, cluster_flags.next_step("run CUDA on each node", "verify", pools[0], "--smoke-test")]


def _how_to_follow(run: "Run", cluster_flags: ClusterFlags) -> None:
    for entry in run.ledger.entries:
        if entry.machine_set:
            follow = cluster_flags.suggest("gpunodes", "verify", "--wait", "--machineset", entry.name)
            out(f"MachineSet {entry.name} exists. Follow it with: {follow}")


def _what_exists(run: "Run", output: str, ready: bool) -> None:
    """Prints the sets and their Machines for a script: as names, or as JSON with the report."""
    from gpunodes.cli.serialise import to_json
    from gpunodes.cli.show_report import report_json
    from gpunodes.cluster.machines import Machine
    from gpunodes.core.objects import name_of
    from gpunodes.health.report import Report

    ledger = run.ledger
    if output == "name":
        out(*(entry.name for entry in ledger.entries))
        return
    sets = [
        {
            "name": entry.name,
            "zone": (entry.machine_set or next(iter(entry.machines), Machine())).vm.zone,
            "replicas": entry.replicas,
            "machines": [
                {"name": name_of(machine), "phase": machine.phase, "billed": ledger.is_billed(machine)}
                for machine in entry.machines
            ],
        }
        for entry in ledger.entries
    ]
    out(to_json(report_json(run.report or Report()) | {"ready": ready, "machineSets": sets}))
