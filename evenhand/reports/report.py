"""What the reports of all verbs have in common. Each format's libraries are imported on use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from evenhand.ir.verdict import Verdict
from evenhand.reports.document import Block, Notes, Section
from evenhand.reports.terminal import to_text
from evenhand.support.dropped import DroppedLines
from evenhand.support.errors import InputError
from evenhand.support.files import write_text

if TYPE_CHECKING:
    import pandas as pd

    from evenhand.reports.provenance import Provenance

FORMAT_VERSION = 1


class Report(ABC):
    kind: ClassVar[str]
    """The `report` key of the JSON."""
    title: ClassVar[str]
    provenance: "Provenance | None" = None
    """What the report was made from, if that was recorded. It is no part of the result."""
    dropped_lines: Sequence[DroppedLines] = ()
    """The lines of the tables' files that were not read as rows."""
    _proof_text: Callable[[], str] | None = None

    @property
    @abstractmethod
    def verdict(self) -> Verdict | None:
        """The verdict on the requirement that was set; None if there was none."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """What this kind of report says."""

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """The keys of the JSON, with `basis`, `confidence` and `assumptions` among them."""

    def _table_fields(self) -> dict[str, Any]:
        """What `tables` is made from, where the shape of the JSON does not suit it."""
        return self._fields()

    def _dropped_fields(self) -> dict[str, Any]:
        records = list(map(asdict, self.dropped_lines))
        return {"dropped_lines": records} if records else {}

    def document(self) -> list[Block]:
        """What the terminal and the web page show: the blocks, and what every report adds."""
        by_file: dict[str, list[str]] = {}
        for each in self.dropped_lines:
            by_file.setdefault(each.file, []).append(f"{each.lines:,} {each.reason}")
        lines = [f"{file}: {', '.join(counts)}." for file, counts in by_file.items()]
        return [*self.blocks(), *([Notes("Lines that were dropped", lines)] if lines else [])]

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON values, with None for anything undefined."""
        fields = self._fields() | self._dropped_fields()
        return {"report": self.kind, "format_version": FORMAT_VERSION, **fields}

    def tables(self, *, witnesses: bool = False) -> "dict[str, pd.DataFrame]":
        """The report's figures by name, as numbers. `witnesses` adds values of single rows."""
        from evenhand.reports.frames import frames_of

        return frames_of(self._table_fields() | self._dropped_fields(), witnesses=witnesses)

    def to_csv(self, folder: str | Path, *, witnesses: bool = False) -> list[Path]:
        """Write each of `tables()` to `KIND-NAME.csv`, in which no text is a formula."""
        from evenhand.reports.spreadsheets import write_csv

        frames = self.tables(witnesses=witnesses)
        return write_csv(folder, {f"{self.kind}-{name}": each for name, each in frames.items()})

    def to_html(self, path: str | Path, witnesses: bool = False) -> None:
        """Write one web page that needs no network. `witnesses` adds values of single rows."""
        from evenhand.reports.html import to_page

        blocks = self.document()
        if self.provenance:
            blocks.append(Section("How to reproduce this", None, self.provenance.blocks()))
        write_text(path, to_page(self.title, blocks, witnesses=witnesses))

    def save_proof(self, path: str | Path) -> None:
        """Write a proof for `evenhand check-proof`. It holds the model and columns' values."""
        if self._proof_text is None:
            raise InputError(
                f"Proof files do not cover this {self.kind!r} report. They come from verify, "
                "verify_individual, verify_property and compare, and not from a copy of a report."
            )
        write_text(path, self._proof_text())

    def __getstate__(self) -> dict[str, Any]:
        """Without the means to a proof, which hold the user's model."""
        return {name: own for name, own in vars(self).items() if name != "_proof_text"}

    def _repr_html_(self) -> str:
        from evenhand.reports.html import to_fragment

        return to_fragment(self.title, self.document())

    def __str__(self) -> str:
        return to_text(self.document())

    def __repr__(self) -> str:
        return str(self)
