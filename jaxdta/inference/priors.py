"""The terms of the model that have a spread, and the weak priors on everything."""

import math
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.inference.terms import Effects

# theta × mean trip cost is 10 a priori: a route a tenth dearer is e times less likely.
THETA_CENTRE = math.log1p(10.0)
# Past this, flows are those of user equilibrium for any practical purpose.
THETA_LIMIT = math.log1p(500.0)
DISPERSION_CENTRE = math.log(0.05)


class Normal(NamedTuple):
    """The prior on a scalar effect. With an `sd` of 0 the effect is held."""

    centre: float
    sd: float


SCALARS = {
    "theta": Normal(THETA_CENTRE, 1.5),
    "scale": Normal(0.0, 1.0),
    # A noisy prior exaggerates: its largest cells are too large, and its smallest too small. The
    # exponent allows for that, and for the opposite in a prior that is too smooth.
    "exponent": Normal(0.0, 0.12),
    # Its `sd` is multiplied by a learned spread, which heavy tails make small unless it is needed.
    "asymmetry": Normal(0.0, 1.0),
    "dispersion": Normal(DISPERSION_CENTRE, 2.0),
    "decay": Normal(0.0, 1.5),
    "weight": Normal(0.0, 1.0),
}


class Spread(NamedTuple):
    """A lognormal prior on a standard deviation, and where learning it starts."""

    median: float
    log_sd: float
    start: float


DEMAND_SPREADS = {
    "origin_sd": Spread(0.06, 1.5, 0.15),
    "destination_sd": Spread(0.06, 1.5, 0.15),
    "cell_sd": Spread(0.35, 0.35, 0.35),
}
# Most trips come back, so the differences between a prior's two directions may be noise.
ASYMMETRY_SPREADS = {"asymmetry_sd": Spread(0.1, 1.2, 0.2)}
# A gravity prior knows nothing of the zones' sizes.
GRAVITY_SPREADS = {
    "origin_sd": Spread(0.7, 0.5, 0.7),
    "destination_sd": Spread(0.7, 0.5, 0.7),
    "cell_sd": Spread(0.5, 0.45, 0.5),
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
# The spread of the log of a factor on each pair's own share of those two.
PAIR_SPREADS = {"pair_noise_sd": Spread(0.6, 0.5, 0.6)}
# A lone count may be an average, or come from another day than its neighbour's. So how much of
# one day's flow covariance such counts share is learned.
LONE_SPREADS = {"flow_noise": Spread(0.5, 1.0, 0.5)}
# Repeated counts show that share themselves.
REPEATED_SPREADS = {"flow_noise": Spread(1.0, 0.2, 1.0)}
# How far each period is from what the periods share.
PERIOD_DEMAND_SPREADS = {
    "period_scale_sd": Spread(0.3, 1.5, 0.5),
    "period_origin_sd": Spread(0.1, 1.2, 0.15),
    "period_destination_sd": Spread(0.1, 1.2, 0.15),
    "period_cell_sd": Spread(0.15, 1.0, 0.2),
}
PERIOD_CHOICE_SPREADS = {"period_theta_sd": Spread(0.2, 1.0, 0.2)}
PERIOD_ERROR_SPREADS = {
    "period_cost_sd": Spread(0.02, 1.5, 0.05),
    "period_link_error_sd": Spread(0.01, 1.5, 0.1),
    "period_day_sd": Spread(0.02, 1.5, 0.02),
}
SPREADS = DEMAND_SPREADS | COST_SPREADS | LASTING_SPREADS | DAILY_SPREADS | LONE_SPREADS
SPREADS |= ASYMMETRY_SPREADS
SPREADS |= PERIOD_DEMAND_SPREADS | PERIOD_CHOICE_SPREADS | PERIOD_ERROR_SPREADS

Scalars = dict[str, Float[Array, ""]]


class Assumptions(eqx.Module):
    """Which model is fitted.

    `kinds` names all effects, and `scalars` has the priors of the scalar ones. `learned` names the
    spreads to learn, under `spread_priors`, and `given` holds the others that are in the model.
    If `flat`, priors say only what is held. `uses_covariance` says whether the counts' covariance
    informs the effects: with one count a link it looks just like the lasting errors.
    `by_pair` says whether each pair has a daily noise of its own.
    """

    robust: bool = eqx.field(static=True)
    flat: bool = eqx.field(static=True)
    uses_covariance: bool = eqx.field(static=True)
    by_pair: bool = eqx.field(static=True)
    kinds: tuple[str, ...] = eqx.field(static=True)
    learned: tuple[str, ...] = eqx.field(static=True)
    scalars: dict[str, Normal]
    spread_priors: dict[str, Spread]
    given: Scalars

    def variances(self, log_spreads: Scalars) -> Scalars:
        """The variance of every term in the model."""
        learned = {name: jnp.exp(2 * value) for name, value in log_spreads.items()}
        return learned | {name: value**2 for name, value in self.given.items()}

    def effect_variances(self, variances: Scalars) -> Effects:
        """The prior variance of each kind of effect: 0 if held, and 1 if it has no prior."""
        own = {kind: prior.sd**2 for kind, prior in self.scalars.items()}
        values = {
            kind: own.get(kind, 1.0) * variances.get(f"{kind}_sd", float(kind in own))
            for kind in self.kinds
        }
        return {
            kind: jnp.asarray(value > 0 if self.flat else value, float)
            for kind, value in values.items()
        }

    def off_centre(self, effects: Effects) -> Effects:
        """The estimated effects less their prior means, and 0 for those that are held."""
        variances = self.effect_variances(
            self.variances(dict.fromkeys(self.learned, jnp.zeros(())))
        )
        centres = {kind: prior.centre for kind, prior in self.scalars.items()}
        return {
            kind: (effect - centres.get(kind, 0.0)) * (variances[kind] > 0)
            for kind, effect in effects.items()
        }
