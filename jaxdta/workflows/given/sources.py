"""The files of evidence that a fit takes besides its counts, by their keywords."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from jaxdta.io import evidence, read_times


class Reader(NamedTuple):
    """`read` takes the file, and then the input whose ids it uses: its `basis`."""

    read: Callable[[Any, Any], Any]
    basis: Literal["network", "demand", "routes"]


# Each of these gives a `Tally` a period, and the fit needs to know no more about it.
TALLIES = {
    "turns": Reader(evidence.read_turns, "network"),
    "screenlines": Reader(evidence.read_screenlines, "network"),
    "zone_totals": Reader(evidence.read_zone_totals, "demand"),
}
SOURCES = {
    "times": Reader(read_times, "network"),
    "route_sample": Reader(evidence.read_route_sample, "routes"),
    "survey": Reader(evidence.read_survey, "demand"),
} | TALLIES
