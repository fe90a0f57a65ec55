"""Numbers as a reader wants them, and templates in which users' text stays text."""

import math
import re
from typing import Any

import jinja2
from markupsafe import Markup

from jaxdta.report.scores import TARGET

ABSENT = "\N{EN DASH}"
# XML has no way to write these, and UTF-8 none for the surrogates.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def number(value: float | None) -> str:
    """About three significant digits, or a whole number with its thousands marked."""
    if value is None or math.isnan(value):
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if 100 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    # Factors and R-hats just above 1 differ only in their fourth digit.
    return f"{value + 0.0:.{4 if 1 < value < 1.1 else 3}g}"


def share(value: float) -> str:
    """Whole per cent, unless that would round a near miss up to the target or to 100%."""
    if not math.isfinite(value):
        return ABSENT
    flattered = any(goal - 0.005 <= value < goal for goal in (TARGET, 1))
    return f"{math.floor(1000 * value) / 10}%" if flattered else f"{value:.0%}"


def change(before: float, after: float) -> str:
    if not (before > 0 and math.isfinite(after)):
        return ABSENT
    return f"{round(100 * (after / before - 1), 1) + 0.0:+,.1f}%"


def interval(lower: float, upper: float) -> str:
    unknown = math.isnan(lower) and math.isnan(upper)
    return ABSENT if unknown else f"{number(lower)} to {number(upper)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shorten(text: object, most: int) -> str:
    """Cut the middle, since ids tend to differ at their ends."""
    text, half = str(text), (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}…{text[-half:]}"


def render(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


def _writable(value: Any) -> Any:
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return _UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", value) if plain else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxdta.report"),
    autoescape=True,
    finalize=_writable,
    undefined=jinja2.StrictUndefined,
    # Folding constants takes longer than it saves in the few renderings of a process.
    optimized=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": number, "share": share, "counted": counted}
