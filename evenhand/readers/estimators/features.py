"""A pipeline's features, tabulated on the values of the user's own columns.

Each feature depends on one column, so running the real steps once on every distinct value gives
it exactly, with each cast, gap and unknown category as the pipeline itself treats them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.ir.schema import Column, Floats, Integers, numpy_dtype
from evenhand.readers.preprocessing.lineage import feature_sources
from evenhand.readers.preprocessing.pipelines import NotCompilable, transformed
from evenhand.support.clock import check_reading

__all__ = ["Features", "precision_of", "rows_of", "tabulate", "transformed"]

_CELLS_IN_A_BATCH = 4_000_000


@dataclass(frozen=True, eq=False)
class Features:
    sources: list[str]
    """The column behind each feature."""
    positions: Mapping[str, Integers]
    """Each column's features."""
    tables: Mapping[str, sparse.csc_array]
    """For each column: a row for each of its values, and a column for each of its features."""
    precision: float
    """The relative rounding error of the least precise type among them."""
    is_sparse: bool

    def values(self, feature: int, absent: float = 0.0) -> Floats:
        """One feature at each value of its column. `absent` stands for what is not stored."""
        table = self.tables[self.sources[feature]]
        own = int(np.searchsorted(self.positions[self.sources[feature]], feature))
        stored = slice(table.indptr[own], table.indptr[own + 1])
        values = np.full(table.shape[0], absent)
        values[table.indices[stored]] = table.data[stored]
        return values


def rows_of(columns: Mapping[str, Column], codes: Mapping[Any, Integers]) -> pd.DataFrame:
    return pd.DataFrame({name: column.take(codes[name]) for name, column in columns.items()})


def precision_of(*dtypes: Any) -> float:
    kinds = map(numpy_dtype, dtypes)
    return max([2.0**-53, *(float(np.finfo(kind).eps) / 2 for kind in kinds if kind.kind == "f")])


def tabulate(
    steps: Sequence[Any],
    fitted_on: Sequence[str],
    columns: Mapping[str, Column],
    as_input: Callable[[pd.DataFrame], Any],
    intake: Callable[[Any], Any],
    origins: Sequence[int] | None = None,
) -> Features:
    """`fitted_on` names the first step's inputs, and `columns` holds those that the table has.

    `intake` does to the steps' output what the estimator does before it uses it. If that
    makes other features, `origins` has the one behind each of them.
    """
    sources = feature_sources(steps, fitted_on)
    sources = sources if origins is None else [sources[at] for at in origins]
    return tabulate_outputs(
        sources, columns, lambda rows: intake(transformed(steps, as_input(rows)))
    )


def tabulate_outputs(
    sources: list[str], columns: Mapping[str, Column], run: Callable[[pd.DataFrame], Any]
) -> Features:
    """Of what `run` makes of rows. A source that is none of the columns gets no table."""
    positions = pd.Series(sources).groupby(sources, sort=False).indices
    blocks: dict[str, list[Any]] = {name: [] for name in positions if name in columns}
    longest = max((len(columns[name]) for name in blocks), default=1)
    batch, precision = max(_CELLS_IN_A_BATCH // len(sources), 1), 0.0
    for start in range(0, longest, batch):
        numbers = np.arange(start, min(start + batch, longest))
        codes = {name: numbers % len(column) for name, column in columns.items()}
        matrix = run(rows_of(columns, codes))
        if matrix.shape[1] != len(sources):
            raise NotCompilable("its features could not be traced back to the columns")
        if isinstance(matrix, pd.DataFrame):
            numeric = matrix.select_dtypes("number").dtypes
            precision = precision_of(*numeric)
            matrix = matrix.to_numpy(dtype=float, na_value=np.nan)
        else:
            matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
            precision = precision_of(matrix.dtype)
        for name, own in blocks.items():
            check_reading()
            if (left := len(columns[name]) - start) > 0:
                own.append(sparse.csc_array(matrix[:left][:, positions[name]].astype(float)))
    tables = {
        name: parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csc")
        for name, parts in blocks.items()
    }
    return Features(sources, positions, tables, precision, sparse.issparse(matrix))
