"""Coordinates in which the posterior is close to a standard normal.

Counts pin a few sums of the demands far more tightly than the prior pins any one of them. Those
sums are not linear in the log effects, so the posterior is a thin curved sheet, which no linear map
can flatten. Here each point is also shifted across the sheet, by an amount that depends only on its
place along it. Such a shear changes no volume.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int
from scipy.linalg import solve_triangular

from jaxdta.compiled import compiled
from jaxdta.inference.mcmc.density import Density, Guess
from jaxdta.inference.priors import THETA_LIMIT
from jaxdta.inference.terms import Effects, flat_like
from jaxdta.model.sparse import take

_SHEAR_STEPS = 3
# In prior standard deviations. A longer shear means that its steps have not converged.
_LONGEST_SHEAR = 4.0
# A bound is approached over this many standard deviations.
_SOFTNESS = 0.5


class Shear(eqx.Module):
    """With G = U S Vᵀ the whitened Jacobian: Uᵀ times the whitened response to a link's loading.

    `of_sources` is Uᵀ G for the rows of the other sources alone, which are taken as linear.
    """

    of_loading: Float[Array, "direction link"]
    of_sources: Float[Array, "direction direction"]
    loading: Float[Array, " link"]


class Whitening(eqx.Module):
    """A map from `size` free coordinates to a point.

    The `free` places of the flattened `centre` move in units of `scale`. The data pin the
    directions `across` with this `strength`. A dense `root` and an `offset` may come first.
    """

    centre: Effects
    free: Int[Array, " free"]
    scale: Float[Array, " free"]
    across: Float[Array, "direction free"]
    strength: Float[Array, " direction"]
    bounded: dict[str, Guess]
    shear: Shear | None
    offset: Float[Array, " free"]
    root: Float[Array, "free free"] | None = None

    @property
    def size(self) -> int:
        return len(self.free)

    def __call__(self, density: Density, white: Float[Array, " free"]) -> tuple[Effects, Array]:
        """The point, and the log of the map's Jacobian up to a constant."""
        white = self.offset + (white if self.root is None else self.root @ white)
        height = self.across @ white
        along, precision = white - height @ self.across, 1 + self.strength**2
        shift = jnp.zeros_like(height)
        for _ in range(_SHEAR_STEPS if self.shear else 0):
            assert self.shear is not None
            point, _ = self._point(along + shift @ self.across)
            excess = self.shear.of_loading @ (loading(density, point) - self.shear.loading)
            excess += self.shear.of_sources @ shift
            shift -= (self.strength * excess + shift) / precision
            shift /= (1 + (shift / _LONGEST_SHEAR) ** 8) ** (1 / 8)
        return self._point(along + (shift + height / jnp.sqrt(precision)) @ self.across)

    def _point(self, moves: Float[Array, " free"]) -> tuple[Effects, Array]:
        flat, unravel = ravel_pytree(self.centre)
        point, log_slope = unravel(flat.at[self.free].add(self.scale * moves)), jnp.zeros(())
        for name, (_, sd, lower, upper) in self.bounded.items():
            width = _SOFTNESS * sd
            above, beyond = (point[name] - lower) / width, (point[name] - upper) / width
            inside = width * (jax.nn.softplus(above) - jax.nn.softplus(beyond))
            point[name] = jnp.clip(lower + inside, lower, upper)
            log_slope += jax.nn.log_sigmoid(above) + jax.nn.log_sigmoid(-beyond)
        return point, log_slope


def loading(density: Density, point: Effects) -> Float[Array, " link"]:
    """The flows if travellers chose on the congestion of the mode, which needs no equilibrium."""
    problem, effects = density.problem, density.effects(point)
    routes, cost = problem.indices.routes, problem.behaviour.link_cost(effects)(density.flow)
    probability, _ = problem.behaviour.route_choice(effects).choose(routes.options, cost)
    demand = problem.pairs.demand(effects)
    chosen = take(routes.set_demand(demand), routes.options.choice_set) * probability
    return routes.base_routes.weighted_sum(demand) + routes.options.extra_flow(chosen)


def free_effects(density: Density) -> int:
    variances = density.posterior.expected_variances
    return int(np.count_nonzero(flat_like(variances, density.mode)))


def whiten(density: Density, *, sheared: bool = True) -> Whitening:
    """From the Woodbury factors of the fit's metric."""
    variances, guesses = jax.device_get(
        (density.posterior.metric.variances, density.term.guesses())
    )
    centre = jax.device_get(density.mode) | {k: np.float64(g.centre) for k, g in guesses.items()}
    sds = jax.tree.map(np.sqrt, variances) | {name: guess.sd for name, guess in guesses.items()}
    scale = np.concatenate(
        [np.broadcast_to(sds[k], centre[k].shape).ravel() for k in sorted(centre)]
    )
    free, of_mean = np.flatnonzero(scale), np.asarray(density.posterior.noise.of_mean)
    white = solve_triangular(np.linalg.cholesky(of_mean), np.eye(len(of_mean)), lower=True)
    rows, to_loading, at_mode = jax.device_get(_rows(density, white))
    rows = rows[:, free] * scale[free]
    left, strength, across = np.linalg.svd(rows, full_matrices=False)

    bounded = {name: guess for name, guess in guesses.items() if np.isfinite(guess.upper)}
    if sds["theta"] > 0:
        before = sum(centre[kind].size for kind in centre if kind < "theta")
        explained = across[:, np.searchsorted(free, before)] ** 2 @ (1 - 1 / (1 + strength**2))
        sd = sds["theta"] * np.sqrt(max(1 - explained, 1e-12))
        bounded["theta"] = Guess(centre["theta"], float(sd), 0.0, THETA_LIMIT)
    counted, shear = len(density.problem.counted), None
    if sheared:
        of_loading = left[:counted].T @ to_loading[:counted]
        of_sources = left[counted:].T @ left[counted:] * strength
        shear = Shear(*jax.device_put((of_loading, of_sources, at_mode)))
    parts = centre, free, scale[free], across, strength, jax.tree.map(np.float64, bounded)
    return Whitening(*jax.device_put((*parts, shear, np.zeros(len(free)))))


@compiled
def _rows(density: Density, white: Float[np.ndarray, "row row"]) -> tuple[Array, Array, Array]:
    """The whitened Jacobians by a flattened point and by the loading, and the mode's loading."""
    jacobian, own = density.posterior.metric.jacobian, dict.fromkeys(density.term.guesses(), 0.0)

    def row(weight: Array) -> Array:
        return ravel_pytree(jacobian.backward(weight) | own)[0]

    by_loading = jacobian.active.spread(jnp.dot(white, jacobian.to_loading))
    return jax.lax.map(row, white), by_loading, loading(density, density.mode)
