"""Runs in the peers' own environment: PEER TABLE.csv prints the time and the best score as JSON.

The table holds binned protected columns and the decision `hit`. Each peer looks for high rates
and then for low ones, and the best of its top subgroups by Evenhand's score counts.
"""

import json
import math
import sys
from functools import partial

import pandas as pd
from measure import timed

MOST_RULES = 4
TOP = 10


def sliceline(columns, hits, least_rows):
    from sliceline.slicefinder import Slicefinder

    # With alpha at 1 it ranks by the rate alone, as the score nearly does.
    finder = Slicefinder(alpha=1, k=TOP, max_l=MOST_RULES, min_sup=least_rows, verbose=False)
    finder.fit(columns, hits.astype(float))
    return list(finder.transform(columns).T.astype(bool)) if finder.top_slices_.size else []


def pysubgroup(columns, hits, least_rows, rules=None):
    """With a number of `rules`, each column is one rule, which holds where it is true."""
    import pysubgroup as ps

    values = {name: [True] if rules else columns[name].unique() for name in columns}
    table = columns.assign(hit=hits)
    task = ps.SubgroupDiscoveryTask(
        table,
        ps.BinaryTarget("hit", True),
        [ps.EqualitySelector(name, value) for name in columns for value in values[name]],
        ps.LiftQF(),
        result_set_size=TOP,
        depth=rules or MOST_RULES,
        constraints=[ps.MinSupportConstraint(least_rows)],
    )
    return [subgroup.covers(table) for _, subgroup in ps.DFS().execute(task).to_descriptions()]


def main(peer, path, rules=None):
    columns = pd.read_csv(path)
    hits, least_rows = columns.pop("hit").to_numpy(), math.ceil(0.05 * len(columns))
    search = {"sliceline": sliceline, "pysubgroup": pysubgroup}[peer]
    search = partial(search, rules=int(rules)) if rules else search
    subgroups, seconds = timed(
        lambda: search(columns, hits, least_rows) + search(columns, ~hits, least_rows),
        repeats=1 if rules else 3,
    )
    scores = [abs(hits[rows].mean() - hits[~rows].mean()) for rows in subgroups if not rows.all()]
    print(json.dumps({"seconds": seconds, "score": max(scores, default=0)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
