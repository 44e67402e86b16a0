"""One round of questions to Google about a plan, asked side by side."""

import re
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from gpunodes.adapters.files.catalogue import load_catalogue
from gpunodes.adapters.google import capacity, cloud_quotas
from gpunodes.adapters.google.errors import NotAnswered, Outage, explain
from gpunodes.adapters.google.session import Session, limits, plain
from gpunodes.adapters.threads import remaining, start
from gpunodes.core.objects import Obj, dig_text
from gpunodes.plan.sets.cloud import Cloud, CloudQuery, Extra, Quota, Shape, corrected
from gpunodes.plan.sets.quota import count_usage

T = TypeVar("T")
_TOTAL_SECONDS = 9
_GRACE_SECONDS = 1  # for the extras, after the last answer that a plan cannot do without


class Survey:
    """Fills in `cloud`. A call that fails leaves its reason there, and never raises."""

    def __init__(self, session: Session, query: CloudQuery) -> None:
        self.cloud = Cloud(query)
        self.met_outage = False  # in a call that is no extra
        self._session, self._query = session, query
        self._catalogue = load_catalogue()
        self._deadline = time.monotonic() + _TOTAL_SECONDS
        self._calls: dict[str, Future[Any]] = {}
        self._extras: dict[Extra, Future[Any]] = {}
        self._advice: dict[tuple[Shape, str], Future[float | None]] = {}

    def read_all(self, probe: Callable[[str], object]) -> None:
        """Everything that the preflight needs. `probe` tries to list the operations of a zone."""
        cloud, query = self.cloud, self._query
        self._calls["machine_types"] = start(partial(self._offered, "MachineTypes", query.machine_types))
        if query.gpu_types:
            self._calls["gpu_types"] = start(partial(self._offered, "AcceleratorTypes", query.gpu_types))
        if query.image:
            self._calls["image"] = start(self._image)
        self._ask_quotas()

        cloud.machine_types, cloud.gpu_types = self._answer("machine_types"), self._answer("gpu_types")
        offering = [zone for zones in (cloud.machine_types or {}).values() for zone in zones]
        probing = start(partial(probe, min(offering, default=f"{query.region}-b")))
        self._ask_advice()
        has_region, image = self._take_quotas(), self._answer("image")
        cloud.image = image if image or has_region else None  # a wrong project is a 404 for the image too
        if cloud.unknown_zones:
            cloud.problems.append(f"Google could not reach {', '.join(sorted(cloud.unknown_zones))}")
        if self.met_outage:  # the probe has only just begun, and would sit out another whole time-out
            self._deadline = min(self._deadline, time.monotonic() + _GRACE_SECONDS)
        try:
            self._wait(probing)
        except NotAnswered as why:
            cloud.operations_problem = str(why)
        self._take_extras()

    def _ask_quotas(self) -> None:
        session, query = self._session, self._query
        self._calls["regional"] = start(partial(self._quotas, "Regions", project=query.project, region=query.region))
        self._calls["project"] = start(partial(self._quotas, "Projects", project=query.project))
        wanted = cloud_quotas.wanted_limits(query, self._catalogue)
        if wanted:
            self._extras[Extra.CLOUD_QUOTAS] = start(partial(cloud_quotas.read_limits, session, query, wanted))
            self._extras[Extra.USAGE] = start(partial(capacity.read_vms, session, query))
        if wanted or not all(shape.spot for shape in query.shapes):
            self._extras[Extra.RESERVATIONS] = start(
                partial(capacity.read_reservations, session, query, self._catalogue)
            )

    def _ask_advice(self) -> None:
        """Asks about each Spot shape that has zones to choose from. Google advises on no other kind."""
        for shape in self._query.shapes:
            zones = self.cloud.zones_for(shape.spec) or []
            if self._query.wants_advice and shape.spot and len(zones) > 1:
                for zone in zones:
                    call = partial(capacity.read_obtainability, self._session, self._query, shape, zone)
                    self._advice[shape, zone] = start(call)

    def _take_quotas(self) -> bool:
        """Records Compute Engine's own quotas. Returns whether it answered for the region."""
        regional, project = self._answer("regional"), self._answer("project") or {}
        # The project's list repeats some regional names, with figures that mean something else.
        project_wide = {name: quota for name, quota in project.items() if name.endswith("ALL_REGIONS")}
        self.cloud.quotas = (regional or {}) | project_wide
        if regional == {}:
            self.cloud.problems.append("Google listed no quotas for the region")
        return regional is not None

    def _take_extras(self) -> None:
        cloud = self.cloud
        deadline = time.monotonic() + (0 if self.met_outage else _GRACE_SECONDS)
        answers = {extra: self._extra(extra, future, deadline) for extra, future in self._extras.items()}
        cloud.reservations = answers.get(Extra.RESERVATIONS) or []
        self._add_limits(answers.get(Extra.CLOUD_QUOTAS) or {}, answers.get(Extra.USAGE) or [])
        for (shape, zone), future in self._advice.items():
            score = self._extra(Extra.ADVICE, future, deadline)
            if score is not None:
                cloud.obtainability.setdefault(shape, {})[zone] = score

    def _add_limits(self, from_cloud_quotas: dict[str, Quota], vms: list[Shape]) -> None:
        """Adds the limits that Compute Engine did not list, with the usage that we can count."""
        cloud = self.cloud
        quotas = from_cloud_quotas | cloud.quotas
        usage = count_usage(vms, cloud.reservations, corrected(self._catalogue, cloud), quotas)
        cloud.quotas = {
            metric: quota._replace(usage=usage[metric]) if quota.cloud_quotas_name else quota
            for metric, quota in quotas.items()
        }

    def _answer(self, name: str) -> Any:
        """That call's result; None if it failed or was never made."""
        try:
            return self._wait(self._calls[name]) if name in self._calls else None
        except NotAnswered as why:
            self.cloud.problems.append(str(why))
            return None

    def _wait(self, future: Future[T]) -> T:
        try:
            return future.result(remaining(self._deadline))
        except Exception as error:
            why = explain(error, self._session.credentials)
            self.met_outage |= isinstance(why, Outage)
            raise why from None

    def _extra(self, extra: Extra, future: Future[T], deadline: float) -> T | None:
        try:
            return future.result(remaining(deadline))
        except TimeoutError:
            self.cloud.unread[extra] = "Google did not answer in time"
        except Exception as error:
            self.cloud.unread[extra] = str(explain(error, self._session.credentials))
        return None

    def _offered(self, service: str, names: tuple[str, ...]) -> dict[str, dict[str, Obj]]:
        """Google's records of those types in the region, by name and zone. Notes the unreachable zones."""
        region = self._query.region
        wanted = f'name = "{names[0]}"' if len(names) == 1 else f"name eq ({'|'.join(names)})"
        request = {"project": self._query.project, "filter": wanted}
        offered: dict[str, dict[str, Obj]] = {}
        for page in self._session.client(service).aggregated_list(request=request, **limits()).pages:
            self.cloud.unknown_zones |= capacity.unreachable_zones(page, region)
            for zone, record in capacity.records_of(page, service, region):
                is_withdrawn = dig_text(record, "deprecated", "state") in ("OBSOLETE", "DELETED")
                if record.get("name") in names and not is_withdrawn:
                    offered.setdefault(record["name"], {})[zone] = record
        return offered

    def _quotas(self, service: str, **location: str) -> dict[str, Quota]:
        quotas = self._session.client(service).get(**location, **limits()).quotas
        return {quota.metric: Quota(quota.limit, quota.usage) for quota in quotas if "limit" in quota}

    def _image(self) -> Obj:
        """The boot image's record; empty if Google has no such image."""
        from google.api_core.exceptions import NotFound

        query = self._query
        owner = re.search(r"projects/([^/]+)/", query.image)
        project = owner[1] if owner else query.project
        name = query.image.rpartition("/")[2]
        images = self._session.client("Images")
        try:
            if "/family/" in query.image:
                return plain(images.get_from_family(project=project, family=name, **limits()))
            return plain(images.get(project=project, image=name, **limits())) or {"name": name}
        except NotFound:
            return {}
