"""Turn a study, its counts and the user's options into a problem on the device."""

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxdta.errors import InputError, name_some
from jaxdta.inference.problem import Indices, Pairs, Problem
from jaxdta.likelihood.days import arrange_days
from jaxdta.likelihood.sample import sample_moments
from jaxdta.model.demand_laws import demand_law_named
from jaxdta.model.moments import lay_out_links
from jaxdta.model.padding import pad_like
from jaxdta.model.route_index import lay_out_routes
from jaxdta.model.sparse import mixture
from jaxdta.network.dependence import Conflict, independent_columns, independent_counts
from jaxdta.network.route_set import RouteSet
from jaxdta.network.values import Counts, Network
from jaxdta.workflows.specification import Specification
from jaxdta.workflows.study import Study

# The variance of rounding to whole vehicles. It keeps a link without flow from being certain.
_ROUNDING = 1 / 12
# A prior far below the rest is a stand-in for zero, and says little by how far below it is.
_MOST_TILT = 6.0
_SWEEPS = 5


def build_problem(
    study: Study,
    counts: Counts,
    specification: Specification,
    routes: RouteSet,
    trip_cost: float,
    like: Problem | None = None,
) -> tuple[Problem, str | None]:
    """The problem on these routes, padded `like` an earlier one if it fits.

    Also gives a description of any counts that the plain model cannot produce.
    """
    links, values, conflict = counts.links, counts.values, None
    least_variance, singular = np.full(len(links), _ROUNDING), False
    sample = None
    if specification.least_squares:
        sample = sample_moments(values, correlated=specification.method == "moments")
    elif not specification.robust:
        links, values, least_variance, singular, conflict = _without_dependent_counts(
            study, counts, specification, routes
        )
    route_index, sets = lay_out_routes(routes, study.path_length)
    indices = Indices(
        route_index,
        lay_out_links(routes, links),
        mixture(sets.detours[sets.option_detour], sets.option_set, len(sets.option_set)),
        mixture(routes.incidence, routes.pair, routes.n_pairs),
    )
    problem = Problem(
        indices=pad_like(indices, None if like is None else like.indices, spare=0.15),
        pairs=_number_pairs(study, specification.least_squares) if like is None else like.pairs,
        cost=study.cost,
        choice=study.choice(0.0),
        law=demand_law_named(specification.law),
        trip_cost=jax.device_put(np.float64(trip_cost)),
        congestible=jax.device_put(_congestible(study.network)),
        counted=jax.device_put(links),
        days=arrange_days(values, singular=singular),
        least_variance=jax.device_put(least_variance),
        sample=sample,
    )
    return problem, conflict


def _congestible(network: Network) -> Int[np.ndarray, " congestible"]:
    """The links whose cost rises with flow. Link 0 is always among them, so they are never none."""
    rises = (network.free_flow_time > 0) & (network.alpha > 0) & (network.beta > 0)
    return np.union1d(np.flatnonzero(rises & np.isfinite(network.capacity)), [0])


def _number_pairs(study: Study, linear: bool) -> Pairs:
    origin, origins = pd.factorize(study.demand.origin[study.pairs])
    destination, destinations = pd.factorize(study.demand.destination[study.pairs])
    tilt = np.log(study.trips)
    for zone in (origin, destination) * _SWEEPS:
        tilt -= (np.bincount(zone, tilt) / np.bincount(zone))[zone]
    tilt = np.clip(tilt - np.average(tilt, weights=study.trips), -_MOST_TILT, _MOST_TILT)
    zones = origin.astype(np.int32), destination.astype(np.int32)
    prior, tilt, origin, destination = jax.device_put((study.trips, tilt, *zones))
    return Pairs(prior, tilt, origin, destination, len(origins), len(destinations), linear)


def _without_dependent_counts(
    study: Study, counts: Counts, specification: Specification, routes: RouteSet
) -> tuple[
    Int[np.ndarray, " kept"],
    Float[np.ndarray, "day kept"],
    Float[np.ndarray, " kept"],
    bool,
    str | None,
]:
    """Without noise, a count that follows from others adds nothing, or contradicts them."""
    seen = varying = routes.incidence[:, counts.links]
    certain = np.zeros(len(counts.links))
    if specification.law == "fixed":
        first = np.unique(routes.pair, return_index=True)[1]
        varying = seen - seen[first[routes.pair]]
        if specification.hold_demand:
            seen, certain = varying, seen[first].T @ study.trips
    keep, conflicts = independent_counts(seen, counts.values - certain)
    conflict = _describe(study, counts, conflicts) if conflicts else None
    kept = np.flatnonzero(keep.any(axis=0))
    if not len(kept):
        raise InputError(conflict or "No count can vary in the plain model. Use --model robust.")
    values = np.where(keep, counts.values, np.nan)[:, kept]
    # Enough to survive rounding where a route's probability underflows.
    least_variance = np.full(len(kept), 1e-13 * (1 + np.nanmean(values)))
    if seen is not varying:
        # Fixed demand makes some sums of counts certain. These measure the demand itself.
        measuring = np.setdiff1d(np.arange(len(kept)), independent_columns(varying[:, kept]))
        least_variance[measuring] = _ROUNDING
    singular = len(independent_columns(seen[:, kept])) < len(kept)
    return counts.links[kept], values, least_variance, singular, conflict


def _describe(study: Study, counts: Counts, conflicts: list[Conflict]) -> str:
    ids, first = study.network.link_ids[counts.links], conflicts[0]
    count = counts.values[first.day, first.column]
    basis = f"the counts on {name_some(ids[first.others])}" if len(first.others) else "the routes"
    links = pd.unique(ids[[conflict.column for conflict in conflicts]])
    return (
        f"The counts cannot balance, which the plain model does not allow. On day "
        f"{counts.days[first.day]} link {ids[first.column]} has {count:g}, but {basis} imply "
        f"{count - first.excess:.6g}. Links in conflict: {name_some(links)}. Correct the counts or "
        "the routes, or use the default model, which allows for errors in both."
    )
