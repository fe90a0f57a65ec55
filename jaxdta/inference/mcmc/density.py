"""The posterior density that NUTS explores, with the spreads held where the fit left them."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdta.inference.posterior import Posterior
from jaxdta.inference.problem import Problem
from jaxdta.inference.terms import Effects
from jaxdta.model.equilibrium import Equilibrium

_TOLERANCE = 1e-6


class Guess(NamedTuple):
    """Roughly where a scalar lies, and the bounds that it cannot pass."""

    centre: Float[Array, ""] | float
    sd: Float[Array, ""] | float
    lower: Float[Array, ""] | float
    upper: Float[Array, ""] | float


class Setting(NamedTuple):
    """The model at one point: the effects, any further parameters, and the equilibrium."""

    problem: Problem
    effects: Effects
    own: Effects
    state: Equilibrium


class CountsTerm(eqx.Module):
    """The counts' part of the density. This one is the likelihood that the fit itself used.

    Another may have parameters of its own, and if it `alternates`, latent values that it updates
    between the steps of NUTS.
    """

    alternates: ClassVar[bool] = False
    costly: ClassVar[bool] = False

    def guesses(self) -> dict[str, Guess]:
        """The term's own parameters."""
        return {}

    def values(self, own: Effects) -> Effects:
        """Those parameters as users see them."""
        return own

    def log_prior(self, own: Effects) -> Float[Array, ""] | float:
        """Of those parameters, between their bounds and up to a constant."""
        return 0.0

    def log_density(self, posterior: Posterior, at: Setting, latent: Any) -> Float[Array, ""]:
        return -posterior.noise.misfit(at.problem, at.effects, at.state)

    def start(self, key: PRNGKeyArray, at: Setting) -> Any:
        return None

    def update(self, key: PRNGKeyArray, at: Setting, latent: Any) -> Any:
        return latent


class Draw(NamedTuple):
    """What is kept of a point. `parameters` are effects, and `own` are in the user's units."""

    point: Effects
    parameters: Effects
    own: Effects
    demand: Float[Array, " pair"]
    flow: Float[Array, " link"]


class Density(eqx.Module):
    """A point holds all the effects and the term's own parameters. `flow` is that at the `mode`."""

    problem: Problem
    posterior: Posterior
    mode: Effects
    flow: Float[Array, " link"]
    term: CountsTerm

    def effects(self, point: Effects) -> Effects:
        return self.posterior.metric.jacobian.pull.kept({kind: point[kind] for kind in self.mode})

    def setting(self, point: Effects) -> Setting:
        effects, own = self.effects(point), {name: point[name] for name in self.term.guesses()}
        state = self.problem.settle(effects, self.flow, _TOLERANCE)
        return Setting(self.problem, effects, own, state)

    def of_data(self, point: Effects, latent: Any = None) -> tuple[Float[Array, ""], Draw]:
        """The log density without any prior."""
        problem, effects, own, state = at = self.setting(point)
        value = self.term.log_density(self.posterior, at, latent)
        value += self.posterior.of_sources(problem, effects, state)
        demand = problem.pairs.demand(effects)
        draw = Draw(point, problem.parameters(effects), self.term.values(own), demand, state.flow)
        return jnp.where(state.converged, value, -jnp.inf), draw

    def __call__(self, point: Effects, latent: Any = None) -> tuple[Float[Array, ""], Draw]:
        """The prior is the one that the Laplace intervals use."""
        value, draw = self.of_data(point, latent)
        value += self.term.log_prior(point)
        wider = self.posterior.expected_variances
        posterior = eqx.tree_at(lambda old: old.prior_variances, self.posterior, wider)
        return value - posterior.penalty({kind: point[kind] for kind in self.mode}), draw
