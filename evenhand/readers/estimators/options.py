"""The scikit-learn classes and options that the certifiers were checked against, up to 1.10.

A later release may add a step that reads the labels, or an option that changes what a step or a
learner does. No certificate may rest on either, so what is not listed here is refused.
"""

from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator

from evenhand.ir.errors import InputError

_UNSUPERVISED = {
    "Binarizer": "threshold copy",
    "DictionaryLearning": "n_components alpha max_iter tol fit_algorithm transform_algorithm "
    "transform_n_nonzero_coefs transform_alpha n_jobs code_init dict_init callback verbose "
    "split_sign random_state positive_code positive_dict transform_max_iter",
    "FactorAnalysis": "n_components tol copy max_iter noise_variance_init svd_method "
    "iterated_power rotation random_state",
    "FastICA": "n_components algorithm whiten fun fun_args max_iter tol w_init whiten_solver "
    "random_state",
    "FunctionTransformer": "func inverse_func validate accept_sparse check_inverse "
    "feature_names_out kw_args inv_kw_args",
    "IncrementalPCA": "n_components whiten copy batch_size",
    "IterativeImputer": "estimator missing_values sample_posterior max_iter tol "
    "n_nearest_features initial_strategy fill_value imputation_order skip_complete min_value "
    "max_value verbose random_state add_indicator keep_empty_features",
    "KBinsDiscretizer": "n_bins encode strategy quantile_method dtype subsample random_state",
    "KNNImputer": "missing_values n_neighbors weights metric copy add_indicator "
    "keep_empty_features",
    "KernelCenterer": "",
    "KernelPCA": "n_components kernel gamma degree coef0 kernel_params alpha "
    "fit_inverse_transform eigen_solver tol max_iter iterated_power remove_zero_eig random_state "
    "copy_X n_jobs",
    "LatentDirichletAllocation": "n_components doc_topic_prior topic_word_prior learning_method "
    "learning_decay learning_offset max_iter batch_size evaluate_every total_samples perp_tol "
    "mean_change_tol max_doc_update_iter n_jobs verbose random_state",
    "MaxAbsScaler": "copy clip",
    "MinMaxScaler": "feature_range copy clip",
    "MiniBatchDictionaryLearning": "n_components alpha max_iter fit_algorithm n_jobs batch_size "
    "shuffle dict_init transform_algorithm transform_n_nonzero_coefs transform_alpha verbose "
    "split_sign random_state positive_code positive_dict transform_max_iter callback tol "
    "max_no_improvement",
    "MiniBatchNMF": "n_components init batch_size beta_loss tol max_no_improvement max_iter "
    "alpha_W alpha_H l1_ratio forget_factor fresh_restarts fresh_restarts_max_iter "
    "transform_max_iter random_state verbose",
    "MiniBatchSparsePCA": "n_components alpha ridge_alpha max_iter callback batch_size verbose "
    "shuffle n_jobs method random_state tol max_no_improvement",
    "MissingIndicator": "missing_values features sparse error_on_new",
    "NMF": "n_components init solver beta_loss tol max_iter random_state alpha_W alpha_H l1_ratio "
    "verbose shuffle",
    "Normalizer": "norm copy",
    "OneHotEncoder": "categories drop sparse_output dtype handle_unknown min_frequency "
    "max_categories feature_name_combiner",
    "OrdinalEncoder": "categories dtype handle_unknown unknown_value encoded_missing_value "
    "min_frequency max_categories",
    "PCA": "n_components copy whiten svd_solver tol iterated_power n_oversamples "
    "power_iteration_normalizer random_state",
    "PolynomialFeatures": "degree interaction_only include_bias order",
    "PowerTransformer": "method standardize copy",
    "QuantileTransformer": "n_quantiles output_distribution ignore_implicit_zeros subsample "
    "random_state copy",
    "RobustScaler": "with_centering with_scaling quantile_range copy unit_variance",
    "SimpleImputer": "missing_values strategy fill_value copy add_indicator keep_empty_features",
    "SparseCoder": "dictionary transform_algorithm transform_n_nonzero_coefs transform_alpha "
    "split_sign n_jobs positive_code transform_max_iter",
    "SparsePCA": "n_components alpha ridge_alpha max_iter tol method n_jobs U_init V_init verbose "
    "random_state",
    "SplineTransformer": "n_knots degree knots extrapolation include_bias order handle_missing "
    "sparse_output",
    "StandardScaler": "copy with_mean with_std",
    "TruncatedSVD": "n_components algorithm n_iter n_oversamples power_iteration_normalizer "
    "random_state tol",
    "VarianceThreshold": "threshold",
}
_OPTIONS = _UNSUPERVISED | {
    "ColumnTransformer": "transformers remainder sparse_threshold n_jobs transformer_weights "
    "verbose verbose_feature_names_out force_int_remainder_cols",
    "FeatureUnion": "transformer_list n_jobs transformer_weights verbose verbose_feature_names_out",
    "FrozenEstimator": "estimator",
    "GridSearchCV": "estimator param_grid scoring n_jobs refit cv verbose pre_dispatch "
    "error_score return_train_score",
    "KNeighborsClassifier": "n_neighbors weights algorithm leaf_size p metric metric_params n_jobs",
    "Pipeline": "steps transform_input memory verbose",
}


def is_unsupervised(kind: type) -> bool:
    """Whether it is one of scikit-learn's transformers that are known never to read the labels."""
    return _name(kind) in _UNSUPERVISED


def require_known_options(learner: Any) -> None:
    """Of the listed classes anywhere inside it, each unlisted option must be at its default."""
    if not isinstance(learner, BaseEstimator):
        return
    for part in (learner, *learner.get_params().values()):
        for kind in type(part).__mro__:
            if (known := _OPTIONS.get(_name(kind))) is not None:
                _require_defaults(part, kind, known.split())


def _require_defaults(part: Any, kind: type, known: list[str]) -> None:
    for name, option in signature(kind).parameters.items():
        if name in known or option.default is option.empty:
            continue
        value = getattr(part, name, option.default)
        if type(value) is not type(option.default) or value != option.default:
            raise InputError(
                f"{kind.__name__}'s option {name}={value!r} is not modelled. Leave it at "
                f"{option.default!r}."
            )


def _name(kind: type) -> str:
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""
