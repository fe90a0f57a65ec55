"""The plain answer to "can I rely on this fit?", and the findings behind it."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd

from jaxdta.report.matrix_plots import weighted_quantile
from jaxdta.report.periods import periods_of, rows_of
from jaxdta.report.scores import GEH_LIMIT, TARGET, Criteria, criteria, with_kept_counts
from jaxdta.report.text import change, counted, number, share

Grade = Literal["good", "caution", "bad", "failed"]

# With fewer links than this, a single one decides whether the target is met.
_FEWEST_LINKS = 7
# Under this hourly count, a flow of twice the count passes the criteria.
_SMALL_COUNT = 37.5


class Fitted(Protocol):
    """What a report reads from the result of `fit`."""

    @property
    def od(self) -> pd.DataFrame: ...
    @property
    def links(self) -> pd.DataFrame: ...
    @property
    def parameters(self) -> pd.DataFrame: ...
    @property
    def outliers(self) -> pd.DataFrame: ...
    @property
    def summary(self) -> dict[str, Any]: ...


class Verdict(NamedTuple):
    """A fit's summary holds this, and the terminal and the report show it from there."""

    grade: Grade
    headline: str
    advice: str


def judge(links: pd.DataFrame, hours: float, failure: str | None) -> Verdict:
    """`failure` is the cause of a failed fit. Each period must meet the criteria on its own."""
    if failure:
        return Verdict(
            "failed",
            f"Do not use these results: {failure}.",
            "They show only where it stopped. The warnings say what to try.",
        )
    return Verdict(*_by_criteria(with_kept_counts(links, hours), hours))


def findings(result: Fitted) -> dict[str, str]:
    """The figures behind the verdict, with the periods pooled."""
    hours = result.summary["options"]["hours"]
    links = with_kept_counts(result.links, hours)
    fitted, left_out = (criteria(links[n], links["count"], hours) for n in ("flow", "left_out"))
    found = {
        "Fit to the counts": _scores(fitted, result.summary["error_in_sample"]),
        "With each count left out": _scores(left_out, result.summary["error_left_out"]),
        "Trips": " ".join(_trips(result.od)),
    }
    if len(result.outliers):
        given = criteria(result.links["flow"], result.links["count"], hours)
        found["Set aside"] = (
            f"{counted(len(result.outliers), 'suspect count')}. With them, {share(given.geh)} are "
            f"matched with a GEH below {GEH_LIMIT} and {share(given.flow)} within tolerance."
        )
    return found


def _by_criteria(table: pd.DataFrame, hours: float) -> tuple[Grade, str, str]:
    links = {name: rows_of(table, name) for name in periods_of(table) or [None]}
    fitted, left_out = (
        {name: criteria(rows[column], rows["count"], hours) for name, rows in links.items()}
        for column in ("flow", "left_out")
    )
    usual = f"The usual criteria ask for a close match on {TARGET:.0%} of counted links."
    if not all(scores.met for scores in fitted.values()):
        return "bad", f"The model does not match the counts well enough{_when(fitted)}.", usual
    if (fewest := min(scores.links for scores in fitted.values())) < _FEWEST_LINKS:
        return (
            "caution",
            "Too few links are counted for the usual criteria to judge the model.",
            f"It meets them, but on as few as {counted(fewest, 'link')}.",
        )
    if min(rows["count"].median() for rows in links.values()) / hours < _SMALL_COUNT:
        return (
            "caution",
            "The counts are too small for the usual criteria to judge the model.",
            "It meets them, but they were made for busier roads. Go by the errors below.",
        )
    if any(left_out[name].links < _FEWEST_LINKS for name in links):
        return (
            "caution",
            "The model matches the counts, but is untested on links it has not seen.",
            "A model can be bent to fit its own counts. The validate command gives a fair test.",
        )
    if not all(scores.met for scores in left_out.values()):
        return (
            "caution",
            f"The model matches its counts, but predicts other links less well{_when(left_out)}.",
            "Rely on the counted links' flows, and treat the others with care.",
        )
    return (
        "good",
        "The model matches the counts, and predicts links it has not seen.",
        "It meets the usual criteria, even when each link's own count is left out.",
    )


def _when(periods: dict[str | None, Criteria]) -> str:
    missed = sum(not scores.met for scores in periods.values())
    return f" in {missed} of {len(periods)} periods" if len(periods) > 1 else ""


def _scores(scores: Criteria, error: float | None) -> str:
    if not scores.links:
        return "This fit gives no such figures."
    known = error is not None and np.isfinite(error)
    typical = f" A typical error is {error:,.1f}% of the mean count." if known else ""
    return (
        f"Of {counted(scores.links, 'link count')}, {share(scores.geh)} are matched with a GEH "
        f"below {GEH_LIMIT} and {share(scores.flow)} within tolerance.{typical}"
    )


def _trips(od: pd.DataFrame) -> Iterator[str]:
    prior, trips = od["prior"].sum(), od["estimate"].sum(skipna=False)
    yield f"{number(trips)}, against {number(prior)} in the prior matrix ({change(prior, trips)})."
    estimate = od["estimate"].where(od["estimate"] > 0)
    lower, upper = (weighted_quantile(od[n] / estimate, estimate, 0.5) for n in ("lower", "upper"))
    if np.isinf(upper):
        yield "The counts set no upper bound on a typical origin-destination pair."
    elif lower < upper:
        yield (
            "For a typical origin-destination pair, the 95% interval runs from "
            f"{number(lower)} to {number(upper)} times the estimate."
        )
