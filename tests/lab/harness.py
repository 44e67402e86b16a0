"""The Lab: starts the parts, and is what a test holds."""

import contextlib
import os
import socket
import sys
import tempfile
from functools import partial
from pathlib import Path

from lab import amd, baseline, populate, rebuild, timing, workloads
from lab.gcp.compute import Compute
from lab.gcp.rest import ComputeApi
from lab.knobs import Clock, Faults
from lab.kube import binaries, kubeconfig
from lab.kube.cache import Cache
from lab.kube.control_plane import ControlPlane
from lab.kube.crds import UPSTREAM, Crds
from lab.kube.kinds import OPENSHIFT
from lab.kube.objects import is_ready, name_of, namespace_of, new
from lab.metrics.exporters import Exporters
from lab.metrics.monitoring import Monitoring
from lab.net import delay_line
from lab.net.proxy import Proxy
from lab.net.relay import Relay
from lab.net.web import Server, free_port
from lab.processes import Processes
from lab.sim import admission, kubelet, packages
from lab.sim.loop import WATCHED, Loop
from lab.sim.world import World


class Lab:
    has_upstream_crds = UPSTREAM.exists()

    def __init__(self, operators=True, without=(), cores=None):
        """`without` names simulated controllers to leave out. Such a lab starts with no operators installed.

        `cores` is how many each server may use.
        """
        self._cores = cores
        self._starts_with_operators = operators and not without
        self._without = frozenset(without)
        self._errors = []
        self._cleanup = contextlib.ExitStack()
        self._loop = Loop(self._errors)
        self.clock, self.faults, self.compute = Clock(self._loop.wake), Faults(self._loop.wake), Compute()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    # Life cycle

    def start(self):
        try:
            self._start_control_plane()
            self._start_simulator()
            self._open_to_clients()
            self.reset(self._starts_with_operators)
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def _start_control_plane(self):
        self._binaries = binaries.install()
        self.directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpunodes-lab-")))
        self._processes = Processes(self.directory, self._cores)
        self._cleanup.callback(self._processes.stop_all)
        self.exporters = Exporters()
        pod_network = self._serve(lambda request: self.exporters.handle(self._world, request))
        self._plane = ControlPlane(self._binaries, self.directory, self._processes, pod_network.url)
        self._plane.start_etcd()
        self._plane.start_apiserver()
        self.api, self.etcd_url = self._plane.api, self._plane.etcd_url
        self.monitoring = Monitoring(self.api, self.directory, self._processes, self._errors)
        self._cleanup.callback(self.monitoring.stop)

    def _start_simulator(self):
        plane = self._plane
        # The real package server serves this kind itself, and cannot be watched.
        theirs = ["packagemanifests"] if "olm" in self._without else []
        cache = Cache(self.api, [plural for plural in WATCHED if plural not in theirs], self._loop.wake, self._errors)
        crds = Crds(self.api, plane.etcd_url)
        logs = self._serve(lambda request: kubelet.serve_log(self._world, request), plane.serving)
        self._world = World(self.api, cache, crds, self.compute, self.clock, self.faults, logs.port, self._without)
        if "machine-api" not in self._without:
            webhooks = self._serve(partial(admission.handle, self._world), plane.serving)
            for obj in admission.configurations(webhooks.url, plane.authority.file):
                self.api.create(obj)
        for name in baseline.NAMESPACES:
            self.api.create(new("Namespace", name))
        # Before the controllers start: the garbage collector looks for new kinds only every 30 s.
        crds.install([kind.plural for kind in OPENSHIFT if kind.plural not in theirs])
        plane.start_controllers()
        cache.start()
        self._loop.start(self._world)
        self._cleanup.callback(cache.stop)
        self._cleanup.callback(self._loop.stop)

    def _open_to_clients(self):
        self.relay = Relay(self._plane, self._errors)
        self._cleanup.callback(self.relay.close)
        self._cleanup.callback(lambda: self.compute.released.set())
        self._compute_api = ComputeApi(self.compute)
        self.token = self.issue_token()
        self.ca_file = self._plane.authority.file
        self.kubeconfig = self.kubeconfig_with(self.token)
        self.bin = self.directory / "bin"  # oc alone: the servers do not belong on a user's PATH
        self.bin.mkdir()
        (self.bin / "oc").symlink_to(self._binaries / "oc")
        google = self._serve(self._compute_api.handle).url
        self.env = {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "oc-cache"),
            "NO_GCE_CHECK": "true",
            "CLOUDSDK_AUTH_ACCESS_TOKEN": self._compute_api.token,
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{google}/compute/v1/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDQUOTAS": f"{google}/",
            "PATH": os.pathsep.join([str(self.bin), os.environ.get("PATH", os.defpath)]),
        }

    def _serve(self, handle, key_pair=None):
        server = Server(handle, self._errors, key_pair)
        self._cleanup.callback(server.close)
        return server

    def stop(self):
        self._cleanup.close()
        self.check()

    def check(self):
        """Raise what the simulator or a server has raised since the last check."""
        if self._errors:
            error = self._errors[0]
            self._errors.clear()
            raise error

    def reset(self, operators=True, version="4.21.3", lean=False):
        world = self._world
        self.pause()
        self.relay.reset()
        self.exporters.reset()
        self.monitoring.stop()
        earlier_errors, self._errors[:] = list(self._errors), []
        wait_for = partial(self.wait_for, timeout=120, interval=0.01)
        same_schemas = operators and packages.numeric(version) == world.release
        keep_crds = [plural for plurals in packages.CRDS.values() for plural in plurals if same_schemas]
        rebuild.wipe(world, self._plane.etcd_url, keep_crds, wait_for)
        world.reset(version)
        self.compute.reset()
        self.faults.reset()
        self.clock.set(**dict.fromkeys(Clock.DEFAULTS, 0))
        self._plane.start_controllers()
        self.resume()
        rebuild.build(world, operators, lean, wait_for)
        self.clock.reset()
        self._errors += earlier_errors  # raised only now, so that the next test finds a clean cluster
        self.check()

    def pause(self):
        """Stop the simulator, so that a test can set states by hand. The real controllers go on."""
        self._loop.pause()

    def resume(self):
        self._loop.resume()

    def restart_apiserver(self):
        was_paused = self._loop.paused
        self.pause()
        self._plane.restart_apiserver()
        self.relay.forget_upstream()
        self._world.cache.look_for_new_kinds()
        if not was_paused:
            self.resume()

    def wait_for(self, predicate, timeout=30, interval=0.03):
        try:
            return timing.wait_for(lambda: self.check() or predicate(), timeout, interval)
        except TimeoutError:
            self._processes.check()
            raise TimeoutError(f"still false after {timeout} s: {timing.source_of(predicate)}") from None

    @property
    def usable_at(self):
        return self._world.usable_at

    @property
    def fault_at(self):
        return self._world.fault_at

    @property
    def evicted(self):
        return self._world.evicted

    # Ways in

    def issue_token(self):
        return self._plane.admin_tokens.pop()

    def revoke_token(self, token):
        self.relay.revoke(token)

    def kubeconfig_with(self, token):
        return kubeconfig.write(self.directory, self.relay.url, self.ca_file, {"token": token})

    def kubeconfig_for(self, rules):
        user, token = self._plane.plain_users.pop()
        # The extra rule shows when the authorizer has caught up, whatever the others are.
        probe = {"nonResourceURLs": ["/lab-probe"], "verbs": ["get"]}
        role = self.api.create(new("ClusterRole", user, rules=[*rules, probe]))
        role_ref = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name_of(role)}
        self.api.create(new("ClusterRoleBinding", user, roleRef=role_ref, subjects=[{"kind": "User", "name": user}]))
        spec = {"user": user, "nonResourceAttributes": {"path": "/lab-probe", "verb": "get"}}
        review = new("SubjectAccessReview", user, spec=spec) | {"metadata": {}}
        self.wait_for(lambda: self.api.create(review)["status"]["allowed"])
        return self.kubeconfig_with(token)

    def client_cert_kubeconfig(self):
        """Bypasses the relay, which cannot pass a client certificate on."""
        cert, key = map(kubeconfig.embed, self._plane.authority.issue("cert-admin", group="system:masters"))
        user = {"client-certificate-data": cert, "client-key-data": key}
        return kubeconfig.write(self.directory, self._plane.url, self.ca_file, user)

    def slow_kubeconfig(self, rtt=0.05):
        port = free_port()
        self._processes.start(f"delay-{port}", [sys.executable, "-I", delay_line.__file__, port, self._plane.port, rtt])

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_for(is_listening)
        return kubeconfig.write(self.directory, f"https://127.0.0.1:{port}", self.ca_file, {"token": self.token})

    def proxy(self):
        return Proxy(self.directory, self.token, self.relay.handle, self._compute_api.handle, self._errors)

    # Things that happen to a cluster

    def add_machineset(self, name, replicas=1, zone="us-central1-a", **provider_spec):
        """A GPU MachineSet made by hand: one A100 unless `provider_spec` says otherwise."""
        provider_spec = {"machineType": "a2-highgpu-1g", "onHostMaintenance": "Terminate"} | provider_spec
        return self.api.create(baseline.machineset(name, zone, replicas, **provider_spec))

    def remove_package(self, name):
        self.api.delete("packagemanifests", name, packages.MARKETPLACE)

    def set_catalog(self, name, up):
        """While a catalog is down the package server drops its PackageManifests."""
        state = {"connectionState": {"lastObservedState": "READY" if up else "TRANSIENT_FAILURE"}}
        for package in (package for package, catalog in packages.CATALOGS.items() if catalog == name):
            self.remove_package(package)
            if up:
                self.api.create(packages.package_manifest(package, self._world.release))
        self.api.patch("catalogsources", name, {"status": state}, packages.MARKETPLACE, status=True)

    def offer_upgrade(self):
        """The GPU operator's channel gains a patch release. Return its InstallPlan, once that waits for approval."""
        [subscription] = [s for s in self.api.list("subscriptions") if s["spec"]["name"] == packages.GPU]
        name, namespace = name_of(subscription), namespace_of(subscription)
        line, _, patch = subscription["status"]["currentCSV"].rpartition(".")
        head = f"{line}.{int(patch) + 1}"
        manual = {"spec": {"installPlanApproval": "Manual"}}
        self._world.cache.put(self.api.patch("subscriptions", name, manual, namespace))
        channels = self.api.get("packagemanifests", packages.GPU, packages.MARKETPLACE)["status"]["channels"]
        for channel in channels:
            if channel["name"] == subscription["spec"]["channel"]:
                channel["currentCSV"] = head
        self.api.patch("packagemanifests", packages.GPU, {"status": {"channels": channels}}, packages.MARKETPLACE)

        def offered():
            status = self.api.get("subscriptions", name, namespace)["status"]
            pending = any(condition.get("reason") == "RequiresApproval" for condition in status["conditions"])
            return pending and self.api.get("installplans", status["installPlanRef"]["name"], namespace)

        return self.wait_for(offered)

    def preempt(self, machine_name, notice=True):
        """Without `notice` the VM stops before its Node is marked Terminating, so nothing replaces the Machine."""
        self.compute.preempt(machine_name, notice)
        self._loop.wake()

    def crash(self, container, log):
        """Every container of that name crash-loops with this log; None heals them."""
        if log is None:
            self._world.crashing.pop(container, None)
        else:
            self._world.crashing[container] = log
        self._loop.wake()

    def submit_pod(self, name, node=None, **options):
        return workloads.submit_pod(self.api, name, node, **options)

    def run_pod(self, name, node, **options):
        """Return the pod, once it is Ready."""
        self.submit_pod(name, node, **options)
        return self.wait_for(lambda: is_ready(pod := self.api.get("pods", name, baseline.WORK)) and pod)

    def protect(self, labels, name="protected"):
        return workloads.protect(self.api, labels, name)

    def add_amd_node(self, loaded=True, name="amd-node-1"):
        return amd.add_node(self._world, self.wait_for, name, loaded)

    def populate(self, nodes, broken=False):
        """Reset, then freeze the cluster with a fleet in it until the next reset."""
        self.reset()
        self.pause()
        self._plane.stop_controllers()
        populate.load(self._world, nodes, broken)
