"""What a report was made from, and how to make it again. It holds no value of any row."""

import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

from evenhand.reports.document import UNDEFINED, Block, Notes, Table
from evenhand.reports.summary import NextStep

_PACKAGES = (
    *("evenhand", "numpy", "scipy", "pandas", "scikit-learn", "numba", "python-sat", "z3-solver"),
    *("xgboost", "xgboost-cpu", "lightgbm"),
)
_NOT_IN_CALLS = ("fit", "save")


@dataclass(frozen=True)
class Input:
    name: str
    """The argument or option that it was given as."""
    kind: str
    """"file", "table", "text" or "object"."""
    source: str
    """A file's path as it was typed, or else a few words."""
    sha256: str | None
    """None for what cannot be read twice or has no fixed contents: a pipe, a function."""


@dataclass(frozen=True)
class Provenance:
    reproduce: str
    """The command, or the Python call."""
    inputs: Sequence[Input]
    settings: Mapping[str, Any]
    """Every other argument, defaults included, as JSON values."""
    seed: int | None
    interrupted: bool = False
    words: Mapping[str, Sequence[str]] | None = None
    """Of a command: what was typed, by key."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "reproduce": self.reproduce,
            "inputs": [dict(vars(each)) for each in self.inputs],
            "settings": dict(self.settings),
            "seed": self.seed,
            "interrupted": self.interrupted,
            "versions": dict(_versions()),
        }

    def spell(self, step: NextStep) -> str:
        """The next step as a command on these same inputs, or else as a call."""
        if self.reproduce.startswith("evenhand ") or not step.run:
            return step.line(self.words)
        options = [
            f"{k}={v!r}"
            for k, v in step.options.items()
            if k not in _NOT_IN_CALLS and v is not None
        ]
        options += [f"{key}=True" for key in step.flags]
        verb = self.reproduce.partition("(")[0] if step.keep is None else f"evenhand.{step.run}"
        return f"{verb}({', '.join(['...', *options])})"

    def blocks(self) -> list[Block]:
        inputs = [[each.name, each.source, each.sha256 or UNDEFINED] for each in self.inputs]
        settings = [
            f"{name} = {json.dumps(value, ensure_ascii=False)}"
            for name, value in self.settings.items()
            if value not in (None, "", [], {})
        ]
        blocks: list[Block] = [Notes("Run", [self.reproduce], is_code=True)]
        if self.interrupted:
            blocks.append(Notes("Interrupted", ["A run to the end may decide more."]))
        if inputs:
            blocks.append(Table("Inputs", ["Input", "Source", "SHA-256"], inputs, text_columns=3))
        if settings:
            blocks.append(Notes("Settings", [", ".join(settings)]))
        versions = ", ".join(f"{name} {version}" for name, version in _versions().items())
        return [*blocks, Notes("Versions", [versions])]


@cache
def _versions() -> Mapping[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
