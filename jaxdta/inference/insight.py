"""What the counts' means say about one another, and where another count would say most."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxdta.inference.linearised import Linearised
from jaxdta.inference.link_space import LinkSpace
from jaxdta.inference.posterior import Posterior
from jaxdta.inference.problem import Problem
from jaxdta.likelihood.linalg import cholesky, cross_product

# The suggestions are drawn from the candidates, whose counts would say most of their own flows.
_SUGGESTIONS, _CANDIDATES = 10, 256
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
    linear: Linearised,
    flow: Float[Array, " link"],
) -> Insight:
    counted, mean = problem.counted, posterior.noise.mean
    residual = jnp.concatenate([mean - linear.centre, linear.surprise])
    root = space.root[:, : len(counted)]
    of_rows = (space.root @ residual) @ space.root
    weighted = of_rows[: len(counted)]
    if problem.pooling is None:
        left_out = mean - weighted / jnp.sum(root**2, axis=0)
    else:
        # A link's other periods would give its count away, so they are left out with it.
        link = problem.pooling.detector[: len(counted)]
        together = cross_product(root) * (link[:, None] == link[None, :])
        left_out = mean - cho_solve((cholesky(together), True), weighted)
    # Whatever holds the fit away from the linearised model's own would do so without the count.
    linear_fit = mean - (posterior.noise.of_mean @ of_rows)[: len(counted)]
    change, fitted = left_out - linear_fit, problem.on_counted(flow)
    # Effects are on a log scale, so a flow falls towards zero and never past it.
    left_out = jnp.where(change < 0, fitted * jnp.exp(change / (fitted + 1e-300)), fitted + change)
    return Insight(left_out, *_next_links(problem, space, flow))


def _next_links(
    problem: Problem, space: LinkSpace, flow: Float[Array, " link"]
) -> tuple[Int[Array, " next"], Float[Array, " next"]]:
    is_road, links = jnp.arange(len(flow)) < problem.n_roads, space.flows.links
    uncounted, variance = is_road.at[problem.counted].set(False)[links], space.flow_variance[links]
    noise = (1 + flow + (_NEW_COUNT_ERROR * flow) ** 2)[links]
    promise = jnp.where(uncounted, variance**2 / (variance + noise), -1)
    _, at = jax.lax.top_k(promise, min(_CANDIDATES, len(links)))

    def choose(state: tuple[Array, Array], _: None) -> tuple[tuple, tuple]:
        covariance, open_links = state
        total = covariance[jnp.arange(len(at)), at] + noise[at]
        gain = jnp.where(open_links, jnp.sum(covariance**2, axis=1) / total, -1)
        best = gain.argmax()
        covariance -= jnp.outer(covariance[best, at] / total[best], covariance[best])
        return (covariance, open_links.at[best].set(False)), (best, gain[best])

    first = space.flows.rows(at) * is_road[links][None], uncounted[at]
    _, (best, gains) = jax.lax.scan(choose, first, length=_SUGGESTIONS)
    return links[at[best]], gains / jnp.maximum(is_road @ space.flow_variance, 1e-300)
