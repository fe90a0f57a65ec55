"""Which noise a round uses, and how far it trusts the counts."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.inference.linearised import Linearised
from jaxdta.inference.noise import FlowNoise, HeldNoise, Noise, RobustNoise, SmallNoise
from jaxdta.inference.outliers import Outliers
from jaxdta.inference.priors import LASTING_SPREADS, Assumptions, Scalars
from jaxdta.inference.problem import Problem
from jaxdta.likelihood.gaussian import pool_days
from jaxdta.likelihood.linalg import cholesky, invert
from jaxdta.likelihood.sample import Scatter

# Small lasting errors are each detector's own. Gross ones, such as a station on the wrong links,
# are shared by neighbours and look just like demand. At this relative size they count double.
_GROSS_ERROR = 0.2


def _grossness(variances: Scalars) -> Array | float:
    return sum(variances.get(name, 0.0) for name in LASTING_SPREADS) / _GROSS_ERROR**2


def allowed_errors(
    linear: Linearised, variances: Scalars, outliers: dict[str, Outliers]
) -> Float[Array, "row row"]:
    """The covariance of the lasting errors, widened where the counts' are gross."""
    counted, errors = slice(len(linear.centre)), linear.errors(variances, outliers)
    return errors.at[counted, counted].multiply(1 + _grossness(variances) ** 2)


def held_noise(
    problem: Problem,
    assumptions: Assumptions,
    linear: Linearised,
    variances: Scalars,
    errors: Float[Array, "row row"],
) -> Noise:
    """The noise at these `variances`. `errors` are those of `allowed_errors`."""
    daily, counted = linear.noise(variances), slice(len(problem.counted))
    pooled = pool_days(linear.of_flow + daily, problem.days)
    of_mean = linear.all_rows(pooled).covariance + errors
    held = cholesky(of_mean[counted, counted]), pooled.remainder
    if not assumptions.uses_covariance:
        return HeldNoise(pooled.mean, of_mean, None, *held)

    scatter = problem.scatter or _scatter(problem, assumptions, pooled.covariance)
    # A model that misses the means misses the covariance too, and more days do not mend that.
    weight = 1 / (1 + _grossness(variances) * scatter.days)
    shared = pooled.mean, of_mean, Scatter(scatter.precision, weight * scatter.days)
    if problem.small is not None:
        return SmallNoise(*shared)
    if problem.sample is not None:
        return HeldNoise(*shared, *held)
    if not assumptions.robust:
        return FlowNoise(*shared)
    size = None
    if "flow_noise" in linear.daily:
        size = variances["flow_noise"] * jnp.trace(linear.daily["flow_noise"])
        daily = linear.of_flow + linear.noise(variances | {"flow_noise": jnp.zeros(())})
    return RobustNoise(*shared, *held, daily, weight, size)


def _scatter(
    problem: Problem, assumptions: Assumptions, of_mean: Float[Array, "counted counted"]
) -> Scatter:
    number = problem.days.number
    precision, _ = invert(problem.days.definite(of_mean * jnp.sqrt(jnp.outer(number, number))))
    # A day is spent on the mean wherever that is not tied to the covariance.
    spent = assumptions.robust or problem.sample is not None
    return Scatter(precision, jnp.maximum(problem.days.overlap - spent, 0))
