"""A finished fit, and each period's share of it."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int, Shaped

from jaxdta.inference.estimate import Estimate
from jaxdta.inference.posterior import Posterior
from jaxdta.inference.problem import Problem
from jaxdta.inference.rounds import Progress
from jaxdta.network.route_set import RouteSet
from jaxdta.network.screening import Screening
from jaxdta.network.values import Counts
from jaxdta.workflows.fitting.failures import Failure
from jaxdta.workflows.fitting.learned import Learned
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.fitting.unknowns import Unknowns
from jaxdta.workflows.given.periods import Period

# The chance above which a detector is called faulty.
LIKELY = 0.5


@dataclass(frozen=True, eq=False)
class Solution:
    """The fit of some periods together. `missing` is the share of trips that lack their route."""

    stack: Stack
    specification: Specification
    unknowns: Unknowns
    problem: Problem
    posterior: Posterior
    progress: Progress
    estimate: Estimate
    missing: float
    failure: Failure | None

    @property
    def converged(self) -> bool:
        return self.failure is None

    def spreads(self) -> dict[str, float]:
        """The standard deviation of every term in the model, learned or given."""
        learned = {name: math.exp(log) for name, log in self.progress.spreads.log.items()}
        return learned | {name: float(sd) for name, sd in self.unknowns.assumptions.given.items()}

    def fault_chance(self) -> Float[np.ndarray, " row"]:
        """The probability that each row's detector is faulty."""
        faults = self.progress.spreads.outliers.get("detector")
        return np.zeros(self.problem.n_rows) if faults is None else np.asarray(faults.chance)

    def pair_factors(self) -> Float[np.ndarray, " pair"]:
        """The factor on the variance of each pair's own daily noise."""
        noise = self.progress.pair_noise
        return np.ones(len(self.problem.pairs.prior)) if noise is None else np.exp(noise.log)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The period at `place` in a solution, on `routes`.

    The robust model fits the counts that its `screening` kept. A day-to-day fit has `dynamics`.
    """

    solution: Solution
    place: int
    screening: Screening | None
    routes: RouteSet
    dynamics: Learned | None = None

    @property
    def period(self) -> Period:
        return self.solution.stack.periods[self.place]

    @property
    def counts(self) -> Counts:
        """As given."""
        return self.period.counts

    @property
    def demand(self) -> Float[np.ndarray, " pair"]:
        return self.of_pairs(self.solution.estimate.mode.demand)

    @property
    def prior(self) -> Float[np.ndarray, " pair"]:
        """As the fit took it: without any sampling noise, and before any survey."""
        return self.of_pairs(self.solution.unknowns.unsurveyed.prior)

    @property
    def flow(self) -> Float[np.ndarray, " link"]:
        return self.of_links(self.solution.estimate.mode.flow)

    @property
    def theta(self) -> float:
        """Per unit of cost."""
        effect = self.own(self.solution.estimate.mode.parameters["theta"])
        return float(self.solution.unknowns.units["theta"].value(effect))

    def of_pairs(self, values: Shaped[ArrayLike, " every_pair"]) -> Shaped[np.ndarray, " pair"]:
        return self.solution.stack.by_period(values)[self.place]

    def of_links(self, values: Shaped[ArrayLike, " every_link"]) -> Shaped[np.ndarray, " link"]:
        return self.solution.stack.roads_by_period(values)[self.place]

    def on_links(
        self, links: Int[ArrayLike, " some"], values: Float[ArrayLike, " #some"]
    ) -> Float[np.ndarray, " link"]:
        """Values for some of the solution's links, as this period's links with NaN elsewhere."""
        everywhere = np.full(self.solution.stack.n_links, np.nan)
        everywhere[np.asarray(links)] = values
        return self.of_links(everywhere)

    def on_counted(self, rows: Float[ArrayLike, " #row"]) -> Float[np.ndarray, " link"]:
        """`on_links` for a value a row."""
        links, rows = self.solution.problem.counted_links(), np.asarray(rows)
        return self.on_links(links, rows[: len(links)] if rows.ndim else rows)

    def own(self, values: Float[ArrayLike, " *period"]) -> float:
        """This period's value of a parameter that periods may or may not share."""
        return float(np.broadcast_to(values, len(self.solution.stack.periods))[self.place])

    def mean_counts(self) -> Float[np.ndarray, " counted"]:
        """Each link's mean count, without those that were set aside."""
        return np.nanmean((self.screening.counts if self.screening else self.counts).values, axis=0)

    def faulty(self) -> Bool[np.ndarray, " counted"]:
        """Whether each counted link's detector is more likely faulty than not."""
        return self.on_counted(self.solution.fault_chance())[self.counts.links] > LIKELY

    def dead(self) -> Bool[np.ndarray, " counted"]:
        """The faulty detectors that count nothing but zeros. The fit takes nothing from them."""
        return self.faulty() & (self.mean_counts() == 0)

    def lasting_variance(self) -> Float[np.ndarray, " link"]:
        """Of the lasting error that a sound detector would have on each link."""
        spreads = self.solution.spreads()
        relative = math.hypot(*(spreads.get(f"{p}link_error_sd", 0) for p in ("", "period_")))
        floor = spreads.get("link_error_floor", 0) * self.mean_counts().mean()
        return (relative * self.flow) ** 2 + floor**2

    def daily_flow_noise(self) -> float:
        """A lone count may be an average, which says nothing of how much a day's flows vary."""
        return self.solution.spreads().get("flow_noise", 1.0) if self.counts.repeated else 1.0
