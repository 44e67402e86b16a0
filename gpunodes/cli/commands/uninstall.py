from gpunodes.cli.console import out
from gpunodes.cli.options import ClusterFlags, Force, NoWait, Timeout, WaitForJobs, Yes


def command(
    *,
    force: Force = False,
    wait_for_jobs: WaitForJobs = None,
    yes: Yes = False,
    no_wait: NoWait = False,
    timeout: Timeout = "45m",
    cluster_flags: ClusterFlags,
) -> None:
    """Remove the operators, and all else that gpunodes installed.

    Refused while its pools exist or GPU pods run. What others installed or use stays, and the plan says so.

    \b
    Example:
      gpunodes remove my-pool && gpunodes uninstall
    """
    from gpunodes.cli.changing import carry_out, open_run
    from gpunodes.workflows.uninstall import uninstall

    run = open_run(cluster_flags, yes, no_wait, timeout, force, wait_for_jobs)
    carry_out(run, cluster_flags, lambda: uninstall(run))
    going = "is being removed" if no_wait else "is gone"
    out(f"All that gpunodes installed and nothing else uses {going}.")
    out(f"To start again: {cluster_flags.suggest('gpunodes', 'install')}")
