"""Score a fit and its rivals. Errors are root mean square, in per cent of the true mean."""

from typing import Any

import numpy as np
import pandas as pd

import jaxdta
from scripts.proving_ground import rivals
from scripts.proving_ground.cases import Case
from scripts.proving_ground.loading import user_equilibrium
from scripts.proving_ground.matrices import deterrence

RIVALS = ("prior", "rescaled", "gls", "spiess", "entropy")


def error(estimate: np.ndarray, truth: np.ndarray) -> float:
    if not truth.any():
        return np.nan
    return float(100 * np.sqrt(np.mean((estimate - truth) ** 2)) / truth.mean())


def coverage(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> float:
    """With half a trip's slack. An interval that is infinite or missing does not cover."""
    covers = np.isfinite(lower) & np.isfinite(upper) & (lower - 0.5 <= truth)
    return float(np.mean(covers & (truth <= upper + 0.5))) if truth.size else np.nan


def interval_score(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> float:
    """Gneiting and Raftery's, for 95%, in per cent of the true mean: width plus 40 times a miss."""
    if not truth.any():
        return np.nan
    missed = np.maximum(np.maximum(lower - truth, truth - upper), 0)
    score = 100 * np.mean(upper - lower + 40 * missed) / truth.mean()
    return float(score) if np.isfinite(score) else np.inf


def rival_matrices(case: Case, period: int = 0) -> dict[str, np.ndarray]:
    """Rivals get each link's mean, without the readings of zero that any modeller would drop."""
    roads, values = case.roads, case.counts[period]
    sound = values > 0
    read = sound.any(axis=0)
    links = case.counted[read]
    counts = np.where(sound, values, 0).sum(axis=0)[read] / sound.sum(axis=0)[read]
    prior = deterrence(roads, 1.5) if case.prior is None else case.prior[period]
    rescaled = rivals.alternate(rivals.rescale, roads, prior, links, counts)
    if case.prior is None:
        prior = rescaled
    return {
        "prior": prior,
        "rescaled": rescaled,
        "gls": rivals.alternate(rivals.gls, roads, rescaled, links, counts),
        "spiess": rivals.spiess(roads, prior, links, counts),
        "entropy": rivals.alternate(rivals.entropy, roads, rescaled, links, counts),
    }


def score_rivals(case: Case) -> dict[str, float]:
    """Each rival's error in the matrix, and on uncounted links once that is assigned."""
    periods = [rival_matrices(case, period) for period in range(len(case.trips))]
    hidden, scores = _uncounted(case), {}
    for name in RIVALS:
        trips = np.array([matrices[name] for matrices in periods])
        flow = np.array([own @ user_equilibrium(case.roads, own, None, 3e-4, 80) for own in trips])
        scores[f"matrix_{name}"] = error(trips, case.trips)
        scores[f"flows_{name}"] = error(flow[:, hidden], case.flow[:, hidden])
    return scores


def score_fit(case: Case, fit: "jaxdta.Fit | Exception") -> dict[str, Any]:
    """The case's seed and labels, and the fit's scores. An exception gives a failed row."""
    row = {"seed": case.seed, "digest": case.digest, **case.labels}
    if isinstance(fit, Exception):
        return row | {"converged": False, "failed": True, "raised": f"{type(fit).__name__}: {fit}"}
    pairs = dict(zip(("origin", "destination"), case.roads.pairs, strict=True))
    trips, *trip_bounds = _aligned(case, fit.od, pairs, "estimate")
    hidden = _uncounted(case)
    flow, *flow_bounds = _aligned(case, fit.links, {"link_id": hidden}, "flow")
    travelled, true_flow = case.trips > 0, case.flow[:, hidden]
    rounds = [period.get("rounds", np.nan) for period in fit.summary.get("periods", [])]
    return row | {
        "converged": bool(fit.summary["converged"]),
        "failed": bool(fit.summary.get("failed") or not np.isfinite(trips).all()),
        "raised": "",
        "rounds": fit.summary.get("rounds", max(rounds, default=np.nan)),
        "total": float(trips.sum() / case.trips.sum()),
        "matrix_fit": error(trips, case.trips),
        "flows_fit": error(flow, true_flow),
        "pairs_covered": coverage(*(one[travelled] for one in trip_bounds), case.trips[travelled]),
        "flows_covered": coverage(*flow_bounds, true_flow),
        "pairs_score": interval_score(*trip_bounds, case.trips),
        "flows_score": interval_score(*flow_bounds, true_flow),
    }


def _uncounted(case: Case) -> np.ndarray:
    return np.setdiff1d(np.arange(len(case.roads.time)), case.counted)


def _aligned(case: Case, table: pd.DataFrame, ids: dict[str, np.ndarray], name: str) -> np.ndarray:
    """The column `name` and its bounds, each by period and id. An id that is left out has zeros."""
    wanted = pd.MultiIndex.from_arrays(list(ids.values()))
    periods = []
    for period in case.periods:
        own = table if period is None else table[table["period"] == period]
        index = pd.MultiIndex.from_frame(own[list(ids)].astype(int))
        values = own[[name, "lower", "upper"]].set_axis(index).reindex(wanted, fill_value=0)
        periods.append(values.to_numpy(float).T)
    return np.stack(periods, axis=1)
