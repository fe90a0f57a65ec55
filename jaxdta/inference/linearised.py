"""The model linearised at one point, where every random term is a covariance of the counts."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdta.inference.priors import Assumptions, Scalars, estimated_moves
from jaxdta.inference.problem import Effects, Problem
from jaxdta.inference.sensitivity import Sensitivity, sensitivity, total_covariance
from jaxdta.likelihood.linalg import add_diagonal
from jaxdta.model.equilibrium import Equilibrium

# A covariance for unit variance, or just its diagonal.
Terms = dict[str, Float[Array, "counted *other"]]


class Linearised(eqx.Module):
    """`centre` is the counted links' flow with every effect at its prior mean.

    `of_flow` is the part of a day's covariance that has no spread to learn.
    """

    centre: Float[Array, " counted"]
    by_effect: Effects
    of_flow: Float[Array, "counted counted"]
    daily: Terms
    lasting: Terms

    def noise(self, variances: Scalars) -> Float[Array, "counted counted"]:
        """The covariance that a day's counts have on top of the flows'."""
        total = jnp.zeros_like(self.of_flow)
        for name, term in self.daily.items():
            scaled = variances[name] * term
            total = total + scaled if term.ndim == 2 else add_diagonal(total, scaled)
        return total

    def lasting_variance(self, variances: Scalars) -> Float[Array, " counted"]:
        """The squared scale of each link's lasting error."""
        parts = (variances[name] * term for name, term in self.lasting.items() if name in variances)
        return sum(parts, jnp.zeros_like(self.centre))

    def shared(
        self, assumptions: Assumptions, variances: Scalars, trust: Float[Array, " counted"]
    ) -> Float[Array, "counted counted"]:
        """The prior covariance of all that the days share: effects and lasting errors."""
        effects = total_covariance(self.by_effect, assumptions.effect_variances(variances))
        return add_diagonal(effects, self.lasting_variance(variances) / trust)


@eqx.filter_jit
def linearise(
    problem: Problem,
    assumptions: Assumptions,
    effects: Effects,
    state: Equilibrium,
    last_elasticity: Float[Array, ""],
    pace: Float[Array, ""],
) -> tuple[Sensitivity, Linearised]:
    """Linearise about the equilibrium `state`.

    Noise is scaled by the flows here and then held, so it is never read as more demand.
    """
    jacobian = sensitivity(problem, effects, state.flow, problem.counted, last_elasticity, pace)
    flow, count = state.flow[problem.counted], problem.days.average
    # Errors sized by the count would favour low counts, so it matters only far above the flow.
    level = jnp.maximum(flow, count / 2)
    shares = problem.indices.counted.shares.rows(state.probability)
    of_flow = problem.flow_covariance(effects, state.probability)
    daily = {
        "flow_noise": lambda: of_flow,
        "count_noise": lambda: level,
        "count_sd": lambda: count**2,
        "day_sd": lambda: jnp.outer(count, count),
        "demand_noise": lambda: shares.gram(jacobian.slope),
        "demand_sd": lambda: shares.gram(jacobian.slope**2),
    }
    if problem.sample is not None:
        always = problem.sample.weighting
    else:
        always = of_flow if assumptions.uses_covariance else jnp.diag(problem.least_variance)
    present = {*assumptions.learned, *assumptions.given}
    floor = jnp.full_like(count, jnp.minimum(count, 10 * (1 + flow.max())).mean() ** 2)
    return jacobian, Linearised(
        centre=flow - jacobian.forward(_moved(assumptions, effects)),
        by_effect=jacobian.covariances(),
        of_flow=always,
        daily={name: term() for name, term in daily.items() if name in present},
        lasting={"link_error_sd": level**2, "link_error_floor": floor},
    )


def _moved(assumptions: Assumptions, effects: Effects) -> Effects:
    """How far the estimated effects are from their prior means."""
    variances = assumptions.variances(dict.fromkeys(assumptions.learned, jnp.zeros(())))
    return estimated_moves(effects, assumptions.effect_variances(variances))
