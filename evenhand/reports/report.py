"""What the reports of all verbs have in common. Each format's libraries are imported on use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, ClassVar

from evenhand.ir.verdict import Verdict
from evenhand.reports.document import Block, Details
from evenhand.reports.summary import Summary
from evenhand.reports.terminal import to_text
from evenhand.support.dropped import DroppedLines
from evenhand.support.errors import InputError
from evenhand.support.files import write_text

if TYPE_CHECKING:
    import pandas as pd

    from evenhand.reports.provenance import Input, Provenance

FORMAT_VERSION = 1
_MOST_FILES = 3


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
        """What follows the summary: the main chart, the main table, and then the rest."""

    @abstractmethod
    def _summarize(self) -> Summary:
        """What this kind of report found. It may not depend on the provenance."""

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """The keys of the JSON, with `basis`, `confidence` and `assumptions` among them."""

    def _table_fields(self) -> dict[str, Any]:
        """What `tables` is made from, where the shape of the JSON does not suit it."""
        return self._fields()

    def _dropped_fields(self) -> dict[str, Any]:
        records = list(map(asdict, self.dropped_lines))
        return {"dropped_lines": records} if records else {}

    @property
    def summary(self) -> Summary:
        """The rule, the worst proven finding, who was not judged, how sure, and the next step."""
        summary = self._summarize()
        if step := summary.next_step:
            command = self.provenance.spell(step) if self.provenance else step.line()
            summary = replace(summary, next_step=replace(step, command=step.command or command))
        return summary

    @property
    def byline(self) -> str:
        """What the page prints beside its title."""
        return ", ".join(PurePath(each.source).name for each in self._files[:_MOST_FILES])

    @property
    def _files(self) -> "list[Input]":
        inputs = self.provenance.inputs if self.provenance else ()
        return [each for each in inputs if each.kind == "file"]

    def document(self) -> list[Block]:
        """What the terminal and the web page show: the blocks, and what every report adds."""
        by_file: dict[str, list[str]] = {}
        for each in self.dropped_lines:
            by_file.setdefault(each.file, []).append(f"{each.lines:,} {each.reason}")
        dropped = [f"Lines dropped from {file}: {', '.join(own)}." for file, own in by_file.items()]
        summary = self.summary
        return [replace(summary, not_judged=[*summary.not_judged, *dropped]), *self.blocks()]

    def to_text(self, *, details: bool = False) -> str:
        """The summary and the main table. `details` adds every other table, and the assumptions."""
        return to_text(self.document(), details=details)

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON values, with None for anything undefined."""
        head = {"report": self.kind, "format_version": FORMAT_VERSION}
        fields = self._fields() | self._dropped_fields()
        return head | {"summary": self._summarize().to_dict()} | fields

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
            blocks.append(Details("How to reproduce this", self.provenance.blocks()))
        write_text(path, to_page(self.title, blocks, witnesses=witnesses, **self._page_options()))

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

        return to_fragment(self.title, self.document(), **self._page_options())

    def _page_options(self) -> dict[str, Any]:
        from evenhand.reports.html import right_to_left_names

        return {"byline": self.byline, "names": right_to_left_names(self._fields())}

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return str(self)
