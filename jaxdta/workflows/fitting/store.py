"""Reduce a fit to what fit.nc holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import jax
import numpy as np
from scipy import linalg

from jaxdta.inference.link_space import FLAT_VARIANCE
from jaxdta.inference.pairs import CELLS
from jaxdta.inference.priors import DAILY_SPREADS, LASTING_SPREADS
from jaxdta.io.stored import StoredFit, StoredPeriod, StoredRoads
from jaxdta.network.calendar import Calendar
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.fit_tables import scalar_row
from jaxdta.workflows.given.families import CHOICES, COSTS
from jaxdta.workflows.given.inputs import Inputs

# Keeps a covariance that is singular but for rounding positive definite.
_JITTER = 1e-10


def stored_fit(fits: Sequence[Calibration], inputs: Inputs, failure: str | None) -> StoredFit:
    study = fits[0].period.study
    network, demand = study.network, study.demand
    zones = {*demand.origin.tolist(), *demand.destination.tolist()} if inputs.close_zones else ()
    roads = StoredRoads(
        link_id=network.link_ids,
        from_node=network.from_node,
        to_node=network.to_node,
        free_flow_time=network.free_flow_time,
        capacity=network.capacity,
        alpha=network.alpha,
        beta=network.beta,
        **_named("column_name", "column_value", network.attributes),
        cost=COSTS.name_of(type(study.time)),
        choice=CHOICES.name_of(study.choice_model),
        path_length=study.path_length,
        closed_node=np.array(sorted(network.closed_nodes.union(zones)), str),
        hours=float(inputs.hours),
        demand_law=fits[0].solution.specification.law,
    )
    return StoredFit(roads, tuple(_period(fit, inputs, failure) for fit in fits))


def _period(fit: Calibration, inputs: Inputs, failure: str | None) -> StoredPeriod:
    study, solution = fit.period.study, fit.solution
    starts, route_links = fit.routes.tree.listed()
    pairs = study.travelling
    zones, (origin, destination) = np.unique([pairs.origin, pairs.destination], return_inverse=True)
    scalars = {name: scalar_row(fit, name)["estimate"] for name in solution.unknowns.units}
    estimated = {name: scalars[f"weight:{name}"] for name in fit.period.attributes}
    weights = dict(inputs.weights or {}) | estimated
    added = sum(estimated[name] * values for name, values in fit.period.attributes.items())
    effects = solution.estimate.mode.parameters
    factors = {name: math.exp(effects[name]) for name in solution.specification.of_cost}
    parts = _uncertainty(fit) | _spreads(fit) | _days(fit) | _learning(fit)
    return StoredPeriod(
        period=fit.counts.period,
        converged=solution.converged,
        failure=failure,
        zone_id=zones,
        origin=origin,
        destination=destination,
        demand=fit.demand,
        route_pair=fit.routes.pair,
        route_size=np.diff(starts).astype(np.int32),
        route_links=route_links,
        flow=fit.flow,
        flow_sd=np.sqrt(fit.of_links(solution.estimate.variances.flow)),
        fixed_cost=np.asarray(study.cost.fixed) + added,
        cost_factor=np.exp(fit.of_links(solution.estimate.mode.cost_error)),
        weight_name=np.array(list(weights), str),
        weight=np.array(list(weights.values()), float),
        **_named("factor_name", "factor", factors),
        theta=fit.theta,
        theta_sd=scalar_row(fit, "theta")["sd"],
        dispersion=scalars.get("dispersion", 0.0),
        **parts,
    )


def _named(names: str, values: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """A mapping as two variables, or as none if it is empty."""
    return {names: np.array([*given]), values: np.array([*given.values()])} if given else {}


def _uncertainty(fit: Calibration) -> dict[str, Any]:
    """The prior, and the counts' errors. What pooled periods share is added to a period's own."""
    solution, posterior = fit.solution, fit.solution.posterior
    variances, pairs = jax.device_get((posterior.expected_variances, solution.problem.pairs))
    prior = {kind: float(np.mean(value)) for kind, value in variances.items()}
    prior |= {kind: prior[kind] + prior.get("zone", 0.0) for kind in ("origin", "destination")}
    of_cells = sum(pairs.terms[kind].variance(variances[kind]) for kind in CELLS if kind in prior)
    stated = fit.period.study.travelling.sd
    unit = FLAT_VARIANCE if posterior.assumptions.flat else 1.0
    period, links = np.divmod(solution.problem.counted_links(), solution.stack.roads_a_period)
    rows = np.flatnonzero(period == fit.place)
    errors = np.asarray(posterior.noise.of_mean)[np.ix_(rows, rows)]
    errors[np.diag_indices_from(errors)] *= 1 + _JITTER
    factor = linalg.cholesky(errors.T, lower=True, overwrite_a=True, check_finite=False)
    return {
        f"{kind}_sd": math.sqrt(unit * (prior[kind] + prior.get(f"period_{kind}", 0.0)))
        for kind in ("scale", "origin", "destination", "cell", "cost")
    } | {
        "pair_sd": np.sqrt(unit * fit.of_pairs(of_cells + 0 * pairs.prior)).astype(np.float32),
        "pair_stated": None if stated is None else ~np.isnan(stated),
        "counted_link": links[rows],
        "mean_count": np.asarray(posterior.noise.mean)[rows],
        "error_factor": factor[np.tri(len(rows), dtype=bool)].astype(np.float32),
        "lasting_sd": np.sqrt(np.asarray(posterior.lasting)[rows]),
    }


def _spreads(fit: Calibration) -> dict[str, Any]:
    spreads = fit.solution.spreads()
    by_pair = fit.of_pairs(fit.dynamics.by_pair if fit.dynamics else fit.solution.pair_factors())
    return {"pair_noise": by_pair.astype(np.float32), "flow_noise": fit.daily_flow_noise()} | {
        name: math.hypot(spreads.get(name, 0.0), spreads.get(f"period_{name}", 0.0))
        for name in DAILY_SPREADS | LASTING_SPREADS
    }


def _days(fit: Calibration) -> dict[str, Any]:
    """The days fitted, and what of their factors can be known in advance: the weekday's part."""
    given, kept = fit.counts, (fit.screening or fit).counts
    factor = np.exp(fit.screening.effects.of_day) if fit.screening else np.ones(len(given.days))
    factor, calendar, of_weekday = factor / factor.mean(), Calendar.of(given.days), np.ones(7)
    if fit.screening and any(name.startswith("weekday=") for name in fit.screening.effects.names):
        for weekday in np.unique(calendar.weekday) if calendar.dated else ():
            of_weekday[weekday] = factor[calendar.weekday == weekday].mean()
    rest = float(np.std(factor / of_weekday[calendar.weekday]))
    return {
        "day": kept.days,
        "series": kept.series,
        "weekday_factor": of_weekday,
        "covariate_sd": rest,
    }


def _learning(fit: Calibration) -> dict[str, Any]:
    if (learned := fit.dynamics) is None or learned.counts is None:
        return {}
    known = {field.name for field in fields(StoredPeriod)}
    return {name: row["estimate"] for name, row in learned.rows.items() if name in known} | {
        "count": learned.counts,
        "least_variance": np.asarray(fit.solution.problem.least_variance),
        "rate_covariance": learned.rate_covariance,
        "memory": learned.memory if learned.found else None,
        "from_free_flow": learned.from_free_flow,
        "scanned": learned.scanned,
        "working_days": learned.working_days,
    }
