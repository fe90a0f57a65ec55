"""Read demand."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxdta.errors import InputError, name_some
from jaxdta.io import tntp
from jaxdta.io.layout import check_size, title_key
from jaxdta.io.sources import Source, kind_of, plain_text, read_table, split_part
from jaxdta.io.table import Table, respelt
from jaxdta.network.checks import (
    as_amounts,
    as_deviations,
    combined_codes,
    refuse,
    refuse_repeated_codes,
)
from jaxdta.network.values import Demand, DemandFile

_LABELS = ("origin", "destination", "period")
# The names in GMNS and in a fit's od.csv.
_OTHER_NAMES = {
    "o_zone_id": "origin",
    "d_zone_id": "destination",
    "volume": "demand",
    "orig_taz": "origin",
    "dest_taz": "destination",
    "total": "demand",
    "estimate": "demand",
}
# Rows enough to tell a matrix's labels from its numbers.
_SAMPLE = 100


def read_demand(path: Source) -> Demand:
    """Read OMX, TNTP trips, a table of pairs or a square matrix. Every pair is kept, in order."""
    first, *others = (demands := read_demands(path)).values()
    if others:
        raise InputError(
            f"{first.file and first.file.name} has a matrix for each of the periods "
            f"{name_some(demands)}, and one is needed here. Keep one period, or in Python use "
            "read_demands."
        )
    return first


def read_demands(path: Source) -> dict[str | None, Demand]:
    """Each period's matrix, all on one list of pairs. Without periods the one key is None."""
    if kind_of(path) == "omx" and not isinstance(path, pd.DataFrame):
        from jaxdta.io.omx import read_omx

        return read_omx(*split_part(path))
    text = plain_text(path)
    if text and tntp.is_tntp(str(path), text):
        return {None: tntp.parse_demand(str(path), text)}
    table = read_table(path, _LABELS, ("demand",), _OTHER_NAMES, text)
    own = {title_key(title) for title in table.header[1:]} | ({*table.names[1:]} - {"demand"})
    if not own & {"origin", "destination", "demand"}:
        return {None: _from_matrix(table)}
    table.require("origin", "destination", "demand")
    return _from_pairs(table)


def _from_pairs(table: Table) -> dict[str | None, Demand]:
    ours = title_key(table.header[table.names.index("origin")]) == "origin"
    if not ours:
        table = table.with_whole_ids("origin", "destination")
    origin, destination = table.filled("origin"), table.filled("destination")
    period, periods = table.groups("period")
    pair = combined_codes(origin, destination)
    first = np.unique(pair, return_index=True)[1]
    labels = [None] if periods is None else periods.tolist()
    check_size(table.path, len(first), len(labels))
    trips = np.zeros((len(labels), len(first)))
    sd = np.full(trips.shape, np.nan) if "sd" in table else None
    with table.located():
        trips[period, pair] = as_amounts(table.numbers("demand"), "demand", len(pair))
        if sd is not None:
            sd[period, pair] = _deviations(table)
        refuse_repeated_codes(
            period * len(first) + pair,
            lambda at: f"the pair {origin[at]} to {destination[at]}",
            "Give each pair once, or once for each label in a column period.",
        )
    file = DemandFile(str(table.path), "table" if ours else "gmns", table.lines[first])
    with table.located(file.rows):
        return {
            label: Demand(
                origin[first], destination[first], trips[at], file, None if sd is None else sd[at]
            )
            for at, label in enumerate(labels)
        }


def _deviations(table: Table) -> Float[np.ndarray, " row"]:
    sd = table.numbers("sd")
    if title_key(table.header[table.names.index("demand")]) == "estimate":
        # A fit gives an infinite sd to a pair about which it knows nothing.
        sd = np.where(sd == np.inf, np.nan, sd)
    return as_deviations(sd, "sd", len(sd))


def _origins_first(table: Table) -> Table:
    """A matrix with its labels in the first column, the header spelt like them, and no remarks."""
    titles = list(table.header)
    if set(table.cells[:, 0]) == set(titles[1:]) - set(titles[:1]):
        return table
    folded = {title.casefold() for title in titles}
    shared = [len({*map(str.casefold, column)} & folded) for column in table.cells[:_SAMPLE].T]
    at = int(np.argmax(shared)) if max(shared) == len(table.lines[:_SAMPLE]) else 0
    order = [at, *range(at), *range(at + 1, len(titles))]
    header = respelt([titles[at] for at in order], table.cells[:, at])
    table = replace(table, header=header, names=header, cells=table.cells[:, order])
    return table.without_remarks({header[0], *table.cells[:, 0]}) if any(shared) else table


def _from_matrix(table: Table) -> Demand:
    table = _origins_first(table)
    origins, destinations = table.cells[:, 0], np.array(table.header[1:], dtype=object)
    if unmatched := sorted(set(origins) ^ set(destinations)):
        raise table.header_error(
            "the header must have origin, destination and demand, or else the same zones as the "
            "first column, as in a square matrix. Found only on one side: "
            f"{name_some(repr(zone[:40]) for zone in unmatched)}."
        )
    with table.located():
        totals = np.array([zone.lower() in ("total", "sum", "grand total") for zone in origins])
        refuse(totals, "'{}' is not a zone. Remove the row and column of totals.", origins)
    trips = table.parse(table.cells[:, 1:], "demand").ravel()
    if (empty := np.isnan(trips)).any():
        table.warn(f"the matrix has empty cells ({empty.sum():,}), which are read as 0 trips.")
    file = DemandFile(str(table.path), "table", np.repeat(table.lines, len(destinations)))
    with table.located(file.rows):
        return Demand(
            np.repeat(origins, len(destinations)),
            np.tile(destinations, len(origins)),
            np.where(empty, 0.0, trips),
            file,
        )
