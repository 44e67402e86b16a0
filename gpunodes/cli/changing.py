"""The frame around a command that writes: its terminal, and its last words however it ends."""

import sys
from collections.abc import Callable, Sequence

import typer

from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.cli.console import err
from gpunodes.cli.options import ClusterFlags, seconds
from gpunodes.cli.show_report import finding_lines, headline
from gpunodes.cli.terminal import Terminal
from gpunodes.cluster.machines import MachineOrSet
from gpunodes.cluster.marks import POOL_LABEL
from gpunodes.cluster.surges import KEPT, NO_SCALE_DOWN, surge_of
from gpunodes.core.errors import BadInput, Failure
from gpunodes.core.redaction import redact
from gpunodes.core.stages import State
from gpunodes.core.text import command, count, dollars, some
from gpunodes.engine.ledger import Entry, Ledger
from gpunodes.engine.run import Refused, Run
from gpunodes.engine.ui import WriteOptions
from gpunodes.health.operators.upgrade import RESUME
from gpunodes.health.report import Report

_LAST_LOOK_SECONDS, _HURRIED_SECONDS = 10, 0.6


def open_run(
    cluster_flags: ClusterFlags,
    yes: bool,
    no_wait: bool,
    timeout: str,
    force: bool,
    wait_for_jobs: str | None,
    full_plan: bool = False,
) -> Run:
    """Checks the options that all writing commands share, and connects to the cluster."""
    if force and wait_for_jobs:
        raise BadInput("--force evicts jobs and --wait-for-jobs waits for them. Give one of the two.")
    job_seconds = 0 if wait_for_jobs is None else seconds(wait_for_jobs, "--wait-for-jobs")
    write_options = WriteOptions(yes, not no_wait, seconds(timeout), force, job_seconds)
    connection = cluster_flags.connect()
    login = connection.login
    context = f" (context {login.context})" if login.context else ""
    return Run(connection, Terminal(login.server + context, load_catalogue().price_basis, full_plan), write_options)


def carry_out(run: Run, cluster_flags: ClusterFlags, work: Callable[[], Report], offer_removal: bool = True) -> Report:
    """Does the work and closes the run. Returns a ready report; otherwise says what is left behind, and exits.

    Without `offer_removal`, it does not say how to remove the sets: for a command that was meant to keep them.
    """
    try:
        run.report = report = work()
        run.ui.close()
        run.close(_LAST_LOOK_SECONDS, succeeded=report.ready)
    except BaseException as error:
        _close_after_error(run, error)
        _last_words(run, cluster_flags, offer_removal)
        if isinstance(error, Failure):
            raise typer.Exit(error.exit_code) from None
        raise
    if report.ready:
        err(*finding_lines([found for found in report.findings if found.state is State.WARNING]))
        return report
    _show_not_ready(report)
    _last_words(run, cluster_flags, offer_removal)
    raise typer.Exit(report.exit_code)


def _close_after_error(run: Run, error: BaseException) -> None:
    """Says what went wrong, and closes the run: in a hurry after Ctrl-C."""
    run.ui.close()
    if isinstance(error, Refused) and not error.shown:
        run.report = Report(findings=error.findings)
        err(*finding_lines(error.findings))
    interrupted = isinstance(error, KeyboardInterrupt)
    if isinstance(error, Failure):
        err((redact(f"error: {error}"), "red"))
    elif interrupted:
        err(("Interrupted.", "red"))
    run.close(_HURRIED_SECONDS if interrupted else _LAST_LOOK_SECONDS, succeeded=False)


def _show_not_ready(report: Report) -> None:
    if any(node.target.machine_set for node in report.nodes):
        err(headline(report))
    elif report.timed_out:
        err(("Timed out.", "red"))
    err(*finding_lines(report.findings[:5], waiting_matters=not report.timed_out))


def _last_words(run: Run, cluster_flags: ClusterFlags, offer_removal: bool) -> None:
    """What exists, what is billed, and what was left half done."""
    if not run.started:
        return
    ledger, suggest = run.ledger, cluster_flags.suggest
    err(*(_describe(ledger, entry) for entry in ledger.entries))
    err(*filter(None, (_unfinished_round(entry, cluster_flags) for entry in ledger.entries)))
    if not ledger.is_current:
        check = suggest("gpunodes", "list")
        err(f"The cluster did not answer a last look, so this is what was seen before. Check with: {check}")
    if ledger.cordons:
        err(f"These nodes may still be cordoned: {suggest('oc', 'adm', 'uncordon', *sorted(ledger.cordons))}")
    if ledger.kept:
        release = suggest("oc", "annotate", "node", *sorted(ledger.kept), f"{NO_SCALE_DOWN}-", f"{KEPT}-")
        err(f"These nodes may still be kept from the autoscaler: {release}")
    if ledger.holds:
        go_on = suggest(*RESUME.split())
        err(f"These nodes are held back from the driver change: {some(sorted(ledger.holds), 8)}. To go on: {go_on}")
    if run.pending:
        err("The operators' install is not finished.")
    err(f"To resume: {command('gpunodes', *sys.argv[1:])}")
    for entry in ledger.entries:
        if entry.machine_set and offer_removal:
            is_pools_name = entry.machine_set.node_labels.get(POOL_LABEL) == entry.name  # which would mean all of it
            err(f"To remove: {suggest('gpunodes', 'remove', ('machineset/' if is_pools_name else '') + entry.name)}")


def _unfinished_round(entry: Entry, cluster_flags: ClusterFlags) -> str:
    """What a stopped replacement has left of a set's size."""
    surge = surge_of(entry.machine_set) if entry.machine_set else None
    if not surge or entry.replicas == surge.replicas:
        return ""
    # By Machine: the set's name would go on to all its other outdated nodes.
    old = [f"machine/{name}" for name in surge.old] or [f"machineset/{entry.name}"]
    no_surge = ["--surge", "0"] if surge.extra <= 0 else []
    resume = cluster_flags.suggest("gpunodes", "replace", *old, *no_surge)
    return f"A replacement is unfinished: {entry.name} goes back to {count(surge.replicas, 'VM')} with: {resume}"


def _describe(ledger: Ledger, entry: Entry) -> str:
    """One sentence on a set and its VMs, and one on what they cost."""
    billed = [machine for machine in entry.machines if ledger.is_billed(machine)]
    priced: Sequence[MachineOrSet] = billed or ([entry.machine_set] if entry.machine_set else [])
    hourly = max((load_catalogue().hardware(obj.provider_spec).hourly or 0 for obj in priced), default=0)
    rate = f" at about {dollars(hourly)}/hour" if hourly else ""
    billing = f"Each is billed{rate} while it runs."
    if not entry.machine_set:
        return f"MachineSet {entry.name} is being removed, and has {count(len(billed), 'VM')} left. {billing}"
    vms = f"wants {count(entry.replicas, 'VM')}; {len(billed)} running or starting"
    return f"MachineSet {entry.name} exists and {vms}. {billing}"
