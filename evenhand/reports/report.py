"""What the reports of all verbs have in common."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from evenhand.ir.files import write_text
from evenhand.ir.verdict import Verdict
from evenhand.reports.document import Block
from evenhand.reports.html import to_page
from evenhand.reports.terminal import to_text

FORMAT_VERSION = 1


class Report(ABC):
    kind: ClassVar[str]
    """The `report` key of the JSON."""
    title: ClassVar[str]

    @property
    @abstractmethod
    def verdict(self) -> Verdict | None:
        """The verdict on the requirement that was set; None if there was none."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """What the terminal and the web page show."""

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """The keys of the JSON, with `basis`, `confidence` and `assumptions` among them."""

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON values, with None for anything undefined."""
        return {"report": self.kind, "format_version": FORMAT_VERSION, **self._fields()}

    def to_html(self, path: str | Path) -> None:
        """Write the report as one web page that needs no network."""
        write_text(path, to_page(self.title, self.blocks()))

    def __str__(self) -> str:
        return to_text(self.blocks())

    def __repr__(self) -> str:
        return str(self)
