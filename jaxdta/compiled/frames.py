"""Take a pytree apart into its arrays and all the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxdta.compiled.outline import ARRAY

_ARRAYS = (jax.Array, np.ndarray, np.generic, jax.ShapeDtypeStruct)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Frame:
    """A pytree without its arrays."""

    structure: Any
    leaves: tuple[Any, ...]

    def fill(self, arrays: Iterable[Any]) -> Any:
        values = iter(arrays)
        return self.structure.unflatten([next(values) if x is ARRAY else x for x in self.leaves])


def split(tree: Any) -> tuple[Frame, list[Any]]:
    leaves, structure = jax.tree.flatten(tree)
    rest = tuple(ARRAY if isinstance(leaf, _ARRAYS) else leaf for leaf in leaves)
    arrays = [leaf for leaf, mark in zip(leaves, rest, strict=True) if mark is ARRAY]
    return Frame(structure, rest), arrays
