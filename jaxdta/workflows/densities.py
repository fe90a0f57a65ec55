"""The density that NUTS samples for a fit."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from jaxdta.inference.density import CountsTerm, Density
from jaxdta.inference.joint import StaticFlows
from jaxdta.inference.rounds import settle
from jaxdta.likelihood.exact import TINY_MEAN
from jaxdta.model.demand_laws import Fixed
from jaxdta.sampling.flows import flow_sampler
from jaxdta.workflows.calibration import Calibration
from jaxdta.workflows.problem_setup import side_by_side, without_spare
from jaxdta.workflows.small_setup import with_named_conflicts


def density_of(fits: Sequence[Calibration], *, by_sampling: bool = False, seed: int = 0) -> Density:
    """For the periods of one solution. With `by_sampling` the route flows are latent."""
    solution = fits[0].solution
    problem = without_spare(solution.problem, solution.stack, [fit.routes for fit in fits])
    term = _sampled_flows(fits, seed) if by_sampling else CountsTerm()
    return Density(
        problem, solution.posterior, solution.progress.effects, solution.progress.flow, term
    )


def _sampled_flows(fits: Sequence[Calibration], seed: int) -> CountsTerm:
    solution, counts = fits[0].solution, [fit.counts for fit in fits]
    stack, problem, progress = solution.stack, solution.problem, solution.progress
    routes = stack.routes(of_periods := [fit.routes for fit in fits])
    links = np.concatenate([one.links + at * stack.roads_a_period for at, one in enumerate(counts)])
    values = side_by_side(counts, [one.values for one in counts])
    mean = np.asarray(settle(problem, progress.effects, progress.flow).route_flow)[: len(routes)]
    # A route that is unused at the mode may be used elsewhere.
    mean = np.maximum(mean, TINY_MEAN * (np.asarray(problem.pairs.prior)[routes.pair] > 0))
    build = partial(flow_sampler, routes, links, values, mean, problem.law, seed=seed)
    sampler = with_named_conflicts(stack, of_periods, build)
    seen = np.isfinite(values) @ routes.incidence[:, links].T > 0
    return StaticFlows(sampler, jax.device_put(seen | isinstance(problem.law, Fixed)))
