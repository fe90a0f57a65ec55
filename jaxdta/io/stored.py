"""What fit.nc holds. Each field is a NetCDF variable or, if it has no dimensions, an attribute.

Every later release must open these files. So a new field needs a default and a new
`FORMAT_VERSION`, and no field may change its meaning.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxdta.network.values import Network

FORMAT_VERSION = 1


def _variable(dimensions: str, meaning: str, **default: Any) -> Any:
    return field(metadata={"dimensions": dimensions.split(), "meaning": meaning}, **default)


def _scalar(meaning: str, default: float = 0.0) -> Any:
    return _variable("", meaning, default=default)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredRoads:
    """The network and the options, at the root of the file."""

    link_id: np.ndarray = _variable("link", "the link's id")
    from_node: np.ndarray | None = _variable("link", "the node that it leaves", default=None)
    to_node: np.ndarray | None = _variable("link", "the node that it enters", default=None)
    free_flow_time: np.ndarray = _variable("link", "time at no flow; infinite if closed")
    capacity: np.ndarray = _variable("link", "hourly capacity")
    alpha: np.ndarray = _variable("link", "BPR coefficient")
    beta: np.ndarray = _variable("link", "BPR power")
    path_length: np.ndarray | None = _variable("link", "length in path-size logit", default=None)
    closed_node: np.ndarray = _variable("closed", "nodes that no new route may pass through")
    hours: float = _scalar("the length of time that demand and counts cover", 1.0)
    demand_law: str = _variable("", "poisson, fixed or negative-binomial")

    def network(self) -> Network:
        costs = self.free_flow_time, self.capacity, self.alpha, self.beta
        closed = frozenset(self.closed_node.tolist())
        return Network(self.link_id, self.from_node, self.to_node, *costs, closed_nodes=closed)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredPeriod:
    """One period's fit, in a group of its own. Positions count from 0."""

    period: str | None = _variable("", "the period's label", default=None)
    converged: bool = _variable("", "whether the fit converged")

    zone_id: np.ndarray = _variable("zone", "the zone's id")
    origin: np.ndarray = _variable("pair", "position of the pair's origin among the zones")
    destination: np.ndarray = _variable("pair", "position of its destination")
    demand: np.ndarray = _variable("pair", "estimated mean demand")
    route_pair: np.ndarray = _variable("route", "position of the route's pair")
    route_size: np.ndarray = _variable("route", "its number of links")
    route_links: np.ndarray = _variable("entry", "positions of the links, route after route")

    flow: np.ndarray = _variable("link", "estimated mean flow")
    flow_sd: np.ndarray = _variable("link", "its posterior standard deviation")
    fixed_cost: np.ndarray = _variable("link", "weighted link columns, added to the time")
    cost_factor: np.ndarray = _variable("link", "perceived cost over time + fixed_cost")
    weight_name: np.ndarray = _variable("weight", "the link columns in fixed_cost")
    weight: np.ndarray = _variable("weight", "their weights")
    alpha_factor: float = _scalar("estimated factor on the links' alpha", 1.0)
    beta_factor: float = _scalar("estimated factor on the links' beta", 1.0)
    theta: float = _scalar("sensitivity of choice, per unit of cost")
    theta_sd: float = _scalar("its posterior standard deviation")
    dispersion: float = _scalar("of negative binomial demand")

    scale_sd: float = _scalar("prior spread of a log factor on all demand")
    origin_sd: float = _scalar("prior spread of a log factor on an origin's demand")
    destination_sd: float = _scalar("prior spread of a log factor on a destination's demand")
    cell_sd: float = _scalar("prior spread of a log factor on a pair's demand")
    cost_sd: float = _scalar("prior spread of the log of cost_factor")
    counted_link: np.ndarray = _variable("counted", "positions of the links whose counts were used")
    mean_count: np.ndarray = _variable("counted", "their days, pooled into one mean")
    error_factor: np.ndarray = _variable(
        "triangle", "lower Cholesky factor, by rows, of the covariance of mean_count less flow"
    )
    lasting_sd: np.ndarray = _variable("counted", "the part of that error which all days share")
    link_error_sd: float = _scalar("scale of another link's lasting error, relative to its flow")
    link_error_floor: float = _scalar("the same, relative to the mean count of all links")

    count_noise: float = _scalar("a count's daily noise, over the root of its mean")
    count_sd: float = _scalar("a count's daily noise, relative to its mean")
    demand_noise: float = _scalar("a pair's extra daily variation, over the root of its mean")
    demand_sd: float = _scalar("a pair's extra daily variation, relative to its mean")
    day_sd: float = _scalar("spread of a factor common to a day")
    covariate_sd: float = _scalar("spread of the days' factors, other than for the weekday")
    weekday_factor: np.ndarray = _variable("weekday", "factor on the counts, Monday first")
    day: np.ndarray = _variable("day", "the day's label")
    series: np.ndarray | None = _variable("day", "its series", default=None)

    count: np.ndarray | None = _variable(
        "day counted",
        "with learning: the counts fitted, from which the last day's state is filtered",
        default=None,
    )
    least_variance: np.ndarray | None = _variable("counted", "variance of rounding", default=None)
    switch_rate: float = _scalar("share of travellers who choose afresh each day", 1.0)
    learning_rate: float = _scalar("weight of the newest cost in memory")
    rate_covariance: np.ndarray | None = _variable(
        "rate other_rate", "posterior covariance of switch_rate and learning_rate", default=None
    )
    memory: int | None = _variable("", "days remembered, if not without end", default=None)
    working_days: bool = _variable("", "whether the process skips weekends", default=False)
    start_sd: float = _scalar("how far a series starts from the stationary law")
    drift_sd: float = _scalar("spread of a slow factor on all demand")
    demand_drift: float = _scalar("spread of a slow factor on a pair's demand")
    count_drift: float = _scalar("spread of a slow factor on a link's count")
    drift_persistence: float = _scalar("share of a drift that is left after a day")


@dataclass(frozen=True, eq=False)
class StoredFit:
    """All that `forecast` needs of a fit."""

    roads: StoredRoads
    periods: tuple[StoredPeriod, ...]
