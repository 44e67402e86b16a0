"""What a command suggests at its end acts on the cluster that the command did."""

import re
from types import SimpleNamespace

import pytest

from gpunodes.cli import app, changing
from gpunodes.cli.options import ClusterFlags
from gpunodes.cluster.machines import MachineSet
from gpunodes.core.errors import Failure
from gpunodes.health.report import Report
from gpunodes.plan.operators.next_release import Outlook
from gpunodes.workflows import upgrade
from support.world import World


@pytest.fixture
def suggested(monkeypatch, capsys):
    """The commands that are printed when a command's work is done by the given function."""
    world = World()
    world.is_remote, world.login = False, SimpleNamespace(server="https://lab", context="other")
    monkeypatch.setattr(ClusterFlags, "connect", lambda flags: world)
    monkeypatch.setattr(changing.Run, "close", lambda *_, **__: None)

    def run(arguments, workflow, work):
        monkeypatch.setattr(f"gpunodes.workflows.{workflow}", work)
        arguments = [*arguments.split(), "--context=other"]
        monkeypatch.setattr("sys.argv", ["gpunodes", *arguments])
        app.run(arguments)
        lines = "\n".join(capsys.readouterr()).splitlines()
        return [found for line in lines for found in re.findall(r"(?:: |afterwards )((?:gpunodes|oc) [^,]*)", line)]

    return run


def leaves_a_set(run, *_):
    run.ledger.track("pool-a", MachineSet(metadata={"name": "pool-a"}))
    return Report()


def stops_halfway(run, *_):
    leaves_a_set(run)
    run.started, ledger = run.connection.now(), run.ledger
    ledger.cordons, ledger.kept, ledger.holds, ledger.is_current = {"a"}, {"a"}, {"a"}, False
    raise Failure("Stopped.")


def test_the_command_that_removes_a_set_does_not_reach_the_rest_of_its_pool(suggested):
    def stops(run, *_):
        template = {"spec": {"metadata": {"labels": {"gpunodes/pool": "train"}}}}
        for name in ("train", "train-b"):
            run.ledger.track(name, MachineSet(metadata={"name": name}, spec={"template": template}))
        run.started = run.connection.now()
        raise Failure("Stopped.")

    commands = suggested("add --profile g2-standard-4", "add.add", stops)
    assert [command.split()[2] for command in commands if " remove " in command] == ["machineset/train", "train-b"]


@pytest.mark.parametrize(
    ("arguments", "workflow", "work", "number"),
    [
        ("add --profile g2-standard-4 --no-wait", "add.add", leaves_a_set, 1),
        ("add --profile g2-standard-4", "add.add", stops_halfway, 6),
        ("upgrade", "upgrade.upgrade", lambda *_: Report(), 1),
        ("upgrade --check", "upgrade.check_upgrade", lambda *_: Outlook((4, 20), (4, 21), "offered", [], []), 2),
        ("uninstall", "uninstall.uninstall", lambda *_: Report(), 1),
    ],
)
def test_each_suggested_command_names_the_context(suggested, monkeypatch, arguments, workflow, work, number):
    monkeypatch.setattr(upgrade, "newer_channel", lambda view: "v99")
    commands = suggested(arguments, workflow, work)
    assert [command.endswith(" --context=other") for command in commands] == [True] * number, commands
