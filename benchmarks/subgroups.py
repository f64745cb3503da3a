"""Subgroup scans: false alarms, power, the TestSGD paper's experiments, speed and memory."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import measure
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.neural_network import MLPClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation

PEOPLE = ["sex", "race", "age"]
COMMUNITIES = [
    *("racepctblack", "racePctWhite", "racePctAsian", "racePctHisp", "agePct12t21", "agePct12t29"),
    *("agePct16t24", "agePct65up", "MalePctDivorce", "MalePctNevMarr", "FemalePctDiv"),
]
PLANTED = "sex == 'Female' and 30 <= age < 50"


def read(arguments, name):
    return pd.read_csv(arguments.data / "tables" / f"{name}.csv", na_values="?")


def experiments(arguments):
    """Each of the paper's tables: inputs, labels, and the options of its scan."""
    adult, compas = read(arguments, "adult"), read(arguments, "compas")
    law, crime = read(arguments, "law_school"), read(arguments, "communities").dropna(axis=1)
    violence = crime.pop("ViolentCrimesPerPop")
    scores = ["decile_score", "score_text", "two_year_recid", "age_cat"]
    coded = {"protected": ["sex", "race"], "categorical": ["sex", "race"]}
    return {
        "Census": (adult, adult.pop("income-per-year") == ">50K", {"protected": PEOPLE}),
        "COMPAS": (compas.drop(columns=scores), compas.score_text != "Low", {"protected": PEOPLE}),
        "Law School": (law, law.pop("pass_bar") == 1, coded),
        "Crime": (crime, violence > violence.median(), {"protected": COMMUNITIES}),
    }


def network(inputs, seed=0):
    """The paper's six layers. With ReLU, so narrow a last layer sometimes dies."""
    mlp = MLPClassifier((64, 32, 16, 8, 4), "tanh", tol=5e-3, max_iter=500, random_state=seed)
    return with_preparation(mlp, inputs)


def decided(arguments):
    """Each table with the decisions of a network that was trained on the other half."""
    for name, (inputs, labels, options) in experiments(arguments).items():
        halves = KFold(2, shuffle=True, random_state=0)
        hits = cross_val_predict(network(inputs), inputs, labels, cv=halves)
        yield name, inputs[options["protected"]].assign(hit=hits), (hits == labels).mean(), options


def alarms(arguments):
    adult, crime = read(arguments, "adult"), read(arguments, "communities")
    cases = [
        (adult, PEOPLE, rows, rate, False, 400)
        for rows in (300, 3000, 30_000)
        for rate in (0.5, 0.05, 0.005)
    ]
    cases += [
        (adult, ["sex"], 3000, 0.5, False, 400),
        (adult, PEOPLE, 3000, 0.2, True, 200),
        (adult, [*PEOPLE, "native-country"], 3000, 0.2, False, 100),
        (crime, COMMUNITIES, 1000, 0.2, False, 40),
    ]
    random, results = np.random.default_rng(0), []
    for source, protected, rows, rate, labelled, runs in cases:
        raised = 0
        for _ in range(runs):
            table = source[protected].sample(rows, replace=True, random_state=random)
            table["hit"], table["truth"] = random.random((2, rows)) < rate
            report = eh.scan("hit", table, protected, label="truth" if labelled else None)
            raised += bool(report.findings or report.error_findings)
        columns = ", ".join(protected) if source is adult else "Crime's eleven"
        results.append([columns + ", with a label" * labelled, rows, rate, f"{raised} of {runs}"])
    columns = ["Protected columns", "Rows", "Base rate", "Scans with a finding"]
    measure.print_table("False alarms", columns, results)


def power(arguments):
    adult, runs = read(arguments, "adult")[PEOPLE], 100
    random, results = np.random.default_rng(0), []
    for rows, gap in [(300, 0.5), (1000, 0.3), (3000, 0.1), (3000, 0.2), (30_000, 0.05)]:
        found = first = covered = 0
        for _ in range(runs):
            table = adult.sample(rows, replace=True, random_state=random, ignore_index=True)
            inside = table.eval(PLANTED)
            table["hit"] = random.random(rows) < 0.2 + gap * inside
            findings = eh.scan("hit", table, PEOPLE).findings
            found += bool(findings)
            members = [table.eval(finding.query) for finding in findings[:1]]
            first += any((rows & inside).sum() >= 0.8 * (rows | inside).sum() for rows in members)
            covered += all(holds_truth(finding, adult, gap) for finding in findings)
        results.append([rows, gap, *(f"{count / runs:.0%}" for count in (found, first, covered))])
    columns = ["Rows", "Planted gap", "Any finding", "Planted comes first", "Intervals all hold"]
    measure.print_table("Power", columns, results)


def holds_truth(finding, population, gap):
    planted, inside = population.eval(PLANTED), population.eval(finding.query)
    truth = gap * (planted[inside].mean() - planted[~inside].mean())
    return finding.interval[0] <= (truth if finding.is_higher else -truth) <= finding.interval[1]


def paper(arguments):
    tops, scores = [], []
    for name, table, accuracy, options in decided(arguments):
        report = eh.scan("hit", table, **options)
        top, search = report.findings[0], report.to_dict()["searches"][0]
        rates = f"{top.rate:.1%} against {top.rate_outside:.1%}"
        interval = "{:.3f} to {:.3f}".format(*top.interval)
        proof = "yes" if search["proved"] else f"up to {search['proved_rules']} rules"
        tops.append([name, f"{accuracy:.1%}", top.description, rates, interval, proof])
        highest = eh.scan("hit", table, confidence=None, max_findings=1, **options).findings[0]
        peers = [run and f"{run['score']:.3f}" for run in run_peers(arguments, table, report)]
        scores.append([name, f"{highest.score:.3f}", *peers])
    columns = ["Table", "Accuracy", "Top finding", "Rate", "Interval", "Proved the top"]
    measure.print_table("The paper's tables", columns, tops)
    measure.print_table("Highest score", ["Table", "Evenhand", "sliceline", "pysubgroup"], scores)


def run_peers(arguments, table, report):
    """Each peer's time and best score, on the bins that the scan used."""
    if arguments.peer_python is None:
        return [None, None]
    edges = report.to_dict()["cut_points"]
    binned = {name: np.searchsorted(cuts, table[name], "right") for name, cuts in edges.items()}
    return [run_peer(arguments, table.assign(**binned), p) for p in ("sliceline", "pysubgroup")]


def run_peer(arguments, table, peer, *options):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        script = Path(__file__).with_name("subgroup_peers.py")
        return json.loads(
            subprocess.check_output([arguments.peer_python, script, peer, path, *options])
        )


def mitigation(arguments):
    results = []
    for name, (inputs, labels, options) in experiments(arguments).items():
        for seed in range(3 if name == "Census" else 1):
            table = pd.concat([inputs, labels.rename("truth")], axis=1)
            train, test = train_test_split(table, test_size=0.5, random_state=seed)
            model = network(inputs, seed).fit(train[inputs.columns], train["truth"])
            report = eh.mitigate(model, train, test, label="truth", **options)
            agreeing = [trial for trial in report.trials if trial.source == "agreeing"]
            both = report.before, report.after
            results.append(
                [
                    f"{name}, seed {seed}",
                    f"{len(report.added):,}",
                    " to ".join(f"{standing.gap.score:.3f}" for standing in both),
                    " to ".join(f"{standing.accuracy:.1%}" for standing in both),
                    " to ".join(top_score(standing.scan.findings) for standing in both),
                    " to ".join(top_score(standing.scan.error_findings) for standing in both),
                    f"{min(abs(t.gap / report.trials[0].gap) for t in agreeing):.0%}"
                    if agreeing
                    else None,
                ]
            )
    columns = ["Table", "Rows added", "Score", "Accuracy", "Top of a fresh scan", "Top error gap"]
    measure.print_table("Mitigation", [*columns, "Score left by the paper's rows"], results)


def top_score(findings):
    return f"{findings[0].score:.3f}" if findings else "none"


def speed(arguments):
    from fairlearn.metrics import MetricFrame, selection_rate

    results = []
    for name, table, _, options in decided(arguments):
        report, seconds = measure.timed(lambda: eh.scan("hit", table, **options), 5)  # noqa: B023
        others = [run and run["seconds"] for run in run_peers(arguments, table, report)]
        frame_seconds = None
        if name == "Census":
            hits, cells = table["hit"], table[PEOPLE].assign(age=table["age"] // 10)
            _, frame_seconds = measure.timed(
                lambda hits=hits, cells=cells: MetricFrame(
                    metrics=selection_rate, y_true=hits, y_pred=hits, sensitive_features=cells
                ),
                repeats=5,
            )
        ratios = [t and f"{t:.3f} ({t / seconds:.1f}x)" for t in (frame_seconds, *others)]
        results.append([name, f"{report.to_dict()['rule_sets']:.4g}", f"{seconds:.3f}", *ratios])
    columns = ["Table", "Rule sets", "Evenhand", "MetricFrame", "sliceline", "pysubgroup"]
    measure.print_table("Seconds, and times Evenhand's", columns, results)


def same(arguments):
    """One job for both: the best of our rule sets of up to two rules, with no intervals."""
    results = []
    for name, table, _, options in decided(arguments):
        job = partial(
            eh.scan, "hit", table, confidence=None, max_findings=1, max_rules=2, **options
        )
        report, seconds = measure.timed(job, 5)
        cells = [name, f"{seconds:.3f}", f"{report.findings[0].score:.4f}", None, None]
        if arguments.peer_python:
            rules = [rule[axis.slots] for axis in report.space.axes for rule in axis.rules]
            flags = (
                pd.DataFrame(np.transpose(rules))
                .add_prefix("rule")
                .assign(hit=table["hit"].to_numpy())
            )
            run = run_peer(arguments, flags, "pysubgroup", "2")
            cells[3:] = (
                f"{run['seconds']:.3f} ({run['seconds'] / seconds:.1f}x)",
                f"{run['score']:.4f}",
            )
        results.append(cells)
    columns = ["Table", "Evenhand", "Best score", "pysubgroup", "Its best score"]
    measure.print_table("Seconds on equal rule spaces", columns, results)


def scan_a_million(source, protected):
    table = source.sample(1_000_000, replace=True, random_state=0, ignore_index=True)
    random = np.random.default_rng(0)
    if protected == COMMUNITIES:
        for name in protected:  # Copies of one community would share a cell, and cost nothing.
            table[name] += random.normal(0, 0.1, len(table))
    chance = table[protected[-1]].rank(pct=True) / 2
    table["hit"] = random.random(len(table)) < chance
    return measure.timed(lambda: eh.scan(lambda rows: rows["hit"], table, protected))[1]


def memory(arguments):
    cases = {
        "Census, all columns": (read(arguments, "adult"), PEOPLE),
        "Crime's eleven": (read(arguments, "communities")[COMMUNITIES], COMMUNITIES),
    }
    runs = {name: measure.in_fresh_process(scan_a_million, *case) for name, case in cases.items()}
    results = [[name, f"{seconds:.1f}", f"{peak:.0f}"] for name, (seconds, peak) in runs.items()]
    measure.print_table("A million rows", ["Table", "Seconds", "Peak MB"], results)


PARTS = {part.__name__: part for part in (alarms, power, paper, mitigation, speed, same, memory)}

if __name__ == "__main__":
    options = measure.parser(__doc__)
    options.add_argument("parts", nargs="+", choices=PARTS)
    options.add_argument("--peer-python", help="a Python that has sliceline and pysubgroup")
    chosen = options.parse_args()
    measure.print_machine()
    for part in chosen.parts:
        PARTS[part](chosen)
