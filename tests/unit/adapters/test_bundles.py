"""Must-gathers as people send them: whose, how packed, and how damaged."""

import copy
import gzip
import json
import random
import re
import tarfile
import zipfile
from datetime import UTC, datetime
from functools import cache

import pytest
import yaml

from gpunodes.adapters.bundle import archive, describe, limits, lists
from gpunodes.adapters.bundle.reader import Bundle
from gpunodes.adapters.bundle.selectors import narrowed
from gpunodes.core import queries
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import name_of
from gpunodes.core.snapshot import Log
from gpunodes.health.report import Scope
from gpunodes.workflows.verify import look
from lab.sim.driver_logs import SECURE_BOOT
from support.bundles import CRDS, GPU_NAMESPACE, dump, dump_list, nvidias, red_hats, tarred, under, write, zipped
from support.cli import ROOT, SHARED
from support.world import World

CAPTURES = SHARED / "captures"
PODS = f"namespaces/{GPU_NAMESPACE}/core/pods.yaml"
SECURE = ["driver-secure-boot"]
UNREAD = ["could-not-read"]
APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X\xff"


def broken():
    world = World()
    world.crash_driver(SECURE_BOOT)
    return world


@cache
def broken_files(layout):
    world = broken()
    return layout(world.objects, world.logs)


def report_of(path):
    return look(Bundle(path), Scope(advice=True))


def errors(report):
    return [found.code.value for found in report.findings if found.is_blocking]


@pytest.fixture
def verdict(tmp_path):
    """The codes of the errors in a folder of these files."""
    return lambda files: errors(report_of(write(tmp_path, files)))


def refusal(tmp_path, data, name="sent"):
    with pytest.raises(BadInput) as raised:
        report_of(write(tmp_path, {name: data}) / name)
    return str(raised.value)


def link(name, target, type_=tarfile.SYMTYPE):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = type_, target
    return member


def without(files, *parts):
    return {path: data for path, data in files.items() if not any(part in path for part in parts)}


def littered(files):
    doubles = {re.sub(r"([^/]+)$", r"._\1", path): APPLE_DOUBLE for path in files}
    return files | doubles | under("__MACOSX", doubles) | {".DS_Store": APPLE_DOUBLE}


def resaved(files, save):
    return {path: save(data.decode()) if not path.endswith(".log") else data for path, data in files.items()}


WAYS = {
    "folder": lambda files: files,
    "nested": lambda files: under("case 123/Downloads/a/must-gather.local.1/quay-io-sha256-0", files),
    "littered": lambda files: littered(under("mg", files)),
    "crlf": lambda files: {path: data.replace(b"\n", b"\r\n") for path, data in files.items()},
    "utf-16": lambda files: resaved(files, lambda text: text.encode("utf-16")),
    "tar": lambda files: {"mg.tar": tarred(under(".", files), "")},
    "gz": lambda files: {"mg.tar.gz": tarred(littered(under("/tmp/mg", files)))},
    "bz2": lambda files: {"mg.tbz2": tarred(files, "bz2")},
    "xz": lambda files: {"mg.tar.xz": tarred(files, "xz")},
    "misnamed": lambda files: {"mg.tar.gz": tarred(files, "")},
    "zip": lambda files: {"MG.ZIP": zipped(littered(under("mg", files)))},
    "powershell": lambda files: {"mg.zip": zipped({path.replace("/", "\\"): data for path, data in files.items()})},
    "tar in zip": lambda files: {"mg.zip": zipped({"mg.tar.gz": tarred(files)})},
    "zip in tar": lambda files: {"mg.tgz": tarred({"mg.zip": zipped(files)})},
    "beside its copy": lambda files: {"mg.zip": zipped(under("mg", files))} | under("mg", files),
    "beside a broken archive": lambda files: {"other.zip": b"PK\x03\x04"} | under("mg", files),
}


@pytest.mark.parametrize("layout", [red_hats, nvidias])
@pytest.mark.parametrize("way", WAYS)
def test_however_it_is_sent_the_cause_is_found_in_its_logs(tmp_path, layout, way):
    files = WAYS[way](broken_files(layout))
    report = report_of(write(tmp_path, files))
    assert errors(report) == SECURE
    assert report.findings[0].evidence == broken().verdict().findings[0].evidence
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == len(files)


@pytest.mark.parametrize("layout", [red_hats, nvidias])
def test_a_healthy_cluster_is_ready_with_no_warning(tmp_path, layout):
    report = report_of(write(tmp_path, layout(World(2).objects)))
    assert (report.findings, [node.gpus for node in report.nodes]) == ([], [1, 1])


def test_the_command_reads_an_archive_and_says_what_was_not_checked(offline):
    write(offline.folder, {"sent": tarred(broken_files(nvidias))})
    result = offline("verify", "--from-dir", "sent", "-o", "json", code=1)
    assert result.json["findings"][0]["code"] == SECURE[0] and "Not checked" in result.err
    assert "does not exist" in offline("verify", "--from-dir", "nothing", code=2).err


def test_our_own_bundle_in_an_archive(tmp_path):
    stored = ROOT / "tests" / "stored" / "bundle-format-1"
    write(tmp_path, {"b.zip": zipped({"a/b/gpunodes.json": (stored / "gpunodes.json").read_bytes()})})
    assert report_of(tmp_path).findings == report_of(stored).findings != []


def test_a_default_must_gather_cannot_tell_until_nvidias_is_beside_it(tmp_path):
    default = without(broken_files(red_hats), f"{GPU_NAMESPACE}/core", f"{GPU_NAMESPACE}/pods", f"{GPU_NAMESPACE}/apps")
    default = without(default, f"{GPU_NAMESPACE}.yaml", "nvidia.com/")
    alone = report_of(write(tmp_path, under("mg/quay-io", default)))
    assert errors(alone) == UNREAD and "gpunodes gather" in alone.findings[0].remedy.text
    both = report_of(write(tmp_path, {"nvidia.tar.gz": tarred(broken_files(nvidias))}))
    assert errors(both) == SECURE and name_of(both.nodes[0].target.machine_set)


def test_must_gathers_of_two_clusters_or_two_days_are_refused(tmp_path):
    def of_cluster(layout, cluster_id):
        world = World()
        world.one("ClusterVersion")["spec"]["clusterID"] = cluster_id
        return under(layout.__name__, layout(world.objects))

    assert "different clusters" in refusal(tmp_path, zipped(of_cluster(red_hats, "a") | of_cluster(nvidias, "b")))
    older = broken_files(red_hats) | {"timestamp": b"2020-01-01 00:00:00 +0000 UTC"}
    two = under("monday/image", older) | under("tuesday/image", broken_files(red_hats))
    assert "Name one of them" in refusal(tmp_path, zipped(two))


def test_no_file_means_no_objects_only_where_they_were_collected(tmp_path):
    files = without(broken_files(red_hats), "/subscriptions/", "/machinesets/")
    full = Bundle(write(tmp_path / "full", files))
    for query in (queries.SUBSCRIPTIONS, queries.MACHINE_SETS, queries.CSRS, queries.events_in(GPU_NAMESPACE)):
        assert full.listing(query)[:3] == ([], False, ""), query
    assert full.listing(queries.pods_in("elsewhere")).problem and full.listing(queries.DEVICE_CONFIGS).absent
    inspect = Bundle(write(tmp_path / "inspect", without(files, "customresourcedefinitions")))
    assert inspect.listing(queries.SUBSCRIPTIONS).problem and inspect.listing(queries.MACHINE_SETS).problem


def test_a_must_gather_shows_that_the_operators_are_missing(verdict):
    world = World()
    world.unlabelled()
    for namespace in (GPU_NAMESPACE, "openshift-nfd"):
        world.uninstall(namespace)
    crd = f"{CRDS}/subscriptions.operators.coreos.com.yaml"
    assert verdict(red_hats(world.objects) | {crd: b""}) == errors(world.verdict()) == ["nfd-missing"]


@pytest.mark.parametrize("damage", [b"", b"\0\0\0", b"apiVersion: v1\nitems:\n- metadata: {name: 'cut", b"[1]"])
def test_damage_matters_only_where_the_verdict_needs_the_file(tmp_path, damage):
    files = broken_files(red_hats)
    paths = ("core/pods.yaml", "apps/daemonsets.yaml", "operators.coreos.com/subscriptions/a.yaml")
    unneeded = dict.fromkeys((f"namespaces/shop/{path}" for path in paths), damage)
    assert errors(report_of(write(tmp_path, files | unneeded))) == SECURE
    node = next(path for path in files if "/nodes/" in path and "gpu" in path)
    report = report_of(write(tmp_path, {node: damage}))
    assert errors(report) == UNREAD and node.rpartition("/")[2][:20] in report.findings[0].evidence


def test_a_list_that_is_cut_between_lines_is_not_taken_for_whole(tmp_path):
    files = red_hats(World().objects)
    cut = {PODS: files[PODS][: files[PODS].rindex(b"\n- ", 0, len(files[PODS]) // 2) + 1]}
    assert errors(report_of(write(tmp_path / "with-copies", files | cut))) == []
    assert errors(report_of(write(tmp_path / "alone", without(files, "/pods/") | cut))) == UNREAD


def test_a_cut_node_without_gpus_is_ignored(verdict):
    cut = b"kind: Node\nmetadata:\n  labels: {role: master}\n  name: master-0\nspec:\n  providerID: 'gce://"
    assert verdict(broken_files(red_hats) | {"cluster-scoped-resources/core/nodes/master-0.yaml": cut}) == SECURE


@pytest.mark.parametrize(
    "spell",
    [
        lambda pods: json.dumps({"items": pods}).encode(),
        lambda pods: b"\n---\n".join(map(dump, pods)),
        lambda pods: dump_list(pods[:2]) + b"---\n" + dump_list(pods[2:]),
        lambda pods: yaml.safe_dump({"items": [pod | {"same": pods[0]["status"]} for pod in pods]}).encode(),
        lambda pods: (
            dump_list(pods).replace(b"\n", b"\n  ").replace(b"\n  items:", b"\nitems:").split(b"\n  kind: L")[0]
        ),
    ],
    ids=["json", "documents", "two lists", "aliases", "indented"],
)
def test_lists_that_oc_did_not_write(verdict, spell):
    pods = [pod for pod in broken().all("Pod") if pod["metadata"]["namespace"] == GPU_NAMESPACE]
    copies = [path for path in broken_files(red_hats) if "/pods/" in path and path.endswith(".yaml")]
    assert verdict(without(broken_files(red_hats), *copies) | {PODS: spell(pods)}) == SECURE


def test_other_peoples_pods_are_not_parsed_but_their_gpu_pods_are(tmp_path, monkeypatch):
    world = World()
    job = world.pending_pod("0/3 nodes are available", resource="nvidia.com/mig-1g.5gb")
    for number in range(300):  # enough for several chunks
        web = copy.deepcopy(job) | {"padding": "x" * 10_000}
        web["metadata"]["name"], web["spec"]["containers"] = f"web-{number}", []
        world.objects.insert(0 if number % 2 else len(world.objects), web)
    write(tmp_path, red_hats(world.objects))
    parsed, parse = [], lists.parse_documents
    monkeypatch.setattr(
        lists, "parse_documents", lambda data, *more, **options: parsed.append(data) or parse(data, *more, **options)
    )
    assert [found.objects for found in report_of(tmp_path).findings] == [("pod/work/job",)]
    assert parsed and not any(b"web-" in data for data in parsed)


@pytest.mark.parametrize("left_out", [(), ("gpu_operand_",)], ids=["now", "old releases"])
def test_nvidias_without_a_cluster_policy_has_only_the_nodes_labels(verdict, left_out):
    world = World()
    world.unclaimed()
    world.drop("ClusterPolicy")
    assert verdict(without(nvidias(world.objects), *left_out)) == errors(world.verdict()) != []


def test_nvidias_script_that_stopped_early_or_was_cut_short(tmp_path):
    log = b"FATAL: could not find the GPU Operator Pod ...\n"
    stopped = report_of(write(tmp_path / "a", {"must-gather.log": log, "must-gather.stderr.log": b""}))
    assert stopped.exit_code == 3 and "could not find the GPU Operator Pod" in stopped.findings[0].evidence
    files = nvidias(World().objects)
    for kept in (0, 400):
        cut = files | {"gpu_nodes.descr": files["gpu_nodes.descr"][:kept]}
        assert errors(report_of(write(tmp_path / "b", cut))) == UNREAD


@pytest.mark.parametrize(
    ("name", "phase", "machine_type", "expected"),
    [
        ("", "Running", "a2-highgpu-1g", []),
        ("", "Running", "a2-highgpu-2g", ["gpus-missing"]),
        ("other", "Failed", "a2-highgpu-1g", ["machine-failed"]),
        ("other", "Failed", "n2-standard-4", []),
        ("other", "", "", []),
        ("not-labelled", "Running", "a2-highgpu-1g", UNREAD),
    ],
)
def test_nvidias_table_of_machines(verdict, name, phase, machine_type, expected):
    world = World()
    rows = [("NAME", "PHASE", "TYPE", "AGE"), (name or world.name, phase, machine_type, "2h")]
    table = "".join("{:40}{:10}{:16}{}\n".format(*row) for row in rows)
    assert verdict(nvidias(world.objects) | {"all_machines.list": table.encode()}) == expected


def test_events_from_a_description():
    [described] = describe.descriptions(
        "Name:  driver\nNamespace:  ns\nEvents:\n"
        "  Type     Reason     Age                  From     Message\n"
        "  ----     ------     ----                 ----     -------\n"
        "  Normal   Scheduled  <unknown>                     Assigned ns/driver  to a node\n"
        "  Warning  Unhealthy  2m10s (x9 over 1h)   kubelet  spec.containers{ctr}: Startup probe failed: first\n"
        "No devices were found: none\n"
        "  Warning  BackOff  5s  kubelet  Back-off restarting\n"
    )
    scheduled, probe, back_off = describe.events(described, "Pod", datetime(2027, 1, 1, 12, tzinfo=UTC))
    assert (scheduled["message"], back_off["message"]) == ("Assigned ns/driver  to a node", "Back-off restarting")
    assert probe["message"] == "Startup probe failed: first\nNo devices were found: none"
    assert (probe["count"], probe["firstTimestamp"][11:19], probe["lastTimestamp"][11:19]) == (
        9,
        "11:00:00",
        "11:57:50",
    )
    assert probe["involvedObject"]["fieldPath"] == "spec.containers{ctr}"


def test_links_and_dots_lead_nowhere(tmp_path):
    files = broken_files(red_hats)
    node = next(path for path in files if "/nodes/" in path and "gpu" in path)
    outside = write(tmp_path, {"outside.yaml": files[node]}) / "outside.yaml"
    rest = without(files, node)
    strays = {f"../{node}": b"junk", f"x/../{node}": b"junk"}
    hard = tarred(rest | strays | {"first-name": files[node]}, extra=[link(node, "first-name", tarfile.LNKTYPE)])
    assert errors(report_of(write(tmp_path / "hard", {"a.tgz": hard}))) == SECURE
    soft = tarred(rest, extra=[link(node, str(outside))])
    assert errors(report_of(write(tmp_path / "soft", {"a.tgz": soft}))) == UNREAD
    folder = write(tmp_path / "disk", rest)
    (folder / node).parent.mkdir(parents=True, exist_ok=True)
    (folder / node).symlink_to(outside)
    (folder / "loop").symlink_to(folder)
    assert "is a link" in report_of(folder).findings[0].evidence


@pytest.mark.parametrize("plain", [0, 20_000])
def test_a_large_tars_objects_are_held_compressed_and_all_count_towards_the_limit(tmp_path, monkeypatch, plain):
    monkeypatch.setattr(archive, "_KEPT_PLAIN", plain)
    assert errors(report_of(write(tmp_path, {"a.tgz": tarred(broken_files(red_hats))}))) == SECURE
    monkeypatch.setattr(limits, "KEPT_LIMIT", 40_000)
    noise = {f"namespaces/{number}/core/pods.yaml": random.Random(number).randbytes(9000) for number in range(5)}
    assert "What is needed of" in refusal(tmp_path, tarred(noise))


def test_a_log_that_was_not_kept_is_read_in_a_second_pass(tmp_path):
    files = broken_files(red_hats) | {"namespaces/shop/pods/web/app/app/logs/current.insecure.log": b"hello\n"}
    bundle = Bundle(write(tmp_path, {"a.tgz": tarred(files)}))
    assert bundle.answer(Log("shop", "web", "app", False)) == "hello"


@pytest.mark.parametrize("pack", [zipped, tarred, lambda files: tarred(files, "xz"), lambda files: tarred(files, "")])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, pack):
    data = pack(broken_files(nvidias))
    for size in (len(data) // 2 // 512 * 512, len(data.rstrip(b"\0")) - 6):
        assert "cut short" in refusal(tmp_path, data[:size])


def test_what_is_no_bundle_is_refused(tmp_path):
    assert "is not a folder, a zip, or a tar" in refusal(tmp_path, b"7z\xbc\xaf")
    assert "holds no tar" in refusal(tmp_path, gzip.compress(b"a log\n" * 200))
    assert "neither" in refusal(tmp_path, zipped({"a.txt": b""}))
    assert "Deflate" in refusal(tmp_path, zipped({"a": b""}, zipfile.ZIP_BZIP2))
    assert "inside 2 archives" in refusal(tmp_path, zipped({"a.zip": zipped({"b.zip": zipped({"c": b""})})}))


@pytest.mark.parametrize(
    ("type_", "size", "says"), [(tarfile.REGTYPE, 2**32, "unpacks"), (tarfile.XHDTYPE, 2**29, "header")]
)
def test_a_bomb_is_refused_by_its_header(tmp_path, type_, size, says):
    member = tarfile.TarInfo("zeros")
    member.type, member.size = type_, size
    message = refusal(tmp_path, gzip.compress(member.tobuf() + bytes(4096)))
    assert says in message and "limit" in message


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_too_many_entries_are_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(limits, "ENTRY_LIMIT", 50)
    assert "limit of 50 files" in refusal(tmp_path, pack({str(number): b"" for number in range(51)}))


def test_too_many_values_are_refused_before_they_are_built(tmp_path):
    policy = {"cluster_policy.yaml": b"[" + b"{}," * 1_100_000 + b"]"}
    assert "2,000,000 values" in refusal(tmp_path, zipped(broken_files(nvidias) | policy))
    assert "20,000,000 values" in refusal(tmp_path, zipped({"gpunodes.json": b"[" + b"[]," * 10_000_001}))


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("a", "xy"), ("!a", "z"), ("a=1", "x"), ("a!=1", "yz"), ("a in (1, 2),a!=2", "x"), ("a notin (1,2)", "z")],
)
def test_label_selectors(selector, expected):
    labels = {"x": {"a": "1"}, "y": {"a": "2"}, "z": {}}
    items = [{"metadata": {"name": name, "labels": own}} for name, own in labels.items()]
    assert "".join(map(name_of, narrowed(items, queries.Query(queries.POD, labels=selector)))) == expected


@pytest.mark.skipif(not CAPTURES.exists(), reason="needs the reference material")
def test_real_captures():
    t4 = Bundle(CAPTURES / "nvidia-must-gather-t4")
    report = look(t4, Scope(advice=True))
    assert (errors(report), [node.gpus for node in report.nodes]) == ([], [1])
    assert t4.now() == datetime(2023, 3, 2, 16, 38, 54, tzinfo=UTC)
    [node] = t4.listing(queries.NODES).items
    assert node["spec"]["taints"] == [{"key": "nvidia.com/gpu", "value": "NONE", "effect": "NoSchedule"}]
    assert node["metadata"]["annotations"]["machineconfiguration.openshift.io/state"] == "Done"
    assert "BackOff" in [event["reason"] for event in t4.listing(queries.events_in("redhat-nvidia-gpu-addon")).items]
    assert errors(report_of(CAPTURES / "must-gather-gcp-4.18")) == ["no-gpu-nodes"]
