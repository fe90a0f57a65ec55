"""The few lines that each command prints of its result."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxdta import (
        Assignment,
        Batch,
        Check,
        ExperimentResult,
        Fit,
        Forecast,
        PreparedCounts,
        SampledFlows,
        Simulation,
        Validation,
    )


def _outcome(summary: dict[str, Any]) -> str:
    verdict = "Converged" if summary["converged"] else "NOT CONVERGED"
    return f"{verdict} in {summary['timings']['total']:.1f} s"


def _percent(value: float | None) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:.1f}%"


def _intrazonal(summary: dict[str, Any]) -> Iterator[str]:
    if trips := summary["intrazonal_trips"]:
        yield f"Inside zones: {trips:,.1f} trips, which use no link and stay as given"


def describe_fit(result: Fit) -> Iterator[str]:
    summary = result.summary
    likelihood = summary["likelihood"].replace("gaussian", "Gaussian")
    model = f"{summary['model']} model, {summary['method']}, {likelihood} likelihood"
    outcome = "Converged" if summary["converged"] else "FAILED"
    yield f"{outcome} in {summary['timings']['total']:.1f} s: {model}"
    yield f"Why this likelihood: {summary['likelihood_reason']}"
    yield f"Trips: {summary['trips']:,.1f} (prior {summary['prior_trips']:,.1f})"
    yield from _intrazonal(summary)
    shown = result.parameters["name"].isin(["theta", "switch_rate", "learning_rate"])
    for row in result.parameters[shown].to_dict("records"):
        period = f" in period {row['period']}" if "period" in row else ""
        interval = f"{row['lower']:.3g} to {row['upper']:.3g}"
        yield f"{row['name']}{period}: {row['estimate']:.3g} (95%: {interval})"
    yield f"GEH below 5 on {summary['geh_below_5']:.0%} of counted links"
    fitted, left_out = (_percent(summary[f"error_{kind}"]) for kind in ("in_sample", "left_out"))
    yield f"Error on counted links: {fitted} as fitted, {left_out} with each left out"
    yield f"Log-likelihood: {summary['log_likelihood']:,.2f}"
    yield from _chains(summary)
    for later in (period["later_days"] for period in summary["periods"] if "later_days" in period):
        yield (
            f"Log score a day, last {later['days']:,} days: {later['learning_log_score']:,.2f}"
            f", and {later['static_log_score']:,.2f} for the static model"
        )
    yield "Verdict ({grade}): {headline} {advice}".format(**summary["verdict"])


def describe_batch(result: Batch) -> Iterator[str]:
    summary = result.summary
    yield (
        f"Cases: {summary['done']:,} done, {summary['not_converged']:,} not converged, "
        f"{summary['failed']:,} failed, in {summary['timings']['total']:.1f} s"
    )
    if summary["reused"]:
        yield f"Unchanged, and so not fitted again: {summary['reused']:,}"


def describe_forecast(result: Forecast) -> Iterator[str]:
    days, links = (result.counts[column].nunique() for column in ("day", "link_id"))
    yield f"{_outcome(result.summary)}: {days:,} days on {links:,} links"


def describe_validation(result: Validation) -> Iterator[str]:
    yield f"{_outcome(result.summary)}: {result.summary['options']['hold_out']} held out"
    for row in result.scores.to_dict("records"):
        yield (
            f"{row['method']:>5}: error {_percent(row['error'])}, GEH below 5 on "
            f"{row['geh_below_5']:.0%}, 95% intervals cover {row['coverage']:.0%}"
        )


def describe_assignment(result: Assignment) -> Iterator[str]:
    summary = result.summary
    yield f"{_outcome(summary)}: {summary['trips']:,.1f} trips, {summary['routes']:,} routes"
    yield from _intrazonal(summary)
    yield f"Beckmann objective: {summary['beckmann']:,.2f}"


def describe_simulation(result: Simulation) -> Iterator[str]:
    summary = result.summary
    values = ", ".join(f"{name} {value:.3g}" for name, value in summary["parameters"].items())
    yield f"{_outcome(summary)}: {len(result.counts):,} counts, with {values}"
    yield from _intrazonal(summary)


def describe_flows(result: SampledFlows) -> Iterator[str]:
    summary = result.summary
    yield f"{_outcome(summary)}: routes {summary['routes']:,}, days {summary['days']:,}"
    yield from _chains(summary)


def _chains(summary: dict[str, Any]) -> Iterator[str]:
    if run := summary.get("sampler"):
        yield (
            f"{run['chains']:,} x {run['draws']:,} draws: at worst {run['min_ess']:,.0f} "
            f"effective draws, and R-hat {run['max_rhat']:.3f}"
        )


def describe_counts(result: PreparedCounts) -> Iterator[str]:
    summary = result.summary
    minutes = " and ".join(f"{length:g}" for length in summary["reading_minutes"])
    yield f"{summary['counts']:,} counts on {summary['days']:,} days ({minutes}-minute readings)"
    for name, hours in summary["hours"].items():
        yield f"Fit {name} with --hours {hours:g}"


def describe_check(result: Check) -> Iterator[str]:
    summary = result.summary
    if not result.errors:
        yield f"Network: {summary['links']:,} links"
        yield f"Demand: {summary['trips']:,.1f} trips in {summary['pairs']:,} pairs"
        yield (
            f"Counts: {summary['counts']:,} on {summary['counted_links']:,} links "
            f"(days: {summary['days']:,}, periods: {summary['periods']:,})"
        )
    verdict = "Not ready to fit" if result.errors else "Ready to fit"
    yield f"{verdict} (errors: {len(result.errors):,}, warnings: {len(summary['warnings']):,})"


def describe_experiment(result: ExperimentResult) -> Iterator[str]:
    yield from result.findings
    if not result.summary["converged"]:
        yield "NOT CONVERGED: too many fits failed for these findings to be trusted"
