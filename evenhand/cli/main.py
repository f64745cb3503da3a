"""The `evenhand` command: one for each row of the registry, and a few of its own."""

import shlex
import sys
import traceback
from functools import partial

import typer

from evenhand.api.commands import (
    COMMANDS,
    Command,
    Invocation,
    Typed,
    keys_of,
    parse,
    require_safe_outputs,
    written,
)
from evenhand.api.loaders import Loader, StarterOptions
from evenhand.api.requests.files import AuditRequest
from evenhand.cli.output import BAD_INPUT, CRASH, Output, ProofCheck, exit_status
from evenhand.cli.parsing import add_command
from evenhand.cli.streams import guard_streams, lost_output
from evenhand.support.errors import InputError, listing
from evenhand.support.files import protecting, reading_once, write_text
from evenhand.support.redaction import revealed

_WITH_PROOF = list(keys_of(Output))
_OUTPUT = [key for key in _WITH_PROOF if key.name != "proof"]
_PROVABLE = ("verify", "individual", "property", "compare")
_AUDIT = Command("audit", "audit:audit", AuditRequest, Loader, "Run the checks in an audit file.")
# typer has no name for it: it is click's, or that of the copy of click that newer releases hold.
_USAGE_ERROR: type[typer.BadParameter] = typer.BadParameter.__mro__[1]


def _output(typed: Typed, command: Command | None = None) -> Output:
    keys = [*_WITH_PROOF, *(command.keys.values() if command else ())]
    require_safe_outputs(written(keys, typed))
    return Output(**parse(_WITH_PROOF, typed))


def _run(command: Command, typed: Typed) -> int:
    invocation = Invocation(command, typed)
    if command.name == "verify" and str(typed.get("data")).lower().endswith(".fr"):
        program = COMMANDS["program"]
        taken = {"data", *program.keys}
        if flags := [key.flag for key, _ in invocation.given if key.name not in taken]:
            raise InputError(
                f"{', '.join(flags)} cannot be used with a .fr program, which holds its own "
                "population, groups and model."
            )
        invocation = Invocation(program, {**typed, "program": typed["data"]})
    with reading_once(), protecting(invocation.files.values()):
        output, report = _output(typed, command), invocation.run()
        for remark in invocation.loader.remarks:
            typer.echo(f"{remark}\n", err=True)
        output.publish(report)
    return exit_status(report)


def _audit(typed: Typed) -> int:
    from evenhand.api.audit.plan import read_plan
    from evenhand.reports.audit import checks_of

    with reading_once():
        _, planned = read_plan(typed["path"], typed.get("allow_pickle", False))
        files = [path for check in planned for path in check.invocation.files.values()]
        with protecting([typed["path"], *files]):
            output, report = _output(typed), Invocation(_AUDIT, typed).run()
            output.publish(report)
    failed = [check for check in checks_of(report) if check.report is None]
    for error in dict.fromkeys(revealed(check.error or "") for check in failed):
        typer.echo(f"evenhand: {error}", err=True)
    if failed and not (report.provenance and report.provenance.interrupted):
        return CRASH if any(check.crashed for check in failed) else BAD_INPUT
    return exit_status(report)


def _init(typed: Typed) -> int:
    from evenhand.api.audit.starter import start

    options = StarterOptions(**parse(keys_of(StarterOptions), typed))
    starter, to = start(options), options.to
    write_text(to, starter.text, overwrite=False)
    run = f"evenhand audit {shlex.quote(str(to))} --html report.html"
    first = f"Fill in {listing(starter.open_keys)} there, then" if starter.open_keys else "Now"
    typer.echo("\n".join([f"Wrote {to}.", *starter.remarks, f"{first} run: {run}"]), err=True)
    return 0


def _check_proof(typed: Typed) -> int:
    from evenhand import checker

    return checker.run(**parse(keys_of(ProofCheck), typed))


def _demo(typed: Typed) -> int:
    import evenhand as eh
    from evenhand.api.calls import on_behalf_of
    from evenhand.learners.baselines import fit_on_half
    from evenhand.reports.provenance import Provenance

    output = _output(typed)
    typer.echo(
        "A model learns to approve loans from 10,000 generated applications. It never sees the\n"
        "applicant's sex or region. Does it treat them alike on 10,000 others?\n",
        err=True,
    )
    inputs, groups = ["age", "work", "income", "debt"], ["sex", "region"]
    model, rows = fit_on_half("logistic", eh.loan_applications(20_000), "loan", inputs, seed=0)
    with on_behalf_of(Provenance("evenhand demo", [], {}, None)):
        output.publish(eh.verify(model, rows, protected=groups, favorable="approved", label="loan"))
    return 0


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
add_command(app, "demo", "Verify a loan model on generated data.", _OUTPUT, _demo)
for each in COMMANDS.values():
    if not each.typed_as:
        group, _, name = each.name.rpartition(" ")
        keys = [*each.keys.values(), *(_WITH_PROOF if each.name in _PROVABLE else _OUTPUT)]
        add_command(certify if group else app, name, each.help, keys, partial(_run, each))
add_command(app, "audit", _AUDIT.help, [*_AUDIT.keys.values(), *_OUTPUT], _audit)
add_command(app, "init", "Write a new audit file for a table.", [*keys_of(StarterOptions)], _init)
add_command(app, "check-proof", "Does a proof file hold?", [*keys_of(ProofCheck)], _check_proof)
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
    except _USAGE_ERROR as error:
        message = error.format_message()
        print(message if message.startswith("Usage") else f"evenhand: {message}", file=sys.stderr)
    except (Exception, SystemExit):  # A status that a model's own code chose is no verdict.
        traceback.print_exc()
        return CRASH
    return BAD_INPUT
