"""What each step of a Pipeline does: one row for each class, checked up to `releases.NEWEST`.

A subclass may do anything, and a later release may add a step or an option. So steps are known
by their exact class and their listed options, and no proof rests on any other.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd


class Learns(Enum):
    """What fitting takes from the training table."""

    NOTHING = auto()
    FILL = auto()
    SCALE = auto()
    """A center and a spread for each column."""
    CATEGORIES = auto()
    """One feature for each value that a column holds."""
    CODES = auto()
    """One number for each value that a column holds, in their order."""
    ROWS = auto()
    """Anything but the labels."""
    LABELS = auto()


class Values(Enum):
    """What becomes of a number."""

    KEPT = auto()
    FILLED = auto()
    """It is kept, and gaps are filled or flagged."""
    MONOTONE = auto()
    BINNED = auto()
    CODED = auto()
    """It is taken for a category."""
    ANY = auto()


@dataclass(frozen=True)
class Traits:
    options: str | None
    """Those that may leave their defaults. None if no option can affect the other traits."""
    learns: Learns = Learns.LABELS
    outputs: Callable[[Any, int], Iterable[int]] | None = None
    """From the fitted step and its number of inputs: the input behind each output. None if every
    output may depend on all inputs."""
    values: Values = Values.ANY
    flags: Callable[[Any], Iterable[int]] = lambda step: ()
    """The inputs whose gaps are flagged, in further outputs."""
    defined_from: float | None = None
    """For a monotone step that makes gaps: it does so below this number."""
    row_by_row: bool = True
    """Whether it treats a row alike, whatever rows come with it."""


def _each(step: Any, width: int) -> Iterable[int]:
    return range(width)


def _bins(step: Any, width: int) -> Iterable[int]:
    return np.repeat(range(width), 1 if step.encode == "ordinal" else step.n_bins_)


def _splines(step: Any, width: int) -> Iterable[int]:
    return np.repeat(range(width), step.n_features_out_ // width)


def _targets(step: Any, width: int) -> Iterable[int]:
    return np.repeat(range(width), len(step.encodings_) // width)


def _one_hot(step: Any, width: int) -> Iterable[int]:
    widths = [len(categories) for categories in step.categories_]
    for position, pooled in enumerate(getattr(step, "infrequent_categories_", ())):
        widths[position] -= 0 if pooled is None else len(pooled) - 1
    for position, dropped in enumerate(() if step.drop_idx_ is None else step.drop_idx_):
        widths[position] -= dropped is not None
    return np.repeat(range(width), widths)


def _filled(step: Any, width: int) -> Iterable[int]:
    return np.flatnonzero(step.keep_empty_features | ~pd.isna(step.statistics_))


def _indicated(step: Any) -> Iterable[int]:
    return list(step.indicator_.features_) if step.add_indicator else []


def _supported(step: Any, width: int) -> Iterable[int]:
    return np.flatnonzero(step.get_support())


_SELECTORS = (
    "GenericUnivariateSelect RFE RFECV SelectFdr SelectFpr SelectFromModel SelectFwe SelectKBest "
    "SelectPercentile SequentialFeatureSelector"
)
# These mix columns, and may solve for all the rows of a batch together.
_BATCHED = {
    "DictionaryLearning": "n_components alpha max_iter tol fit_algorithm transform_algorithm "
    "transform_n_nonzero_coefs transform_alpha n_jobs code_init dict_init "
    "callback verbose split_sign random_state positive_code positive_dict "
    "transform_max_iter",
    "FactorAnalysis": "n_components tol copy max_iter noise_variance_init svd_method "
    "iterated_power rotation random_state",
    "FastICA": "n_components algorithm whiten fun fun_args max_iter tol w_init whiten_solver "
    "random_state",
    "IncrementalPCA": "n_components whiten copy batch_size",
    "IterativeImputer": "estimator missing_values sample_posterior max_iter tol "
    "n_nearest_features initial_strategy fill_value imputation_order "
    "skip_complete min_value max_value verbose random_state add_indicator "
    "keep_empty_features",
    "KNNImputer": "missing_values n_neighbors weights metric copy add_indicator "
    "keep_empty_features",
    "KernelPCA": "n_components kernel gamma degree coef0 kernel_params alpha "
    "fit_inverse_transform eigen_solver tol max_iter iterated_power "
    "remove_zero_eig random_state copy_X n_jobs",
    "LatentDirichletAllocation": "n_components doc_topic_prior topic_word_prior learning_method "
    "learning_decay learning_offset max_iter batch_size "
    "evaluate_every total_samples perp_tol mean_change_tol "
    "max_doc_update_iter n_jobs verbose random_state",
    "MiniBatchDictionaryLearning": "n_components alpha max_iter fit_algorithm n_jobs batch_size "
    "shuffle dict_init transform_algorithm "
    "transform_n_nonzero_coefs transform_alpha verbose "
    "split_sign random_state positive_code positive_dict "
    "transform_max_iter callback tol max_no_improvement",
    "MiniBatchNMF": "n_components init batch_size beta_loss tol max_no_improvement max_iter "
    "alpha_W alpha_H l1_ratio forget_factor fresh_restarts "
    "fresh_restarts_max_iter transform_max_iter random_state verbose",
    "MiniBatchSparsePCA": "n_components alpha ridge_alpha max_iter callback batch_size verbose "
    "shuffle n_jobs method random_state tol max_no_improvement",
    "NMF": "n_components init solver beta_loss tol max_iter random_state alpha_W alpha_H "
    "l1_ratio verbose shuffle",
    "SparseCoder": "dictionary transform_algorithm transform_n_nonzero_coefs transform_alpha "
    "split_sign n_jobs positive_code transform_max_iter",
    "SparsePCA": "n_components alpha ridge_alpha max_iter tol method n_jobs U_init V_init "
    "verbose random_state",
}
STEPS = {
    "Binarizer": Traits("threshold copy", Learns.NOTHING, _each, Values.MONOTONE),
    "FunctionTransformer": Traits(
        "func inverse_func validate accept_sparse check_inverse feature_names_out kw_args "
        "inv_kw_args",
        Learns.NOTHING,
        _each,
    ),
    "MaxAbsScaler": Traits("copy clip", Learns.SCALE, _each, Values.MONOTONE),
    "MinMaxScaler": Traits("feature_range copy clip", Learns.SCALE, _each, Values.MONOTONE),
    "RobustScaler": Traits(
        "with_centering with_scaling quantile_range copy unit_variance",
        Learns.SCALE,
        _each,
        Values.MONOTONE,
    ),
    "StandardScaler": Traits("copy with_mean with_std", Learns.SCALE, _each, Values.MONOTONE),
    "PowerTransformer": Traits("method standardize copy", Learns.ROWS, _each, Values.MONOTONE),
    "QuantileTransformer": Traits(
        "n_quantiles output_distribution ignore_implicit_zeros subsample random_state copy",
        Learns.ROWS,
        _each,
        Values.MONOTONE,
    ),
    "KBinsDiscretizer": Traits(
        "n_bins encode strategy quantile_method dtype subsample random_state",
        Learns.ROWS,
        _bins,
        Values.BINNED,
    ),
    "SplineTransformer": Traits(
        "n_knots degree knots extrapolation include_bias order handle_missing sparse_output",
        Learns.ROWS,
        _splines,
    ),
    "OneHotEncoder": Traits(
        "categories drop sparse_output dtype handle_unknown min_frequency max_categories "
        "feature_name_combiner",
        Learns.CATEGORIES,
        _one_hot,
        Values.CODED,
    ),
    "OrdinalEncoder": Traits(
        "categories dtype handle_unknown unknown_value encoded_missing_value min_frequency "
        "max_categories",
        Learns.CODES,
        _each,
        Values.CODED,
    ),
    "TargetEncoder": Traits(
        "categories target_type smooth cv shuffle random_state",
        Learns.LABELS,
        _targets,
        Values.CODED,
    ),
    "SimpleImputer": Traits(
        "missing_values strategy fill_value copy add_indicator keep_empty_features",
        Learns.FILL,
        _filled,
        Values.FILLED,
        _indicated,
    ),
    "MissingIndicator": Traits(
        "missing_values features sparse error_on_new",
        Learns.ROWS,
        lambda *_: (),
        Values.FILLED,
        lambda step: step.features_,
    ),
    "VarianceThreshold": Traits("threshold", Learns.ROWS, _supported, Values.KEPT),
    "Normalizer": Traits("norm copy", Learns.NOTHING),
    "PolynomialFeatures": Traits("degree interaction_only include_bias order", Learns.NOTHING),
    "PCA": Traits(
        "n_components copy whiten svd_solver tol iterated_power n_oversamples "
        "power_iteration_normalizer random_state",
        Learns.ROWS,
    ),
    "TruncatedSVD": Traits(
        "n_components algorithm n_iter n_oversamples power_iteration_normalizer random_state tol",
        Learns.ROWS,
    ),
    "KernelCenterer": Traits("", Learns.ROWS),
    **{name: Traits(None, Learns.LABELS, _supported, Values.KEPT) for name in _SELECTORS.split()},
    **{name: Traits(known, Learns.ROWS, row_by_row=False) for name, known in _BATCHED.items()},
}
# The functions that keep the order of numbers, each with the number below which it gives a gap.
INCREASING: dict[Any, float | None] = {
    **dict.fromkeys([np.arcsinh, np.cbrt, np.tanh]),
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt], 0),
    np.log1p: -1,
}
WEIGHT = Traits(None, Learns.NOTHING, _each, Values.MONOTONE)
"""What `transformer_weights` does to a branch."""
UNLISTED = Traits(None, row_by_row=False)
"""The worst that a step may do."""

_OPTIONS = {name: traits.options for name, traits in STEPS.items()} | {
    "ColumnTransformer": "transformers remainder sparse_threshold n_jobs transformer_weights "
    "verbose verbose_feature_names_out force_int_remainder_cols",
    "FeatureUnion": "transformer_list n_jobs transformer_weights verbose verbose_feature_names_out",
    "FrozenEstimator": "estimator",
    "GaussianRandomProjection": "n_components eps compute_inverse_components random_state",
    "SparseRandomProjection": "n_components density eps dense_output compute_inverse_components "
    "random_state",
    "GridSearchCV": "estimator param_grid scoring n_jobs refit cv verbose pre_dispatch "
    "error_score return_train_score",
    "KNeighborsClassifier": "n_neighbors weights algorithm leaf_size p metric metric_params n_jobs",
    "Pipeline": "steps transform_input memory verbose",
}


def traits_of(step: Any) -> Traits:
    """The step's row, narrowed by its options. `UNLISTED` if it has none."""
    traits = UNLISTED if unlisted_option(step) else STEPS.get(_name(step), UNLISTED)
    if traits is STEPS["FunctionTransformer"]:
        return _of_function(traits, step)
    if traits.values is Values.FILLED and not pd.isna(step.missing_values):
        return replace(traits, values=Values.ANY)
    return traits


def unlisted_option(part: Any) -> str | None:
    """A sentence on an option of a listed class that is neither listed nor at its default."""
    if (known := _OPTIONS.get(_name(part))) is None:
        return None
    for name, option in signature(type(part)).parameters.items():
        if name in known.split() or option.default is option.empty:
            continue
        value = getattr(part, name, option.default)
        if type(value) is not type(option.default) or value != option.default:
            return (
                f"{_name(part)}'s option {name}={value!r} is not modelled. Leave it at "
                f"{option.default!r}."
            )
    return None


def _of_function(traits: Traits, step: Any) -> Traits:
    function = step.func
    if function is None:
        return replace(traits, values=Values.KEPT)
    if not isinstance(function, np.ufunc) or function.signature or step.kw_args:
        return replace(traits, outputs=None, row_by_row=False)
    if function in INCREASING:
        return replace(traits, values=Values.MONOTONE, defined_from=INCREASING[function])
    return traits


def _name(part: Any) -> str:
    return type(part).__name__ if type(part).__module__.startswith("sklearn.") else ""


def listed_name(part: Any) -> str:
    """The name of a class of scikit-learn's own whose options are all known. Otherwise empty."""
    return "" if unlisted_option(part) else _name(part)
