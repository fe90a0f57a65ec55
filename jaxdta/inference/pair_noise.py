"""Learn how much more, or less, each pair's demand varies by day than its size suggests."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.compiled import compiled
from jaxdta.inference.linearised import Linearised
from jaxdta.inference.priors import PAIR_SPREADS, Assumptions, Scalars
from jaxdta.inference.problem import Problem
from jaxdta.likelihood.gaussian import pool_days
from jaxdta.likelihood.linalg import invert
from jaxdta.model.equilibrium import Equilibrium

(PAIR_SPREAD,) = PAIR_SPREADS


class PairNoise(eqx.Module):
    """`log` is the log of a factor on each pair's extra variance. A priori it is normal.

    Its spread has the log `log_spread`, with the standard error `log_spread_sd`.
    """

    log: Float[Array, " pair"]
    log_spread: Float[Array, ""]
    log_spread_sd: Float[Array, ""]


def extra_variance(
    variances: Scalars, demand: Float[Array, " pair"], log: Float[Array, " pair"] | None
) -> Float[Array, " pair"]:
    """What each pair's daily variance has on top of Poisson's and the day factor's."""
    usual = variances.get("demand_noise", 0) * demand + variances.get("demand_sd", 0) * demand**2
    return usual if log is None else usual * jnp.exp(log)


@compiled
def learn_pair_noise(
    problem: Problem,
    assumptions: Assumptions,
    demand: Float[Array, " pair"],
    state: Equilibrium,
    linear: Linearised,
    log_spreads: Scalars,
    noise: PairNoise,
    steps: Array,
) -> PairNoise:
    """Climb the likelihood of the days' scatter about their mean. `linear` was built on `noise`."""
    variances, prior = assumptions.variances(log_spreads), PAIR_SPREADS[PAIR_SPREAD]
    shares, days = problem.indices.counted.shares.rows(state.probability), problem.days
    first = extra_variance(variances, demand, noise.log)
    daily, half_days = (
        linear.of_flow + linear.noise(variances),
        jnp.maximum(days.overlap - 1, 0) / 2,
    )

    def improve(_: Array, current: PairNoise) -> PairNoise:
        extra = extra_variance(variances, demand, current.log)
        change, by_pair = jax.vjp(shares.gram, extra - first)
        slope = jax.grad(lambda covariance: pool_days(covariance, days).remainder)(daily + change)
        # Each pair's share of the variance in its own direction.
        share = extra * by_pair(invert(days.definite(daily + change))[0])[0]
        variance = jnp.exp(2 * current.log_spread)
        score = extra * by_pair(slope)[0] - current.log / variance
        # Pairs overlap, so the step uses a bound on the information and not its diagonal.
        log = current.log + jnp.clip(score / (half_days * share + 1 / variance), -1, 1)

        known = 1 - 1 / (1 + variance * half_days * share**2)
        information = 2 * known @ known + prior.log_sd**-2
        pull = log @ log / variance - known.sum()
        pull -= (current.log_spread - jnp.log(prior.median)) / prior.log_sd**2
        step = pull / (2 * known.sum() + prior.log_sd**-2 + abs(pull))
        held = PAIR_SPREAD in assumptions.given
        return PairNoise(log, current.log_spread + step * (not held), information**-0.5)

    return jax.lax.fori_loop(0, steps, improve, noise)
