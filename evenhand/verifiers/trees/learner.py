"""Which trees are modelled. Everything else is refused by name."""

from typing import Any, NoReturn

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Task
from evenhand.readers.models.trees import takes_categories
from evenhand.readers.preprocessing.pipelines import unwrap
from evenhand.support.errors import InputError, require_choice

_MODELLED = {"criterion", "max_depth", "min_samples_leaf", "min_samples_split", "random_state"}


def require_modelled_tree(task: Task) -> None:
    tree = unwrap(task.learner)[1]
    if type(tree) is not DecisionTreeClassifier:
        _refuse(type(tree).__name__, "Pass a DecisionTreeClassifier with fixed options.")
    require_choice("criterion", tree.criterion, ("gini", "entropy", "log_loss"))
    for name, default in DecisionTreeClassifier().get_params().items():
        value = getattr(tree, name)
        if name not in _MODELLED and not (np.ndim(value) == 0 and value == default):
            _refuse(f"The tree's option {name}={value!r}", f"Leave it at {default!r}.")
    for term in task.bias.terms:
        if term.kind not in (Kind.MISS, Kind.FLIP, Kind.FAKE):
            _refuse(f"The bias {term.kind.value}", "Use miss, flip and fake, or evenhand.BagFlip.")
    if task.tolerance:
        _refuse("The option tolerance", "It applies to nearest neighbors.")


def require_modelled_fit(tree: Any) -> None:
    if takes_categories(tree):  # Whatever the default of the option may become.
        _refuse("A split on categorical_features", "Put an encoder before the tree.")


def _refuse(subject: str, advice: str) -> NoReturn:
    raise InputError(f"{subject} is not modelled for decision trees. {advice}")
