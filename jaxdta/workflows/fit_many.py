"""Fit many cases at once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from jaxdta.workflows.fit import Fit, fit
from jaxdta.workflows.options import Device
from jaxdta.workflows.running import running
from jaxdta.workflows.together import run_together


def fit_many(
    cases: Iterable[Mapping[str, Any]], *, lanes: int | None = None, device: Device | None = None
) -> list[Fit | Exception]:
    """Each case's `fit(**case)`, or the exception that stopped it.

    Small cases are padded to a few shapes, and up to `lanes` of them take their steps in one call,
    under `vmap`. Each converges by itself, to the estimates of a single fit.
    """
    with running(device):
        outcomes = dict(run_together((partial(_tables, case) for case in cases), lanes=lanes))
    return [outcomes[position] for position in range(len(outcomes))]


def _tables(case: Mapping[str, Any]) -> Fit:
    """Without the padded problem, which is many times the size of the results."""
    return replace(fit(**case), calibrations=())
