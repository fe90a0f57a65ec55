"""Axes, and the placing of values between them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxdta.report.drawing import (
    GREY,
    PALE,
    Key,
    Label,
    Mark,
    Plot,
    Points,
    Shape,
    dots,
    draw,
    line,
    segments,
)
from jaxdta.report.text import shorten

_WIDTH, _TOP, _RIGHT, _BELOW = 440, 38, 26, 50
_MOST_STEPS = 6
_CROWD = 1000
_ROW, _NAME_LETTERS, _LETTER = 28, 22, 7.2


@dataclass(frozen=True)
class Axis:
    name: str
    low: float
    high: float
    ticks: Mapping[float, str]

    def fraction(self, values: ArrayLike) -> np.ndarray:
        """How far along the axis each value lies. One beyond an end is put at that end."""
        return np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1)


def axis(name: str, *values: ArrayLike, whole: bool = False) -> Axis:
    """An axis with round ticks that covers the finite values. Pass 0 among them to include it."""
    known = np.concatenate([np.asarray(part, float).ravel() for part in values])
    known = known[np.isfinite(known)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-9):
        high = low + max(abs(low) / 10, 1)
    step = round_step((high - low) / _MOST_STEPS)
    step = max(step, 1) if whole else step
    steps = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    ticks = {place * step: _tick(place * step) for place in steps}
    return Axis(name, min(ticks), max(ticks), ticks)


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _tick(value: float) -> str:
    return f"{value / 1e6:.6g}M" if abs(value) >= 1e6 else f"{value:,.6g}"


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    height: float = 290
    left: float = 76

    def place(self, x: ArrayLike, y: ArrayLike) -> Points:
        across = self.left + self.x.fraction(x) * (_WIDTH - _RIGHT - self.left)
        return np.atleast_1d(across + 1j * (_TOP + (1 - self.y.fraction(y)) * self.height))

    def draw(self, title: str, marks: Iterable[Mark], legend: Sequence[Key] = ()) -> Plot:
        size = complex(_WIDTH, _TOP + self.height + (_BELOW if self.x.name else _BELOW / 4))
        return draw(title, size, [*self._frame(), *marks], legend)

    def _frame(self) -> Iterator[Mark]:
        x, y = self.x, self.y
        along, up = self.place(list(x.ticks), y.low), self.place(x.low, list(y.ticks))
        if x.ticks:
            yield Shape(segments(up, self.place(x.high, list(y.ticks))), PALE)
        yield Shape(segments(along, along + 4j), GREY)
        yield from (Label(at + 15j, t) for at, t in zip(along, x.ticks.values(), strict=True))
        yield from (Label(at - 8, t, "end") for at, t in zip(up, y.ticks.values(), strict=True))
        middle = self.place((x.low + x.high) / 2, (y.low + y.high) / 2)[0]
        yield Label(complex(middle.real, _TOP + self.height + 36), x.name)
        yield Label(complex(10, middle.imag), y.name, turned=True)


def chart_of_rows(x: Axis, names: Sequence[object]) -> Chart:
    """A chart with a row for each name, from the top: row `i` lies at y = -i."""
    ticks = {-float(row): shorten(name, _NAME_LETTERS) for row, name in enumerate(names)}
    rows, letters = max(len(names), 1), max(map(len, ticks.values()), default=0)
    return Chart(x, Axis("", 0.5 - rows, 0.5, ticks), _ROW * rows, max(16 + _LETTER * letters, 50))


def square(across: str, up: str, values: ArrayLike) -> Chart:
    """A chart whose two axes have one scale, from 0."""
    reach = np.maximum(np.asarray(values, float), 0)
    return Chart(axis(across, 0, reach), axis(up, 0, reach))


def diagonal(chart: Chart) -> Shape:
    return Shape(line(chart.place([0, chart.x.high], [0, chart.x.high])), GREY)


def cloud(points: Points, colour: str, among: int) -> Shape:
    """Dots, which are smaller the more of them a chart has."""
    width = round(float(np.clip(100 / (1 + among) ** 0.5, 3, 7)), 1)
    # On whole pixels most of a crowd coincides, which bounds the size of the picture.
    return Shape(dots(points.round() if among > _CROWD else points), colour, width, 0.8)
