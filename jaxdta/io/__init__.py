"""Files to values, and result tables to files. Nothing here imports JAX."""

from jaxdta.io.counts import read_counts, read_times
from jaxdta.io.demand import read_demand, read_demands
from jaxdta.io.groups import read_groups
from jaxdta.io.links import read_network
from jaxdta.io.results import check_destination, write_results
from jaxdta.io.routes import read_routes

__all__ = [
    "check_destination",
    "read_counts",
    "read_demand",
    "read_demands",
    "read_groups",
    "read_network",
    "read_routes",
    "read_times",
    "write_results",
]
