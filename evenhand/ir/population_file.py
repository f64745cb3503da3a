"""Declared populations as JSON and TOML. docs/populations.md describes the format."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from evenhand.ir.distributions import Bins, Categorical, Distribution, Given, Normal, Uniform
from evenhand.ir.schema import plain
from evenhand.support.errors import InputError, first_line, require_choice
from evenhand.support.files import read_text, write_text

FORMAT_VERSION = 2
_LEARNERS_VARIABLE = re.compile(r"_(bin .|protected .|row$|profile$)")
_MOST_BYTES = 200_000_000

_Built = TypeVar("_Built")


def save(
    path: str | Path, parts: Sequence[tuple[float, Mapping[str, Given | Bins]]], *, learned: bool
) -> None:
    if Path(path).suffix.lower() != ".json":
        raise InputError(f"A population is saved as JSON, so {path} must end in .json.")
    # One variable to a line keeps a large file short and still easy to edit.
    blocks = []
    for share, variables in parts:
        lines = ",\n".join(
            f"    {json.dumps(name)}: {json.dumps(_variable_fields(variable), allow_nan=False)}"
            for name, variable in variables.items()
        )
        blocks.append(f'  {{"share": {json.dumps(share)}, "variables": {{\n{lines}\n  }}}}')
    body = ",\n".join(blocks)
    head = f'"format_version": {FORMAT_VERSION}, "learned": {json.dumps(learned)}'
    write_text(path, f'{{{head}, "parts": [\n{body}\n]}}\n')


def load(path: str | Path, build: Callable[[Any, bool], _Built]) -> _Built:
    """`build` takes the parts, and whether they were learned from rows."""
    where = ""
    text = read_text(path, _MOST_BYTES)
    try:
        fields = tomllib.loads(text) if Path(path).suffix.lower() == ".toml" else json.loads(text)
        _require_keys(
            fields, "format_version", "learned", "parts" if "parts" in fields else "variables"
        )
        if fields.get("format_version", FORMAT_VERSION) not in (1, FORMAT_VERSION):
            raise InputError(f"its format_version is not 1 or {FORMAT_VERSION}. Upgrade Evenhand.")
        parts = []
        for part in fields.get("parts") or [{"share": 1, "variables": fields["variables"]}]:
            _require_keys(part, "share", "variables")
            variables = {}
            for name, own in part["variables"].items():
                where = f"at {name!r}, "
                variables[name] = _variable(own)
            where = ""
            parts.append((part["share"], variables))
        learned = fields.get(
            "learned", fields.get("format_version") == 1 and _looks_learned(fields)
        )
        require_choice("learned", learned, (False, True))
        return build(parts, bool(learned))
    except RecursionError:
        cause = "it is nested too deeply"
    except InputError as error:
        cause = str(error)
    except KeyError as error:
        cause = f"the key {error} is missing"
    except (ValueError, TypeError, AttributeError) as error:
        cause = first_line(error)
    raise InputError(f"Cannot load the population {path}: {where}{cause.rstrip('.')}.")


def _looks_learned(fields: Mapping[str, Any]) -> bool:
    """Version 1 did not say. Its learned populations have one part for each group, and either the
    learners' hidden variables, or independent tallies in all that differs between the parts."""
    parts = [part["variables"] for part in fields.get("parts") or ()]
    if any(_LEARNERS_VARIABLE.match(name) for part in parts for name in part):
        return True
    differing = [own for part in parts for name, own in part.items() if own != parts[0].get(name)]
    return bool(differing) and all(isinstance(own.get("categorical"), list) for own in differing)


def _require_keys(fields: Mapping[str, Any], *allowed: str) -> None:
    for key in fields:
        require_choice("a key", key, allowed)


def _variable_fields(variable: Given | Bins) -> dict[str, Any]:
    if isinstance(variable, Bins):
        return {"bins": variable.of, "at": variable.at, "labels": list(map(plain, variable.labels))}
    if not variable.parents:
        return _distribution_fields(variable.distributions[0])
    table = [{"when": key, **_distribution_fields(own)} for key, own in variable.table.items()]
    rest = {"otherwise": _distribution_fields(variable.otherwise)} if variable.otherwise else {}
    return {"given": variable.parents, "table": table, **rest}


def _distribution_fields(distribution: Distribution) -> dict[str, Any]:
    match distribution:
        case Categorical(chances):
            return {"categorical": [[plain(value), float(p)] for value, p in chances.items()]}
        case Normal(mean, std):
            return {"normal": {"mean": float(mean), "std": float(std)}}
        case Uniform(pieces):
            return {"uniform": [list(map(float, piece)) for piece in pieces]}


def _variable(fields: Mapping[str, Any]) -> Given | Bins | Distribution:
    if "bins" in fields:
        _require_keys(fields, "bins", "at", "labels")
        return Bins(fields["bins"], fields["at"], fields.get("labels", ()))
    if "given" not in fields:
        return _distribution(fields)
    _require_keys(fields, "given", "table", "otherwise")
    table = {}
    for row in map(dict, fields["table"]):
        when = row.pop("when")
        if (key := tuple(when) if isinstance(when, list) else (when,)) in table:
            raise InputError(f"the table has {when!r} twice")
        table[key] = _distribution(row)
    otherwise = _distribution(fields["otherwise"]) if "otherwise" in fields else None
    return Given(fields["given"], table, otherwise)


def _distribution(fields: Mapping[str, Any]) -> Distribution:
    _require_keys(fields, "categorical", "normal", "uniform")
    if len(fields) != 1:
        raise InputError("give exactly one of categorical, normal and uniform")
    if "normal" in fields:
        _require_keys(fields["normal"], "mean", "std")
        return Normal(fields["normal"]["mean"], fields["normal"]["std"])
    if "uniform" in fields:
        return Uniform(list(map(tuple, fields["uniform"])))
    return Categorical(dict(fields["categorical"]))
