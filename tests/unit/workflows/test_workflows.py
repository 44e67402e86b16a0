"""Corners of the workflows that the lab cannot be brought into at will."""

import threading
from types import SimpleNamespace

import pytest

from gpunodes.adapters.bundle import oc
from gpunodes.adapters.kube.session import ApiError
from gpunodes.cluster.gpus import MIG_LABEL, PLUGIN_CONFIG_LABEL
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import ensure, name_of
from gpunodes.workflows.add import _not_shared
from gpunodes.workflows.gather import gather
from gpunodes.workflows.smoke import smoke_test
from support.world import World


def test_gather_refuses_a_folder_that_it_cannot_look_at(tmp_path, monkeypatch):
    monkeypatch.setattr(oc, "require_oc", lambda: None)
    with pytest.raises(BadInput, match="Cannot write to"):
        gather(None, None, tmp_path / ("x" * 300))  # fails as a forbidden folder does, and for root too


def test_a_test_pod_that_is_admitted_after_another_was_refused_is_deleted_too():
    pods, deleted, admitted = set(), threading.Event(), threading.Event()

    def create(kind, pod, dry_run=False):
        if dry_run:
            return
        if name_of(pod).endswith("-0"):
            raise ApiError(403, b"exceeded quota")
        deleted.wait(0.1)
        pods.add(name_of(pod))
        admitted.set()

    def delete(kind, pod):
        pods.discard(name_of(pod))
        if name_of(pod).endswith("-1"):
            deleted.set()

    world = World(2)
    world.is_remote, world.login = False, SimpleNamespace(namespace="work")
    world.cluster = SimpleNamespace(create=create, delete=delete)
    with pytest.raises(ApiError, match="exceeded quota"):
        smoke_test(world, None, world.verdict(), None, None, deadline=0)
    assert admitted.wait(5) and not pods


def test_a_node_that_lacks_both_kinds_of_sharing_is_named_once():
    report = World().verdict()
    target = report.nodes[0].target
    labels = ensure(target.machine_set, "spec", "template", "spec", "metadata", "labels")
    labels |= {MIG_LABEL: "all-1g.5gb", PLUGIN_CONFIG_LABEL: "four"}
    [found] = _not_shared(report)
    assert found.message.count(target.name) == 1
