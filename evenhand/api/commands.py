"""The registry of commands. Each row is a command of `evenhand`, and a check of an audit."""

import pkgutil
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import Parameter
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.api import loaders
from evenhand.api.options import FLAG, Form, Option, Request, declared
from evenhand.api.requests import files, groups, inputs, subgroups, training
from evenhand.support.errors import InputError
from evenhand.support.files import is_same_file, protecting, require_not_input

if TYPE_CHECKING:
    from evenhand.reports.report import Report

Typed = Mapping[str, Any]
"""By key, values as a command line holds them: text, numbers, paths and flags."""


@dataclass(frozen=True)
class CommandKey:
    """A field as commands and audit files spell it: the key `min_ratio` is `--min-ratio`."""

    name: str
    field: str
    option: Option
    form: Form
    default: Any

    @property
    def flag(self) -> str:
        return f"--{self.name}".replace("_", "-")

    @property
    def is_required(self) -> bool:
        return self.default is Parameter.empty

    def words(self, value: object) -> list[str]:
        """What one types to give it this value."""
        if self.option.positional:
            return [f"./{value}" if str(value).startswith("-") else str(value)]
        if self.form.typed_as is not bool:
            return [self.flag, str(value)]
        return [self.flag] if value else [f"--no-{self.flag[2:]}"] * self.default


def keys_of(kind: type[Request]) -> Iterator[CommandKey]:
    for field, each in declared(kind).items():
        option, default = each.option, each.parameter.default
        if option.key == f"no_{field}":
            negated = FLAG("", parse=lambda _, value: not value)
            option = replace(option, help=f"Set false: {option.help}")
            yield CommandKey(option.key, field, option, negated, False)
        elif option.form:
            yield CommandKey(option.key or field, field, option, option.form, default)
        if flag := option.none_flag:
            yield CommandKey(flag.key, field, flag, FLAG("", parse=lambda _, value: None), False)


def parse(keys: Iterable[CommandKey], typed: Typed) -> dict[str, Any]:
    """By field, the arguments that were given."""
    return {
        key.field: key.form.parse(key.flag, typed[key.name])
        for key in keys
        if key.name in typed and not (typed[key.name] is False and key.default is False)
    }


def written(keys: Iterable[CommandKey], typed: Typed) -> list[Path]:
    return [typed[key.name] for key in keys if key.option.is_output and key.name in typed]


def require_safe_outputs(paths: list[Path]) -> None:
    """Refuse, before any work, to write over an input or to write one file twice."""
    for path in paths:
        require_not_input(path)
    for one, other in combinations(paths, 2):
        if is_same_file(one, other):
            raise InputError(f"Two outputs cannot both be written to {one}.")


@dataclass(frozen=True)
class Command:
    name: str
    verb: str
    """Its module in `evenhand.api` and its name there. It is imported when it runs."""
    request: type[Request]
    loader: type[loaders.Loader]
    help: str
    typed_as: str = ""
    """The command that stands for it, if it has none of its own."""

    @cached_property
    def keys(self) -> dict[str, CommandKey]:
        """Arguments first, then what is required, the rest, and the format of tables."""
        keys = {key.name: key for key in keys_of(self.loader)}
        for key in keys_of(self.request):
            if key.field in self.loader.uninherited:
                keys.setdefault(key.name, replace(key, option=replace(key.option, inherited=False)))
            elif key.field not in self.loader.omits:
                keys.setdefault(key.name, key)

        def rank(key: CommandKey) -> tuple[bool, ...]:
            is_format = key.name in declared(loaders.TableFormat)
            return not key.option.positional, not key.is_required, is_format

        return {key.name: key for key in sorted(keys.values(), key=rank)}


@dataclass(frozen=True, eq=False)
class Invocation:
    """A command with its values: the line that repeats it, the files it reads, and its report."""

    command: Command
    typed: Typed

    @property
    def given(self) -> list[tuple[CommandKey, Any]]:
        keys = self.command.keys
        return [(key, self.typed[name]) for name, key in keys.items() if name in self.typed]

    def line(self, leave_out: str = "") -> str:
        """Quoted for a POSIX shell."""
        words = [w for key, own in self.given if key.name != leave_out for w in key.words(own)]
        return f"evenhand {self.command.typed_as or self.command.name} {shlex.join(words)}".rstrip()

    @property
    def files(self) -> dict[str, Path]:
        return {
            key.name: Path(value)
            for key, value in self.given
            if key.form.is_path(value) and not key.option.is_output
        }

    @cached_property
    def loader(self) -> loaders.Loader:
        return self.command.loader(**parse(keys_of(self.command.loader), self.typed))

    def run(self) -> "Report":
        """Load the files and call the verb. Its report records this command, and not that call."""
        from evenhand.api.calls import as_setting, file_input, on_behalf_of
        from evenhand.reports.provenance import Provenance

        keys, files = self.command.keys, self.files
        for key in keys.values():
            if key.is_required and key.name not in self.typed:
                raise InputError(f"Missing option {key.flag}. {key.option.help}")
        settings = {
            name: as_setting(self.typed.get(name, key.default))
            for name, key in keys.items()
            if name not in (*files, "jobs")
        }
        inputs = [file_input(name, path) for name, path in files.items()]
        words = {key.name: key.words(own) for key, own in self.given if not key.option.is_output}
        record = Provenance(self.line("jobs"), inputs, settings, settings.get("seed"), words=words)
        with on_behalf_of(record), protecting(files.values()):
            require_safe_outputs(written(keys.values(), self.typed))
            given = parse(keys.values(), self.typed)
            given |= self.loader.load(given)
            verb = pkgutil.resolve_name(f"evenhand.api.{self.command.verb}")
            fields = declared(self.command.request)
            report: Report = verb(**{name: given[name] for name in given if name in fields})
        return report


_COMMANDS = [
    Command("verify", "verify:verify", groups.VerifyRequest, loaders.OneModel,
            "Does the model treat groups alike?\n\nGive the model with --model, --fit, --rules "
            "or --decision. DATA may be a FairSquare program (.fr), which holds its own model."),
    Command("program", "programs:verify_program", groups.ProgramRequest, loaders.Loader,
            "", typed_as="verify"),
    Command("individual", "individual:verify_individual", inputs.IndividualRequest,
            loaders.OneModel, "Would other protected values change anyone's decision?"),
    Command("property", "properties:verify_property", inputs.PropertyRequest, loaders.OneModel,
            "Are these people always favored, those never, and does more of a column never hurt?"),
    Command("scan", "scan:scan", subgroups.ScanRequest, loaders.OneModel,
            "Which subgroups does this black box treat differently?"),
    Command("compare", "compare:compare", inputs.CompareRequest, loaders.TwoModels,
            "Do two versions of a model decide alike?"),
    Command("check", "compare:check_encoding", inputs.EncodingRequest, loaders.OneModel,
            "Does a model's formula say what the model does?"),
    Command("encode", "properties:encode", inputs.EncodeRequest, loaders.OneModel,
            "Write a model as DIMACS, OPB or SMT-LIB, for a solver of your choice."),
    Command("repair", "repair:repair", training.RepairRequest, loaders.TrainingTables,
            "Train a model that treats groups alike without reading them, and test it once."),
    Command("diff", "change:before_after", groups.ChangeRequest, loaders.Loader,
            "What changed between two verifications?"),
    Command("solve", "solve:solve", files.SolveRequest, loaders.Loader,
            "What is the value of this stochastic satisfiability (SSAT) formula?"),
    Command("certify tree", "certify:certify", training.CertifyRequest, loaders.TreeLoader,
            "Certify a decision tree against missing, flipped and fake training rows.\n\nText "
            "columns are one-hot encoded, and gaps in numbers count as lower than any value seen."),
    Command("certify knn", "certify:certify", training.CertifyRequest, loaders.NeighborsLoader,
            "Certify the predictions of a nearest-neighbor classifier."),
    Command("certify linear", "certify:certify", training.CertifyRequest, loaders.LinearLoader,
            "Certify a logistic or ridge classifier against flipped and fake training rows.\n\n"
            "Numbers are standardized, and text columns are one-hot encoded."),
    Command("certify bagflip", "certify:certify", training.CertifyRequest, loaders.EnsembleLoader,
            "Certify a vote among many models against poisoned rows and backdoors."),
]  # fmt: skip
COMMANDS = {command.name: command for command in _COMMANDS}
