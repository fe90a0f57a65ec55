"""The model that a user's options ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import jax
import numpy as np

from jaxdta.inference.priors import (
    COST_SPREADS,
    DAILY_SPREADS,
    DEMAND_SPREADS,
    LASTING_SPREADS,
    LONE_SPREADS,
    Assumptions,
)
from jaxdta.network.values import Counts
from jaxdta.workflows.options import Fixes, Law, Method, Model, check_choice, check_fixes

# Least squares has to be told how far off the prior is.
_LEAST_SQUARES_SPREAD = {"cell_sd": 0.5}


@dataclass(frozen=True)
class Specification:
    """`fixed` holds the values of the held parameters."""

    robust: bool
    method: Method = "map"
    law: Law = "poisson"
    hold_demand: bool = False
    fixed: Mapping[str, float] = field(default_factory=dict)

    @property
    def least_squares(self) -> bool:
        return self.method in ("gls", "moments")

    def scalars(self) -> list[str]:
        """The scalar effects that the model has."""
        has_scale = self.method == "map" and not self.hold_demand
        has_dispersion = self.law == "negative-binomial" and self.method != "gls"
        return ["theta"] + ["scale", "exponent"] * has_scale + ["dispersion"] * has_dispersion

    def spreads(self) -> list[str]:
        """The spreads that the model can have."""
        of_demand = [*(_LEAST_SQUARES_SPREAD if self.least_squares else DEMAND_SPREADS)]
        of_errors = [*COST_SPREADS, *LASTING_SPREADS, *DAILY_SPREADS, *LONE_SPREADS]
        return of_demand * (self.method != "mle" and not self.hold_demand) + of_errors * self.robust

    def assumptions(self, counts: Counts) -> Assumptions:
        # Without repeats these look just like errors of the prior or lasting errors. A demand
        # law other than Poisson's says itself how demand varies.
        unlearnable = DAILY_SPREADS.keys() - {"count_noise"}
        if counts.repeated:
            unlearnable = {*LONE_SPREADS}
            unlearnable |= set() if self.law == "poisson" else {"demand_noise", "demand_sd"}
        flat = self.method == "mle"
        free = {*self.scalars(), *["cell"] * (flat and not self.hold_demand)} - self.fixed.keys()
        given = {name: np.float64(self.fixed[name]) for name in self.fixed.keys() & self.spreads()}
        return Assumptions(
            robust=self.robust,
            flat=flat,
            uses_covariance=counts.repeated if self.robust else self.method != "gls",
            free=frozenset(free),
            learned=tuple(name for name in self.spreads() if name not in {*given, *unlearnable}),
            given=jax.device_put(given),
        )


def specify(model: Model, method: Method, law: Law, fix: Fixes) -> Specification:
    """Check the options. Only the method "map" has a robust form."""
    check_choice("--model", model, Model)
    check_choice("--method", method, Method)
    check_choice("--demand-law", law, Law)
    bare = Specification(model == "robust" and method == "map", method, law, "demand" in fix)
    fixed = check_fixes(fix, ["demand", *bare.scalars(), *bare.spreads()])
    told = _LEAST_SQUARES_SPREAD if bare.least_squares and not bare.hold_demand else {}
    return replace(bare, fixed=told | fixed)
