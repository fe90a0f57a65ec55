"""Run a workflow for a terminal: progress, one clear error, a short summary, the exit status."""

from __future__ import annotations

import gc
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from jaxdta.errors import InputError
from jaxdta.workflows.named_values import named_values

if TYPE_CHECKING:
    from jaxdta import Assignment, Batch, Fit, Forecast, SampledFlows, Simulation, Validation

BAD_INPUT, NOT_CONVERGED = 2, 3
# A run that ends sooner than this shows no progress.
_QUIET_SECONDS = 3


def run(
    workflow: Callable[[], Callable[..., Any]],
    describe: Callable[[Any], Iterator[str]],
    options: dict[str, Any],
) -> None:
    """`workflow` imports and gives the function to call with a command's `options`."""
    began = time.perf_counter()

    def progress(message: str) -> None:
        if (seconds := time.perf_counter() - began) > _QUIET_SECONDS:
            print(f"[{seconds:4.0f} s] {message}", file=sys.stderr, flush=True)

    try:
        options = dict(options)
        options |= options.pop("shared", {})
        if "weight" in options:
            options["weights"] = named_values("--weight", options.pop("weight"))
        if "fix" in options:
            options["fix"] = named_values("--fix", options["fix"])
        _tune_libraries(options.get("device"))
        result = _imported(workflow)(**options, progress=progress)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    errors = getattr(result, "errors", [])
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    for warning in result.summary["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    print(*describe(result), sep="\n")
    if options["out"] is not None:
        print(f"Results are in {options['out']}")
    if errors:
        raise typer.Exit(BAD_INPUT)
    if not result.summary.get("converged", True):
        raise typer.Exit(NOT_CONVERGED)


def _imported(workflow: Callable[[], Callable[..., Any]]) -> Callable[..., Any]:
    """Keep the garbage collector off the libraries' objects, which last as long as the process."""
    if "jax" in sys.modules:
        return workflow()
    gc.disable()
    try:
        return workflow()
    finally:
        gc.freeze()
        gc.enable()


def _tune_libraries(device: str | None) -> None:
    """Settings that JAX and SciPy read on import. The user's own take precedence."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "jaxdta"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # Idle BLAS threads otherwise spin, and take the cores from JAX's.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "8")
    if device == "cpu" and "jax" not in sys.modules:
        # Otherwise JAX starts every device that it finds, which takes seconds and GPU memory.
        os.environ["JAX_PLATFORMS"] = "cpu"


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
    yield f"{_outcome(summary)}: {model}"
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
