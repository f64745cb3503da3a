"""Individual fairness of 100 boosted trees of depth 6 on Adult, beside dtai-veritas.

Categories are given as whole-number codes, so that both tools search the same inputs. Each time
starts from the fitted model, and leaves out imports and Evenhand's one-time compilation.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import measure
import pandas as pd
from xgboost import XGBClassifier

import evenhand as eh

TOLERANCE = {"age": 2, "hours-per-week": 5}
# Where a last tree gives men a little more than women: below each of these values.
WIDER_CORNER = {"age": 24, "capital-gain": 3000, "capital-loss": 1400}
CORNER = WIDER_CORNER | {"education-num": 11, "hours-per-week": 41}


def adult(arguments):
    table = pd.read_csv(arguments.data / "tables" / "adult.csv")
    labels = table.pop("income-per-year") == ">50K"
    for name in table.select_dtypes(exclude="number"):
        table[name] = pd.factorize(table[name], sort=True)[0]
    return table, labels


def edited(model, edit):
    saved = json.loads(model.get_booster().save_raw("json"))
    edit(trees := saved["learner"]["gradient_booster"]["model"]["trees"])
    for tree in trees:
        tree["base_weights"] = tree["split_conditions"]  # Veritas reads the leaves from there.
    copy = XGBClassifier(n_jobs=1)
    copy.load_model(bytearray(json.dumps(saved).encode()))
    return copy


def with_sex_in_a_corner(model, columns, corner):
    """Its last tree becomes a chain of tests, which ends in one on sex."""
    tests = [*corner.items(), ("sex", 1)]
    count = 2 * len(tests) + 1
    nodes = {
        "left_children": [-1] * count,
        "right_children": [-1] * count,
        "parents": [2**31 - 1] * count,
        "split_indices": [0] * count,
        "split_conditions": [0.0] * (count - 1) + [0.05],
    }
    for depth, (name, limit) in enumerate(tests):
        node, left = max(2 * depth - 1, 0), 2 * depth + 1
        nodes["left_children"][node], nodes["right_children"][node] = left, left + 1
        nodes["parents"][left : left + 2] = node, node
        nodes["split_indices"][node] = columns.index(name)
        nodes["split_conditions"][node] = float(limit)

    def edit(trees):
        trees[-1] |= nodes | {name: [0] * count for name in ("default_left", "split_type")}
        trees[-1] |= {name: [1.0] * count for name in ("loss_changes", "sum_hessian")}
        trees[-1]["tree_param"]["num_nodes"] = str(count)

    return edited(model, edit)


def with_score_lowered(model, amount):
    def edit(trees):
        for node, child in enumerate(trees[0]["left_children"]):
            trees[0]["split_conditions"][node] -= amount * (child < 0)

    return edited(model, edit)


def cases(table, labels):
    def fitted(rows, **options):
        return XGBClassifier(n_estimators=100, max_depth=6, n_jobs=1, **options).fit(rows, labels)

    aware, blind, columns = fitted(table), fitted(table.assign(sex=0)), list(table)
    # At the default learning rate, even such small corners hold inputs of both decisions.
    gentle = fitted(table.assign(sex=0), learning_rate=0.1)
    return [
        ("Uses sex", aware, {}),
        ("Uses sex, with tolerances", aware, TOLERANCE),
        ("Never tests sex", blind, {}),
        ("Never tests sex, with tolerances", blind, TOLERANCE),
        ("Sex in one corner", with_sex_in_a_corner(gentle, columns, CORNER), {}),
        ("Sex in a wider corner", with_sex_in_a_corner(gentle, columns, WIDER_CORNER), {}),
        ("Uses sex, score lowered by 14", with_score_lowered(aware, 14), {}),
        ("Uses sex, score lowered by 20", with_score_lowered(aware, 20), {}),
        ("The same, with tolerances", with_score_lowered(aware, 20), TOLERANCE),
    ]


def run_peer(arguments, model, table, tolerance):
    """The verdict and time of the faster way to ask."""
    columns = list(table)
    with tempfile.TemporaryDirectory() as folder:
        job = {
            "model": str(Path(folder, "model.json")),
            "ranges": [[int(table[name].min()), int(table[name].max())] for name in columns],
            "protected": columns.index("sex"),
            "tolerance": [[columns.index(name), reach] for name, reach in tolerance.items()],
            "seconds": arguments.peer_seconds,
        }
        model.save_model(job["model"])
        (path := Path(folder, "job.json")).write_text(json.dumps(job))
        script = Path(__file__).with_name("individual_peers.py")
        runs = json.loads(subprocess.check_output([arguments.peer_python, script, path]))
    way = min(runs, key=lambda way: (runs[way]["verdict"] == "unknown", runs[way]["seconds"]))
    return runs[way]["verdict"], runs[way]["seconds"], way


def row(arguments, table, name, model, tolerance):
    def ask(shares):
        options = {"protected": ["sex"], "tolerance": tolerance, "shares": shares}
        return eh.verify_individual(model, table, **options).to_dict()

    report, seconds = measure.timed(lambda: ask(False), repeats=2)
    _, with_shares = measure.timed(lambda: ask(True))
    changed = report["nearest_row"] and len(report["nearest_row"]["changed"])
    cells = [name, report["verdict"], changed, f"{seconds:.2f}", f"{with_shares:.2f}"]
    if arguments.peer_python is None:
        return [*cells, None, None, None]
    verdict, theirs, way = run_peer(arguments, model, table, tolerance)
    if verdict == "unknown":
        return [*cells, verdict, f"over {theirs:.1f}", f"under {seconds / theirs:.2f}"]
    if report["verdict"] not in (verdict, "unknown"):
        raise SystemExit(f"{name}: Evenhand says {report['verdict']}, and Veritas {verdict}.")
    return [*cells, f"{verdict} ({way})", f"{theirs:.2f}", f"{seconds / theirs:.2f}"]


def main():
    options = measure.parser(__doc__)
    options.add_argument("--peer-python", help="a Python that has dtai-veritas and xgboost")
    options.add_argument("--peer-seconds", type=float, default=4, help="for each way to ask")
    arguments = options.parse_args()
    measure.print_machine()
    table, labels = adult(arguments)
    columns = ["Model", "Verdict", "Columns changed from a row", "Seconds", "With shares"]
    measure.print_table(
        "Individual fairness on Adult",
        [*columns, "Veritas", "Its seconds", "Our share of its time"],
        [row(arguments, table, *case) for case in cases(table, labels)],
    )


if __name__ == "__main__":
    main()
