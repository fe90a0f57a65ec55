"""The usual ways to adjust a matrix to mean `counts` on `links`, under user equilibrium."""

from collections.abc import Callable

import numpy as np

from scripts.proving_ground.loading import user_equilibrium
from scripts.proving_ground.roads import Roads

# A step takes the prior, the pairs' shares on the counted links, and the counts.
Step = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# The assignments within an adjustment are rough, since each starts from the last.
_ROUGH = {"gap": 1e-3, "steps": 25}


def rescale(prior: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    modelled = (prior @ shares).sum()
    return prior * counts.sum() / modelled if modelled > 0 else prior


def gls(prior: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Generalised least squares, for cells 50% off and counts with Poisson and 5% errors.

    Cells that come out negative are held at zero, and the rest are solved for again.
    """
    noise = np.diag(1 + counts + (0.05 * counts) ** 2)
    while True:
        covariance = (0.5 * prior[:, None]) ** 2 * shares
        trips = prior + covariance @ np.linalg.solve(
            shares.T @ covariance + noise, counts - prior @ shares
        )
        if (trips >= 0).all():
            return trips
        prior = np.where(trips < 0, 0, prior)


def entropy(
    prior: np.ndarray, shares: np.ndarray, counts: np.ndarray, sweeps: int = 20
) -> np.ndarray:
    """Van Zuylen and Willumsen (1980): each count in turn scales the trips that cross it."""
    trips = prior.copy()
    crossing = [(np.flatnonzero(column), column[column != 0]) for column in shares.T]
    for _ in range(sweeps):
        for (pairs, share), count in zip(crossing, counts, strict=True):
            if (flow := trips[pairs] @ share) > 1e-6:
                trips[pairs] *= (count / flow) ** share
    return trips


def alternate(
    step: Step, roads: Roads, prior: np.ndarray, links: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Assign and adjust the prior in turn, three times."""
    trips, shares = prior, None
    for _ in range(3):
        shares = user_equilibrium(roads, trips, shares, **_ROUGH)
        trips = step(prior, shares[:, links], counts)
    return trips


def spiess(
    roads: Roads, prior: np.ndarray, links: np.ndarray, counts: np.ndarray, steps: int = 20
) -> np.ndarray:
    """Spiess (1990): steepest descent on squared count errors, in the cells' relative changes."""
    trips, shares = prior, None
    for _ in range(steps):
        shares = user_equilibrium(roads, trips, shares, **_ROUGH)
        crossing = shares[:, links]
        excess = trips @ crossing - counts
        gradient = crossing @ excess
        response = (trips * gradient) @ crossing
        if response @ response < 1e-18:
            break
        length = response @ excess / (response @ response)
        # No cell may lose more than nine tenths in a step, so none turns negative.
        length /= max(1, length * gradient[trips > 0].max() / 0.9)
        trips = trips * (1 - length * gradient)
    return trips
