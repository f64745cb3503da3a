import weakref

import joblib
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.learners import training
from tests.learners.stand_ins import Recorder, flags

TRAIN, TEST = flags(200), flags(40, seed=1)
X, Y = TRAIN.drop(columns="y"), TRAIN.y


def certified(model, **options):
    return eh.certify(model, TRAIN, TEST, label="y", bias="poison(1)", **options).result


def votes(model):
    return model.fit(X, Y).votes(X).tolist()


def smoothed(models=64, **settings):
    base = DecisionTreeClassifier(max_features=2)
    return eh.BagFlip(base, models, bag_size=10, keep=0.9, smooth_input=True, **settings)


@pytest.fixture
def fits(monkeypatch):
    """Counts the trees that are fitted, and interrupts at `stop_at`."""
    real = DecisionTreeClassifier.fit

    def fit(self, X, y):
        fit.count += 1
        if fit.count == fit.stop_at:
            raise KeyboardInterrupt
        return real(self, X, y)

    fit.count, fit.stop_at = 0, None
    monkeypatch.setattr(DecisionTreeClassifier, "fit", fit)
    return fit


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_result_does_not_depend_on_the_jobs(backend):
    alone = votes(smoothed()), certified(smoothed()), votes(eh.PartitionEnsemble(n_estimators=5))
    assert len({row.radius for row in alone[1].rows}) > 3
    with joblib.parallel_config(backend):
        assert votes(smoothed(n_jobs=2)) == alone[0]
        assert certified(smoothed(), n_jobs=2) == alone[1]
        assert votes(eh.PartitionEnsemble(n_estimators=5, n_jobs=2)) == alone[2]


@pytest.mark.parametrize("run", [votes, certified])
def test_resumes_after_an_interruption(run, fits, tmp_path):
    expected = run(smoothed())
    fits.count, fits.stop_at = 0, 42
    with pytest.raises(KeyboardInterrupt):
        run(smoothed(checkpoint=tmp_path))
    fits.count, fits.stop_at = 0, None
    assert run(smoothed(checkpoint=tmp_path)) == expected
    assert fits.count == 64 - 40

    damaged = next(tmp_path.glob("v1-*/0-2"))
    damaged.write_bytes(damaged.read_bytes()[:150])
    fits.count = 0
    assert run(smoothed(checkpoint=tmp_path)) == expected
    assert fits.count == 2


def test_a_checkpoint_serves_only_its_own_job(fits, tmp_path, monkeypatch):
    def trained(train=TRAIN, test=TEST, **settings):
        fits.count = 0
        model = smoothed(4, checkpoint=tmp_path).set_params(**settings)
        eh.certify(model, train, test, label="y", bias="poison(1)")
        return fits.count

    assert [trained(), trained()] == [4, 0]
    assert trained(train=TRAIN.assign(x0=1 - TRAIN.x0)) == trained(train=TRAIN.assign(y=1 - Y)) == 4
    assert trained(test=TEST[::-1]) == 4
    for change in [{"keep": 0.7}, {"bag_size": 30}, {"estimator__max_depth": 1}, {"bins": [0.5]}]:
        assert trained(**change) == 4
    assert trained(random_state=1) == trained(smooth_input=False) == 4
    monkeypatch.setattr(training, "FORMAT_VERSION", 2)
    assert trained() == 4


def test_a_checkpoint_that_cannot_work_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(eh.InputError, match="checkpoint cannot be"):
        votes(smoothed(checkpoint=tmp_path / "file"))
    nameless = make_pipeline(FunctionTransformer(lambda rows: rows), Recorder())
    with pytest.raises(eh.InputError, match="pickled"):
        votes(eh.BagFlip(nameless, checkpoint=tmp_path))


def test_certify_drops_each_model_after_its_vote():
    alive, most = weakref.WeakSet(), []

    class Counted(Recorder):
        def fit(self, X, y):
            alive.add(self)
            most.append(len(alive))
            return super().fit(X, y)

    certified(eh.BagFlip(Counted(), 200))
    assert (len(most), max(most)) == (200, 2)


def test_progress_counts_every_model(monkeypatch):
    steps = []
    monkeypatch.setattr("rich.progress.Progress.advance", lambda _, task, n: steps.append(n))
    smoothed(70).fit(X, Y)
    assert (sum(steps), len(steps)) == (70, 24)


def test_ctrl_c_in_an_enclosing_call_leaves_a_fit_whole(monkeypatch):
    monkeypatch.setattr("evenhand.support.clock.interrupted", lambda: True)
    assert len(smoothed(9).fit(X, Y).members_) == 9
