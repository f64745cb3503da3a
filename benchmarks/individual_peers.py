"""Ask dtai-veritas for twins with different decisions. Runs in its own environment.

Veritas maximizes one function of a sum of trees, so the question is put in two ways:

- margin: is min(score of one twin, -score of the other) ever above 0?
- difference: list inputs by falling difference of the two scores, until one pair has opposite
  signs or the difference is no longer positive.
"""

import json
import sys
import time
from pathlib import Path

import veritas
import xgboost

PENALTY = -1e6
STOP = veritas.StopReason


def copy_tree(tree, into, features, value_of):
    pending = [(tree.root(), into.root())]
    while pending:
        node, new = pending.pop()
        if tree.is_leaf(node):
            for output, value in enumerate(value_of(tree.get_leaf_value(node, 0))):
                into.set_leaf_value(new, output, value)
        else:
            split = tree.get_split(node)
            into.split(new, features.get(split.feat_id, split.feat_id), split.split_value)
            pending += [(tree.left(node), into.left(new)), (tree.right(node), into.right(new))]


def add_tolerance(sums, column, twin, reach, low, high):
    """A tree that rules out whole numbers that are further apart than `reach`."""
    tree = sums.add_tree()
    pending = [(tree.root(), low, high)]
    while pending:
        node, least, most = pending.pop()
        if least < most:
            middle = (least + most + 1) // 2
            tree.split(node, column, middle)
            pending += [(tree.left(node), least, middle - 1), (tree.right(node), middle, most)]
            continue
        tree.split(node, twin, least - reach)
        tree.split(rest := tree.right(node), twin, least + reach + 1)
        for too_far in (tree.left(node), tree.right(rest)):
            tree.set_leaf_value(too_far, 0, PENALTY)


def build(model, job, way):
    """The trees of both twins, the box to search, and the second twin's features."""
    ranges, base = job["ranges"], model.get_base_score(0)
    varying = [job["protected"], *(column for column, _ in job["tolerance"])]
    second = {column: len(ranges) + at for at, column in enumerate(varying)}
    if way == "margin":
        sums = veritas.AddTree(3, veritas.AddTreeType.REGR)
        sums.set_base_score(1, -base)
        sums.set_base_score(2, base)
        sides = [({}, lambda value: (0, -value, 0)), (second, lambda value: (0, 0, value))]
    else:
        sums = veritas.AddTree(1, veritas.AddTreeType.REGR)
        sides = [({}, lambda value: (value,)), (second, lambda value: (-value,))]
    for column, reach in job["tolerance"]:
        add_tolerance(sums, column, second[column], reach, *ranges[column])

    def may_part(tree):
        nodes = filter(tree.is_internal, range(tree.num_nodes()))
        return any(tree.get_split(node).feat_id in second for node in nodes)

    # Veritas goes through the trees in order, so those in which twins may part come first.
    for tree in sorted((model[n] for n in range(len(model))), key=may_part, reverse=True):
        # In a difference the other trees cancel, but their leaves decide the signs.
        cancels = way == "difference" and not may_part(tree)
        for features, value_of in [({}, lambda value: (0,))] if cancels else sides:
            copy_tree(tree, sums.add_tree(), features, value_of)
    box = [veritas.Interval(low, high + 0.5) for low, high in ranges]
    return sums, list(enumerate([*box, *(box[column] for column in varying)])), second


def is_split(model, job, solution, second):
    box, ranges = solution.box(), job["ranges"]

    def value(feature, column):
        return max(ranges[column][0], box[feature].lo if feature in box else ranges[column][0])

    pair = [[value(side.get(c, c), c) for c in range(len(ranges))] for side in ({}, second)]
    first, other = model.eval(pair)[:, 0]
    return (first > 0) != (other > 0)


def decide(booster, job, way):
    end = time.perf_counter() + job["seconds"]
    model = veritas.get_addtree(booster, silent=True)
    sums, box, second = build(model, job, way)
    kinds = veritas.HeuristicType
    config = veritas.Config(
        kinds.MULTI_MAX_MAX_OUTPUT_DIFF if way == "margin" else kinds.MAX_OUTPUT
    )
    config.ignore_state_when_worse_than = 1e-9
    config.focal_eps = 0.01  # Any solution will do. With the default, it finds none in time.
    config.stop_when_optimal, config.max_memory = False, 2**30
    config.stop_when_num_new_solutions_exceeds = 1
    search, seen = config.get_search(sums, box), 0
    while time.perf_counter() < end:
        stop = search.step_for(0.05, 100)
        if (count := search.num_solutions()) > seen:
            # Solutions are kept in order of their value, so a new one may stand anywhere.
            latest = sorted(map(search.get_solution, range(count)), key=lambda each: each.time)
            if any(is_split(model, job, each, second) for each in latest[seen:]):
                return "refuted"
            seen = count
        if stop == STOP.NO_MORE_OPEN:
            return "certified"
        if stop == STOP.OUT_OF_MEMORY:
            break
    return "unknown"


def main():
    job, results = json.loads(Path(sys.argv[1]).read_text()), {}
    booster = xgboost.Booster(model_file=job["model"])
    for way in ("margin", "difference"):
        start = time.perf_counter()
        verdict = decide(booster, job, way)
        results[way] = {"verdict": verdict, "seconds": time.perf_counter() - start}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
