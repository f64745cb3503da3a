"""Columns, models and networks as the JSON of a proof, in the format of docs/proofs.md."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, cast

import numpy as np

from evenhand import checker
from evenhand.encoders.models import thresholds_of
from evenhand.ir.events import LEAF, Edges, PBConstraint
from evenhand.ir.float_sums import FloatSum
from evenhand.ir.models import Model
from evenhand.ir.network import BayesNet, Key
from evenhand.ir.schema import Floats, Value, plain
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum
from evenhand.support.errors import InputError

Record = dict[str, Any]
Sum = TreeSum | PBConstraint


@dataclass(frozen=True)
class Order:
    """What is known of a model's scores beyond their brackets, for a claim of monotony."""

    is_kept: bool = False
    """Whether the decision follows the sums of the leaves, even where rounding decides."""
    directions: Mapping[Key, str] = field(default_factory=dict)
    """For some columns of a lone linear score, the way in which their term never falls."""

    def addends(self, part: TreeSum) -> Sequence[Floats]:
        return part.addends if self.is_kept and isinstance(part, FloatSum) else ()


NO_ORDER = Order()


def refusal(what: str) -> InputError:
    return InputError(f"Proof files do not cover {what}.")


def require_covered(model: Model, columns: Collection[str]) -> None:
    """Refuse all but trees and sums whose terms each read one of the columns."""
    for part in thresholds_of(model):
        if type(part) not in (TreeSum, FloatSum, PBConstraint):
            is_network = isinstance(part, ReluNetwork)
            raise refusal("neural networks" if is_network else "an average of calibrated models")
    if not set(model.columns) <= set(columns):
        raise refusal("a feature that is made of several columns")


def sums_of(parts: Iterable[Threshold]) -> list[Sum]:
    """The parts of a model that `require_covered` has passed."""
    return cast("list[Sum]", list(parts))


def runs_of(edges: Edges, size: int) -> list[list[int]]:
    """The pairs of a first position and the one after the last."""
    return [[start, stop] for start, stop in list(pairwise([*edges, size]))[::2] if start < stop]


def listed_column(values: Iterable[object]) -> Record:
    return {"values": list(map(plain, values)), "range": None}


def model_record(
    name: str,
    decides: Sequence[Value] | None,
    parts: Sequence[Sum],
    inverted: bool,
    sizes: Mapping[Key, int],
    order: Order = NO_ORDER,
) -> Record:
    """`decides` has a classifier's outcomes of which the model is true. A condition has none."""
    scores = [_score_record(part, sizes, order) for part in parts]
    return {"name": name, "decides": decides, "inverted": bool(inverted), "scores": scores}


def _score_record(part: Sum, sizes: Mapping[Key, int], order: Order) -> Record:
    directions = {str(key): way for key, way in order.directions.items()}
    record = {"at_least": int(part.bound), "trees": [], "weights": {}, "directions": directions}
    if isinstance(part, PBConstraint):
        weights = {str(k): np.column_stack([part.low[k], part.high[k]]).tolist() for k in part.keys}
        return record | {"weights": weights}
    tests = [{"column": str(e.key), "in": runs_of(e.edges, sizes[e.key])} for e in part.events]
    test, yes, no, low, high = (
        each.tolist() for each in (part.test, part.yes, part.no, part.low, part.high)
    )
    trees, addends = [], order.addends(part)
    for root in part.roots.tolist():
        reached, nodes = [root], []
        for node in reached:  # It grows, so that parents come first.
            if test[node] == LEAF:
                adds = {"adds": [float(each[node]) for each in addends]} if addends else {}
                nodes.append({"low": low[node], "high": high[node], **adds})
            else:
                nodes.append({**tests[test[node]], "yes": len(reached), "no": len(reached) + 1})
                reached += [yes[node], no[node]]
        trees.append(nodes)
    return record | {"trees": trees}


def variable_name(key: Key) -> str:
    """A column's own name, or one such as "<bin age>" for a hidden variable."""
    return f"<{' '.join(map(str, key))}>" if isinstance(key, tuple) else str(key)


def network_record(network: BayesNet) -> list[Record]:
    variables = []
    for key, cpt in network.items():
        contexts, starts = np.unique(cpt.contexts, return_index=True)
        parents = np.transpose(np.unravel_index(contexts, (1, *cpt.parent_sizes)))[:, 1:].tolist()
        entries = np.column_stack([cpt.outcomes, cpt.counts]).tolist()
        rows = (entries[start:stop] for start, stop in pairwise([*starts.tolist(), len(entries)]))
        variables.append(
            {
                "name": variable_name(key),
                "size": int(cpt.size),
                "parents": list(map(variable_name, cpt.parents)),
                "table": [list(each) for each in zip(parents, rows, strict=True)],
            }
        )
    return variables


def proof_record(
    claim: Record,
    columns: Mapping[str, Record],
    models: Sequence[Record],
    population: Record | None,
    steps: list[Any],
) -> Record:
    return {
        "format_version": checker.FORMAT_VERSION,
        "claim": claim,
        "model": {"columns": {str(name): own for name, own in columns.items()}, "models": models},
        "population": population,
        "steps": steps,
    }


def as_text(proof: Record) -> str:
    """JSON with a line for each key, so that the claim can be read at the top."""
    lines = (
        f'"{key}":{json.dumps(value, separators=(",", ":"), allow_nan=False)}'
        for key, value in proof.items()
    )
    text = "{" + ",\n".join(lines) + "}\n"
    if len(text) > checker.MOST_BYTES:
        raise refusal(f"this case: its proof takes over {checker.MOST_BYTES:,} bytes")
    return text


def checked_text(prove: Callable[[], Record]) -> str:
    """The text of a proof, once the checker has accepted that very text."""
    try:
        text = as_text(prove())
        checker.Proof(json.loads(text)).check()
    except checker.Rejected as why:
        raise InputError(f"No proof is written, since the checker rejects it: {why}.") from None
    return text
