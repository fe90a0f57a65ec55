"""Put the periods' routes and data on the device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxdta.inference.indices import Indices
from jaxdta.inference.problem import Pooling, Problem
from jaxdta.likelihood.days import arrange_days
from jaxdta.likelihood.sample import sample_moments
from jaxdta.model.demand_laws import demand_law_named
from jaxdta.model.moments import lay_out_links
from jaxdta.model.padding import pad_like
from jaxdta.model.route_index import lay_out_routes
from jaxdta.model.sparse import mixture
from jaxdta.network.route_set import RouteSet
from jaxdta.network.values import Counts
from jaxdta.workflows.fitting.plain_counts import used_counts
from jaxdta.workflows.fitting.small_setup import arrange_small, with_named_conflicts
from jaxdta.workflows.fitting.source_setup import build_sources
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.fitting.unknowns import Unknowns


def build_problem(
    stack: Stack,
    counts: Sequence[Counts],
    specification: Specification,
    unknowns: Unknowns,
    routes: Sequence[RouteSet],
    like: Problem | None = None,
) -> tuple[Problem, str | None]:
    """The problem on each period's counts and routes, padded `like` an earlier one if it fits.

    Also gives a description of any counts that the plain model cannot produce.
    """
    used = [
        used_counts(period.study, its_counts, specification, its_routes)
        for period, its_counts, its_routes in zip(stack.periods, counts, routes, strict=True)
    ]
    n_roads = stack.roads_a_period
    links = np.concatenate([one.links + at * n_roads for at, one in enumerate(used)])
    values = side_by_side(counts, [one.values for one in used])
    all_routes = stack.routes(routes)
    indices = pad_like(_lay_out(stack, all_routes, links), like and like.indices, spare=0.15)
    sources, subjects = build_sources(stack, all_routes, len(indices.routes.pair))
    pooling = None
    if stack.pooled:
        detector = pd.factorize(np.array([*links % n_roads, *subjects], object))[0]
        pooling = Pooling(*jax.device_put((links // n_roads, detector)))
    conflict = next((one.conflict for one in used if one.conflict), None)
    sample = small = None
    if specification.likelihood != "gaussian" and not conflict:
        arrange = partial(arrange_small, specification.likelihood, all_routes, links, values)
        small = with_named_conflicts(stack, routes, arrange)
    if specification.least_squares:
        sample = sample_moments(values, correlated=specification.method == "moments")
    n_blocks = len(stack.periods) if stack.n_links == stack.n_roads else 1
    rises = stack.links(np.isin(np.arange(n_roads), stack.periods[0].study.congestible))
    problem = Problem(
        indices=indices,
        pairs=unknowns.pairs,
        behaviour=unknowns.behaviour,
        law=demand_law_named(specification.law),
        # Link 0 is always among them, so that they are never none.
        congestible=jax.device_put(np.union1d(np.flatnonzero(np.split(rises, n_blocks)[0]), [0])),
        counted=jax.device_put(links),
        days=arrange_days(values, singular=any(one.singular for one in used)),
        least_variance=jax.device_put(np.concatenate([one.least_variance for one in used])),
        n_roads=stack.n_roads,
        n_blocks=n_blocks,
        sample=sample,
        sources=sources,
        pooling=pooling,
        small=small,
    )
    return problem, conflict


def without_spare(problem: Problem, stack: Stack, routes: Sequence[RouteSet]) -> Problem:
    """The same problem with no room for more routes, which is up to three times as quick."""
    all_routes = stack.routes(routes)
    indices = pad_like(_lay_out(stack, all_routes, np.asarray(problem.counted)))
    sources, _ = build_sources(stack, all_routes, len(indices.routes.pair))
    return replace(problem, indices=indices, sources=sources)


def _lay_out(stack: Stack, routes: RouteSet, counted: np.ndarray) -> Indices:
    study = stack.periods[0].study
    length = None if study.path_length is None else stack.links(study.path_length)
    route_index, sets = lay_out_routes(routes, length)
    n_pairs = len(study.pairs)
    return Indices(
        route_index,
        lay_out_links(routes, counted),
        mixture(sets.detours[sets.option_detour], sets.option_set, len(sets.option_set)),
        mixture(routes.incidence, routes.pair, routes.n_pairs),
        mixture(routes.incidence, routes.pair % n_pairs, n_pairs) if stack.pooled else None,
    )


def side_by_side(
    counts: Sequence[Counts], values: Sequence[Float[np.ndarray, "day counted"]]
) -> Float[np.ndarray, "day counted"]:
    """One row for each day of any period."""
    frames = [
        pd.DataFrame(its_values, [one.days if one.series is None else one.series, one.days])
        for one, its_values in zip(counts, values, strict=True)
    ]
    return pd.concat(frames, axis=1).to_numpy()
