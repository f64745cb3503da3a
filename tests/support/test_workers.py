"""Ctrl-C as a terminal sends it, to workers too, and the same results on a Dask cluster."""

import json
import os
import subprocess
import sys
import threading
import time

import joblib
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from tests.learners.stand_ins import flags

TRAIN, TEST = flags(200), flags(24, seed=1)


@pytest.fixture(scope="module")
def interrupted(pytestconfig):
    if not hasattr(os, "killpg"):
        pytest.skip("There are no process groups here.")
    run = subprocess.run(
        [sys.executable, "-m", "tests.support.interrupted_runs"],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        start_new_session=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr
    assert "Traceback" not in run.stderr
    return json.loads(run.stdout)


def test_ctrl_c_keeps_the_results_so_far(interrupted):
    assert interrupted.pop("start") == [0, 1, 2]
    assert interrupted.pop("afterwards") == [False] * 4
    assert len(interrupted) == 6
    for case, report in interrupted.items():
        assert report["details"]["interrupted"], case
        assert report["verdict"] != "certified", case
        assert "The run was interrupted" in report["text"], case
        assert any("interrupted" in row.get("reason", "") for row in report["rows"]), case
        if case.startswith("bagflip"):
            assert 32 <= report["details"]["models_voted"] < 3200, case
        else:
            assert 0 < report["unknown"] < 1, case


@pytest.fixture
def cluster(monkeypatch):
    """Two Dask workers that listen on the loopback address alone."""
    distributed = pytest.importorskip("distributed")
    # Dask would otherwise find its own address by asking for a route to an outside one.
    monkeypatch.setattr("distributed.utils._get_ip", lambda *_, **__: "127.0.0.1")
    with (
        # A worker that has just closed would otherwise be waited for for 30 s.
        pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "8s"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster),
    ):
        nodes = [cluster.scheduler, *cluster.workers.values()]
        assert {(node.ip, node.http_server.address) for node in nodes} == {("127.0.0.1",) * 2}
        yield cluster


def certified(learner, bias, **options):
    return lambda: eh.certify(learner, TRAIN, TEST, label="y", bias=bias, **options)


def fitted_tree():
    return DecisionTreeClassifier(max_depth=3, random_state=0).fit(TEST.drop(columns="y"), TEST.y)


SEARCH = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [5, 9]}, cv=KFold(3))
CALLS = {
    "tree": certified(DecisionTreeClassifier(max_depth=1), "flip(3)"),
    "knn": certified(SEARCH, "flip(1)"),
    "linear": certified(
        LogisticRegression(), "flip(3)", protected=["x0"], favorable=1, min_ratio=0.1
    ),
    "partitions": certified(eh.PartitionEnsemble(n_estimators=7), "flip(2)"),
    "verify": lambda: eh.verify(fitted_tree(), TRAIN, protected=["x0"], favorable=1),
    "shift": lambda: eh.verify(
        fitted_tree(), TRAIN, protected=["x0"], favorable=1, shift="move(x1, 0, 1)"
    ),
    "repair": lambda: eh.repair(
        LogisticRegression(), flags(600), label="y", protected=["x0"], favorable=1
    ),
    "scan": lambda: eh.scan(fitted_tree(), TRAIN, protected=["x0", "x1", "x2"], favorable=1),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_dask_cluster_gives_the_same_report(name, cluster, monkeypatch):
    # So small a linear model would otherwise be one batch.
    monkeypatch.setattr("evenhand.verifiers.linear.relaxation._CELLS_AT_ONCE", 4000)
    expected = CALLS[name]().to_dict()
    with joblib.parallel_config("dask"):
        assert CALLS[name]().to_dict() == expected
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0


def test_an_ensemble_outlives_a_dask_worker(cluster):
    # Large enough that joblib would scatter the tables if they were arguments of the tasks.
    test, base = flags(2000, seed=2), DecisionTreeClassifier(max_features=2)
    ensemble = eh.BagFlip(base, 96, bag_size=10, keep=0.9, smooth_input=True)

    def report():
        return eh.certify(ensemble, TRAIN, test, label="y", bias="poison(1)").to_dict()

    def votes():
        few = eh.BagFlip(base, 8, bag_size=10).fit(TRAIN.drop(columns="y"), TRAIN.y)
        return few.votes(TEST.drop(columns="y")).tolist()

    def stop_midway():
        give_up = time.monotonic() + 60
        while doomed.state.executed_count < 3 and time.monotonic() < give_up:
            time.sleep(0.002)
        done_at_the_stop.append(survivor.state.executed_count)
        cluster.sync(doomed.close)

    expected = report(), votes()
    (doomed, survivor), done_at_the_stop = cluster.workers.values(), []
    stopper = threading.Thread(target=stop_midway)
    with joblib.parallel_config("dask"):
        stopper.start()
        assert report() == expected[0]
        stopper.join()
        assert len(cluster.scheduler.workers) == 1
        assert survivor.state.executed_count > done_at_the_stop[0]
        assert votes() == expected[1]
