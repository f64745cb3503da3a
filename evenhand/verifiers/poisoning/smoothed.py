"""Certificates for BagFlip, by randomized smoothing of the training set.

Claim: at the task's confidence, for all test rows together, each certified prediction is the most
likely vote of a model, both on the given training set and on every one that the bias allows.

Members are independent draws, so their votes give Clopper-Pearson limits on each class's
probability, with the risk divided among test rows and classes. radius.py takes it from there. A
column with fewer categories hides a change at least as well as one with more, and blanking at
least as badly as any, so the column with the most stands for all.
"""

import math

import numpy as np
from scipy.special import bdtrc

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Certification, Task
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.verdict import Basis
from evenhand.learners.bagflip import BagFlip
from evenhand.learners.coding import Coded, count_kinds
from evenhand.stats.intervals import lower_limit, upper_limit
from evenhand.support.errors import InputError, listing
from evenhand.verifiers.poisoning.ensemble import VoteCounts, prepare, shared_assumptions
from evenhand.verifiers.poisoning.radius import poisoning_radius

_LOSES_TEXT = "The poison could take all the text out of a column. Give each column one type."
_ALTERED = {
    "features": "Only features are altered, never a label.",
    "labels": "Only labels are altered, never a feature.",
    "both": "An altered label counts as one of the changes in its row.",
}


def certify_bagflip(task: Task, ensemble: BagFlip) -> Certification:
    kinds = {term.kind for term in task.bias.terms}
    if Kind.FLIP in kinds and ensemble.keep == 1 and ensemble.smooth == "features":
        ensemble.set_params(smooth="both")  # Without noise, these are the same models.
    _require_covered(kinds, ensemble)
    backdoor = Kind.BACKDOOR in kinds
    only_labels = kinds == {Kind.FLIP} or ensemble.smooth == "labels"
    if backdoor:
        ensemble.set_params(smooth_input=True)
    tables = prepare(task, only_labels_change=only_labels)
    plan, test = ensemble.plan(tables.train, task.train[task.label]), ensemble.encode(tables.test)
    noisy_labels, classes = ensemble.smooth != "features", len(plan.recipe.classes)

    categories: float = max(classes if noisy_labels else 2, 2)
    changes = 1
    notes: list[str] = []
    if not only_labels and ensemble.keep < 1:
        widest, notes = _widest_column(ensemble, [plan.rows, test] if backdoor else [plan.rows])
        categories = max(categories, widest)
        asked = max(term.changes for term in task.bias.terms) * tables.spread
        changes = min(asked, ensemble.n_features_in_ + noisy_labels)

    # Noise draws labels from the classes, so an attack must not remove one of them altogether.
    learns_classes = noisy_labels and ensemble.keep < 1 and ensemble.classes is None
    ceiling = int(np.bincount(plan.labels).min()) - 1 if learns_classes else len(task.train)
    if noisy_labels and ensemble.keep < 1:
        notes.append("An altered label is one of the known classes.")
    # Nor all the text in a column, which would then be numbers to every model.
    texts = [count_kinds(tables.train.iloc[:, at])[1] for at in ensemble.coding_.text]
    steady = len(task.train) if only_labels or not texts else max(min(texts) - 1, 0)
    if not only_labels:
        notes.append("An altered value in a column of numbers is a number or a gap.")

    def radius(top: Integers, runner_up: Integers) -> Integers:
        risk = (1 - task.confidence) / (len(test) * max(classes, 2))
        found = poisoning_radius(
            *limits(top, runner_up, ensemble.n_estimators, risk),
            rows=len(task.train),
            bag_size=ensemble.bag_size,
            keep=ensemble.keep,
            categories=categories,
            changes=changes,
            backdoor=backdoor,
        )
        return np.where((classes < 3) | leads_clearly(top, runner_up, risk), found, -1)

    tally = VoteCounts.of(task, ensemble, plan, test)
    radii = radius(tally.top, tally.runner_up)
    best = int(radius(np.array([ensemble.n_estimators]), np.array([0]))[0])
    needed = min(task.bias.count(), len(task.train))
    reasons = [_reason(found, needed, best, ceiling) for found in radii.tolist()]
    if steady < needed:
        reasons = [_LOSES_TEXT] * len(radii)
    ceiling = min(ceiling, steady)
    return Certification(
        tables.limited(task, tally.rows(np.minimum(radii, ceiling), needed, reasons)),
        "BagFlip ensemble" + " with smooth_input=True" * backdoor,
        (*_assumptions(task, ensemble), *notes, *tables.assumptions, *shared_assumptions(task)),
        (Basis.PROOF, Basis.STATISTICS),
        {
            "models": int(ensemble.n_estimators),
            "models_voted": int(ensemble.n_estimators) - tally.late,
            "bag_size": int(ensemble.bag_size),
            "keep": float(ensemble.keep),
            "smooth": ensemble.smooth,
            "smooth_input": bool(ensemble.smooth_input),
            "categories": None if categories == math.inf else int(categories),
            "changes": int(changes),
            "abstained": int((radii < 0).sum()),
            "largest_possible_radius": min(best, ceiling),
        },
    )


def limits(top: Integers, runner_up: Integers, models: int, risk: float) -> tuple[Floats, Floats]:
    """The top class's probability from below, and every other one's from above."""
    at_least = lower_limit(top, models, risk)
    return at_least, np.minimum(upper_limit(runner_up, models, risk), 1 - at_least)


def leads_clearly(top: Integers, runner_up: Integers, risk: float) -> Flags:
    """A sign test, which a class that is not the most likely passes with at most half the risk.

    The limits of the two most likely classes use two shares of the risk. With three classes or
    more, this keeps all the wrong winners within the other shares.
    """
    return np.asarray(bdtrc(top - 1, top + runner_up, 0.5) <= risk / 2)


def _require_covered(kinds: set[Kind], ensemble: BagFlip) -> None:
    if resizing := sorted(kinds & {Kind.MISS, Kind.FAKE}):
        raise InputError(
            f"BagFlip covers altered rows, not {resizing[0]}, which changes their number. "
            "Use evenhand.PartitionEnsemble (--partitions) for it."
        )
    if Kind.FLIP in kinds and ensemble.smooth == "features":
        raise InputError(
            "flip alters labels, so it needs smooth='labels' or 'both', not 'features'."
        )
    if Kind.BACKDOOR not in kinds:
        return
    for name, useless in {"smooth": "labels", "keep": 1, "smooth_input": False}.items():
        if getattr(ensemble, name) == useless:
            raise InputError(
                f"backdoor alters the test row, and with {name}={useless!r} that row gets no noise."
            )


def _widest_column(ensemble: BagFlip, tables: list[Coded]) -> tuple[float, list[str]]:
    """The most categories in any column, and what that number takes for granted."""
    coding = ensemble.coding_
    undeclared, declared = coding.sizes == 0, int(coding.sizes.max())
    if not undeclared.any():
        return declared, []
    binary = np.all([((t.codes == 0) | (t.codes == 1)).all(axis=0) for t in tables], axis=0)
    binary[list(coding.text)] = False
    if (blanked := undeclared & ~binary).any():
        return math.inf, [
            f"Noise blanks the values of {listing(coding.names[blanked])}. Declaring bins or "
            "categories for every column gives larger certificates."
        ]
    return max(declared, 2), ["Columns without bins or categories hold 0 or 1, even when altered."]


def _reason(radius: int, needed: int, best: int, ceiling: int) -> str:
    if needed > best:
        limit = f"at most {best:,} poisoned rows" if best >= 0 else "nothing"
        return (
            f"Even a unanimous vote would certify {limit}. "
            "Train more models, or lower bag_size or keep."
        )
    if radius >= needed:
        return f"The rarest class has {ceiling + 1:,} rows and could vanish. Declare the classes."
    if radius < 0:
        return "Abstained: the vote is too close even with no poison. More models may decide it."
    return "The vote is too close for this much poison. More models or smaller bags may decide it."


def _assumptions(task: Task, ensemble: BagFlip) -> list[str]:
    lines = [
        "A certificate is about the most likely vote of a model, which the "
        f"{ensemble.n_estimators:,} models estimate. All certificates hold together with "
        f"{task.confidence * 100:.10g}% confidence.",
        "The attacker does not know the random_state. Choose a secret one for real use.",
        _ALTERED[ensemble.smooth],
    ]
    if ensemble.smooth_input:
        lines.append("Test rows get noise too: the model in use must have smooth_input=True.")
    return lines
