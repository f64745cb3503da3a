"""Typer commands, derived from the keys of a request."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any

import typer
from typer.core import TyperCommand

from evenhand.api.commands import CommandKey, Typed
from evenhand.support.errors import InputError


class RepeatAwareCommand(TyperCommand):
    """An option that is given twice adds to its list, or is an error. The last never just wins."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        order: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(order).items():
            if count > 1 and not option.multiple:
                spellings = "/".join([*option.opts, *option.secondary_opts])
                raise InputError(f"{spellings} is given {count} times, and can be given once.")
        return super().parse_args(ctx, args)


def add_command(
    group: typer.Typer,
    name: str,
    text: str,
    keys: Sequence[CommandKey],
    run: Callable[[Typed], int],
) -> None:
    """`run` takes the values that were typed, and gives the exit status."""
    by_name = {key.name: key for key in keys}

    def command(**values: Any) -> None:
        typed = {
            name: by_name[name].form.merged(value) if isinstance(value, list) else value
            for name, value in values.items()
            if value not in (None, [])
        }
        raise typer.Exit(run(typed))

    parameters = [_parameter(key, by_name) for key in keys]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(command)["__signature__"] = Signature(parameters)
    group.command(name, help=text, cls=RepeatAwareCommand)(command)


def _parameter(key: CommandKey, keys: Mapping[str, CommandKey]) -> Parameter:
    """Its default is None, so that what was typed can be told from the request's default."""
    kind: Any = list[str] if key.form.separator else key.form.typed_as
    text = re.sub(r"`(.+?)`", lambda own: _spelled(own[1], keys), key.option.help)
    if key.option.positional:
        default = ... if key.is_required else None
        info = typer.Argument(default, metavar=key.name.upper(), help=text, show_default=False)
    else:
        if key.option.none_flag:
            text = text.replace("None is", f"--{key.option.none_flag.key} is")
        if key.is_required:
            text += "  [required]"
        elif kind is not bool and key.default not in (None, ()):
            shown = key.default[0] if isinstance(key.default, tuple) else key.default
            text += f"  [default: {shown}]"
        flags = ["/".join([key.flag, *key.words(False)]) if kind is bool else key.flag]
        flags += key.option.aliases
        info = typer.Option(
            None, *flags, metavar=key.form.metavar or None, help=text, show_default=False
        )
    return Parameter(key.name, Parameter.KEYWORD_ONLY, default=info, annotation=kind | None)


def _spelled(name: str, keys: Mapping[str, CommandKey]) -> str:
    if name not in keys:
        return name
    return name.upper() if keys[name].option.positional else keys[name].flag
