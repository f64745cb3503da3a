"""What commands and audit checks add to a call: they name files, and describe models to build.

Each loader's fields are further options of the command. Heavy imports wait until it loads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from evenhand.api import options as shared
from evenhand.api.options import (
    COLUMN,
    COLUMNS,
    COUNT,
    FILE,
    FLAG,
    LISTS,
    NUMBER,
    TEXT,
    VALUES,
    Option,
    Request,
    at_least,
    declared,
    one_of,
)
from evenhand.api.requests.groups import is_population_file
from evenhand.support.errors import InputError
from evenhand.support.files import once

if TYPE_CHECKING:
    import pandas as pd

Arguments = Mapping[str, Any]
_KINDS = "tree, forest, boosting, logistic, svm, sgd, ridge, rules or mlp"
_FAIRNESS = ("favorable", "missing_groups", *declared(shared.MetricLimits))
_MODEL = Option("A fitted model, saved with skops or by XGBoost or LightGBM.", FILE)


@dataclass(frozen=True, kw_only=True)
class Loader(Request):
    omits: ClassVar[Sequence[str]] = ()
    """The request's fields that the command does not take."""
    uninherited: ClassVar[Sequence[str]] = ()
    """Those that its check does not take from an audit's shared keys. See `Option.inherited`."""
    headers: list[list[str]] = field(default_factory=list, init=False, compare=False)
    """The column names of each table that was read."""
    remarks: list[str] = field(default_factory=list, init=False, compare=False)
    """What to tell whoever runs the command."""

    def load(self, given: Arguments) -> Arguments:
        """The arguments of the call that replace, or add to, those that were given."""
        return {}

    def spelled(self, name: str) -> str:
        return f"--{declared(type(self))[name].option.key or name}".replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class TableFormat(Loader):
    encoding: Annotated[str, Option("The encoding of text tables, such as cp1252.", TEXT)] = (
        "utf-8-sig"
    )
    decimal: Annotated[str | None, Option("The decimal mark, if in doubt.", TEXT("MARK"))] = None
    sheet: Annotated[str | None, Option("The sheet of a workbook.", TEXT)] = None
    columns: Annotated[
        Sequence[str] | None, Option("The names for a table with no header.", COLUMNS)
    ] = None

    @property
    def table_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in declared(TableFormat)}

    def read(self, path: Path) -> "pd.DataFrame":
        table = _read_table(path, **self.table_options)
        self.headers.append(list(map(str, table.columns)))
        return table


@once
def _read_table(path: Path, **options: Any) -> "pd.DataFrame":
    from evenhand.readers.tables.sources import read_table

    return read_table(path, **options)


@dataclass(frozen=True, kw_only=True)
class OneModel(TableFormat):
    """A saved model, one that is fitted on the spot, rules, or a column of decisions."""

    model: Annotated[Path | None, _MODEL] = None
    classes: Annotated[
        tuple[str, ...] | None,
        Option("Names for the classes 0, 1, ... of an XGBoost or LightGBM file.", VALUES("NAMES")),
    ] = None
    fit: Annotated[
        str | None,
        Option(f"Train a {_KINDS} model on half the rows, and judge it on the rest.", TEXT("KIND")),
    ] = None
    decision: Annotated[str | None, Option("A column of decisions already made.", COLUMN)] = None
    rules: Annotated[
        str | None, Option("Decide true where this holds: 'age > 30'.", TEXT("CONDITION"))
    ] = None
    label: shared.Label = None
    features: shared.FeatureNames = None
    allow_pickle: shared.AllowPickle = False
    random_state: Annotated[int, Option("The seed of every random choice.", COUNT, key="seed")] = 0

    def load(self, given: Arguments) -> Arguments:
        data, train = given.get("data"), given.get("train")
        if data is None and not is_population_file(given.get("population")):
            raise InputError(
                "Missing argument DATA: a table or a .fr program. Only a --population declared in "
                "a .json or .toml file needs none."
            )
        if [self.model, self.fit, self.decision, self.rules].count(None) != 3:
            raise InputError("Give exactly one option of --model, --fit, --rules and --decision.")
        if data is None and self.model is None and self.rules is None:
            raise InputError("--fit and --decision need DATA.")
        if self.classes is not None and self.model is None:
            raise InputError("--classes goes with --model.")
        if train is not None and self.fit is not None:
            raise InputError("--train cannot be used with --fit, which holds out its own rows.")

        import pandas as pd

        from evenhand.readers.estimators.spelling import spelled_for
        from evenhand.readers.tables.names import renamed

        whole = pd.DataFrame() if data is None else self.read(data)
        model, table = self._model_and_table(data)
        if trained := len(whole) - len(table):
            counts = f"Trained on {trained:,} rows, and judged on the other {len(table):,}."
            self.remarks.extend([counts, *([str(model)] if hasattr(model, "condition_") else [])])
        features = None if self.model is None else self.features
        loaded = {"model": model, "data": table, "features": features}
        if train is not None:
            seen = renamed(self.read(train), table.columns)
            loaded["train"] = seen if self.model is None else spelled_for([model], seen, features)
        return loaded

    @once
    def _model_and_table(self, data: Path | None) -> tuple[Any, "pd.DataFrame"]:
        import pandas as pd

        import evenhand as eh
        from evenhand.readers.estimators.spelling import spelled_for
        from evenhand.readers.tables.names import as_named, renamed

        table = pd.DataFrame() if data is None else _read_table(data, **self.table_options)
        if self.model is not None:
            model = eh.load_model(self.model, allow_pickle=self.allow_pickle, classes=self.classes)
            return model, spelled_for([model], table, self.features)
        if self.rules is not None:
            rules = eh.Rules(self.rules)
            return rules, renamed(table, rules.columns_)
        if self.fit is None:
            return self.decision, table
        if self.label is None:
            raise InputError("--fit needs --label, the column to learn.")

        from evenhand.learners.baselines import fit_on_half

        label, features = as_named(table, self.label, self.features)
        return fit_on_half(self.fit, table, label, features, self.random_state)


@dataclass(frozen=True, kw_only=True)
class TwoModels(TableFormat):
    data: Annotated[Path, shared.DATA]
    model: Annotated[Path, _MODEL, shared.override(positional=True)]
    other: Annotated[Path, Option("The model to compare it with.", FILE, positional=True)]
    allow_pickle: shared.AllowPickle = False

    def load(self, given: Arguments) -> Arguments:
        from evenhand.readers.estimators.model_files import load_model
        from evenhand.readers.estimators.spelling import spelled_for

        both = [load_model(own, allow_pickle=self.allow_pickle) for own in (self.model, self.other)]
        table = spelled_for(both, self.read(self.data), given.get("features"))
        return {"model": both[0], "other": both[1], "data": table}


@dataclass(frozen=True, kw_only=True)
class TrainingTables(TableFormat):
    """The tables of `repair`."""

    omits = ("max_predictive_difference",)

    def load(self, given: Arguments) -> Arguments:
        return {name: self.read(given[name]) for name in ("train", "test") if name in given}


@dataclass(frozen=True, kw_only=True)
class LearnerLoader(TableFormat):
    """The tables of `certify`, and an unfitted learner for them."""

    def learner(self, inputs: "pd.DataFrame", labels: "pd.Series", test: "pd.DataFrame") -> Any:
        raise NotImplementedError

    def load(self, given: Arguments) -> Arguments:
        from evenhand.api.inputs import require_clean_tables
        from evenhand.ir.schema import require_columns
        from evenhand.readers.tables.names import as_named, renamed

        train, where = self.read(given["train"]), "the training table"
        label, features = as_named(train, given["label"], given.get("features"))
        require_columns(train, label, "label", where)
        # The order of a file's columns must not change the model.
        inputs = train.drop(columns=label).sort_index(axis=1, key=lambda own: own.str.lower())
        if features is not None:
            inputs = train[require_columns(train, features, "features", where)]
        test = renamed(self.read(given["test"]), train.columns)
        require_clean_tables(train, test, list(inputs))
        learner = self.learner(inputs, train[label], test)
        return {"learner": learner, "train": train, "test": test, "features": list(inputs)}


def _choice(text: str, *choices: str) -> Option:
    return Option(f"{text}: {', '.join(choices)}.", TEXT, one_of(*choices))


@dataclass(frozen=True, kw_only=True)
class TreeLoader(LearnerLoader):
    omits, uninherited = ("tolerance",), (*_FAIRNESS, "confidence")
    max_depth: Annotated[
        int, Option("The depth of the tree.", COUNT, at_least(1), aliases=("--depth",))
    ] = 2
    criterion: Annotated[str, _choice("The impurity", "gini", "entropy")] = "gini"
    min_samples_leaf: Annotated[int, Option("The fewest rows in a leaf.", COUNT, at_least(1))] = 1
    min_samples_split: Annotated[int, Option("The fewest rows to split.", COUNT, at_least(2))] = 2

    def learner(self, inputs: "pd.DataFrame", labels: "pd.Series", test: "pd.DataFrame") -> Any:
        from evenhand.learners.baselines import encoded_tree

        own = [name for name in declared(TreeLoader) if name not in self.table_options]
        return encoded_tree(inputs, test, **{name: getattr(self, name) for name in own})


def _whole_numbers(option: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes whole numbers such as 5,9,15, not {text!r}.") from None


@dataclass(frozen=True, kw_only=True)
class NeighborsLoader(LearnerLoader):
    uninherited = TreeLoader.uninherited
    neighbors: Annotated[
        Sequence[int],
        Option(
            "K, or several to cross-validate.", VALUES("K", parse=_whole_numbers), aliases=("-k",)
        ),
    ] = (5,)
    metric: Annotated[str, _choice("The distance", "euclidean", "manhattan")] = "euclidean"
    scaler: Annotated[str, _choice("For numbers", "standard", "minmax", "robust", "none")] = (
        "standard"
    )
    folds: Annotated[int, Option("Folds for choosing K.", COUNT, at_least(2))] = 5
    stratified: Annotated[bool, Option("Balance the classes over the folds.", FLAG)] = True
    scoring: Annotated[str, _choice("What K maximizes", "accuracy", "balanced_accuracy")] = (
        "accuracy"
    )

    def learner(self, inputs: "pd.DataFrame", labels: "pd.Series", test: "pd.DataFrame") -> Any:
        from sklearn.model_selection import GridSearchCV, KFold

        from evenhand.learners.baselines import scaled_neighbors

        learner = scaled_neighbors(inputs, self.neighbors[0], self.metric, self.scaler)
        if len(self.neighbors) == 1:
            return learner
        grid = {"classify__n_neighbors": self.neighbors}
        folds = self.folds if self.stratified else KFold(self.folds)
        return GridSearchCV(learner, grid, cv=folds, scoring=self.scoring)


@dataclass(frozen=True, kw_only=True)
class LinearLoader(LearnerLoader):
    omits, uninherited = TreeLoader.omits, TreeLoader.uninherited
    kind: Annotated[str, _choice("The classifier", "logistic", "ridge")] = "logistic"
    alpha: Annotated[
        float, Option("The strength of the L2 penalty: ridge's alpha, or 1 / C.", NUMBER("N"))
    ] = 1.0
    scaler: Annotated[str, _choice("For numbers", "standard", "minmax", "robust", "none")] = (
        "standard"
    )

    def learner(self, inputs: "pd.DataFrame", labels: "pd.Series", test: "pd.DataFrame") -> Any:
        from evenhand.learners.baselines import scaled_linear

        if not 0 < self.alpha < float("inf"):
            raise InputError(f"--alpha must be a finite number above 0, not {self.alpha:g}.")
        return scaled_linear(inputs, self.kind, self.alpha, self.scaler)


@dataclass(frozen=True, kw_only=True)
class EnsembleLoader(LearnerLoader):
    omits = ("vary", "tolerance", "refute", "radius", *_FAIRNESS)
    base: Annotated[str, Option(f"Each model: {_KINDS}.", TEXT("KIND"))] = "tree"
    partitions: Annotated[
        int | None, Option("Use N disjoint parts in place of BagFlip; covers miss and fake.", COUNT)
    ] = None
    n_estimators: Annotated[
        int | None, Option("How many models vote, if not 1000.", COUNT, key="models")
    ] = None
    bag_size: Annotated[int | None, Option("Rows for each model, if not 100.", COUNT)] = None
    keep: Annotated[float | None, Option("The share left without noise, if not 0.8.", NUMBER)] = (
        None
    )
    smooth: Annotated[str | None, Option("features (the default), labels or both.", TEXT)] = None
    bins: Annotated[
        Any,
        Option("Thresholds: 'age=30:50,hours=40', or '128' for all.", LISTS, inherited=False),
    ] = None
    categories: Annotated[Any, Option("Possible values: 'sex=F:M', or '0:1' for all.", LISTS)] = (
        None
    )
    classes: Annotated[
        Any, Option("Possible labels: 'no:yes'.", LISTS("LIST", parse=lambda _, t: t.split(":")))
    ] = None
    checkpoint: Annotated[
        Path | None, Option("Keep the votes there, and resume.", FILE("FOLDER"), is_output=True)
    ] = None
    random_state: shared.Seed = 0

    def learner(self, inputs: "pd.DataFrame", labels: "pd.Series", test: "pd.DataFrame") -> Any:
        import evenhand as eh
        from evenhand.learners.baselines import base_estimator, spelled_labels
        from evenhand.readers.tables.names import as_named

        estimator = base_estimator(self.base, inputs, self.random_state or 0)
        own = ("n_estimators", "bag_size", "keep", "smooth", "bins", "categories", "classes")
        given = {name: value for name in own if (value := getattr(self, name)) is not None}
        if self.partitions is None:
            for name, value in given.items():
                if isinstance(value, Mapping):
                    (given[name],) = as_named(inputs, value)
            if self.classes is not None:
                given["classes"] = spelled_labels(self.classes, labels)
            return eh.BagFlip(estimator, checkpoint=self.checkpoint, **given)
        if given:
            setting = self.spelled(next(iter(given)))
            raise InputError(f"{setting} is a setting of BagFlip, which --partitions replaces.")
        return eh.PartitionEnsemble(estimator, self.partitions, checkpoint=self.checkpoint)


@dataclass(frozen=True, kw_only=True)
class StarterOptions(TableFormat):
    """Of `evenhand init`."""

    data: Annotated[Path, shared.DATA]
    decision: Annotated[str | None, Option("A column of decisions, or scores.", COLUMN)] = None
    model: Annotated[Path | None, _MODEL] = None
    threshold: Annotated[
        Sequence[str], Option("For scores: cut-offs such as 5,8; or median.", VALUES("CUTS"))
    ] = ()
    favorable: shared.Favorable = None
    protected: Annotated[
        Sequence[str], Option("The groups, if not the columns named sex, race and so on.", COLUMNS)
    ] = ()
    bins: shared.GroupBins = None
    label: shared.Label = None
    favorable_label: shared.FavorableLabel = None
    census: Annotated[bool, shared.CENSUS] = False
    to: Annotated[Path, Option("The new file. None is ever replaced.", FILE)] = Path("audit.toml")
