"""Commands that only read."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.measure import in_turns, peak_megabytes, report, run
from gpunodes.adapters.kube.slim import slim
from gpunodes.core.queries import VERIFY_KINDS
from lab import fleet
from support.bundles import red_hats, tarred, under, write, zipped
from support.cli import EXAMPLES

MANUAL = """set -e
oc get machinesets.machine.openshift.io -n openshift-machine-api
oc get machines.machine.openshift.io -n openshift-machine-api
oc get nodes -l feature.node.kubernetes.io/pci-10de.present=true
oc get csv -n openshift-nfd
oc get pods -n openshift-nfd
oc get csv -n nvidia-gpu-operator
oc get clusterpolicy
oc get pods,daemonsets -n nvidia-gpu-operator"""
COMBINED = (
    "oc get -A machinesets.machine.openshift.io,machines.machine.openshift.io,nodes,csv,pods,daemonsets,clusterpolicy"
)
DIFF_BY_HAND = """set -e
oc get machinesets.machine.openshift.io -n openshift-machine-api
oc get machinesets.machine.openshift.io lab-x7k2p-worker-a -n openshift-machine-api -o json >/dev/null
oc create --dry-run=server -f {clone}"""


def start_up(lab, env, slow):
    commands = ["--help", "profiles", f"diff --from-file {EXAMPLES}/worker-machineset.yaml"]
    *ours, bare = in_turns([*(f"gpunodes {command}" for command in commands), "python -c pass"], env)
    for command, seconds in zip(commands, ours, strict=True):
        report(command.split(" /")[0], seconds=seconds, bare_python=bare)


def verify(lab, env, slow):
    for nodes, broken in ((8, False), (500, False), (500, True)):
        lab.populate(nodes, broken)
        ours, manual, combined = in_turns(["gpunodes verify", MANUAL, COMBINED], slow, code=int(broken))
        lab.relay.requests.clear()
        megabytes = round(peak_megabytes("gpunodes verify", env, int(broken)))
        report(
            f"verify, {nodes} nodes{', all broken' if broken else ''}",
            seconds=ours,
            eight_oc_calls=manual,
            times_faster=manual / ours,
            one_oc_get=combined,
            MB=megabytes,
            requests=len(lab.relay.requests),
        )
        if not broken:
            report(f"list, {nodes} nodes", seconds=in_turns(["gpunodes list"], slow, rounds=3)[0])


def diff(lab, env, slow):
    lab.reset()
    with tempfile.TemporaryDirectory() as folder:
        command, clone = "gpunodes diff --profile a2-highgpu-1g", f"{folder}/clone.json"
        in_turns([f"{command} -o json >{clone}"], env, rounds=1)
        ours, by_hand, with_google = in_turns(
            [f"CLOUDSDK_AUTH_ACCESS_TOKEN= {command}", DIFF_BY_HAND.format(clone=clone), command], slow
        )
    report("diff", seconds=ours, three_oc_calls=by_hand, with_cloud_checks=with_google)
    report("profiles --available", seconds=in_turns(["gpunodes profiles --available"], slow, rounds=3)[0])
    report("install -o yaml", seconds=in_turns(["gpunodes install -o yaml"], slow, rounds=3)[0])
    report("gather", seconds=in_turns(["d=$(mktemp -d); gpunodes gather --dest-dir $d; rm -r $d"], slow, rounds=1)[0])
    lab.compute.error = "hang"
    report("diff, Google never answers", seconds=in_turns([command], slow, rounds=1)[0])


def bundles(lab, env, slow):
    for broken in (False, True):
        for nodes in (500, 5000):
            with tempfile.TemporaryDirectory() as folder:
                write_bundle(Path(folder), nodes, broken)
                command = f"gpunodes verify --from-dir {folder}"
                [seconds] = in_turns([command], env, code=int(broken), rounds=3)
                title = f"verify --from-dir, {nodes} nodes{', all broken' if broken else ''}"
                report(title, seconds=seconds, MB=round(peak_megabytes(command, env, int(broken))))


def must_gather(lab, env, slow):
    for nodes in (50, 500):
        with tempfile.TemporaryDirectory() as folder:
            megabytes = write_must_gather(Path(folder), nodes)
            command = f"gpunodes verify --from-dir {folder}"
            title = f"verify --from-dir, {megabytes} MB of YAML, {nodes} nodes"
            report(title, seconds=run(command, env), MB=round(peak_megabytes(command, env)))


def unrelated_pods(lab, env, slow):
    """A must-gather of 8 GPU nodes, with and without 6,000 other pods in 60 namespaces."""
    quiet = list(fleet.objects(8))
    others = [fleet.other_pod(number, "worker-b", f"team-{number % 60}") for number in range(6000)]
    with tempfile.TemporaryDirectory() as folder:
        for name, objects in (("quiet", quiet), ("busy", quiet + others)):
            files = red_hats(objects)
            write(Path(folder), under(name, files) | {f"{name}.tar.gz": tarred(files), f"{name}.zip": zipped(files)})
        for ending in ("", ".zip", ".tar.gz"):
            without, beside = in_turns(
                [f"gpunodes verify --from-dir {folder}/{name}{ending}" for name in ("quiet", "busy")], env
            )
            title = f"--from-dir {ending or 'folder'}, 6,000 other pods"
            report(title, seconds=beside, without_them=without, times=beside / without)


def write_must_gather(folder, nodes):
    """Returns the megabytes of YAML, without the second copy of each pod."""
    files = {path: data for path, data in red_hats(fleet.objects(nodes)).items() if "/pods/" not in path}
    write(folder, files)
    return sum(map(len, files.values())) // 10**6


def write_bundle(folder, nodes, broken):
    """An index as `gather` writes it, for more nodes than the lab can hold."""
    by_name = {kind.name: (kind, []) for kind in VERIFY_KINDS}
    answers = {}
    for obj in fleet.objects(nodes, broken):
        if obj["kind"] in by_name:
            kind, items = by_name[obj["kind"]]
            items.append(slim(kind, obj))
            if obj["metadata"]["name"].startswith("nvidia-driver"):
                answers[f"Log/nvidia-gpu-operator/{obj['metadata']['name']}/nvidia-driver-ctr/True"] = fleet.DRIVER_LOG
    unfiltered = dict.fromkeys(["namespace", "labels", "fields", "problem"], "") | {"absent": False}
    listings = [unfiltered | {"resource": kind.resource, "items": items} for kind, items in by_name.values()]
    index = {"format": 1, "time": datetime.now(UTC).isoformat(), "listings": listings, "answers": answers}
    (folder / "gpunodes.json").write_text(json.dumps(index))
