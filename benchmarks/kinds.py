"""Kinds of model, at their defaults, on Adult: time, memory and proved widths."""

import pickle
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measure import in_fresh_process, parser, print_machine, print_table, timed
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

import evenhand as eh
from evenhand.verifiers.groups.results import View

NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
TEXTS = ["workclass", "marital_status", "occupation", "relationship", "race", "sex"]
TEXTS += ["education", "native_country"]


def halves(data):
    table = pd.read_csv(data / "tables" / "adult.csv").sample(frac=1, random_state=0)
    table = table.rename(columns=lambda name: name.replace("-", "_")).reset_index(drop=True)
    labels, half = (table["income_per_year"] == ">50K").astype(int), len(table) // 2
    table = table[NUMBERS + TEXTS].astype(dict.fromkeys(TEXTS, object))
    return table[:half], labels[:half], table[half:]


def preparation(*steps):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (make_pipeline(*steps) if steps else StandardScaler(), NUMBERS), (encoder, TEXTS)
    )


def pipeline(estimator, rows, labels):
    return make_pipeline(preparation(), estimator).fit(rows, labels)


def with_ratio(frame):
    return frame.assign(hours_for_age=frame["hours_per_week"] / frame["age"])


def mixing(steps, estimator, rows, labels):
    return make_pipeline(preparation(*steps), estimator).fit(rows, labels)


def rules(rows, labels):
    return eh.Rules("hours_per_week / age < 1.2 and education_num > 12", then=1, otherwise=0)


def exported(estimator, rows, labels):
    from skl2onnx import to_onnx

    rows = rows.astype(dict.fromkeys(NUMBERS, np.float32))
    return to_onnx(pipeline(estimator, rows, labels), rows[:1])


def catboost(rows, labels, **options):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(verbose=False, allow_writing_files=False, **options)
    return model.fit(rows, labels, cat_features=TEXTS)


def explainable(rows, labels):
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier().fit(rows, labels)


def scorecard(rows, labels):
    from optbinning import BinningProcess, Scorecard

    process = BinningProcess(list(rows), categorical_variables=TEXTS)
    return Scorecard(process, linear_model.LogisticRegression()).fit(rows, labels)


def glm(rows, labels):
    """Without the countries, since a formula fails on one that it never saw."""
    import statsmodels.api as sm

    formula = f"y ~ {' + '.join(NUMBERS + TEXTS[1:6])}"
    return sm.GLM.from_formula(formula, rows.assign(y=labels), family=sm.families.Binomial()).fit()


def smote(rows, labels):
    from imblearn import over_sampling, pipeline

    steps = preparation(), over_sampling.SMOTE(), linear_model.LogisticRegression()
    return pipeline.make_pipeline(*steps).fit(rows, labels)


def threshold_optimizer(rows, labels):
    from fairlearn.postprocessing import ThresholdOptimizer

    model = ThresholdOptimizer(
        estimator=make_pipeline(preparation(), linear_model.LogisticRegression())
    )
    return model.fit(rows, labels, sensitive_features=rows["sex"])


def exponentiated_gradient(rows, labels):
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    inner = make_pipeline(preparation(), linear_model.LogisticRegression())
    weight = "logisticregression__sample_weight"
    model = ExponentiatedGradient(inner, DemographicParity(), sample_weight_name=weight)
    return model.fit(rows, labels, sensitive_features=rows["sex"])


LOGISTIC = linear_model.LogisticRegression
BOOSTING = partial(ensemble.GradientBoostingClassifier, random_state=0)
RATIO = [FunctionTransformer(with_ratio), StandardScaler()]
CLIP = [FunctionTransformer(np.clip, kw_args={"a_min": 0, "a_max": 5000}), StandardScaler()]
KINDS = {
    "onnx-logistic": partial(exported, linear_model.LogisticRegression()),
    "onnx-boosting": partial(exported, ensemble.GradientBoostingClassifier(random_state=0)),
    "onnx-network": partial(exported, MLPClassifier(random_state=0)),
    "onnx-forest": partial(exported, ensemble.RandomForestClassifier(random_state=0)),
    "catboost": catboost,
    "catboost-single-columns": partial(catboost, max_ctr_complexity=1),
    "explainable-boosting": explainable,
    "scorecard": scorecard,
    "glm": glm,
    "linear-regressor": partial(pipeline, linear_model.Ridge()),
    "boosted-regressor": partial(pipeline, ensemble.HistGradientBoostingRegressor(random_state=0)),
    "smote": smote,
    "threshold-optimizer": threshold_optimizer,
    "exponentiated-gradient": exponentiated_gradient,
    "pca": partial(pipeline, make_pipeline(PCA(), LOGISTIC())),
    "clip": partial(mixing, CLIP, LOGISTIC()),
    "ratio-rules": rules,
    "ratio-logistic": partial(mixing, RATIO, LOGISTIC()),
    "ratio-boosting": partial(mixing, RATIO, BOOSTING()),
    "polynomial": partial(mixing, [StandardScaler(), PolynomialFeatures()], LOGISTIC()),
    "sigmoid-logistic": partial(pipeline, CalibratedClassifierCV(LOGISTIC())),
    "isotonic-logistic": partial(pipeline, CalibratedClassifierCV(LOGISTIC(), method="isotonic")),
    "sigmoid-boosting": partial(pipeline, CalibratedClassifierCV(BOOSTING())),
}
SLOW_TO_FIT = ["onnx-network", "onnx-forest", "catboost", "catboost-single-columns"]
SLOW_TO_FIT += ["explainable-boosting", "exponentiated-gradient", "ratio-boosting"]
SLOW_TO_FIT += ["polynomial", "isotonic-logistic", "sigmoid-boosting"]


def run(data, kind, path):
    model, test = pickle.loads(path.read_bytes()), halves(data)[2]
    options = {"threshold": 0.5, "favorable": "high"} if "regressor" in kind else {"favorable": 1}
    report, seconds = timed(lambda: eh.verify(model, test, protected="sex", **options))
    proved = [each.rate.figure[View.VERIFIED] for each in report.result.groups]
    widths = all(proved) and ", ".join(f"{float(each.width):.4f}" for each in proved)
    return report.verdict, f"{seconds:.1f}", widths or report.circumstances.why_not_compiled


def measured(data, kind, folder):
    if not (path := folder / f"{kind}.pickle").exists():
        with warnings.catch_warnings(action="ignore"):
            path.write_bytes(pickle.dumps(KINDS[kind](*halves(data)[:2])))
    (verdict, seconds, widths), peak = in_fresh_process(run, data, kind, path)
    return kind, verdict, seconds, f"{peak / 1024:.2f}", widths


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--kinds", nargs="+", choices=KINDS)
    arguments.add_argument("--all", action="store_true", help="also those that are slow to fit")
    arguments.add_argument("--models", type=Path, help="a folder that keeps the fitted models")
    given = arguments.parse_args()
    kinds = given.kinds or [kind for kind in KINDS if given.all or kind not in SLOW_TO_FIT]
    print_machine()
    with TemporaryDirectory() as scratch:
        rows = (measured(given.data, kind, given.models or Path(scratch)) for kind in kinds)
        columns = ["Model", "Verdict", "Seconds", "GB", "Proved widths: women, men"]
        print_table("Adult by sex, fitted on the other half", columns, rows)


if __name__ == "__main__":
    main()
