"""Whether Markov chains agree, and how many independent draws they are worth."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

# Chains have converged if every quantity passes these. With fewer than the good number of
# effective draws they get a warning.
MOST_RHAT, LEAST_ESS, GOOD_RHAT, GOOD_ESS = 1.05, 100, 1.01, 400
# Draws worked on at a time, over however many quantities that makes.
_BATCH = 1_000_000


class Summary(NamedTuple):
    """Of each quantity: mean, standard deviation, 95% interval, effective draws, split R-hat."""

    mean: Float[np.ndarray, " *quantity"]
    sd: Float[np.ndarray, " *quantity"]
    lower: Float[np.ndarray, " *quantity"]
    upper: Float[np.ndarray, " *quantity"]
    ess: Float[np.ndarray, " *quantity"]
    rhat: Float[np.ndarray, " *quantity"]


def summarise_draws(draws: Shaped[np.ndarray, "chain draw *quantity"]) -> Summary:
    """A quantity that never varies is known: it has an R-hat of 1, and every draw counts."""
    flat = draws.reshape(*draws.shape[:2], -1)
    size = max(1, _BATCH // math.prod(draws.shape[:2]))
    parts = [_summary(flat[:, :, at : at + size]) for at in range(0, flat.shape[2], size)]
    return Summary(*np.concatenate(parts, axis=1).reshape(-1, *draws.shape[2:]))


def _summary(draws: Shaped[np.ndarray, "chain draw quantity"]) -> Float[np.ndarray, "6 quantity"]:
    # Whole flows keep whole bounds.
    bounds = np.quantile(draws, [0.025, 0.975], axis=(0, 1), method="inverted_cdf")
    draws, total = draws.astype(float), math.prod(draws.shape[:2])
    varies = np.ptp(draws, axis=(0, 1)) != 0
    with np.errstate(divide="ignore", invalid="ignore"):
        ess, rhat = effective_sample_size(draws), split_gelman_rubin(draws)
    # Draws that alternate can be worth more than their number, but an estimate of that is unsteady.
    most = total * math.log10(total)
    ess = np.where(varies, np.where(ess < 0, most, np.minimum(ess, most)), total)
    rhat = np.where(varies & ~(np.isnan(rhat) & np.isfinite(ess)), rhat, 1)
    return np.array([draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)), *bounds, ess, rhat])


def verdict(ess: np.ndarray, rhat: np.ndarray) -> tuple[dict[str, Any], bool, list[str]]:
    """The worst figures for a summary, whether they pass, and what to tell the user."""
    least, most = float(np.min(ess)), float(np.max(rhat))
    passed = least >= LEAST_ESS and most <= MOST_RHAT
    state = "are short" if passed else "have not converged"
    message = (
        f"The chains {state}: R-hat is up to {most:.3f} (aim for {GOOD_RHAT}), and effective draws "
        f"are as few as {least:,.0f} (aim for {GOOD_ESS}). Raise --draws."
    )
    return (
        {"min_ess": least, "max_rhat": most},
        passed,
        [message] * (not passed or least < GOOD_ESS),
    )
