"""Dense algebra on positive definite matrices."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float


def cholesky(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def whitener(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The lower triangular W with Wᵀ W = matrix⁻¹."""
    return solve_triangular(cholesky(matrix), jnp.eye(len(matrix)), lower=True)


@jax.custom_jvp
def invert(matrix: Float[Array, "n n"]) -> tuple[Float[Array, "n n"], Float[Array, ""]]:
    """The inverse and the log determinant."""
    factor = cholesky(matrix)
    return cho_solve((factor, True), jnp.eye(len(matrix))), 2 * jnp.log(jnp.diag(factor)).sum()


@invert.defjvp
def _invert_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    inverse, log_det = invert(*primals)
    (change,) = tangents
    return (inverse, log_det), (-inverse @ change @ inverse, jnp.vdot(inverse, change))


def add_diagonal(matrix: Float[Array, "n n"], diagonal: Array | float) -> Float[Array, "n n"]:
    return matrix + jnp.eye(len(matrix)) * jnp.broadcast_to(diagonal, (1, len(matrix)))
