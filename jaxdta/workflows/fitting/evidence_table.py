"""How the times, turns, screenlines and zone totals compare with a fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxdta.errors import name_some
from jaxdta.inference.sources import Times, Totals
from jaxdta.workflows.fitting.calibration import LIKELY, Calibration

COLUMNS = ["kind", "name", "observed", "fitted", "weight"]
# Evidence that is off by more than this factor throughout is in other units, or for other hours.
_OTHER_UNITS = 1.5


def evidence_table(fit: Calibration) -> pd.DataFrame:
    """`fitted` is the model's own value, without the kind's scale. A `weight` of 1 is usual."""
    solution, period, mode = fit.solution, fit.period, fit.solution.estimate.mode
    problem, parts = solution.problem, []
    sound = 1 - solution.fault_chance()
    weights = {kind: np.ones(solution.stack.n_links) for kind in (Times, Totals)}
    for source, rows in zip(problem.sources, problem.source_rows(), strict=True):
        if isinstance(source, Times | Totals):
            weights[type(source)][np.asarray(source.links)] = sound[rows]
    if (times := period.times) is not None:
        fitted, weight = (fit.of_links(all_)[times.links] for all_ in (mode.time, weights[Times]))
        names = period.study.network.link_ids[times.links]
        parts.append(("time", names, np.nanmedian(times.values, axis=0), fitted, weight))
    for place, tally, links in solution.stack.tallies():
        if place == fit.place:
            fitted = mode.flow[links] + tally.unrouted(period.study.unrouted)
            observed = np.nanmedian(tally.values, axis=0)
            parts.append((tally.kind, tally.names, observed, fitted, weights[Totals][links]))
    frames = [pd.DataFrame(dict(zip(COLUMNS, part, strict=True))) for part in parts]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=COLUMNS)


def diagnose_evidence(table: pd.DataFrame) -> Iterator[str]:
    for kind, rows in table.groupby("kind", sort=False):
        if (stray := (rows["fitted"] == 0) & (rows["observed"] > 0)).any():
            yield f"No route adds to these {kind} values: {name_some(rows['name'][stray])}."
        if (odd := (rows["weight"] < 1 - LIKELY) & ~stray).any():
            yield (
                f"These {kind} values disagree with the rest, and were given less weight (see "
                f"evidence.csv): {name_some(rows['name'][odd])}."
            )
        ratio = (rows["observed"] / rows["fitted"])[rows["fitted"] > 0].median()
        if ratio > _OTHER_UNITS or ratio < 1 / _OTHER_UNITS:
            yield (
                f"The {kind} values are typically {ratio:.2g} times the model's, so they count for "
                "little. Check that they cover the same hours and vehicles as the counts."
            )
