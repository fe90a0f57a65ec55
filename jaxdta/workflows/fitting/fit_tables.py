"""A calibration as tables, with the user's ids."""

import math

import jax
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float
from scipy.special import gammaincinv, ndtr

from jaxdta.inference.pair_noise import PAIR_SPREAD
from jaxdta.inference.priors import ROBUST_DEMAND_SPREADS
from jaxdta.inference.profile import Z
from jaxdta.report.scores import geh
from jaxdta.workflows.fitting.calibration import Calibration, Solution

# Below this shape, more variance would lower a gamma law's upper bound.
_LEAST_SHAPE = 0.04


def od_table(fit: Calibration) -> pd.DataFrame:
    """Every pair of the input. One that uses no link keeps its prior, with the prior's spread."""
    study, solution = fit.period.study, fit.solution
    demand, estimate = study.demand, study.demand.trips.copy()
    estimate[study.pairs], variance = fit.demand, _prior_variance(fit)
    variance[study.pairs] = fit.of_pairs(solution.estimate.variances.total)
    variance[estimate == 0] = 0
    if solution.specification.least_squares:
        prior = demand.trips.copy()
        prior[study.pairs] = fit.prior
        columns = {"estimate": estimate} | _normal(estimate, prior * np.sqrt(variance))
    else:
        columns = (_gamma if solution.specification.robust else _lognormal)(estimate, variance)
    learned, (cost, daily_sd) = np.zeros(len(estimate)), np.full((2, len(estimate)), np.nan)
    daily_sd[study.pairs] = np.sqrt(fit.of_pairs(solution.estimate.mode.daily_variance))
    learned[study.pairs] = _learned_demand(fit) * (fit.demand > 0)
    cost[study.pairs] = fit.routes.least(
        fit.routes.along(fit.of_links(solution.estimate.mode.cost))
    )
    ids = {"origin": demand.origin, "destination": demand.destination, "prior": demand.trips}
    return pd.DataFrame(ids | columns | {"learned": learned, "cost": cost, "daily_sd": daily_sd})


def _prior_variance(fit: Calibration) -> Float[np.ndarray, " listed"]:
    """Relative to each pair's prior, from its zones and its cell."""
    demand, spreads = fit.period.study.demand, fit.solution.spreads()
    squares = {name: spreads.get(name, 0.0) ** 2 for name in ROBUST_DEMAND_SPREADS}
    trips, of_size = np.where(demand.trips > 0, demand.trips, np.inf), squares.pop("cell_noise")
    variance = sum(squares.values()) + squares["zone_sd"] + of_size / trips
    variance *= not fit.solution.unknowns.assumptions.flat
    if demand.sd is None:
        return variance
    return np.where(np.isnan(demand.sd), variance, (demand.sd / trips) ** 2)


def _learned_demand(fit: Calibration) -> Float[np.ndarray, " pair"]:
    """The share of the prior's variance that the data removed. The scale is left out of it."""
    solution = fit.solution
    variances = jax.device_get(solution.posterior.expected_variances)
    variances |= {"scale": 0.0, "period_scale": 0.0}
    before = fit.of_pairs(solution.unknowns.unsurveyed.total_variance(variances))  # pyright: ignore[reportArgumentType]
    after = fit.of_pairs(solution.estimate.variances.total)
    if solution.unknowns.assumptions.flat:
        return 1.0 * (np.isfinite(after) & (before > 0))
    return np.clip(1 - np.divide(after, before, np.ones_like(after), where=before > 0), 0, 1)


def link_table(fit: Calibration, hours: float) -> pd.DataFrame:
    """Every link. `count` is the mean of its counts as given."""
    study, solution, flow = fit.period.study, fit.solution, fit.flow
    result, insight = solution.estimate, solution.estimate.insight
    count, kept = np.full((2, len(flow)), np.nan)
    kept[fit.counts.links] = np.where(fit.dead(), np.nan, fit.mean_counts())
    count[fit.counts.links] = np.nanmean(fit.counts.values, axis=0)
    # Without a prior, leaving a count out can leave its flow with nothing to go on.
    left_out = np.nan if solution.unknowns.assumptions.flat else insight.left_out
    # Counts cannot tell a detector's lasting error from the model's own on that link.
    variance = fit.of_links(result.variances.flow) + np.isnan(kept) * fit.lasting_variance()
    useful = insight.next_gains > 1e-9
    count_next = fit.on_links(insight.next_links[useful], insight.next_gains[useful])
    return pd.DataFrame(
        {
            "link_id": study.network.link_ids,
            "flow": flow,
            **_normal(flow, np.sqrt(variance)),
            "cost": study.reported_cost(fit.of_links(result.mode.cost)),
            "count": count,
            "geh": geh(flow, count, hours),
            "left_out": fit.on_counted(left_out),
            "count_next": np.where(np.isnan(count), count_next, np.nan),
            "cost_factor": np.exp(fit.of_links(result.mode.cost_error)),
            "count_kept": kept,
        }
    )


def parameter_table(fit: Calibration) -> pd.DataFrame:
    """Theta, the other scalars, the spreads and the day effects. A held one has no spread."""
    solution = fit.solution
    spreads = solution.progress.spreads
    rows = {name: scalar_row(fit, name) for name in solution.unknowns.units}
    if fit.dynamics is not None:
        rows |= fit.dynamics.rows
    if fit.period.survey is not None:
        rows["coverage"] = _coverage(fit.solution)
    for name in solution.unknowns.assumptions.learned:
        rows[name] = _lognormal(math.exp(spreads.log[name]), float(spreads.log_sd[name]) ** 2)
    if (noise := solution.progress.pair_noise) is not None:
        rows[PAIR_SPREAD] = _lognormal(math.exp(noise.log_spread), float(noise.log_spread_sd) ** 2)
    rows |= {name: _lognormal(value, 0.0) for name, value in solution.specification.held().items()}
    if fit.screening is not None:
        names, effects, variances, _ = fit.screening.effects
        for name, effect, variance in zip(names, effects, variances, strict=True):
            rows[f"day:{name}"] = _lognormal(math.exp(effect), variance)
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float).reset_index(names="name")


def scalar_row(fit: Calibration, name: str) -> dict[str, float]:
    """`learned` is the share of the prior's variance that the data removed."""
    result, unit = fit.solution.estimate, fit.solution.unknowns.units[name]
    effect, variance = (fit.own(part.parameters[name]) for part in (result.mode, result.variances))
    sd = math.sqrt(variance)
    ends = (
        map(fit.own, result.theta_interval)
        if name == "theta"
        else (effect - Z * sd, effect + Z * sd)
    )
    lower, upper = unit.value(np.fromiter(ends, float))
    prior_sd = fit.solution.specification.prior(name).sd
    if name in (outlying := fit.solution.specification.outlying()):
        prior_sd = math.sqrt(prior_sd**2 + outlying[name].share * outlying[name].sd ** 2)
    return {
        "estimate": float(unit.value(effect)),
        "sd": unit.slope(effect) * sd,
        "lower": lower,
        "upper": upper,
        "learned": max(1 - variance / prior_sd**2, 0.0) if prior_sd else 0.0,
    }


def _coverage(solution: Solution) -> dict:
    """The share of the surveyed periods' trips that the survey reports."""
    places, survey = solution.stack.survey()
    seen = ~np.isnan(survey)
    demand = solution.stack.by_period(solution.estimate.mode.demand)[places].sum(axis=0)[seen]
    reported, error_sd = survey[seen].sum(), solution.spreads()["survey_sd"]
    of_reports = 1 / reported + error_sd**2 * (demand @ demand) / demand.sum() ** 2
    of_demand = solution.estimate.variances.parameters["trips"]
    return _lognormal(reported / demand.sum(), of_reports + of_demand)


def outlier_table(fit: Calibration) -> pd.DataFrame:
    """Each count that the fit set aside, with what its link and day led one to expect."""
    counts, screening = fit.counts, fit.screening
    if screening is None:
        return pd.DataFrame(columns=["day", "link_id", "count", "expected", "reason"])
    dead = fit.dead()[None] & ~np.isnan(counts.values)
    reason = np.full(dead.shape, "dead detector", object)
    reason[screening.odd_count] = screening.reasons()
    expected = np.where(dead, fit.flow[counts.links][None], screening.expected)
    day, link = np.nonzero(screening.odd_count | dead)
    series = {} if counts.series is None else {"series": counts.series[day]}
    return pd.DataFrame(
        {
            "day": counts.days[day],
            "link_id": fit.period.study.network.link_ids[counts.links[link]],
            "count": counts.values[day, link],
            "expected": expected[day, link],
            "reason": reason[day, link].astype(str),
            **series,
        }
    )


def _normal(mean: Float[np.ndarray, " n"], sd: Float[np.ndarray, " n"]) -> dict:
    return {"sd": sd, "lower": np.maximum(mean - Z * sd, 0), "upper": mean + Z * sd}


def _gamma(mean: Float[np.ndarray, " n"], relative_variance: Float[np.ndarray, " n"]) -> dict:
    """Columns for a quantity with a gamma law, which comes near 0 if it is poorly known."""
    sd = mean * np.sqrt(relative_variance)
    shape = 1 / relative_variance.clip(np.finfo(float).eps, 1 / _LEAST_SHAPE)
    lower, upper = (mean * gammaincinv(shape, ndtr(z)) / shape for z in (-Z, Z))
    lower, upper = np.where(sd == 0, mean, lower), np.where(sd == 0, mean, upper)
    unbounded = np.isinf(sd)
    return {"estimate": mean, "sd": sd, "lower": lower, "upper": np.where(unbounded, sd, upper)}


def _lognormal(median: Float[ArrayLike, " *n"], log_variance: Float[ArrayLike, " *n"]) -> dict:
    """Columns for a quantity whose log is normal. `sd` is to first order."""
    log_sd = np.sqrt(log_variance)
    unbounded = np.isinf(log_sd)
    log_sd = np.where(unbounded, 0, log_sd)
    return {
        "estimate": median,
        "sd": np.where(unbounded, np.inf, median * log_sd)[()],
        "lower": np.where(unbounded, 0, median * np.exp(-Z * log_sd))[()],
        "upper": np.where(unbounded, np.inf, median * np.exp(Z * log_sd))[()],
    }
