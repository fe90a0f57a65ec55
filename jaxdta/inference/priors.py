"""The terms of the model that have a spread, and the weak priors on everything."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.inference.problem import Effects

# theta × mean trip cost is 10 a priori: a route a tenth dearer is e times less likely.
THETA_CENTRE = math.log1p(10.0)
# Past this, flows are those of user equilibrium for any practical purpose.
THETA_LIMIT = math.log1p(500.0)
DISPERSION_CENTRE = math.log(0.05)
# A noisy prior exaggerates: its largest cells are too large, and its smallest too small. The
# exponent allows for that, and for the opposite in a prior that is too smooth.
PRIOR_SD = {"scale": 1.0, "theta": 1.5, "dispersion": 2.0, "exponent": 0.12}


class Spread(NamedTuple):
    """A lognormal prior on a standard deviation, and where learning it starts."""

    median: float
    log_sd: float
    start: float


DEMAND_SPREADS = {
    "origin_sd": Spread(0.15, 1.0, 0.15),
    "destination_sd": Spread(0.15, 1.0, 0.15),
    "cell_sd": Spread(0.35, 0.45, 0.35),
}
COST_SPREADS = {"cost_sd": Spread(0.05, 1.5, 0.1)}
# These start wide, so that early rounds do not bend the matrix to fit routes that are still wrong.
LASTING_SPREADS = {
    "link_error_sd": Spread(0.02, 1.5, 0.2),
    "link_error_floor": Spread(0.01, 1.5, 0.1),
}
DAILY_SPREADS = {
    "count_noise": Spread(0.5, 1.5, 0.5),
    "count_sd": Spread(0.02, 1.5, 0.02),
    "day_sd": Spread(0.03, 1.5, 0.03),
    "demand_noise": Spread(0.5, 1.5, 0.5),
    "demand_sd": Spread(0.05, 1.5, 0.05),
}
# A lone count may be an average, or come from another day than its neighbour's. So how much of
# one day's flow covariance such counts share is learned.
LONE_SPREADS = {"flow_noise": Spread(0.5, 1.0, 0.5)}
SPREADS = DEMAND_SPREADS | COST_SPREADS | LASTING_SPREADS | DAILY_SPREADS | LONE_SPREADS

Scalars = dict[str, Float[Array, ""]]


class Assumptions(eqx.Module):
    """Which model is fitted.

    `learned` names the spreads to learn and `given` holds the others that are in the model.
    `free` names the scalar effects that are estimated. With `flat` there is no
    prior, and each cell is free if "cell" is in `free`. `uses_covariance` says whether the counts'
    covariance informs the effects: with one count a link it looks just like the lasting errors.
    """

    robust: bool = eqx.field(static=True)
    flat: bool = eqx.field(static=True)
    uses_covariance: bool = eqx.field(static=True)
    free: frozenset[str] = eqx.field(static=True)
    learned: tuple[str, ...] = eqx.field(static=True)
    given: Scalars

    def variances(self, log_spreads: Scalars) -> Scalars:
        """The variance of every term in the model."""
        learned = {name: jnp.exp(2 * value) for name, value in log_spreads.items()}
        return learned | {name: value**2 for name, value in self.given.items()}

    def effect_variances(self, variances: Scalars, flat_variance: float = 1.0) -> Effects:
        """The prior variance of each kind of effect: 0 if held, `flat_variance` if no prior."""
        own = {name: flat_variance if self.flat else PRIOR_SD[name] ** 2 for name in self.free}
        values = [own.get(kind, variances.get(f"{kind}_sd", 0.0)) for kind in Effects._fields]
        return Effects(*(jnp.asarray(value, float) for value in values))


def off_centre(effects: Effects) -> Effects:
    """The effects less their prior means."""
    return effects._replace(
        theta=effects.theta - THETA_CENTRE, dispersion=effects.dispersion - DISPERSION_CENTRE
    )


def estimated_moves(effects: Effects, variances: Effects) -> Effects:
    """`off_centre`, with 0 for the effects that are held, whose prior variance is 0."""
    return jax.tree.map(lambda moved, free: moved * (free > 0), off_centre(effects), variances)
