"""The unknowns of a fit, and the linear terms through which they act on pairs and links."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float, Int

from jaxdta.model.sparse import sum_by, take

# Each kind of effect by name, such as "origin" or "theta". Most are on a log scale.
Effects = dict[str, Array]


class Term(eqx.Module):
    """Adds weight × effect[index] to each row. With no `index`, one effect serves all or each.

    A row with several indices gets the sum of their effects. If `centred`, the effects' mean is
    taken from each.
    """

    shape: tuple[int, ...] = eqx.field(static=True)
    index: Int[Array, "row *several"] | None = None
    weight: Float[Array, " row"] | None = None
    centred: bool = eqx.field(static=True, default=False)

    def _less_mean(self, effect: Array) -> Array:
        return effect - effect.mean() if self.centred else effect

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else self.weight * values

    def reweighted(self, factor: Float[ArrayLike, " row"]) -> "Term":
        return replace(self, weight=factor if self.weight is None else self.weight * factor)

    def indices(self) -> list[Int[Array, " row"]]:
        return [] if self.index is None else list(self.index.reshape(len(self.index), -1).T)

    def __call__(self, effect: Array) -> Float[Array, " #row"]:
        effect = self._less_mean(effect)
        parts = [take(effect, index) for index in self.indices()] or [effect]
        return self.weighted(reduce(operator.add, parts))

    def variance(self, of_effect: Array) -> Float[Array, " #row"]:
        """Each row's, if the effects are independent."""
        parts = [of_effect[i] if np.ndim(of_effect) else of_effect for i in self.indices()]
        return self.weighted(self.weighted(reduce(operator.add, parts or [of_effect])))

    def transposed(self, values: Float[Array, " row"]) -> Array:
        values = self.weighted(values)
        if self.index is not None:
            sums = [sum_by(values, index, *self.shape) for index in self.indices()]
            return self._less_mean(reduce(operator.add, sums))
        return values if self.shape else values.sum()


def sum_terms(terms: Mapping[str, Term], effects: Effects) -> Float[Array, " #row"]:
    return sum((term(effects[kind]) for kind, term in terms.items()), jnp.zeros(()))


def flat_like(values: Mapping[str, ArrayLike], effects: Effects) -> Float[Array, " effect"]:
    """Each kind's value or values, or 0, laid out as `ravel_pytree` lays out the effects."""
    filled = {kind: jnp.full_like(effect, values.get(kind, 0)) for kind, effect in effects.items()}
    return ravel_pytree(filled)[0]


def inner(left: Effects, right: Effects) -> Float[Array, ""]:
    return sum(jax.tree.map(jnp.vdot, left, right).values(), jnp.zeros(()))
