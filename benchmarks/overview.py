"""Every feature's time and peak memory, by call and by command, beside the fastest peer.

Each figure comes from a fresh process, with one thread for BLAS and OpenMP on both sides. A call is
timed after a warm-up on the small input, and its peak is what it and its input add to the imports.
A command's time and peak are those of the whole process.
"""

import multiprocessing
import os
import pickle
import sys
import tempfile
import time
import traceback
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import measure
import overview_inputs as inputs
import overview_jobs as jobs
import overview_peers as peers
from overview_call import time_call
from overview_jobs import FEATURES

EVENHAND = Path(sys.executable).with_name("evenhand")
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
VERDICT_STATUSES = (0, 1, 3)
SIZES = {"small": 0.1, "usual": 1, "large": 10}
SHAPES = {
    "1,000 categories": ["verify-tree", "verify-linear", "scan"],
    "200 columns": ["verify-linear", "verify-booster", "individual", "certify-tree", "certify-knn"],
    "Deep trees": ["verify-tree", "individual-shares", "compare", "certify-tree"],
    "500 groups": ["verify-decisions", "verify-tree", "verify-linear"],
    "20 classes": ["verify-tree", "verify-linear", "certify-tree", "certify-knn"],
}
# Jobs of some seconds on one core: the source, its rows, and further settings.
SPLIT_WORK = [
    ("verify-linear", "500 groups", 20_000, {}),
    ("individual-shares", "40 groups", 20_000, {"linear": True}),
    ("compare", "500 groups", 20_000, {}),
    ("scan", "Communities", 500_000, {"label": "truth"}),
    ("certify-tree", "Law School", 500, {"share": 0.01, "test_rows": 100}),
    ("certify-tree", "Law School", 20_000, {"test_rows": 8000}),
    ("certify-knn", "Law School", 40_000, {"test_rows": 100}),
    ("certify-knn", "Law School", 5000, {"test_rows": 8000}),
    ("certify-logistic", "Generated", 20_000, {}),
    ("shift-move", "Generated", 300_000, {}),
    ("repair", "Generated", 200_000, {}),
    ("certify-bagflip", "Generated", 20_000, {"models": 8000}),
]
PEERS = {
    "antidote": "a built checkout of annapmeyer/antidote-P",
    "fairknn": "a checkout of YannanLiCS/FairKNN",
    "bagflip": "a checkout of ForeverZyh/defend_framework",
    "sharpssat": "the program",
    "fairsquare": "a checkout of sedrews/fairsquare",
    "verifair": "a checkout of obastani/verifair",
    "fairsquare-python": "a Python that runs those two",
    "sppl-python": "a Python that has sppl",
    "sliceline-python": "a Python that has sliceline and pysubgroup",
    "veritas-python": "a Python that has dtai-veritas and xgboost",
}


class Figure(NamedTuple):
    seconds: float | None = None
    peak: float | None = None
    note: str | None = None
    """What was decided, or why there is no time."""

    def __str__(self):
        return f"{duration(self.seconds)}, {self.peak:,.0f} MB" if self.seconds else self.note or ""


class NoFigureError(Exception):
    pass


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def ratio(top, bottom):
    return f"{top / bottom:,.{2 if top < bottom else 1}f}" if top and bottom else None


def attempt(measurement, *arguments, **options):
    """A case that fails or is too slow costs its own cell, and no other."""
    try:
        return measurement(*arguments, **options)
    except NoFigureError as reason:
        return Figure(note=str(reason))
    except Exception:
        traceback.print_exc()
        return Figure(note="failed")


class Bench:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.sources, self.end = inputs.sources(options.data), time.time() + 60 * options.minutes
        self.usual_job = cache(self.usual_job)

    def chosen(self, names):
        return [name for name in names if name in self.options.features]

    def time_left(self):
        if (seconds := self.end - time.time()) < 1:
            raise NoFigureError("no time left")
        return seconds

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def job(self, name, source, size, **settings):
        self.time_left()
        case = jobs.Case(self.sources.get(source), round(size), self.new_folder())
        return FEATURES[name].build(case, **settings)

    def usual_job(self, name, size):
        return self.job(name, FEATURES[name].source, FEATURES[name].usual * SIZES[size])

    def fork(self, work, cap=None):
        cap = min(cap or self.options.cap, self.time_left())
        try:
            return measure.in_fork(work, cap)
        except TimeoutError:
            raise NoFigureError(f"stopped at {cap:.0f} s") from None

    def pickled(self, call):
        (path := self.new_folder() / "call.pickle").write_bytes(pickle.dumps(call))
        return path

    def call(self, name, job, cap=None, again=False, **options):
        call = partial(job().call, **options)
        # After the same call, its workers have started and loaded their code.
        calls = call if again else self.usual_job(name, "small").call, call
        clock = time.process_time if self.options.cpu else time.perf_counter
        work = partial(time_call, *map(self.pickled, calls), clock)
        (seconds, outcome), peak = self.fork(work, cap)
        return Figure(seconds, peak, outcome)

    def program(self, command, cap=None, **environment):
        cap = min(cap or self.options.cap, self.time_left())
        run = measure.run(command, cap, **environment)
        if run.status is None:
            raise NoFigureError(f"stopped at {cap:.0f} s")
        # Python's own status for a crash is also that of "refuted".
        if run.status not in VERDICT_STATUSES or (run.status and not run.output):
            print(*command, "\n", run.errors, file=sys.stderr)
            raise NoFigureError("failed")
        return Figure(run.cpu_seconds if self.options.cpu else run.seconds, run.peak)

    def command_line(self, job):
        folder = self.new_folder()
        return [EVENHAND, *(jobs.saved(a, folder / str(at)) for at, a in enumerate(job.command))]

    def command(self, job):
        return self.program(self.command_line(job())) if job().command else Figure()

    def peer(self, job):
        if self.options.cpu or not job().peers:
            return Figure()
        work = partial(peers.fastest, job().peers, self.options)
        found, _ = self.fork(work, self.options.cap + 3 * self.options.peer_cap)
        return peers.Time(*found) if found else Figure()


def warm(bench):
    """Fills numba's cache, so that no later figure includes a compilation."""
    for name in bench.chosen(FEATURES):
        attempt(bench.call, name, partial(bench.usual_job, name, "usual"), 300)


def sized_rows(bench, measurement, last_cells):
    for name in bench.chosen(FEATURES):
        figures = {
            size: attempt(measurement, name, partial(bench.usual_job, name, size))
            if size in bench.options.sizes
            else Figure()
            for size in SIZES
        }
        usual, large = figures["usual"], figures["large"]
        growth = [ratio(large.seconds, usual.seconds), ratio(large.peak, usual.peak)]
        if any(map(str, figures.values())):
            yield [name, *figures.values(), *growth, *last_cells(name, usual, large)]


SIZED_COLUMNS = ["Feature", "A tenth", "Usual", "Ten times", "Growth in time", "In memory"]


def calls(bench):
    def beside_peer(name, usual, large):
        feature = FEATURES[name]
        cells = [f"{feature.source or 'Generated'}, {feature.usual:,} {feature.unit}"]
        cells.append(
            "; ".join(dict.fromkeys(f.note for f in (usual, large) if f.seconds and f.note))
        )
        if not usual.seconds:
            return [*cells, None, None]
        found = attempt(bench.peer, partial(bench.usual_job, name, "usual"))
        if not found.seconds:
            return [*cells, found, None]
        lead = found.qualifier + ratio(found.seconds, usual.seconds)
        return [*cells, f"{found.peer}, {found.qualifier}{duration(found.seconds)}", lead]

    columns = [*SIZED_COLUMNS, "Usual input", "Outcome", "Fastest peer on it", "Its time over ours"]
    title = "Calls (aim: growth of at most 12)"
    measure.print_table(title, columns, sized_rows(bench, bench.call, beside_peer))


def commands(bench):
    rows = sized_rows(bench, lambda _, job: bench.command(job), lambda *_: [])
    measure.print_table("Commands on the same inputs, with their start-up", SIZED_COLUMNS, rows)


def shapes(bench):
    def row(shape, name):
        feature = FEATURES[name]
        size = feature.usual * SIZES["usual" if "usual" in bench.options.sizes else "small"]
        figure = attempt(
            bench.call, name, partial(bench.job, name, shape, size), bench.options.cap / 2.5
        )
        return [shape, name, f"{size:,.0f}", figure, figure.seconds and figure.note]

    rows = (row(shape, name) for shape, names in SHAPES.items() for name in bench.chosen(names))
    measure.print_table("Awkward shapes", ["Shape", "Feature", "Rows", "Call", "Outcome"], rows)


def start(bench):
    def quickest(*command):
        return min((bench.program(command) for _ in range(2)), key=lambda each: each.seconds)

    def first_verify(name):
        empty, command = bench.new_folder(), bench.command_line(bench.usual_job(name, "usual"))
        figure = bench.program(command, NUMBA_CACHE_DIR=str(empty))
        # All of Evenhand's compiled code is cached, so a compilation leaves files.
        return figure._replace(note=f"{len(list(empty.rglob('*.nbc')))} functions compiled")

    def rows():
        theirs = attempt(quickest, sys.executable, "-c", "import sklearn")
        yield ["`import sklearn`", theirs, None]
        ours = attempt(quickest, EVENHAND, "--help")
        share = ratio(ours.seconds, theirs.seconds)
        yield ["`evenhand --help`", ours, share and f"{share} of that (aim: under a third)"]
        for name in bench.chosen(["verify-tree", "verify-booster"]):
            figure = attempt(first_verify, name)
            yield [f"{name}, with numba's cache empty", figure, figure.seconds and figure.note]

    measure.print_table("Start-up", ["Command", "Time and peak", "Note"], rows())


def cores(bench):
    def row(name, source, size, settings):
        job = cache(partial(bench.job, name, source, size, **settings))
        one, two = (attempt(bench.call, name, job, n_jobs=count) for count in (1, 2))
        warm = attempt(bench.call, name, job, 2 * bench.options.cap, again=True, n_jobs=2)
        gains = [ratio(one.seconds, each.seconds) for each in (two, warm)]
        tested = f" and {settings['test_rows']:,} to test" if "test_rows" in settings else ""
        return [
            name,
            f"{source}, {size:,} rows{tested}",
            one.seconds and duration(one.seconds),
            *gains,
        ]

    columns = ["Feature", "Input", "`n_jobs=1`", "Speed-up in a first call", "In a later one"]
    title = "Two cores (aim: 1.6). A first call starts the workers"
    measure.print_table(
        title, columns, (row(*case) for case in SPLIT_WORK if bench.chosen(case[:1]))
    )


def millions(bench):
    path, count = bench.folder / "decisions.csv", bench.options.millions
    write = cache(partial(inputs.write_decisions, path, count))

    def measured(verb, protected):
        bench.time_left()
        write()
        options = jobs.flags(decision="loan", favorable="approved", protected=protected)
        return bench.program([EVENHAND, verb, path, *options], cap=4 * bench.options.cap)

    cases = {"verify": ("sex", "region"), "scan": ("sex", "region", "age")}
    rows = ([verb, ", ".join(by), attempt(measured, verb, by)] for verb, by in cases.items())
    title = f"{count} million decisions in a CSV file of seven columns (aim: under 4 GB for ten)"
    measure.print_table(title, ["Command", "Protected", "Time and peak"], rows)


PARTS = {p.__name__: p for p in (warm, calls, commands, start, millions, cores, shapes)}


def main():
    parser = measure.parser(__doc__)
    for name, choices in {"parts": PARTS, "features": FEATURES, "sizes": SIZES}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    parser.add_argument("--cap", type=float, default=15, help="seconds for each process")
    parser.add_argument("--peer-cap", type=float, default=3, help="seconds for each peer")
    parser.add_argument("--minutes", type=float, default=9, help="leave out what is not done then")
    parser.add_argument("--millions", type=int, default=10, help="of decisions, in that part")
    parser.add_argument(
        "--cpu", action="store_true", help="on a busy machine: our CPU time, and no peers"
    )
    for name, meaning in PEERS.items():
        variable = name.upper().replace("-", "_")
        help_text = f"{meaning} (or set {variable})"
        parser.add_argument(f"--{name}", type=Path, default=os.getenv(variable), help=help_text)
    options = parser.parse_args()
    os.environ |= dict.fromkeys(THREADS, "1")
    # Calls are forked from a server that has done the imports, which would take half of the run.
    folders = [str(Path(__file__).parent), os.getenv("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    multiprocessing.set_forkserver_preload(["overview"])
    measure.print_machine()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for part in options.parts:
            began = time.perf_counter()
            PARTS[part](bench)
            print(f"{part} took {time.perf_counter() - began:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
