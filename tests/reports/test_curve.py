"""`certify` over several budgets, against retraining on every allowed table."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.ir.bias import Bias, Kind, Term
from evenhand.ir.certification import Certification, RowResult, Task, Witness
from evenhand.ir.verdict import Verdict
from evenhand.support.clock import Deadline
from evenhand.verifiers.common.driver import Reach, over_budgets
from evenhand.verifiers.common.replay import confirms, within_bias


def table(seed, rows=9):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return pd.DataFrame({"x": x, "y": (x + random.normal(0, 0.4, rows) > 0).astype(int)})


def task_of(*terms):
    return Task(None, table(0), table(1, 3), ("x",), "y", Bias(terms))


def fewest_flips(learner, train, test, most):
    x, y, queries = train[["x"]].to_numpy(), train["y"].to_numpy(), test[["x"]].to_numpy()
    given, fewest = learner.fit(x, y).predict(queries), np.full(len(test), most + 1)
    for count in range(most, 0, -1):
        for rows in combinations(range(len(y)), count):
            fewest[learner.fit(x, y ^ np.isin(range(len(y)), rows)).predict(queries) != given] = (
                count
            )
    return fewest


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "learner", [KNeighborsClassifier(5), DecisionTreeClassifier(max_depth=1, random_state=0)]
)
def test_the_curve_agrees_with_retraining(learner, seed):
    train, test = table(seed), table(seed + 10, 8)
    report = eh.certify(learner, train, test, label="y", bias="flip(2)", curve=[0, 1, 3])
    fewest = fewest_flips(learner, train, test, 3)
    for at, reach in enumerate(report.reaches):
        assert reach.certified_to < fewest[at]
        if reach.witness:
            smallest = replace(report.task, bias=report.task.bias.scaled_to(reach.refuted_from))
            assert confirms(smallest, reach.witness, [at], [report.rows[at].prediction])[0]
    curve = report.curve().set_index("budget")
    truth = [(fewest > budget).mean() for budget in range(4)]
    assert (curve["certified"] <= truth).all()
    assert (curve["refuted"] <= 1 - np.array(truth)).all()
    assert curve["certified"][2] == report.to_dict()["certified"]
    if isinstance(learner, KNeighborsClassifier):
        assert curve["certified"].tolist() == truth == (1 - curve["refuted"]).tolist()


def test_no_term_shrinks_and_a_witness_fits_from_the_budget_that_it_is_given():
    random = np.random.default_rng(0)
    for _ in range(60):
        kinds = random.choice([Kind.FLIP.value, Kind.FAKE.value], 3)
        task = task_of(*(Term(Kind(kind), int(random.integers(0, 4))) for kind in kinds))
        counts = [[term.count for term in task.bias.scaled_to(n).terms] for n in range(25)]
        assert (np.diff(counts, axis=0) >= 0).all()
        found_at = int(random.integers(10))
        run = task.bias.scaled_to(found_at)
        flips, fakes = (random.integers(run.count(k) + 1) for k in (Kind.FLIP, Kind.FAKE))
        witness = Witness(tuple((row, 1) for row in range(flips)), tuple(range(fakes)))
        row = RowResult(0, Verdict.REFUTED, witness)
        least = Reach().knowing(row, task.bias, found_at).refuted_from
        assert least <= found_at
        assert within_bias(replace(task, bias=task.bias.scaled_to(least)), witness)


def test_a_witness_found_at_another_budget_is_measured_in_the_given_proportions():
    task, witness = task_of(Term(Kind.FAKE, 1), Term(Kind.FLIP, 2)), Witness(remove=(0,))

    def certifier(own):
        fits = own.bias.count() == 2
        row = RowResult(0, Verdict.REFUTED, witness) if fits else RowResult(0, Verdict.UNKNOWN)
        return Certification((row,) * len(own.test), "stand-in", ())

    assert task.bias.scaled_to(1).count(Kind.FAKE) == 0
    assert over_budgets(task, certifier, [2])[1][0].refuted_from == 2


def test_only_open_rows_are_run_and_other_budgets_settle_the_given_one():
    task, asked, witness = task_of(Term(Kind.FLIP, 2)), [], Witness(flip=((0, 1),))
    unknown = RowResult(0, Verdict.UNKNOWN, reason="Too hard.")
    certified, refuted = RowResult(0, Verdict.CERTIFIED), RowResult(0, Verdict.REFUTED, witness)
    answers = {2: (unknown,) * 3, 3: (certified, refuted, unknown), 1: (certified,)}

    def certifier(own):
        asked.append((own.bias.count(), len(own.test)))
        return Certification(answers[own.bias.count()], "stand-in", ())

    result, reaches = over_budgets(task, certifier, [1, 3])
    assert asked == [(2, 3), (3, 3), (1, 1)]
    assert result.rows == (certified, refuted, unknown)
    assert reaches == [Reach(3), Reach(-1, 1, witness), Reach(1)]

    asked.clear()
    result, _ = over_budgets(replace(task, deadline=Deadline(0)), certifier, [1, 3])
    assert (asked, "cut short" in result.assumptions[0]) == ([(2, 3)], True)


def test_the_command_takes_counts_and_percentages(command, tmp_path):
    table(0, 50).to_csv(path := tmp_path / "rows.csv", index=False)
    arguments = ["--label", "y", "--bias", "flip(2)", "--curve", "1, 7%,.5%,10 %", "--json"]
    curve = command("certify", "knn", path, path, *arguments).json["curve"]
    assert [line["budget"] for line in curve] == [1, 2, 4, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curve": "1%"}, "must list budgets"),
        ({"curve": [0.5]}, "0.5 is neither"),
        ({"curve": [-1]}, "-1 is neither"),
        ({"curve": ["101%"]}, "more than the 300 training rows"),
        ({"curve": range(300)}, "limit is 200"),
        ({"curve": [1], "bias": None, "tolerance": {"x": 1}}, "give one"),
    ],
)
def test_a_bad_curve_is_refused(options, message):
    options = {"label": "y", "bias": "flip(1)"} | options
    with pytest.raises(eh.InputError, match=message):
        eh.certify(KNeighborsClassifier(), table(0, 300), table(1), **options)
