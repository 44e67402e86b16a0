"""No bill is hidden, and success is what was asked for, however a command ends and whoever else acts."""

import signal
import subprocess
from xml.etree import ElementTree

import pytest

from lab.kube.objects import new
from support.names import ADD, NO_GOOGLE, SECURE_BOOT_LOG, SET, gpu_sets, machines, names, policy, unchanged
from support.stops import vms_by_set

pytestmark = pytest.mark.usefixtures("without_google")

TWO_ZONES = ("--zone", "us-central1-a", "--zone", "us-central1-b")


def resize(lab, replicas):
    lab.api.patch("machinesets", SET, {"spec": {"replicas": replicas}})


def waiting_for_driver(lab, cli, *options):
    lab.clock.driver = 600
    running = cli.start(*ADD, *options)
    lab.wait_for(lambda: "driver" in running.err.partition("Created")[2])
    return running


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_clean_up_needs_no_terminal(lab, cli, sent):
    lab.clock.driver = 600
    command = ["gpunodes", *ADD, *TWO_ZONES, "--cleanup-on-failure"]
    with subprocess.Popen(command, env=cli.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        lab.wait_for(lambda: len(vms_by_set(lab)) == 2)
        process.stdout.close()
        process.send_signal(sent)
    assert process.returncode == 130
    lab.wait_for(lambda: not vms_by_set(lab))


@pytest.mark.cluster(operators=False)
def test_a_reader_that_leaves_does_not_stop_the_install(lab, cli):
    cli("-c", f"gpunodes {' '.join(ADD)} 2>&1 | grep -m1 Created", program="sh")
    assert policy(lab) and lab.usable_at


def test_a_closed_output_is_no_error_and_a_full_one_is_named(offline):
    offline("-c", "gpunodes profiles >&-", program="sh")
    assert "No space left" in offline("-c", "gpunodes profiles >/dev/full", program="sh", code=None).err
    assert offline("-c", "gpunodes profiles >/dev/full", program="sh", code=None).code not in (0, 70)


def test_a_vm_that_outlives_the_clean_up_is_reported(lab, cli):
    running = waiting_for_driver(lab, cli, "--cleanup-on-failure", "-o", "json")
    [node] = names(machines(lab))
    lab.run_pod("web", node, labels={"app": "web"})
    lab.protect({"app": "web"})
    running.process.send_signal(signal.SIGINT)
    result = running.finish(130)
    [entry] = result.json["machineSets"]
    assert [(machine["name"], machine["billed"]) for machine in entry["machines"]] == [(node, True)]
    assert "is being removed, and has 1 VM left" in result.err


def test_the_clean_up_of_a_set_that_someone_has_deleted(lab, cli):
    running = waiting_for_driver(lab, cli, "--cleanup-on-failure")
    lab.api.delete("machinesets", SET)
    assert "was deleted" in running.finish(1).err
    assert not vms_by_set(lab)


def test_a_forbidden_clean_up_does_not_hide_why_the_command_failed(lab, cli):
    lab.faults.driver_log = SECURE_BOOT_LOG
    lab.relay.fail_next(403, method="DELETE", plural="machinesets")
    said = cli(*ADD, "--cleanup-on-failure", code=1).err
    assert all(text in said for text in ("driver-secure-boot", "not-removed", f"{SET} exists"))


def test_one_forbidden_set_does_not_keep_the_other_expired_ones(lab, cli):
    for name in ("first", "second"):
        cli(*ADD, "--name", name, "--ttl", "1s")
    lab.relay.fail_next(403, count=9, method="DELETE", plural="first")
    assert "MachineSet first exists" in cli("remove", "--expired", "--yes", code=1).err
    assert gpu_sets(lab) == ["first"] == list(vms_by_set(lab))


def add_machine_in_no_set(lab):
    template = lab.add_machineset("template", replicas=0)["spec"]["template"]["spec"]
    labels = {"machine.openshift.io/cluster-api-cluster": "lab-x7k2p"}
    lab.api.create(new("Machine", "alone", "openshift-machine-api", labels=labels, spec=template))
    lab.wait_for(lambda: lab.usable_at)


def test_an_empty_name_does_not_stand_for_the_machines_in_no_set(lab, cli):
    add_machine_in_no_set(lab)
    unchanged(lab, lambda: cli("remove", "", "--yes", "--force", code=2))


def test_a_machine_in_no_set_is_listed_and_can_be_removed(lab, cli):
    add_machine_in_no_set(lab)
    rows = {row["name"]: row["hourlyCost"] for row in cli("list", "-o", "json").json}
    assert rows == {"template": 0, "alone": 3.67}
    cli("remove", "alone", "--yes", "--force")
    assert not vms_by_set(lab)


def test_list_shows_the_gpus_that_the_nodes_have(lab, cli):
    cli(*ADD)
    cli(*ADD, "--machine-type", "a2-highgpu-2g", "--update")
    [row] = cli("list", "-o", "json").json
    assert (row["machineType"], row["gpusPerNode"]) == ("a2-highgpu-1g", 1)


@pytest.mark.parametrize("replicas", [0, 1])
def test_add_is_judged_by_the_replicas_that_it_was_given(lab, cli, replicas):
    running = waiting_for_driver(lab, cli, "--replicas", 2)
    resize(lab, replicas)
    assert "set-changed" in running.finish(1).err


def test_scale_is_judged_by_the_replicas_that_it_was_given(lab, cli):
    cli(*ADD)
    lab.clock.boot = 600
    running = cli.start("scale", SET, "--replicas", 3, "--yes")
    lab.wait_for(lambda: len(machines(lab)) == 3)
    resize(lab, 1)
    assert "set-changed" in running.finish(1).err


def test_a_scale_down_that_someone_undoes_ends_at_once(lab, cli):
    cli(*ADD)
    lab.clock.delete = 600
    running = cli.start("scale", SET, "--replicas", 0, "--yes")
    lab.wait_for(lambda: "Changed machineset" in running.err)
    resize(lab, 1)
    assert "set-changed" in running.finish(1).err


def test_a_removal_that_someone_undoes_ends_at_once(lab, cli):
    cli(*ADD)
    lab.clock.delete = 600
    running = cli.start("remove", SET, "--yes")
    lab.wait_for(lambda: not gpu_sets(lab))
    lab.add_machineset(SET)
    said = running.finish(1).err
    assert "set-changed" in said and f"{SET} exists" in said


def test_a_second_add_reports_the_set_that_it_found_and_leaves_it(lab, cli):
    waiting_for_driver(lab, cli)
    said = cli(*ADD, "--cleanup-on-failure", "--timeout", "1s", code=None).err
    assert f"{SET} exists and wants 1 VM; 1 running" in said and gpu_sets(lab) == [SET]


def test_a_stock_out_does_not_call_a_serving_set_empty(lab, cli):
    cli(*ADD)
    lab.compute.stock["us-central1-a"] = 0
    said = cli("scale", SET, "--replicas", 2, "--yes", code=1, env={name: lab.env[name] for name in NO_GOOGLE}).err
    assert "gcp-stockout" in said and "empty set" not in said


@pytest.mark.cluster(lean=False)
def test_slices_that_the_nodes_did_not_get_are_no_success(lab, cli):
    cli(*ADD)
    other_gpus = ("--machine-type", "a2-highgpu-2g")  # so the running node does not get the sharing in place
    assert "do not share" in cli(*ADD, *other_gpus, "--time-slice", 4, "--update", "--update-operators", code=1).err


def test_a_smoke_test_with_no_node_is_skipped(lab, cli):
    cli(*ADD, "--replicas", 0)
    report = ElementTree.fromstring(cli("verify", "--smoke-test", "-o", "junit", code=None).out)
    assert int(report.get("skipped")) == len(report.findall(".//skipped")) > 0


@pytest.mark.cluster(operators=False, version="4.17.9")
def test_nfd_is_left_to_choose_its_own_image(lab, cli):
    cli("install", "--yes")
    [instance] = lab.api.list("nodefeaturediscoveries")
    assert "image" not in instance["spec"]["operand"]


def test_a_pasted_resume_line_does_not_store_its_placeholder(lab, cli):
    running = waiting_for_driver(lab, cli, "--gcp-metadata", "key=hunter2")
    running.process.terminate()
    said = running.finish(130).err
    assert "hunter2" not in said
    resume = said.partition("To resume: ")[2].splitlines()[0]
    assert "real value of key" in cli("-c", resume, program="sh", code=2).err


def test_argo_cds_label_counts_only_where_argo_cd_wrote_it(lab, cli):
    cli(*ADD, "--replicas", 0)
    label = ("label", "machineset", SET, "-n", "openshift-machine-api", "--overwrite")
    cli(*label, "app.kubernetes.io/instance=helm", program="oc")
    cli("scale", SET, "--replicas", 1, "--yes", "--no-wait")
    cli(*label, "app.kubernetes.io/instance=app", "--field-manager", "argocd-controller", program="oc")
    assert "gitops-managed" in cli("scale", SET, "--replicas", 2, "--yes", code=1).err
