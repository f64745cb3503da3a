"""Saved models. A skops file loads against a fixed list of types; a pickle only when allowed."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import joblib
from sklearn.exceptions import InconsistentVersionWarning

from evenhand.ir.errors import InputError, first_line, listing

# What ordinary scikit-learn models hold beyond the estimators, which skops trusts itself.
# None of these runs code that the file supplies.
_TRUSTED_BY_MODULE = {
    "builtins": "bool float int object str",
    "numpy": "dtype mean number",
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline",
    "sklearn._loss.link": "Interval LogitLink MultinomialLogit",
    "sklearn._loss.loss": "HalfBinomialLoss HalfMultinomialLoss",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration",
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
}
TRUSTED = frozenset(
    f"{module}.{name}" for module, names in _TRUSTED_BY_MODULE.items() for name in names.split()
)


def load_model(path: str | Path, *, allow_pickle: bool = False) -> Any:
    """Load a model saved with `skops.io.dump`.

    With `allow_pickle`, also one saved with pickle or joblib. Loading such a file runs whatever
    code its author put in it.
    """
    try:
        with Path(path).expanduser().open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("error", InconsistentVersionWarning)
            is_skops = zipfile.is_zipfile(file)
            file.seek(0)
            if not (is_skops or allow_pickle):
                raise InputError(
                    "it is not a skops file. A pickle or joblib file can run any code, so it "
                    "loads only with --allow-pickle"
                )
            model = _load_skops(file.read()) if is_skops else joblib.load(file)
    except InputError as error:
        cause = str(error)
    except OSError as error:
        cause = error.strerror or first_line(error)
    except InconsistentVersionWarning as warning:
        cause = (
            f"it was saved with scikit-learn {warning.original_sklearn_version}, and might decide "
            f"otherwise under {warning.current_sklearn_version}. Install the version that saved it"
        )
    except Exception as error:  # A damaged file can fail in any way.
        cause = first_line(error)
    else:
        if hasattr(model, "predict"):
            return model
        cause = f"it holds a {type(model).__name__}, which has no predict method"
    raise InputError(f"Cannot load the model {path}: {cause.rstrip('.')}.")


def _load_skops(data: bytes) -> Any:
    import skops.io  # It imports all of scikit-learn, which is slow.

    held = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in held if name not in TRUSTED]:
        raise InputError(
            f"it holds {listing(unknown)}, which could run code and is not on the allow-list. "
            "If you trust the file, load it in Python and pass the model itself"
        )
    return skops.io.loads(data, trusted=held)
