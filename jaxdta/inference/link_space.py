"""The linearised posterior of the flows, given the counts' means and the other sources."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.inference.congestion import NO_LINK, rows_at
from jaxdta.inference.posterior import Metric, Posterior
from jaxdta.inference.problem import Problem
from jaxdta.inference.sensitivity import Response, Sensitivity, respond
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.linalg import cholesky, cross_product, product, whitener

# Stands in for no prior. A wider one would lose the answer to rounding.
FLAT_VARIANCE = 25.0
# The most links whose flows' covariance is held at once.
_AT_ONCE = 2560


class LinkSpace(NamedTuple):
    """`jacobian` has the data's rows, and `root` whitens their prior covariance.

    `given_means` multiplies by the effects' posterior covariance. `flow_covariance` is that of
    `links`: all of them, or in a large network the least certain.
    """

    prior: Effects
    response: Response
    jacobian: Sensitivity
    given_means: Metric
    root: Float[Array, "row row"]
    links: Int[Array, " chosen"]
    flow_covariance: Float[Array, "chosen chosen"]
    flow_variance: Float[Array, " link"]


def link_space(
    problem: Problem,
    posterior: Posterior,
    effects: Effects,
    flow: Float[Array, " link"],
    at_once: int = _AT_ONCE,
) -> LinkSpace:
    n_links, n_counted = len(flow), len(problem.counted)
    if n_links <= at_once + n_counted:
        every = jnp.arange(n_links)
        return _given_data(problem, posterior, effects, flow, every, every, problem.counted)

    def of_some(links: Int[Array, " chosen"]) -> LinkSpace:
        rows, counted = jnp.append(links, problem.counted), len(links) + jnp.arange(n_counted)
        return _given_data(problem, posterior, effects, flow, links, rows, counted)

    n_parts = -(-n_links // at_once)
    parts = jnp.pad(jnp.arange(n_links), (0, -n_links % n_parts), constant_values=NO_LINK)
    variance = jax.lax.map(lambda part: of_some(part).flow_variance, parts.reshape(n_parts, -1))
    variance = variance.ravel()[:n_links]
    return of_some(jnp.sort(jax.lax.top_k(variance, at_once)[1]))._replace(flow_variance=variance)


def _given_data(
    problem: Problem,
    posterior: Posterior,
    effects: Effects,
    flow: Float[Array, " link"],
    links: Int[Array, " chosen"],
    rows: Int[Array, " linearised"],
    counted: Int[Array, " counted"],
) -> LinkSpace:
    """For `links` alone. The `rows` start with those, and have the counted ones at `counted`."""
    prior = posterior.expected_variances
    if posterior.assumptions.flat:
        prior = jax.tree.map(lambda variance: FLAT_VARIANCE * variance, prior)
    elasticity = posterior.metric.jacobian.pull.elasticity
    response = respond(problem, effects, flow, elasticity, 0.0, rows, links)
    whole, own = response.jacobian, slice(len(links))
    data = jnp.append(counted, jnp.arange(len(rows), len(whole.to_cost)))
    covariance = whole.covariance(prior)
    with_data = rows_at(covariance, data)
    of_data = rows_at(with_data.T, data) + posterior.noise.of_mean
    root, jacobian = whitener(of_data), whole.restricted(data)
    explained = product(root, with_data[:, own], whole.rough)
    left = covariance[own, own] - cross_product(explained, whole.rough)
    metric = Metric(jacobian, prior, cholesky(of_data))
    return LinkSpace(prior, response, jacobian, metric, root, links, left, jnp.diag(left))
