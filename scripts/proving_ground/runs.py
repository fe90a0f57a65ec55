"""Draw, fit and score many cases, in batches that share their compiled code."""

import re
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

import jaxdta
from scripts.proving_ground.cases import Case, draw_case
from scripts.proving_ground.counts import DAYS
from scripts.proving_ground.families import draw_labels, matches
from scripts.proving_ground.scores import score_fit, score_rivals

Fixes = Mapping[str, float | None]
BATCH = 64


def draw_cases(
    seeds: Iterable[int], data: Path | str | None = None, only: Sequence[str] = (), **chosen: str
) -> list[Case]:
    """The cases that match the labels `only`. `data` and `chosen` are as for `draw_case`."""
    wanted = (s for s in seeds if matches(draw_labels(s, data is not None, **chosen), only))
    return [draw_case(seed, data, **chosen) for seed in wanted]


def run(cases: Iterable[Case], fix: Fixes | None = None, **options: Any) -> pd.DataFrame:
    """A row of scores for each case. `options` are further keywords of `jaxdta.fit`."""
    rows = pd.concat(run_batches(cases, fix, **options))
    return rows.sort_values("seed", ignore_index=True)


def run_batches(
    cases: Iterable[Case], fix: Fixes | None = None, batch: int = BATCH, **options: Any
) -> Iterator[pd.DataFrame]:
    """The scores of each batch as it ends. `seconds` is a case's share of its batch's fitting."""
    for alike in _batches(cases, batch):
        began = time.perf_counter()
        fits = fit_cases(alike, fix, **options)
        seconds = (time.perf_counter() - began) / len(alike)
        yield pd.DataFrame(
            score_fit(case, fit)
            | score_rivals(case)
            | {"fixed": " ".join(held), "seconds": seconds}
            for case, (fit, held) in zip(alike, fits, strict=True)
        )


def _batches(cases: Iterable[Case], size: int) -> Iterator[list[Case]]:
    """A batch is padded to one shape, so it holds one network, with like numbers of days."""

    def shape(case: Case) -> tuple:
        return len(case.trips), len(case.roads.time), case.roads.n_zones

    ordered = sorted(cases, key=lambda case: (shape(case), DAYS[case.labels["days"]]))
    for _, group in groupby(ordered, shape):
        alike = list(group)
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def fit_cases(
    cases: Sequence[Case], fix: Fixes | None = None, **options: Any
) -> list[tuple["jaxdta.Fit | Exception", Fixes]]:
    """Each case's fit or exception, and the part of `fix` that its model has.

    `options` are further keywords of `jaxdta.fit`.
    """
    held = [dict(fix or {}) for _ in cases]
    fits, waiting = {}, list(range(len(cases)))
    while waiting:
        keywords = [cases[at].keywords | options | {"fix": held[at]} for at in waiting]
        with warnings.catch_warnings(action="ignore", category=jaxdta.InputWarning):
            fits.update(zip(waiting, jaxdta.fit_many(keywords), strict=True))
        refused = {at: name for at in waiting if (name := _refused(fits[at], held[at]))}
        for at, name in refused.items():
            del held[at][name]
        waiting = list(refused)
    return [(fits[at], own) for at, own in enumerate(held)]


def _refused(fit: "jaxdta.Fit | Exception", fix: Fixes) -> str | None:
    """The first fixed name in the message, which may go on to list those that are allowed."""
    if not isinstance(fit, jaxdta.InputError):
        return None
    return next((word for word in re.findall(r"\w+", str(fit)) if word in fix), None)
