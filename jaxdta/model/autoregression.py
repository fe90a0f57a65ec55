"""The Gaussian vector autoregression that the day-to-day process follows near its equilibrium.

With ξ and η the deviations of flows and remembered costs, D the slopes of the costs, Ψ the
covariance that route choice causes and Σ that of one day's flows,

    ξᵗ = (1 - switch_rate) ξᵗ⁻¹ - switch_rate × theta Ψ ηᵗ + εᵗ
    Cov ε = switch_rate (2 - switch_rate) Σ

and η remembers D ξ. So ξ is a habit, which is ε fading by (1 - switch_rate) a day, plus a pull
through Ψ. Only the few directions of cost that feed back, the modes, need a joint transition.
A state is laid out as: each mode's memory, its pull, its habit, then each reading's habit.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdta.compiled import compiled
from jaxdta.model.demand_laws import Fixed
from jaxdta.model.equilibrium import Equilibrium
from jaxdta.model.learning import Learning
from jaxdta.model.moments import LinkIndex, link_moments
from jaxdta.model.process import Process
from jaxdta.precision import require_double_precision

# The stationary covariance sums the shocks of 2 to the power of this many days.
_DOUBLINGS = 16


class Modes(NamedTuple):
    """Directions of cost about an equilibrium. `into` reads them, and `out_of` gives link costs.

    `feedback` lists the eigenvalues of D^½ Ψ D^½, largest first. No gradient reaches it.
    """

    flow: Float[Array, " link"]
    cost: Float[Array, " link"]
    slope: Float[Array, " link"]
    into: Float[Array, "mode link"]
    out_of: Float[Array, "link mode"]
    feedback: Float[Array, " mode"]


class Autoregression(eqx.Module):
    """The process as seen in some readings, each of which is `gain` times the flow on `link`.

    `covariance` is Σ and `response` is Ψ `modes.out_of`. Their rows are modes, then readings.
    """

    learning: Learning
    theta: Float[Array, ""]
    modes: Modes
    link: Int[Array, " reading"]
    gain: Float[Array, " reading"]
    mean: Float[Array, " reading"]
    covariance: Float[Array, "mode+reading mode+reading"]
    response: Float[Array, "mode+reading mode"]

    @property
    def n_modes(self) -> int:
        return self.response.shape[1]

    @property
    def n_core(self) -> int:
        """The length of the modes' part of a state."""
        return (self.learning.depth + 2) * self.n_modes

    @compiled
    def select(self, readings: Int[Array | np.ndarray, " kept"]) -> "Autoregression":
        rows = jnp.concatenate([jnp.arange(self.n_modes), self.n_modes + readings])
        own = self.link[readings], self.gain[readings], self.mean[readings]
        moments = self.covariance[rows][:, rows], self.response[rows]
        return Autoregression(self.learning, self.theta, self.modes, *own, *moments)

    def split(self, state: Float[Array, "state *n"]) -> list[Array]:
        """The memory, the pull, the modes' habit and the readings' habit."""
        core, n = self.n_core, self.n_modes
        return jnp.split(state[: core + len(self.mean)], [core - 2 * n, core - n, core])

    def read(self, state: Float[Array, "state *n"]) -> Float[Array, "reading *n"]:
        """The readings' deviations from their mean."""
        _, pull, _, habit = self.split(state)
        return habit + self.theta * self.response[self.n_modes :] @ pull

    def transition(self) -> Float[Array, "core core"]:
        """The matrix that moves the modes' part of a state on by a day."""
        learning, n = self.learning, self.n_modes

        def step(core: Array) -> Array:
            memory, pull, habit, _ = self.split(core)
            cost = habit + self.theta * self.response[:n] @ pull
            memory = learning.remember(memory.reshape(learning.depth, n), cost)
            pull -= learning.switch_rate * (pull + learning.recall(memory))
            return jnp.concatenate([memory.ravel(), pull, (1 - learning.switch_rate) * habit])

        return jax.vmap(step, out_axes=1)(jnp.eye(self.n_core))

    def advance(self, state: Float[Array, "state *n"]) -> Float[Array, "state *n"]:
        """The next day's expected state."""
        core, habit = jnp.split(state, [self.n_core])
        return jnp.concatenate([self.transition() @ core, (1 - self.learning.switch_rate) * habit])

    def shock(self) -> Float[Array, "state state"]:
        """The covariance that a day adds to the state."""
        switch, before = self.learning.switch_rate, self.n_core - self.n_modes
        return jnp.pad(switch * (2 - switch) * self.covariance, (before, 0))

    def stationary(self) -> Float[Array, "state state"]:
        """The state's covariance in the long run, by doubling. Meaningless unless `stable`."""
        core, n, shock = self.n_core, self.n_modes, self.shock()
        # An unstable transition would overflow, and put NaN into values and gradients.
        transition = jnp.where(self.stable(), self.transition(), 0)

        def double(sums: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
            total, power = sums
            return (total + power @ total @ power.T, power @ power), None

        (total, _), _ = jax.lax.scan(double, (shock[:core, :core], transition), length=_DOUBLINGS)
        fading = jnp.eye(core) - (1 - self.learning.switch_rate) * transition
        cross = jnp.linalg.solve(fading, shock[:core, core:])
        return jnp.block([[total, cross], [cross.T, self.covariance[n:, n:]]])

    @compiled
    def margin(self) -> Float[Array, ""]:
        """See `stability_margin`."""
        return 1 - self.theta * self.modes.feedback[0] * self.learning.amplification()

    def stable(self) -> Array:
        return self.margin() > 0


@compiled
def autoregression(
    process: Process,
    links: LinkIndex,
    at: Equilibrium,
    counted: Int[Array, " counted"] | None = None,
    timed: Int[Array, " timed"] | None = None,
    n_modes: int | None = None,
) -> Autoregression:
    """Linearise a logit `process` about its equilibrium. `links` must index all the links.

    The readings are the flows on `counted`, or on all links, and then the costs on `timed`.
    `n_modes` keeps only that many leading eigenvectors of D^½ Ψ D^½, which gradients take as
    fixed. That is exact if the others' eigenvalues are zero.
    """
    require_double_precision()
    probability = at.probability[: len(links.pair)]  # without the routes' padding
    _, covariance = link_moments(links, process.demand, probability, process.law)
    _, of_choice = link_moments(links, process.demand, probability, Fixed())
    modes = _modes(at, process.cost.slope(at.flow), of_choice, n_modes)
    counted = jnp.arange(len(at.flow)) if counted is None else counted
    timed = counted[:0] if timed is None else timed
    link = jnp.concatenate([counted, timed])
    gain = jnp.concatenate([jnp.ones(len(counted)), modes.slope[timed]])

    def rows(matrix: Array) -> Array:
        return jnp.vstack([modes.into * modes.slope[None] @ matrix, gain[:, None] * matrix[link]])

    return Autoregression(
        learning=process.learning,
        theta=jnp.asarray(process.choice.theta),
        modes=modes,
        link=link,
        gain=gain,
        mean=jnp.concatenate([at.flow[counted], at.cost[timed]]),
        covariance=rows(rows(covariance).T),
        response=rows(of_choice @ modes.out_of),
    )


def _modes(at: Equilibrium, slope: Array, of_choice: Array, n_modes: int | None) -> Modes:
    root = jnp.sqrt(jax.lax.stop_gradient(slope))
    values, vectors = jnp.linalg.eigh(jax.lax.stop_gradient(of_choice) * jnp.outer(root, root))
    feedback = jnp.maximum(values[::-1][:n_modes], 0)
    if n_modes is None:
        return Modes(at.flow, at.cost, slope, jnp.eye(len(root)), jnp.eye(len(root)), feedback)
    vectors, root = vectors[:, ::-1][:, :n_modes], root[:, None]
    into = jnp.where(root > 0, vectors / jnp.where(root > 0, root, 1), 0).T
    return Modes(at.flow, at.cost, slope, into, root * vectors, feedback)


@compiled
def horizon_moments(
    model: Autoregression,
    flow: Float[Array, " link"],
    memory: Float[Array, "depth link"],
    days: int,
) -> tuple[Float[Array, "day reading"], Float[Array, "day reading reading"]]:
    """The readings' mean and covariance on each of the next days.

    `flow` is today's on all links, and `memory` is that on which today's travellers chose.
    """
    modes, deviation, shock = model.modes, flow - model.modes.flow, model.shock()
    start = [
        ((memory - modes.cost[None]) @ modes.into.T).ravel(),
        jnp.zeros(model.n_modes),
        modes.into @ (modes.slope * deviation),
        model.gain * deviation[model.link],
    ]

    def step(moments: tuple[Array, Array], _: None) -> tuple[tuple, tuple]:
        mean = model.advance(moments[0])
        covariance = model.advance(model.advance(moments[1]).T) + shock
        seen = model.mean + model.read(mean), model.read(model.read(covariance).T)
        return (mean, covariance), seen

    return jax.lax.scan(step, (jnp.concatenate(start), jnp.zeros_like(shock)), length=days)[1]


@compiled
def autocovariances(model: Autoregression, lags: int) -> Float[Array, "lag reading reading"]:
    """Cov(readings on day t + lag, readings on day t) in the long run, for lags 0 to `lags`.

    All are infinite if the process is not stable.
    """

    def step(cross: Array, _: None) -> tuple[Array, Array]:
        return model.advance(cross), model.read(cross)

    _, covariances = jax.lax.scan(step, model.read(model.stationary()).T, length=lags + 1)
    return jnp.where(model.stable(), covariances, jnp.inf)


def stationary_moments(
    model: Autoregression,
) -> tuple[Float[Array, " reading"], Float[Array, "reading reading"]]:
    """The readings' long-run mean and covariance. That is infinite if the process is unstable."""
    return model.mean, autocovariances(model, 0)[0]
