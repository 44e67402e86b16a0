"""The folder that the GPU Operator's hack/must-gather.sh writes, read as if it were the cluster.

It has the operator's namespace, the ClusterPolicy, and the nodes that NFD has labelled. It has nothing of OLM.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from gpunodes.adapters.bundle import describe, times
from gpunodes.adapters.bundle.lists import Lists
from gpunodes.adapters.bundle.selectors import narrowed
from gpunodes.adapters.bundle.source import damaged, not_collected
from gpunodes.adapters.bundle.tree import Damaged, Folder
from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.adapters.kube.slim import log_excerpt
from gpunodes.cluster.machines import Machine
from gpunodes.core import queries
from gpunodes.core.objects import Obj, created, holds, labels_of, moment, name_of, namespace_of, ref
from gpunodes.core.queries import MACHINE_API, Kind, Query
from gpunodes.core.snapshot import Listing, Log

_OPERANDS = "gpu_operand_pods.yaml"
_MARKS = {"gpu_nodes.descr", "gpu_nodes.labels", _OPERANDS, "must-gather.stderr.log"}
_YAML_FILES = {
    queries.CLUSTER_POLICY: "cluster_policy.yaml",
    queries.NVIDIA_DRIVER: "nvidiadrivers.yaml",
    queries.CLUSTER_VERSIONS.kind: "openshift_version.yaml",
    queries.DAEMON_SETS.kind: "gpu_operand_ds.yaml",
}
_DESCRIBED = {"gpu_operand_pod_": "Pod", "gpu_operand_ds_": "DaemonSet", "gpu_nodes.": "Node"}
_PHASES = ("Failed", "Provisioning", "Provisioned", "Running")


def is_nvidias(folder: Folder) -> bool:
    return bool(_MARKS & folder.entries.keys())


class NvidiaMustGather:
    title = "NVIDIA must-gather"

    def __init__(self, folder: Folder, parent: Folder, lists: Lists) -> None:
        self._folder, self._parent, self._lists = folder, parent, lists

    @cached_property
    def time(self) -> datetime:
        """When it was collected. The script writes no time, so this goes by the last sign of life."""
        nodes: list[describe.Sections] = []
        with suppress(Damaged):
            nodes = self._described_nodes
        seen = [times.latest_activity([*map(describe.node, nodes), *self.listing(Query(queries.POD)).items])]
        seen += [moment({"at": describe.lease_renewed(node)}, "at") for node in nodes]
        if any(holds(describe.node(node), "Ready") and describe.lease_renewed(node) for node in nodes):
            return max(seen)  # right to ten seconds, whereas a timestamp file may be of another collection
        if operator_log := self._folder.file("gpu_operator_pod.log"):
            seen.append(times.last_logged(operator_log.tail()))
        return times.stamped([self._folder, self._parent]) or max(seen)

    def listing(self, query: Query) -> Listing:
        """What the list call would have returned, or a problem if the folder cannot tell."""
        if query.kind == queries.MACHINE_SET:  # nothing is known of them, so nodes are judged as they are without any
            return Listing([], absent=True)
        try:
            objects = self._objects(query.kind)
            if objects is None:
                return not_collected(query, self.title)
            items = narrowed(objects, query)
            return Listing(items) if self._has_all(query) else not_collected(query, self.title, items)
        except Damaged as error:
            return damaged(error)

    def log(self, log: Log) -> str | None:
        """The end of a container's log. One file has all of a pod's containers, and each line says whose it is."""
        ending = ".previous.log" if log.previous else ".log"
        if file := self._folder.file(f"gpu_operand_pod_{log.pod}{ending}"):
            prefix = f"[pod/{log.pod}/{log.container}] ".encode()
            lines = re.findall(re.escape(prefix) + rb"(.*)", file.tail())
            return times.without_times(log_excerpt(b"\n".join(line.rstrip(b"\r") for line in lines)))
        file = self._folder.file(f"gpu_operator_pod{ending}")
        if file and log.pod in map(name_of, self.listing(queries.OPERATOR_PODS).items):
            return times.without_times(log_excerpt(file.tail()))
        return None

    def _has_all(self, query: Query) -> bool:
        """Whether nothing that the query asks for can be outside the operator's namespace."""
        if query.kind in (queries.POD, queries.EVENT) and not self._folder.file(_OPERANDS):
            return query == queries.OPERATOR_PODS and bool(self._pods)  # old releases stop if there is no operand
        if query.kind == queries.POD and not query.namespace:
            return bool(re.match(r"[^!,=]+=(nvidia|gpu)-", query.labels))
        if query.namespace and query.kind != queries.MACHINE:
            return query.namespace in map(namespace_of, self._pods)
        return True

    def _objects(self, kind: Kind) -> list[Obj] | None:
        """None if the script, or this release of it, does not collect the kind."""
        rebuilt: dict[Kind, Callable[[], list[Obj]]] = {
            queries.NODE: self._nodes,
            queries.POD: lambda: self._pods,
            queries.MACHINE: lambda: self._gpu_machines,
            queries.EVENT: lambda: self._events,
        }
        if kind in rebuilt:
            return rebuilt[kind]()
        if file := self._folder.file(_YAML_FILES.get(kind, "")):
            return self._lists.objects(file, kind)
        if kind == queries.CLUSTER_POLICY and self._folder.file("cluster_policy.missing"):
            return []
        if kind == queries.NVIDIA_DRIVER and "NVIDIADriver resource(s) not found" in self._progress:
            return []
        return None

    def _text(self, name: str) -> str:
        file = self._folder.file(name)
        return file.text() if file else ""

    @cached_property
    def _progress(self) -> str:
        """What the script printed."""
        try:
            return self._text("must-gather.log")
        except Damaged:
            return ""

    def _lacks_nodes(self) -> Damaged:
        if gave_up := re.search(r"FATAL: (.*?)[ .]*$", self._progress, re.MULTILINE):
            return Damaged(f"NVIDIA's script stopped early: {gave_up[1]}.")
        return Damaged(f"{self._folder.label}/gpu_nodes.descr is missing or cut short.")

    @cached_property
    def _pods(self) -> list[Obj]:
        """In old releases the operator's own pod may be in another namespace than the rest."""
        pods = []
        if operator := self._folder.file("gpu_operator_pod.yaml"):
            with suppress(Damaged):  # it is empty if there were two such pods
                pods += self._lists.objects(operator, queries.POD)
        if operands := self._folder.file(_OPERANDS):
            pods += self._lists.objects(operands, queries.POD)
        return list({ref("", pod): pod for pod in pods}.values())

    @cached_property
    def _described_nodes(self) -> list[describe.Sections]:
        return describe.descriptions(self._text("gpu_nodes.descr"))

    @cached_property
    def _labelled_nodes(self) -> dict[str, Obj]:
        """Only the nodes that the operator has claimed are described. Of the others there are the labels."""
        is_cut_short = any("System Info" not in node for node in self._described_nodes)
        if is_cut_short or not self._folder.file("gpu_nodes.descr"):
            raise self._lacks_nodes()
        nodes = {name_of(node): node for node in map(describe.node, self._described_nodes)}
        for block in re.split(r"\n(?=[^-\s])", self._text("gpu_nodes.labels").strip()):
            name, *lines = block.splitlines() or [""]
            if name and name.strip() not in nodes:
                nodes[name.strip()] = self._bare_node(name.strip(), describe.labels(lines))
        return nodes

    def _nodes(self) -> list[Obj]:
        """Also those of GPU Machines that NFD has not labelled, which the script overlooks."""
        unlabelled = {Machine(machine).node_name for machine in self._gpu_machines} - {"", *self._labelled_nodes}
        return [*self._labelled_nodes.values(), *(self._bare_node(name, {}) for name in sorted(unlabelled))]

    def _bare_node(self, name: str, labels: dict[str, str]) -> Obj:
        """A node that is not described is taken to be Ready. It offers no GPU, so it can never be called usable."""
        if labels.get("nvidia.com/gpu.present") == "true":
            raise self._lacks_nodes()
        operators = [pod for pod in self._pods if labels_of(pod).get("app") == "gpu-operator"]
        since = min(map(created, operators), default=self.time).isoformat()
        metadata = {"name": name, "labels": labels, "creationTimestamp": since}
        return {"kind": "Node", "metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}

    @cached_property
    def _gpu_machines(self) -> list[Obj]:
        """Those that a table shows to be of one of Google's GPU machine types."""
        try:
            rows = describe.table(self._text("all_machines.list"))
        except Damaged:
            return []
        with_gpus = {name for name, machine_type in load_catalogue().machines.items() if machine_type.gpu_count}
        wanted = [row for row in rows if row.get("TYPE") in with_gpus and row.get("PHASE") in _PHASES]
        # On Google Cloud a node has its Machine's name, in old releases with a domain after it.
        node_names = {name.partition(".")[0]: name for name in self._labelled_nodes}
        return [_machine(row, node_names, self.time) for row in wanted]

    @cached_property
    def _events(self) -> list[Obj]:
        namespace = next(map(namespace_of, reversed(self._pods)), "")
        events = []
        for name, file in self._folder.files().items():
            kind = next((kind for start, kind in _DESCRIBED.items() if name.startswith(start)), None)
            if not kind or not name.endswith(".descr"):
                continue
            with suppress(Damaged):
                for described in describe.descriptions(file.text()):
                    if kind == "DaemonSet":  # older releases of kubectl do not print its namespace
                        described.setdefault("Namespace", [namespace])
                    events += describe.events(described, kind, self.time)
        return events


def _machine(row: dict[str, str], node_names: dict[str, str], now: datetime) -> Obj:
    name, phase = row.get("NAME", ""), row["PHASE"]
    provider = {"machineType": row["TYPE"], "region": row.get("REGION", ""), "zone": row.get("ZONE", "")}
    machine: Obj = {
        "kind": "Machine",
        "metadata": {
            "name": name,
            "namespace": MACHINE_API,
            "creationTimestamp": describe.before(now, row.get("AGE", "")),
        },
        "spec": {"providerSpec": {"value": {"kind": "GCPMachineProviderSpec", **provider}}},
        "status": {"phase": phase},
    }
    if phase in ("Provisioned", "Running"):
        machine["spec"]["providerID"] = name
    if phase == "Running":
        machine["status"]["nodeRef"] = {"name": node_names.get(name, name)}
    return machine
