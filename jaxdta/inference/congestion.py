"""How congestion damps a change in the links' loading or disutility."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxdta.inference.link_rows import LinkRows, picked, side_by_side
from jaxdta.likelihood.linalg import cholesky


class Congestion(NamedTuple):
    """(I + theta Ψ D)⁻¹ for each block of links, factored over those whose cost responds to flow.

    `scaled` is D^½ Ψ on those links, and `factor` is Cholesky's of I + theta D^½ Ψ D^½.
    """

    theta: Float[Array, ""]
    links: Int[Array, " congestible"]
    choice_covariance: Float[Array, "block width width"]
    root_slope: Float[Array, "block congestible"]
    scaled: Float[Array, "block congestible width"]
    factor: Float[Array, "block congestible congestible"]

    def solve(self, right: Float[Array, "block congestible n"]) -> Array:
        return jax.lax.map(
            lambda block: cho_solve((block[0], True), block[1]), (self.factor, right)
        )

    def respond(self, rows: Array, of_choice: Array) -> tuple[Array, Array]:
        """How `rows` @ flow follows each link's loading and disutility. `of_choice` is rows @ Ψ."""
        pushed = of_choice[:, :, self.links] * self.root_slope[:, None, :]
        feedback = self.theta * self.solve(pushed.mT).mT
        to_loading = rows.at[:, :, self.links].add(-feedback * self.root_slope[:, None, :])
        return to_loading, feedback @ self.scaled - of_choice

    def elasticity(self, error: Float[Array, " link"], cost: Float[Array, " link"]) -> Array:
        """The share of these cost errors' pull that congestion does not cancel."""
        shape = len(self.factor), -1, 1
        relative = (error / jnp.where(cost > 0, cost, 1)).reshape(shape)[:, self.links]
        pushed = self.scaled @ (error * cost).reshape(shape)
        cancelled = jnp.vdot(pushed, self.solve(self.root_slope[:, :, None] * relative))
        return jnp.clip(1 - self.theta * cancelled / jnp.where(error.any(), error @ error, 1), 0, 1)


def factor_congestion(
    links: Int[Array, " congestible"], theta: Array, choice_covariance: Array, slope: Array
) -> Congestion:
    root_slope = jnp.sqrt(slope).reshape(len(choice_covariance), -1)[:, links]
    scaled = root_slope[:, :, None] * choice_covariance[:, links]
    stiffness = theta * scaled[:, :, links] * root_slope[:, None, :]
    # A block at a time, since jaxlib can deadlock on two batches of factorisations.
    factor = jax.lax.map(cholesky, stiffness + jnp.eye(len(links))[None])
    return Congestion(theta, links, choice_covariance, root_slope, scaled, factor)


def responses(
    congestion: Congestion, links: Int[Array, " chosen"] | None, by_flow: Float[Array, "row link"]
) -> tuple[LinkRows, LinkRows]:
    """`respond` for the flows on `links`, or on all links, and then for `by_flow` @ flow."""
    of_choice = congestion.choice_covariance
    n_blocks, width, _ = of_choice.shape
    unit = jnp.broadcast_to(jnp.eye(width), of_choice.shape)
    rows = by_flow.reshape(len(by_flow), n_blocks, width).swapaxes(0, 1)
    both, blocks = (rows, rows @ of_choice), (None, None)
    if links is None and n_blocks == 1:
        links = jnp.arange(width)
    if links is None:
        blocks = congestion.respond(unit, of_choice)
    else:
        both = map(
            jnp.hstack, zip((picked(unit, links), picked(of_choice, links)), both, strict=True)
        )
    to_loading, to_disutility = map(LinkRows, blocks, map(side_by_side, congestion.respond(*both)))
    return to_loading, to_disutility
