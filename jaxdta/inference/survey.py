"""What a survey alone says of the effects on demand, as the prior of the fit to the counts.

A pair's reported trips are Poisson, with mean coverage × demand × a lognormal reporting error.
Each is replaced by a normal observation of the log, by variational Bayes. The cells are then
integrated out one by one, so a survey of any size costs one matrix over the zones.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse

from jaxdta.inference.priors import Normal, Spread
from jaxdta.inference.terms import Term

_MOST_STEPS, _TOLERANCE = 200, 1e-3
_COVERAGE_SD = 10.0


class DemandPrior(NamedTuple):
    """log demand = log `trips` + the `terms`, on the host. A `Spread` with no `log_sd` is held."""

    trips: Float[np.ndarray, " pair"]
    terms: dict[str, Term]
    scalars: dict[str, Normal]
    spreads: dict[str, Spread]


def after_survey(
    prior: DemandPrior,
    reported: Float[np.ndarray, " pair"],
    error_sd: float,
    further: Float[np.ndarray, " pair"] | float = 0.0,
) -> tuple[DemandPrior, bool]:
    """The prior given these reports, NaN where a pair was not surveyed, and whether it converged.

    The coverage takes up all that they say of the scale. Zones stay independent of one another.
    Each cell has this `further` variance, besides that of `cell_sd`.
    """
    seen = ~np.isnan(reported) & (prior.trips > 0)
    reported = np.where(seen, reported, 0)
    design, places = _design(prior.terms, len(seen))
    centre, sd = np.zeros((2, places["coverage"].stop))
    for kind, normal in (prior.scalars | {"coverage": Normal(0, _COVERAGE_SD)}).items():
        if kind in places:
            centre[places[kind]], sd[places[kind]] = normal
    with_spread = [kind for kind in places if f"{kind}_sd" in prior.spreads]
    exposure = seen * prior.trips * reported.sum() / prior.trips[seen].sum()
    spreads, effects = dict(prior.spreads), centre.copy()
    own, own_variance, variance = np.zeros(len(seen)), np.zeros(len(seen)), sd**2
    taken, converged = np.zeros(len(seen)), False
    for _ in range(_MOST_STEPS):
        for kind in with_spread:
            sd[places[kind]] = spreads[f"{kind}_sd"].start
        learned = spreads["cell_sd"].start ** 2
        cell_variance = learned + further
        scatter = cell_variance + error_sd**2
        rate = exposure * np.exp(design @ effects + own + own_variance / 2)
        # Newton's step overshoots where far more were reported than expected.
        rate_or_more = np.maximum(rate, reported / 2)
        weight = rate_or_more / (1 + rate_or_more * scatter)
        observed = design @ effects + own + (reported - rate) / np.maximum(rate_or_more, 1e-300)

        scaled = design * sd
        information = (scaled.T @ (scaled * weight[:, None])).toarray()
        covariance = linalg.inv(information + np.eye(len(sd)))
        standard = covariance @ (scaled.T @ (weight * (observed - design @ centre)))
        moved = centre + sd * standard
        residual, variance = observed - design @ moved, np.diag(covariance)
        change = max(abs(moved - effects).max(), abs(scatter * weight * residual - own).max())
        effects, own, own_variance = (
            moved,
            scatter * weight * residual,
            scatter / (1 + rate * scatter),
        )

        taken = cell_variance * weight
        # The zones' effects use up some of what the pairs say.
        left = (
            learned
            * weight
            * (1 - np.sum(1 - variance) / max(seen.sum(), np.sum(1 - variance) + 1))
        )
        learning = {"cell_sd": (learned * (weight * residual) ** 2, left)}
        for kind in with_spread:
            learning[f"{kind}_sd"] = standard[places[kind]] ** 2, 1 - variance[places[kind]]
        for name, (squares, shares) in learning.items():
            better = _scored(prior.spreads[name], spreads[name].start, squares, shares)
            change, spreads[name] = max(change, abs(better.start - spreads[name].start)), better
        if converged := bool(change < _TOLERANCE):
            break

    shift = (
        design @ effects - effects[places["coverage"]] + own * _share(spreads, further, error_sd)
    )
    terms, scalars = dict(prior.terms), dict(prior.scalars)
    terms["cell"] = terms["cell"].reweighted(np.sqrt(1 - taken))
    for kind in places.keys() - {"coverage"}:
        term, remaining = terms[kind], np.sqrt(variance[places[kind]])
        if term.index is not None:
            terms[kind] = term.reweighted((1 - taken) * np.mean(remaining[term.indices()], 0))
        else:
            (at,) = effects[places[kind]]
            scalars[kind] = Normal(float(at), scalars[kind].sd * remaining.item())
            terms[kind] = term.reweighted(1 - taken)
            shift -= np.asarray(terms[kind].weight) * at
    return DemandPrior(prior.trips * np.exp(shift), terms, scalars, spreads), converged


def _design(terms: Mapping[str, Term], n_pairs: int) -> tuple[sparse.csr_array, dict[str, slice]]:
    """The matrix of all terms but the cells, with the coverage in place of the scale."""
    broad = {kind: term for kind, term in terms.items() if kind not in ("scale", "cell")}
    blocks, places, start = [], {}, 0
    for kind, term in (broad | {"coverage": Term(())}).items():
        (size,) = term.shape or (1,)
        columns = np.stack(term.indices() or [np.zeros(n_pairs, int)])
        entries = np.broadcast_to(1.0 if term.weight is None else term.weight, columns.shape)
        at = np.tile(np.arange(n_pairs), len(columns)), columns.ravel()
        blocks.append(sparse.csr_array((entries.ravel(), at), (n_pairs, size)))
        places[kind] = slice(start, start := start + size)
    return sparse.csr_array(sparse.hstack(blocks)), places


def _scored(
    prior: Spread, value: float, squares: Float[np.ndarray, " n"], shares: Float[np.ndarray, " n"]
) -> Spread:
    """A scoring step, from the effects' standardised `squares` and the `shares` of them known."""
    if not prior.log_sd:
        return prior
    information = 2 * shares @ shares + prior.log_sd**-2
    score = squares.sum() - shares.sum() - np.log(value / prior.median) / prior.log_sd**2
    value = float(value * np.exp(score / (information + abs(score) + shares.sum() / 2)))
    return Spread(value, float(information**-0.5), value)


def _share(
    spreads: Mapping[str, Spread], further: np.ndarray | float, error_sd: float
) -> np.ndarray | float:
    """How much of a pair's own departure is in its demand, and not in the reporting."""
    variance = spreads["cell_sd"].start ** 2 + further
    return variance / (variance + error_sd**2 + np.finfo(float).tiny)
