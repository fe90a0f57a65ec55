"""The periods' prior matrices as a fit takes them, and how far off they are likely to be."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxdta.inference.priors import GRAVITY_SPREADS, Spread
from jaxdta.model.costs import cost_on_host
from jaxdta.network.prior_structure import Layout, evenness, smoothness, without_sampling_noise
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.given.routing import Start
from jaxdta.workflows.given.study import Study

# Keeps the log of a trip that costs nothing finite, as a share of the mean cost.
_LEAST_COST = 0.05
# The mean of a normal law's positive half, in standard deviations.
_HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)


class Matrices(NamedTuple):
    """`given` is the mean of the priors as they came, and `trips` each one less any sampling noise.

    `sampling` is the relative variance that a sample leaves in each pair, and `stated` the relative
    standard deviation that the user gave, or NaN. `cost` is that at free flow.
    """

    given: Float[np.ndarray, " pair"]
    trips: Float[np.ndarray, "period pair"]
    sampling: Float[np.ndarray, " pair"]
    stated: Float[np.ndarray, "period pair"]
    layout: Layout
    cost: Float[np.ndarray, " pair"]
    log_cost: Float[np.ndarray, " pair"]

    @classmethod
    def of(cls, stack: Stack, specification: Specification, start: Start) -> "Matrices":
        studies = [period.study for period in stack.periods]
        free_flow = cost_on_host(studies[0].cost, np.zeros(len(start.flow)))
        cost = start.routes.least(start.routes.along(free_flow))
        log_cost = np.log(cost / (cost.mean() or 1.0) + _LEAST_COST)
        layout = Layout.of(studies[0].travelling)

        @cache
        def of_study(study: Study) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            given = trips = study.trips
            sampling, sd = np.zeros(len(given)), study.travelling.sd
            if "cell_sd" in specification.learned(False) and not specification.gravity:
                trips, sampling = without_sampling_noise(given, layout, log_cost)
            if sd is None or specification.hold_demand:
                return trips, sampling, np.full(len(given), np.nan)
            known = ~np.isnan(sd)
            trips = np.where(known, np.where(given > 0, given, _HALF_NORMAL_MEAN * sd), trips)
            sd = np.where(sd > 0, np.nan, sd) if specification.method == "mle" else sd
            return trips, sampling * ~known, sd / np.where(trips > 0, trips, 1)

        trips, sampling, stated = map(np.array, zip(*map(of_study, studies), strict=True))
        given = np.mean([study.trips for study in studies], axis=0)
        return cls(given, trips, sampling.mean(axis=0), stated, layout, cost, log_cost)

    def widened(self, spreads: dict[str, Spread]) -> dict[str, Spread]:
        """Move the spreads towards a gravity prior's, as far as this one looks synthetic."""
        even = evenness(self.given, self.layout)
        lacking = {"origin_sd": even, "destination_sd": even, "cell_sd": even}
        lacking["cell_noise"] = smoothness(self.given, self.layout, self.log_cost)

        def raised(name: str, share: float) -> Spread:
            own = spreads[name]
            median = (1 - share) * own.median + share * GRAVITY_SPREADS[name].median
            return own._replace(median=median, start=max(own.start, median)) if own.log_sd else own

        return spreads | {name: raised(name, share) for name, share in lacking.items()}
