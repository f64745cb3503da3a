"""The files that XGBoost and LightGBM save themselves. They hold numbers, and run no code."""

import codecs
import json
import re
from typing import Any

from evenhand.readers.estimators.boosters import (
    NativeClassifier,
    NativeLightGBM,
    NativeXGBoost,
    learner_of,
)
from evenhand.readers.estimators.tree_indices import require_sound_lightgbm
from evenhand.support.errors import InputError

_DUMP = "it is a dump for people to read, which its library cannot load. Save it with save_model"


def load_booster(data: bytes) -> NativeClassifier | None:
    """None if the file is of another kind."""
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    if re.match(rb"tree\s+version=", data):
        return _lightgbm(data.decode())
    if re.match(rb"booster\[0\]:|\[\s*\{\s*\"nodeid\"", data):
        raise InputError(_DUMP)
    if re.match(rb'\{\s*"', data):
        keys = json.loads(data).keys()
        if "learner" not in keys:
            raise InputError(_DUMP if "tree_info" in keys else "it is JSON, but no XGBoost model")
        return _xgboost(data)
    if not re.match(rb"\{.{2,9}learner", data, re.DOTALL):
        return None
    # XGBoost reads past the end of UBJSON that is cut short. The version comes last.
    if not re.search(rb"version\[.*\}\Z", data[-64:], re.DOTALL):
        raise InputError("it is cut short")
    return _xgboost(data)


def _xgboost(data: bytes) -> NativeXGBoost:
    import xgboost

    try:
        booster: Any = xgboost.Booster(model_file=bytearray(data))
    except ValueError as error:  # Its messages are about its own source code.
        raise InputError(f"XGBoost {xgboost.__version__} cannot read it") from error
    model = NativeXGBoost(booster)
    if booster.attr("scikit_learn") is not None:  # It must decide as the XGBClassifier did.
        if model.objective == "binary:logitraw":
            raise InputError(
                "with the objective binary:logitraw, an XGBClassifier and its Booster decide "
                "differently. Save the one that you use with skops"
            )
        is_linear = learner_of(booster)["gradient_booster"]["name"] == "gblinear"
        if booster.attr("best_iteration") is not None and not is_linear:
            model.best_iteration = booster.best_iteration
    return model


def _lightgbm(text: str) -> NativeLightGBM:
    import lightgbm

    text = text.replace("\r\n", "\n").rstrip() + "\n"
    last_line = text[text.rfind("\n", 0, -1) + 1 :]
    if not last_line.startswith(("end of parameters", "pandas_categorical:")):
        raise InputError("it is cut short")
    # LightGBM seeks each tree by these byte counts, and ends the process if an editor moved one.
    text = re.sub(r"^tree_sizes=.*\n", "", text, count=1, flags=re.MULTILINE)
    require_sound_lightgbm(text)
    return NativeLightGBM(lightgbm.Booster(model_str=text))
