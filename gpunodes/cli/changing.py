"""The frame around a command that writes: its terminal, and its last words however it ends."""

import sys
from collections.abc import Callable

import typer

from gpunodes.adapters.catalogue import load_catalogue
from gpunodes.cli.console import err
from gpunodes.cli.options import Where, seconds
from gpunodes.cli.show_report import finding_lines, headline
from gpunodes.cli.terminal import Terminal
from gpunodes.core.errors import Failure
from gpunodes.core.machines import has_vm, provider_spec, replicas_of
from gpunodes.core.text import command, count, dollars
from gpunodes.health.report import Report
from gpunodes.workflows.run import Run
from gpunodes.workflows.ui import Conduct


def open_run(where: Where, yes: bool, no_wait: bool, timeout: str) -> Run:
    conduct, live = Conduct(yes, not no_wait, seconds(timeout)), where.connect()
    context = f" (context {live.login.context})" if live.login.context else ""
    return Run(live, Terminal(live.login.server + context, load_catalogue().price_basis), conduct)


def carry_out(run: Run, where: Where, work: Callable[[], Report]) -> Report:
    """Returns only a ready report."""
    try:
        try:
            run.report = report = work()
        finally:
            run.ui.close()
    except BaseException as error:
        if isinstance(error, Failure | KeyboardInterrupt):
            err((f"error: {error}" if isinstance(error, Failure) else "Interrupted.", "red"))
        _what_exists(run, where)
        if isinstance(error, Failure):
            raise typer.Exit(error.exit_code) from None
        raise
    if report.ready:
        err(*finding_lines([one for one in report.findings if one.severity == "warning"]))
        return report
    if report.nodes and run.sets:
        err(headline(report))
    elif report.timed_out:
        err(("Timed out.", "red"))
    err(*finding_lines(report.findings[:5], waiting_matters=not report.timed_out))
    _what_exists(run, where)
    raise typer.Exit(report.exit_code)


def _what_exists(run: Run, where: Where) -> None:
    if not run.started:
        return
    for name, machine_set in run.sets.items():
        machines = run.machines_of(name)
        hourly = load_catalogue().hardware(provider_spec(machine_set)).hourly
        running = f", {sum(map(has_vm, machines))} running when last seen" if machines else ""
        price = f" at about {dollars(hourly)}/hour" if hourly else ""
        err(
            f"MachineSet {name} exists and wants {count(replicas_of(machine_set), 'VM')}{running}. "
            f"Each is billed{price} while it runs."
        )
    if run.pending:
        err("The operators' install is not finished.")
    err(f"To resume: {command('gpunodes', *sys.argv[1:])}")
    err(*(f"To remove: {command('gpunodes', 'remove', name, *where.flags)}" for name in run.sets))
