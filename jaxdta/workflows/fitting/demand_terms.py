"""The terms that take a prior matrix to the demand of each period."""

import math
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float

from jaxdta.inference.pairs import ZONES, Pairs
from jaxdta.inference.priors import Normal, Spread
from jaxdta.inference.survey import DemandPrior
from jaxdta.inference.terms import Term
from jaxdta.workflows.fitting.matrices import Matrices
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack

# A prior far below the rest is a stand-in for zero, and says little by how far below it is.
_MOST_TILT = 6.0
_SWEEPS = 5
# Noise does not make a pair's two directions differ by more than twice this, in logs.
_MOST_LEAN = 0.5
# The most that a prior's own roughness can raise the median of the prior on cell_sd.
_ROUGHEST = 0.6
# Keeps the relative variance of a pair with next to no trips finite.
_FEWEST_TRIPS = 0.05


def demand_prior(
    matrices: Matrices,
    specification: Specification,
    decay: float | None,
    scalars: dict[str, Normal],
    spreads: dict[str, Spread],
) -> DemandPrior:
    """What the periods share. A pair's tilt is how far its log prior is above its zones'."""
    trips, layout = matrices.trips.mean(axis=0), matrices.layout

    def centred(values: np.ndarray) -> np.ndarray:
        return values - np.average(values, weights=trips)

    terms = {"scale": Term(()), "cell": Term(trips.shape)}
    ends = np.stack([layout.origin, layout.destination], axis=1).astype(np.int32)
    zones = [pd.factorize(end)[0].astype(np.int32) for end in ends.T]
    for kind, zone in zip(("origin", "destination"), zones, strict=True):
        terms[kind] = host_term((int(zone.max()) + 1,), zone)
    if specification.robust:
        terms["zone"] = host_term((int(ends.max()) + 1,), ends)
    if decay is not None:
        terms["decay"] = host_term((), weight=-decay * centred(matrices.cost))
        return DemandPrior(trips, terms, scalars, spreads)

    tilt = np.log(np.where(trips > 0, trips, trips[trips > 0].min()))
    for zone in zones * _SWEEPS:
        tilt -= (np.bincount(zone, tilt) / np.bincount(zone))[zone]
    tilt = np.clip(centred(tilt), -_MOST_TILT, _MOST_TILT)
    terms["exponent"] = host_term((), weight=tilt)
    lopsided = np.where(layout.back < 0, 0, tilt - tilt[layout.back]) / 2
    terms["asymmetry"] = host_term((), weight=np.clip(lopsided, -_MOST_LEAN, _MOST_LEAN))
    # If the two directions should agree, this is the noise in each cell.
    noise, cell = min(math.sqrt(2 * lopsided.var()), _ROUGHEST), spreads["cell_sd"]
    if cell.log_sd:
        spreads = spreads | {"cell_sd": cell._replace(median=max(cell.median, noise))}
    if specification.robust:
        terms["length_exponent"] = host_term((), weight=centred(matrices.log_cost))
        spreads = matrices.widened(spreads)
    return DemandPrior(trips, terms, scalars, spreads)


def cell_parts(
    matrices: Matrices, specification: Specification, scale: float
) -> dict[str, Float[np.ndarray, " pair"]]:
    """Each pair's relative variance from the parts other than `cell_sd`, if their spread is 1.

    The part "known" has no spread to learn. `scale` takes the prior to the counts' level.
    """
    parts = {"known": matrices.sampling} if matrices.sampling.any() else {}
    if "cell_noise" in specification.spreads():
        parts["cell_noise"] = 1 / (scale * matrices.trips.mean(axis=0) + _FEWEST_TRIPS)
    return parts


def stacked_pairs(
    stack: Stack,
    specification: Specification,
    matrices: Matrices,
    parts: dict[str, Float[np.ndarray, " pair"]],
    before: DemandPrior,
    after: DemandPrior,
) -> Pairs:
    """Each period's pairs in turn. They share the terms, and have a copy of most as their own."""
    n_periods, n_pairs = len(stack.periods), stack.pairs_a_period
    update = np.divide(
        after.trips, before.trips, out=np.ones_like(before.trips), where=before.trips > 0
    )

    def padded(values: np.ndarray) -> np.ndarray:
        return np.pad(values, [(0, n_pairs - len(update)), *[(0, 0)] * (values.ndim - 1)])

    updated = matrices.trips * np.where(np.isnan(matrices.stated), update, 1)
    prior = np.concatenate([padded(trips) for trips in updated])
    terms = jax.tree.map(padded, after.terms)
    if stack.room:
        sizes = {"cell": n_pairs} | dict.fromkeys(terms.keys() & {*ZONES}, stack.room.zones)
        terms |= {kind: replace(terms[kind], shape=(size,)) for kind, size in sizes.items()}
    if stack.pooled:
        period, pair = np.indices((n_periods, n_pairs), np.int32).reshape(2, -1)
        terms = {kind: jax.tree.map(lambda part: part[pair], term) for kind, term in terms.items()}
        terms["cell"] = host_term((n_pairs,), pair, terms["cell"].weight)
        terms |= {"period_scale": host_term((n_periods,), period), "period_cell": Term(prior.shape)}
        for kind in ("origin", "destination"):
            (n_zones,), zone = terms[kind].shape, np.asarray(terms[kind].index)
            terms[f"period_{kind}"] = host_term((n_periods * n_zones,), period * n_zones + zone)
    shared = {name: {"cell": padded(part)} for name, part in parts.items()}
    pairs = Pairs(prior, terms, specification.least_squares, specification.robust, shared)  # pyright: ignore[reportArgumentType]
    if np.isnan(matrices.stated).all():
        return pairs
    return _as_stated(pairs, np.concatenate([padded(sd) for sd in matrices.stated]))


def _as_stated(pairs: Pairs, sd: Float[np.ndarray, " pair"]) -> Pairs:
    """A pair with a stated relative `sd` has that error alone, so one of 0 freezes it."""
    free, own = np.isnan(sd), pairs.own_cell
    terms = {
        kind: term.reweighted(1.0 * (sd != 0 if kind == own else free))
        for kind, term in pairs.terms.items()
    }
    parts = {
        name: {kind: share * free if kind == own else share for kind, share in part.items()}
        for name, part in ({own: {own: 1.0}, "known": {}} | pairs.parts).items()
    }
    # A frozen pair's effect has no weight, so any variance will do for it.
    stated = np.where(free, parts["known"].get(own, 0.0), np.where(sd > 0, sd**2, 1.0))
    return replace(pairs, terms=terms, parts=parts | {"known": parts["known"] | {own: stated}})


def host_term(
    shape: tuple[int, ...], index: ArrayLike | None = None, weight: ArrayLike | None = None
) -> Term:
    """A term whose arrays are still on the host."""
    return Term(shape, index, weight)  # pyright: ignore[reportArgumentType]
