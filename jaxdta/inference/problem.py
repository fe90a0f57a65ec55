"""What is estimated, and how it leads to flows."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.likelihood.days import Days
from jaxdta.likelihood.linalg import add_diagonal
from jaxdta.likelihood.sample import Sample
from jaxdta.model.choice import Logit
from jaxdta.model.costs import GeneralisedCost, LinkCost
from jaxdta.model.demand_laws import DemandLaw, NegativeBinomial
from jaxdta.model.equilibrium import Equilibrium, equilibrium
from jaxdta.model.moments import LinkIndex, link_moments
from jaxdta.model.route_index import RouteIndex
from jaxdta.model.sparse import Mixture, take

# A linear demand bends away from zero over about a thirtieth of its prior.
_SHARPNESS = 30.0


class Effects(NamedTuple):
    """The unknowns, on log scales.

    log demand = log prior + scale + origin + destination + cell + exponent × tilt, where a pair's
    tilt is how far its log prior is above what its zones suggest. `cost` is added to each link's
    log cost. `theta` is log(1 + theta × mean trip cost), which reaches theta = 0. `dispersion` is
    the log of the negative binomial's.
    """

    scale: Float[Array, ""]
    origin: Float[Array, " origin"]
    destination: Float[Array, " destination"]
    cell: Float[Array, " pair"]
    cost: Float[Array, " link"]
    theta: Float[Array, ""]
    dispersion: Float[Array, ""]
    exponent: Float[Array, ""]


class Pairs(eqx.Module):
    """The prior demand, with each pair's zones as positions.

    If `linear`, as in least squares, the effects are relative changes and not changes in the log.
    """

    prior: Float[Array, " pair"]
    tilt: Float[Array, " pair"]
    origin: Int[Array, " pair"]
    destination: Int[Array, " pair"]
    n_origins: int = eqx.field(static=True)
    n_destinations: int = eqx.field(static=True)
    linear: bool = eqx.field(static=True, default=False)

    def total(self, effects: Effects) -> Float[Array, " pair"]:
        """The sum of the effects on each pair."""
        zones = take(effects.origin, self.origin) + take(effects.destination, self.destination)
        return effects.scale + zones + effects.cell + effects.exponent * self.tilt

    def total_variance(self, variances: Effects) -> Float[Array, " pair"]:
        """The variance of that sum, given one variance for each kind of effect."""
        alike = variances.scale + variances.origin + variances.destination + variances.cell
        return alike + variances.exponent * self.tilt**2

    def spread_out(self, values: Effects, n_links: int) -> Effects:
        """Repeat one value for each kind of effect over all effects of that kind."""
        shapes = (), self.n_origins, self.n_destinations, len(self.prior), n_links, (), (), ()
        return Effects(*map(jnp.broadcast_to, values, shapes))

    def demand(self, effects: Effects) -> Float[Array, " pair"]:
        return self._demand(self.total(effects))

    def slope(self, effects: Effects) -> Float[Array, " pair"]:
        """The derivative of each pair's demand by its total effect."""
        total = self.total(effects)
        return jax.jvp(self._demand, (total,), (jnp.ones_like(total),))[1]

    def _demand(self, total: Float[Array, " pair"]) -> Float[Array, " pair"]:
        if self.linear:
            return self.prior * jax.nn.softplus(_SHARPNESS * (1 + total)) / _SHARPNESS
        return self.prior * jnp.exp(total)


class Indices(NamedTuple):
    """A route set on the device. The mixtures give each set's mean detour and each pair's links."""

    routes: RouteIndex
    counted: LinkIndex
    set_detours: Mixture
    pair_shares: Mixture


class Problem(eqx.Module):
    """A model and its counts, on a fixed route set. `choice` and `law` lend their form only.

    Only the least squares methods have a `sample`.
    """

    indices: Indices
    pairs: Pairs
    cost: LinkCost
    choice: Logit
    law: DemandLaw
    trip_cost: Float[Array, ""]
    congestible: Int[Array, " congestible"]
    counted: Int[Array, " counted"]
    days: Days
    least_variance: Float[Array, " counted"]
    sample: Sample | None = None

    def theta(self, effects: Effects) -> Float[Array, ""]:
        return jnp.expm1(jnp.where(effects.theta >= 0, effects.theta, 0)) / self.trip_cost

    def link_cost(self, effects: Effects) -> LinkCost:
        return GeneralisedCost(self.cost, factor=jnp.exp(effects.cost))

    def route_choice(self, effects: Effects) -> Logit:
        return eqx.tree_at(lambda choice: choice.theta, self.choice, self.theta(effects))

    def settle(
        self, effects: Effects, start: Float[Array, " link"], tolerance: float
    ) -> Equilibrium:
        cost, choice = self.link_cost(effects), self.route_choice(effects)
        demand = self.pairs.demand(effects)
        return equilibrium(self.indices.routes, cost, choice, demand, start, tolerance=tolerance)

    def flow_covariance(
        self, effects: Effects, probability: Float[Array, " route"]
    ) -> Float[Array, "counted counted"]:
        """The covariance of one day's flows on the counted links."""
        law = self.law
        if isinstance(law, NegativeBinomial):
            law = NegativeBinomial(jnp.exp(effects.dispersion))
        demand = self.pairs.demand(effects)
        _, covariance = link_moments(self.indices.counted, demand, probability, law)
        return add_diagonal(covariance, self.least_variance)
