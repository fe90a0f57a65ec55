"""What a day-to-day fit tells the static machinery, which estimates the many effects.

Dependent days come down to three things: their pooled mean, a sample covariance to match, and
what the strength of the feedback says about theta.
"""

import dataclasses
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdta.compiled import compiled
from jaxdta.inference.behaviour import Behaviour
from jaxdta.inference.indices import Indices
from jaxdta.inference.learning.rates import DAY_SPREADS
from jaxdta.inference.learning.scanned import Scanned
from jaxdta.inference.learning.variation import Series, Values, Variation
from jaxdta.inference.posterior import Posterior
from jaxdta.inference.priors import Assumptions, Normal
from jaxdta.inference.problem import Problem
from jaxdta.inference.rounds import Progress
from jaxdta.inference.sources import Readings, Source
from jaxdta.inference.terms import Effects, inner
from jaxdta.likelihood.days import Days, arrange_days
from jaxdta.likelihood.gaussian import gaussian_log_likelihood
from jaxdta.likelihood.linalg import invert
from jaxdta.likelihood.sample import Sample, Scatter
from jaxdta.model.autoregression import Modes, autocovariances

# The precision of knowing next to nothing about the theta effect.
VAGUE = 0.01
_FARTHEST = 2.0


class Feedback(Source):
    """The feedback's strength, which is theta times the costs' slopes, as one normal observation.

    It is `known` on the scale of the theta effect, for the `slope`s at which it was measured.
    `weight` is each slope's share in it, over that slope.
    """

    known: Normal
    slope: Float[Array, " link"]
    weight: Float[Array, " link"]

    @classmethod
    def of(cls, known: Normal, modes: Modes) -> "Feedback":
        telling = np.asarray(modes.feedback) ** 2
        weight = telling @ np.asarray(modes.into) ** 2 / (telling.sum() + np.finfo(float).tiny)
        parts = np.zeros(1, int), Normal(*map(np.float64, known)), modes.slope, weight
        return cls(*jax.device_put(parts))

    def readings(
        self, indices: Indices, behaviour: Behaviour, effects: Effects, flow: Float[Array, " link"]
    ) -> Readings:
        def predict(effects: Effects, flow: Array, _: Array) -> Array:
            steeper = 1 + self.weight @ (behaviour.link_cost(effects).slope(flow) - self.slope)
            return jnp.log1p(steeper * behaviour.theta(effects) * behaviour.trip_cost)[None]

        residual = self.known.centre - predict(effects, flow, flow)
        return Readings(predict, residual, jnp.full(1, self.known.sd**2), {})


class Evidence(NamedTuple):
    """`remainder` is the part of the log-likelihood that does not depend on the mean flows."""

    problem: Problem
    remainder: float


def with_evidence(
    static: Problem,
    of_flow: Float[Array, "counted counted"],
    variation: Variation,
    series: Series,
    values: Values,
    theta: Normal,
    singular: bool,
) -> Evidence:
    """The `static` problem with its days replaced by what they say under the process `values`.

    `of_flow` is the flows' covariance at the effects about which `variation` was linearised.
    """
    pooled = variation.pooled(values)
    excess, scatter = _sample_excess(variation, series, values, np.asarray(pooled.mean), singular)
    known = jax.device_put(np.ones(excess.shape, bool))
    feedback = Feedback.of(theta, variation.model.modes)
    problem = dataclasses.replace(
        static,
        days=arrange_days(np.asarray(pooled.mean)),
        sample=Sample(of_flow + excess, known, pooled.covariance),
        scatter=scatter,
        sources=(*static.sources, feedback),
    )
    return Evidence(problem, float(pooled.remainder))


def _sample_excess(
    variation: Variation, series: Series, values: Values, mean: np.ndarray, singular: bool
) -> tuple[Float[Array, "counted counted"], Scatter]:
    if isinstance(variation, Scanned):
        # Far from equilibrium a day's covariance is not the equilibrium's, so it is not matched.
        nothing, no_days = jax.device_put((np.zeros((len(mean), len(mean))), np.float64(0)))
        return nothing, Scatter(nothing, no_days)
    deviation, follows = series.values - mean, series.gaps == 1
    # Taking away what habit carries over leaves days that are nearly independent.
    carried = (1 - float(values["switch_rate"])) * (follows.mean() > 0.5)
    fresh = (deviation[1:] - carried * deviation[:-1])[follows[1:]] if carried else deviation
    if np.isnan(fresh).all():
        carried, fresh = 0.0, deviation
    days = arrange_days(fresh * (1 - 1 / len(deviation)) ** -0.5, singular=singular)
    return _excess(variation, values, jax.device_put(np.float64(carried)), days)


@compiled
def _excess(
    variation: Variation, values: Values, carried: Array, days: Days
) -> tuple[Float[Array, "counted counted"], Scatter]:
    """How far the flows' covariance should rise to match `days` of today - carried × yesterday."""
    same, lagged = autocovariances(variation.process(values), 1)
    extra = variation.disturbance(values)
    drift = 0.0 if extra.drift is None else extra.drift
    same, lagged = same + extra.daily + drift, lagged + extra.persistence * drift
    expected, size = (1 + carried**2) * same - carried * (lagged + lagged.T), 1 - carried**2
    size *= values.get("flow_noise", 1.0) ** 2
    # By way of the score, so that a missing count is replaced by what the others imply.
    score = jax.grad(gaussian_log_likelihood, 1)(jnp.zeros(len(same)), expected, days)
    excess = 2 / days.overlap * expected @ score @ expected / size
    return excess, Scatter(size * invert(expected)[0], days.overlap)


def without_daily_spreads(
    assumptions: Assumptions, progress: Progress
) -> tuple[Assumptions, Progress]:
    """The day-to-day fit learns those spreads itself. The feedback is one more row."""

    def lasting(by_name: dict) -> dict:
        return {name: value for name, value in by_name.items() if name not in DAY_SPREADS}

    spreads = progress.spreads
    outliers = dict(spreads.outliers)
    if assumptions.robust:
        one_more = partial(np.append, values=assumptions.outlying["detector"].share)
        outliers["detector"] = jax.tree.map(one_more, outliers["detector"])
    spreads = dataclasses.replace(
        spreads,
        log=lasting(spreads.log),
        log_sd=lasting(spreads.log_sd),
        outliers=jax.device_put(outliers),
    )
    assumptions = dataclasses.replace(
        assumptions,
        learned=tuple(lasting(dict.fromkeys(assumptions.learned))),
        spread_priors=lasting(assumptions.spread_priors),
        given=lasting(assumptions.given),
    )
    return assumptions, dataclasses.replace(progress, spreads=spreads, pair_noise=None)


def theta_from_means(
    problem: Problem, posterior: Posterior, progress: Progress, doubt: float = 1.0
) -> Normal:
    """The posterior of the feedback's strength, with any `Feedback` of the problem divided out.

    It is on the scale of the theta effect, for the present slopes. `doubt` widens it.
    """
    theta = float(progress.effects["theta"])
    variance, slope, told = map(
        float, _strength(problem, posterior, progress.effects, progress.flow)
    )
    if variance <= 0:
        return Normal(theta, VAGUE**-0.5)
    # Without a prior the metric is damped by a precision of 1.
    precision = 1 / variance - posterior.assumptions.flat - told
    return normal_with(theta, slope, precision / doubt**2)


def normal_with(at: float, slope: float, precision: float) -> Normal:
    """The normal whose log density has this slope and curvature, unless that puts it far away."""
    precision = max(precision, abs(slope) / _FARTHEST, VAGUE)
    return Normal(at + slope / precision, precision**-0.5)


@compiled
def _strength(
    problem: Problem, posterior: Posterior, effects: Effects, flow: Float[Array, " link"]
) -> tuple[Array, Array | float, Array | float]:
    """Its posterior variance, and the slope and curvature of the feedback's misfit in it."""
    gradient = jax.tree.map(jnp.zeros_like, effects) | {"theta": jnp.ones(())}
    slope = told = 0.0
    if problem.sources and isinstance(feedback := problem.sources[-1], Feedback):
        gradient = posterior.metric.jacobian.backward(jnp.zeros(problem.n_rows).at[-1].set(1))
        _, residual, variance, _ = feedback.readings(
            problem.indices, problem.behaviour, effects, flow
        )
        slope, told = -residual[0] / variance[0], 1 / variance[0]
    return inner(gradient, posterior.metric(gradient)), slope, told
