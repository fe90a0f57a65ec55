"""What a user should be told about a calibration."""

import math
from collections.abc import Iterator

import numpy as np

from jaxdta.errors import name_some
from jaxdta.inference.priors import PRIOR_SD, THETA_LIMIT
from jaxdta.workflows.calibrate import Calibration
from jaxdta.workflows.study import Study

# A prior that is off by more than this factor suggests different units or periods.
_ODD_SCALE = 1.7
# The trust of a link whose lasting error is about five times its scale.
_SUSPECT = 0.17
_SMALL_COUNT = 5


def diagnose(study: Study, fit: Calibration) -> Iterator[str]:
    result, counts = fit.estimate, fit.counts
    ids = study.network.link_ids[counts.links]
    if not result.sound:
        yield "The flows or their intervals could not be computed accurately at the estimate."
    if not fit.converged:
        yield (
            f"The optimiser did not converge in {fit.progress.rounds} rounds: it still expects to "
            f"gain {fit.progress.decrement:.2g} in log density, and {fit.missing:.2%} of trips "
            "would take a route not yet in use. Raise --max-rounds, or hold a parameter with --fix."
        )

    unused = np.isin(counts.links, fit.routes.incidence.indices, invert=True)
    if (stray := unused & (np.nanmax(counts.values, axis=0) > 0)).any():
        yield (
            "No route uses these counted links, so the fit cannot reproduce their counts: "
            f"{name_some(ids[stray])}."
        )
    if (odd := (np.asarray(fit.progress.spreads.trust) < _SUSPECT) & ~unused).any():
        yield (
            "The counts on these links disagree with the rest, and were given less weight: "
            f"{name_some(ids[odd])}. Check their detectors and their routes."
        )
    if np.nanmedian(counts.values) < _SMALL_COUNT:
        yield f"Most counts are below {_SMALL_COUNT}, where the Gaussian likelihood is only rough."
    ratio = result.demand.sum() / study.trips.sum()
    if ratio > 0 and abs(math.log(ratio)) > math.log(_ODD_SCALE):
        yield (
            f"The counts imply {ratio:.2g} times the prior's trips. Check that both cover the same "
            "length of time and the same vehicles."
        )
    if unbounded := int(np.isinf(result.variances.log_demand).sum()):
        yield (
            f"Without a prior the counts do not bound the demand of {unbounded:,} pairs, so their "
            "intervals are infinite. --method map uses the prior."
        )
    if "theta" in fit.assumptions.free:
        yield from _diagnose_theta(fit)


def _diagnose_theta(fit: Calibration) -> Iterator[str]:
    theta, variance = float(fit.estimate.effects.theta), float(fit.estimate.variances.theta)
    if theta == 0:
        yield "theta is on its boundary, 0: cost does not affect choice. Its interval is a profile."
    elif theta == THETA_LIMIT:
        yield "theta is at its upper limit: the counts fit user equilibrium, or close to it."
    elif variance > (0.95 * PRIOR_SD["theta"]) ** 2:
        yield "The counts say next to nothing about theta."
