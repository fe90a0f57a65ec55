"""The commands and their options. JAX is imported only once a command runs."""

from pathlib import Path
from typing import Annotated, get_args

import typer

import jaxdta
from jaxdta.cli.console import (
    describe_assignment,
    describe_fit,
    describe_flows,
    describe_forecast,
    describe_simulation,
    describe_validation,
    run,
)
from jaxdta.cli.file_commands import describe_check, prepare_counts
from jaxdta.workflows.dynamics_options import AnyChoice, Dynamics, EquilibriumKind
from jaxdta.workflows.file_options import Export
from jaxdta.workflows.options import Choice, HoldOut, Law, Likelihood, Method, Model, ModeMethod

app = typer.Typer(
    help="Calibrate traffic assignment models from link counts, with error bars.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

NetworkFile = Annotated[Path | None, typer.Option(help="Links: a table, a GMNS folder or TNTP.")]
RoutesFile = Annotated[Path | None, typer.Option(help="Routes as CSV; generated if left out.")]
DemandFile = Annotated[Path, typer.Option(help="The trip matrix: a table, OMX or TNTP.")]
PriorFile = Annotated[
    Path | None, typer.Option(help="The prior matrix; a gravity one if left out.")
]
TimesFile = Annotated[Path | None, typer.Option(help="Links' travel_time, laid out like counts.")]
TracesFile = Annotated[Path | None, typer.Option(help="Traced vehicles: route_id, count.")]
SurveyFile = Annotated[
    Path | None, typer.Option(help="Reported trips: origin, destination, count.")
]
TurnsFile = Annotated[Path | None, typer.Option(help="Turning counts: from_link, to_link, count.")]
ScreenlinesFile = Annotated[Path | None, typer.Option(help="Totals: screenline, links, count.")]
ZonesFile = Annotated[Path | None, typer.Option(help="Totals: zone, production, attraction.")]
CountsFile = Annotated[Path, typer.Option(help="Link counts: CSV, Excel or Parquet.")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
ModelOption = Annotated[Model, typer.Option(help="robust allows for errors in costs and counts.")]
LawOption = Annotated[Law, typer.Option(help="How demand varies from day to day.")]
ChoiceOption = Annotated[Choice, typer.Option(help="The route choice model.")]
Fix = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="Hold a parameter; 'demand' holds the matrix."),
]
Weight = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN[=VALUE]",
        help="Add a link column, times this, to the cost. A fit estimates a value left out.",
    ),
]
Hours = Annotated[float, typer.Option(help="Hours that the trips cover; capacities are hourly.")]
CloseZones = Annotated[
    bool, typer.Option("--close-zones", help="Generate no route through a zone's node.")
]
MethodOption = Annotated[
    ModeMethod, typer.Option(help="mle has no prior; gls and moments are least squares.")
]
Covariate = Annotated[
    list[str] | None,
    typer.Option(
        "--covariate", metavar="COLUMN", help="A column of the counts that sets a day's level."
    ),
]
DynamicsOption = Annotated[Dynamics, typer.Option(help="learning: days depend on those before.")]
Memory = Annotated[
    int | None,
    typer.Option(metavar="DAYS", help="Days remembered; fading without end if left out."),
]
AnyChoiceOption = Annotated[AnyChoice, typer.Option(help="The route choice model.")]
EquilibriumOption = Annotated[
    EquilibriumKind, typer.Option(help="generalised allows for the flows' variance in costs.")
]
Pool = Annotated[bool, typer.Option(help="Let the periods learn from one another.")]
MaxRounds = Annotated[int, typer.Option(help="Give up after this many rounds.")]
Chains = Annotated[int, typer.Option(help="How many Markov chains to run.")]
Draws = Annotated[int, typer.Option(help="How many draws to keep from each chain.")]
Seed = Annotated[int, typer.Option(help="Seed for all that is random.")]


@app.command()
def fit(
    *,
    network: NetworkFile = None,
    routes: RoutesFile = None,
    demand: PriorFile = None,
    counts: CountsFile,
    times: TimesFile = None,
    route_sample: TracesFile = None,
    survey: SurveyFile = None,
    turns: TurnsFile = None,
    screenlines: ScreenlinesFile = None,
    zone_totals: ZonesFile = None,
    out: Out,
    export: Annotated[
        list[str] | None,
        typer.Option(
            metavar="|".join(get_args(Export)), help="Also write the matrix in this form."
        ),
    ] = None,
    model: Annotated[
        Model | None, typer.Option(help="robust, the usual one, allows for errors in the data.")
    ] = None,
    method: Annotated[
        Method,
        typer.Option(help="mle has no prior; gls and moments are least squares; nuts samples."),
    ] = "map",
    likelihood: Annotated[Likelihood, typer.Option(help="auto goes by the counts' size.")] = "auto",
    demand_law: LawOption = "poisson",
    dynamics: DynamicsOption = "none",
    memory: Memory = None,
    fix: Fix = None,
    covariates: Covariate = None,
    choice: ChoiceOption = "logit",
    weight: Weight = None,
    hours: Hours = 1.0,
    close_zones: CloseZones = False,
    pool: Pool = True,
    profile: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Profile this parameter; two at most.")
    ] = None,
    max_rounds: MaxRounds = 60,
    chains: Chains = 4,
    draws: Annotated[
        int | None, typer.Option(help="Draws a chain for nuts; as many as needed if left out.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Calibrate a prior matrix to counts, with 95% intervals."""
    run(lambda: jaxdta.fit, describe_fit, locals())


@app.command()
def check(
    *,
    network: NetworkFile = None,
    routes: RoutesFile = None,
    demand: PriorFile = None,
    counts: CountsFile,
    times: TimesFile = None,
    route_sample: TracesFile = None,
    survey: SurveyFile = None,
    turns: TurnsFile = None,
    screenlines: ScreenlinesFile = None,
    zone_totals: ZonesFile = None,
    out: Annotated[Path | None, typer.Option(help="A folder for problems.csv.")] = None,
    covariates: Covariate = None,
    choice: ChoiceOption = "logit",
    weight: Weight = None,
    hours: Hours = 1.0,
    close_zones: CloseZones = False,
) -> None:
    """List every problem in the inputs of a fit, without fitting."""
    run(lambda: jaxdta.check, describe_check, locals())


app.command()(prepare_counts)


@app.command()
def validate(
    *,
    network: NetworkFile = None,
    routes: RoutesFile = None,
    demand: PriorFile = None,
    counts: CountsFile,
    times: TimesFile = None,
    route_sample: TracesFile = None,
    survey: SurveyFile = None,
    turns: TurnsFile = None,
    screenlines: ScreenlinesFile = None,
    zone_totals: ZonesFile = None,
    out: Out,
    folds: Annotated[int, typer.Option(help="How many parts to cut the counts into.")] = 5,
    hold_out: Annotated[HoldOut, typer.Option(help="Hold out links, or later days.")] = "links",
    groups: Annotated[
        Path | None, typer.Option(help="CSV of link_id and group: links held out together.")
    ] = None,
    model: ModelOption = "robust",
    method: MethodOption = "map",
    demand_law: LawOption = "poisson",
    fix: Fix = None,
    covariates: Covariate = None,
    choice: ChoiceOption = "logit",
    weight: Weight = None,
    hours: Hours = 1.0,
    close_zones: CloseZones = False,
    pool: Pool = True,
    max_rounds: MaxRounds = 60,
    seed: Seed = 0,
) -> None:
    """Score a fit on counts that it has not seen, beside the prior and GLS."""
    run(lambda: jaxdta.validate, describe_validation, locals())


@app.command()
def assign(
    *,
    network: NetworkFile = None,
    routes: RoutesFile = None,
    demand: DemandFile,
    theta: Annotated[float, typer.Option(help="Sensitivity of route choice, per unit of cost.")],
    out: Out,
    choice: AnyChoiceOption = "logit",
    equilibrium: EquilibriumOption = "stochastic",
    demand_law: LawOption = "poisson",
    dispersion: Annotated[float | None, typer.Option(help="Of negative binomial demand.")] = None,
    weight: Weight = None,
    hours: Hours = 1.0,
    close_zones: CloseZones = False,
    seed: Seed = 0,
) -> None:
    """Find the equilibrium flows of a matrix."""
    run(lambda: jaxdta.assign, describe_assignment, locals())


@app.command()
def simulate(
    *,
    network: NetworkFile = None,
    routes: RoutesFile = None,
    demand: DemandFile,
    days: Annotated[int, typer.Option(help="How many days to draw.")],
    out: Out,
    model: ModelOption = "robust",
    demand_law: LawOption = "poisson",
    dynamics: DynamicsOption = "none",
    memory: Memory = None,
    burn_in: Annotated[
        bool, typer.Option(help="Start learning settled, not from free flow.")
    ] = True,
    series: Annotated[int, typer.Option(help="How many independent runs to draw.")] = 1,
    fix: Fix = None,
    choice: AnyChoiceOption = "logit",
    equilibrium: EquilibriumOption = "stochastic",
    weight: Weight = None,
    hours: Hours = 1.0,
    close_zones: CloseZones = False,
    seed: Seed = 0,
) -> None:
    """Draw days of counts from the model."""
    run(lambda: jaxdta.simulate, describe_simulation, locals())


@app.command()
def forecast(
    fit: Annotated[Path, typer.Argument(metavar="FIT_DIR", help="A fit's folder, or its fit.nc.")],
    *,
    days: Annotated[int, typer.Option(help="How many days to forecast.")],
    network: Annotated[Path | None, typer.Option(help="The network after a change.")] = None,
    out: Out,
    seed: Seed = 0,
) -> None:
    """Forecast the coming days' counts from a fit, with 95% intervals."""
    run(lambda: jaxdta.forecast, describe_forecast, locals())


@app.command()
def sample_flows(
    *,
    routes: Annotated[Path, typer.Option(help="Routes as CSV.")],
    demand: DemandFile,
    counts: CountsFile,
    out: Out,
    network: NetworkFile = None,
    chains: Chains = 8,
    draws: Draws = 1000,
    demand_law: LawOption = "poisson",
    fix: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Set theta, dispersion, missed or spurious."),
    ] = None,
    choice: ChoiceOption = "logit",
    weight: Weight = None,
    hours: Hours = 1.0,
    seed: Seed = 0,
) -> None:
    """Draw the whole route flows that could have produced the counts."""
    run(lambda: jaxdta.sample_flows, describe_flows, locals())
