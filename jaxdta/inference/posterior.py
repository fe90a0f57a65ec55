"""The posterior of the effects for given spreads, and its Gauss-Newton metric."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxdta.compiled import compiled
from jaxdta.inference.linearised import Linearised
from jaxdta.inference.noise import Noise
from jaxdta.inference.noise_choice import allowed_errors, held_noise
from jaxdta.inference.optimiser import Descent, minimise
from jaxdta.inference.outliers import Outliers
from jaxdta.inference.pairs import CELLS
from jaxdta.inference.priors import THETA_LIMIT, Assumptions
from jaxdta.inference.problem import Problem
from jaxdta.inference.sensitivity import Sensitivity
from jaxdta.inference.spreads import Spreads
from jaxdta.inference.terms import Effects, flat_like, inner
from jaxdta.likelihood.linalg import cholesky
from jaxdta.model.equilibrium import Equilibrium

# A spread is averaged over its own uncertainty up to this, in logs.
_MOST_DOUBT = 0.7


class Metric(eqx.Module):
    """(Π⁻¹ + Jᵀ N⁻¹ J)⁻¹ for a diagonal Π, by Woodbury's identity.

    `factor` is the Cholesky factor of N + J Π Jᵀ.
    """

    jacobian: Sensitivity
    variances: Effects
    factor: Float[Array, "row row"]

    def __call__(self, gradient: Effects) -> Effects:
        step = jax.tree.map(jnp.multiply, gradient, self.variances)
        return self._given_rows(step, self.jacobian.forward(step))

    def of_scalar(self, kind: str, effects: Effects) -> Effects:
        """The column for one of the scalars that act on choice."""
        variance = self.variances[kind]
        step = jax.tree.map(jnp.zeros_like, effects) | {kind: variance}
        return self._given_rows(step, variance * self.jacobian.to_scalar[kind])

    def _given_rows(self, step: Effects, moved: Float[Array, " row"]) -> Effects:
        back = self.jacobian.backward(cho_solve((self.factor.T, False), moved))
        return jax.tree.map(lambda s, b, variance: s - variance * b, step, back, self.variances)


class Posterior(eqx.Module):
    """All that one round's steps need.

    `expected_variances` are the prior's averaged over the uncertainty of the spreads. Intervals
    use them, since a spread learned from few counts may well be too small. They are made up of the
    `expected_parts` and the `outliers`. `source_factors` are
    the Cholesky factors of each source's covariance. `lasting` is the variance of each row's
    errors that do not average out.
    """

    assumptions: Assumptions
    prior_variances: Effects
    expected_variances: Effects
    expected_parts: Effects
    outliers: dict[str, Outliers]
    noise: Noise
    source_factors: list[Float[Array, "row row"]]
    metric: Metric
    lasting: Float[Array, " row"]

    def misfit(self, problem: Problem, effects: Effects, state: Equilibrium) -> Float[Array, ""]:
        """The part of the objective that comes from the counts and the other sources."""
        return self.noise.misfit(problem, effects, state) - self.of_sources(problem, effects, state)

    def of_sources(self, problem: Problem, effects: Effects, state: Equilibrium) -> Array | float:
        """The log density of the other sources."""
        at = problem.indices, problem.behaviour, effects, state.flow
        sources = zip(problem.sources, self.source_factors, strict=True)
        return sum(source.log_likelihood(*at, factor) for source, factor in sources)

    def penalty(self, effects: Effects) -> Float[Array, ""]:
        """The part that comes from the prior."""
        if self.assumptions.flat:
            return jnp.zeros(())
        centres = {kind: prior.centre for kind, prior in self.assumptions.scalars.items()}
        moved = ravel_pytree(effects)[0] - flat_like(centres, effects)
        variance = flat_like(self.prior_variances, effects)
        return moved @ (moved / jnp.where(variance > 0, variance, jnp.inf)) / 2


def leverage(problem: Problem, effects: Effects, state: Equilibrium, precision: Array) -> Effects:
    """tr(Σ⁻¹ ∂Σ) for each effect, with the routes' probabilities held."""

    def trace(effects: Effects) -> Array:
        return jnp.vdot(precision, problem.flow_covariance(effects, state.probability))

    return jax.grad(trace)(effects)


@compiled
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
    errors = allowed_errors(linear, variances, spreads.outliers)
    noise = held_noise(problem, assumptions, linear, variances, errors)
    parts, outliers = assumptions.effect_variances(variances), spreads.outliers
    prior = damped = linear.variances_by_kind(parts, outliers)
    # The mean of a lognormal variance, short of its far tail, which the counts rule out.
    raised = {
        name: log + jnp.minimum(spreads.log_sd[name], _MOST_DOUBT) ** 2
        for name, log in spreads.log.items()
    }
    expected = assumptions.effect_variances(assumptions.variances(raised))
    covariance = linear.of_effects(parts, outliers)
    if (scatter := noise.scatter) is not None:
        # The diagonal of the covariance's Fisher information acts like a tighter prior.
        precision = scatter.precision * variances.get("flow_noise", 1)
        traces = leverage(problem, effects, state, precision)
        traces["dispersion"] /= jnp.sqrt(problem.days.seen.sum())
        damped = prior | {
            kind: prior[kind] / (1 + prior[kind] * scatter.days / 2 * traces[kind] ** 2)
            for kind in sorted(prior.keys() & {*CELLS, "dispersion"})
        }
        of_cells = [name for name, part in linear.parts.items() if part.keys() & {*CELLS}]
        covariance = linear.of_effects(parts | dict.fromkeys(of_cells, jnp.zeros(())), outliers)
        covariance += jacobian.of_cells(damped)
    factors = [cholesky(noise.of_mean[rows, rows]) for rows in problem.source_rows()]
    metric = Metric(jacobian, damped, cholesky(covariance + noise.of_mean))
    wide = {kind: some.widened() for kind, some in outliers.items()}
    priors = prior, linear.variances_by_kind(expected, wide), expected, wide
    return Posterior(assumptions, *priors, noise, factors, metric, jnp.diag(errors))


@compiled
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
    """Step towards the mode. Also give the Gauss-Newton step that theta would take if free.

    The points' cost errors are those before the Jacobian's `pull` is kept.
    """
    assumptions, prior = posterior.assumptions, posterior.prior_variances
    precise = (1e-6 if assumptions.uses_covariance else 2e-5) if assumptions.robust else 1e-10

    def objective(point: Effects, flow: Array) -> tuple[Array, Array]:
        effects = posterior.metric.jacobian.pull.kept(point)
        state = problem.settle(effects, flow, precise, posterior.metric.jacobian.preconditioner)
        value = posterior.misfit(problem, effects, state) + posterior.penalty(point)
        return jnp.where(state.converged, value, jnp.inf), state.flow

    with_theta = posterior.metric.of_scalar("theta", start)
    per_theta = hold_theta / jnp.where(with_theta["theta"] > 0, with_theta["theta"], 1)

    def metric(gradient: Effects) -> Effects:
        step = posterior.metric(gradient)
        undone = per_theta * step["theta"]
        return jax.tree.map(lambda part, column: part - undone * column, step, with_theta)

    free = prior | {"theta": prior["theta"] * ~hold_theta}
    descent = minimise(
        objective,
        start,
        flow,
        metric,
        optimiser,
        tolerance=tolerance,
        reduction=reduction,
        max_evaluations=max_evaluations,
        free={kind: jnp.full_like(effect, free[kind]) for kind, effect in start.items()},
        inside=lambda at: hold_theta | ((at["theta"] >= 0) & (at["theta"] <= THETA_LIMIT)),
    )
    return descent, -inner(with_theta, descent.gradient)
