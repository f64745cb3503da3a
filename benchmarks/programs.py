"""FairSquare's 78 programs: agreement with sampled rates, and times beside three peers."""

import csv
import json
import statistics
import subprocess
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import measure

import evenhand as eh

MIN_RATIO = 0.85
WIDTH = 1e-4
FAMILIES = {"_DT_": "Trees", "_SVM_": "SVMs", "_NN_": "ReLU networks"}


def family(path):
    return next(name for mark, name in FAMILIES.items() if mark in path.name)


def verified(report):
    return [group["verified"] for group in report.to_dict()["groups"]]


def agreement(references):
    results = defaultdict(list)
    for path, row in references.items():
        verdict = eh.verify_program(path, min_ratio=MIN_RATIO).verdict
        report = eh.verify_program(path, min_ratio=MIN_RATIO, max_width=WIDTH)
        low, high = report.to_dict()["metrics"]["disparate_impact"]["verified"]
        ratio, rates = float(row["ratio"]), verified(report)
        sampled = [float(row["minority_rate"]), float(row["majority_rate"])]
        results[family(path)].append(
            (
                verdict == "certified",
                verdict == "refuted",
                verdict == ("certified" if ratio > MIN_RATIO else "refuted"),
                max(b - a for a, b in rates) <= WIDTH,
                max(max(a - r, r - b, 0) for (a, b), r in zip(rates, sampled, strict=True)),
                max(low - ratio, ratio - high, 0) / float(row["ratio_se"]),
            )
        )
    rows = []
    for name, own in results.items():
        *counts, distances, errors = zip(*own, strict=True)
        rows.append(
            [name, len(own), *map(sum, counts), f"{max(distances):.4f}", f"{max(errors):.1f}"]
        )
    columns = [
        "Programs",
        "Count",
        "Certified",
        "Refuted",
        "Verdict agrees",
        f"Width {WIDTH:g} met",
    ]
    columns += ["Furthest sampled rate", "Furthest sampled ratio, in standard errors"]
    measure.print_table("Agreement", columns, rows)


@contextmanager
def peer(name, python, checkout):
    """Yield a function from a path and a limit to the peer's seconds and answer, or to None."""
    command = [python, "-W", "ignore", Path(__file__).with_name("program_peers.py"), name, checkout]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        if not run.stdout.readline():
            raise SystemExit(f"{name} did not start under {python}.")

        def ask(path, limit):
            print(json.dumps([str(path), limit]), file=run.stdin, flush=True)
            return json.loads(run.stdout.readline())

        yield ask


def ours(path):
    """The report, the time, and the time after which a peer is stopped."""
    report, seconds = measure.timed(partial(eh.verify_program, path, min_ratio=MIN_RATIO), 3)
    return report, seconds, max(12 * seconds, 2)


def spread(times):
    return f"{statistics.median(times) * 1000:.1f} / {max(times) * 1000:.1f}"


def speed(paths, options):
    times, ratios, theirs = defaultdict(list), defaultdict(list), defaultdict(list)
    names = ["fairsquare", "verifair"]
    with ExitStack() as stack:
        peers = {
            name: stack.enter_context(peer(name, options.peer_python, checkout))
            for name in names
            if (checkout := getattr(options, name))
        }
        for path in paths:
            report, seconds, limit = ours(path)
            times[family(path)].append(seconds)
            quickest = limit
            for name, ask in peers.items():
                if answer := ask(path, limit):
                    theirs[family(path), name].append(answer[0])
                    quickest = min(quickest, answer[0])
                    if answer[1] != (report.verdict == "certified"):
                        print(f"{name} disagrees on {path.name}")
            ratios[family(path)].append((quickest / seconds, quickest == limit))

    def summary(kind, name):
        done = theirs[kind, name]
        over = f"{len(times[kind]) - len(done)} over"
        return f"quickest {min(done) * 1000:.0f} ms; {over}" if done else over

    rows = []
    for kind, own in times.items():
        least, is_over = min(ratios[kind])
        cells = [summary(kind, name) if name in peers else None for name in names]
        lead = f"{'over ' * is_over}{least:.0f}x" if peers else None
        rows.append([kind, len(own), spread(own), *cells, lead])
    columns = ["Programs", "Count", "Evenhand, median / most ms", "FairSquare", "VeriFair"]
    measure.print_table("Time to a verdict", [*columns, "Least lead over the faster"], rows)


def trees(paths, options):
    """SPPL cannot clamp one variable by another, nor assign to one twice."""
    suited = [path for path in paths if "_DT_V" in path.name and "_BNc_" not in path.name]
    rows = []
    with ExitStack() as stack:
        ask = options.sppl_python and stack.enter_context(peer("sppl", options.sppl_python, "."))
        for path in suited:
            report, seconds, limit = ours(path)
            cells = ["over" if ask else None, None, None]
            if answer := ask and ask(path, limit):
                gap = max(abs(a - r) for (a, _), r in zip(verified(report), answer[1], strict=True))
                cells = [f"{answer[0] * 1000:.1f}", f"{answer[0] / seconds:.1f}x", f"{gap:.0e}"]
            rows.append([path.stem, f"{seconds * 1000:.1f}", *cells])
    columns = ["Program", "Evenhand, ms", "SPPL, ms", "Lead", "Difference in rates"]
    measure.print_table("Trees beside SPPL", columns, rows)


def main():
    parser = measure.parser(__doc__)
    parser.add_argument("part", choices=["agreement", "speed", "trees"])
    parser.add_argument("--only", default="", help="only programs whose name holds this")
    parser.add_argument("--fairsquare", type=Path, help="a checkout of sedrews/fairsquare")
    parser.add_argument("--verifair", type=Path, help="a checkout of obastani/verifair")
    parser.add_argument("--peer-python", default="python3.7", help="a Python that runs those two")
    parser.add_argument("--sppl-python", help="a Python that has sppl")
    options = parser.parse_args()
    folder = options.data.resolve() / "programs"
    with (folder / "reference.csv").open() as file:
        rows = {folder / r["file"]: r for r in csv.DictReader(file) if options.only in r["file"]}
    measure.print_machine()
    if options.part == "agreement":
        agreement(rows)
    else:
        {"speed": speed, "trees": trees}[options.part](list(rows), options)


if __name__ == "__main__":
    main()
