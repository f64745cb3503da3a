"""Which is the most accurate model that treats groups alike without reading who is in them?

Claim: a model that is not fair is certified no more often than `verify` would certify it. The test
rows give the search nothing but their number, and one model is tested on them, once.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import skops.io
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import get_scorer

from evenhand.api.calls import on_behalf_of, verb
from evenhand.api.inputs import ResolvedInputs, require_clean_tables, seed_of
from evenhand.api.requests.training import RepairRequest
from evenhand.api.verify import verify
from evenhand.ir.groups import group_name
from evenhand.ir.schema import Column, Flags, plain, require_columns, require_value
from evenhand.learners.baselines import prepared_learner
from evenhand.learners.refits import Refitter
from evenhand.readers.estimators.behavior import Behavior
from evenhand.readers.estimators.classes import read_training_labels
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.languages.shift import read_shift
from evenhand.readers.outcomes import Outcomes
from evenhand.readers.tables.overlap import Overlap, find_overlap
from evenhand.readers.tables.recodings import find_recodings
from evenhand.reports.provenance import Provenance
from evenhand.reports.repair import RepairReport, TestedModel
from evenhand.reports.verify import VerifyReport
from evenhand.support.clock import Deadline, OutOfTime
from evenhand.support.errors import InputError, first_line, listing
from evenhand.support.files import write_bytes
from evenhand.verifiers.groups.repair.effects import accuracy_of, group_costs, influences
from evenhand.verifiers.groups.repair.outlook import Constraints
from evenhand.verifiers.groups.repair.search import (
    NEARLY_CONSTANT,
    RepairSearch,
    Scorer,
    choose,
    is_nearly_constant,
)
from evenhand.verifiers.groups.shift.figures import Layout
from evenhand.verifiers.groups.shift.verify import people_of

_DECISION = "_plain decision"
_TEST_SHARE = 0.3
_SEARCH_SHARE_OF_TIME = 0.7
_LEAST_OF_A_CLASS = 10
_MOST_GROUPS = 50
_SMALLER_GROUPS = 0.8
"""A group this near to the least size may be large enough among the test rows."""
_AS_IN_VERIFY = (
    "protected", "label", "bins", "unknown", "reference", "missing_groups", "confidence",
    "min_group_size", "min_group_share",
)  # fmt: skip


@verb(RepairRequest)
def repair(request: RepairRequest) -> RepairReport:
    limit, seed = request.time_limit, seed_of(request.random_state)
    deadline, to_search = (Deadline.after(limit and limit * n) for n in (1, _SEARCH_SHARE_OF_TIME))
    inputs = ResolvedInputs.read(request, request.train)
    request, label = inputs.request, inputs.request.label
    features, withheld = _blind_inputs(request, inputs.table)
    seen, test = _split(inputs, features, seed)
    cluster = _cluster(request, test)
    train, classes = _labelled(seen, label, request.favorable)
    truth = (train[label] == classes.iloc[1]).to_numpy(dtype=bool)
    scorer = _read_scorer(request.scoring, classes, truth)
    options = {name: getattr(request, name) for name in _AS_IN_VERIFY} | request.limits
    options |= {"favorable": plain(classes.iloc[1]), "population": "rows", "groups": "list"}
    if options["min_ratio"] == 0 and sum(own is not None for own in request.limits.values()) > 1:
        options["min_ratio"] = None  # This is how a command drops it.
    constraints = _constraints(request, train, len(test), options)

    learner = request.learner
    if isinstance(learner, str):
        require_clean_tables(train, test, features)
        learner = prepared_learner(learner, train[features], seed)
    elif not (isinstance(learner, BaseEstimator) and is_classifier(learner)):
        raise InputError(f"repair needs a scikit-learn classifier to clone, not {learner!r:.80}.")
    refitter = Refitter.of(learner, train[features], truth, classes, seed)
    search = RepairSearch(
        refitter, constraints, scorer, request.max_accuracy_loss, to_search, request.n_jobs, seed
    )
    report = RepairReport(
        constraints.layout.settings,
        label,
        options["favorable"],
        features,
        withheld,
        len(train),
        len(seen) - len(train),
        request.scoring and str(getattr(request.scoring, "__name__", request.scoring)),
        request.shift,
        timed_out=True,
    )
    with suppress(OutOfTime):
        search.run()
        report = replace(report, timed_out=False)
    if not (candidates := search.candidates):
        return report

    chosen = choose(candidates)
    is_changed = chosen is not candidates[0]
    first, model = (refitter.whole(each.classifier) for each in (candidates[0], chosen))
    tied = {"features": features, "id": request.id, "train": seen, "random_state": seed}
    options["cluster"] = cluster
    if request.shift is None:  # The decisions alone give the verdict, so nothing is compiled.
        after = _verified(model.predict, test, options | tied)
    else:
        left = None if limit is None else deadline.remaining
        shifted = {"shift": request.shift, "time_limit": left, "n_jobs": request.n_jobs}
        after = _verified(model, test, options | tied | shifted)
    overlap = _overlap(test, seen, request.id)
    test = test[overlap.fresh].reset_index(drop=True)
    decided = test.assign(**{_DECISION: np.ravel(first.predict(test[features]))})
    before = _verified(_DECISION, decided, options) if is_changed else after
    old, new = _outcomes(before), _outcomes(after)
    deciders = [partial(_favored, each, classes) for each in (first, model)]
    report = replace(
        report,
        candidates=[replace(each, classifier=None) for each in candidates],
        chosen=candidates.index(chosen),
        before=_tested(before, scorer),
        after=_tested(after, scorer),
        flaw=chosen.flaw or _flaw_in_test(new, truth),
        overlap=None if request.test is None else overlap.sign,
        untested=_untested(constraints.layout, after),
        costs=group_costs([each.group for each in after.result.groups], old, new),
        influences=influences(deciders, test[features], seed, deadline) if is_changed else (),
    )
    if report.verdict != "certified":
        return report
    if request.save is not None:
        write_bytes(request.save, _saved(model))
    return replace(report, model=model, saved=None if request.save is None else str(request.save))


def _blind_inputs(request: RepairRequest, table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns that the model gets, and those kept from it for being protected."""
    where = "the training table"
    protected = require_columns(table, request.protected, "protected", where)
    others = require_columns(table, request.exclude, "exclude", where)
    for role, name in (("label", request.label), ("id", request.id)):
        others += require_columns(table, [] if name is None else [name], role, where)
    if request.label in protected:
        raise InputError(f"The label {request.label!r} cannot be protected.")
    named = request.features
    if named is None and isinstance(request.learner, BaseEstimator):
        named = fitted_names(request.learner, table.columns)
    named = require_columns(table, table.columns if named is None else named, "features", where)
    offered = [name for name in named if name not in others]
    recodings = find_recodings(table, protected, offered)
    tied = {*protected, *(name for each in recodings for name in each.levels)}
    if not (features := [name for name in offered if name not in tied]):
        raise InputError(
            "features: no column is left for the model, which gets neither the label, nor a "
            "protected column, nor a recoding of one."
        )
    return features, [name for name in offered if name in tied]


def _split(
    inputs: ResolvedInputs[RepairRequest], features: list[str], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows, and the test rows. A person's rows stay together."""
    request, table = inputs.request, inputs.table
    if request.test is not None:
        if request.test_size is not None:
            raise InputError("test_size is the share held out of train, so it cannot go with test.")
        test = inputs.second_table(request.test)
        needed = {"features": features, "protected": request.protected, "label": [request.label]}
        for role, names in (needed | {"id": [] if request.id is None else [request.id]}).items():
            require_columns(test, names, role, "the test table")
        for name, cells in table[features].select_dtypes("category").items():
            # Boosters take categories by their position.
            known = cells.cat.categories
            more = pd.Index(test[name].dropna().unique().tolist()).difference(known, sort=False)
            test = test.assign(
                **{name: pd.Categorical(test[name], [*known, *more], cells.cat.ordered)}
            )
        return table, test
    if request.confidence is None:
        raise InputError("A census needs test: rows that are held out at random are a sample.")
    people = np.arange(len(table))
    if request.id is not None:
        codes = pd.factorize(table[request.id])[0]
        people = pd.factorize(np.where(codes < 0, -1 - people, codes))[0]
    order = np.random.default_rng(seed).permutation(people.max() + 1)
    is_test = order[people] < (request.test_size or _TEST_SHARE) * len(order)
    return table[~is_test].reset_index(drop=True), table[is_test].reset_index(drop=True)


def _cluster(request: RepairRequest, test: pd.DataFrame) -> str | None:
    """`id`, if some people have several test rows."""
    if request.id is None or not test[request.id].dropna().duplicated().any():
        return None
    if request.shift is not None:
        raise InputError(
            f"shift needs independent test rows, but by the id {request.id!r} some people have "
            "several. Keep one row for each person."
        )
    return request.id


def _labelled(table: pd.DataFrame, label: str, favorable: object) -> tuple[pd.DataFrame, pd.Series]:
    """The rows that have a label, and the unfavorable and the favorable one."""
    known = read_training_labels(table[label], [favorable]).notna().to_numpy()
    table = table[known].reset_index(drop=True)
    column = Column.of(table[label])
    classes = pd.Series(column.values.tolist())
    if len(classes) != 2 or np.bincount(column.codes).min() < _LEAST_OF_A_CLASS:
        raise InputError(
            f"label: repair needs two classes with at least {_LEAST_OF_A_CLASS} training rows "
            f"each. The column {label!r} has {len(classes):,} in {len(table):,} rows."
        )
    good = require_value(favorable, list(classes), "favorable", f"the values of {label!r}")
    return table, classes.iloc[[1 - good, good]]


def _constraints(
    request: RepairRequest, train: pd.DataFrame, test_rows: int, options: dict[str, Any]
) -> Constraints:
    """The groups are those that `verify` finds in the training rows, with labels for decisions."""
    if request.max_predictive_difference is not None:
        raise InputError("repair cannot aim at max_predictive_difference. Check it with verify.")
    sizes = {
        "min_group_size": int(_SMALLER_GROUPS * request.min_group_size * len(train) / test_rows),
        "min_group_share": _SMALLER_GROUPS * request.min_group_share,
    }
    found = _verified(request.label, train, options | sizes | {"confidence": None})
    settings, groups = replace(found.settings, confidence=request.confidence), found.result.groups
    if len(groups) > _MOST_GROUPS:
        raise InputError(
            f"protected: {listing(settings.protected)} make {len(groups):,} groups, and the limit "
            f"of repair is {_MOST_GROUPS}. Name fewer columns, or use wider bins."
        )
    fixed = dict.fromkeys(settings.protected, "it is protected")
    fixed[request.label] = "it is the label"
    shift = None
    if request.shift is not None:
        shift = read_shift(request.shift, train, fixed, request.label, "the training table")
    people = people_of(train, _outcomes(found), found.result, settings)
    return Constraints(people, Layout(groups, settings), shift, test_rows)


def _verified(model: Any, rows: pd.DataFrame, options: dict[str, Any]) -> VerifyReport:
    with on_behalf_of(Provenance("", [], {}, None)):  # The repair records the inputs itself.
        return verify(model, rows, **options)


def _outcomes(report: VerifyReport) -> Outcomes:
    return cast("Outcomes", report.circumstances.outcomes)


def _favored(model: Any, classes: pd.Series, rows: pd.DataFrame) -> Flags:
    return np.asarray(np.ravel(model.predict(rows)) == classes.iloc[1])


def _flaw_in_test(outcomes: Outcomes, truth: Flags) -> str | None:
    if outcomes.behavior is not Behavior.ROW_BY_ROW:
        return f"it {outcomes.behavior.words}"
    return NEARLY_CONSTANT if is_nearly_constant(outcomes.favored.mean(), truth.mean()) else None


def _untested(layout: Layout, test: VerifyReport) -> list[str]:
    """The groups of the training rows that the test lacks, unless small groups are excused."""
    if test.settings.min_group_size or test.settings.min_group_share:
        return []
    tested = [each.group.values for each in test.result.groups]
    known = (each.group.values for each in layout.groups if not each.left_out)
    return [group_name(values) for values in known if values not in tested]


def _tested(report: VerifyReport, scorer: Scorer | None) -> TestedModel:
    outcomes = _outcomes(report)
    good, known = outcomes.truth[0], outcomes.truth[0] | outcomes.truth[1]
    score = scorer(good[known], outcomes.favored[known]) if scorer and known.any() else None
    return TestedModel(report, accuracy_of(outcomes), score)


def _overlap(test: pd.DataFrame, train: pd.DataFrame, id: str | None) -> Overlap:
    """`verify` compares the inputs alone, and those may take too few values to show anything."""
    shared = [name for name in train if name in test]
    if test[shared].reset_index(drop=True).equals(train[shared].reset_index(drop=True)):
        return Overlap(np.ones(len(test), dtype=bool), 0, "it is the training table")
    return find_overlap(test, train, shared, id)


def _saved(model: Any) -> bytes:
    try:
        return bytes(skops.io.dumps(model))
    except Exception as error:  # A learner may hold anything.
        raise InputError(f"save: skops cannot store this model. {first_line(error)}") from error


class _Decided(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer decisions that are made already."""

    def __init__(self, classes_: Any) -> None:
        self.classes_ = classes_

    def predict(self, decisions: Any) -> Any:
        return decisions


def _read_scorer(scoring: Any, classes: pd.Series, truth: Flags) -> Scorer | None:
    if scoring is None or scoring == "accuracy":
        return None
    labels = np.arange(2) if isinstance(scoring, str) else classes.to_numpy()

    def score(good: Flags, favored: Flags) -> float:
        model = _Decided(np.sort(labels))
        return float(get_scorer(scoring)(model, labels[favored * 1], labels[good * 1]))

    try:
        score(truth, truth)
    except (ValueError, TypeError, AttributeError, KeyError, IndexError) as error:
        raise InputError(
            'scoring must be a scikit-learn scorer of decisions alone, such as "f1" or '
            f'"balanced_accuracy", not {scoring!r:.80}.'
        ) from error
    return score
