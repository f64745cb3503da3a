"""An option that is given twice adds to its list, or is an error. The last one never just wins."""

from collections import Counter
from copy import copy
from typing import Any

from typer.core import TyperCommand

from evenhand.cli.invocation import is_option
from evenhand.cli.shared import joined, names
from evenhand.support.errors import InputError

# The metavars of options that take a list. So does any of the form COLUMN=VALUE.
_LISTS = (
    "AMOUNTS",
    "BUDGETS",
    "COLUMNS",
    "CUTS",
    "EDGES",
    "K",
    "LIST",
    "NAMES",
    "RATIOS",
    "VALUES",
)


class RepeatAwareCommand(TyperCommand):
    """The command sees a repeated list as if it had been typed once, and records it so."""

    def make_parser(self, ctx: Any) -> Any:
        parser: Any = super().make_parser(ctx)
        for option in filter(_takes_list, self.params):
            collecting = copy(option)
            collecting.multiple = True
            collecting.add_to_parser(parser, ctx)
        parse = parser.parse_args

        def parse_and_merge(args: list[str]) -> Any:
            values, rest, order = parse(args)
            for option, count in Counter(order).items():
                if _takes_list(option):
                    values[option.name] = _merged(option, values[option.name])
                elif count > 1:
                    spellings = "/".join([*option.opts, *option.secondary_opts])
                    raise InputError(f"{spellings} is given {count} times, and can be given once.")
            own = {option.name: option for option in self.get_params(ctx)}
            return values, rest, [own[option.name] for option in order]

        parser.parse_args = parse_and_merge
        return parser


def _takes_list(parameter: Any) -> bool:
    metavar = parameter.metavar or ""
    return is_option(parameter) and (metavar in _LISTS or "=" in metavar)


def _merged(option: Any, texts: list[str]) -> str:
    if len(texts) == 1:
        return texts[0]
    if option.metavar == "LIST" and not any("=" in text for text in texts):
        return ":".join(texts)
    return joined(name for text in texts for name in names(text))
