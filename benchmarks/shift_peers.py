"""Ask dtai-veritas, row by row, whose decision can change in a box. Runs in its own environment."""

import json
import sys
import time
from pathlib import Path

import lightgbm
import numpy as np
import veritas
import xgboost

GOES_ON = (veritas.StopReason.NONE, veritas.StopReason.OUT_OF_TIME)


def can_change(trees, low, high, is_favored):
    kinds = veritas.HeuristicType
    config = veritas.Config(kinds.MIN_OUTPUT if is_favored else kinds.MAX_OUTPUT)
    config.ignore_state_when_worse_than, config.stop_when_optimal = 0.0, False
    config.stop_when_num_solutions_exceeds = 1
    box = [veritas.Interval(*ends) for ends in zip(low, high, strict=True)]
    search = config.get_search(trees, list(enumerate(box)))
    while search.steps(100) in GOES_ON and not search.num_solutions():
        pass
    return search.num_solutions() > 0


def main():
    job = json.loads(Path(sys.argv[1]).read_text())
    library = xgboost if job["kind"] == "XGBoost" else lightgbm
    trees = veritas.get_addtree(library.Booster(model_file=job["model"]), silent=True)
    # Its intervals leave out their upper end, and XGBoost compares float32 values.
    precision = np.float32 if library is xgboost else np.float64
    low, high = np.array(job["low"], precision), np.array(job["high"], precision)
    rows = zip(low.tolist(), np.nextafter(high, np.inf).tolist(), job["favored"], strict=True)
    start = time.perf_counter()
    changes = [can_change(trees, *row) for row in rows]
    print(json.dumps({"changes": changes, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
