"""Run by test_workers.py in a process group of its own, to which it sends Ctrl-C."""

import json
import os
import signal
import time
from unittest.mock import patch

from rich.progress import Progress
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.support.clock import NEVER, interruptible
from evenhand.support.workers import spread
from tests.learners.stand_ins import flags

TRAIN, TEST = flags(400, columns=12), flags(1200, columns=12, seed=1)
CASES = {
    "tree": (DecisionTreeClassifier(max_depth=4), TEST[:12], "flip(4)"),
    "knn": (KNeighborsClassifier(25), TEST, "flip(1)"),
    "bagflip": (eh.BagFlip(n_estimators=3200), TEST[:12], "poison(1)"),
}


def press():
    assert os.getpgrp() == os.getpid(), "The signal must reach this script and its workers alone."
    os.killpg(os.getpid(), signal.SIGINT)


def wait_for_the_deadline(item):
    while not NEVER.passed:
        time.sleep(0.01)
    return item


def while_workers_start():
    def items():
        yield from (0, 1)
        press()
        yield 2

    with interruptible():
        return list(spread(wait_for_the_deadline, items(), 2))


def after_the_first_batch(learner, test, bias, n_jobs):
    presses = [press]
    with patch.object(Progress, "advance", lambda *_: presses and presses.pop()()):
        report = eh.certify(learner, TRAIN, test, label="y", bias=bias, require=1, n_jobs=n_jobs)
    return report.to_dict() | {"text": str(report)}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    found = {"start": while_workers_start()}
    for name, case in CASES.items():
        found |= {f"{name} {jobs}": after_the_first_batch(*case, jobs) for jobs in (1, 2)}
    found["afterwards"] = list(spread(lambda _: NEVER.passed, range(4), 2))
    print(json.dumps(found))
