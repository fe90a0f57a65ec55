"""How congestion damps a change in the links' loading or disutility.

No matrix here has a row and a column for every link. Dense algebra is kept to the `active` links:
those that the data read, and those where congestion pushes back hardest. That is exact if they
include all links whose cost rises with flow. Otherwise the others' costs are taken as constant.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxdta.likelihood.linalg import add_diagonal, cholesky, invert, product
from jaxdta.model.conjugate_gradients import Preconditioner
from jaxdta.model.shares import PairShares

# The link of a row that is only padding.
NO_LINK = 2**30
# With fewer stiff links than this, a preconditioner saves less than it takes to compile.
_FEW_LINKS = 600
# In single precision, Ψ is known to within this share of a link's flow.
_ROUNDING = 2e-5


def rows_at(values: Float[Array, "link *column"], links: Int[Array, " chosen"]) -> Array:
    """`values[links]`, with zeros for `NO_LINK`."""
    return jnp.asarray(values).at[links].get(mode="fill", fill_value=0)


class Active(NamedTuple):
    """Some `links`, and each link's `place` among them, which is -1 for the others."""

    links: Int[Array, " active"]
    place: Int[Array, " link"]

    @classmethod
    def of(cls, links: Int[Array, " active"], n_links: int) -> "Active":
        return cls(links, jnp.full(n_links, -1).at[links].set(jnp.arange(len(links))))

    def positions(self, links: Int[Array, " chosen"]) -> Int[Array, " chosen"]:
        return self.place.at[links].get(mode="fill", fill_value=NO_LINK)

    def spread(self, values: Float[Array, "*row active"]) -> Float[Array, "*row link"]:
        """With zeros for the other links."""
        return jnp.zeros((*values.shape[:-1], len(self.place))).at[..., self.links].set(values)

    def widened(self, links: Int[Array, " more"]) -> "Active":
        """These links first, and then enough others to include `links`."""
        n_links = len(self.place)
        if not (more := min(len(links), n_links - len(self.links))):
            return self
        wanted = jnp.zeros(n_links).at[links].set(1).at[self.links].set(-1)
        return Active.of(jnp.append(self.links, jax.lax.top_k(wanted, more)[1]), n_links)


def stiffest(
    shares: PairShares, demand: Array, slope: Array, read: Int[Array, " row"], size: int
) -> Active:
    """The links that are `read`, and those with the largest diagonal of Ψ D."""
    if size >= len(slope):
        return Active(jnp.arange(len(slope)), jnp.arange(len(slope)))
    stiffness = (slope * shares.choice_variance(demand)).at[read].set(jnp.inf)
    # In the network's order, which keeps neighbours together in memory.
    return Active.of(jnp.sort(jax.lax.top_k(stiffness, size)[1]), len(slope))


class Congestion(NamedTuple):
    """(I + theta Ψ D)⁻¹, with D on the first of the `active` links alone.

    `choice_rows` are all the active links' rows of Ψ, and `factor` is Cholesky's of
    I + theta D^½ Ψ D^½. Both may be in single precision, and so then are products with them.
    """

    theta: Float[Array, ""]
    active: Active
    choice_rows: Float[Array, "active link"]
    root_slope: Float[Array, " stiff"]
    factor: Float[Array, "stiff stiff"]
    preconditioner: Preconditioner | None

    @property
    def stiff(self) -> Int[Array, " stiff"]:
        return self.active.links[: len(self.root_slope)]

    def cost_rise(self, loading: Float[Array, "row stiff"]) -> Array:
        """The rise in disutility that a rise in loading ends in. Its matrix is symmetric."""
        pushed = (loading * self.root_slope[None]).astype(self.factor.dtype)
        return self.theta * self.root_slope[None] * cho_solve((self.factor, True), pushed.T).T

    def lost(self, rise: Float[Array, "row stiff"]) -> Float[Array, "row link"]:
        """The flow that each link loses by a rise in the stiff links' disutility."""
        rows = self.choice_rows[: len(self.stiff)]
        return product(rise, rows, rows.dtype == jnp.float32)

    def settled(self, loading: Float[Array, " link"]) -> Float[Array, " link"]:
        """The change in flows that a change in loading ends in."""
        return loading - self.lost(self.cost_rise(loading[None, self.stiff]))[0]

    def responses(
        self, links: Int[Array, " chosen"], by_flow: Float[Array, "other link"]
    ) -> tuple[Float[Array, "row active"], Float[Array, "row link"]]:
        """How the flows on `links`, and then `by_flow` @ flow, follow loading and disutility."""
        at, by_active = self.active.positions(links), by_flow[:, self.active.links]
        rows = jnp.vstack([jax.nn.one_hot(at, len(self.choice_rows)), by_active])
        of_others = product(by_active, self.choice_rows, self.choice_rows.dtype == jnp.float32)
        of_choice = jnp.vstack([rows_at(self.choice_rows, at), of_others])
        feedback = self.cost_rise(of_choice[:, self.stiff])
        return rows.at[:, : len(self.stiff)].add(-feedback), self.lost(feedback) - of_choice

    def elasticity(self, error: Float[Array, " link"], cost: Float[Array, " link"]) -> Array:
        """The share of these cost errors' pull that congestion does not cancel."""
        relative = (error / jnp.where(cost > 0, cost, 1))[self.stiff]
        cancelled = jnp.vdot(self.lost(self.cost_rise(relative[None])), error * cost)
        return jnp.clip(1 - cancelled / jnp.where(error.any(), error @ error, 1), 0, 1)


def factor_congestion(
    active: Active,
    n_stiff: int,
    shares: PairShares,
    demand: Array,
    theta: Array,
    slope: Array,
    flow: Array,
    rough: bool,
) -> Congestion:
    kind = jnp.float32 if rough else float
    choice_rows = shares.choice_rows(demand, active.place, len(active.links), kind)
    stiff = active.links[:n_stiff]
    root_slope = jnp.sqrt(slope[stiff])
    stiffness = theta * jnp.outer(root_slope, root_slope) * choice_rows[:n_stiff, stiff]
    rounding = _ROUNDING * rough * theta * (slope * flow)[stiff]
    system, preconditioner = add_diagonal(stiffness, jnp.maximum(1, rounding)), None
    if n_stiff >= _FEW_LINKS:
        # A product with it costs less than one with the detours, and saves most of those.
        size = min(math.isqrt(shares.routes.options.detours.column.size), n_stiff)
        _, top = jax.lax.top_k(jnp.diag(system), size)
        preconditioner = Preconditioner(stiff[top], invert(system[top[:, None], top[None, :]])[0])
    return Congestion(
        theta, active, choice_rows, root_slope, cholesky(system.astype(kind)), preconditioner
    )
