"""Tables of scored cases. Ratios and interval scores are averaged geometrically."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scripts.proving_ground.families import FAMILIES
from scripts.proving_ground.scores import RIVALS

_ERRORS = ["matrix_fit", "flows_fit", "pairs_score", "flows_score"]
_COVERAGES = ["pairs_covered", "flows_covered"]
RANKINGS = ("ratio", "flows_ratio", *_COVERAGES)


def with_ratios(rows: pd.DataFrame) -> pd.DataFrame:
    """`ratio` is the matrix error over the better of the prior's and Spiess's.

    `flows_ratio` is the error on uncounted links over Spiess's.
    """
    # If every fit raised, there are no scores.
    lacking = [name for name in (*_ERRORS, *_COVERAGES, "rounds", "total") if name not in rows]
    rows = rows.assign(**dict.fromkeys(lacking, np.nan))
    return rows.assign(
        ratio=rows["matrix_fit"] / rows[["matrix_prior", "matrix_spiess"]].min(axis=1),
        flows_ratio=rows["flows_fit"] / rows["flows_spiess"],
    )


def worst(rows: pd.DataFrame, number: int = 20, by: str = "ratio") -> pd.DataFrame:
    """Fits that failed come first, and then those that are worst `by` a ratio or a coverage."""
    rows = with_ratios(rows).sort_values(["failed", by], ascending=[False, by in _COVERAGES])
    scores = ["ratio", "matrix_fit", "flows_ratio", *_COVERAGES, "total", "converged", "failed"]
    return rows.set_index("seed")[[*FAMILIES, *scores]].head(number)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for all cases and for each label. A rival's column is the matrix error over its."""
    table = {
        key: {
            "cases": len(own),
            "ratio": _geometric(own["ratio"]),
            "worst": own["ratio"].max(),
            **{name: _geometric(own["matrix_fit"] / own[f"matrix_{name}"]) for name in RIVALS},
            "flows_ratio": _geometric(own["flows_ratio"]),
            **{name: own[name].mean() for name in _COVERAGES},
            **{f"{name}_least": own[name].min() for name in _COVERAGES},
            **{name: _geometric(own[name]) for name in ("pairs_score", "flows_score", "total")},
            "rounds": own["rounds"].mean(),
            "converged": own["converged"].mean(),
            "failed": own["failed"].sum(),
        }
        for key, own in _by_label(with_ratios(rows))
    }
    return pd.DataFrame.from_dict(table, orient="index")


def compare(rows: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """On the cases in both: errors and scores over those of `other`, and the rest beside them."""
    both = with_ratios(rows).merge(
        with_ratios(other), on=["seed", "digest", *FAMILIES], suffixes=("", "_was")
    )
    beside = [f"{name}{end}" for name in _COVERAGES for end in ("", "_was")]
    table = {
        key: {
            "cases": len(own),
            **{name: _geometric(own[name] / own[f"{name}_was"]) for name in _ERRORS},
            "matrix_sem": np.log(own["matrix_fit"] / own["matrix_fit_was"]).sem(),
            **{name: own[name].mean() for name in beside},
            **{name: own[name].sum() for name in ("failed", "failed_was")},
        }
        for key, own in _by_label(both)
    }
    return pd.DataFrame.from_dict(table, orient="index")


def _by_label(rows: pd.DataFrame) -> Iterator[tuple[tuple[str, str], pd.DataFrame]]:
    yield ("all", "all"), rows
    for family in FAMILIES:
        for label, own in rows.groupby(family):
            yield (family, label), own


def _geometric(values: pd.Series) -> float:
    """Of the finite values: one infinite interval would hide all the rest, and lowers coverage."""
    return float(np.exp(np.log(values[np.isfinite(values) & (values > 0)]).mean()))
