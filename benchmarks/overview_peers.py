"""The peers of benchmarks/overview.py, by way of the other benchmarks' adapters.

Each takes its job, the command's options and a cap in seconds. It gives a `Time` that leaves out
imports, or None if the peer was not given.
"""

import signal
import time
from importlib.util import find_spec
from types import SimpleNamespace
from typing import NamedTuple

import groups
import individuals
import neighbors
import numpy as np
import pandas as pd
import poisoning
import programs
import ssat
import subgroups
import trees
from measure import timed
from overview_inputs import LABEL

import evenhand as eh

MIN_RATIO = programs.MIN_RATIO
RADIUS_SETTING = poisoning.SETTING


class Time(NamedTuple):
    peer: str
    seconds: float
    qualifier: str = ""
    """"over " if it was stopped, or "~" if that is scaled up from the part that it finished."""


def fastest(peers, options):
    """A peer is stopped once it is slower than another."""
    best = None
    for peer in peers:
        found = peer(options, min(options.peer_cap, best.seconds) if best else options.peer_cap)
        if found and (best is None or (found.seconds < best.seconds and not found.qualifier)):
            best = found
    return best


class OverCapError(BaseException):
    """Not an Exception, which a peer might catch."""


def capped(peer, work, cap):
    def stop(*_):
        raise OverCapError

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, cap)
    times, start = [], time.perf_counter()
    try:
        while len(times) < 5 and time.perf_counter() - start < cap / 5:
            times.append(timed(work)[1])
        signal.setitimer(signal.ITIMER_REAL, 0)
    except OverCapError:
        pass
    return Time(peer, min(times)) if times else Time(peer, cap, "over ")


def fairlearn(model, table, protected, _, cap):
    if not find_spec("fairlearn"):
        return None
    import fairlearn.metrics  # noqa: F401 (so that its import is not timed)

    def work():
        is_column = isinstance(model, str)
        decisions = table[model] if is_column else model.predict(table.drop(columns=LABEL))
        groups.run_fairlearn(decisions == 1, table[list(protected)])

    return capped("fairlearn's bootstrap", work, cap)


def program_verifier(name, path, options, cap):
    python, checkout = {
        "SPPL": (options.sppl_python, "."),
        "VeriFair": (options.fairsquare_python, options.verifair),
        "FairSquare": (options.fairsquare_python, options.fairsquare),
    }[name]
    if not (python and checkout):
        return None
    with programs.peer(name.lower(), python, checkout) as ask:
        answer = ask(path, cap)
    return Time(name, answer[0]) if answer else Time(name, cap, "over ")


def veritas(model, table, options, cap):
    if not options.veritas_python:
        return None
    given = SimpleNamespace(peer_python=options.veritas_python, peer_seconds=cap / 2)
    verdict, seconds, _ = individuals.run_peer(given, model, table, {})
    return Time("Veritas", seconds, "over " * (verdict == "unknown"))


def subgroup_finders(scan, table, options, _):
    if not options.sliceline_python:
        return None
    runs = subgroups.run_peers(SimpleNamespace(peer_python=options.sliceline_python), table, scan())
    times = map(Time, ("sliceline", "pysubgroup"), (run["seconds"] for run in runs))
    return min(times, key=lambda each: each.seconds)


def antidote(folder, train, test, depth, flips, options, cap):
    """Its reader of ARFF files crashes, so a table of 12 inputs stands in for one that it knows."""
    if not options.antidote:
        return None
    for suffix, table in {"data": train, "test": test.assign(**{LABEL: 0})}.items():
        path = folder / f"drug_consumption33.{suffix}"
        table[[*test, LABEL]].to_csv(path, index=False, header=False)
    job = (["-data", folder, trees.PEER_NAMES["drug"]], depth, 0, flips, 0, len(test), cap)
    seconds, is_scaled = trees.peer_seconds(options.antidote, *job)
    return Time("Antidote-P", seconds, "~" * is_scaled)


def fairknn(folder, train, test, ks, flips, options, cap):
    if not options.fairknn:
        return None
    import z3  # noqa: F401 (so that its import is not timed)

    with (path := folder / "arrays.npy").open("wb") as file:
        for array in (train[test.columns], train[LABEL], test, np.arange(len(test)) % 2):
            np.save(file, np.asarray(array))
    settings = {"k_candidates": list(ks), "n": flips, "protected": ["sex"], "epsilon": []}
    settings["class_weights_in_cv_error"] = {0: 1, 1: 1}
    dataset = SimpleNamespace(settings=settings, train=train[test.columns])
    return capped("FairKNN", lambda: neighbors.run_fairknn(options.fairknn, dataset, path), cap)


def bagflip_tool(top, options, cap):
    """With one feature, its quickest setting."""
    if not options.bagflip:
        return None
    # It remembers answers by the count of votes, so each probability gets its own.
    votes = poisoning.VOTES + 1 - len(top) + np.arange(len(top))
    radii, seconds = poisoning.peer_table(options.bagflip.resolve(), 1, votes, top, cap)
    return Time("BagFlip's tool", seconds, "over " * (len(radii) < len(top)))


def sharpssat(path, options, cap):
    if not options.sharpssat:
        return None
    ours = eh.solve(path).probability

    def work():
        if not ssat.agrees(ours, theirs := ssat.run_sharpssat(options.sharpssat, path), 1e-3):
            raise RuntimeError(f"We say {ours}, and SharpSSAT says {theirs}.")

    return capped("SharpSSAT", work, cap)


def pandas_reader(path, engine, _, cap):
    return capped(f"pandas, {engine} engine", lambda: pd.read_csv(path, engine=engine), cap)
