"""Marks, and the SVG picture made of them. A point is x + iy in pixels, with y downwards."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex

from jaxdta.report.text import render

# These stay apart under the common kinds of colour blindness.
BLUE, ORANGE, RED, GREEN = "#1f6fb2", "#e08a00", "#b3261e", "#1b8a6b"
INK, GREY, PALE, TINT = "#22282e", "#8a939c", "#dde1e5", "#dcebf7"
# How many marks of a plot name themselves under the pointer, unless told otherwise.
HOVER = 3000
_LEGEND_COLUMN, _LEGEND_ROW = 200, 22

Points = Complex[np.ndarray, " point"]


class Shape(NamedTuple):
    """Many like marks share one path, which keeps the picture of a large network small."""

    path: str
    colour: str
    width: float = 1
    opacity: float = 1
    filled: bool = False


class Label(NamedTuple):
    at: complex
    text: str
    anchor: str = "middle"
    turned: bool = False
    colour: str = INK
    halo: bool = False


class Hover(NamedTuple):
    path: str
    text: str


class Key(NamedTuple):
    """An entry of the legend."""

    text: str
    colour: str
    width: float = 8


Mark = Shape | Label | Hover


@dataclass(frozen=True)
class Plot:
    """A picture that shows itself in a notebook. `svg` is its whole source."""

    title: str
    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an SVG file."""
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg

    def __html__(self) -> str:
        return self.svg


def draw(title: str, size: complex, marks: Iterable[Mark], legend: Sequence[Key] = ()) -> Plot:
    """Shapes in order, then labels, with the legend added below."""
    marks, columns = list(marks), int(size.real // _LEGEND_COLUMN)
    for place, key in enumerate(legend):
        row, column = divmod(place, columns)
        at = complex(20 + column * _LEGEND_COLUMN, size.imag + (row + 0.4) * _LEGEND_ROW)
        marks.append(Shape(segments(np.array([at]), np.array([at + 10])), key.colour, key.width))
        marks.append(Label(at + 20, key.text, "start"))
    size += 1j * _LEGEND_ROW * -(-len(legend) // columns)
    layers = {
        "shapes": [mark for mark in marks if isinstance(mark, Shape) and mark.path],
        "labels": [mark for mark in marks if isinstance(mark, Label) and np.isfinite(mark.at)],
        "hovers": [mark for mark in marks if isinstance(mark, Hover)],
    }
    return Plot(title, str(render("plot.svg", title=title, size=size, **layers)))


def dots(points: Points) -> str:
    """A path whose round ends are dots. Those that would coincide are drawn once."""
    points = np.unique(points[np.isfinite(points)].round(1))
    return "".join(f"M{at.real:g} {at.imag:g}h.01" for at in points.tolist())


def segments(starts: Points, ends: Points) -> str:
    known = np.isfinite(starts) & np.isfinite(ends)
    steps = zip(*(part[known].round(1).tolist() for part in (starts, ends - starts)), strict=True)
    return "".join(f"M{at.real:g} {at.imag:g}l{by.real:g} {by.imag:g}" for at, by in steps)


def line(points: Points) -> str:
    points = points[np.isfinite(points)].round(1).tolist()
    return "M" + " ".join(f"{at.real:g} {at.imag:g}" for at in points) if points else ""


def hovers(starts: Points, ends: Points, texts: Iterable[str]) -> list[Hover]:
    """Name each segment or dot. The first lies on top."""
    marks = zip(starts.round(1).tolist(), (ends - starts).round(1).tolist(), texts, strict=True)
    return [
        Hover(f"M{at.real:g} {at.imag:g}l{by.real:g} {by.imag:g}", text)
        for at, by, text in marks
        if np.isfinite(by)
    ][::-1]
