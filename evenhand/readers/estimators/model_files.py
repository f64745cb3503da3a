"""Saved models: skops files, boosters' own files, and pickles.

A skops file loads against a fixed list of types, and a pickle only when allowed.
"""

import io
import json
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from evenhand.readers.estimators.booster_files import load_booster
from evenhand.readers.estimators.boosters import NativeClassifier, as_classifier, loaded
from evenhand.readers.estimators.tree_indices import require_sound_lightgbm, require_sound_trees
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models.onnx_models import OnnxModel
from evenhand.readers.releases import OLDEST, release_of, spelled
from evenhand.support.errors import InputError, first_line, listing
from evenhand.support.files import expanded, once

_EXTRAS = {
    **{name: name for name in ("catboost", "fairlearn", "interpret", "lightgbm", "onnx")},
    **{name: name for name in ("optbinning", "statsmodels", "xgboost")},
    "imblearn": "imbalanced-learn",
    "onnxruntime": "onnx",
}
# A ModelProto opens with its IR version, and then a producer's name, a domain or the graph.
_ONNX = re.compile(rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a]")
# In a pickle and in a skops file alike, these are the first digits after the attribute's name.
_SKLEARN_VERSION = re.compile(rb"_sklearn_version\D{1,2000}(\d+\.\d+(?:(?:\.|\.?[a-z]{2,4})\d+)*)")
_MOST_UNPACKED = 2**24

# What ordinary models hold beyond scikit-learn's estimators, which skops trusts itself.
# None of these runs code that the file supplies.
_TRUSTED_BY_MODULE = {
    "builtins": "bool float int object str",
    "collections": "OrderedDict defaultdict",
    "functools": "partial",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMRegressor",
    "numpy": "dtype mean number",
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline",
    "sklearn._loss.link": "HalfLogitLink IdentityLink Interval LogitLink LogLink MultinomialLogit",
    "sklearn._loss.loss": "ExponentialLoss HalfBinomialLoss HalfMultinomialLoss "
    "AbsoluteError HalfGammaLoss HalfPoissonLoss HalfSquaredError HalfTweedieLoss HuberLoss "
    "PinballLoss",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": "ConstantKernel Matern Product RBF Sum WhiteKernel",
    "sklearn.metrics._classification": "accuracy_score balanced_accuracy_score brier_score_loss "
    "f1_score fbeta_score jaccard_score log_loss matthews_corrcoef precision_score recall_score",
    "sklearn.metrics._dist_metrics": "ChebyshevDistance64 EuclideanDistance64 ManhattanDistance64 "
    "MinkowskiDistance64",
    "sklearn.metrics._ranking": "average_precision_score roc_auc_score",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": "_SubsampleMetaSplitter",
    "sklearn.model_selection._split": "GroupKFold KFold LeaveOneOut PredefinedSplit RepeatedKFold "
    "RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold "
    "StratifiedShuffleSplit TimeSeriesSplit",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "sklearn.utils.validation": "check_array",
    "xgboost.callback": "EarlyStopping",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBRegressor XGBRFClassifier XGBRFRegressor",
}
TRUSTED = frozenset(
    f"{module}.{name}" for module, names in _TRUSTED_BY_MODULE.items() for name in names.split()
)


@once
def load_model(
    path: str | Path, *, allow_pickle: bool = False, classes: Sequence[Any] | None = None
) -> Any:
    """Load a model saved by `skops.io.dump`, as ONNX, or by XGBoost's or LightGBM's `save_model`.

    A booster's own file and a network in ONNX number their classes from 0, and `classes` names
    them in that order.

    With `allow_pickle`, also a model saved with pickle or joblib. Loading such a file runs
    whatever code its author put in it.
    """
    try:
        data = expanded(path).read_bytes()
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.simplefilter("error", InconsistentVersionWarning)
            require_sound_trees(held := _load(data, allow_pickle))
            model = as_classifier(held)
        if classes is not None:
            _name_classes(model, classes)
    except InputError as error:
        cause = str(error)
    except ModuleNotFoundError as error:
        cause = first_line(error)
        if extra := _EXTRAS.get((error.name or "").partition(".")[0]):
            cause = f"it needs the extra {extra}: pip install 'evenhand[{extra}]'"
    except OSError as error:
        cause = error.strerror or first_line(error)
    except InconsistentVersionWarning as warning:
        cause = _other_version(warning.original_sklearn_version)
    except Exception as error:  # A damaged file can fail in any way.
        cause = first_line(error)
    else:
        if hasattr(model, "predict"):
            return _quiet(model)
        cause = f"it holds a {type(model).__name__}, which has no predict method"
    raise InputError(f"Cannot load the model {path}: {cause.rstrip('.')}.")


def _load(data: bytes, allow_pickle: bool) -> Any:
    if (booster := load_booster(data)) is not None:
        return booster
    if _ONNX.match(data):
        return OnnxModel(data)
    if data.startswith(b"CBM1"):
        raise InputError(
            "CatBoost's own file cannot be checked for damage. Load it in Python and pass the model"
        )
    if zipfile.is_zipfile(io.BytesIO(data)):
        return _load_skops(data)
    if not allow_pickle:
        raise InputError(
            "it is not a skops, ONNX, XGBoost or LightGBM file. A pickle or joblib file can run "
            "any code, so it loads only with --allow-pickle"
        )
    _require_own_version(data)
    with suppress(zlib.error):  # As joblib compresses by default, or with gzip.
        _require_own_version(zlib.decompressobj(wbits=47).decompress(data, _MOST_UNPACKED))
    return joblib.load(io.BytesIO(data))


def _require_own_version(saved: bytes) -> None:
    """Another release's file often fails to load before scikit-learn can notice its version."""
    found = _SKLEARN_VERSION.search(saved)
    if found and not sklearn.__version__.startswith(version := found[1].decode()):
        raise InputError(_other_version(version))


def _other_version(version: str) -> str:
    cause = (
        f"it was saved with scikit-learn {version}, and might decide otherwise under "
        f"{sklearn.__version__}"
    )
    if release_of(version) < OLDEST:
        return (
            f"{cause}. Evenhand needs {spelled(OLDEST)} or later, so in the environment that saved "
            "the model, export it to ONNX with skl2onnx, or write its decisions to a column"
        )
    return (
        f"{cause}. Install Evenhand in the environment that saved the model, or export the model "
        f"to ONNX there. Or, if this Python can run it: pip install 'scikit-learn=={version}'"
    )


def _name_classes(model: Any, classes: Sequence[Any]) -> None:
    is_numbered = isinstance(model, OnnxModel) and model.numbers_its_classes
    if not (is_numbered or isinstance(model, NativeClassifier)):
        raise InputError("classes is for a booster's own file, and this model has its own")
    names, count = pd.Series(classes), len(model.classes_)
    if len(names) != count or names.nunique() != count:
        raise InputError(f"classes must name its {count} classes once each, not {listing(names)}")
    model.classes_ = names.to_numpy()


def _quiet(model: Any) -> Any:
    """LightGBM comments on its parameters at each `predict`, on the output that holds reports."""
    if isinstance(final := parts_of(model).estimator, loaded("lightgbm", "LGBMModel")):
        final.set_params(verbosity=-1)  # type: ignore[attr-defined]
    return model


def _load_skops(data: bytes) -> Any:
    import skops.io  # It imports all of scikit-learn, which is slow.

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(name.endswith(("/data.pkl", ".weights.h5")) for name in archive.namelist()):
            raise InputError("it is PyTorch's or Keras's own file. Export the network to ONNX")
        _require_own_version(archive.read("schema.json"))
    held = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in held if name not in TRUSTED]:
        raise InputError(
            f"it holds {listing(unknown)}, which could run code and is not on the allow-list. "
            "If you trust the file, load it in Python and pass the model itself"
        )
    if "lightgbm.basic.Booster" in held:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            json.loads(archive.read("schema.json"), object_hook=_check_lightgbm_text)
    return skops.io.loads(data, trusted=held)


def _check_lightgbm_text(node: dict[str, Any]) -> None:
    """skops keeps a LightGBM Booster's text as it keeps any string: as JSON, in a node."""
    if node.get("__loader__") == "JsonNode":
        text = json.loads(node["content"])
        if isinstance(text, str) and "Tree=" in text:
            require_sound_lightgbm(text)
