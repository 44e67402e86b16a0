"""The cluster and Google together, as one place to read from."""

from collections.abc import Iterable
from concurrent.futures import Future
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from gpunodes.adapters.kube.client import Cluster
from gpunodes.adapters.kube.config import Login, find_login
from gpunodes.adapters.kube.session import Session
from gpunodes.adapters.threads import start
from gpunodes.core.queries import Query
from gpunodes.core.snapshot import Listing, Log, Operations, Question, SerialConsole

if TYPE_CHECKING:
    from gpunodes.adapters.google.compute import Compute


class Connection:
    is_remote = True

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self.kubeconfig = kubeconfig
        self.cluster = Cluster(Session(lambda pinned: find_login(kubeconfig, pinned or context)))
        self.may_end_pods = False  # until a plan is agreed, whatever is read is only a first look
        self._ahead: dict[Query, Future[Listing]] = {}

    @property
    def login(self) -> Login:
        return self.cluster.session.login

    @cached_property
    def google(self) -> "Compute":
        from gpunodes.adapters.google.compute import Compute

        return Compute()

    def now(self) -> datetime:
        """The API server's time."""
        return self.cluster.session.now()

    def read_ahead(self, wanted: Iterable[Query]) -> None:
        """Starts these list calls now, so that the network's time is spent on importing what will judge them."""
        self._ahead = {query: start(partial(self.cluster.listing, query)) for query in wanted}

    def listing(self, query: Query) -> Listing:
        """The result of one list call."""
        if query.guards_work and self.may_end_pods:
            query = query._replace(cached=False)
        ahead = self._ahead.pop(query, None)
        return ahead.result() if ahead else self.cluster.listing(query)

    def answer(self, question: Question) -> Any:
        """Puts the question to the cluster or to Google. None if it cannot be answered."""
        if isinstance(question, Log):
            return self.cluster.log(question)
        if isinstance(question, Operations):
            return self.google.operations(question)
        if isinstance(question, SerialConsole):
            return self.google.serial_console(question)
        return self.cluster.server_version()
