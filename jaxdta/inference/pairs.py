"""How the effects turn the prior matrix into demand."""

import math
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdta.inference.terms import Effects, Term, sum_terms

# The kinds of effect with one value a pair, which are too many for a dense matrix.
CELLS = ("cell", "period_cell")
# The kinds with one value a zone.
ZONES = ("zone", "origin", "destination")
# A linear demand bends away from zero over about a thirtieth of its prior.
_SHARPNESS = 30.0


class Pairs(eqx.Module):
    """log demand = log prior + the sum of the terms.

    If `linear`, as in least squares, the sum is a relative change and not a change in the log. If
    `tempered`, a pair's cell effects z add 2 asinh(z / 2), which makes its law Birnbaum and
    Saunders's. That is close to lognormal, but no cell can grow cheaply to explain a count alone.
    `parts` has each cell's share in each part of the cells' variance, by kind of cell.
    """

    prior: Float[Array, " pair"]
    terms: dict[str, Term]
    linear: bool = eqx.field(static=True, default=False)
    tempered: bool = eqx.field(static=True, default=False)
    parts: dict[str, Effects] = eqx.field(default_factory=dict)

    @property
    def own_cell(self) -> str:
        """The kind of effect of which each pair has one to itself."""
        return "period_cell" if "period_cell" in self.terms else "cell"

    def total(self, effects: Effects) -> Float[Array, " pair"]:
        """The sum of the effects on each pair."""
        total, cells = sum_terms(self.terms, effects), self._cells(effects)
        return total - cells + 2 * jnp.arcsinh(cells / 2) if self.tempered else total

    def _cells(self, effects: Effects) -> Float[Array, " pair"]:
        return sum_terms({kind: self.terms[kind] for kind in CELLS if kind in self.terms}, effects)

    def own_effects(self, demand: Float[Array, " pair"]) -> Float[Array, " pair"]:
        """The pairs' own cell effects that alone give this demand. A frozen pair's is 0."""
        weight, total = (
            self.terms[self.own_cell].weighted(jnp.ones(())),
            jnp.log(demand / self.prior),
        )
        total = 2 * jnp.sinh(total / 2) if self.tempered else total
        return jnp.where(weight != 0, total / jnp.where(weight != 0, weight, 1), 0)

    def about(self, effects: Effects) -> "Pairs":
        """With a total that is linear in the effects, and has the slopes that it has here."""
        if not self.tempered:
            return self
        slope = jax.lax.rsqrt(1 + self._cells(effects) ** 2 / 4)
        terms = {
            kind: term.reweighted(slope) if kind in CELLS else term
            for kind, term in self.terms.items()
        }
        return replace(self, terms=terms, tempered=False)

    def total_variance(self, variances: Effects) -> Float[Array, " pair"]:
        """The variance of that sum, if it is linear."""
        parts = (term.variance(variances[kind]) for kind, term in self.terms.items())
        return sum(parts, 0 * self.prior)

    def places(self) -> dict[str, slice]:
        """Where each broad kind of effect is, among them all. Those are all but the cells."""
        places, start = {}, 0
        for kind in sorted(self.terms.keys() - {*CELLS}):
            places[kind] = slice(start, start := start + math.prod(self.terms[kind].shape))
        return places

    def broad(self) -> tuple[Float[Array, "pair kind"], Int[Array, "pair kind"], int]:
        """For each broad kind, a pair's weight and the place of its effect. Also their number."""
        weights, effects, places = [], [], self.places()
        for kind, place in places.items():
            term, first = self.terms[kind], jnp.full(len(self.prior), place.start, jnp.int32)
            for index in term.indices() or [0]:
                weights.append(term.weighted(jnp.ones(len(self.prior))))
                effects.append(first + index)
        return jnp.stack(weights, 1), jnp.stack(effects, 1), max(p.stop for p in places.values())

    def broad_variances(self, variances: Effects) -> Float[Array, " effect"]:
        parts = (
            jnp.full(at.stop - at.start, variances[kind]) for kind, at in self.places().items()
        )
        return jnp.concatenate(list(parts))

    def demand(self, effects: Effects) -> Float[Array, " pair"]:
        return self._demand(self.total(effects))

    def slope(self, effects: Effects) -> Float[Array, " pair"]:
        """The derivative of each pair's demand by its total effect."""
        total = self.total(effects)
        return jax.jvp(self._demand, (total,), (jnp.ones_like(total),))[1]

    def _demand(self, total: Float[Array, " pair"]) -> Float[Array, " pair"]:
        if self.linear:
            return self.prior * jax.nn.softplus(_SHARPNESS * (1 + total)) / _SHARPNESS
        return self.prior * jnp.exp(total)
