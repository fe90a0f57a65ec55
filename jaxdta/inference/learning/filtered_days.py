"""The counts' term of a day-to-day fit: the Kalman likelihood, with all its parameters drawn."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdta.inference.learning.learning_choice import Fitted
from jaxdta.inference.learning.rates import Coordinate
from jaxdta.inference.learning.variation import Variation
from jaxdta.inference.mcmc.density import CountsTerm, Guess, Setting
from jaxdta.inference.posterior import Posterior
from jaxdta.inference.terms import Effects

# On the scale of the search. A wider first guess would reach far into the unstable region.
_WIDEST = 1.0


class FilteredDays(CountsTerm):
    """The likelihood of the counts' levels, times that of how they vary about them.

    Theta is in both. The process stays linearised about the flows of the mode.
    """

    costly: ClassVar[bool] = True
    variation: Variation
    coordinates: dict[str, Coordinate]
    free: dict[str, Guess]
    held: Effects

    @classmethod
    def of(cls, fitted: Fitted) -> "FilteredDays":
        rates, mode = fitted.rates, fitted.mode
        sds = np.fmin(np.sqrt(np.diag(rates.box().covariance(mode))), _WIDEST)
        free = {
            name: Guess(at, sd, own.lower, own.upper)
            for (name, own), at, sd in zip(rates.coordinates.items(), mode.point, sds, strict=True)
            if name not in {"theta", *rates.held}
        }
        parts = {name: rates.coordinates[name] for name in free}, free, dict(rates.held)
        return cls(rates.variation, *jax.device_put(jax.tree.map(np.float64, parts)))

    def guesses(self) -> dict[str, Guess]:
        return self.free

    def values(self, own: Effects) -> Effects:
        return {
            name: one.offset + one.size * jnp.exp(one.sign * own[name])
            for name, one in self.coordinates.items()
        }

    def log_prior(self, own: Effects) -> Float[Array, ""] | float:
        priors = {name: one.prior for name, one in self.coordinates.items()}
        return -sum(((own[name] - centre) / sd) ** 2 for name, (centre, sd) in priors.items()) / 2

    def log_density(self, posterior: Posterior, at: Setting, latent: None) -> Float[Array, ""]:
        values = self.held | self.values(at.own) | {"theta": at.problem.behaviour.theta(at.effects)}
        of_days = self.variation.filtered(values).log_density.sum()
        return super().log_density(posterior, at, latent) + jnp.nan_to_num(
            of_days, nan=-jnp.inf, neginf=-jnp.inf
        )
