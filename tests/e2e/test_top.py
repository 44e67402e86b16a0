"""`top` against the lab's exporters, through the real pod proxy, and against a real Prometheus."""

import json
import os
import pty
import signal
import subprocess
from functools import partial

import pytest
import yaml

from lab import fleet
from lab.baseline import WORK
from lab.kube.objects import new
from lab.metrics import monitoring
from lab.metrics.exporters import BUSY, exposition, gpu_labels, gpu_values
from lab.net.pki import Authority
from support.cli import EXAMPLES
from support.names import ADD, NO_GOOGLE, machines, names, unchanged

pytestmark = pytest.mark.cluster(lean=False)

HOUR = 3600


def by_node(usage):
    return {gpu["node"]: gpu for gpu in usage["gpus"]}


def problems(usage):
    return {node["name"]: node["problem"] for node in usage["nodes"]}


def fleet_of(lab, size):
    lab.populate(size)
    return names(lab.api.list("nodes", selector="nvidia.com/gpu.present=true"))


def example_rules():
    return [rule for role in yaml.safe_load_all((EXAMPLES / "rbac-top.yaml").read_text()) for rule in role["rules"]]


def test_it_shows_idle_time_and_its_cost_and_the_scale_that_it_prints_takes_the_idle_node(lab, cli):
    assert "no GPU node" in cli("top").out
    cli(*ADD, "--name", "train", "--replicas", "3", "--zone", "us-central1-a", "--zone", "us-central1-b", env=NO_GOOGLE)
    forgotten, working, hoarded = sorted(lab.usable_at)
    lab.run_pod("trainer", working, gpus=1)
    lab.run_pod("notebook", hoarded, gpus=1)
    lab.exporters.values[hoarded] = {"DEV_GPU_UTIL": 0}

    # One sample makes nothing idle.
    text = lab.wait_for(lambda: (result := cli("top", code=None)).out.count("%") == 3 and result.out)
    assert f"{BUSY}%" in text and f"{WORK}/trainer" in text and "No history: This cluster has no Route" in text
    assert "idle" not in text.lower() and "scale" not in text

    lab.monitoring.start()
    record = lab.monitoring.record
    record(gpu_labels(working, 0) | {"namespace": WORK, "pod": "trainer"}, [(24, 0, BUSY)])
    record(gpu_labels(hoarded, 0) | {"namespace": WORK, "pod": "notebook"}, [(24, 3, 60), (3, 0, 0)])
    record(gpu_labels(forgotten, 0) | {"namespace": "night-shift", "pod": "batch"}, [(24, 11, 99), (11, 10, 0)])
    record(gpu_labels(forgotten, 0), [(10, 0, 0)])
    cli("apply", "--dry-run=server", "-f", EXAMPLES / "rbac-top.yaml", program="oc")
    reader = {"KUBECONFIG": str(lab.kubeconfig_for(example_rules()))}
    usage = unchanged(lab, lambda: cli("top", "train", "-o", "json", env=reader)).json
    idle = [by_node(usage)[node]["idleSeconds"] for node in (working, hoarded, forgotten)]
    assert idle == pytest.approx([0, 3 * HOUR, 11 * HOUR], abs=600)
    price = usage["nodes"][0]["hourlyCost"]
    hours = {cost["namespace"]: cost["cost"] / price for cost in usage["idleCosts"]}
    assert hours == pytest.approx({"(no pod)": 10, WORK: 3, "night-shift": 1}, abs=0.2)
    assert lab.exporters.tokens == []

    lines = cli("top").out.splitlines()
    assert max(map(len, lines)) <= 80 and lines[-1].split() == ["gpunodes", "scale", "train", "--replicas", "2"]
    cli("-c", f"{lines[-1]} --yes", program="sh", env=NO_GOOGLE)
    left = names(machine for machine in lab.api.list("machines") if machine["metadata"]["name"].startswith("train"))
    assert (left, lab.evicted) == ([working, hoarded], [])


def test_the_ways_round_an_autoscaler_and_git_work(lab, cli):
    _, idle = fleet_of(lab, 2)
    machine_set = fleet.MACHINESET
    lab.monitoring.start()
    lab.monitoring.record(gpu_labels(idle, 0), [(2, 0, 0)])

    def follow_advice():
        [saving] = cli("top", "-o", "json", "--context", "lab").json["savings"]
        assert saving["idleNodes"] == [idle] and "gpunodes scale" not in saving["command"]
        cli("-c", saving["command"], program="sh")

    lab.api.patch("machinesets", machine_set, {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "gpus"}}})
    follow_advice()
    marked = [machine for machine in machines(lab, machine_set) if "delete-machine" in str(machine["metadata"])]
    assert names(marked) == [idle]

    target = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": machine_set}
    spec = {"minReplicas": 2, "maxReplicas": 4, "scaleTargetRef": target}
    lab.api.create(new("MachineAutoscaler", "gpus", spec=spec))
    follow_advice()
    assert lab.api.get("machineautoscalers", "gpus")["spec"]["minReplicas"] == 1


def test_the_history_query_is_not_misled(lab, cli):
    [node] = fleet_of(lab, 1)
    whole = [gpu_labels(node, index) for index in range(8)]
    slices = [gpu_labels(node, 8) | {"GPU_I_ID": str(number), "GPU_I_PROFILE": "3g.20gb"} for number in (1, 2, 3)]
    lab.exporters.answers[node] = exposition((labels, gpu_values(0)) for labels in whole + slices)
    lab.monitoring.start()
    record = lab.monitoring.record
    record(whole[0], [(30, 0, 0)])
    record(whole[1], [(0.02, 0.012, 0)])  # one sample
    record(whole[2], [(6, 2, 0), (2, 1.992, 40), (1.992, 0, 0)])  # one busy sample
    record(whole[3], [(6, 4, 0), (1, 0, 0)])  # a gap
    record(whole[4], [(6, 1, 0)])  # scrapes have ceased
    record(whole[5], [(6, 0, 0)])
    record(whole[5], [(6, 0, 35)], "DEV_ENC_UTIL")
    record(whole[6], [(6, 0, 2147483634)])  # DCGM's "not supported"
    record(whole[6], [(6, 0, 0)], "DEV_DEC_UTIL")
    record(whole[7] | {"namespace": "vision", "pod": "notebook"}, [(6, 5, 80), (5, 3, 0)], honor_labels=True)
    record(whole[7], [(3, 0, 0)], honor_labels=True)
    for labels in slices:
        record(labels, [(6, 0, 0)])  # GPU_UTIL says nothing of a slice
    record(slices[0], [(6, 0, 0.4)], "PROF_GR_ENGINE_ACTIVE")
    record(slices[1], [(6, 4, 0.4), (4, 0, 0.0002)], "PROF_GR_ENGINE_ACTIVE")

    usage = cli("top", "-o", "json").json
    idle = [gpu["idleSeconds"] and gpu["idleSeconds"] / HOUR for gpu in usage["gpus"]]
    assert idle == pytest.approx([24, None, 2, 1, None, 0, None, 5, 0, 4, None], abs=0.2)
    assert [index for index, gpu in enumerate(usage["gpus"]) if gpu["idleAtLeast"]] == [0, 3]
    hours = {cost["namespace"]: cost["gpuHours"] for cost in usage["idleCosts"]}
    assert hours.keys() == {"(no pod)", "vision"} and hours["vision"] == pytest.approx(2, abs=0.2)
    assert usage["savings"] == []
    longer = cli("top", "-o", "json", "--since", "7d").json["gpus"]
    assert (longer[0]["idleSeconds"] / HOUR, longer[1]["idleSeconds"]) == (pytest.approx(30, abs=0.7), None)


def test_without_history_it_says_why_and_the_token_goes_only_to_a_verified_host(lab, cli, tmp_path):
    fleet_of(lab, 1)
    lab.monitoring.start()

    def why_not(kubeconfig=lab.kubeconfig):
        usage = cli("top", "-o", "json", "--kubeconfig", kubeconfig).json
        assert (usage["gpus"][0]["usePercent"], usage["gpus"][0]["idleSeconds"]) == (0, None)
        return usage["history"]["problem"]

    def role_without(resource):
        return lab.kubeconfig_for([rule for rule in example_rules() if resource not in rule["resources"]])

    assert "has no GPU metrics" in why_not()
    assert "cluster-monitoring-view" in why_not(role_without("prometheuses/api"))
    lab.monitoring.answer = lambda request: request.reply(302, b"", [("Location", "/api/elsewhere")])
    lab.monitoring.tokens.clear()
    assert "HTTP 302" in why_not() and lab.monitoring.tokens == [lab.token]
    lab.monitoring.answer = lambda request: request.reply(200, b"<html>Sign in</html>")
    assert "does not answer as Prometheus" in why_not()

    lab.monitoring.tokens.clear()
    assert "takes only a token" in why_not(lab.client_cert_kubeconfig())
    assert "may not get the Route" in why_not(role_without("routes"))
    other_ca = {"data": {"ca-bundle.crt": Authority(tmp_path, "other-ca").file.read_text()}}
    lab.api.patch("configmaps", monitoring.CA_NAME, other_ca, monitoring.CA_NAMESPACE)
    careless = yaml.safe_load(lab.kubeconfig.read_text())
    careless["clusters"][0]["cluster"] = {"server": lab.relay.url, "insecure-skip-tls-verify": True}
    (tmp_path / "careless").write_text(yaml.safe_dump(careless))
    assert "cannot be verified" in why_not(tmp_path / "careless")
    assert lab.monitoring.tokens == []


def test_a_bad_exporter_costs_only_its_own_rows(lab, cli):
    exporters = lab.exporters
    bad = [
        (exporters.hang, "did not answer"),
        (exporters.trickle, "did not answer"),
        (exporters.flood, "exporter"),
        (exporters.bomb, "exporter"),
        (partial(exporters.flood, status=500), "exporter"),
        (lambda request: request.reply(401, b"who?"), "401"),
        (lambda request: request.reply(500, b"[" * 100_000), "HTTP 500"),
        (lambda request: request.hang_up(), "cannot be read"),
        (bytes(range(256)) * 40, "reports no GPU"),
        (b'DCGM_FI_DEV_GPU_UTIL{gpu="0" \x1b[2J 5\n', "format"),
    ]
    good, *others = fleet_of(lab, len(bad) + 1)
    exporters.answers |= {node: answer for node, (answer, _) in zip(others, bad, strict=True)}
    usage = cli("top", "-o", "json").json
    assert list(by_node(usage)) == [good]
    for node, (_, words) in zip(others, bad, strict=True):
        assert words in problems(usage)[node]

    # With nothing read, it could not tell.
    assert "0%" not in cli("top", f"node/{others[-1]}", code=3).out
    rules = [rule for rule in example_rules() if "pods/proxy" not in rule["resources"]]
    assert "pods/proxy" in cli("top", code=3, env={"KUBECONFIG": str(lab.kubeconfig_for(rules))}).out


def test_watch_redraws_sits_out_an_outage_and_ends_with_its_reader(lab, cli):
    [node] = fleet_of(lab, 1)
    command = ["gpunodes", "top", "--watch", "--interval", "1s"]
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, env=cli.env | {"TERM": "xterm"}, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        drawn = bytearray()

        def shows(text):
            drawn.extend(os.read(screen, 2**16))
            return text.encode() in drawn

        try:
            lab.wait_for(partial(shows, " 0%"))
            lab.relay.revoke(lab.token)
            lab.wait_for(partial(shows, "Not logged in"))
            lab.exporters.values[node] = {"DEV_GPU_UTIL": 42}
            lab.relay.reset()
            lab.wait_for(partial(shows, "42%"))
        finally:
            process.send_signal(signal.SIGINT)
    os.close(screen)
    assert process.returncode == 130 and b"\x1b[2K" in drawn

    first = cli("-c", f"{' '.join(command)} -o json | head -1", program="sh")
    assert (json.loads(first.out)["gpus"][0]["usePercent"], first.err) == (42, "")
