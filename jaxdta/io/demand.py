"""Read demand."""

from pathlib import Path

import numpy as np

from jaxdta.errors import name_some
from jaxdta.io import tntp
from jaxdta.io.delimited import parse_table
from jaxdta.io.table import Table
from jaxdta.io.text import read_text
from jaxdta.network.checks import refuse
from jaxdta.network.values import Demand


def read_demand(path: str | Path) -> Demand:
    """Read TNTP trips, a table of pairs or a square matrix. Every pair is kept, in file order."""
    text = read_text(path)
    if tntp.is_tntp(path, text):
        return tntp.parse_demand(path, text)
    table = parse_table(path, text, ("origin", "destination"), ("demand",))
    if not {"origin", "destination", "demand"} & set(table.names[1:]):
        return _from_matrix(table)
    table.require("origin", "destination", "demand")
    with table.located():
        return Demand(table["origin"], table["destination"], table.numbers("demand"))


def _from_matrix(table: Table) -> Demand:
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
    with table.located(np.repeat(table.lines, len(destinations))):
        return Demand(
            np.repeat(origins, len(destinations)),
            np.tile(destinations, len(origins)),
            np.where(empty, 0.0, trips),
        )
