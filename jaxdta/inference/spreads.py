"""Learn the spreads by marginal likelihood, with the effects integrated out in count space."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxdta.inference.linearised import Linearised, combine
from jaxdta.inference.optimiser import metric_lbfgs, minimise
from jaxdta.inference.priors import DAILY_SPREADS, SPREADS, Assumptions, Scalars
from jaxdta.likelihood.days import Days
from jaxdta.likelihood.gaussian import gaussian_log_likelihood, pool_days
from jaxdta.likelihood.linalg import cholesky, invert, whitener

# Lasting errors are Student's t with this many degrees of freedom.
TAIL_DEGREES = 4.0
_TOLERANCE = 0.01
# A linearisation holds only nearby, so one round may raise a log spread this much at most.
_MOST_RISE = 0.7


class Spreads(eqx.Module):
    """Learned log spreads, with their standard errors.

    A Student's t error is a normal one whose variance is divided by its link's `trust`.
    `decrement` is the gain in log marginal likelihood that is still expected.
    """

    log: Scalars
    log_sd: Scalars
    trust: Float[Array, " counted"]
    decrement: Float[Array, ""]
    limited: Bool[Array, ""]


@eqx.filter_jit
def learn_spreads(
    linear: Linearised,
    days: Days,
    assumptions: Assumptions,
    spreads: Spreads,
    most_fall: Float[Array, ""],
    max_evaluations: Array,
) -> Spreads:
    """Improve the spreads, lowering no lasting log spread by more than `most_fall`."""
    names = assumptions.learned
    if names:
        start = jnp.stack([spreads.log[name] for name in names])
        median = jnp.log(jnp.array([SPREADS[name].median for name in names]))
        precision = jnp.array([SPREADS[name].log_sd ** -2 for name in names])

        def objective(log: Array, _: None) -> tuple[Array, None]:
            variances = assumptions.variances(dict(zip(names, log, strict=True)))
            daily = linear.of_flow + linear.noise(variances)
            shared = linear.shared(assumptions, variances, spreads.trust)
            evidence = gaussian_log_likelihood(linear.centre, daily, days, shared)
            return precision @ (log - median) ** 2 / 2 - evidence, None

        information = _information(linear, days, assumptions, spreads) + jnp.diag(precision)
        covariance = jnp.linalg.inv(information)
        descent = minimise(
            objective,
            start,
            None,
            lambda gradient: covariance @ gradient,
            metric_lbfgs(longest=1.0),
            tolerance=_TOLERANCE,
            max_evaluations=max_evaluations,
        )
        daily = jnp.array([name in DAILY_SPREADS for name in names])
        log = jnp.clip(descent.point, start - most_fall, start + _MOST_RISE)
        log = jnp.where(daily, descent.point, log)
        spreads = Spreads(
            log=dict(zip(names, log, strict=True)),
            log_sd=dict(zip(names, jnp.sqrt(jnp.diag(covariance)), strict=True)),
            trust=spreads.trust,
            decrement=descent.decrement,
            limited=(log != descent.point).any(),
        )
    if not assumptions.robust:
        return spreads
    return eqx.tree_at(lambda s: s.trust, spreads, _trust(linear, days, assumptions, spreads))


def marginal(
    linear: Linearised, days: Days, assumptions: Assumptions, spreads: Spreads
) -> tuple[Float[Array, " counted"], Float[Array, "counted counted"]]:
    """The mean counts less their prior expectation, and the covariance of that."""
    variances = assumptions.variances(spreads.log)
    pooled = pool_days(linear.of_flow + linear.noise(variances), days)
    shared = linear.shared(assumptions, variances, spreads.trust)
    return pooled.mean - linear.centre, pooled.covariance + shared


def _trust(linear: Linearised, days: Days, assumptions: Assumptions, spreads: Spreads) -> Array:
    """One variational update: a link is trusted less the larger its lasting error seems."""
    residual, covariance = marginal(linear, days, assumptions, spreads)
    root = whitener(covariance)
    scale = linear.lasting_variance(assumptions.variances(spreads.log))
    variance = scale / spreads.trust
    error = variance * ((root @ residual) @ root)
    square = error**2 + variance - variance**2 * (root**2).sum(axis=0)
    return jnp.where(scale > 0, (TAIL_DEGREES + 1) / (TAIL_DEGREES + square / scale), 1)


def _information(
    linear: Linearised, days: Days, assumptions: Assumptions, spreads: Spreads
) -> Float[Array, "spread spread"]:
    """Information on the log spreads: average information from the means, Fisher's from days."""
    residual, covariance = marginal(linear, days, assumptions, spreads)
    factor = (cholesky(covariance), True)
    weighted = cho_solve(factor, residual)
    variances = assumptions.variances(spreads.log)
    root_number = jnp.sqrt(days.number)

    def moved(name: str) -> Array:
        if name in linear.daily:
            term, scaled = linear.daily[name], weighted / root_number
            return (term @ scaled if term.ndim == 2 else term * scaled) / root_number
        if name in linear.lasting:
            return linear.lasting[name] / spreads.trust * weighted
        return getattr(linear.by_effect, name.removesuffix("_sd")) @ weighted

    moves = jnp.stack([variances[name] * moved(name) for name in assumptions.learned], axis=1)
    information = 2 * moves.T @ cho_solve(factor, moves)
    daily = [name for name in assumptions.learned if name in linear.daily]
    if not (assumptions.repeated and daily):
        return information
    precision, _ = invert(combine(linear.daily, variances, linear.of_flow))
    products = jnp.stack(
        [
            variances[name] * (precision @ term if term.ndim == 2 else precision * term[None])
            for name in daily
            for term in [linear.daily[name]]
        ]
    )
    of_days = 2 * (days.number.mean() - 1) * jnp.einsum("iab,jba->ij", products, products)
    place = jax.nn.one_hot(jnp.array(list(map(assumptions.learned.index, daily))), len(moves.T))
    return information + place.T @ of_days @ place
