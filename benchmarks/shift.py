"""Shifts: the speed on Adult beside dtai-veritas, the share of wrong verdicts, and a real case."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import measure
import numpy as np
import pandas as pd
from individuals import adult
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh

MOVES = "move(age, -2, 2) + move(`hours-per-week`, -5, 5) + move(`capital-gain`, -10%, 10%)"
MODELS = {"LightGBM": lambda: LGBMClassifier(verbose=-1), "XGBoost": XGBClassifier}
PEOPLE = 16_000


def ask(model, table):
    options = {"protected": ["sex"], "favorable": 1, "confidence": None}
    return eh.verify(model, table, shift=MOVES, **options).to_dict()


def timed_call(model, table):
    """Seconds for a call and for `predict`, after each has run once."""
    _, predicting = measure.timed(lambda: model.predict(table), repeats=5)
    return *measure.timed(lambda: ask(model, table), repeats=2), predicting


def run_peer(arguments, kind, model, table):
    """Its seconds for each row. The two must find that the same number of people can change."""
    ends = {
        side: table.assign(age=table.age + 2 * sign)
        .assign(**{"hours-per-week": table["hours-per-week"] + 5 * sign})
        .assign(**{"capital-gain": table["capital-gain"] * (1 + 10 * sign / 100)})
        .to_numpy()
        .tolist()
        for side, sign in (("low", -1), ("high", 1))
    }
    with TemporaryDirectory() as folder:
        saved = str(Path(folder, "model.json" if kind == "XGBoost" else "model.txt"))
        (model.get_booster() if kind == "XGBoost" else model.booster_).save_model(saved)
        job = {"kind": kind, "model": saved, "favored": model.predict(table).tolist(), **ends}
        (path := Path(folder, "job.json")).write_text(json.dumps(job))
        script = Path(__file__).with_name("shift_peers.py")
        printed = subprocess.check_output([arguments.peer_python, script, path], text=True)
    answer = json.loads(printed.splitlines()[-1])
    ours = round(sum(g["rows"] * np.ptp(g["shifted"]) for g in ask(model, table)["groups"]))
    return answer["seconds"] / len(table), f"{ours} and {sum(answer['changes'])}"


def speed(arguments):
    table, labels = adult(arguments)
    train, test, labels, _ = train_test_split(table, labels, test_size=PEOPLE, random_state=0)
    for kind, make in MODELS.items():
        model = make().fit(train, labels.astype(int))
        (report, seconds, predicting), peak = measure.in_fresh_process(timed_call, model, test)
        decided = 1 - report["shift_proof"]["undecided"] / PEOPLE
        cells = [kind, f"{decided:.2%}", f"{seconds:.2f}", f"{seconds / predicting:.0f}"]
        cells.append(f"{peak:.0f}")
        if arguments.peer_python is None:
            yield [*cells, None, None, None]
            continue
        each, counts = run_peer(arguments, kind, model, test[: arguments.peer_rows])
        yield [*cells, f"{each * PEOPLE:.1f}", f"{each * PEOPLE / seconds:.1f}", counts]


# Incomes are even over 0 to 99 for men, and so for women but for a fifth who have 0. Incomes from
# 50 are approved. So the ratio is 0.8 at every drift and in every region, and each is a false lead.
def odds(rate, factor):
    return rate * factor / (rate * factor + 1 - rate)


WORST_RATIOS = {
    "drift(income, -20, 20)": 0.8,
    "move(income, -3, 3)": 0.8 * 47 / 53,
    "reweight(1.1)": odds(0.4, 1.1**-2) / odds(0.5, 1.1**2),
    "reweight(1.5, region)": 0.8,
    "drift(income, -10, 0) + reweight(1.2, region)": 0.8,
}


def verdict_on_a_sample(shift, limit, rows, seed):
    random = np.random.default_rng(seed)
    is_woman = random.random(rows) < 0.5
    income = random.integers(0, 100, rows) * ~(is_woman & (random.random(rows) < 0.2))
    table = pd.DataFrame({"sex": is_woman, "income": income, "region": random.integers(0, 8, rows)})
    model = DecisionTreeClassifier().fit(pd.DataFrame({"income": [49, 50]}), [0, 1])
    options = {"protected": ["sex"], "favorable": 1, "min_ratio": limit}
    return eh.verify(model, table, shift=shift, **options).verdict


def wrong_verdicts(trials, rows):
    for shift, worst in WORST_RATIOS.items():
        cells = [f"`{shift}`"]
        for side, wrong in ((1, "certified"), (-1, "refuted")):
            limit = round(worst + side * 0.001, 6)
            verdicts = [verdict_on_a_sample(shift, limit, rows, seed) for seed in range(trials)]
            cells.append(f"{verdicts.count(wrong)} of {trials}")
        yield cells


def real_case(data):
    table = pd.read_csv(data / "tables" / "law_school.csv")
    train, test = train_test_split(table, test_size=0.5, random_state=0)
    model = LogisticRegression().fit(train[["lsat", "ugpa"]], train["pass_bar"])
    test = test.assign(race=test["race"].map({3: "Black", 7: "White"})).dropna(subset="race")
    options = {"protected": ["race"], "favorable": 1, "threshold": 0.65}
    return eh.verify(model, test, shift="drift(lsat, -4, 0)", **options)


def main():
    options = measure.parser(__doc__)
    options.add_argument("--peer-python", help="a Python with dtai-veritas, xgboost and lightgbm")
    options.add_argument("--peer-rows", type=int, default=1000, help="its time is scaled to all")
    options.add_argument("--trials", type=int, default=15, help="for each shift and side")
    options.add_argument("--rows", type=int, default=2000, help="in each trial")
    options.add_argument("--speed-only", action="store_true")
    arguments = options.parse_args()
    measure.print_machine()
    columns = ["Model", "Decided", "Seconds", "Times predict", "Peak MB", "Veritas, seconds"]
    measure.print_table(
        f"{PEOPLE:,} rows of Adult under {MOVES}",
        [*columns, "Times ours", "People who can change, by each"],
        speed(arguments),
    )
    if arguments.speed_only:
        return
    measure.print_table(
        "Wrong verdicts, with the limit 0.001 from the true worst ratio",
        ["Shift", "Certified", "Refuted"],
        wrong_verdicts(arguments.trials, arguments.rows),
    )
    print(f"\n### Law School\n\n{real_case(arguments.data)}")


if __name__ == "__main__":
    main()
