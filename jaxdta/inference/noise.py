"""What separates counts from flows, held during a round."""

from abc import abstractmethod

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.inference.problem import Problem
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.gaussian import gaussian_log_likelihood, pool_days
from jaxdta.likelihood.linalg import normal_log_density
from jaxdta.likelihood.sample import Scatter
from jaxdta.likelihood.small import small_log_likelihood
from jaxdta.model.equilibrium import Equilibrium


class Noise(eqx.Module):
    """`of_mean` is the covariance of `mean`, the pooled counts, and of the sources' rows after it.

    `scatter` is None if the counts' covariance does not inform the effects.
    """

    mean: Float[Array, " counted"]
    of_mean: Float[Array, "row row"]
    scatter: Scatter | None

    @abstractmethod
    def log_likelihood(
        self, problem: Problem, effects: Effects, state: Equilibrium
    ) -> Float[Array, ""]:
        """The log density of the counts, with the lasting errors integrated out."""

    def of_flows(
        self, problem: Problem, effects: Effects, probability: Float[Array, " route"]
    ) -> Float[Array, "counted counted"]:
        """The part of a day's covariance that follows the effects."""
        return problem.flow_covariance(effects, probability)

    def misfit(self, problem: Problem, effects: Effects, state: Equilibrium) -> Float[Array, ""]:
        """The counts' part of the objective."""
        return -self.log_likelihood(problem, effects, state)


class FlowNoise(Noise):
    """The counts are the flows, whose covariance follows the effects."""

    def log_likelihood(
        self, problem: Problem, effects: Effects, state: Equilibrium
    ) -> Float[Array, ""]:
        covariance = problem.flow_covariance(effects, state.probability)
        return gaussian_log_likelihood(problem.on_counted(state.flow), covariance, problem.days)


class SmallNoise(Noise):
    """The counts are sums of Poisson flows. Their Gaussian moments serve the metric alone."""

    def log_likelihood(
        self, problem: Problem, effects: Effects, state: Equilibrium
    ) -> Float[Array, ""]:
        assert problem.small is not None
        return small_log_likelihood(state.route_flow, problem.small)


class HeldNoise(Noise):
    """The whole covariance is held, which makes the fit least squares.

    With a `scatter`, the squares include those of the sample covariance less the flows'.
    """

    factor: Float[Array, "counted counted"]
    remainder: Float[Array, ""]

    def log_likelihood(
        self, problem: Problem, effects: Effects, state: Equilibrium
    ) -> Float[Array, ""]:
        residual = self.mean - problem.on_counted(state.flow)
        return self.remainder + normal_log_density(residual, self.factor)

    def misfit(self, problem: Problem, effects: Effects, state: Equilibrium) -> Float[Array, ""]:
        of_means = super().misfit(problem, effects, state)
        if self.scatter is None or problem.sample is None:
            return of_means
        excess = problem.sample.covariance - problem.flow_covariance(effects, state.probability)
        weighted = self.scatter.precision @ jnp.where(problem.sample.known, excess, 0)
        return of_means + self.scatter.days / 4 * jnp.vdot(weighted, weighted.T)


class RobustNoise(HeldNoise):
    """The means' covariance is held. That of the days about them follows the effects, with `daily`.

    The days' scatter has this `weight` in the objective. With a `size`, the flows' covariance is
    scaled to that trace: averaged counts and commuters vary less than Poisson's law says, which
    must not be read as less demand.
    """

    daily: Float[Array, "counted counted"]
    weight: Float[Array, ""]
    size: Float[Array, ""] | None

    def of_flows(
        self, problem: Problem, effects: Effects, probability: Float[Array, " route"]
    ) -> Float[Array, "counted counted"]:
        covariance = problem.flow_covariance(effects, probability)
        return covariance if self.size is None else covariance * self.size / jnp.trace(covariance)

    def misfit(self, problem: Problem, effects: Effects, state: Equilibrium) -> Float[Array, ""]:
        covariance = self.of_flows(problem, effects, state.probability) + self.daily
        gain = pool_days(covariance, problem.days).remainder - self.remainder
        return -self.log_likelihood(problem, effects, state) - self.weight * gain
