"""Gathers and scatters at indices that are known to be in range."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.devices import on_accelerator

# Blocks scattered at a time: few enough for the CPU's cache, or enough to fill a GPU.
_CHUNK, _GPU_CHUNK = 2048, 2**19


def take(values: Array, index: Array) -> Array:
    """`values[index]` for indices known to be in range, without the checks."""
    return jnp.asarray(values).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(totals: Array, index: Array, values: Array) -> Array:
    """Add `values` into `totals` at indices known to be in range."""
    return totals.at[index.ravel()].add(
        values.ravel(), mode="promise_in_bounds", wrap_negative_indices=False
    )


def sum_by(values: Array, index: Array, size: int) -> Array:
    """Sum `values` into `size` segments."""
    return add_at(jnp.zeros(size, values.dtype), index, values)


def scatter_blocks(
    add: Callable[[Array, Array, Array, Array], Array],
    cells: Float[Array, " cell"],
    blocks: Int[Array, "block 2"],
    weight: Float[Array, " block"],
) -> Float[Array, " cell"]:
    """Apply `add(cells, first tiles, second tiles, weights)` to a chunk of blocks at a time."""

    # Recomputing the indices is cheaper than storing them for the gradient.
    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add_chunk(cells: Array, chunk: tuple[Array, Array]) -> tuple[Array, None]:
        (first, second), weight = chunk[0].T, chunk[1]
        return add(cells, first, second, weight), None

    size = min(_GPU_CHUNK if on_accelerator() else _CHUNK, len(weight))
    short = -len(weight) % size
    blocks = jnp.pad(blocks, ((0, short), (0, 0))).reshape(-1, size, 2)
    weight = jnp.pad(weight, (0, short)).reshape(-1, size)
    return jax.lax.scan(add_chunk, cells, (blocks, weight))[0]
