"""The likelihood of complete, exact counts, by following the nonlinear process day by day."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.stats import multivariate_normal
from jaxtyping import Array, Float, Int

from jaxdta.compiled import compiled
from jaxdta.model.moments import LinkIndex
from jaxdta.model.process import Process, conditional_moments, expected_share
from jaxdta.model.sparse import require_shape
from jaxdta.precision import require_double_precision


class Past(NamedTuple):
    """A day's running mean of the routes' shares, and the memory on which it was chosen."""

    share: Float[Array, " route"]
    memory: Float[Array, "depth link"]


def before_first_day(process: Process, cost: Float[Array, " link"]) -> Past:
    memory = process.learning.settled(cost)
    return Past(process.probability(memory), memory)


def scan_day(
    process: Process,
    links: LinkIndex,
    independent: Int[Array, " independent"],
    past: Past,
    today: Float[Array, " link"],
) -> tuple[Past, Float[Array, " independent"], Float[Array, "independent independent"]]:
    """Take in today's flows, and give the mean and covariance of tomorrow's."""
    memory = process.remember(past.memory, today)
    mean, covariance = conditional_moments(process, links, past.share, memory)
    mean += (1 - process.learning.switch_rate) * (today - process.link_flow(past.share))[
        independent
    ]
    return Past(expected_share(process, past.share, memory), memory), mean, covariance


@compiled
def scan_log_densities(
    process: Process,
    links: LinkIndex,
    independent: Int[Array, " independent"],
    counts: Float[Array, "day link"],
    start_cost: Float[Array, " link"],
) -> Float[Array, " day-1"]:
    """The Gaussian log density of each day after the first, given the days before it.

    It holds far from equilibrium and when the process is unstable, but not with noisy counts.
    `counts` cover all links on consecutive days. `links` indexes the `independent` ones, whose
    flows do not follow from one another. `start_cost` is what travellers remembered before the
    first day: the equilibrium's costs, or a parameter. A memory of ν days has forgotten it from
    entry ν - 1 on. Unseen route flows, which only the covariance needs, are their running mean.
    """
    require_double_precision()
    counts = jnp.asarray(counts, float)
    require_shape("counts", counts, len(counts), len(start_cost))

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def step(past: Past, days: tuple[Array, Array]) -> tuple[Past, Array]:
        past, mean, covariance = scan_day(process, links, independent, past, days[0])
        return past, jnp.asarray(multivariate_normal.logpdf(days[1][independent], mean, covariance))

    return jax.lax.scan(step, before_first_day(process, start_cost), (counts[:-1], counts[1:]))[1]
