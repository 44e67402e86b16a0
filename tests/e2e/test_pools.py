"""Pools and the search for stock, against the lab's Compute Engine."""

import signal
import threading
import time
from contextlib import contextmanager

import pytest

from lab.sim import machinesets
from support.names import ADD, NO_GOOGLE, codes, gpu_sets, machines, provider, unchanged
from support.stops import FAST, vms_by_set
from support.terminal import on_terminal

A, B, C, F = ZONES = [f"us-central1-{letter}" for letter in "abcf"]
A100, L4 = "a2-highgpu-1g", "g2-standard-4"
LLM = (*ADD, "--name", "llm")


@pytest.fixture(autouse=True)
def fast(lab):
    lab.clock.set(**FAST | {"provision": 0.2})


def dry(lab, machine_type=A100, **stock):
    """No zone has the type, except those named by their letter."""
    lab.compute.stock |= {(zone, machine_type): stock.get(zone[-1], 0) for zone in ZONES}


def inserts(lab):
    return lab.compute.calls["instances.insert"]


@contextmanager
def never_more_vms_than(lab, most):
    seen, done = [0], threading.Event()

    def count():
        while not done.wait(0.01):
            seen[0] = max(
                seen[0], sum(bool(vm["gpus"]) and not vm["doomed"] for vm in list(lab.compute.instances.values()))
            )

    counting = threading.Thread(target=count)
    counting.start()
    try:
        yield
    finally:
        done.set()
        counting.join()
    assert seen[0] == most


def test_a_pool_fills_from_two_zones_and_a_second_choice_and_is_one_name_from_then_on(lab, cli):
    dry(lab, a=1, c=1)
    command = (*LLM, "--or", L4, "--replicas", "3", "--max-price", "11.5")
    with never_more_vms_than(lab, 3):
        result = cli(*command, "-o", "name")
    sets = ["llm", f"llm--{L4}-a", "llm-c"]
    assert gpu_sets(lab) == sorted(result.out.split()) == sets and vms_by_set(lab) == dict.fromkeys(sets, 1)
    assert all(len(machines(lab, name)) == 1 for name in sets), "no refused Machine is left"
    assert len(lab.api.list("nodes", selector="gpunodes/pool=llm")) == 3
    assert "about $11.01/hour" in result.err and f"2. {L4}" in result.err
    unchanged(lab, lambda: cli(*command))

    assert [line.split("  1 x")[0].rstrip() for line in cli("list").out.splitlines()[2:5]] == [
        f"  {name}" for name in sets
    ]
    assert "3 GPUs usable" in cli("verify", "llm").out and "1 GPU usable" in cli("verify", "machineset/llm").out
    assert "over-max-price" in unchanged(lab, lambda: cli("scale", "llm", "--replicas", "9", "--yes", code=1)).err
    lab.run_pod("job", machines(lab, sets[1])[0]["status"]["nodeRef"]["name"], gpus=1)
    cli("scale", "llm", "--replicas", "1", "--yes")
    assert (vms_by_set(lab), lab.evicted) == ({sets[1]: 1}, [])
    cli("remove", "pool/llm", "--yes", "--force")
    assert gpu_sets(lab) == [] and not vms_by_set(lab)


def test_a_slow_machine_api_costs_no_granted_vm(lab, cli, monkeypatch):
    dry(lab, a=1, b=1)
    reconcile, resumes_at = machinesets.reconcile, []

    def with_lag(world):
        shrunk = [
            one for one in world.all("machinesets") if "gpunodes/wanted" in one["metadata"].get("annotations", {})
        ]
        if shrunk and not resumes_at:
            resumes_at.append(time.monotonic() + 3)
        if not resumes_at or time.monotonic() > resumes_at[0]:
            reconcile(world)

    monkeypatch.setattr(machinesets, "reconcile", with_lag)
    cli(*LLM, "--replicas", "2", "--until", "machine")
    assert vms_by_set(lab) == {"llm": 1, "llm-b": 1} and inserts(lab) == 3


def test_a_search_stops_for_nodes_that_another_run_has_got(lab, cli):
    dry(lab, L4, b=1)
    command = ("add", "--profile", L4, "--until", "machine")

    class Late:
        """An answer that is typed once another run has filled the pool."""

        def __str__(self):
            cli(*command, "--yes")
            dry(lab, L4, a=1)
            return "y"

    code, lines = on_terminal(cli, *command, answer=Late())
    assert code == 1 and "set-changed" in "".join(lines)
    assert sum(vms_by_set(lab).values()) == len(gpu_sets(lab)) == 1


def test_a_search_that_the_server_stops_leaves_no_empty_set(lab, cli):
    dry(lab, L4, b=1)

    def forbid_the_next_set(_, request):
        if request.command == "PATCH":
            lab.relay.fail_next(403, method="POST", plural="machinesets")

    lab.relay.before_write = forbid_the_next_set
    cli("add", "--profile", L4, "--until", "machine", "--yes", code=1)
    assert gpu_sets(lab) == []


def test_a_wait_for_stock_that_is_killed_goes_on_from_the_cluster_alone(lab, cli):
    lab.clock.set(**FAST)
    dry(lab)
    dry(lab, L4)
    running = cli.start(*LLM, "--or", L4, "--replicas", "2", "--zone", A, "--wait-for-stock", "6h")
    lab.wait_for(lambda: "Next try at" in running.err)
    assert f"has 0 of 2 nodes. Google is out of stock in {A} for {A100}; in {A} for {L4}." in running.err
    running.process.kill()
    lab.compute.schedule({(A, L4): 2}, inserts=6)  # in the second round of the next run
    result = cli(*LLM, "--wait-for-stock", "1s")
    assert vms_by_set(lab) == {f"llm--{L4}-a": 2} and gpu_sets(lab) == [f"llm--{L4}-a"], result.err
    assert "gpunodes/wanted" not in lab.api.get("machinesets", f"llm--{L4}-a")["metadata"]["annotations"]


def test_a_wait_ends_with_no_set_on_a_signal_and_when_someone_removes_the_pool(lab, cli):
    dry(lab)
    for stop in (lambda run: run.process.send_signal(signal.SIGINT), lambda run: cli("remove", "llm", "--yes")):
        running = cli.start(*LLM, "--zone", A, "--wait-for-stock", "6h")
        lab.wait_for(lambda: "Next try at" in running.err)  # noqa: B023
        stop(running)
        assert running.finish(None).code in (1, 130)
        lab.wait_for(lambda: gpu_sets(lab) == [])


def test_all_or_nothing_gives_a_part_back_before_it_asks_again(lab, cli):
    dry(lab, a=1, b=2)
    with never_more_vms_than(lab, 2):
        cli(*LLM, "--replicas", "2", "--all-or-nothing")
    assert vms_by_set(lab) == {"llm": 2} and provider(lab.api.get("machinesets", "llm"))["zone"] == B
    lab.compute.stock[B, A100], lab.compute.stock[C, A100] = 1, 9
    assert "gcp-stockout" in cli("scale", "llm", "--replicas", "4", "--yes", code=1).err
    assert vms_by_set(lab) == {"llm": 2} and gpu_sets(lab) == ["llm"]


def test_without_google_the_machines_alone_lead_through_the_clusters_zones(lab, cli):
    dry(lab)
    cli(*LLM, "--or", L4, env=NO_GOOGLE)
    assert vms_by_set(lab) == {f"llm--{L4}-a": 1} and gpu_sets(lab) == [f"llm--{L4}-a"]


def test_a_rate_limit_is_sat_out_a_quota_skips_the_choice_and_a_fatal_error_ends_it_all(lab, cli):
    lab.compute.rate_limited_inserts = 1
    cli(*LLM, "--or", L4, "--until", "machine")
    assert (gpu_sets(lab), inserts(lab)) == (["llm"], 2)

    lab.compute.quota["NVIDIA_A100_GPUS"] = 1
    said = cli("scale", "llm", "--replicas", "2", "--yes", env=NO_GOOGLE).err
    assert vms_by_set(lab) == {"llm": 1, f"llm--{L4}-a": 1} and f"Trying {B}" not in said

    lab.faults.insert_error = (412, "Constraint constraints/compute.vmExternalIpAccess violated")
    result = cli(
        *ADD, "--name", "other", "--profile", L4, "--or", "n1-t4", "--wait-for-stock", "1h", "-o", "json", code=1
    )
    assert codes(result.json) == ["gcp-org-policy"] and "Trying" not in result.err
    assert not [name for name in gpu_sets(lab) if name.startswith("other")]


def test_an_autoscaled_pool_falls_back_in_order(lab, cli):
    dry(lab)
    # By name alone the lab's autoscaler would take the L4 before the T4.
    cli(*LLM, "--or", "n1-t4:spot", "--or", L4, "--autoscale", "0:3")
    lab.submit_pod("job", gpus=1)
    lab.wait_for(lambda: lab.api.get("pods", "job", "work")["spec"].get("nodeName"))
    assert vms_by_set(lab) == {"llm--n1-t4-spot-a": 1}
    cli(*LLM, "--or", "n1-t4:spot", "--no-wait")
    assert gpu_sets(lab) == ["llm", "llm--n1-t4-spot-a"]
    cli("remove", "llm", "--yes", "--force")
    priorities = lab.api.get("configmaps", "cluster-autoscaler-priority-expander", "openshift-machine-api")
    assert "llm" not in priorities["data"]["priorities"] and not lab.api.list("machineautoscalers")


def test_an_autoscaled_sets_minimum_moves_to_a_zone_with_stock_and_is_not_split(lab, cli):
    dry(lab, b=1)
    assert "gcp-stockout" in cli(*ADD, "--autoscale", "2:3", code=1).err
    [name] = gpu_sets(lab)
    assert (
        len(machines(lab, name)) == 1
        and name.endswith("-b")
        and [one["metadata"]["name"] for one in lab.api.list("machineautoscalers")] == [name]
    )


@pytest.mark.parametrize(("options", "writes"), [((), (3, 5)), (("--all-or-nothing",), (3,))])
def test_a_search_that_is_killed_at_a_write_converges_and_never_passes_the_count(lab, cli, options, writes):
    command = (*LLM, "--or", L4, "--replicas", "2", "--no-zone-fallback", "--until", "machine", *options)
    for nth in writes:
        lab.reset(lean=True)
        lab.clock.set(**FAST | {"delete": 1})
        lab.compute.returns_stock = True
        dry(lab, a=1)
        lab.relay.writes.clear()
        with never_more_vms_than(lab, 2):
            running = cli.start(*command, env=NO_GOOGLE)
            lab.relay.before_write = lambda number, _: number == nth and running.process.kill()  # noqa: B023
            running.finish(-signal.SIGKILL)
            lab.relay.before_write = None
            cli(*command, env=NO_GOOGLE)
        expected = {f"llm--{L4}-a": 2} if options else {"llm": 1, f"llm--{L4}-a": 1}
        assert (vms_by_set(lab), gpu_sets(lab)) == (expected, list(expected)), f"write {nth}"
