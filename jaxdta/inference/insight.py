"""What the counts' means say about one another, and where another count would say most."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxdta.inference.link_space import LinkSpace
from jaxdta.inference.posterior import Posterior
from jaxdta.inference.problem import Problem
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.linalg import cholesky, cross_product

_SUGGESTIONS = 10
# A new count is taken to have Poisson noise and this relative error.
_NEW_COUNT_ERROR = 0.05


class Insight(NamedTuple):
    """`left_out` predicts each link's mean count from all the others, in the linearised model.

    `next_links` are uncounted links, best first, with the share of the summed variance of all
    flows that counting each would remove, given the ones before it.
    """

    left_out: Float[Array, " counted"]
    next_links: Int[Array, " next"]
    next_gains: Float[Array, " next"]


def insight(
    problem: Problem,
    posterior: Posterior,
    space: LinkSpace,
    effects: Effects,
    flow: Float[Array, " link"],
) -> Insight:
    counted, mean = problem.counted, posterior.noise.mean
    of_sources = [reading.residual for reading in space.response.readings]
    residual = jnp.concatenate([mean - problem.on_counted(flow), *of_sources])
    residual += space.jacobian.forward(posterior.assumptions.off_centre(effects))
    root = space.root[:, : len(counted)]
    weighted = (space.root @ residual) @ root
    if problem.pooling is None:
        left_out = mean - weighted / jnp.sum(root**2, axis=0)
    else:
        # A link's other periods would give its count away, so they are left out with it.
        link = problem.pooling.detector[: len(counted)]
        together = cross_product(root) * (link[:, None] == link[None, :])
        left_out = mean - cho_solve((cholesky(together), True), weighted)

    is_road = jnp.arange(len(flow)) < problem.n_roads
    uncounted, whole = is_road.at[counted].set(False)[space.links], is_road @ space.flow_variance
    covariance = space.flow_covariance * jnp.outer(is_road[space.links], is_road[space.links])
    flow = flow[space.links]
    noise = 1 + flow + (_NEW_COUNT_ERROR * flow) ** 2

    # The covariance is downdated implicitly: by the rows of `used`, one for each link chosen.
    def choose(state: tuple[Array, Array, Array], turn: Array) -> tuple[tuple, tuple]:
        used, squares, open_links = state
        total = jnp.diag(covariance) - jnp.sum(used**2, axis=0) + noise
        gain = jnp.where(open_links, squares / total, -1)
        best = gain.argmax()
        row = (covariance[best] - used[:, best] @ used) / jnp.sqrt(total[best])
        crossed = covariance @ row - (used @ row) @ used
        squares += row**2 * (row @ row) - 2 * row * crossed
        return (used.at[turn].set(row), squares, open_links.at[best].set(False)), (best, gain[best])

    first = jnp.zeros((_SUGGESTIONS, len(flow))), jnp.sum(covariance**2, axis=0), uncounted
    _, (links, gains) = jax.lax.scan(choose, first, jnp.arange(_SUGGESTIONS))
    return Insight(left_out, space.links[links], gains / jnp.maximum(whole, 1e-300))
