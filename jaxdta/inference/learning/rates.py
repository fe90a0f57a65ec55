"""Estimate the rates of learning, with the noise and drift that could be mistaken for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxdta.compiled import compiled
from jaxdta.inference.learning.box_newton import Box, Vector
from jaxdta.inference.learning.variation import DRIFT_TERMS, Values, Variation
from jaxdta.inference.priors import DAILY_SPREADS, REPEATED_SPREADS, THETA_LIMIT, Normal, Spread

DAY_SPREADS = DAILY_SPREADS | REPEATED_SPREADS
# Spreads that only the day-to-day model has.
OWN_SPREADS = {
    "drift_sd": Spread(0.01, 1.5, 0.01),
    "demand_drift": Spread(0.02, 1.5, 0.02),
    "count_drift": Spread(0.01, 1.5, 0.01),
    "time_sd": Spread(0.05, 1.5, 0.05),
    "time_drift": Spread(0.01, 1.5, 0.01),
    "time_response": Spread(1.0, 0.5, 1.0),
    "start_sd": Spread(0.1, 2.5, 1.0),
}
# Rates are searched as log(rate + this), which reaches a rate of 0.
_RATE_OFFSET = 0.02
_LEAST_SPREAD = 1e-30
# So wide that it only gives a rate a value where the counts say nothing.
_RATE_PRIOR = Normal(math.log(0.3), 5.0)
# On -log(1 - persistence): drift lasts about ten days.
_PERSISTENCE_PRIOR = Normal(math.log(10), 1.0)


class Coordinate(NamedTuple):
    """A parameter is `offset` + `size` × exp(`sign` × x), for x from `lower` to `upper`."""

    prior: Normal
    lower: float = -math.inf
    upper: float = math.inf
    offset: float = 0.0
    size: float = 1.0
    sign: float = 1.0

    def value(self, x: float) -> float:
        return self.offset + self.size * math.exp(self.sign * x)

    def slope(self, x: float) -> float:
        return self.sign * self.size * math.exp(self.sign * x)

    def place(self, value: float) -> float:
        return self.sign * math.log(max((value - self.offset) / self.size, _LEAST_SPREAD))


def coordinates(
    names: Sequence[str], ranges: Mapping[str, tuple[float, float]], trip_cost: float, theta: Normal
) -> dict[str, Coordinate]:
    """`ranges` bound the rates and the persistence. `theta` is what else is known of its effect."""
    rate = Coordinate(_RATE_PRIOR, offset=-_RATE_OFFSET)
    persistence = Coordinate(_PERSISTENCE_PRIOR, offset=1.0, size=-1.0, sign=-1.0)
    known = {"theta": Coordinate(theta, 0.0, THETA_LIMIT, -1 / trip_cost, 1 / trip_cost)}
    for name, (least, most) in ranges.items():
        own = persistence if name == "drift_persistence" else rate
        known[name] = own._replace(lower=own.place(least), upper=own.place(most))
    for name, spread in (DAY_SPREADS | OWN_SPREADS).items():
        known[name] = Coordinate(Normal(math.log(spread.median), spread.log_sd))
    return {name: known[name] for name in names}


class Scores(NamedTuple):
    """Each day's log density, and the error of each reading's forecast, given the days before."""

    log_density: Float[ArrayLike, " day"]
    error: Float[ArrayLike, "day reading"]


@dataclass(frozen=True, eq=False)
class Rates:
    """The posterior of some `coordinates`, given the first `share` of a `variation`'s days.

    `held` gives values to some of them.
    """

    variation: Variation
    coordinates: Mapping[str, Coordinate]
    held: Mapping[str, float]
    share: float = 1.0

    @property
    def n_days(self) -> int:
        return math.ceil(self.share * len(self.variation.timeline.kind))

    def without_learning(self) -> "Rates":
        """Everyone chooses afresh each day, on costs that never change."""
        off = {"theta": 0.0, "switch_rate": 1.0, "learning_rate": 0.0}
        return replace(self, held={**self.held, **off})

    def static(self) -> "Rates":
        """Independent days."""
        off = self.coordinates.keys() & {*DRIFT_TERMS, "drift_persistence", "start_sd"}
        return replace(self, held={**self.without_learning().held, **dict.fromkeys(off, 0.0)})

    def point(self, values: Mapping[str, float]) -> Vector:
        return np.array([own.place(values[name]) for name, own in self.coordinates.items()])

    def values(self, point: Vector) -> dict[str, float]:
        """Rounded, so that a bound is met exactly."""
        pairs = zip(self.coordinates.items(), point, strict=True)
        return {name: round(own.value(x), 15) + 0.0 for (name, own), x in pairs} | dict(self.held)

    def box(self) -> Box:
        """The negative log posterior."""
        ends = [
            [own.place(self.held[name])] * 2 if name in self.held else [own.lower, own.upper]
            for name, own in self.coordinates.items()
        ]
        lower, upper = np.transpose(ends)
        centre, sd = np.transpose([own.prior for own in self.coordinates.values()])
        precision = np.where(lower < upper, sd, np.inf) ** -2.0

        def objective(point: Vector) -> tuple[float, Vector]:
            value, gradient, _ = self.evaluate(point)
            value += precision @ (point - centre) ** 2 / 2
            if not np.isfinite([value, *gradient]).all():
                return math.inf, np.zeros(len(point))
            return value, gradient + precision * (point - centre)

        return Box(objective, lower, upper)

    def evaluate(self, point: Vector) -> tuple[float, Vector, Scores]:
        """The negative log-likelihood, its gradient, and how well every day is foreseen."""
        used = np.arange(len(self.variation.timeline.kind)) < self.n_days
        values = {name: np.float64(value) for name, value in self.values(point).items()}
        values, used = jax.device_put((values, used))
        (value, scores), gradient = jax.device_get(_misfit(values, used, self.variation))
        pairs = zip(self.coordinates.items(), point, strict=True)
        slopes = [
            0 if name in self.held else gradient[name] * own.slope(x) for (name, own), x in pairs
        ]
        return float(value), np.array(slopes, float), scores


@compiled
def _misfit(
    values: Values, used: Array, variation: Variation
) -> tuple[tuple[Array, Scores], Values]:
    """With its gradient."""
    return eqx.filter_value_and_grad(_scored, has_aux=True)(values, used, variation)


def _scored(values: Values, used: Array, variation: Variation) -> tuple[Array, Scores]:
    filtered, timeline = variation.filtered(values), variation.timeline
    error = jnp.where(timeline.seen, timeline.values - filtered.expected, jnp.nan)
    return -jnp.where(used, filtered.log_density, 0).sum(), Scores(filtered.log_density, error)
