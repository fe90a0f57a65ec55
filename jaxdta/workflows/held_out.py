"""Predict the counts that a fit has not seen, by the fit, the prior and least squares."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import stdtrit

from jaxdta.inference.priors import TAIL_DEGREES
from jaxdta.inference.profile import Z
from jaxdta.network.day_effects import day_factors
from jaxdta.network.values import Counts
from jaxdta.workflows.fitting.calibrate import Search, calibrate
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.specification import specify
from jaxdta.workflows.given.loading import load_network
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.given.routing import Start


def predict_unseen(fit: Calibration, start: Start, unseen: Counts, search: Search) -> pd.DataFrame:
    """The rivals are lent the fit's theta, and GLS its cell spread only if the user fixed that."""
    study, fixed = fit.period.study, fit.solution.specification.fixed
    lent = {"theta": fit.theta} | {name: fixed[name] for name in fixed.keys() & {"cell_sd"}}
    bare = [Period(study, replace(fit.counts, covariates={}))]
    (gls,) = calibrate(bare, specify("plain", "gls", "poisson", lent, bare), search)
    prior = load_network(study, start, study.cost, fit.theta, search.report)
    methods = {
        "fit": (fit.flow, _prediction_variance(fit), fit.solution.converged),
        "prior": (np.asarray(prior.state.flow), 0 * fit.flow, prior.converged),
        "gls": (gls.flow, _prediction_variance(gls), gls.solution.converged),
    }
    level = 1.0
    if fit.screening is not None:
        factors = day_factors(fit.screening.effects, fit.counts, unseen)
        level = np.nanmean(factors[:, None] + 0 * unseen.values, axis=0)
    links, number = unseen.links, np.isfinite(unseen.values).sum(axis=0)
    count = np.nanmean(unseen.values, axis=0)
    tables = []
    for name, (flow, variance, converged) in methods.items():
        flow = flow[links] * (level if name == "fit" else 1)
        daily = _daily_variance(_daily_spreads(fit) if name == "fit" else {}, flow)
        reach = Z * np.sqrt(variance[links] + daily / number)
        columns = {"method": name, "link_id": study.network.link_ids[links], "count": count}
        columns |= {"flow": flow, "lower": np.maximum(flow - reach, 0), "upper": flow + reach}
        tables.append(pd.DataFrame(columns | {"converged": converged}))
    return pd.concat(tables)


def _prediction_variance(fit: Calibration) -> Float[np.ndarray, " link"]:
    """The flow's variance and its lasting error's, as the normal with the same 95% interval."""
    of_flow = fit.of_links(fit.solution.estimate.variances.flow)
    return of_flow + fit.lasting_variance() * (stdtrit(TAIL_DEGREES, 0.975) / Z) ** 2


def _daily_spreads(fit: Calibration) -> dict[str, float]:
    spreads, effects = fit.solution.spreads(), fit.solution.estimate.mode.parameters
    if "dispersion" in fit.solution.unknowns.units:
        spreads["demand_sd"] = math.exp(effects["dispersion"] / 2)
    return spreads | {"flow_noise": fit.daily_flow_noise()}


def _daily_variance(
    spreads: Mapping[str, float], flow: Float[np.ndarray, " link"]
) -> Float[np.ndarray, " link"]:
    """A day's variance about the mean flow. Its `demand_sd` term is an upper bound."""

    def total(*names: str) -> float:
        return sum(spreads.get(name, 0) ** 2 for name in names)

    relative = total("count_sd", "day_sd", "period_day_sd", "demand_sd")
    return (
        spreads.get("flow_noise", 1) ** 2 + total("count_noise", "demand_noise")
    ) * flow + relative * flow**2
