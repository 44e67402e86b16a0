from typing import Annotated, Literal

import typer

from gpunodes.cli import completion
from gpunodes.cli.console import out
from gpunodes.cli.options import ClusterFlags, bare_name, kind_in, pool_or_set, seconds
from gpunodes.core.errors import BadInput


def command(
    *,
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", autocompletion=completion.gpu_set, help="Only this pool, MachineSet or node."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Look again and again, until Ctrl-C.")] = False,
    interval: Annotated[str, typer.Option(metavar="DURATION", help="The pause between the looks of --watch.")] = "5s",
    since: Annotated[str, typer.Option(metavar="DURATION", help="How much history to read: 30m to 15d.")] = "24h",
    output: Annotated[Literal["table", "wide", "json"], typer.Option("--output", "-o", help="The format.")] = "table",
    cluster_flags: ClusterFlags,
) -> None:
    """Show each GPU's use, memory, health and holder.

    With OpenShift's monitoring in reach, it adds how long each has been idle, what that has cost, and the scale
    command that would save the most. It changes nothing.

    \b
    Examples:
      gpunodes top --watch
      gpunodes top training --since 7d -o wide
    """
    from gpunodes.cli.serialise import to_json
    from gpunodes.cli.show_top import usage_lines
    from gpunodes.cli.top_json import usage_json
    from gpunodes.workflows.top import Top

    reference = None if name is None else _reference(name)
    pause, history = seconds(interval, "--interval"), seconds(since, "--since")
    if pause < 1:
        raise BadInput("--interval must be at least 1s.")
    if not seconds("30m") <= history <= seconds("15d"):
        raise BadInput("--since must be from 30m to 15d, which is as long as OpenShift keeps metrics.")
    top = Top(cluster_flags.connect(), reference, history)
    if watch:
        from gpunodes.cli.watch_top import watch_top

        watch_top(top, pause, output, cluster_flags.flags)
        return
    usage = top.look()
    if output == "json":
        out(to_json(usage_json(usage, cluster_flags.flags)))
    else:
        out(*usage_lines(usage, output == "wide", cluster_flags.flags))
    raise typer.Exit(usage.exit_code)


def _reference(text: str) -> str:
    """NAME or KIND/NAME, also from what `oc get -o name` prints."""
    if kind_in(text) == "node":
        return f"node/{bare_name(text, ('node',))}"
    return pool_or_set(text)
