"""The log-likelihoods of traced routes and of a survey, with all constants."""

import jax.numpy as jnp
from jax.scipy.special import gammaln, xlogy
from jaxtyping import Array, Float

from jaxdta.model.choice import Logit
from jaxdta.model.route_index import RouteIndex
from jaxdta.model.sparse import require_shape, sum_by


def route_sample_log_likelihood(
    routes: RouteIndex,
    choice: Logit,
    link_cost: Float[Array, " link"],
    traced: Float[Array, " route"],
) -> Float[Array, ""]:
    """Multinomial, given how many of each pair's vehicles were traced: the rates drop out."""
    require_shape("traced", traced, len(routes.pair))
    options = routes.options
    # From utilities, since a traced route's probability may underflow.
    utility = choice.offset(options) - choice.theta * options.extra_cost(link_cost)
    log_probability = utility - options.of_set(choice.choose(options, link_cost)[1])
    of_pair = sum_by(traced, routes.pair, routes.n_pairs)
    orderings = gammaln(of_pair + 1).sum() - gammaln(traced + 1).sum()
    return orderings + traced @ routes.of_route(log_probability)


def survey_log_likelihood(
    demand: Float[Array, " pair"], reported: Float[Array, " pair"]
) -> Float[Array, ""]:
    """Multinomial, given how many trips were reported in all: the coverage drops out."""
    orderings = gammaln(reported.sum() + 1) - gammaln(reported + 1).sum()
    return orderings + xlogy(reported, demand / jnp.sum(demand)).sum()
