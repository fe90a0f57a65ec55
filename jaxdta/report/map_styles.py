"""What each map shows: the classes of links, and their colours and widths."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxdta.report.drawing import GREY, ORANGE, RED, Key
from jaxdta.report.scores import GEH_LIMIT
from jaxdta.report.text import number

_FAINT = "#ccd1d6"
_BLUES = ("#b5d2ea", "#7fb0d8", "#478bc2", "#1f62a3", "#0b3a6b")
_WARMTH = ("#a9d3c4", "#ecc95a", "#ec8f30", "#c43b22", "#5c0f2e")
_SPREADS = (5, 10, 25, 50)
_CLOSE = 2
# The limits between classes of flow span at most this factor.
_FLOW_RANGE = 20


class Style(NamedTuple):
    """Each link's entry in the legend. Later entries lie on top; widths are relative."""

    title: str
    legend: list[Key]
    entry: Int[np.ndarray, " link"]


def _flow(links: pd.DataFrame) -> Style:
    flow = links["flow"].to_numpy(float)
    known = np.isfinite(flow)
    used = flow[known & (flow > 0)]
    low, high = np.quantile(used, [0.25, 0.92]) if len(used) else (1.0, 1.0)
    steps = np.geomspace(max(low, high / _FLOW_RANGE), high, len(_BLUES) - 1)
    limits = sorted({float(f"{step:.2g}") for step in steps})
    keys = zip(_ranges(limits, ""), _BLUES, (0.25, 0.4, 0.55, 0.75, 1), strict=False)
    legend = [Key("unknown", _FAINT, 0), *(Key(*key) for key in keys)]
    return Style("Flow", legend, np.where(known, 1 + np.digitize(flow, limits), 0))


def _residual(links: pd.DataFrame) -> Style:
    size = np.digitize(links["geh"], [_CLOSE, GEH_LIMIT])
    entry = np.where(size == 0, 1, 2 * size + (links["flow"] > links["count"]))
    near, far = f"{_CLOSE} to {GEH_LIMIT}", f"{GEH_LIMIT} or more"
    legend = [Key("not counted", _FAINT, 0.2), Key(f"GEH below {_CLOSE}", GREY, 0.45)]
    legend += [Key(f"low, {near}", _BLUES[1], 0.8), Key(f"high, {near}", ORANGE, 0.8)]
    legend += [Key(f"low, {far}", _BLUES[4], 1.2), Key(f"high, {far}", RED, 1.2)]
    return Style("Flow against count, by GEH", legend, np.where(links["geh"].isna(), 0, entry))


def _uncertainty(links: pd.DataFrame) -> Style:
    spread = 100 * (links["upper"] - links["lower"]) / 2 / links["flow"].where(links["flow"] > 0)
    keys = zip(_ranges(list(_SPREADS), "%"), _WARMTH, strict=True)
    legend = [Key("no flow or interval", _FAINT, 0.2), *(Key(*key, 0.55) for key in keys)]
    entry = np.where(spread.isna(), 0, 1 + np.digitize(spread, _SPREADS))
    return Style("Uncertainty: ± share of the flow", legend, entry)


def _count_next(links: pd.DataFrame) -> Style:
    legend = [Key("not counted", _FAINT, 0.2), Key("counted", _BLUES[1], 0.4)]
    entry = np.where(links["count_next"].notna(), 2, links["count"].notna())
    return Style("Where to count next", [*legend, Key("count next", RED, 1.3)], entry)


STYLES: dict[str, Callable[[pd.DataFrame], Style]] = {
    "flow": _flow,
    "residual": _residual,
    "uncertainty": _uncertainty,
    "count_next": _count_next,
}


def _ranges(limits: list[float], unit: str) -> list[str]:
    texts = [number(limit) for limit in limits]
    between = [f"{low} to {high}{unit}" for low, high in pairwise(texts)]
    return [f"under {texts[0]}{unit}", *between, f"{texts[-1]}{unit} or more"]
