"""Carrying out a step on a cluster that may have changed since the plan."""

import copy
from unittest import mock

import pytest

from gpunodes.core import queries
from gpunodes.engine.writing import perform
from gpunodes.plan.steps import Step
from support.world import World


@pytest.mark.parametrize(("planned_state", "is_deleted"), [("TERMINATED", False), ("RUNNING", True)])
def test_a_machine_is_spared_only_for_a_vm_that_the_plan_did_not_know_of(planned_state, is_deleted):
    """A reclaimed Spot VM may still read as running, while its Node alone has the notice."""
    running = World().machine
    planned = copy.deepcopy(running)
    planned["status"]["providerStatus"] = {"instanceState": planned_state}
    cluster = mock.Mock(get=lambda kind, obj: running)
    perform(cluster, Step("delete", queries.MACHINE, planned, planned))
    assert cluster.delete.called == is_deleted
