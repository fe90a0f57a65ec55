"""The terms of the model that have a spread, and the weak priors on everything."""

import math
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.inference.pairs import ZONES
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
    # Most trips come back, so the differences between a prior's two directions may be noise.
    "asymmetry": Normal(0.0, 0.3),
    # Phones miss short trips, and surveys long ones.
    "length_exponent": Normal(0.0, 0.15),
    "dispersion": Normal(DISPERSION_CENTRE, 2.0),
    "decay": Normal(0.0, 0.5),
    "weight": Normal(0.0, 1.0),
}


class Outlying(NamedTuple):
    """An error that only some cases have: its standard deviation, and the share that usually do."""

    sd: float
    share: float


# A matrix is most often nearly right in each of these respects, and otherwise far off.
USUAL_SHAPE = {"scale": 0.15, "exponent": 0.04, "asymmetry": 0.1, "length_exponent": 0.04}
OUTLYING_SHAPE = {
    "scale": Outlying(1.0, 0.4),
    "exponent": Outlying(0.2, 0.3),
    "asymmetry": Outlying(0.7, 0.2),
    "length_exponent": Outlying(0.35, 0.2),
}
OUTLYING_ZONES = dict.fromkeys(ZONES, Outlying(1.0, 0.02))
# A fault is relative to the flow and the mean count together.
OUTLYING_DETECTORS = {"detector": Outlying(0.7, 0.03)}
# Lasting errors that are drawn, or not yet seen, are Student's t with these degrees of freedom.
TAIL_DEGREES = 4.0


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
# A zone that grows does so at both ends of its trips. Real cells depart from their structure with
# a variance of a few times their size, and a little of its square.
ROBUST_DEMAND_SPREADS = {
    "zone_sd": Spread(0.06, 1.2, 0.1),
    "origin_sd": Spread(0.06, 1.2, 0.1),
    "destination_sd": Spread(0.06, 1.2, 0.1),
    "cell_sd": Spread(0.2, 0.6, 0.2),
    "cell_noise": Spread(1.2, 0.5, 1.2),
}
# A gravity prior guesses the zones' sizes, and counts cannot show how little it knows of its cells.
GRAVITY_SPREADS = {
    "origin_sd": Spread(0.4, 0.7, 0.5),
    "destination_sd": Spread(0.4, 0.7, 0.5),
    "cell_sd": Spread(1.0, 0.2, 1.0),
    "cell_noise": Spread(2.5, 0.5, 2.5),
}
COST_SPREADS = {"cost_sd": Spread(0.06, 0.8, 0.1), "capacity_sd": Spread(0.1, 0.5, 0.1)}
# These start wide, so that early rounds do not bend the matrix to fit routes that are still wrong.
LASTING_SPREADS = {
    "link_error_sd": Spread(0.05, 1.2, 0.35),
    "link_error_floor": Spread(0.03, 1.2, 0.1),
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
SPREADS |= PERIOD_DEMAND_SPREADS | PERIOD_CHOICE_SPREADS | PERIOD_ERROR_SPREADS

Scalars = dict[str, Float[Array, ""]]


class Assumptions(eqx.Module):
    """Which model is fitted.

    `kinds` names all effects, and `scalars` has the priors of the scalar ones. `learned` names the
    spreads to learn, under `spread_priors`, and `given` holds the others that are in the model.
    If `flat`, priors say only what is held. `uses_covariance` says whether the counts' covariance
    informs the effects: with one count a link it looks just like the lasting errors.
    `by_pair` says whether each pair has a daily noise of its own. `outlying` has the kinds of
    effect that have outliers, and perhaps "detector".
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
    outlying: dict[str, Outlying] = eqx.field(default_factory=dict)

    def variances(self, log_spreads: Scalars) -> Scalars:
        """The variance of every term in the model."""
        learned = {name: jnp.exp(2 * value) for name, value in log_spreads.items()}
        return learned | {name: value**2 for name, value in self.given.items()}

    def effect_variances(self, variances: Scalars) -> Effects:
        """The prior variance of each kind of effect: 0 if held, and 1 if it has no prior.

        Cells and costs have further parts of their variance, which are here too.
        """
        values = {kind: variances.get(f"{kind}_sd", 0.0) for kind in self.kinds}
        values |= {kind: prior.sd**2 for kind, prior in self.scalars.items()}
        values |= {"known": 1.0} | {
            name.removesuffix("_sd"): variances[name]
            for name in ("cell_noise", "capacity_sd")
            if name in variances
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
        return effects | {
            kind: (effects[kind] - prior.centre) * (variances[kind] > 0)
            for kind, prior in self.scalars.items()
        }
