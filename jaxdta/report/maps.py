"""Draw the network with its links in the colours of a style."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxdta.errors import InputError, name_some
from jaxdta.network.values import Network
from jaxdta.report.drawing import (
    HOVER,
    INK,
    Label,
    Mark,
    Plot,
    Points,
    Shape,
    dots,
    draw,
    hovers,
    segments,
)
from jaxdta.report.layout import Layout, lay_out
from jaxdta.report.map_styles import STYLES
from jaxdta.report.periods import one_period
from jaxdta.report.scores import with_kept_counts
from jaxdta.report.text import interval, number, shorten

Show = Literal["flow", "residual", "uncertainty", "count_next"]

_WIDTH, _TALLEST, _MARGIN, _TOP = 640, 720, 36, 22
_NAMED_NODES, _NAME_LETTERS, _HALF_LETTER = 60, 11, 4.5
_DISC = 24
_COMPASS = np.exp(1j * np.pi * (np.arange(8) - 1) / 4)


def plot_map(
    links: pd.DataFrame,
    network: Network | Layout,
    show: Show = "flow",
    *,
    hours: float = 1.0,
    period: str | None = None,
    hover: int = HOVER,
) -> Plot:
    """Map the links of a fit, or the flows of an assignment.

    Each link lies to the right of its direction of travel. Without coordinates the layout is
    schematic.
    """
    if show not in STYLES:
        raise InputError(f"A map cannot show {show!r}. Choose from {name_some(STYLES)}.")
    layout = network if isinstance(network, Layout) else lay_out(network)
    links = _in_order(with_kept_counts(one_period(links, period), hours), layout)
    title, legend, entry = STYLES[show](links)
    places, size = _on_page(layout.places)
    tail, head = places[layout.tail], places[layout.head]
    widest = round(float(np.clip(np.nanmedian(abs(head - tail)) / 10, 2.4, 7)), 1)
    legend = [key._replace(width=round(max(key.width * widest, 0.6), 1)) for key in legend]
    aside = _aside(layout, head - tail, np.array([key.width for key in legend])[entry])
    tail, head = tail + aside, head + aside

    marks: list[Mark] = [
        Shape(segments(tail[entry == place], head[entry == place]), key.colour, key.width)
        for place, key in enumerate(legend)
    ]
    middles = (tail + head) / 2
    marks += _ranks(links, middles, size) if show == "count_next" else _names(layout, places)
    named = np.lexsort((-links["flow"], -entry))[:hover]
    marks += hovers(tail[named], head[named], _descriptions(links.iloc[named]))
    used = [key._replace(width=max(key.width, 5)) for n, key in enumerate(legend) if n in entry]
    return draw(title + (" (schematic)" if layout.schematic else ""), size, marks, used)


def _in_order(links: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A row for each link of the network, and every column that a map reads."""
    ids = links["link_id"].astype(str)
    if len(strange := ids[~ids.isin(layout.link_ids) | ids.duplicated()]):
        raise InputError(
            f"These links are repeated, or not in the network: {name_some(strange)}. Give the "
            "network of this result."
        )
    columns = ["flow", "lower", "upper", "count", "geh", "count_next"]
    return links.set_index(ids).reindex(index=layout.link_ids, columns=columns).astype(float)


def _on_page(places: Points) -> tuple[Points, complex]:
    """The places in pixels, and the size of the picture."""
    x, y = np.where(np.isnan(places), np.nan, [np.real(places), -np.imag(places)])
    x, y = x - np.nanmin(x), y - np.nanmin(y)
    width, height = np.nanmax(x), np.nanmax(y)
    scale = 1 / (max(width / (_WIDTH - 2 * _MARGIN), height / _TALLEST) or 1)
    corner = complex((_WIDTH - scale * width) / 2, _TOP + _MARGIN)
    return corner + scale * (x + 1j * y), complex(_WIDTH, _TOP + 2 * _MARGIN + scale * height)


def _aside(layout: Layout, along: Points, width: Float[np.ndarray, " link"]) -> Points:
    """Shift each link to its right, clear of the opposite direction and of parallel links."""
    gap = width.max() / 4
    edge = pd.Series(width + gap).groupby([layout.tail, layout.head]).cumsum().to_numpy()
    return 1j * np.exp(1j * np.angle(along)) * (edge - (width + gap) / 2)


def _names(layout: Layout, places: Points) -> Iterator[Mark]:
    """On a small network, name each node on the side that is furthest from its links."""
    if len(places) > _NAMED_NODES:
        return
    yield Shape(dots(places), INK, 4)
    for node, (name, at) in enumerate(zip(layout.nodes, places, strict=True)):
        others = np.r_[layout.head[layout.tail == node], layout.tail[layout.head == node]]
        ways = np.exp(1j * np.angle(np.nan_to_num(places[others] - at)))
        side = complex(_COMPASS[abs(_COMPASS[:, None] - ways).min(axis=1).round(1).argmax()])
        name = shorten(name, _NAME_LETTERS)
        half = _HALF_LETTER * len(name)
        across = np.clip(at.real + side.real * (12 + half), half, _WIDTH - half)
        yield Label(complex(across, at.imag + 18 * side.imag), name, halo=True)


def _ranks(links: pd.DataFrame, middles: Points, size: complex) -> Iterator[Mark]:
    """Number the links to count next, on discs that keep clear of one another."""
    gains = links["count_next"].reset_index(drop=True).dropna().sort_values(ascending=False)
    taken = middles[gains.index]
    for rank, middle in enumerate(middles[gains.index], 1):
        if np.isfinite(middle):
            near = middle + np.outer(_DISC * np.array([1.1, 2, 3]), _COMPASS).ravel()
            near = near[
                (np.imag(near) > _TOP + _DISC / 2) & (np.imag(near) < size.imag - _DISC / 2)
            ]
            near = near[abs(np.real(near) - _WIDTH / 2) < (_WIDTH - _DISC) / 2]
            room = np.nanmin(abs(near[:, None] - taken), axis=1)
            at = near[[np.minimum(room, _DISC).argmax()]]
            taken = np.append(taken, at)
            yield Shape(segments(np.array([middle]), at), INK)
            yield Shape(dots(at), INK, _DISC)
            yield Label(at[0], str(rank), colour="#fff")


def _descriptions(links: pd.DataFrame) -> Iterator[str]:
    for link, flow, lower, upper, count, *_ in links.itertuples():
        spread = "" if np.isnan(lower) else f" ({interval(lower, upper)})"
        counted = "" if np.isnan(count) else f", count {number(count)}"
        yield f"Link {link}: flow {number(flow)}{spread}{counted}"
