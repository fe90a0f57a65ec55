"""A calibration as tables, with the user's ids."""

import math

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float

from jaxdta.inference.estimate import Z
from jaxdta.inference.priors import DEMAND_SPREADS
from jaxdta.model.costs import cost_on_host
from jaxdta.workflows.calibrate import Calibration
from jaxdta.workflows.problem_setup import Specification
from jaxdta.workflows.study import Study


def od_table(study: Study, fit: Calibration) -> pd.DataFrame:
    """Every pair of the input. One that uses no link keeps its prior, with the prior's spread."""
    demand, result = study.demand, fit.estimate
    spreads = fit.assumptions.variances(fit.progress.spreads.log)
    of_prior = sum(float(spreads.get(name, 0)) for name in DEMAND_SPREADS)
    estimate, variance = demand.trips.copy(), np.where(demand.trips > 0, of_prior, 0)
    estimate[study.pairs], variance[study.pairs] = result.demand, result.variances.log_demand
    ids = {"origin": demand.origin, "destination": demand.destination, "prior": demand.trips}
    return pd.DataFrame(ids | _lognormal(estimate, variance))


def link_table(study: Study, fit: Calibration, hours: float) -> pd.DataFrame:
    """Every link. `count` is the mean of its counts, and GEH compares hourly flows."""
    flow, sd = fit.estimate.flow, np.sqrt(fit.estimate.variances.flow)
    count = np.full(len(flow), np.nan)
    count[fit.counts.links] = np.nanmean(fit.counts.values, axis=0)
    total = np.where(flow + count == 0, 1, flow + count)
    return pd.DataFrame(
        {
            "link_id": study.network.link_ids,
            "flow": flow,
            "sd": sd,
            "lower": np.maximum(flow - Z * sd, 0),
            "upper": flow + Z * sd,
            "cost": study.reported_cost(cost_on_host(study.cost, flow)),
            "count": count,
            "geh": np.sqrt(2 * (flow - count) ** 2 / total / hours),
            "cost_factor": np.exp(fit.estimate.effects.cost),
        }
    )


def parameter_table(specification: Specification, fit: Calibration) -> pd.DataFrame:
    """Theta, the other scalars and the spreads. A held one has no spread."""
    result, spreads = fit.estimate, fit.progress.spreads
    theta, (lower, upper) = float(result.effects.theta), result.theta_interval
    rows = {
        "theta": {
            "estimate": math.expm1(theta) / fit.trip_cost,
            "sd": math.exp(theta) * math.sqrt(result.variances.theta) / fit.trip_cost,
            "lower": math.expm1(lower) / fit.trip_cost,
            "upper": math.expm1(upper) / fit.trip_cost,
        }
    }
    for name in specification.scalars():
        log, variance = getattr(result.effects, name), getattr(result.variances, name)
        rows.setdefault(name, _lognormal(np.exp(log), variance))
    for name in fit.assumptions.learned:
        rows[name] = _lognormal(math.exp(spreads.log[name]), float(spreads.log_sd[name]) ** 2)
    rows |= {name: _lognormal(value, 0.0) for name, value in specification.fixed.items()}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float).reset_index(names="name")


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
