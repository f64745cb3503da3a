"""The driver of every certifier of training data: which one runs, and at which budgets.

A certifier is a function from a `Task` to a `Certification`, with a row in `CERTIFIERS`. It builds
on `rows.decide_rows` for radii and `vary`, `targets` for added rows, and `replay.confirms` for
its witnesses.

Claim: a row is certified at every budget up to `certified_to`, and its witness refutes it at
every budget from `refuted_from`.

A budget n stands for `bias.scaled_to(n)`. No term shrinks as n grows, so each budget allows all
the training sets that a smaller one does. A certificate therefore holds below its budget, and a
witness above any budget that it fits. Each run of a certifier takes only the rows still open.
"""

import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from sklearn.base import BaseEstimator

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import TIME_PASSED, Certification, RowResult, Task, Witness
from evenhand.ir.verdict import Verdict
from evenhand.readers.preprocessing.pipelines import unwrap
from evenhand.readers.preprocessing.refitting import require_plain_pipeline
from evenhand.readers.releases import require_as_assumed
from evenhand.support.clock import NEVER, Deadline, interruptible
from evenhand.support.errors import InputError
from evenhand.verifiers.common import learner_checks
from evenhand.verifiers.common.replay import fit_as_given

_MISREAD = (
    "The learner, really fitted, predicts otherwise than the proof takes it to, so the proof is "
    "not about it. Try a learner with fewer steps or a fixed K."
)
_CUT_SHORT = "The curve was cut short. What it shows holds, but more of it may be unknown."


@dataclass(frozen=True)
class Certifier:
    """Names are "module:attribute", and are imported on use, since some load a compiler."""

    learner: str
    """The class of the last step, or of the estimator in a search."""
    function: str
    mismatch: Callable[[Any], str | None] | None = None
    """What tests its assumptions about the learner, on a newer scikit-learn than they describe."""
    gives_all_radii: bool = False
    """Whether one run decides every budget, so that a curve needs no more."""
    rebuilds_learner: bool = False
    """Whether it takes a Pipeline or a search apart, and predicts with its own copy."""


CERTIFIERS = (
    Certifier(
        "sklearn.tree:DecisionTreeClassifier",
        "evenhand.verifiers.trees:certify_tree",
        learner_checks.tree_mismatch,
    ),
    Certifier(
        "sklearn.neighbors:KNeighborsClassifier",
        "evenhand.verifiers.neighbors:certify_neighbors",
        learner_checks.neighbors_mismatch,
        rebuilds_learner=True,
    ),
    Certifier(
        "sklearn.linear_model:RidgeClassifier",
        "evenhand.verifiers.linear:certify_linear",
        learner_checks.ridge_mismatch,
    ),
    Certifier(
        "sklearn.linear_model:LogisticRegression",
        "evenhand.verifiers.linear:certify_linear",
        learner_checks.logistic_mismatch,
    ),
    Certifier(
        "evenhand.learners.voting:VotingEnsemble",
        "evenhand.verifiers.poisoning:certify_poisoning",
        gives_all_radii=True,
    ),
)


@dataclass(frozen=True)
class Reach:
    """What is known of one test row at all budgets."""

    certified_to: int = -1
    refuted_from: int | None = None
    witness: Witness | None = None

    def verdict_at(self, budget: int) -> Verdict:
        if budget <= self.certified_to:
            return Verdict.CERTIFIED
        is_refuted = self.refuted_from is not None and self.refuted_from <= budget
        return Verdict.REFUTED if is_refuted else Verdict.UNKNOWN

    def knowing(self, row: RowResult, bias: Bias, budget: int) -> "Reach":
        """With what a run under `bias.scaled_to(budget)` found."""
        proved = budget if row.verdict is Verdict.CERTIFIED else -1
        radius = -1 if row.radius is None else row.radius
        reach = replace(self, certified_to=max(self.certified_to, proved, radius))
        if row.witness is None:
            return reach
        least = _least_budget(row.witness, bias, budget)
        if self.verdict_at(least) is Verdict.REFUTED:
            return reach
        return replace(reach, refuted_from=least, witness=row.witness)


def certifier_for(learner: Any) -> Certifier:
    """The row of `CERTIFIERS` for an unfitted learner. Raises InputError if there is none."""
    if not isinstance(learner, BaseEstimator):
        raise InputError(f"learner must be a scikit-learn classifier, not {learner!r}.")
    final = _final_learner(learner)
    require_plain_pipeline(learner)
    for certifier in CERTIFIERS:
        if isinstance(final, kind := resolve_name(certifier.learner)):
            if certifier.mismatch:
                require_as_assumed(kind, certifier.mismatch)
            return certifier
    raise InputError(
        f"{type(final).__name__} cannot be certified as it is. Wrap it in "
        "evenhand.PartitionEnsemble for miss, fake and flip, or in evenhand.BagFlip for poisoning."
    )


def run_certifier(task: Task, budgets: Sequence[int] = ()) -> tuple[Certification, list[Reach]]:
    """Each test row's result under the task's bias, and its verdicts at the curve's `budgets`."""
    certifier = certifier_for(task.learner)
    is_rebuilt = certifier.rebuilds_learner and _final_learner(task.learner) is not task.learner
    others = () if certifier.gives_all_radii else budgets
    certify = resolve_name(certifier.function)
    return over_budgets(task, certify, others, check_predictions=is_rebuilt)


def over_budgets(
    task: Task,
    certifier: Callable[[Task], Certification],
    budgets: Sequence[int],
    *,
    check_predictions: bool = False,
) -> tuple[Certification, list[Reach]]:
    """Run the task, which gets half of any time limit, and then each of the other budgets.

    `check_predictions` is for a certifier that takes its predictions from its own model of the
    learner. Unless the learner itself, really fitted, makes them all, nothing is decided.
    """
    others = list(_middle_first(sorted(set(budgets) - {task.bias.count()})))
    result = _run(certifier, replace(task, deadline=part_of(task.deadline, 2 if others else 1)))
    is_over = task.deadline.passed and not any(
        row.verdict is not Verdict.UNKNOWN or row.radius is not None for row in result.rows
    )
    if check_predictions and not is_over:
        # A search warns of folds that lack a class, which the certifier's own copy has modelled.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            real = fit_as_given(task)[1]
        pairs = zip(result.rows, real, strict=True)
        if any(row.prediction not in (None, each) for row, each in pairs):
            unknown = (RowResult.of(each, _MISREAD) for each in real)
            return replace(result, rows=tuple(unknown)), [Reach()] * len(real)
    reaches = [Reach().knowing(row, task.bias, task.bias.count()) for row in result.rows]
    for done, budget in enumerate(others):
        rows = [at for at, each in enumerate(reaches) if each.verdict_at(budget) is Verdict.UNKNOWN]
        if not rows or task.deadline.passed:
            continue
        smaller = replace(
            task,
            test=task.test.iloc[rows].reset_index(drop=True),
            bias=task.bias.scaled_to(budget),
            radius=False,
            deadline=part_of(task.deadline, len(others) - done),
        )
        for at, row in zip(rows, _run(certifier, smaller).rows, strict=True):
            if row.prediction == result.rows[at].prediction:  # A run that was cut short has none.
                reaches[at] = reaches[at].knowing(row, task.bias, budget)
    if others and task.deadline.passed:
        result = replace(result, assumptions=(*result.assumptions, _CUT_SHORT))
    settled = (_settled(*both, task.bias) for both in zip(result.rows, reaches, strict=True))
    return replace(result, rows=tuple(settled)), reaches


def _final_learner(learner: Any) -> Any:
    final = unwrap(learner)[1]
    return _final_learner(final.estimator) if hasattr(final, "param_grid") else final


def _run(certifier: Callable[[Task], Certification], task: Task) -> Certification:
    """The certifier's result, which says so if Ctrl-C cut it short."""
    with interruptible() as interruption:
        result = certifier(task)
    if not interruption.fired:
        return result
    cause = "The run was interrupted"
    note = f"{cause}. Its certificates and witnesses hold, but a radius may fall short."
    rows = (
        replace(r, reason=r.reason and r.reason.replace(TIME_PASSED, cause)) for r in result.rows
    )
    details = {**result.details, "interrupted": True}
    return replace(
        result, rows=tuple(rows), assumptions=(note, *result.assumptions), details=details
    )


def _settled(row: RowResult, reach: Reach, bias: Bias) -> RowResult:
    """Another budget may have decided a row that its own left unknown."""
    if row.radius is not None:
        row = replace(row, radius=reach.certified_to)
    verdict = reach.verdict_at(bias.count())
    if row.verdict is not Verdict.UNKNOWN or verdict is Verdict.UNKNOWN:
        return row
    witness = reach.witness if verdict is Verdict.REFUTED else None
    return replace(row, verdict=verdict, witness=witness, reason=None)


def _least_budget(witness: Witness, bias: Bias, found_at: int) -> int:
    """A witness charges no term more than the term's count then, or than its own changes."""
    changes = {Kind.MISS: witness.add, Kind.FLIP: witness.flip, Kind.FAKE: witness.remove}
    allowed = bias.scaled_to(found_at).terms
    charged = [min(term.count, len(changes.get(term.kind, ()))) for term in allowed]

    def fits(budget: int) -> bool:
        terms = bias.scaled_to(budget).terms
        return all(term.count >= need for term, need in zip(terms, charged, strict=True))

    return bisect_left(range(found_at), True, lo=sum(charged), key=fits)


def _middle_first(budgets: list[int]) -> Iterator[int]:
    """Whichever way a row is decided at the middle budget, half of the others follow."""
    if budgets:
        middle = len(budgets) // 2
        yield budgets[middle]
        yield from _middle_first(budgets[:middle])
        yield from _middle_first(budgets[middle + 1 :])


def part_of(deadline: Deadline, parts: int) -> Deadline:
    return (
        deadline if deadline == NEVER or parts == 1 else Deadline.after(deadline.remaining / parts)
    )
