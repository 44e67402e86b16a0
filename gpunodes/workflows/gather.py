"""`gather`: a support bundle from which `verify --from-dir` reaches the same verdict."""

import os
from pathlib import Path

from gpunodes.adapters.bundle import oc
from gpunodes.adapters.bundle.manifest import write_index
from gpunodes.adapters.bundle.scrub import copy_scrubbed
from gpunodes.adapters.connection import Connection
from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.cluster.gpus import requested
from gpunodes.cluster.installs import GPU, NFD, find_install, nfd_worker
from gpunodes.cluster.pods import forbids_eviction
from gpunodes.core import queries
from gpunodes.core.errors import BadInput
from gpunodes.core.objects import Obj, namespace_of, ref
from gpunodes.core.queries import MACHINE_API, Query
from gpunodes.core.snapshot import Listing, Snapshot, View
from gpunodes.engine.reading import settle
from gpunodes.engine.ui import Ui
from gpunodes.health.assess import assess
from gpunodes.health.report import Report, Scope

# Of these kinds, verify reads only a part.
_NARROW = (
    *(queries.CSVS, queries.CATALOGS, queries.TOOLKIT_STREAM),
    *(queries.HEALTH_CHECKS, queries.MACHINE_SETS, queries.MACHINES),
    *(queries.CRON_JOBS, queries.JOBS, queries.SERVICE_ACCOUNTS, queries.ROLES, queries.ROLE_BINDINGS),
)


def _namespaces(view: View) -> list[str]:
    """The operators' namespaces. Also asks for all that a narrower or later `verify` may want of the bundle."""
    installs = [find_install(view, product) for product in (NFD, GPU)]
    names = {install.namespace for install in installs if install.present or install.instance}
    names |= {namespace_of(obj) for obj in (nfd_worker(view), *view.peek(queries.DEVICE_CONFIGS)) if obj}
    if not view.listing(queries.MACHINE_SETS).absent:
        names.add(MACHINE_API)
    _expect_all(view, names)
    return sorted(names)


def _expect_all(view: View, namespaces: set[str]) -> None:
    for name in namespaces:
        view.expect(queries.pods_in(name), queries.events_in(name), queries.install_plans_in(name))
    narrow = {query.kind: query for query in _NARROW}
    for kind in queries.VERIFY_KINDS - {queries.POD, queries.EVENT, queries.INSTALL_PLAN, queries.DEPLOYMENT}:
        view.expect(narrow.get(kind, Query(kind)))


def _drop_other_teams_pods(snapshot: Snapshot, report: Report) -> None:
    """They are none of support's business, unless they ask for GPUs or a finding is about them."""
    named = {name for found in report.findings for name in found.objects}
    budgets = snapshot.listings.get(queries.BUDGETS, Listing([])).items
    blocking = [budget for budget in budgets if ref("PodDisruptionBudget", budget) in named]

    def matters(pod: Obj) -> bool:
        is_protected = any(forbids_eviction(budget, pod) for budget in blocking)
        return bool(requested(pod)) or ref("pod", pod) in named or is_protected

    live_pods = queries.live_pods_on().fields
    for query, listing in snapshot.listings.items():
        if query == queries.UNSTARTED_PODS or (query.kind == queries.POD and query.fields.startswith(live_pods)):
            snapshot.listings[query] = listing._replace(items=list(filter(matters, listing.items)))


def _cannot_write(destination: Path, error: OSError) -> BadInput:
    return BadInput(f"Cannot write to {destination}: {error.strerror}.")


def _require_empty(destination: Path) -> None:
    try:
        is_taken = destination.exists() and (not destination.is_dir() or any(destination.iterdir()))
    except OSError as error:  # such as a folder that we may not enter
        raise _cannot_write(destination, error) from None
    if is_taken:
        raise BadInput(f"{destination} exists and is not an empty folder. Choose another --dest-dir.")


def gather(connection: Connection, ui: Ui, destination: Path) -> Report:
    """Writes a scrubbed bundle that only its owner can read, and returns the verdict that it holds."""
    oc.require_oc()
    _require_empty(destination)
    snapshot = Snapshot(load_catalogue())
    namespaces, report = settle(
        connection, lambda view: (_namespaces(view), assess(view, Scope(advice=True))), snapshot
    )
    _drop_other_teams_pods(snapshot, report)
    umask = os.umask(0o077)  # patterns can miss a secret in a log
    try:
        destination.mkdir(parents=True, exist_ok=True)
        write_index(destination, snapshot, connection.now())
        ui.say(f"Running oc adm inspect on {', '.join(namespaces) or 'the nodes'}.")
        # What oc collects is only copied into the bundle once it has been scrubbed.
        targets = [f"ns/{name}" for name in namespaces] or ["nodes"]
        with oc.inspect(targets, connection.kubeconfig, connection.login.context) as (raw, complaint):
            copy_scrubbed(raw, destination)
    except OSError as error:
        raise _cannot_write(destination, error) from None
    finally:
        os.umask(umask)
    if complaint:
        ui.say(f"oc could not collect everything: {complaint}")
    return report
