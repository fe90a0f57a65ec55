"""The posterior of the effects for given spreads, and its Gauss-Newton metric."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxdta.inference.linearised import Linearised
from jaxdta.inference.noise import FlowNoise, HeldNoise, Noise, Scatter
from jaxdta.inference.optimiser import Descent, minimise
from jaxdta.inference.priors import THETA_LIMIT, Assumptions, off_centre
from jaxdta.inference.problem import Effects, Problem
from jaxdta.inference.sensitivity import Sensitivity, total_covariance
from jaxdta.inference.spreads import Spreads
from jaxdta.likelihood.gaussian import pool_days
from jaxdta.likelihood.linalg import add_diagonal, cholesky, invert
from jaxdta.model.equilibrium import Equilibrium


class Metric(eqx.Module):
    """(Π⁻¹ + Jᵀ N⁻¹ J)⁻¹ for a diagonal Π, by Woodbury's identity.

    `factor` is the Cholesky factor of N + J Π Jᵀ.
    """

    jacobian: Sensitivity
    variances: Effects
    factor: Float[Array, "counted counted"]

    def __call__(self, gradient: Effects) -> Effects:
        step = jax.tree.map(jnp.multiply, gradient, self.variances)
        back = self.jacobian.backward(cho_solve((self.factor, True), self.jacobian.forward(step)))
        return jax.tree.map(lambda s, b, variance: s - variance * b, step, back, self.variances)


class Posterior(eqx.Module):
    """All that one round's steps need.

    `expected_variances` are the prior's averaged over the uncertainty of the spreads. Intervals
    use them, since a spread learned from few counts may well be too small.
    """

    assumptions: Assumptions
    prior_variances: Effects
    expected_variances: Effects
    noise: Noise
    metric: Metric


def leverage(
    problem: Problem, effects: Effects, state: Equilibrium, precision: Array
) -> tuple[Float[Array, " pair"], Float[Array, ""]]:
    """tr(Σ⁻¹ ∂Σ) for each cell effect and for the dispersion, with routes held."""

    def trace(effects: Effects) -> Array:
        return jnp.vdot(precision, problem.flow_covariance(effects, state.probability))

    gradient = jax.grad(trace)(effects)
    return gradient.cell, gradient.dispersion


@eqx.filter_jit
def posterior(
    problem: Problem,
    assumptions: Assumptions,
    effects: Effects,
    state: Equilibrium,
    jacobian: Sensitivity,
    linear: Linearised,
    spreads: Spreads,
) -> Posterior:
    """Fix the spreads, and build the metric at `effects`."""
    variances = assumptions.variances(spreads.log)
    daily = linear.noise(variances)
    lasting = linear.lasting_variance(variances) / spreads.trust if assumptions.robust else None
    pooled = pool_days(linear.of_flow + daily, problem.days)
    of_mean = add_diagonal(pooled.covariance, 0.0 if lasting is None else lasting)

    prior = damped = assumptions.effect_variances(variances)
    # The mean of a lognormal variance, short of its far tail, which the counts rule out.
    raised = {
        name: log + jnp.minimum(spreads.log_sd[name], 0.35) ** 2
        for name, log in spreads.log.items()
    }
    expected = assumptions.effect_variances(assumptions.variances(raised))
    covariance = total_covariance(linear.by_effect, prior)
    scatter = None
    if assumptions.uses_covariance:
        number = problem.days.number
        precision, _ = invert(pooled.covariance * jnp.sqrt(jnp.outer(number, number)))
        # A day is spent on the mean wherever that is not tied to the covariance.
        spent = assumptions.robust or problem.sample is not None
        scatter = Scatter(precision, jnp.maximum(problem.days.overlap - spent, 0))
        # The diagonal of the covariance's Fisher information acts like a tighter prior.
        by_cell, by_dispersion = leverage(problem, effects, state, precision)
        half_days = number.mean() / 2
        damped = prior._replace(
            cell=prior.cell / (1 + prior.cell * half_days * by_cell**2),
            dispersion=prior.dispersion
            / (1 + prior.dispersion * half_days * by_dispersion**2 / len(number)),
        )
        covariance = total_covariance(linear.by_effect, prior._replace(cell=jnp.zeros(())))
        covariance += jacobian.cell_covariance(damped.cell)
    if scatter is not None and problem.sample is None:
        noise = FlowNoise(pooled.mean, of_mean, scatter, daily, lasting)
    else:
        factor = cholesky(of_mean)
        peak = pooled.remainder - jnp.log(math.sqrt(2 * math.pi) * jnp.diag(factor)).sum()
        noise = HeldNoise(pooled.mean, of_mean, scatter, factor, peak)
    metric = Metric(jacobian, damped, cholesky(covariance + of_mean))
    return Posterior(assumptions, prior, expected, noise, metric)


@eqx.filter_jit
def descend(
    problem: Problem,
    posterior: Posterior,
    start: Effects,
    flow: Float[Array, " link"],
    optimiser: optax.GradientTransformation,
    hold_theta: Bool[Array, ""],
    tolerance: Float[Array, ""],
    reduction: Float[Array, ""],
    max_evaluations: Array,
) -> tuple[Descent[Effects, Array], Float[Array, ""]]:
    """Step towards the mode. Also give the Gauss-Newton step that theta would take if free."""
    assumptions, noise, prior = posterior.assumptions, posterior.noise, posterior.prior_variances
    precise = (1e-6 if assumptions.uses_covariance else 2e-5) if assumptions.robust else 1e-10

    def actual(point: Effects) -> Effects:
        return posterior.metric.jacobian.keeping_pull(point, start)

    def objective(point: Effects, flow: Array) -> tuple[Array, Array]:
        effects = actual(point)
        state = problem.settle(effects, flow, precise)
        value = noise.misfit(problem, effects, state)
        if not assumptions.flat:
            for moved, variance in zip(off_centre(point), prior, strict=True):
                value += jnp.sum(moved**2) / (2 * jnp.where(variance > 0, variance, jnp.inf))
        return jnp.where(state.converged, value, jnp.inf), state.flow

    with_theta = posterior.metric(jax.tree.map(jnp.zeros_like, start)._replace(theta=jnp.ones(())))
    per_theta = hold_theta / jnp.where(with_theta.theta > 0, with_theta.theta, 1)

    def metric(gradient: Effects) -> Effects:
        step = posterior.metric(gradient)
        return jax.tree.map(lambda s, column: s - per_theta * step.theta * column, step, with_theta)

    descent = minimise(
        objective,
        start,
        flow,
        metric,
        optimiser,
        tolerance=tolerance,
        reduction=reduction,
        max_evaluations=max_evaluations,
        free=problem.pairs.spread_out(prior._replace(theta=prior.theta * ~hold_theta), len(flow)),
        inside=lambda point: hold_theta | ((point.theta >= 0) & (point.theta <= THETA_LIMIT)),
    )
    pull = -sum(jax.tree.map(jnp.vdot, with_theta, descent.gradient))
    return descent._replace(point=actual(descent.point)), jnp.asarray(pull)
