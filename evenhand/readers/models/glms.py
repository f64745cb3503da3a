"""statsmodels' fitted regressions and generalized linear models, with or without a formula."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from evenhand.ir.models import Model
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.features import Features
from evenhand.readers.models import linear
from evenhand.readers.models.cuts import DOUBLE, Cut, Lead, Link, Question, logistic, rising
from evenhand.readers.models.formulas import DesignTerm, read_terms
from evenhand.readers.preprocessing.pipelines import NotCompilable

_LINK_OF_MODEL = {
    **dict.fromkeys(("OLS", "WLS", "GLS", "QuantReg", "RLM"), "identity"),
    **dict.fromkeys(("Poisson", "NegativeBinomial"), "log"),
    "Logit": "logit",
    "Probit": "probit",
}
_INVERSE_LINKS: dict[str, Link] = {
    "identity": lambda score: (score, score),
    "log": rising(np.exp),
    "logit": logistic(DOUBLE),
    "probit": rising(ndtr, floor=1),
    "cloglog": rising(lambda score: 1 - np.exp(-np.exp(score)), floor=1),
    "loglog": rising(lambda score: np.exp(-np.exp(-score)), floor=1),
    "cauchy": rising(lambda score: 0.5 + np.arctan(score) / np.pi, floor=1),
}


class StatsmodelsFit(Adapter):
    """It adds the constant itself. A model of a binary outcome has the classes 0 and 1."""

    def __init__(self, results: Any) -> None:
        self.results, model = results, results.model
        self.name = type(model).__name__
        is_binary = self.name in ("Logit", "Probit") or _class_name(model, "family") == "Binomial"
        # Of an outcome in two columns, it predicts the first, whatever that is called.
        self.gives_one_probability = is_binary and isinstance(model.endog_names, str)
        if self.gives_one_probability:
            self.classes_ = np.arange(2)
        inputs = list(dict.fromkeys(name for term in self.terms for name in term.columns))
        self.inputs, self.n_features_in_ = inputs, len(inputs)
        if self._design is not None or inputs != [f"x{at + 1}" for at in range(len(inputs))]:
            self.feature_names_in_ = inputs

    @staticmethod
    def takes(results: Any) -> bool:
        return _link_name(getattr(results, "model", None)) is not None

    @property
    def _design(self) -> Any:
        data = self.results.model.data
        return getattr(data, "model_spec", None) or getattr(data, "design_info", None)

    @cached_property
    def terms(self) -> list[DesignTerm]:
        model = self.results.model
        if self._design is not None:
            return read_terms(self._design, set(model.data.frame))
        names = model.exog_names[: len(model.exog_names) - getattr(model, "k_extra", 0)]
        is_added = [at == model.data.const_idx and _is_one(model, at) for at in range(len(names))]
        return [
            DesignTerm(name, range(at, at + 1), () if is_added[at] else (name,))
            for at, name in enumerate(names)
        ]

    def inputs_among(self, listed: Sequence[str]) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return [name for name in listed if name in self.inputs]
        if len(listed) != len(self.terms):
            return list(listed)
        return [name for name, term in zip(listed, self.terms, strict=True) if term.columns]

    def exog(self, rows: Any) -> Any:
        """The rows as its own `predict` takes them."""
        frame = pd.DataFrame(rows).set_axis(self.inputs, axis=1).reset_index(drop=True)
        if self._design is not None:
            return frame
        ones = np.ones(len(frame))
        own = [frame[term.columns[0]] if term.columns else ones for term in self.terms]
        return np.column_stack([np.asarray(cells, dtype=float) for cells in own])

    def predict_proba(self, rows: Any) -> Any:
        chances = np.asarray(self.results.predict(self.exog(rows)))
        return np.column_stack([1 - chances, chances])

    def predict(self, rows: Any) -> Any:
        scores = np.asarray(self.results.predict(self.exog(rows)))
        return scores if self.gives_scores else self.decided(scores > 0.5, np.isnan(scores))

    def is_row_by_row(self) -> bool:
        return not any(term.unknown for term in self.terms)

    def categories(self) -> dict[int, list[Any]]:
        coded = (term for term in self.terms if term.categories is not None and term.columns)
        return {self.inputs.index(term.columns[0]): term.categories or [] for term in coded}

    def edges(self, position: int) -> Floats:
        own = [term for term in self.terms if self.inputs[position] in term.columns]
        if len(own) > 1 or not own[0].is_monotone:
            raise NotCompilable(
                f"the column {self.inputs[position]!r} enters the formula as "
                f"{' + '.join(term.name for term in own)}, and may enter only as one monotone term"
            )
        # A logarithm or a root has an answer at both ends of the range, and so between them.
        return np.zeros(0)

    def origins(self) -> list[int]:
        for term in self.terms:
            if term.unknown:
                raise NotCompilable(
                    f"its formula uses {term.unknown}, which may do anything; make it a column"
                )
            if len(term.columns) > 1:
                raise NotCompilable(
                    f"the term {term.name} of its formula mixes columns; make that term a column"
                )
        if not self.inputs:
            raise NotCompilable("it reads no column")
        # The first column also carries the constant.
        first = (term.columns[0] if term.columns else self.inputs[0] for term in self.terms)
        return [
            self.inputs.index(name)
            for name, term in zip(first, self.terms, strict=True)
            for _ in term.positions
        ]

    def intake(self, matrix: Any) -> Any:
        design = self.results._transform_predict_exog(self.exog(matrix))[0]
        if len(design) != len(matrix):
            raise NotCompilable("its formula has no answer for some values")
        return design

    def read(self, features: Features, question: Question) -> Model:
        weights = np.r_[np.asarray(self.results.params, float)[: len(features.sources)], 0][None]
        scores = linear.LinearScores(weights, np.abs(weights), 0, DOUBLE)
        cut, link = question.cut, _link_name(self.results.model)
        if question.method == "predict":
            cut = Cut.above(0.5) if question.label else Cut.above(0.5).negated()
        elif not question.label:
            cut = cut.before(lambda negated: (1 + negated, 1 + negated)).mirrored()
        if link in _INVERSE_LINKS:
            lead = Lead(0, None, cut.before(_INVERSE_LINKS[link]))
            return linear.read_leads(scores, features, [lead])
        if link not in ("inversepower", "inverse_power") or cut.possibly <= 0:
            raise NotCompilable(f"there is no reader for the link {link or 'of its own'}")
        # One over the score reaches a positive cut-off from zero up to some score.
        reciprocal = rising(lambda negated: -1 / negated if negated < 0 else math.inf)
        below = replace(cut, inverted=False).before(reciprocal).mirrored()
        leads = [Lead(0, None, below), Lead(0, None, Cut(0, math.ulp(0)))]
        return replace(linear.read_leads(scores, features, leads), inverted=cut.inverted)


def _is_one(model: Any, position: int) -> bool:
    """`remove_data` leaves only the name to go by."""
    if model.exog is None:
        return bool(model.exog_names[position] == "const")
    return bool((model.exog[:, position] == 1).all())


def _class_name(owner: Any, *path: str) -> str:
    """Empty unless the class is statsmodels' own."""
    for attribute in path:
        owner = getattr(owner, attribute, None)
    return type(owner).__name__ if type(owner).__module__.startswith("statsmodels.") else ""


def _link_name(model: Any) -> str | None:
    if _class_name(model) == "GLM":
        return _class_name(model, "family", "link").casefold()
    return _LINK_OF_MODEL.get(_class_name(model))
