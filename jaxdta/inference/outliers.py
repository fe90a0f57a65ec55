"""Faulty detectors, and zones that are nothing like their prior.

Each has a small chance of one more error, which is large whatever the others' errors are. Its
chance given all the other data is turned into the normal error with the same posterior mean, as in
expectation propagation. Where a detector and a zone explain the counts equally well, both stay.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float

# The share of outliers is learned, and its prior is worth this many cases.
_CASES = 30.0
# The share of faulty detectors that read nothing at all.
_DEAD_SHARE = 0.5
# All are updated at once, so a whole step would let rivals trade places for ever.
_DAMPING = 0.6
_ROUNDING = 1e-6


class Outliers(NamedTuple):
    """The `chance` that each is an outlier, and the `share` of an outlier's variance it gets.

    That share gives the right posterior mean. The `wide` one gives the right variance.
    """

    chance: Float[Array, " case"]
    share: Float[Array, " case"]
    wide: Float[Array, " case"]

    def widened(self) -> "Outliers":
        return self._replace(share=self.wide)


def reconsidered(
    old: Outliers,
    usual: Float[Array, ""] | float,
    score: Float[Array, " case"],
    information: Float[Array, " case"],
    silent: Bool[Array, " case"] | bool = False,
) -> tuple[Outliers, Float[Array, ""]]:
    """One update, and its squared length. A case is `silent` if it counts only zeros.

    `score` and `information` are for an error of an outlier's standard deviation, under `old`.
    """
    score, information = score.reshape(old.share.shape), information.reshape(old.share.shape)
    own = jnp.maximum(1 - old.share * information, _ROUNDING)
    score, information = score / own, jnp.maximum(information, 0) / own
    evidence = (score**2 / (1 + information) - jnp.log1p(information)) / 2
    # A sound detector reads zero whenever the flow would be below it.
    of_zero = jnp.log(_DEAD_SHARE) - norm.logcdf(score * jax.lax.rsqrt(information + _ROUNDING))
    seen = information > 0
    usual = (jnp.sum(old.chance * seen) + usual * _CASES) / (seen.sum() + _CASES)
    chance = jax.nn.sigmoid(jnp.log(usual / (1 - usual)) + jnp.where(silent, of_zero, evidence))
    share = chance / (1 + (1 - chance) * information)
    share = share**_DAMPING * old.share ** (1 - _DAMPING)
    moved = jnp.log((1 + share * information) / (1 + old.share * information))
    variance = chance / (1 + information) + chance * (1 - chance) * (score / (1 + information)) ** 2
    wide = variance / jnp.maximum(1 - variance * information, variance)
    return Outliers(chance, share, wide), jnp.sum(moved**2)
