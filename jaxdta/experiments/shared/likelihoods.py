"""The three likelihoods of Poisson route flows, for many days and many means at once."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdta.experiments.shared.networks import separate_routes
from jaxdta.likelihood.days import Days, arrange_days
from jaxdta.likelihood.exact import ExactDays, arrange_exact, exact_log_likelihood
from jaxdta.likelihood.gaussian import gaussian_log_likelihood
from jaxdta.likelihood.saddlepoint import (
    SaddlepointDays,
    arrange_saddlepoint,
    saddlepoint_log_likelihood,
)

# Days are taken this many at a time, so that any number of them share compiled code.
_DAYS_AT_A_TIME = 32


def daily_log_likelihoods(
    uses: Int[np.ndarray, "link route"],
    counts: Int[np.ndarray, "day link"],
    route_flows: Float[np.ndarray, "point route"],
) -> dict[str, Float[np.ndarray, "day point"]]:
    """Each day's log-likelihood at each of these means, but for a constant of the day's own."""
    distinct, place = np.unique(counts, axis=0, return_inverse=True)
    given = separate_routes(uses), np.arange(len(uses)), distinct
    saddle, one_day = arrange_saddlepoint(*given), arrange_days(distinct[:1])
    padded = np.arange(len(distinct) + -len(distinct) % _DAYS_AT_A_TIME) % len(distinct)
    parts = padded.reshape(-1, _DAYS_AT_A_TIME)

    def some(rows: np.ndarray) -> SaddlepointDays:
        days = jax.tree.map(lambda part: np.asarray(part)[rows], saddle.days)
        return eqx.tree_at(lambda all: (all.days, all.repeats), saddle, (days, np.ones(1)))

    found = {
        "Gaussian": [_gaussian(route_flows, uses * 1.0, one_day, distinct[at]) for at in parts],
        "saddlepoint": [_saddlepoint(route_flows, some(at)) for at in parts],
        "exact": [_exact(route_flows, arrange_exact(*given))],
    }
    return {name: np.concatenate(values)[place] for name, values in found.items()}


@jax.jit
def _gaussian(route_flows: Array, uses: Array, like: Days, counts: Array) -> Array:
    def at(flow: Array, count: Array) -> Array:
        day = eqx.tree_at(lambda days: days.complete.mean, like, count * 1.0)
        return gaussian_log_likelihood(uses @ flow, uses * flow[None] @ uses.T, day)

    return jax.vmap(jax.vmap(at, (0, None)), (None, 0))(route_flows, counts)


@jax.jit
def _saddlepoint(route_flows: Array, days: SaddlepointDays) -> Array:
    def at(flow: Array, day: tuple) -> Array:
        alone = jax.tree.map(lambda part: part[None], day)
        return saddlepoint_log_likelihood(flow, eqx.tree_at(lambda all: all.days, days, alone))

    return jax.vmap(jax.vmap(at, (0, None)), (None, 0))(route_flows, days.days)


@jax.jit
def _exact(route_flows: Array, days: ExactDays) -> Array:
    """The days share one table of the recursion, and differ in where they read it."""

    def at(flow: Array, roots: Array) -> Array:
        alone = jnp.sign(days.exposure), roots[None]
        day = eqx.tree_at(lambda all: (all.exposure, all.roots), days, alone)
        return exact_log_likelihood(flow, day)

    return jax.lax.map(lambda flow: jax.vmap(at, (None, 0))(flow, days.roots), route_flows).T
