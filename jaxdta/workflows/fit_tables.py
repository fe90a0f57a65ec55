"""A calibration as tables, with the user's ids."""

import math

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float

from jaxdta.inference.estimate import Z
from jaxdta.inference.priors import DEMAND_SPREADS
from jaxdta.model.costs import cost_on_host
from jaxdta.workflows.calibrate import Calibration
from jaxdta.workflows.scores import geh
from jaxdta.workflows.study import Study


def od_table(study: Study, fit: Calibration) -> pd.DataFrame:
    """Every pair of the input. One that uses no link keeps its prior, with the prior's spread.

    `learned` is the share of the prior's variance that the counts removed.
    """
    demand, result, spreads = study.demand, fit.estimate, fit.spreads()
    of_prior = sum(spreads.get(name, 0) ** 2 for name in DEMAND_SPREADS)
    estimate, variance = demand.trips.copy(), np.where(demand.trips > 0, of_prior, 0.0)
    estimate[study.pairs], variance[study.pairs] = result.demand, result.variances.total
    if fit.specification.least_squares:
        columns = {"estimate": estimate} | _normal(estimate, demand.trips * np.sqrt(variance))
    else:
        columns = _lognormal(estimate, variance)
    learned = np.zeros(len(estimate))
    if fit.assumptions.flat:
        learned[study.pairs] = np.isfinite(result.variances.total) & (result.prior_variance > 0)
    elif result.prior_variance.all():
        learned[study.pairs] = np.clip(1 - result.variances.total / result.prior_variance, 0, 1)
    ids = {"origin": demand.origin, "destination": demand.destination, "prior": demand.trips}
    return pd.DataFrame(ids | columns | {"learned": learned})


def link_table(study: Study, fit: Calibration, hours: float) -> pd.DataFrame:
    """Every link. `count` is the mean of its counts as given."""
    result, insight = fit.estimate, fit.estimate.insight
    flow = result.flow
    count, left_out, count_next = np.full((3, len(flow)), np.nan)
    count[fit.counts.links] = np.nanmean(fit.counts.values, axis=0)
    # Without a prior, leaving a count out can leave its flow with nothing to go on.
    if not fit.assumptions.flat:
        left_out[result.informative] = insight.left_out
    useful = (insight.next_gains > 1e-9) & np.isnan(count[insight.next_links])
    count_next[insight.next_links[useful]] = insight.next_gains[useful]
    return pd.DataFrame(
        {
            "link_id": study.network.link_ids,
            "flow": flow,
            **_normal(flow, np.sqrt(result.variances.flow)),
            "cost": study.reported_cost(cost_on_host(study.cost, flow)),
            "count": count,
            "geh": geh(flow, count, hours),
            "left_out": left_out,
            "count_next": count_next,
            "cost_factor": np.exp(result.effects.cost),
        }
    )


def parameter_table(fit: Calibration) -> pd.DataFrame:
    """Theta, the other scalars, the spreads and the day effects. A held one has no spread."""
    result, spreads = fit.estimate, fit.progress.spreads
    rows = {
        "theta": {
            "estimate": fit.theta(),
            "sd": (fit.theta() + 1 / fit.trip_cost) * math.sqrt(result.variances.theta),
            "lower": fit.theta(result.theta_interval[0]),
            "upper": fit.theta(result.theta_interval[1]),
        }
    }
    for name in fit.specification.scalars():
        effect, variance = getattr(result.effects, name), getattr(result.variances, name)
        if name == "exponent":
            rows[name] = {"estimate": 1 + effect} | _normal(1 + effect, np.sqrt(variance))
        elif name != "theta":
            rows[name] = _lognormal(np.exp(effect), variance)
    for name in fit.assumptions.learned:
        rows[name] = _lognormal(math.exp(spreads.log[name]), float(spreads.log_sd[name]) ** 2)
    rows |= {name: _lognormal(value, 0.0) for name, value in fit.specification.fixed.items()}
    if fit.screening is not None:
        names, effects, variances, _ = fit.screening.effects
        for name, effect, variance in zip(names, effects, variances, strict=True):
            rows[f"day:{name}"] = _lognormal(math.exp(effect), variance)
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float).reset_index(names="name")


def outlier_table(study: Study, fit: Calibration) -> pd.DataFrame:
    """Each count that the fit set aside, with what its link and day led one to expect."""
    counts, screening = fit.counts, fit.screening
    if screening is None:
        return pd.DataFrame(columns=["day", "link_id", "count", "expected", "reason"])
    day, link = np.nonzero(screening.odd_count)
    series = {} if counts.series is None else {"series": counts.series[day]}
    return pd.DataFrame(
        {
            "day": counts.days[day],
            "link_id": study.network.link_ids[counts.links[link]],
            "count": counts.values[day, link],
            "expected": screening.expected[day, link],
            "reason": np.where(screening.odd_day[day], "odd day", "odd count"),
            **series,
        }
    )


def _normal(mean: Float[np.ndarray, " n"], sd: Float[np.ndarray, " n"]) -> dict:
    return {"sd": sd, "lower": np.maximum(mean - Z * sd, 0), "upper": mean + Z * sd}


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
