"""Every verb on inputs ten times the usual size: its time limit, its time and its peak memory.

Each case runs in a process of its own, under a cap on memory. The inputs are generated.
"""

import argparse
import collections
import multiprocessing
import resource
import signal
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import measure
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.support import clock

MOST_BYTES = 4 * 2**30
LONGEST_STRETCH = 10


class Size(NamedTuple):
    rows: int = 5_000
    columns: int = 10
    categories: int = 10
    trees: int = 30
    depth: int | None = 6
    training_rows: int = 2_000


SIZES = {
    "rows": Size(rows=300_000),
    "columns": Size(columns=200),
    "categories": Size(categories=1_000),
    "trees": Size(trees=1_000),
    "nodes": Size(trees=100, depth=None, training_rows=10_000),
}


def people(size, rows=None, seed=0):
    rng, rows = np.random.default_rng(seed), rows or size.rows
    numbers = rng.normal(size=(rows, size.columns)).round(3)
    table = pd.DataFrame(numbers).add_prefix("x")
    job, sex = rng.integers(size.categories, size=rows), rng.integers(2, size=rows)
    score = numbers[:, :5].sum(axis=1) + job % 3 - 1 + sex / 2 + rng.normal(size=rows)
    jobs = np.array([f"job {each}" for each in range(size.categories)])
    return table.assign(job=jobs[job], sex=sex, site=job % 5, y=(score > 0).astype(int))


def behind_encoder(last):
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, ["job"]), remainder="passthrough"), last)


def forest(size, seed=0):
    last = RandomForestClassifier(size.trees, max_depth=size.depth, random_state=seed)
    train = people(size, size.training_rows, seed=1)
    return behind_encoder(last).fit(train.drop(columns=["y", "site"]), train.y)


def of_forest(verb, **options):
    return lambda size: partial(
        getattr(eh, verb), forest(size), people(size), favorable=1, **options
    )


def comparison(size):
    models = forest(size), forest(size, seed=1)
    return partial(eh.compare, *models, people(size), favorable=1, protected="sex")


def mitigation(size):
    model, tables = forest(size), (people(size), people(size, seed=1))
    return partial(eh.mitigate, model, *tables, ["sex", "job", "x0"], label="y", favorable=1)


def repairing(size):
    learner = RandomForestClassifier(size.trees, max_depth=size.depth)
    table, options = people(size), {"label": "y", "protected": "sex", "favorable": 1}
    return partial(eh.repair, behind_encoder(learner), table, min_ratio=0.95, **options)


def certification(learner, **options):
    def prepare(size):
        tables = people(size), people(size, size.rows // 10, seed=1)
        model = behind_encoder(learner)
        return partial(eh.certify, model, *tables, label="y", bias="flip(10)", **options)

    return prepare


def ensemble_certification(size):
    learner = eh.PartitionEnsemble(behind_encoder(DecisionTreeClassifier()), size.trees)
    tables = people(size), people(size, size.rows // 10, seed=1)
    return partial(eh.certify, learner, *tables, label="y", bias="flip(2)")


def wide_linear_model(size):
    table = people(size).drop(columns="job")
    model = LogisticRegression().fit(table.drop(columns="y"), table.y)
    return partial(eh.verify, model, table, protected="sex", favorable=1)


def formula(size):
    rng, count = np.random.default_rng(0), size.rows // 3
    literals = rng.integers(1, count + 1, (size.rows, 3)) * rng.choice([-1, 1], (size.rows, 3))
    variables = [" ".join(map(str, range(first, count + 1, 2))) for first in (1, 2)]
    lines = [f"p cnf {count} {size.rows}", f"r 0.5 {variables[0]} 0", f"e {variables[1]} 0"]
    return partial(eh.solve, "\n".join(lines + [f"{a} {b} {c} 0" for a, b, c in literals.tolist()]))


def program(size):
    names = [f"x{at}" for at in range(size.columns)]
    lines = ["def popModel():", *(f"    {name} = gaussian(0, 1)" for name in names)]
    lines += ["    sensitiveAttribute(x0 < 0)", "def F():", "    t = 0"]
    for at in range(size.trees):
        first, second = names[at % len(names)], names[(7 * at + 1) % len(names)]
        lines += [f"    if {first} + {second} > {at / size.trees}:", "        t = t + 1"]
    path = Path(tempfile.gettempdir(), "evenhand-limits.fr")
    path.write_text("\n".join([*lines, f"    fairnessTarget(t > {size.trees // 3})", ""]))
    return partial(eh.verify_program, path)


VERBS = {
    "verify": of_forest("verify", protected="sex"),
    "shift": of_forest("verify", protected="sex", shift="move(x0, -0.1, 0.1)"),
    "drift": of_forest("verify", protected="sex", shift="drift(x0, -1, 1) + reweight(1.5, job)"),
    "cut-offs": of_forest("verify", protected="sex", threshold="all", max_difference=0.1),
    "strata": of_forest("verify", protected="sex", within="job"),
    "individual": of_forest("verify_individual", protected="sex"),
    "property": of_forest("verify_property", increasing="x0", always="x0 > 2 and x1 > 2"),
    "compare": comparison,
    "encode": of_forest("encode"),
    "scan": of_forest("scan", protected=["sex", "job", "x0", "x1", "x2"]),
    "mitigate": mitigation,
    "repair": repairing,
    "tree": certification(DecisionTreeClassifier(max_depth=3)),
    "neighbors": certification(KNeighborsClassifier()),
    "ridge": certification(RidgeClassifier()),
    "logistic": certification(LogisticRegression()),
    "retrained": certification(RidgeClassifier(), protected="sex", favorable=1, min_ratio=0.8),
    "ensemble": ensemble_certification,
    "solve": formula,
    "program": program,
}
PARTS = {
    "memory": {
        "linear, 2,000 columns": (wide_linear_model, Size(rows=2_000, columns=2_000)),
        "grown forests, 10,000 rows": (comparison, SIZES["nodes"]),
        "grown forests, 20,000 rows": (comparison, SIZES["nodes"]._replace(training_rows=20_000)),
    },
    **{verb: {name: (own, size) for name, size in SIZES.items()} for verb, own in VERBS.items()},
}


class Looks:
    """A clock of CPU time for deadlines, which notes where the time between two looks goes."""

    def __init__(self):
        self.last, self.places, self.stretches = time.process_time(), [], []
        clock.time = SimpleNamespace(time=self.look, thread_time=time.thread_time)
        signal.signal(signal.SIGPROF, self.sample)
        signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)

    def look(self):
        now = time.process_time()
        if self.places:
            self.stretches.append((now - self.last, self.places))
        self.last, self.places = now, []
        return now

    def sample(self, _, frame):
        codes = [each.f_code for each, _ in traceback.walk_stack(frame)]
        names = [each.co_name for each in codes if each.co_filename.startswith(eh.__path__[0])]
        self.places.append([name for name in reversed(names) if not name.startswith("<")][2:])
        if time.process_time() - self.last > LONGEST_STRETCH:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise SystemExit("stopped")

    def longest(self):
        """The stretch, and the calls that took a fifth of it or more."""
        signal.setitimer(signal.ITIMER_PROF, 0)
        self.look()
        seconds, places = max(self.stretches, default=(0, []))
        shares = collections.Counter(name for each in places for name in dict.fromkeys(each))
        calls = (f"{n} {k / len(places):.0%}" for n, k in shares.items() if 7 * k >= len(places))
        return f"{seconds:.1f} s: {', '.join(calls)}"


def run_case(part, case, limit, by_cpu):
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    prepare, size = PARTS[part][case]
    call = prepare(size)
    looks, now = (Looks(), time.process_time) if by_cpu else (None, time.perf_counter)
    start = now()
    try:
        answer = getattr(call(time_limit=limit), "verdict", None) or "done"
    except (eh.InputError, MemoryError, SystemExit) as error:
        answer = f"{type(error).__name__}: {str(error)[:70]}"
    seconds, peak = now() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return f"{seconds:.1f}", f"{peak:.0f}", str(answer), *([looks.longest()] if looks else [])


def rows(arguments):
    for part in arguments.parts:
        for case in PARTS[part]:
            if arguments.cases and not any(each in case for each in arguments.cases):
                continue
            work = partial(run_case, part, case, arguments.limit, arguments.cpu)
            try:
                figures = measure.in_fork(work, arguments.cap)[0]
            except (TimeoutError, EOFError) as error:
                figures = (None, None, "stopped" if isinstance(error, TimeoutError) else "failed")
            yield part, case, arguments.limit, *figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory"], help=", ".join(PARTS))
    parser.add_argument("--cases", nargs="+", help="only those whose names hold one of these")
    parser.add_argument("--limit", type=float, default=2, help="the time limit, in seconds")
    parser.add_argument("--cap", type=float, default=60, help="the seconds until a case is stopped")
    parser.add_argument(
        "--cpu",
        action="store_true",
        help="for a busy machine: count CPU time, and show the longest stretch without a look at "
        "the deadline",
    )
    arguments = parser.parse_args()
    modules = [getattr(eh, verb).__module__ for verb in ("verify", "certify", "scan", "compare")]
    multiprocessing.set_forkserver_preload(["__main__", "numba", *modules])
    measure.print_machine()
    columns = ["Part", "Large in", "Limit (s)", "Time (s)", "Peak (MB)", "Answer"]
    measure.print_table("Limits", columns + ["Longest stretch"] * arguments.cpu, rows(arguments))


if __name__ == "__main__":
    main()
