"""The order in which twins are looked for: cheap ways first, and real rows before made-up ones."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

import numpy as np

from evenhand.encoders.thresholds import thresholds_of, used_keys
from evenhand.ir.axes import table_of
from evenhand.ir.clock import OutOfTime
from evenhand.ir.errors import InputError
from evenhand.ir.network import Key
from evenhand.ir.schema import Columns, Floats, Value, plain
from evenhand.ir.verdict import Verdict
from evenhand.readers.estimators.decisions import equal_to
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.pipelines import NotCompilable, feature_sources
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models.compiling import compile_model
from evenhand.verifiers.individuals import closeness, proof, shares, trials
from evenhand.verifiers.individuals.cells import Cells
from evenhand.verifiers.individuals.question import Pair, Question
from evenhand.verifiers.individuals.twins import Twins

_FIRST_ROWS = 512
_MOST_ROWS = 50_000
_ROWS_COMPILED = 16
_SEEDS = 256
_HALVINGS_FOR_TREES = 12
_FEW_COMBINATIONS = 16

_NOT_AN_INPUT = "The model is not given any column in which twins may differ."
_NOT_USED = "The model makes no use of the columns in which twins may differ."
_SEARCHED = "A search of all twins found none that get different decisions."
_OUT_OF_TIME = "Time ran out, with no pair found. A longer time limit may decide it."


@dataclass(frozen=True, eq=False)
class Answer:
    verdict: Verdict
    reason: str | None = None
    pair: Pair | None = None


class Judge:
    def __init__(self, question: Question) -> None:
        self.question = question

    def answer(self) -> Answer:
        try:
            found = self._decide()
        except OutOfTime:
            return Answer(Verdict.UNKNOWN, _OUT_OF_TIME)
        except (NotCompilable, proof.Undecided) as obstacle:
            return Answer(Verdict.UNKNOWN, f"No pair was found, but there is no proof: {obstacle}.")
        if isinstance(found, str):
            return Answer(Verdict.CERTIFIED, found)
        return Answer(Verdict.REFUTED, pair=closeness.simplified(self.question, found))

    @cached_property
    def observed(self) -> shares.Observed:
        """What other protected values do to the rows."""
        question = self.question
        choices = {n: axis.seen for n, axis in question.axes.items() if n in question.protected}
        if prod(map(len, choices.values())) > _FEW_COMBINATIONS:
            with suppress(NotCompilable, OutOfTime):
                choices = {name: self._told_apart(name, own) for name, own in choices.items()}
        return shares.observe(question, list(choices.values()))

    def _told_apart(self, name: str, values: Floats) -> Floats:
        """One of each set of values that the model treats alike."""
        cells = [twins.cells for twins in self._twins.values()]
        if not all(each.is_stepwise for each in cells):
            return values
        kinds = np.array([each.holding(name, values) for each in cells])
        return values[np.unique(kinds, axis=1, return_index=True)[1]]

    @cached_property
    def _twins(self) -> dict[Value, Twins]:
        return {
            each: Twins(self.question, Cells.of(self.question, each, {})) for each in self._labels
        }

    @property
    def _labels(self) -> list[Value]:
        """Of two different classes, one is not the first, so that one needs no search."""
        question = self.question
        if not (labels := [plain(label) for label in question.black_box.classes]):
            raise NotCompilable(f"{question.black_box.name} is a black box")
        return labels[1:] or labels

    def _decide(self) -> Pair | str:
        """A pair, or why there is none."""
        question = self.question
        varying = {*question.protected, *question.tolerance}
        if not varying & self._passed_on():
            return _NOT_AN_INPUT
        if (pair := trials.among(question, question.rows[:_FIRST_ROWS])) is not None:
            return pair
        try:
            if not any(varying & self._mentioned(label) for label in self._labels):
                return _NOT_USED
            if self.observed.pair is not None:
                return self.observed.pair
            twins = self._twins
        except NotCompilable:
            if (pair := _first(self._by_trial(proof.HALVINGS))) is None:
                raise
            return pair
        if not any(each.second for each in twins.values()):
            return _NOT_USED
        is_stepwise = all(each.cells.is_stepwise for each in twins.values())
        if not is_stepwise and (pair := _first(self._by_trial(proof.HALVINGS))) is not None:
            return pair
        try:
            pair = self._by_search(twins, is_stepwise)
        except proof.Undecided:
            if not is_stepwise or (pair := _first(self._by_trial(proof.HALVINGS))) is None:
                raise
        return _SEARCHED if pair is None else pair

    def _by_search(self, twins: dict[Value, Twins], is_stepwise: bool) -> Pair | None:
        pair = _first(partial(proof.find_pair, each, label) for label, each in twins.items())
        if pair is not None and is_stepwise:
            with suppress(OutOfTime):
                nearer = _first(self._by_trial(_HALVINGS_FOR_TREES, *twins.values()))
                return pair if nearer is None else nearer
        return pair

    def _by_trial(self, halvings: int, *twins: Twins) -> Iterator[Callable[[], Pair | None]]:
        """Ways to a pair at or near a real row."""
        question = self.question
        yield lambda: self.observed.pair
        if question.tolerance:
            yield partial(trials.among, question, question.rows[_FIRST_ROWS:_MOST_ROWS])
        has_unseen = any(question.axes[name].has_unseen_values for name in question.protected)
        was_thorough = self.observed.is_complete and self.observed.judged.all()
        if question.tolerance or has_unseen or not was_thorough:
            yield from (partial(proof.pair_at_a_row, each) for each in twins)
        seeds = np.random.default_rng(0).permutation(len(question.rows))[:_SEEDS]
        yield partial(self._near, question.rows[seeds], halvings)

    def _near(self, seeds: Floats, halvings: int) -> Pair | None:
        with suppress(InputError):  # A black box need not take values that never occur.
            return trials.near(self.question, seeds, halvings)
        return None

    def _mentioned(self, label: Value) -> set[Key]:
        """The columns with a test or a weight. They are the same whatever values are compiled."""
        question = self.question
        rows = table_of(question.axes, question.rows[:_ROWS_COMPILED])
        favored = equal_to(question.black_box.decide(rows), label)
        columns = Columns(rows, question.axes)
        model = compile_model(question.model, question.black_box, columns, label, favored)
        return used_keys(thresholds_of(model))

    def _passed_on(self) -> set[str]:
        """The inputs that the steps of a Pipeline do not drop."""
        model, inputs = self.question.model, self.question.black_box.inputs
        parts = parts_of(model)
        # The members of a wrapper need not all have the same steps.
        with suppress(NotCompilable):
            if parts.steps and not parts.wrappers:
                return set(feature_sources(parts.steps, fitted_names(model, inputs) or inputs))
        return set(inputs)


def _first(ways: Iterator[Callable[[], Pair | None]]) -> Pair | None:
    return next((pair for way in ways if (pair := way()) is not None), None)
