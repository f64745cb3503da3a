"""The `evenhand` command."""

import io
import sys
import traceback

import typer

from evenhand.cli import (
    certify_bagflip,
    certify_knn,
    certify_tree,
    compare,
    demo,
    diff,
    scan,
    solve,
    verify,
)
from evenhand.ir.errors import InputError

_BAD_INPUT = 2
# Python's own status for a crash is 1, which would read as "refuted".
_CRASH = 4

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
app.command("demo")(demo.command)
app.command("verify")(verify.command)
app.command("scan")(scan.command)
app.command("compare")(compare.compare)
app.command("check")(compare.check)
app.command("diff")(diff.command)
app.command("solve")(solve.command)
app.add_typer(certify, name="certify")
certify.command("tree")(certify_tree.command)
certify.command("knn")(certify_knn.command)
certify.command("bagflip")(certify_bagflip.command)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(app(arguments, prog_name="evenhand", standalone_mode=False) or 0)
    except InputError as error:
        print(f"evenhand: {error}", file=sys.stderr)
    except typer.TyperException as error:
        message = error.format_message()
        print(message if message.startswith("Usage") else f"evenhand: {message}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
        sys.exit(_CRASH)
    sys.exit(_BAD_INPUT)
