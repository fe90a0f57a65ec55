"""Whole fits in bulk, for simulation studies."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxdta.experiments.shared.design import Progress
from jaxdta.workflows.fit import Fit
from jaxdta.workflows.fit_many import fit_many

_FITS_A_MESSAGE = 25


def fit_all(
    cases: Sequence[Mapping[str, Any]], progress: Progress = lambda message: None
) -> list[Fit]:
    """Fit every case. The data are simulated, so an error is a fault, and is raised."""

    def announced() -> Iterator[Mapping[str, Any]]:
        for number, case in enumerate(cases):
            if number % _FITS_A_MESSAGE == 0:
                progress(f"starting fit {number + 1:,} of {len(cases):,}")
            yield case

    fits = []
    for result in fit_many(announced()):
        if isinstance(result, Exception):
            raise result
        fits.append(result)
    return fits
