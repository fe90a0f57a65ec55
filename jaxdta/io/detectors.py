"""Read the table that says which link each detector counts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from jaxdta.io.counted_links import GMNS_NAMES, WHERE, naming_columns
from jaxdta.io.sources import Source, read_table
from jaxdta.network.checks import refuse, refuse_repeats

DETECTOR_NAMES = {
    f"{word}{ending}": "detector"
    for word in ("detector", "station", "site", "sensor", "counter")
    for ending in ("_id", "")
}
_NUMBERS = ("scale", "minutes")


@dataclass(frozen=True, eq=False)
class Detectors:
    """A link's count is the sum, over its rows here, of `scale` times the detector's count.

    `links` has the columns that name the link. `qualifiers` has the other columns: one that an
    export has too, such as a lane or a class, is part of the detector's name there. `minutes` is
    the length of a reading, or NaN.
    """

    names: Shaped[np.ndarray, " row"]
    links: pd.DataFrame
    qualifiers: dict[str, Shaped[np.ndarray, " row"]]
    scale: Float[np.ndarray, " row"]
    minutes: Float[np.ndarray, " row"]

    @classmethod
    def named_as_links(cls, names: Shaped[np.ndarray, " row"]) -> "Detectors":
        ones = np.ones(len(names))
        return cls(names, pd.DataFrame({"link_id": names}), {}, ones, ones * np.nan)


def read_detectors(source: Source) -> Detectors:
    table = read_table(source, ("detector", *WHERE), _NUMBERS, {**DETECTOR_NAMES, **GMNS_NAMES})
    where = naming_columns(table)
    table.require("detector", *where)
    table.warn_misspelt(_NUMBERS, {"factor": "scale", "multiplier": "scale", "weight": "scale"})
    others = {n: table[n] for n in table.names if n and n not in ("detector", *WHERE, *_NUMBERS)}
    names, links = table.filled("detector"), {name: table.filled(name) for name in where}
    scale, minutes = table.numbers("scale", 1), table.numbers("minutes")
    with table.located():
        for name, values in (("scale", scale), ("minutes", minutes)):
            bad = (values <= 0) | np.isinf(values)
            refuse(bad, f"{name} is {{}}. Give a number above 0, or leave it empty.", values)
        keys = names, *links.values(), *others.values()
        refuse_repeats("detector {}", "Give it one row for each link.", *keys)
    return Detectors(names, pd.DataFrame(links), others, scale, minutes)
