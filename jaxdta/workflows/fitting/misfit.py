"""A net under the estimator: a fit must not miss its counts by more than the rescaled prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxdta.inference.rounds import settle
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.failures import WORSE_THAN_PRIOR
from jaxdta.workflows.given.routing import counted_scale

# A sound detector's relative error. The fit's own estimate is no guide: a fit that has collapsed
# explains its misses as noise.
_DETECTOR_SD = 0.05


def checked_against_prior(fits: Sequence[Calibration]) -> list[Calibration]:
    """The periods of one solution, marked as failed if the prior fits their counts better."""
    solution = fits[0].solution
    count = np.concatenate([fit.mean_counts() for fit in fits])
    flow = np.concatenate([fit.flow[fit.counts.links] for fit in fits])
    # Most fits are within noise of the counts themselves, and need no loading of the prior.
    doubtful = solution.converged and misses_more(flow, count, count)
    if doubtful and misses_more(flow, _prior_flows(fits), count):
        solution = replace(solution, failure=WORSE_THAN_PRIOR)
    return [replace(fit, solution=solution) for fit in fits]


def misses_more(
    flow: Float[np.ndarray, " counted"],
    rival: Float[np.ndarray, " counted"],
    count: Float[np.ndarray, " counted"],
) -> bool:
    """Whether `flow` is further from most counts than `rival` is, by more than their noise."""
    # The links vote, since a sum of squares is ruled by the few faulty detectors that a robust fit
    # rightly ignores. The margin of two standard deviations keeps a fit from losing to a prior
    # that was already right. A link that counts nothing may be dead, and has no vote.
    level = np.maximum(flow, count)
    noise = np.sqrt(level + (_DETECTOR_SD * level) ** 2)
    worse = abs(flow - count) - abs(rival - count) > 2 * noise
    return bool(2 * worse[count > 0].sum() > (count > 0).sum())


def _prior_flows(fits: Sequence[Calibration]) -> Float[np.ndarray, " counted"]:
    """The equilibrium at the priors' centres, scaled to the counts if the fit could do that too."""
    solution, specification = fits[0].solution, fits[0].solution.specification
    state = settle(solution.problem, solution.unknowns.first, solution.progress.flow)
    free = "scale" in specification.scalars() and "scale" not in specification.held()
    flows = []
    for fit in fits:
        flow, kept = fit.of_links(state.flow), (fit.screening or fit).counts
        flows.append(flow[fit.counts.links] * (counted_scale(flow, kept) if free else 1))
    return np.concatenate(flows)
