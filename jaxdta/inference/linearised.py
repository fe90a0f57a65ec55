"""The model linearised at one point, where every random term is a covariance of the data."""

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Bool, Float, Int

from jaxdta.compiled import compiled
from jaxdta.inference.outliers import Outliers
from jaxdta.inference.priors import Assumptions, Scalars
from jaxdta.inference.problem import Problem
from jaxdta.inference.response import Response, respond
from jaxdta.inference.sensitivity import kept_positive, total_covariance
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.gaussian import Pooled
from jaxdta.likelihood.linalg import add_diagonal, product
from jaxdta.model.equilibrium import Equilibrium

# A covariance for unit variance, or just its diagonal.
Terms = dict[str, Float[Array, "row *other"]]
# A dead detector says nothing at all of its flow.
_DEAD_SD = 5.0


class Linearised(eqx.Module):
    """`centre` is the counted links' flow with every effect at its prior mean.

    `surprise` is how far the sources' rows are from what they would be then, and `of_sources` is
    their variance. `of_flow` is the part of a day's covariance that has no spread to learn. Rows
    with one `detector` share their `lasting` errors, but not their `passing` ones.

    `fault` is the size of each row's error if its detector is faulty, and `silent` marks detectors
    that count only zeros. A faulty one's days vary in their own way, so `of_flow` has room for
    that, and the mean gives the `room` back. `outlying` has the standard deviation of an outlier
    for each kind of effect that has some, and that kind's columns of J. `parts` are the
    `Response`'s.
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
    fault: Float[Array, " row"]
    silent: Bool[Array, " row"]
    room: Float[Array, " counted"]
    outlying: dict[str, tuple[float, Float[Array, "row effect"]]]
    parts: dict[str, Effects]

    def variances_by_kind(self, variances: Effects, outliers: dict[str, Outliers]) -> Effects:
        """Each effect's prior variance, from those of `Assumptions.effect_variances`."""
        totals = {kind: variances[kind] for kind in self.by_effect.keys() - self.parts.keys()}
        for name, part in self.parts.items():
            totals |= {k: totals.get(k, 0) + variances[name] * share for k, share in part.items()}
        for kind, (sd, _) in self.outlying.items():
            totals[kind] += sd**2 * outliers[kind].share
        return totals

    def with_outliers(
        self, variances: Effects, outliers: dict[str, Outliers]
    ) -> tuple[Effects, Float[Array, "row row"] | float]:
        """The variances with the scalars' outliers added, and the rows' covariance from zones'."""
        added = {kind: sd**2 * outliers[kind].share for kind, (sd, _) in self.outlying.items()}
        scalars = {kind: variances[kind] + more for kind, more in added.items() if not more.ndim}
        if not (zones := [kind for kind in added if kind not in scalars]):
            return variances | scalars, 0.0
        columns = jnp.hstack([self.outlying[kind][1] for kind in zones])
        weight = jnp.hstack([added[kind] for kind in zones]).astype(columns.dtype)
        return variances | scalars, kept_positive(product(columns * weight[None], columns.T))

    def of_effects(
        self, variances: Effects, outliers: dict[str, Outliers]
    ) -> Float[Array, "row row"]:
        """The rows' covariance from all the effects."""
        variances, of_zones = self.with_outliers(variances, outliers)
        return total_covariance(self.by_effect, variances) + of_zones

    def noise(self, variances: Scalars) -> Float[Array, "counted counted"]:
        """The covariance that a day's counts have on top of the flows'."""
        return _add_terms(jnp.zeros_like(self.of_flow), self.daily, variances)

    def lasting_variance(self, variances: Scalars) -> Float[Array, " row"]:
        """The squared scale of each row's lasting error."""
        parts = (variances[name] * term for name, term in self.lasting.items())
        return sum(parts, jnp.zeros(len(self.centre) + len(self.surprise)))

    def errors(self, variances: Scalars, outliers: dict[str, Outliers]) -> Float[Array, "row row"]:
        """The covariance of the errors that do not average out over days."""
        variance = self.lasting_variance(variances)
        if "detector" in outliers:
            variance += outliers["detector"].share * self.fault**2
        if self.detector is None:
            return jnp.diag(variance)
        scale = jnp.sqrt(variance + jnp.finfo(float).tiny)
        together = self.detector[:, None] == self.detector[None, :]
        return _add_terms(together * jnp.outer(scale, scale), self.passing, variances)

    def all_rows(self, counts: Pooled) -> Pooled:
        """The pooled counts less their centre, followed by the sources."""
        residual = jnp.concatenate([counts.mean - self.centre, self.surprise])
        covariance = block_diag(
            add_diagonal(counts.covariance, -self.room), jnp.diag(self.of_sources)
        )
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
    faults: Outliers | None = None,
) -> tuple[Response, Linearised]:
    """Linearise about the equilibrium `state`.

    Noise is scaled by the flows here and then held, so it is never read as more demand.
    """
    counted, pooling = problem.counted, problem.pooling
    present = {*assumptions.learned, *assumptions.given}
    response, readings = respond(
        problem, effects, state.flow, last_elasticity, pace, "capacity_sd" in present
    )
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
    always = of_flow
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
    silent = problem.silent()
    # An error that is held at zero leaves no room for a fault either.
    allowed = dict.fromkeys(assumptions.learned, True) | assumptions.given
    square = sum((term * (allowed[name] > 0) for name, term in lasting.items()), 0.0 * silent)
    usual_fault = assumptions.outlying["detector"].sd if assumptions.robust else 0.0
    fault = jnp.where(silent, _DEAD_SD, usual_fault) * jnp.sqrt(square)
    room = jnp.zeros(len(counted))
    if faults is not None and assumptions.uses_covariance and problem.sample is None:
        room = (faults.chance * faults.share * fault**2)[counts]
    moved = jacobian.forward(assumptions.off_centre(effects))
    none = jnp.zeros(0)
    return response, Linearised(
        centre=flow - moved[counts],
        surprise=jnp.concatenate([none, *(r.residual for r in readings)]) + moved[len(counted) :],
        by_effect=response.covariances(),
        of_flow=add_diagonal(always, room),
        of_sources=jnp.concatenate([none, *(reading.variance for reading in readings)]),
        daily={name: term() for name, term in daily.items() if name in present},
        lasting=lasting,
        passing=placed({"period_link_error_sd": level**2}, counts),
        detector=None if pooling is None else pooling.detector,
        fault=fault,
        silent=silent,
        room=room / jnp.maximum(problem.days.number, 1),
        outlying={
            kind: (assumptions.outlying[kind].sd, columns)
            for kind, columns in response.broad_columns().items()
            if kind in assumptions.outlying
        },
        parts=response.parts,
    )
