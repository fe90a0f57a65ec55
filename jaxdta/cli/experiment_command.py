"""The command that runs a scripted study."""

from typing import Annotated, Any

import typer

import jaxdta
from jaxdta.cli.console import run
from jaxdta.cli.shared_options import Out, computing, takes
from jaxdta.cli.summaries import describe_experiment
from jaxdta.experiments import names


@takes(computing)
def experiment(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(names())}.")],
    *,
    out: Out,
    replicates: Annotated[int | None, typer.Option(help="How many data sets to draw.")] = None,
    days: Annotated[int | None, typer.Option(help="Days in a data set, or in the longest.")] = None,
    amplitude: Annotated[
        float | None, typer.Option(help="overfitting: how far the route's share swings.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(help="figure-of-eight: the count on both links.")
    ] = None,
    points: Annotated[
        int | None, typer.Option(help="figure-of-eight: grid points along each axis.")
    ] = None,
    memory: Annotated[int | None, typer.Option(help="var-accuracy: days remembered.")] = None,
    **shared: Any,
) -> None:
    """Run a scripted study, and write its tables, figures and findings."""
    run(lambda: jaxdta.experiment, describe_experiment, locals())
