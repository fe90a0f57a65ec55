"""Solve a positive definite system from its products."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.model.scatters import take

_MAX_STEPS = 5000


class Preconditioner(NamedTuple):
    """Roughly the `inverse` of the system on some `links`. It is near the identity elsewhere."""

    links: Int[Array, " some"]
    inverse: Float[Array, "some some"]

    def __call__(self, residual: Float[Array, " link"]) -> Float[Array, " link"]:
        return residual.at[self.links].set(self.inverse @ take(residual, self.links))


def conjugate_gradients(
    product: Callable[[Array], Array],
    right: Float[Array, " link"],
    tolerance: Float[Array, ""] | float,
    preconditioner: Preconditioner | None = None,
) -> Float[Array, " link"]:
    """JAX's own compiles `product` several times over, for gradients that are not needed here."""
    enough = tolerance**2 * (right @ right)

    def unfinished(state: tuple[Array, ...]) -> Array:
        _, residual, _, _, steps = state
        return (residual @ residual > enough) & (steps < _MAX_STEPS)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        solution, residual, direction, last_size, steps = state
        guess = residual if preconditioner is None else preconditioner(residual)
        size = residual @ guess
        direction = guess + size / last_size * direction
        pushed = product(direction)
        length = size / (direction @ pushed)
        return solution + length * direction, residual - length * pushed, direction, size, steps + 1

    zeros = jnp.zeros_like(right)
    first = zeros, right, zeros, jnp.ones(()), jnp.zeros((), int)
    return jax.lax.while_loop(unfinished, step, first)[0]
