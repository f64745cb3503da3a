"""What fitting the steps again, on a table that the bias allows, can change.

Claim: with other labels, the steps that pass `require_blind_to_labels` stay as they are. With other
rows, those that pass `refit_changes` give the remaining rows and the test rows the same features,
up to the `Change`s that it returns.

An added or removed row may also set a column's type, or make a matrix sparse. Each step that
should not change is run on such forms of the given rows, and must put out the very same numbers.
"""

import warnings
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from evenhand.ir.bias import Kind
from evenhand.ir.certification import RowResult, Task
from evenhand.readers.preprocessing.lineage import Feature, Lineage, Visit
from evenhand.readers.preprocessing.pipelines import as_array
from evenhand.readers.preprocessing.step_checks import step_mismatch
from evenhand.readers.preprocessing.traits import (
    STEPS,
    Learns,
    Values,
    listed_name,
    unlisted_option,
)
from evenhand.readers.releases import require_as_assumed
from evenhand.support.errors import InputError

SAME_KINDS = "An added row holds a number or a gap in each column of numbers."
# A table on which a step fails gives no prediction.
_FAILS = (ValueError, TypeError)


class Change(Enum):
    """How a refit may change a step's outputs. The values say what avoids it."""

    SCALE = "its scale moves with the rows"
    """Each is shifted, and multiplied by a positive number. Its input is a column as it is."""
    CATEGORIES = "its features appear and vanish with the values; list the categories"
    CODES = "its codes move with the values; list the categories"
    """They keep their order."""
    FLAGS = "an added gap adds a feature; leave add_indicator at its default"
    """The new features are the same in all given rows and test rows."""


def require_plain_pipeline(learner: Any) -> None:
    """Around the final estimator there must be Pipelines alone, and no option that is unlisted."""
    for part in (learner, *learner.get_params().values()):
        if sentence := unlisted_option(part):
            raise InputError(sentence)
    while isinstance(learner, Pipeline):
        if type(learner) is not Pipeline:
            name = type(learner).__name__
            raise InputError(f"{name} is not modelled: it may fit in its own way. Pass a Pipeline.")
        learner = learner.steps[-1][1]
    if isinstance(learner, FrozenEstimator):
        raise InputError("A FrozenEstimator is never retrained. Pass the learner inside it.")


def require_blind_to_labels(lineage: Lineage) -> None:
    """By their traits, which are first put to the test if scikit-learn is newer than they are."""
    for visit in lineage.visits:
        if listed_name(visit.step) in STEPS:
            require_as_assumed(type(visit.step), step_mismatch)
        if visit.traits.learns is Learns.LABELS and not visit.is_frozen:
            raise InputError(
                f"The step {visit.name} is not modelled, since it may read the labels. If it is "
                "fitted elsewhere, wrap it in sklearn.frozen.FrozenEstimator."
            )


def require_rows_apart(lineage: Lineage, test: pd.DataFrame) -> None:
    """Test rows are varied and replayed in batches, and must look as they do among all."""
    for visit in lineage.visits:
        if visit.traits.row_by_row:
            continue
        together = pd.DataFrame(_output(visit, visit.step, test))
        for row in {0, len(test) // 2, len(test) - 1}:
            alone = pd.DataFrame(_output(visit, visit.step, test.iloc[[row]]), index=[row])
            try:
                pd.testing.assert_frame_equal(alone, together.loc[[row]], False, False, atol=1e-6)
            except AssertionError:
                raise InputError(
                    f"The step {visit.name} is not modelled: what it makes of a test row depends "
                    "on the other test rows."
                ) from None


def refit_changes(
    lineage: Lineage, task: Task, modelled: Collection[Change]
) -> dict[Visit, Change]:
    """The steps that other rows can change. Raises InputError for a change that is not modelled."""
    changes: dict[Visit, Change] = {}
    with warnings.catch_warnings():  # The real fit has given them already.
        warnings.simplefilter("ignore")
        for visit in lineage.visits:
            change = None if visit.is_frozen else _change(visit, task)
            if change is not None and change not in modelled:
                _refuse(visit, change.value)
            _require_steady_inputs(visit, changes, task)
            if change is not None:
                changes[visit] = change
        if changes and lineage.lost:
            _refuse(next(iter(changes)), lineage.lost)
        train, test = task.train[list(task.features)], task.test[list(task.features)]
        tables = list(_other_forms(train, task)) if lineage.visits or lineage.selections else []
        for visit in lineage.selections:
            _require_same_selection(visit, changes, train, tables)
        for visit in lineage.visits:
            if visit in changes or _upstream(visit.inputs, changes) - {Change.FLAGS}:
                continue
            if visit.traits.values is Values.KEPT:
                continue
            if _depends_on_form(visit, train, test, tables):
                _refuse_form(visit, "its columns' types or on other rows; make numbers float64")
            if _depends_on_density(visit, lineage, train):
                _refuse_form(visit, "whether its input is sparse; set sparse_threshold=0")
    return changes


def within_modelled_budget(
    rows: Sequence[RowResult], lineage: Lineage, task: Task, modelled: Collection[Change]
) -> tuple[RowResult, ...]:
    """The rows, with no radius at which `refit_changes` refuses what it took at the task's bias."""

    def is_refused(budget: int) -> bool:
        try:
            refit_changes(lineage, replace(task, bias=task.bias.scaled_to(budget)), modelled)
        except InputError:
            return True
        return False

    given, most = task.bias.count(), max(row.radius or 0 for row in rows)
    if most > given and is_refused(most):
        most = bisect_left(range(most), True, lo=given + 1, key=is_refused) - 1
    return tuple(replace(row, radius=row.radius and min(row.radius, most)) for row in rows)


def _refuse(visit: Visit, cause: str) -> NoReturn:
    raise InputError(
        f"The step {visit.name} is refitted on the changed rows, which is not modelled: {cause}. "
        "A step that is fitted elsewhere can be wrapped in FrozenEstimator."
    )


def _added(task: Task) -> int:
    return task.bias.count() - task.bias.count(Kind.FLIP) - task.bias.count(Kind.FAKE)


def _removed(task: Task) -> int:
    return task.bias.count() - task.bias.count(Kind.FLIP) - task.bias.count(Kind.MISS)


def _change(visit: Visit, task: Task) -> Change | None:
    match visit.traits.learns:
        case Learns.NOTHING if visit.traits.row_by_row:
            return None
        case Learns.FILL:
            return _imputer_change(visit, task)
        case Learns.CATEGORIES | Learns.CODES:
            return _encoder_change(visit, task)
        case Learns.SCALE if not getattr(visit.step, "clip", False):
            for feature in visit.inputs:
                if feature.acting or any(_gaps(stage.visit, task) for stage in feature.stages):
                    _refuse(visit, "another step changes or fills the column before it is scaled")
            return Change.SCALE
    _refuse(visit, "what it makes of a row depends on the others")


def _encoder_change(visit: Visit, task: Task) -> Change | None:
    encoder = visit.step
    is_listed = not isinstance(encoder.categories, str)
    most = max(map(len, getattr(encoder, "categories_", [()]))) + (0 if is_listed else _added(task))
    if encoder.min_frequency is not None or most >= (encoder.max_categories or np.inf):
        _refuse(visit, "min_frequency and max_categories pool categories by their counts")
    if is_listed:
        return None
    if visit.traits.learns is Learns.CATEGORIES:
        if encoder.drop is not None:
            _refuse(visit, "with drop, list the categories")
        return Change.CATEGORIES
    if encoder.handle_unknown != "error":
        _refuse(visit, f"with {encoder.handle_unknown}, list the categories")
    if encoder.encoded_missing_value >= 0 or np.dtype(encoder.dtype).itemsize < 4:
        _refuse(visit, "with this dtype or encoded_missing_value, list the categories")
    return Change.CODES


def _imputer_change(visit: Visit, task: Task) -> Change | None:
    imputer = visit.step
    is_constant = imputer.strategy == "constant"
    if is_constant and imputer.keep_empty_features and not imputer.add_indicator:
        return None
    train = task.train[list(task.features)]
    if not imputer.keep_empty_features and len(train) - _most_gaps(visit, train) <= _removed(task):
        _refuse(visit, "a column may be left empty; set keep_empty_features=True")
    if is_constant and not imputer.add_indicator:
        return None
    if task.bias.of_kind(Kind.POISON) or task.bias.of_kind(Kind.BACKDOOR) or _gaps(visit, task):
        if imputer.add_indicator:
            _refuse(visit, "its flags appear and vanish with the gaps")
        _refuse(visit, f"the {imputer.strategy} that fills the gaps moves; use strategy='constant'")
    return Change.FLAGS if imputer.add_indicator and _added(task) else None


def _gaps(visit: Visit, task: Task) -> bool:
    """Whether it is an imputer with work to do, on the table's gaps or an earlier step's."""
    if visit.traits.values is Values.KEPT:
        return False
    return any(_most_gaps(visit, table[list(task.features)]) for table in (task.train, task.test))


def _most_gaps(imputer: Visit, table: pd.DataFrame) -> int:
    """In any one of its inputs."""
    cells = imputer.feed(table)
    cells = pd.DataFrame(as_array(cells) if sparse.issparse(cells) else cells)
    if getattr(imputer.step, "strategy", None) in ("mean", "median"):
        cells = cells.apply(pd.to_numeric, errors="coerce")
    return int((cells.isna() | cells.isin([imputer.step.missing_values])).sum().max())


def _upstream(inputs: Sequence[Feature], changes: dict[Visit, Change]) -> set[Change]:
    return {changes[s.visit] for feature in inputs for s in feature.stages if s.visit in changes}


def _require_steady_inputs(visit: Visit, changes: dict[Visit, Change], task: Task) -> None:
    """A change may pass only through steps that it leaves as they are."""
    upstream = _upstream(visit.inputs, changes)
    if visit.traits.values is Values.KEPT and not visit.is_frozen:
        return
    if not visit.is_frozen and visit.traits.outputs is not None:
        upstream.discard(Change.FLAGS)
        if upstream and visit.traits.values is Values.FILLED and not _gaps(visit, task):
            upstream.discard(Change.SCALE)
    for earlier in (stage.visit for feature in visit.inputs for stage in feature.stages):
        if changes.get(earlier) in upstream:
            _refuse(earlier, f"another step follows it, and {changes[earlier].value}")


def _require_same_selection(
    visit: Visit, changes: dict[Visit, Change], train: pd.DataFrame, tables: list[pd.DataFrame]
) -> None:
    """Each branch of a ColumnTransformer must keep its columns."""
    step = visit.step
    selections = [selection for _, _, selection in step.transformers]
    selectors: list[Any] = [] if visit.is_frozen else [s for s in selections if callable(s)]
    if any(type(selector) is not make_column_selector for selector in selectors):
        _refuse(visit, "a function chooses its columns; list them")
    if widening := _upstream(visit.inputs, changes) & {Change.CATEGORIES, Change.FLAGS}:
        named = zip(getattr(step, "feature_names_in_", ()), visit.inputs, strict=False)
        steady = {name for name, feature in named if not _upstream([feature], changes)}
        by_name = all(isinstance(each, list) and set(each) <= steady for each in selections)
        if Change.FLAGS in widening or not (by_name and isinstance(step.remainder, str)):
            _refuse(visit, "an earlier step can gain or lose features, which moves its columns")
    for selector in selectors:
        chosen = set(selector(visit.feed(train)))
        for table in tables:
            moved = set()
            with suppress(*_FAILS):
                moved = chosen.symmetric_difference(selector(visit.feed(table)))
            if moved:
                cause = f"one row can change the type by which it selects {min(moved)!r}"
                _refuse(visit, f"{cause}; list the columns, or select by 'number'")


def _depends_on_form(
    visit: Visit, train: pd.DataFrame, test: pd.DataFrame, tables: list[pd.DataFrame]
) -> bool:
    given, asked = (_output(visit, visit.step, table) for table in (train, test))
    for table in tables:
        with suppress(*_FAILS):
            step = visit.step if visit.is_frozen else clone(visit.step).fit(visit.feed(table))
            is_same = _equal(_output(visit, step, table), given[table.index])
            if not (is_same and _equal(_output(visit, step, test), asked)):
                return True
    return False


def _depends_on_density(visit: Visit, lineage: Lineage, train: pd.DataFrame) -> bool:
    """A ColumnTransformer with a sparse branch is sparse only if the rows hold enough zeros."""
    is_first = visit.inputs and not any(feature.stages for feature in visit.inputs)
    if is_first or not any(each.step.sparse_threshold for each in lineage.selections):
        return False
    earlier = lineage.visits[: lineage.visits.index(visit)]
    with suppress(*_FAILS):
        if any(sparse.issparse(each.step.transform(each.feed(train[:1]))) for each in earlier):
            dense = as_array(visit.feed(train))
            forms = (sparse.csr_matrix(dense), dense)
            return not _equal(*(as_array(visit.step.transform(form)) for form in forms))
    return False


def _refuse_form(visit: Visit, cause: str) -> NoReturn:
    raise InputError(
        f"The step {visit.name} is not modelled when rows change, since what it puts out depends "
        f"on {cause}."
    )


def _output(visit: Visit, step: Any, table: pd.DataFrame) -> Any:
    return as_array(step.transform(visit.feed(table)))


def _equal(one: Any, other: Any) -> bool:
    if one.shape != other.shape:
        return False
    gaps = pd.isna(one)
    return np.array_equal(gaps, pd.isna(other)) and bool(np.all(one[~gaps] == other[~gaps]))


def _other_forms(train: pd.DataFrame, task: Task) -> Iterator[pd.DataFrame]:
    """Some of the given rows, with their index, in the types that a changed table may have."""
    if len(train) > 1:
        yield train[1:]
    for wider in (_wider, _widest) if _added(task) else ():
        types = {name: wider(dtype) for name, dtype in train.dtypes.items()}
        if any(train[name].dtype != dtype for name, dtype in types.items()):
            yield train.astype(types)
    # Whole numbers, or flags, but for a few gaps or fractions.
    odd = {
        name: cells.isna() | (cells.dtype.kind == "f" and cells.astype(float) % 1 != 0)
        for name, cells in train.items()
        if cells.dtype.kind == "f" or pd.api.types.infer_dtype(cells) == "boolean"
    }
    odd = {name: rows for name, rows in odd.items() if 0 < rows.sum() <= _removed(task)}
    kept = train[~np.any([np.zeros(len(train), bool), *odd.values()], axis=0)]
    if odd and len(kept):
        yield kept.astype({name: "int64" if kept[name].dtype.kind == "f" else bool for name in odd})


def _wider(dtype: Any) -> Any:
    """After a value of the column's own kind is added."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _widest(dtype.categories.dtype)
    return np.dtype("int64") if isinstance(dtype, np.dtype) and dtype.kind in "iu" else dtype


def _widest(dtype: Any) -> Any:
    """After a fraction or a gap is added."""
    return np.dtype(float if dtype.kind in "iuf" else object)
