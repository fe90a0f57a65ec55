"""What fit.nc holds. Each field is a NetCDF variable, annotated with its meaning and dimensions.

Every later release must open these files. So a change needs a new `FORMAT_VERSION`, and either a
default or a step in `upgraded`. No field may change its meaning.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from jaxdta.network.values import Network

FORMAT_VERSION = 3
# Variables that only earlier versions have.
RETIRED = ("alpha_factor", "beta_factor")


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredRoads:
    """The network and the options, at the root of the file."""

    link_id: Annotated[np.ndarray, "the link's id", "link"]
    from_node: Annotated[np.ndarray | None, "the node that it leaves", "link"] = None
    to_node: Annotated[np.ndarray | None, "the node that it enters", "link"] = None
    free_flow_time: Annotated[np.ndarray, "time at no flow; infinite if closed", "link"]
    capacity: Annotated[np.ndarray, "hourly capacity", "link"]
    alpha: Annotated[np.ndarray, "BPR coefficient", "link"]
    beta: Annotated[np.ndarray, "BPR power", "link"]
    column_name: Annotated[np.ndarray | None, "the network's other columns", "column"] = None
    column_value: Annotated[np.ndarray | None, "their values", "column link"] = None
    cost: Annotated[str, "the cost function"] = "bpr"
    choice: Annotated[str, "the choice model"] = "logit"
    path_length: Annotated[np.ndarray | None, "length in which routes overlap", "link"] = None
    closed_node: Annotated[np.ndarray, "nodes that no new route may pass through", "closed"]
    hours: Annotated[float, "the length of time that demand and counts cover"] = 1.0
    demand_law: Annotated[str, "poisson, fixed or negative-binomial"]

    def network(self) -> Network:
        costs = self.free_flow_time, self.capacity, self.alpha, self.beta
        closed = frozenset(self.closed_node.tolist())
        columns = _by_name(self.column_name, self.column_value)
        return Network(self.link_id, self.from_node, self.to_node, *costs, columns, closed)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredPeriod:
    """One period's fit, in a group of its own. Positions count from 0."""

    period: Annotated[str | None, "the period's label"] = None
    converged: Annotated[bool, "whether the fit converged"]
    failure: Annotated[str | None, "why the fit failed, in this period or any other"] = None

    zone_id: Annotated[np.ndarray, "the zone's id", "zone"]
    origin: Annotated[np.ndarray, "position of the pair's origin among the zones", "pair"]
    destination: Annotated[np.ndarray, "position of its destination", "pair"]
    demand: Annotated[np.ndarray, "estimated mean demand", "pair"]
    route_pair: Annotated[np.ndarray, "position of the route's pair", "route"]
    route_size: Annotated[np.ndarray, "its number of links", "route"]
    route_links: Annotated[np.ndarray, "positions of the links, route after route", "entry"]

    flow: Annotated[np.ndarray, "estimated mean flow", "link"]
    flow_sd: Annotated[np.ndarray, "its posterior standard deviation", "link"]
    fixed_cost: Annotated[np.ndarray, "weighted link columns, added to the time", "link"]
    cost_factor: Annotated[np.ndarray, "perceived cost over time + fixed_cost", "link"]
    weight_name: Annotated[np.ndarray, "the link columns in fixed_cost", "weight"]
    weight: Annotated[np.ndarray, "their weights", "weight"]
    factor_name: Annotated[
        np.ndarray | None, "the cost function's estimated parameters", "parameter"
    ] = None
    factor: Annotated[
        np.ndarray | None, "on each link's excess of them over their least value", "parameter"
    ] = None
    theta: Annotated[float, "sensitivity of choice, per unit of cost"] = 0.0
    theta_sd: Annotated[float, "its posterior standard deviation"] = 0.0
    dispersion: Annotated[float, "of negative binomial demand"] = 0.0

    scale_sd: Annotated[float, "prior spread of a log factor on all demand"] = 0.0
    origin_sd: Annotated[float, "prior spread of a log factor on an origin's demand"] = 0.0
    destination_sd: Annotated[float, "prior spread of a log factor on a destination's demand"] = 0.0
    cell_sd: Annotated[float, "prior spread of a log factor on a pair's demand"] = 0.0
    pair_sd: Annotated[np.ndarray | None, "the same for each pair, in place of cell_sd", "pair"] = (
        None
    )
    pair_stated: Annotated[np.ndarray | None, "whether pair_sd is its only error", "pair"] = None
    cost_sd: Annotated[float, "prior spread of the log of cost_factor"] = 0.0
    counted_link: Annotated[np.ndarray, "positions of the links whose counts were used", "counted"]
    mean_count: Annotated[np.ndarray, "their days, pooled into one mean", "counted"]
    error_factor: Annotated[
        np.ndarray,
        "lower Cholesky factor, by rows, of the covariance of mean_count less flow",
        "triangle",
    ]
    lasting_sd: Annotated[np.ndarray, "the part of that error which all days share", "counted"]
    link_error_sd: Annotated[
        float, "scale of another link's lasting error, relative to its flow"
    ] = 0.0
    link_error_floor: Annotated[float, "the same, relative to the mean count of all links"] = 0.0

    count_noise: Annotated[float, "a count's daily noise, over the root of its mean"] = 0.0
    count_sd: Annotated[float, "a count's daily noise, relative to its mean"] = 0.0
    demand_noise: Annotated[float, "a pair's extra daily variation, over the root of its mean"] = (
        0.0
    )
    demand_sd: Annotated[float, "a pair's extra daily variation, relative to its mean"] = 0.0
    pair_noise: Annotated[np.ndarray, "factor on the variance of those and of its drift", "pair"]
    flow_noise: Annotated[float, "factor on the spread that the demand law gives flows"] = 1.0
    day_sd: Annotated[float, "spread of a factor common to a day"] = 0.0
    covariate_sd: Annotated[float, "spread of the days' factors, other than for the weekday"] = 0.0
    weekday_factor: Annotated[np.ndarray, "factor on the counts, Monday first", "weekday"]
    day: Annotated[np.ndarray, "the day's label", "day"]
    series: Annotated[np.ndarray | None, "its series", "day"] = None

    count: Annotated[
        np.ndarray | None,
        "with learning: the counts fitted, from which the last day's state is filtered",
        "day counted",
    ] = None
    least_variance: Annotated[np.ndarray | None, "variance of rounding", "counted"] = None
    switch_rate: Annotated[float, "share of travellers who choose afresh each day"] = 1.0
    learning_rate: Annotated[float, "weight of the newest cost in memory"] = 0.0
    rate_covariance: Annotated[
        np.ndarray | None,
        "posterior covariance of switch_rate and learning_rate",
        "rate other_rate",
    ] = None
    memory: Annotated[int | None, "days remembered, if not without end"] = None
    working_days: Annotated[bool, "whether the process skips weekends"] = False
    scanned: Annotated[bool, "whether the counts give the costs that travellers met"] = False
    from_free_flow: Annotated[bool, "whether a series begins from free-flow costs"] = False
    start_sd: Annotated[float, "how far a series starts from the stationary law"] = 0.0
    drift_sd: Annotated[float, "spread of a slow factor on all demand"] = 0.0
    demand_drift: Annotated[float, "spread of a slow factor on a pair's demand"] = 0.0
    count_drift: Annotated[float, "spread of a slow factor on a link's count"] = 0.0
    drift_persistence: Annotated[float, "share of a drift that is left after a day"] = 0.0

    def factors(self) -> dict[str, float]:
        return _by_name(self.factor_name, self.factor)


@dataclass(frozen=True, eq=False)
class StoredFit:
    """All that `forecast` needs of a fit."""

    roads: StoredRoads
    periods: tuple[StoredPeriod, ...]

    @property
    def failure(self) -> str | None:
        """The cause that the fit's verdict gave, if it failed."""
        return next((period.failure for period in self.periods if period.failure), None)


def upgraded(values: dict[str, Any], version: int) -> dict[str, Any]:
    """The variables of one group of a file, as the present format has them."""
    values = dict(values)
    # Version 1 knew only BPR, and only path-size logit had lengths.
    if version == 1 and "path_length" in values:
        values["choice"] = "path-size"
    if version == 1 and "alpha_factor" in values:
        values["factor_name"] = np.array(["alpha", "beta"])
        values["factor"] = np.array([values.pop("alpha_factor"), values.pop("beta_factor")])
    # Before version 3, a file said only whether each period had converged.
    if version < 3 and not values.get("converged", True):
        values["failure"] = "the fit did not converge"
    return values


def _by_name(names: np.ndarray | None, values: np.ndarray | None) -> dict[str, Any]:
    return {} if names is None or values is None else dict(zip(names.tolist(), values, strict=True))
