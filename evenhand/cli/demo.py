"""`evenhand demo`."""

import typer

from evenhand.cli import shared


def command(output: shared.Output) -> None:
    """Verify a loan model on generated data."""
    from evenhand.api.verify import verify
    from evenhand.learners.baselines import fit_on_half
    from evenhand.readers.tables.generated import loan_applications

    typer.echo(
        "A model learns to approve loans from 10,000 generated applications. It never sees the\n"
        "applicant's sex or region. Does it treat them alike on 10,000 others?\n",
        err=True,
    )
    table = loan_applications(20_000)
    inputs = ["age", "work", "income", "debt"]
    model, unseen = fit_on_half("logistic", table, "loan", inputs, seed=0)
    report = verify(model, unseen, protected=["sex", "region"], favorable="approved", label="loan")
    output.publish(report)
