"""What a user should be told about a calibration."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxdta.errors import name_some
from jaxdta.inference.priors import THETA_LIMIT
from jaxdta.network.screening import Screening
from jaxdta.network.values import Counts
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.evidence_table import diagnose_evidence
from jaxdta.workflows.fitting.fit_tables import scalar_row
from jaxdta.workflows.given.doubts import imbalance, other_hours, unrouted_counts

_SMALL_COUNT = 5
_SLIGHT_SMOOTHING = 0.01
# A parameter is not identified if the data remove less than this share of its prior variance.
_UNIDENTIFIED = 0.1
# The parameters that users come for. The others only make allowances.
_OF_INTEREST = ("theta", "dispersion", "decay", "weight:")


def diagnose(fit: Calibration, likelihood: str, evidence: pd.DataFrame) -> Iterator[str]:
    """`evidence` is the fit's `evidence_table`."""
    solution, study, counts, flow = fit.solution, fit.period.study, fit.counts, fit.flow
    result = solution.estimate
    ids = study.network.link_ids[counts.links]
    if solution.failure:
        yield str(solution.failure)

    if (moved := abs(fit.prior - study.trips).sum() / study.trips.sum() / 2) > _SLIGHT_SMOOTHING:
        yield (
            "The prior looks like a sample, or has zeros that may hide trips. Smoothing it moved "
            f"{moved:.0%} of its trips, and filled {np.sum(fit.prior[study.trips == 0] > 0):,} "
            "empty pairs. To keep a cell as it is, give it 0 in a column sd."
        )
    unused = ~fit.routes.used_links()[counts.links]
    yield from unrouted_counts(study.network, counts, fit.routes)
    if (dead := fit.dead()).any():
        yield (
            "The detectors on these links always read 0, where the other counts say that there is "
            f"traffic. They were set aside (see outliers.csv): {name_some(ids[dead])}."
        )
    if (odd := fit.faulty() & ~dead & ~unused).any():
        yield (
            "The counts on these links disagree with the rest, and were given less weight: "
            f"{name_some(ids[odd])}. Check their detectors and their routes."
        )
    if fit.screening is not None:
        yield from _diagnose_screening(fit.counts, fit.screening, ids)
    yield from imbalance(study.network, counts, fit.mean_counts(), fit.routes)
    if np.nanmedian(counts.values) < _SMALL_COUNT and likelihood == "gaussian":
        yield f"Most counts are below {_SMALL_COUNT}, where the Gaussian likelihood is only rough."
    yield from other_hours(study, fit.demand.sum() / study.trips.sum(), flow)
    unbounded = int(np.isinf(fit.of_pairs(result.variances.total)).sum())
    if unbounded and solution.unknowns.assumptions.flat:
        yield (
            f"Without a prior the counts do not bound the demand of {unbounded:,} pairs, so their "
            "intervals are infinite. --method map uses the prior."
        )
    yield from diagnose_evidence(evidence)
    yield from _diagnose_parameters(fit)
    if fit.dynamics is not None:
        yield from fit.dynamics.warnings(solution.specification.method == "nuts")


def _diagnose_screening(counts: Counts, screening: Screening, ids: np.ndarray) -> Iterator[str]:
    terms = {term.partition("=")[0] for term in screening.effects.names}
    if idle := counts.covariates.keys() - terms:
        yield f"Too few days differ in these covariates to use them: {name_some(idle)}."
    if screening.odd_day.any():
        yield (
            "These days are unlike the others, and were set aside (see outliers.csv): "
            f"{name_some(counts.days[screening.odd_day])}."
        )
    for fault, marked in zip(("read 0", "were stuck"), screening.faults, strict=True):
        if marked.any():
            yield (
                f"The detectors on these links {fault} on some days, and those counts were set "
                f"aside (see outliers.csv): {name_some(ids[marked.any(axis=0)])}."
            )
    if odd := int((screening.reasons() == "odd count").sum()):
        yield (
            f"{odd:,} of {np.isfinite(counts.values).sum():,} counts are unlike their link's "
            "others, and were set aside (see outliers.csv)."
        )


def _diagnose_parameters(fit: Calibration) -> Iterator[str]:
    specification, theta = fit.solution.specification, float(fit.solution.progress.effects["theta"])
    free = [name for name in specification.scalars() if name not in specification.held()]
    if "theta" in free and theta == 0:
        yield "theta is on its boundary, 0: cost does not affect choice. Its interval is a profile."
        free.remove("theta")
    elif "theta" in free and theta == THETA_LIMIT:
        yield "theta is at its upper limit: the counts fit user equilibrium, or close to it."
        free.remove("theta")
    for name in free:
        wanted = name.startswith(_OF_INTEREST) or name in specification.of_cost
        if wanted and scalar_row(fit, name)["learned"] < _UNIDENTIFIED:
            yield f"The counts say next to nothing about {name}: it is not identified."
