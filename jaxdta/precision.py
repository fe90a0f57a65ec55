"""The check that JAX computes in 64 bits."""

import jax


def require_double_precision() -> None:
    """Stop if 64-bit mode is off, since single precision makes Cholesky factors NaN."""
    if jax.dtypes.canonicalize_dtype(float).itemsize < 8:
        raise RuntimeError(
            'jaxdta needs 64-bit floats. First run: jax.config.update("jax_enable_x64", True)'
        )
