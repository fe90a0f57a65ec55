"""The likelihood of complete, exact counts, by following the nonlinear process day by day."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.stats import multivariate_normal
from jaxtyping import Array, Float, Int

from jaxdta.model.moments import LinkIndex
from jaxdta.model.process import Process, conditional_moments, expected_share
from jaxdta.model.sparse import require_shape
from jaxdta.precision import require_double_precision


@eqx.filter_jit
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
    stay = 1 - process.learning.switch_rate

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def step(past: tuple[Array, Array], days: tuple[Array, Array]) -> tuple[tuple, Array]:
        (share, memory), (today, tomorrow) = past, days
        memory = process.remember(memory, today)
        mean, covariance = conditional_moments(process, links, share, memory)
        mean += stay * (today - process.link_flow(share))[independent]
        density = multivariate_normal.logpdf(tomorrow[independent], mean, covariance)
        return (expected_share(process, share, memory), memory), jnp.asarray(density)

    memory = process.learning.settled(start_cost)
    return jax.lax.scan(step, (process.probability(memory), memory), (counts[:-1], counts[1:]))[1]
