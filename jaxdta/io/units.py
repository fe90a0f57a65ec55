"""Turn a GMNS network's lengths and speeds into minutes, by the units in its config.csv."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxdta.errors import InputError
from jaxdta.io.faults import warn
from jaxdta.io.sources import read_table

_MILE, _FOOT = 1609.344, 0.3048
_METRES = {
    r"mi(les?)?": _MILE,
    r"km|kilomet(er|re)s?": 1000,
    r"m|met(er|re)s?": 1,
    r"ft|foot|feet": _FOOT,
    r"yd|yards?": 3 * _FOOT,
}
_METRES_AN_HOUR = {
    r"mph|mi(les?)?(/|per)h(ou)?r?": _MILE,
    r"kph|kmp?h|(km|kilomet(er|re)s?)(/|per)h(ou)?r?": 1000,
    r"mps|(m|met(er|re)s?)(/|per)s(ec|econd)?": 3600,
    r"fps|(ft|foot|feet)(/|per)s(ec|econd)?": 3600 * _FOOT,
}
# Bounds on the median link's minutes. A wrong unit is out by a factor of a thousand or more.
_FEWEST_MINUTES, _MANY_MINUTES, _MOST_MINUTES = 0.003, 20, 90


@dataclass(frozen=True)
class Units:
    """`minutes` is the time of one unit of length at one unit of speed."""

    minutes: float = 60
    description: str = "No config.csv gives units, so speed is taken as length per hour"
    crs: str | None = None


def read_units(path: Path | None) -> Units:
    if path is None:
        return Units()
    table = read_table(path, ("dataset_name", "short_length", "long_length", "speed", "crs"), ())
    table = table.without("NaN")
    length, speed, crs = (table.optional(name)[0] for name in ("long_length", "speed", "crs"))

    def size(name: str, unit: str, sizes: dict[str, float], examples: str) -> float:
        spelt = re.sub(r"[\s_.-]", "", unit.lower())
        for pattern, metres in sizes.items():
            if re.fullmatch(pattern, spelt):
                return metres
        raise InputError(f"{path}: {name} is '{unit[:40]}', an unknown unit. Use {examples}.")

    if not length:
        return Units(
            60, f"{path.name} has no long_length, so speed is length per hour", crs or None
        )
    metres = size("long_length", length, _METRES, "mile, km, meter or foot")
    an_hour = size("speed", speed, _METRES_AN_HOUR, "mph, km/h or m/s") if speed else metres
    description = f"{path.name} gives lengths in {length} and speeds in {speed or length + '/h'}"
    return Units(60 * metres / an_hour, description, crs or None)


def check_times(path: str | Path, minutes: Float[np.ndarray, " link"], units: Units) -> None:
    """Refuse times that only a wrong unit of length can explain."""
    minutes = minutes[np.isfinite(minutes) & (minutes > 0)]
    if len(minutes) == 0 or _FEWEST_MINUTES <= (median := np.median(minutes)) <= _MANY_MINUTES:
        return
    likely = "miles or kilometres" if median < _FEWEST_MINUTES else "feet or metres"
    problem = (
        f"a typical link would take {median:,.4g} minutes. {units.description}, but the lengths "
        f"look like {likely}. Set the units long_length and speed in config.csv, or give each "
        "link's minutes in a column free_flow_time."
    )
    if not _FEWEST_MINUTES <= median <= _MOST_MINUTES:
        raise InputError(f"{path}: {problem}")
    warn(path, problem)
