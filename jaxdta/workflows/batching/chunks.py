"""Fit some cases together in this process. Every way of running a study comes through here."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

from jaxdta.devices import on_device
from jaxdta.errors import InputError
from jaxdta.workflows.batching.cases import Case, Row
from jaxdta.workflows.batching.records import fingerprint, finished, record_success, set_aside
from jaxdta.workflows.fit import Fit, fit
from jaxdta.workflows.together import run_together


def fit_chunk(cases: Sequence[Case], lanes: int | None, device: str | None) -> Iterator[Row]:
    """Each case's row as it ends. `device` is for the cases that name none."""

    def device_of(case: Case) -> str:
        return case.keywords["device"] or device or ""

    for kind, group in groupby(sorted(cases, key=device_of), device_of):
        alike = list(group)
        try:
            context = on_device(kind or None)
        except InputError as error:
            yield from (failure(case, error) for case in alike)
            continue
        with context:
            for at, result in run_together((partial(_fit, case) for case in alike), lanes=lanes):
                yield failure(alike[at], result) if isinstance(result, Exception) else result


def failure(case: Case, error: Exception, seconds: float = 0.0) -> Row:
    """The row of a case that has failed, whose earlier results are set aside."""
    expected = isinstance(error, InputError)
    message = f"error: {error}" if expected else f"error: {type(error).__name__}: {error}"
    try:
        set_aside(case)
    except (InputError, OSError):
        message += " Any results in the case's folder are from an earlier run."
    return Row(case.name, "failed", " ".join(message.splitlines()), seconds)


def _fit(case: Case) -> Row:
    # A chunk whose worker died is run again, and some of its cases are then done.
    if row := finished(case):
        return row
    began, made_from = time.perf_counter(), fingerprint(case)
    try:
        result = fit(**case.keywords, out=case.out)
    except Exception as error:
        return failure(case, error, _since(began))
    row = _row(case, result, _since(began))
    # Without its record a case is only fitted again.
    with suppress(InputError, OSError):
        record_success(case, made_from, row)
    return row


def _since(began: float) -> float:
    return round(time.perf_counter() - began, 3)


def _row(case: Case, result: Fit, seconds: float) -> Row:
    summary, parameters = result.summary, result.parameters
    names = "trips", "error_left_out", "log_likelihood"
    figures: dict[str, Any] = {name: summary[name] for name in names}
    thetas = parameters.loc[parameters["name"] == "theta", ["estimate", "lower", "upper"]]
    # Periods with different values have no single one.
    if len(thetas := thetas.drop_duplicates()) == 1:
        figures |= zip(("theta", "theta_lower", "theta_upper"), thetas.to_numpy()[0], strict=True)
    return Row(
        name=case.name,
        status="done" if summary["converged"] else "not converged",
        message=" ".join(f"warning: {warning}" for warning in summary["warnings"]),
        seconds=seconds,
        converged=bool(summary["converged"]),
        device=summary["device"],
        verdict=summary["verdict"]["grade"],
        **figures,
    )
