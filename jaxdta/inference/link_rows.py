"""Matrices over the links of pooled periods, whose flows do not affect one another."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# The link of a row that is only padding.
NO_LINK = 2**30


def rows_at(values: Float[Array, "link *column"], links: Int[Array, " chosen"]) -> Array:
    """`values[links]`, with zeros for `NO_LINK`."""
    return jnp.asarray(values).at[links].get(mode="fill", fill_value=0)


class LinkRows(eqx.Module):
    """A block-diagonal matrix with a row a link, if there are `blocks`, over some `dense` rows."""

    blocks: Float[Array, "block width width"] | None
    dense: Float[Array, "other link"]

    def __len__(self) -> int:
        return len(self.dense) + (0 if self.blocks is None else self.dense.shape[1])

    def __matmul__(self, right: Float[Array, "link *column"]) -> Float[Array, "row *column"]:
        if self.blocks is None:
            return self.dense @ right
        by_block = self.blocks @ right.reshape(*self.blocks.shape[:2], -1)
        return jnp.concatenate([by_block.reshape(right.shape), self.dense @ right])

    def weighted_sum(self, weight: Float[Array, " row"]) -> Float[Array, " link"]:
        """weight @ self."""
        if self.blocks is None:
            return weight @ self.dense
        of_links, of_others = jnp.split(weight, [self.dense.shape[1]])
        by_block = of_links.reshape(len(self.blocks), 1, -1) @ self.blocks
        return by_block.ravel() + of_others @ self.dense

    def whole(self) -> Float[Array, "row link"]:
        if self.blocks is None:
            return self.dense
        return self.restricted(jnp.arange(self.dense.shape[1])).dense

    def restricted(self, links: Int[Array, " chosen"]) -> "LinkRows":
        """From a row for every link to these links' rows. The rows after them stay."""
        if self.blocks is None:
            return LinkRows(
                None, jnp.vstack([rows_at(self.dense, links), self.dense[self.dense.shape[1] :]])
            )
        return LinkRows(None, jnp.vstack([side_by_side(picked(self.blocks, links)), self.dense]))


def picked(
    blocks: Float[Array, "block width column"], links: Int[Array, " chosen"]
) -> Float[Array, "block chosen column"]:
    """These rows of a block-diagonal matrix. Each is zero but in its own block."""
    if len(blocks) == 1:
        return rows_at(blocks[0], links)[None]
    block, row = jnp.divmod(links, blocks.shape[1])
    return blocks[:, row] * (block[None] == jnp.arange(len(blocks))[:, None])[:, :, None]


def side_by_side(parts: Float[Array, "block row width"]) -> Float[Array, "row link"]:
    n_blocks, n_rows, width = parts.shape
    return parts.swapaxes(0, 1).reshape(n_rows, n_blocks * width)
