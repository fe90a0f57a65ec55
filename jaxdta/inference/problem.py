"""A model with its data on a fixed route set, and how effects lead to flows."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdta.inference.behaviour import Behaviour
from jaxdta.inference.congestion import rows_at
from jaxdta.inference.indices import Indices
from jaxdta.inference.pairs import Pairs
from jaxdta.inference.sources import Source
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.days import Days
from jaxdta.likelihood.linalg import add_diagonal
from jaxdta.likelihood.sample import Sample, Scatter
from jaxdta.likelihood.small import SmallDays
from jaxdta.model.conjugate_gradients import Preconditioner
from jaxdta.model.demand_laws import DemandLaw, NegativeBinomial
from jaxdta.model.equilibrium import Equilibrium, equilibrium
from jaxdta.model.moments import link_moments
from jaxdta.model.sparse import sum_by


class Pooling(NamedTuple):
    """Pooled periods are copies of the network, side by side. This says where each row belongs.

    Rows with one `detector` are the same link or total in different periods.
    """

    period: Int[Array, " counted"]
    detector: Int[Array, " row"]


class Problem(eqx.Module):
    """The data are rows: the counted links, perhaps some padding, and each source's readings.

    Dense algebra is on `n_active` of the links, and partly in single precision if `rough`.
    Links past the first `n_roads` stand for turns and totals. `law` lends its form only. Only least
    squares has a `sample`, and only the exact and saddlepoint likelihoods have `small` counts. A
    day-to-day fit has a `sample` too, and a `scatter` in place of that of independent days.
    """

    indices: Indices
    pairs: Pairs
    behaviour: Behaviour
    law: DemandLaw
    counted: Int[Array, " counted"]
    days: Days
    least_variance: Float[Array, " counted"]
    n_roads: int = eqx.field(static=True)
    n_active: int = eqx.field(static=True)
    rough: bool = eqx.field(static=True)
    sample: Sample | None = None
    sources: tuple[Source, ...] = ()
    pooling: Pooling | None = None
    small: SmallDays | None = None
    scatter: Scatter | None = None

    def source_rows(self) -> list[slice]:
        """Each source's rows."""
        rows, start = [], len(self.counted)
        for source in self.sources:
            rows.append(slice(start, start := start + len(source.links)))
        return rows

    @property
    def n_rows(self) -> int:
        return len(self.counted) + sum(len(source.links) for source in self.sources)

    def counted_links(self) -> Int[np.ndarray, " counted"]:
        """On the host, and without the padding."""
        return np.asarray(self.counted)[np.asarray(self.days.number) > 0]

    def silent(self) -> Bool[Array, " row"]:
        """Whether each row's detector counts nothing but zeros, in any period."""
        others = 0, self.n_rows - len(self.counted)
        count, seen = jnp.pad(self.days.average, others), jnp.pad(self.days.seen, others)
        if self.pooling is not None:
            count = sum_by(count, self.pooling.detector, len(count))[self.pooling.detector]
        return seen & (count == 0)

    def on_counted(self, flow: Float[Array, " link"]) -> Float[Array, " counted"]:
        return rows_at(flow, self.counted)

    def settle(
        self,
        effects: Effects,
        start: Float[Array, " link"],
        tolerance: float,
        preconditioner: Preconditioner | None = None,
    ) -> Equilibrium:
        cost, choice = self.behaviour.link_cost(effects), self.behaviour.route_choice(effects)
        demand = self.pairs.demand(effects)
        return equilibrium(
            self.indices.routes,
            cost,
            choice,
            demand,
            start,
            tolerance=tolerance,
            preconditioner=preconditioner,
        )

    def demand_law(self, effects: Effects) -> DemandLaw:
        if isinstance(self.law, NegativeBinomial):
            return NegativeBinomial(jnp.exp(effects["dispersion"]))
        return self.law

    def flow_covariance(
        self, effects: Effects, probability: Float[Array, " route"]
    ) -> Float[Array, "counted counted"]:
        """The covariance of one day's flows on the counted links."""
        demand, law = self.pairs.demand(effects), self.demand_law(effects)
        _, covariance = link_moments(self.indices.counted, demand, probability, law)
        return add_diagonal(covariance, self.least_variance)

    def parameters(self, effects: Effects) -> Effects:
        """The scalar effects, by period where they differ, and the log of all "trips"."""
        values = {kind: effect for kind, effect in effects.items() if effect.ndim == 0}
        if self.pooling is not None:
            relative = self.behaviour.theta(effects) * self.behaviour.trip_cost
            own = effects["period_theta"] - effects["period_theta"].mean()
            values["theta"] = jnp.log1p(relative * jnp.exp(own))
            values["scale"] += effects["period_scale"]
        return values | {"trips": jnp.log(self.pairs.demand(effects).sum())}
