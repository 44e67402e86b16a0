"""What workflows need from whoever is watching."""

from dataclasses import dataclass
from typing import Protocol

from gpunodes.health.report import Report
from gpunodes.plan.steps import Plan


class Ui(Protocol):
    def say(self, text: str) -> None: ...
    def show_plan(self, plan: Plan) -> None: ...
    def progress(self, report: Report) -> None: ...
    def close(self) -> None: ...

    def confirm(self, question: str) -> None:
        """Returns only if the user agrees."""


@dataclass(frozen=True)
class Conduct:
    """The options of every command that writes."""

    yes: bool
    wait: bool
    timeout: float
