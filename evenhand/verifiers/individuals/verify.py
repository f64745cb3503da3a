"""The order in which twins are looked for: cheap ways first, and real rows before made-up ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from math import prod

import numpy as np

from evenhand.encoders.models import thresholds_of
from evenhand.ir.axes import InputWitness, differ, table_of
from evenhand.ir.bounds import Bounds
from evenhand.ir.network import Key
from evenhand.ir.schema import Columns, Floats, Value, plain
from evenhand.ir.scores import used_keys
from evenhand.ir.verdict import Verdict
from evenhand.readers.estimators.decisions import Behavior, equal_to
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models.compiling import compile_model
from evenhand.readers.preprocessing.lineage import feature_sources
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.clock import Deadline, OutOfTime, reading_until
from evenhand.support.errors import InputError, listing
from evenhand.verifiers.common.borders import HALVINGS
from evenhand.verifiers.common.search import Undecided, find_witness, replays, times_alone
from evenhand.verifiers.common.shares import InputVerdict, ShareSettings
from evenhand.verifiers.individuals import closeness, shares, trials
from evenhand.verifiers.individuals.problem import Block, Pair, TwinProblem
from evenhand.verifiers.individuals.twins import TwinQuery

_FIRST_ROWS = 512
_MOST_ROWS = 50_000
_ROWS_COMPILED = 16
_SEEDS = 256
_HALVINGS_FOR_TREES = 12
_FEW_COMBINATIONS = 16
_KEPT_FOR_SHARES = 1 / 3
_FOR_A_PLAIN_PAIR = 1 / 4

_NOT_AN_INPUT = "The model is not given any column in which twins may differ."
_NOT_USED = "The model makes no use of the columns in which twins may differ."
_SEARCHED = "A search of all twins found none that get different decisions."
_UNSTEADY = "The model {}, so two different decisions say nothing about the twins that get them."
_NOT_REPLAYED = _UNSTEADY.format("changed its decision when it was asked again")
_GROUPS_GUESSED = (
    "No pair was found, but there is no proof: {} does not record which columns give its groups."
)
_OUT_OF_TIME = "Time ran out, with no pair found. A longer time limit may decide it."


def verify_twins(
    problem: TwinProblem, settings: ShareSettings | None, favorable: Value
) -> InputVerdict:
    """The verdict and, given `settings`, the shares whose decision depends on protected values."""
    black_box = problem.black_box
    if mitigator := black_box.mitigator:
        chances = replace(problem, black_box=black_box.as_chances(favorable))
        result = verify_twins(chances, settings, favorable)
        if result.verdict is Verdict.CERTIFIED and mitigator.sensitive:
            result = InputVerdict(Verdict.UNKNOWN, _GROUPS_GUESSED.format(mitigator.name))
        elif result.witness:
            result = replace(result, reason=mitigator.caution)
        return replace(result, by_chances=True)
    if not black_box.is_known_row_by_row:
        behavior = black_box.behavior(table_of(problem.axes, problem.rows))
        if behavior is not Behavior.ROW_BY_ROW:
            return InputVerdict(Verdict.UNKNOWN, _UNSTEADY.format(behavior.words))
    search = _TwinSearch(problem, leaves_time=settings is not None and settings.uses_all_time)
    result = search.result()
    if settings is None or result.reason == _NOT_REPLAYED:
        return result
    count = len(problem.rows)
    observed = shares.Observed(np.ones(count, dtype=bool), np.zeros(count, dtype=bool))
    verified: Sequence[Bounds] | None = [Bounds.exactly(0)] * len(settings.groups)
    if result.verdict is not Verdict.CERTIFIED and problem.protected:
        observed = search.observed
        verified = shares.prove(problem, settings, favorable, observed)
    found = shares.tally(settings, observed, verified)
    return replace(result, shares=found, tried_all_values=observed.is_complete)


def _witness(problem: TwinProblem, pair: Pair, decisions: Iterable[object]) -> InputWitness:
    row = closeness.nearest_row(problem, pair[0])
    changed = list(compress(problem.axes, differ(problem.rows[row], pair[0])))
    return replace(InputWitness.at(problem.axes, pair, decisions), row=row, changed=changed)


class _TwinSearch:
    def __init__(self, problem: TwinProblem, *, leaves_time: bool) -> None:
        self.problem, self.leaves_time = problem, leaves_time

    def result(self) -> InputVerdict:
        try:
            found = self._decide()
        except OutOfTime:
            return InputVerdict(Verdict.UNKNOWN, _OUT_OF_TIME)
        except MemoryError:
            return InputVerdict(Verdict.UNKNOWN, "Memory ran out, with no pair found.")
        except (NotCompilable, Undecided) as why:
            return InputVerdict(
                Verdict.UNKNOWN, f"No pair was found, but there is no proof: {why}."
            )
        if isinstance(found, str):
            return InputVerdict(Verdict.CERTIFIED, found)
        problem = self.problem
        if self.leaves_time:
            brief = Deadline.after(_FOR_A_PLAIN_PAIR * problem.deadline.remaining)
            problem = replace(problem, deadline=brief)
        pair = closeness.simplified(problem, found)
        decisions = self.problem.decide(pair)
        times = times_alone(self.problem.black_box) - 1  # Confirming it was the first.
        if decisions[0] == decisions[1] or not replays(self.problem.decide, pair, decisions, times):
            return InputVerdict(Verdict.UNKNOWN, _NOT_REPLAYED)
        return InputVerdict(Verdict.REFUTED, witness=_witness(self.problem, pair, decisions))

    @cached_property
    def observed(self) -> shares.Observed:
        """What other protected values do to the rows."""
        problem = self.problem
        choices = [block.levels for block in problem.blocks]
        if prod(map(len, choices)) > _FEW_COMBINATIONS:
            with suppress(NotCompilable, OutOfTime, MemoryError):
                choices = list(map(self._told_apart, problem.blocks))
        return shares.observe(problem, choices)

    def _told_apart(self, block: Block) -> Floats:
        """One of each set of levels that the model treats alike."""
        cells = [twins.cells for twins in self._twins.values()]
        if not all(each.is_stepwise for each in cells):
            return block.levels
        columns = list(zip(block.names, block.levels.T, strict=True))
        kinds = np.array([each.holding(name, own) for each in cells for name, own in columns])
        return block.levels[np.unique(kinds, axis=1, return_index=True)[1]]

    @cached_property
    def _twins(self) -> dict[Value, TwinQuery]:
        return {each: TwinQuery.of(self.problem, each, {}) for each in self._labels}

    @property
    def _labels(self) -> list[Value]:
        """Of two different classes, one is not the first, so that one needs no search."""
        problem = self.problem
        if not (labels := [plain(label) for label in problem.black_box.classes]):
            raise NotCompilable(f"{problem.black_box.name} is a black box")
        return labels[1:] or labels

    def _decide(self) -> Pair | str:
        """A pair, or why there is none."""
        problem = self.problem
        varying = {*problem.protected, *problem.tolerance}
        if not varying & self._passed_on():
            return _NOT_AN_INPUT
        if (pair := trials.among(problem, problem.rows[:_FIRST_ROWS])) is not None:
            return pair
        try:
            if not any(varying & self._mentioned(label) for label in self._labels):
                return _NOT_USED
            if self.observed.pair is not None:
                return self.observed.pair
            twins = self._twins
        except NotCompilable:
            if (pair := _first(self._by_trial(HALVINGS))) is None:
                raise
            return pair
        unsure = [name for block in problem.tied if not block.is_complete for name in block.names]
        if not any(each.second for each in twins.values()) and not unsure:
            return _NOT_USED
        is_stepwise = all(each.cells.is_stepwise for each in twins.values())
        if not is_stepwise and (pair := _first(self._by_trial(HALVINGS))) is not None:
            return pair
        try:
            pair = self._by_search(twins, is_stepwise)
        except Undecided:
            if not is_stepwise or (pair := _first(self._by_trial(HALVINGS))) is None:
                raise
        if pair is None and unsure:
            raise Undecided(
                f"the model has learned a value that the table lacks, and it is not known how "
                f"{listing(unsure)} would spell it together"
            )
        return _SEARCHED if pair is None else pair

    def _by_search(self, twins: dict[Value, TwinQuery], is_stepwise: bool) -> Pair | None:
        deadline = self.problem.deadline
        if self.leaves_time and not is_stepwise:  # The search of a network may never end.
            deadline = Deadline(deadline.at - _KEPT_FOR_SHARES * deadline.remaining)
        pair = _first(partial(find_witness, each, deadline) for each in twins.values())
        if pair is not None and is_stepwise:
            with suppress(OutOfTime, Undecided):
                nearer = _first(self._by_trial(_HALVINGS_FOR_TREES, *twins.values()))
                return pair if nearer is None else nearer
        return pair

    def _by_trial(self, halvings: int, *twins: TwinQuery) -> Iterator[Callable[[], Pair | None]]:
        """Ways to a pair at or near a real row."""
        problem = self.problem
        yield lambda: self.observed.pair
        if problem.tolerance:
            yield partial(trials.among, problem, problem.rows[_FIRST_ROWS:_MOST_ROWS])
        has_unseen = any(problem.axes[name].has_unseen_values for name in problem.protected)
        was_thorough = self.observed.is_complete and self.observed.judged.all()
        if problem.tolerance or has_unseen or not was_thorough:
            yield from (partial(each.witness_at, problem.rows[:_MOST_ROWS]) for each in twins)
        seeds = np.random.default_rng(0).permutation(len(problem.rows))[:_SEEDS]
        yield partial(self._near, problem.rows[seeds], halvings)

    def _near(self, seeds: Floats, halvings: int) -> Pair | None:
        with suppress(InputError):  # A black box need not take values that never occur.
            return trials.near(self.problem, seeds, halvings)
        return None

    def _mentioned(self, label: Value) -> set[Key]:
        """The columns with a test or a weight. They are the same whatever values are compiled."""
        problem = self.problem
        rows = table_of(problem.axes, problem.rows[:_ROWS_COMPILED])
        favored = equal_to(problem.black_box.decide(rows), label)
        columns = Columns(rows, problem.axes)
        with reading_until(problem.deadline):
            model = compile_model(problem.model, problem.black_box, columns, label, favored)
        return used_keys(thresholds_of(model))

    def _passed_on(self) -> set[str]:
        """The inputs that the steps of a Pipeline do not drop."""
        model, inputs = self.problem.model, self.problem.black_box.inputs
        parts = parts_of(model)
        # The members of a wrapper need not all have the same steps.
        with suppress(NotCompilable):
            if parts.steps and not parts.wrappers:
                return set(feature_sources(parts.steps, fitted_names(model, inputs) or inputs))
        return set(inputs)


def _first(ways: Iterator[Callable[[], Pair | None]]) -> Pair | None:
    return next((pair for way in ways if (pair := way()) is not None), None)
