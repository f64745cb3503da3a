"""Each format, as an outside solver reads it, against predict on every input of small models."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import z3
from lightgbm import LGBMClassifier
from pysat.formula import CNF
from pysat.solvers import Solver
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

KINDS = {
    "tree": DecisionTreeClassifier(max_depth=4, random_state=0),
    "forest": RandomForestClassifier(3, max_depth=3, random_state=0),
    "lightgbm": LGBMClassifier(n_estimators=3, learning_rate=0.7, verbose=-1, n_jobs=1),
    "linear": LogisticRegression(),
    "classes": LogisticRegression(),
    "network": MLPClassifier((3,), solver="lbfgs", max_iter=40, random_state=1),
    "rules": None,
}
COLUMNS = ["u", "v", "c"]
LOANS = eh.loan_applications(300)


def case(kind):
    """An encoding, and for every input its row, the literals that pin it, and its decision."""
    random = np.random.default_rng(0)
    values = [range(-2, 3), [0, 1, 2, *[None] * (kind in ("tree", "lightgbm", "rules"))], "ab"]
    every = pd.DataFrame(product(*values), columns=COLUMNS).astype({"v": float})
    train = every.sample(300, replace=True, random_state=0)
    score = train.u - train.v.fillna(-1) + 2 * (train.c == "a") + random.normal(0, 0.5, 300)
    model = eh.Rules("u > 0 and v != 1 or c == 'a' and not v >= 1")
    if kind != "rules":
        coded = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
        labels = np.digitize(score, [-1, 1] if kind == "classes" else [0])
        model = make_pipeline(coded, KINDS[kind]).fit(train, labels)
    good = int(kind != "forest")
    encoding = eh.encode(model, every[every.u != 1], favorable=good)
    rows = list(product(*values))
    pins = [
        [encoding.literal(f"{n} == {x!r}") for n, x in zip(COLUMNS, r, strict=True)] for r in rows
    ]
    favored = model.predict(every) == good
    assert 0 < favored.sum() < len(rows)
    assert encoding.rounding < 1e-9
    named = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    return encoding, list(zip(named, pins, favored, strict=True))


def opb_in_z3(text):
    solver, lines = z3.Solver(), [line for line in text.splitlines() if line[0] != "*"]
    assert text.splitlines()[0].endswith(f"#constraint= {len(lines)}")
    for *terms, relation, bound, end in map(str.split, lines):
        assert (relation, end) == (">=", ";")
        pairs = zip(terms[::2], terms[1::2], strict=True)
        total = z3.Sum([z3.If(z3.Bool(name), int(weight), 0) for weight, name in pairs])
        solver.add(total >= int(bound))
    return solver


def require_decisions(solver, term, encoding, inputs):
    for row, pins, favored in inputs:
        right = encoding.favored if favored else -encoding.favored
        assert solver.check(*map(term, [*pins, -right])) == z3.unsat
        assert solver.check(*map(term, [*pins, right])) == z3.sat
        yield row


def named(letter):
    return lambda own: z3.Bool(f"{letter}{own}") if own > 0 else ~z3.Bool(f"{letter}{-own}")


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_agrees_with_predict(kind, tmp_path):
    encoding, inputs = case(kind)
    terms, solver = encoding.to_z3(), z3.Solver()
    solver.add(terms.constraints)
    for row in require_decisions(solver, terms.term, encoding, inputs):
        assert terms.decode(solver.model()) == row
    encoding.save(tmp_path / "m.smt2")
    (solver := z3.Solver()).from_file(str(tmp_path / "m.smt2"))
    assert all(require_decisions(solver, named("v"), encoding, inputs))
    if kind == "network":
        with pytest.raises(eh.InputError, match="no form as clauses"):
            _ = encoding.cnf
        return

    encoding.save(tmp_path / "m.opb")
    solver = opb_in_z3((tmp_path / "m.opb").read_text())
    assert all(require_decisions(solver, named("x"), encoding, inputs))
    encoding.save(tmp_path / "m.cnf")
    assert CNF(from_file=str(tmp_path / "m.cnf")).clauses == encoding.cnf.clauses
    with Solver(bootstrap_with=encoding.cnf) as sat:
        found = [
            (encoding.decode(each), encoding.favored in each)
            for each, _ in zip(sat.enum_models(), range(len(inputs) + 1), strict=False)
        ]
    assert len(found) == len(inputs)
    assert all((row, favored) in found for row, _, favored in inputs)


def test_a_condition_cuts_a_cell_of_real_numbers():
    table = pd.DataFrame({"x": [0.5, 9.5], "other": ["p", "q"]})
    encoding = eh.encode(eh.Rules("x > 2.25"), table, favorable=True)
    cnf = encoding.cnf
    cnf.append([own := cnf.nv + 1])
    texts = ["x < 2.2500001 and other != 'p'", "x <= 2.25", "x > 9.5", "x == 9.5"]
    literals = list(map(encoding.literal, texts))
    assert own not in map(abs, literals)
    with Solver(bootstrap_with=cnf) as solver:
        assert [solver.solve([encoding.favored, each]) for each in literals] == [1, 0, 0, 1]
        solver.solve([encoding.favored, literals[0]])
        assert encoding.decode(solver.get_model()) == {"x": np.nextafter(2.25, 3), "other": "q"}


def test_a_wide_column_errs_only_within_the_rounding():
    inputs = LOANS[["age", "income"]]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(inputs, LOANS["loan"])
    encoding = eh.encode(model, LOANS, favorable="approved")
    rows = pd.DataFrame({"age": 40, "income": np.arange(inputs.income.min(), inputs.income.max())})
    scores = model.decision_function(rows)
    nearest = np.abs(scores).argmin()
    chosen = np.arange(nearest - 1500, nearest + 1500, 50)
    pins = [encoding.literal(f"age == 40 and income == {x}") for x in rows.income[chosen]]
    assert 0 < encoding.rounding < np.abs(scores[chosen]).max()
    with Solver(bootstrap_with=encoding.cnf) as solver:
        for pin, score in zip(pins, scores[chosen], strict=True):
            is_right = solver.solve([pin, encoding.favored]) == (score <= 0)
            assert is_right or abs(score) <= encoding.rounding


def test_a_network_on_wide_columns_decodes_to_what_it_decides():
    inputs = LOANS[["age", "income"]]
    model = make_pipeline(StandardScaler(), KINDS["network"]).fit(inputs, LOANS["loan"])
    terms = eh.encode(model, LOANS, favorable="approved").to_z3()
    for favored, decision in ((terms.favored, "approved"), (~terms.favored, "denied")):
        solver = z3.Solver()
        solver.add(*terms.constraints, favored, terms.inputs["income"] == 777 * terms.inputs["age"])
        assert solver.check() == z3.sat
        row = terms.decode(solver.model())
        assert (row["income"], *model.predict(pd.DataFrame([row]))) == (777 * row["age"], decision)


def test_the_command_writes_a_file_that_explains_itself(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    typed = ("encode", "loans.csv", "--rules", "age > 30", "--favorable", "true", "--save")
    outcome = command(*typed, "m.cnf", "--json")
    head, column = (json.loads(line[2:]) for line in Path("m.cnf").read_text().splitlines()[:2])
    assert (outcome.status, outcome.json["favored"]) == (0, head["favored"])
    assert [value for _, value in column["steps"]] == [LOANS.age.min(), 31]
    assert "must end in" in command(*typed, "m.txt").err


def test_a_black_box_has_no_formula():
    with pytest.raises(eh.InputError, match="black box"):
        eh.encode(lambda rows: rows["age"] > 30, LOANS, favorable=True)
