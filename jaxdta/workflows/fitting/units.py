"""The units in which users see a fit's scalar effects."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxdta.errors import InputError
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.given.routing import Start


class Unit(NamedTuple):
    """A parameter is `offset` + `size` × exp(effect) or, if `linear`, + `size` × effect."""

    size: float = 1.0
    offset: float = 0.0
    linear: bool = False

    def value(self, effect: Float[ArrayLike, " *n"]) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.offset + self.size * (np.asarray(effect) if self.linear else np.exp(effect))

    def slope(self, effect: float) -> float:
        return self.size * (1 if self.linear else math.exp(effect))

    def effect(self, value: float) -> float:
        relative = (value - self.offset) / self.size
        return relative if self.linear else math.log(relative)


def scalar_units(
    stack: Stack, specification: Specification, start: Start, trip_cost: float
) -> dict[str, Unit]:
    period = stack.periods[0]
    units = {"theta": Unit(1 / trip_cost, -1 / trip_cost)}
    units |= dict.fromkeys(("exponent", "asymmetry"), Unit(1, 1, linear=True))
    units["length_exponent"] = Unit(linear=True)
    if period.decay is not None:
        units["decay"] = Unit(period.decay, period.decay, linear=True)
    for name, (*_, least) in specification.of_cost.items():
        excess = getattr(period.study.time, name)[period.study.congestible] - least
        if not (excess > 0).any():
            raise InputError(f"--times cannot estimate {name}: it is above {least:g} on no link.")
        units[name] = Unit(float(np.median(excess[excess > 0])), least)
    # A weight of one unit makes an attribute count as much as a whole trip's time.
    for name, values in period.attributes.items():
        if not (of_routes := start.routes.along(abs(values))).any():
            raise InputError(
                f"--weight {name}: it is 0 on every route, so it has no weight to find."
            )
        units[f"weight:{name}"] = Unit(trip_cost / of_routes[of_routes > 0].mean(), linear=True)
    return {kind: units.get(kind, Unit()) for kind in specification.scalars()}
