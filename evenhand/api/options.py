"""How an option is declared, and the options that several verbs share.

A field `name: Annotated[type, Option(...)]` of a request gives the argument of the call, its
documentation, its check, the command's option and the audit's key. Nothing heavy is imported here.
"""

import csv
import inspect
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, ForwardRef, Literal, get_args, get_origin

from evenhand.ir.metrics import Metric
from evenhand.support.errors import (
    InputError,
    require_choice,
    require_count,
    require_jobs,
    require_number,
)

if TYPE_CHECKING:
    from evenhand.readers.tables.protected import Cuts
    from evenhand.readers.tables.sources import TableSource

Validator = Callable[[str, Any], None]
"""Takes an option's name and its value, and raises `InputError` if that is no good."""


def names(text: str) -> list[str]:
    """The names in a list that was typed with commas. Double quotes keep a comma in a name."""
    lines = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    return [name.strip() for line in lines for name in line if name.strip()]


def joined(items: Iterable[str]) -> str:
    """The text that `names` reads as these items."""
    line = io.StringIO()
    csv.writer(line).writerow(items)
    return line.getvalue().removesuffix("\r\n")


def pairs(option: str, text: str) -> dict[str, str]:
    """The entries of a list that was typed as `column=value,column=value`."""
    entries: dict[str, str] = {}
    for entry in names(text):
        column, equals, value = (part.strip() for part in entry.partition("="))
        if not equals or column in entries:
            raise InputError(f"{option} takes column=value once for each column, not {entry!r}.")
        entries[column] = value
    return entries


def _is_value(value: object) -> bool:
    return isinstance(value, str | int | float)


def _are(fits: Callable[[object], bool], value: object) -> bool:
    return all(map(fits, value if isinstance(value, list) else [value]))


def _is_table(value: object) -> bool:
    return isinstance(value, dict) and all(_are(_is_value, each) for each in value.values())


def _text(value: object) -> str:
    """A TOML value as it is typed, with colons between the items of a list."""
    if not isinstance(value, list):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if ambiguous := [item for item in value if ":" in _text(item)]:
        raise InputError(f"An item of this list cannot hold a colon, as {ambiguous[0]!r} does.")
    return ":".join(map(_text, value))


def _cuts(option: str, text: str) -> dict[str, Any]:
    return {n: own if own.isalpha() else own.split(":") for n, own in pairs(option, text).items()}


def _colon_lists(option: str, text: str) -> Any:
    """`a:b` for all columns, or `column=a:b,column=c:d`."""
    if "=" not in text:
        return [item.strip() for item in text.split(":")]
    return {n: [item.strip() for item in own.split(":")] for n, own in pairs(option, text).items()}


@dataclass(frozen=True)
class Form:
    """A kind of value: how it is typed in a command, and written in an audit file."""

    metavar: str
    wanted: str = "text in quotes"
    fits: Callable[[object], bool] = lambda value: isinstance(value, str)
    """Whether a TOML value is the `wanted` one."""
    typed_as: type = str
    parse: Callable[[str, Any], Any] = lambda option, typed: typed
    """From the option's spelling and its typed value to the argument of the call."""
    separator: str = ""
    """Between the items of a list. Only a list may be given twice, which adds to it."""
    names_columns: bool = False
    """Whether the value, its items or its keys are respelled as the table spells its columns."""
    is_path: Callable[[object], bool] = lambda value: False

    def __call__(self, metavar: str, **changes: Any) -> "Form":
        return replace(self, metavar=metavar, **changes)

    def from_toml(self, value: Any) -> Any:
        """The value as it would be typed."""
        if isinstance(value, dict):
            return joined(f"{column}={_text(each)}" for column, each in value.items())
        if isinstance(value, list) and self.separator != ":":
            return joined(map(_text, value))
        return _text(value) if self.typed_as is str else self.typed_as(value)

    def merged(self, texts: Sequence[str]) -> str:
        """A list that was typed in several parts, as one."""
        if len(texts) == 1 or (self.separator == ":" and "=" not in "".join(texts)):
            return ":".join(texts)
        return joined(name for text in texts for name in names(text))


TEXT = Form("NAME")
FLAG = Form("", "true or false", lambda value: isinstance(value, bool), bool)
COUNT = Form("N", "a whole number", lambda value: type(value) is int, int)
NUMBER = Form("SHARE", "a number", lambda value: type(value) in (int, float), float)
VALUE = Form("VALUE", "one value", _is_value)
VALUES = Form(
    "VALUES", "a value or a list", partial(_are, _is_value), str, lambda _, t: tuple(names(t)), ","
)
FILE = Form("FILE", typed_as=Path, is_path=lambda value: True)
COLUMN = Form("COLUMN", names_columns=True)
COLUMNS = VALUES(
    "COLUMNS", wanted='a list such as ["a", "b"]', fits=partial(_are, TEXT.fits), names_columns=True
)
PAIRS = COLUMNS(
    "COLUMN=VALUE",
    wanted="a table, { column = ... }",
    fits=lambda value: isinstance(value, str) or _is_table(value),
    parse=pairs,
)
LISTS = VALUES(
    "LIST", fits=lambda own: VALUES.fits(own) or _is_table(own), parse=_colon_lists, separator=":"
)


@dataclass(frozen=True)
class Option:
    help: str
    form: Form | None = None
    """None for an argument that only a Python call can give."""
    check: Validator | None = None
    """It is not asked about None, if the field's type allows that."""
    key: str = ""
    """Its spelling in commands and audit files, if that is not the field's name."""
    aliases: tuple[str, ...] = ()
    positional: bool = False
    """Whether a command takes it without a flag."""
    none_flag: "Option | None" = None
    """A flag that sets it to None, which cannot be typed."""
    inherited: bool = True
    """Whether a check takes it from an audit's shared keys. It must be False where a check takes a
    key of format 1 that it did not take then, so that released files keep their meaning."""
    not_in_audits: str = ""
    """Why an audit file may not set it."""
    is_output: bool = False
    """Whether its path is written. Any other path is an input, and is kept from being written."""


def override(**changes: Any) -> Mapping[str, Any]:
    """For `Annotated[Shared, override(help=...)]`: a shared option, with these fields changed."""
    return changes


@dataclass(frozen=True)
class Declaration:
    """A field of a request."""

    parameter: inspect.Parameter
    option: Option


def declared(kind: Any) -> dict[str, Declaration]:
    """The fields of a request class by name: its own first, and then those of its bases."""
    return _declared(kind)


@cache
def _declared(kind: type) -> dict[str, Declaration]:
    parameters, found = inspect.signature(kind).parameters, {}
    for name in (name for base in kind.__mro__ for name in inspect.get_annotations(base)):
        if name in parameters and get_origin(parameters[name].annotation) is Annotated:
            bare, option, *overrides = get_args(parameters[name].annotation)
            for changes in overrides:
                option = replace(option, **changes)
            bare = bare.__forward_arg__ if isinstance(bare, ForwardRef) else bare
            found[name] = Declaration(parameters[name].replace(annotation=bare), option)
    return found


class Request:
    """The base of frozen dataclasses whose fields are options. Making one checks each value."""

    def __post_init__(self) -> None:
        for name, each in declared(type(self)).items():
            value, option = getattr(self, name), each.option
            check = one_of(False, True) if option.form is FLAG else option.check
            if check and not (value is None and NoneType in get_args(each.parameter.annotation)):
                check(self.spelled(name), value)

    def spelled(self, name: str) -> str:
        """What error messages call a field."""
        return name


def one_of(*choices: object) -> Validator:
    return partial(require_choice, choices=choices)


def at_least(least: int) -> Validator:
    return partial(require_count, least=least)


share: Validator = partial(require_number, low=0, high=1)
inner_share: Validator = partial(require_number, low=0, high=1, strict=True)
POPULATIONS = ("network", "independent", "rows")
CENSUS = Option("The rows are everyone of interest, and no sample.", FLAG, key="census")
LATER_CENSUS = override(none_flag=replace(CENSUS, inherited=False))
"""For a check that audit files of version 1 did not hand their shared `census` to."""

FittedModel = Annotated[
    Any, Option("A fitted classifier or Pipeline, any object with `predict`, or a function.")
]
ModelOrColumn = Annotated[
    FittedModel,
    override(help="A fitted model, a function, or a column of decisions or scores.", form=COLUMN),
]
DATA = Option("The table, with one row a person.", FILE, positional=True)
Data = Annotated["TableSource", DATA]
Protected = Annotated[
    Sequence[str],
    Option("The columns that make the groups. They need not be inputs of the model.", COLUMNS),
]
Favorable = Annotated[
    object, Option('The good outcome. For scores, the side that is good: "high" or "low".', VALUE)
]
THRESHOLD = Option(
    'Turns scores into decisions. "high" scores are those of at least this number, and "low" ones '
    'those below it. With "median", they are strictly above or below the rows\' median. A '
    "classifier's score is its probability of `favorable`, and high is good.",
    VALUE("SCORE"),
)
ScoreThreshold = Annotated[float | Literal["median"] | None, THRESHOLD]
Label = Annotated[str | None, Option("The column of true outcomes.", COLUMN)]
FavorableLabel = Annotated[
    object,
    Option("The good value of `label`, if it is not `favorable`. Required with scores.", VALUE),
]
FeatureNames = Annotated[
    Sequence[str] | None,
    Option("The model's input columns, in order, if it does not know their names.", COLUMNS),
]
GroupBins = Annotated[
    "Cuts | None",
    Option(
        'For each numeric protected column, the numbers at which its groups start, or "each" to '
        "make every number a group.",
        PAIRS("COLUMN=CUT:CUT", parse=_cuts),
    ),
]
Tolerance = Annotated[
    Mapping[str, float | str] | None,
    Option(
        'How far each of these columns may move: an amount, or a share of its range such as "2%".',
        PAIRS("COLUMN=AMOUNT"),
    ),
]
PopulationKind = Annotated[
    Literal["network", "independent", "rows"],
    Option(
        'What the `verified` shares are about: "network", "independent" or "rows", as in `verify`.',
        TEXT("KIND"),
        one_of(*POPULATIONS),
    ),
]
Confidence = Annotated[
    float | None,
    Option(
        "For all intervals together. None is a census: the rows are everyone of interest. What "
        "decides at random is then still judged at 0.95.",
        NUMBER("LEVEL"),
        inner_share,
        none_flag=CENSUS,
    ),
]
MissingGroups = Annotated[
    Literal["bound", "ignore"],
    Option(
        '"bound": a certificate must hold however the people with a missing protected value '
        'fall into the groups. "ignore" judges only those whose group is known.',
        TEXT("HOW"),
        one_of("bound", "ignore"),
    ),
]
MaxWidth = Annotated[
    float | None, Option("Refine each proved rate until its bounds are this close.", NUMBER, share)
]
SolverProgram = Annotated[
    str | os.PathLike[str] | Callable[..., Any] | None,
    Option(
        "The name or path of SharpSSAT or ssatABC, to ask in place of the built-in engines. In "
        "Python also a function of an `SSATQuery`. Its answers are taken on trust.",
        TEXT("PROGRAM", is_path=lambda value: os.sep in str(value)),
        not_in_audits="it would let the file start a program",
    ),
]
AllowPickle = Annotated[
    bool,
    Option(
        "Load pickle or joblib model files. That runs any code in them.",
        FLAG,
        not_in_audits="a pickle can run any code, so only the option --allow-pickle loads one",
    ),
]
TimeLimit = Annotated[
    float | None,
    Option(
        "Seconds after which to stop, and report what is known.",
        NUMBER("SECONDS"),
        partial(require_number, low=0),
    ),
]
Jobs = Annotated[
    int | None,
    Option(
        "Cores to use; -1 is all. No result depends on it.",
        COUNT,
        lambda _, value: require_jobs(value),
        key="jobs",
    ),
]
Seed = Annotated[
    int | None, Option("The seed of every random choice.", COUNT, at_least(0), key="seed")
]


def limit(metric: Metric) -> Option:
    text = f"Require that {metric.words.lower()}, {metric.meaning}, is {metric.direction} this."
    return Option(text, NUMBER("RATIO" if metric.is_ratio else "GAP"), share)


MinRatio = Annotated[float | None, limit(Metric.DISPARATE_IMPACT)]
MaxDifference = Annotated[float | None, limit(Metric.STATISTICAL_PARITY)]


@dataclass(frozen=True, kw_only=True)
class MetricLimits(Request):
    """One field for each row of `Metric` that compares rates."""

    min_ratio: MinRatio = 0.8
    max_difference: MaxDifference = None
    max_odds_difference: Annotated[float | None, limit(Metric.EQUALIZED_ODDS)] = None
    max_opportunity_difference: Annotated[float | None, limit(Metric.EQUAL_OPPORTUNITY)] = None
    min_opportunity_ratio: Annotated[float | None, limit(Metric.OPPORTUNITY_RATIO)] = None
    max_predictive_difference: Annotated[float | None, limit(Metric.PREDICTIVE_PARITY)] = None

    @property
    def limits(self) -> dict[str, float | None]:
        return {metric.option: getattr(self, metric.option) for metric in Metric if metric.rates}
