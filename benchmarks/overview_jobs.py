"""Each feature of benchmarks/overview.py as a call, as a command, and as its peers' job."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import overview_inputs as inputs
import overview_peers as peers
import skops.io
from overview_call import audit_to_html, with_proof
from overview_inputs import LABEL, Source
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation

TRAINING_ROWS = 10_000
LINEAR = {"logistic": LogisticRegression, "ridge": RidgeClassifier}


class Job(NamedTuple):
    call: partial
    command: list | None
    """Its arguments. Tables and models among them are to be saved first."""
    peers: tuple = ()


@dataclass(frozen=True)
class Case:
    source: Source
    size: int
    folder: Path

    def rows(self):
        return self.source.draw(self.size, 0)

    def split(self, test_rows):
        return self.rows(), self.source.draw(test_rows, 2).drop(columns=LABEL)

    def fitted(self, classifier, seed=1):
        table = self.source.draw(TRAINING_ROWS, seed)
        labels = table.pop(LABEL)
        return prepared(classifier, table).fit(table, labels)

    def tree(self, seed=1):
        depth = self.source.depth
        return self.fitted(DecisionTreeClassifier(max_depth=depth, random_state=0), seed)

    def linear(self):
        return self.fitted(LogisticRegression(max_iter=500))

    def written(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name


def prepared(classifier, table):
    is_plain = table.select_dtypes(exclude="number").empty and not table.isna().any(axis=None)
    if is_plain and not isinstance(classifier, LogisticRegression):
        return classifier
    return with_preparation(classifier, table).set_params(prepare__categories__max_categories=None)


def saved(argument, stem):
    """A command's argument, with a file in place of a table or a model."""
    if hasattr(argument, "to_csv"):
        argument.to_csv(path := stem.with_suffix(".csv"), index=False)
    elif hasattr(argument, "SerializeToString"):
        (path := stem.with_suffix(".onnx")).write_bytes(argument.SerializeToString())
    elif hasattr(argument, "get_cat_feature_indices"):
        joblib.dump(argument, path := stem.with_suffix(".joblib"))
    elif hasattr(argument, "save_model"):
        argument.save_model(path := stem.with_suffix(".json"))
    elif hasattr(argument, "predict"):
        skops.io.dump(argument, path := stem.with_suffix(".skops"))
    elif hasattr(argument, "save"):
        argument.save(path := stem.with_suffix(".json"))
    else:
        return argument
    return path


def flags(**options):
    def text(value):
        return ",".join(map(str, value)) if isinstance(value, tuple) else value

    return [f"--{name.replace('_', '-')}={text(value)}" for name, value in options.items()]


def booster():
    return XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1)


def verify(case, model, **further):
    table, options = case.rows(), {"protected": case.source.protected, "favorable": 1} | further
    subject = "--decision" if isinstance(model, str) else "--model"
    return Job(
        partial(eh.verify, model, table, **options),
        ["verify", table, subject, model, *flags(**options)],
        () if further else (partial(peers.fairlearn, model, table, case.source.protected),),
    )


def shifted(shift):
    return lambda case: verify(case, case.fitted(booster()), shift=shift)


def cutoffs(case):
    return verify(case, "x0", favorable="high", threshold="all", max_difference=0.2)


def exported(case):
    from skl2onnx import to_onnx

    rows = case.source.draw(TRAINING_ROWS, 1)
    labels, matrix = rows.pop(LABEL), rows.to_numpy(np.float32)
    graph = to_onnx(LogisticRegression(max_iter=500).fit(matrix, labels), matrix[:1])
    return verify(case, graph, features=tuple(rows))


def catboost(case):
    from catboost import CatBoostClassifier

    rows, quiet = case.source.draw(TRAINING_ROWS, 1), {"verbose": 0, "allow_writing_files": False}
    model = CatBoostClassifier(100, depth=4, cat_features=["sex", "race"], thread_count=1, **quiet)
    job = verify(case, model.fit(rows.drop(columns=LABEL), rows[LABEL]))
    job.command.append("--allow-pickle")
    return job


def of_model(verb, command, model, table, **options):
    call = partial(verb, model, table, favorable=1, **options)
    return Job(call, [command, table, "--model", model, *flags(favorable=1, **options)])


def properties(case):
    model, options = case.fitted(booster()), {"increasing": ("lsat",), "always": "lsat > 45"}
    return of_model(eh.verify_property, "property", model, case.rows(), **options)


def encode(case):
    model, path = case.fitted(booster()), case.folder / "model.cnf"
    return of_model(eh.encode, "encode", model, case.rows(), save=path)


def proof(case):
    """`verify`, then the search for a proof, and its check."""
    job, path = verify(case, case.tree()), case.folder / "proof.json"
    return Job(partial(with_proof, job.call, path), [*job.command, "--proof", path])


def repair(case):
    table = case.rows()
    options = {"label": LABEL, "protected": ("sex",), "favorable": 1, "min_ratio": 0.9}
    learner = with_preparation(HistGradientBoostingClassifier(), table.drop(columns=[LABEL, "sex"]))
    command = ["repair", table, *flags(fit="boosting", **options)]
    return Job(partial(eh.repair, learner, table, **options), command)


def tree_of_leaves(case):
    table = inputs.declared_people().sample(TRAINING_ROWS, random_state=0)[list(inputs.MEANS)]
    noise = np.random.default_rng(0).normal(0, inputs.SPREAD, len(table))
    tree = DecisionTreeClassifier(max_leaf_nodes=case.size, random_state=0)
    tree.fit(table, (table @ [1, 0.8, -0.5, 0.6] + noise > 95).astype(int))
    path = case.written("tree.fr", inputs.program_text(tree.tree_))
    names = ("SPPL", "VeriFair", "FairSquare")
    return tree, path, tuple(partial(peers.program_verifier, name, path) for name in names)


def declared(case):
    (tree, _, others), people = tree_of_leaves(case), inputs.declared_people()
    options = {"protected": ("sex",), "favorable": 1, "min_ratio": peers.MIN_RATIO}
    command = ["verify", "--model", tree, "--population", people, *flags(**options)]
    return Job(partial(eh.verify, tree, population=people, **options), command, others)


def program(case):
    (_, path, others), options = tree_of_leaves(case), {"min_ratio": peers.MIN_RATIO}
    command = ["verify", path, *flags(**options)]
    return Job(partial(eh.verify_program, path, **options), command, others)


def individual(case):
    """The verdict alone, on whole numbers: what the peer can be asked."""

    def whole(table):
        decimals = table.select_dtypes("float")
        return table.assign(**(decimals * 100).round().astype(int))

    train, table = whole(case.source.draw(TRAINING_ROWS, 1)), whole(case.rows()).drop(columns=LABEL)
    model = booster().fit(train[table.columns], train[LABEL])
    return Job(
        partial(eh.verify_individual, model, table, protected=["sex"], shares=False),
        ["individual", table, "--model", model, "--protected=sex", "--no-shares"],
        (partial(peers.veritas, model, table),),
    )


def individual_shares(case, linear=False):
    model = case.linear() if linear else case.tree()
    table, options = case.rows(), {"protected": case.source.protected}
    command = ["individual", table, "--model", model, *flags(**options)]
    return Job(partial(eh.verify_individual, model, table, **options), command)


def scan(case, **options):
    """The peers try single bins of each column. A scan also tries every range of bins."""
    protected, rows = case.source.scanned, case.rows()
    table = rows[list(protected)].assign(hit=rows[LABEL] == 1)
    if label := options.get("label"):
        table[label] = table["hit"] ^ (np.random.default_rng(0).random(len(table)) < 0.3)
    call = partial(eh.scan, "hit", table, protected, **options)
    command = ["scan", table, *flags(decision="hit", protected=protected, **options)]
    return Job(call, command, (partial(peers.subgroup_finders, call, table),))


def certify(kind, learner, tables, settings, others=(), **options):
    options = {"label": LABEL, **options}
    command = ["certify", kind, *tables, *flags(**settings, **options)]
    return Job(partial(eh.certify, learner, *tables, **options), command, others)


def certify_tree(case, share=0.001, test_rows=100):
    tables, depth, flips = (
        case.split(test_rows),
        case.source.certified_depth,
        ceil(share * case.size),
    )
    tree = prepared(DecisionTreeClassifier(max_depth=depth), tables[1])
    antidote = partial(peers.antidote, case.folder, *tables, depth, flips)
    return certify("tree", tree, tables, {"depth": depth}, (antidote,), bias=f"flip({flips})")


def certify_knn(case, test_rows=100):
    tables, ks, flips = case.split(test_rows), (15, 25, 35), 2
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": ks}, cv=KFold(10))
    settings = {"neighbors": ks, "folds": 10, "scaler": "none"}
    fairknn = partial(peers.fairknn, case.folder, *tables, ks, flips)
    job = certify("knn", search, tables, settings, (fairknn,), bias=f"flip({flips})", vary=("sex",))
    job.command.append("--no-stratified")
    return job


def certify_linear(case, kind="logistic", test_rows=100, **options):
    tables, last = case.split(test_rows), LINEAR[kind]()
    learner = make_pipeline(StandardScaler(), last)
    return certify("linear", learner, tables, {"kind": kind}, bias="flip(0.1%)", **options)


def certify_fairness(case):
    options = {"protected": ("sex",), "favorable": 1, "min_ratio": 0.8}
    job = certify_linear(case, "ridge", **options)
    return Job(partial(job.call, confidence=None), [*job.command, "--census"])


def certify_bagflip(case, models=500):
    learner = eh.BagFlip(DecisionTreeClassifier(max_depth=6, random_state=0), models, bins=[0])
    settings = {"models": models, "bins": 0}
    return certify("bagflip", learner, case.split(1000), settings, bias="poison(0.1%)")


def radius(case):
    top = np.linspace(0.5, 0.99, case.size)
    call = partial(eh.poisoning_radius, top, 1 - top, **peers.RADIUS_SETTING)
    return Job(call, None, (partial(peers.bagflip_tool, top),))


def compare(case):
    models, table = (case.tree(1), case.tree(2)), case.rows()
    options = {"protected": case.source.protected, "favorable": 1}
    command = ["compare", table, *models, *flags(**options)]
    return Job(partial(eh.compare, *models, table, **options), command)


def solve(case):
    path = case.written("formula.sdimacs", inputs.formula_text(case.size))
    return Job(partial(eh.solve, path), ["solve", path], (partial(peers.sharpssat, path),))


def audit(case):
    """Three checks of `verify` and a scan, and the web page."""
    shared = {
        "format_version": 1,
        "data": saved(case.rows(), case.folder / "rows").name,
        "model": saved(case.tree(), case.folder / "model").name,
        "label": LABEL,
        "favorable": 1,
        "protected": list(case.source.protected),
    }
    lines = [f"{key} = {value!r}" for key, value in shared.items()]
    lines += ["[[check]]", "run = 'verify'", "[[check]]", "run = 'scan'"]
    path = case.written("audit.toml", "\n".join([*lines, f"protected = {[*case.source.scanned]}"]))
    page = case.folder / "audit.html"
    return Job(partial(audit_to_html, path, page), ["audit", path, "--html", page])


def read_table(case):
    path = saved(case.rows(), case.folder / "rows")
    others = tuple(partial(peers.pandas_reader, path, engine) for engine in ("pyarrow", "c"))
    return Job(partial(eh.read_table, path), None, others)


class Feature(NamedTuple):
    build: Callable[[Case], Job]
    source: str | None
    usual: int
    unit: str = "rows"


FEATURES = {
    "verify-decisions": Feature(lambda case: verify(case, LABEL), "Law School", 20_000),
    "verify-tree": Feature(lambda case: verify(case, case.tree()), "Law School", 20_000),
    "verify-linear": Feature(lambda case: verify(case, case.linear()), "Titanic", 20_000),
    "verify-booster": Feature(
        lambda case: verify(case, case.fitted(booster())), "Law School", 20_000
    ),
    "verify-onnx": Feature(exported, "Law School", 20_000),
    "verify-catboost": Feature(catboost, "Law School", 20_000),
    "verify-strata": Feature(
        lambda case: verify(case, LABEL, within=("fam_inc", "cluster")), "Law School", 20_000
    ),
    "verify-cutoffs": Feature(cutoffs, "Generated", 20_000),
    "shift-move": Feature(shifted("move(x0, -0.2, 0.2) + move(x1, 0, 0.2)"), "Generated", 20_000),
    "shift-drift": Feature(shifted("drift(x0, -0.5, 0.5)"), "Generated", 20_000),
    "shift-reweight": Feature(shifted("reweight(1.5, cluster)"), "Law School", 20_000),
    "proof": Feature(proof, "Law School", 20_000),
    "property": Feature(properties, "Law School", 20_000),
    "encode": Feature(encode, "Law School", 20_000),
    "repair": Feature(repair, "Generated", 20_000),
    "verify-declared": Feature(declared, None, 60, "leaves"),
    "verify-program": Feature(program, None, 60, "leaves"),
    "individual": Feature(individual, "Law School", 20_000),
    "individual-shares": Feature(individual_shares, "Titanic", 20_000),
    "scan": Feature(scan, "Communities", 20_000),
    "certify-tree": Feature(certify_tree, "Law School", 5000, "training rows"),
    "certify-knn": Feature(certify_knn, "Law School", 2000, "training rows"),
    "certify-ridge": Feature(
        partial(certify_linear, kind="ridge"), "Generated", 5000, "training rows"
    ),
    "certify-logistic": Feature(certify_linear, "Generated", 5000, "training rows"),
    "certify-fairness": Feature(certify_fairness, "Generated", 5000, "training rows"),
    "certify-bagflip": Feature(certify_bagflip, "Generated", 20_000, "training rows"),
    "poisoning-radius": Feature(radius, None, 500, "probabilities"),
    "compare": Feature(compare, "Law School", 20_000),
    "solve": Feature(solve, None, 200, "variables"),
    "audit": Feature(audit, "Titanic", 20_000),
    "read-table": Feature(read_table, "Titanic", 100_000),
}
