"""The `evenhand` command."""

import sys
import traceback
from collections.abc import Callable

import typer

from evenhand.cli import (
    audit,
    certify_bagflip,
    certify_knn,
    certify_tree,
    compare,
    demo,
    diff,
    individual,
    scan,
    solve,
    verify,
)
from evenhand.cli.repeats import RepeatAwareCommand
from evenhand.cli.shared import BAD_INPUT, CRASH, with_bundles
from evenhand.cli.streams import guard_streams, lost_output
from evenhand.support.errors import InputError

app = typer.Typer(
    help="Prove, or refute with evidence, that a model is fair and survives biased training data.",
    epilog="Exit status: 0 certified or finished, 1 refuted, 2 bad input, 3 unknown.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
certify = typer.Typer(
    help="Would the predictions survive biased or poisoned training data?",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_COMMANDS: dict[typer.Typer, dict[str, Callable[..., None]]] = {
    app: {
        "demo": demo.command,
        "verify": verify.command,
        "individual": individual.command,
        "audit": audit.command,
        "init": audit.init,
        "scan": scan.command,
        "compare": compare.compare,
        "check": compare.check,
        "diff": diff.command,
        "solve": solve.command,
    },
    certify: {
        "tree": certify_tree.command,
        "knn": certify_knn.command,
        "bagflip": certify_bagflip.command,
    },
}
for group, commands in _COMMANDS.items():
    for name, command in commands.items():
        group.command(name, cls=RepeatAwareCommand)(with_bundles(command))
app.add_typer(certify, name="certify")


def main(arguments: list[str] | None = None) -> None:
    guard_streams()
    status = _status_of(arguments)
    if failure := lost_output():
        print(f"evenhand: Cannot write the standard output: {failure.strerror}.", file=sys.stderr)
        status = CRASH if status == CRASH else BAD_INPUT
    sys.exit(status)


def _status_of(arguments: list[str] | None) -> int:
    try:
        return app(arguments, prog_name="evenhand", standalone_mode=False) or 0
    except InputError as error:
        print(f"evenhand: {error}", file=sys.stderr)
    except typer.TyperException as error:
        message = error.format_message()
        print(message if message.startswith("Usage") else f"evenhand: {message}", file=sys.stderr)
    except (Exception, SystemExit):  # A status that a model's own code chose is no verdict.
        traceback.print_exc()
        return CRASH
    return BAD_INPUT
