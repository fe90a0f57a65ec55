"""Probit route choice, by quasi-Monte Carlo."""

import math
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxdta.model.choice import Logit, soft_maximum
from jaxdta.model.route_index import Options

# Each draw's choice is a logit with this share of the errors' standard deviation. That makes the
# probabilities smooth in the costs, and takes the place of a hundredth of the errors' variance.
_SMOOTHING = 0.1
_GUMBEL_VARIANCE = math.pi**2 / 6
# The dimensions of SciPy's Sobol sequence.
MAX_LINKS = 21_201


class Probit(Logit):
    """Travellers take the route with the least sum of theta × cost + error over its links.

    Routes that overlap share their errors. `errors` holds draws of them, from `probit_errors`.
    """

    errors: Float[Array, "link draw"]

    def choose(
        self, options: Options, link_cost: Float[Array, " link"]
    ) -> tuple[Float[Array, " option"], Float[Array, " option"]]:
        utility = self.offset(options) - self.theta * options.extra_cost(link_cost)

        def one_draw(error: Array) -> tuple[Array, Array]:
            return soft_maximum(options, (utility - options.extra_cost(error)) / _SMOOTHING)

        probability, log_sum = jax.vmap(one_draw, in_axes=1, out_axes=1)(self.errors)
        return probability.mean(axis=1), _SMOOTHING * log_sum.mean(axis=1)

    def response(
        self,
        options: Options,
        link_cost: Float[Array, " link"],
        probability: Float[Array, " option"],
    ) -> Callable[[Float[Array, " link"]], Float[Array, " option"]]:
        return jax.linearize(lambda cost: -self.choose(options, cost)[0], link_cost)[1]


def probit_errors(
    relative_length: Float[np.ndarray, " link"], draws: int = 1024, seed: int = 0
) -> Float[Array, "link draw"]:
    """Normal link errors from a scrambled Sobol sequence. `draws` should be a power of 2.

    A link's variance is in proportion to its length, and a route of length 1 has logit's, π²/6.
    """
    from scipy.stats import qmc

    normal = qmc.MultivariateNormalQMC(np.zeros(len(relative_length)), rng=seed).random(draws)
    variance = _GUMBEL_VARIANCE * (1 - _SMOOTHING**2) * np.asarray(relative_length)
    return jax.device_put(np.sqrt(variance)[:, None] * normal.T)
