"""The model linearised at one point, where every random term is a covariance of the data."""

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float, Int

from jaxdta.compiled import compiled
from jaxdta.inference.priors import Assumptions, Scalars
from jaxdta.inference.problem import Problem
from jaxdta.inference.response import Response, respond
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.gaussian import Pooled
from jaxdta.likelihood.linalg import add_diagonal
from jaxdta.model.equilibrium import Equilibrium

# A covariance for unit variance, or just its diagonal.
Terms = dict[str, Float[Array, "row *other"]]


class Linearised(eqx.Module):
    """`centre` is the counted links' flow with every effect at its prior mean.

    `surprise` is how far the sources' rows are from what they would be then, and `of_sources` is
    their variance. `of_flow` is the part of a day's covariance that has no spread to learn. Rows
    with one `detector` share their `lasting` errors, but not their `passing` ones.
    """

    centre: Float[Array, " counted"]
    surprise: Float[Array, " other"]
    by_effect: Effects
    of_flow: Float[Array, "counted counted"]
    of_sources: Float[Array, " other"]
    daily: Terms
    lasting: Terms
    passing: Terms
    detector: Int[Array, " row"] | None

    def noise(self, variances: Scalars) -> Float[Array, "counted counted"]:
        """The covariance that a day's counts have on top of the flows'."""
        return _add_terms(jnp.zeros_like(self.of_flow), self.daily, variances)

    def lasting_variance(self, variances: Scalars) -> Float[Array, " row"]:
        """The squared scale of each row's lasting error."""
        parts = (variances[name] * term for name, term in self.lasting.items())
        return sum(parts, jnp.zeros(len(self.centre) + len(self.surprise)))

    def errors(self, variances: Scalars, trust: Float[Array, " #row"]) -> Float[Array, "row row"]:
        """The covariance of the errors that do not average out over days."""
        variance = self.lasting_variance(variances) / trust
        if self.detector is None:
            return jnp.diag(variance)
        scale = jnp.sqrt(variance + jnp.finfo(float).tiny)
        together = self.detector[:, None] == self.detector[None, :]
        return _add_terms(together * jnp.outer(scale, scale), self.passing, variances)

    def all_rows(self, counts: Pooled) -> Pooled:
        """The pooled counts less their centre, followed by the sources."""
        residual = jnp.concatenate([counts.mean - self.centre, self.surprise])
        covariance = block_diag(counts.covariance, jnp.diag(self.of_sources))
        return Pooled(residual, covariance, counts.remainder)


def _add_terms(total: Array, terms: Terms, variances: Scalars) -> Array:
    scaled = [variances[name] * term for name, term in terms.items()]
    diagonals = [term for term in scaled if term.ndim == 1]
    total = sum((term for term in scaled if term.ndim == 2), total)
    return add_diagonal(total, sum(diagonals)) if diagonals else total


@compiled
def linearise(
    problem: Problem,
    assumptions: Assumptions,
    effects: Effects,
    state: Equilibrium,
    last_elasticity: Float[Array, ""],
    pace: Float[Array, ""],
    log_pair_noise: Float[Array, " pair"] | None = None,
) -> tuple[Response, Linearised]:
    """Linearise about the equilibrium `state`.

    Noise is scaled by the flows here and then held, so it is never read as more demand.
    """
    counted, pooling = problem.counted, problem.pooling
    response, readings = respond(problem, effects, state.flow, last_elasticity, pace)
    jacobian = response.jacobian
    flow, count = problem.on_counted(state.flow), problem.days.average
    # Errors sized by the count would favour low counts, so it matters only far above the flow.
    level = jnp.maximum(flow, count / 2)
    of_flow = problem.flow_covariance(effects, state.probability)
    period = jnp.zeros(len(counted), int) if pooling is None else pooling.period
    same_period = (period[:, None] == period[None, :]) & problem.days.seen[None, :]
    by_pair = 1.0 if log_pair_noise is None else jnp.exp(log_pair_noise)

    def of_demand(variance: Array) -> Array:
        return problem.indices.counted.shares.rows(state.probability).gram(by_pair * variance)

    daily = {
        "flow_noise": lambda: of_flow,
        "count_noise": lambda: level,
        "count_sd": lambda: count**2,
        # A common factor on the counts, and not the flows, would make any misfit cheaper at a
        # lower level (Peelle's puzzle).
        "day_sd": lambda: jnp.outer(flow, flow),
        "period_day_sd": lambda: same_period * jnp.outer(flow, flow),
        "demand_noise": lambda: of_demand(jacobian.slope),
        "demand_sd": lambda: of_demand(jacobian.slope**2),
    }
    present, always = {*assumptions.learned, *assumptions.given}, of_flow
    if problem.sample is not None:
        always = problem.sample.weighting
    elif "flow_noise" in present:
        always = jnp.diag(problem.least_variance)

    counts = slice(len(counted))

    def placed(terms: Terms, rows: slice) -> Terms:
        empty = jnp.zeros(problem.n_rows)
        return {name: empty.at[rows].set(term) for name, term in terms.items() if name in present}

    floor = same_period @ jnp.minimum(count, 10 * (1 + flow.max())) / same_period.sum(axis=1)
    floor *= problem.days.seen
    lasting = placed({"link_error_sd": level**2, "link_error_floor": floor**2}, counts)
    for reading, rows in zip(readings, problem.source_rows(), strict=True):
        lasting |= placed(reading.lasting, rows)
    moved = jacobian.forward(assumptions.off_centre(effects))
    none = jnp.zeros(0)
    return response, Linearised(
        centre=flow - moved[counts],
        surprise=jnp.concatenate([none, *(r.residual for r in readings)]) + moved[len(counted) :],
        by_effect=response.covariances(),
        of_flow=always,
        of_sources=jnp.concatenate([none, *(reading.variance for reading in readings)]),
        daily={name: term() for name, term in daily.items() if name in present},
        lasting=lasting,
        passing=placed({"period_link_error_sd": level**2}, counts),
        detector=None if pooling is None else pooling.detector,
    )
