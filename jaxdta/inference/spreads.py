"""Learn the spreads by marginal likelihood, with the effects integrated out in count space."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdta.compiled import compiled
from jaxdta.inference.linearised import Linearised
from jaxdta.inference.outliers import Outliers, reconsidered
from jaxdta.inference.priors import Assumptions, Scalars
from jaxdta.inference.sensitivity import kept_positive, total_covariance
from jaxdta.inference.terms import Effects
from jaxdta.likelihood.days import Days
from jaxdta.likelihood.gaussian import Pooled, pool_days
from jaxdta.likelihood.linalg import add_diagonal, invert, product
from jaxdta.model.sparse import sum_by

_TOLERANCE = 0.005
# A linearisation holds only nearby, so one round may raise a log spread this much at most.
_MOST_RISE = 0.7


class Spreads(eqx.Module):
    """Learned log spreads, with their standard errors.

    The robust model has `outliers` among each kind of zone effect, and by "detector".
    `decrement` is the gain in log marginal likelihood that was last expected, and `limited` says
    whether a spread was kept from moving further.
    """

    log: Scalars
    log_sd: Scalars
    outliers: dict[str, Outliers]
    decrement: Float[Array, ""]
    limited: Bool[Array, ""]


class _Scoring(NamedTuple):
    """`Spreads` in flat arrays, after some `steps`."""

    log: Float[Array, " spread"]
    log_sd: Float[Array, " spread"]
    outliers: dict[str, Outliers]
    decrement: Float[Array, ""]
    limited: Bool[Array, ""]
    steps: Int[Array, ""]


@compiled
def learn_spreads(
    linear: Linearised,
    days: Days,
    assumptions: Assumptions,
    spreads: Spreads,
    most_fall: Float[Array, ""],
    max_steps: Array,
    pace: Float[Array, ""] | float = 1.0,
) -> Spreads:
    """Take scoring steps, lowering no lasting log spread by more than `most_fall` in all.

    The spreads move by the share `pace` of the way that the steps went.
    """
    names = assumptions.learned
    if not (names or spreads.outliers):
        return spreads
    start = jnp.array([spreads.log[name] for name in names])
    priors = [assumptions.spread_priors[name] for name in names]
    median = jnp.log(jnp.array([prior.median for prior in priors]))
    prior_precision = jnp.array([prior.log_sd**-2 for prior in priors])
    reach = np.array([np.inf if name in linear.daily else 1 for name in names])
    lowest, highest = start - reach * most_fall, start + reach * _MOST_RISE

    n_rows = days.seen.sum() + len(linear.surprise)
    # Repeated counts show their daily noise in the days' deviations alone. If the means had a say,
    # that noise could grow to excuse any gap between the counts and the flows.
    of_scatter = linear.daily.keys() if assumptions.uses_covariance else set()

    def named(values: Array) -> Scalars:
        return dict(zip(names, values, strict=True))

    def improve(current: _Scoring) -> _Scoring:
        log = current.log

        def without_effects(log: Array) -> Pooled:
            variances = assumptions.variances(named(log))
            pooled = pool_days(linear.of_flow + linear.noise(variances), days)
            if of_scatter:
                pooled = jax.lax.stop_gradient(pooled)._replace(remainder=pooled.remainder)
            pooled = linear.all_rows(pooled)
            errors = linear.errors(variances, current.outliers)
            return pooled._replace(covariance=pooled.covariance + errors)

        variances = assumptions.variances(named(log))
        by_kind, of_zones = linear.with_outliers(
            assumptions.effect_variances(variances), current.outliers
        )
        pooled, pull_back = jax.vjp(without_effects, log)
        precision = _precision(pooled.covariance + of_zones, linear.by_effect, by_kind)
        weighted = precision @ pooled.mean
        by_covariance = (jnp.outer(weighted, weighted) - precision) / 2
        (score,) = pull_back(Pooled(-weighted, by_covariance, jnp.ones(())))
        score += _effects_score(linear.by_effect, by_kind, names, by_covariance)
        # On a log scale, a pull towards zero is itself curvature.
        information = jnp.diag(prior_precision + 2 * jnp.maximum(-score, 0))
        score -= prior_precision * (log - median)

        if names:
            in_means = variances | dict.fromkeys(of_scatter, jnp.zeros(()))
            information += _of_means(linear, days, names, in_means, precision, weighted)
        if of_scatter & {*names}:
            information += _of_days(linear, days, names, variances)
        blocked = ((log <= lowest) & (score < 0)) | ((log >= highest) & (score > 0))
        score = jnp.where(blocked, 0, score)
        # Adding the score keeps each step near 1 at most, however little the information.
        damped = jnp.where(jnp.outer(~blocked, ~blocked), information, 0)
        step = invert(damped + jnp.diag(abs(score) + blocked))[0] @ score
        log = jnp.clip(log + jnp.clip(step, -1, 1), lowest, highest)
        outliers, decrement = {}, score @ step / 2
        for kind, old in current.outliers.items():
            evidence = _evidence(linear, kind, precision, weighted)
            outliers[kind], moved = reconsidered(old, assumptions.outlying[kind].share, *evidence)
            decrement += moved / n_rows
        log_sd = jnp.sqrt(jnp.diag(invert(information)[0]))
        return _Scoring(log, log_sd, outliers, decrement, blocked.any(), current.steps + 1)

    def unfinished(current: _Scoring) -> Array:
        gaining = current.decrement > _TOLERANCE
        return (current.steps == 0) | (gaining & (current.steps < max_steps))

    def blend(old: Array, new: Array) -> Array:
        return (1 - pace) * old + pace * new

    first = start, start, spreads.outliers, spreads.decrement, spreads.limited, jnp.zeros((), int)
    new = jax.lax.while_loop(unfinished, improve, _Scoring(*first))
    log, outliers = jax.tree.map(blend, (start, spreads.outliers), (new.log, new.outliers))
    return Spreads(named(log), named(new.log_sd), outliers, new.decrement, new.limited)


def _precision(
    others: Float[Array, "row row"], by_effect: Effects, variances: Effects
) -> Float[Array, "row row"]:
    """The inverse of the rows' covariance, mostly in the precision of `by_effect`."""
    if (kind := by_effect["cell"].dtype) != jnp.float32:
        return invert(others + total_covariance(by_effect, variances))[0]
    dense = {name: term for name, term in by_effect.items() if term.ndim == 2}
    parts = (variances[name].astype(kind) * term for name, term in dense.items())
    inverse, _ = invert(kept_positive(sum(parts, others.astype(kind))), halvings=1)
    # A scalar's variance may dwarf all else, so the scalars are added by Woodbury's identity.
    scalars = [jnp.sqrt(variances[k]) * term for k, term in by_effect.items() if k not in dense]
    columns, inverse = jnp.stack(scalars, axis=1), inverse.astype(float)
    solved = inverse @ columns
    return inverse - solved @ invert(add_diagonal(columns.T @ solved, 1))[0] @ solved.T


def _effects_score(
    by_effect: Effects,
    variances: Effects,
    names: tuple[str, ...],
    by_covariance: Float[Array, "row row"],
) -> Float[Array, " spread"]:
    def score(kind: str) -> Array | float:
        if (term := by_effect.get(kind)) is None:
            return 0.0
        if term.ndim == 1:
            return 2 * variances[kind] * term @ by_covariance @ term
        by_row = jnp.sum(by_covariance.astype(term.dtype) * term, axis=1)
        return 2 * variances[kind] * by_row.sum(dtype=float)

    return jnp.array([score(name.removesuffix("_sd")) for name in names])


def _evidence(
    linear: Linearised,
    kind: str,
    precision: Float[Array, "row row"],
    weighted: Float[Array, " row"],
) -> tuple[Array, Array, Array | bool]:
    """The score and information for an outlier's error in each case, and which are silent."""
    if kind in linear.outlying:
        sd, columns = linear.outlying[kind]
        information = jnp.sum(columns * product(precision, columns), axis=0, dtype=float)
        return sd * weighted @ columns, sd**2 * information, False
    detector, fault = linear.detector, linear.fault
    if detector is None:
        return fault * weighted, fault**2 * jnp.diag(precision), linear.silent
    together = detector[:, None] == detector[None, :]
    parts = fault * weighted, fault * ((precision * together) @ fault)
    score, information = (sum_by(part, detector, len(fault))[detector] for part in parts)
    return score, information, linear.silent


def _of_means(
    linear: Linearised,
    days: Days,
    names: tuple[str, ...],
    variances: Scalars,
    precision: Float[Array, "row row"],
    weighted: Float[Array, " row"],
) -> Float[Array, "spread spread"]:
    """The average information on the log spreads in the rows' means."""
    root_number, n_counted = jnp.sqrt(jnp.maximum(days.number, 1)), len(days.number)

    def moved(name: str) -> Array:
        if name in linear.daily:
            term, scaled = linear.daily[name], weighted[:n_counted] / root_number
            of_counts = (term @ scaled if term.ndim == 2 else term * scaled) / root_number
            return jnp.pad(of_counts, (0, len(weighted) - n_counted))
        if name in linear.lasting | linear.passing:
            alone = {other: jnp.asarray(other == name, float) for other in variances}
            return linear.errors(alone, {}) @ weighted
        term = linear.by_effect[name.removesuffix("_sd")]
        return product(term, weighted) if term.ndim == 2 else term * (term @ weighted)

    moves = jnp.stack([variances[name] * moved(name) for name in names])
    return 2 * moves @ precision @ moves.T


def _of_days(
    linear: Linearised, days: Days, names: tuple[str, ...], variances: Scalars
) -> Float[Array, "spread spread"]:
    """Fisher's information on the log spreads in the days' scatter."""
    daily = [name for name in names if name in linear.daily]
    of_day, _ = invert(days.definite(linear.of_flow + linear.noise(variances)))
    terms = [variances[name] * linear.daily[name] for name in daily]
    products = jnp.stack(
        [of_day @ term if term.ndim == 2 else of_day * term[None] for term in terms]
    )
    of_days = (
        2 * (days.number.mean(where=days.seen) - 1) * jnp.einsum("iab,jba->ij", products, products)
    )
    place = jnp.asarray(np.eye(len(names))[[names.index(name) for name in daily]])
    return place.T @ of_days @ place
