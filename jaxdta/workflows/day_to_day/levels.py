"""The mean count that a stored fit expects on each link, and how sure it is.

The stored priors and the counts' errors are factors of the joint uncertainty of demand and costs.
It is carried to a changed network by that network's own sensitivities.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse

from jaxdta.compiled import compiled
from jaxdta.inference.spreads import TAIL_DEGREES
from jaxdta.io.stored import StoredPeriod
from jaxdta.model.costs import LinkCost
from jaxdta.model.demand_laws import Fixed
from jaxdta.network.route_set import grouping
from jaxdta.workflows.day_to_day.scene import Scene

# The stored variance of a flow corrects the one worked out here by at most this factor.
_MOST_CORRECTION = 4.0
_TINY_VARIANCE = 1e-6


class Level(NamedTuple):
    """`bias` is the lasting error expected of each link's counts. `variance` is of flow + bias."""

    bias: Float[np.ndarray, " link"]
    variance: Float[np.ndarray, " link"]


class _Response(NamedTuple):
    """How some links' flows respond to loads on all links, log costs and theta.

    `loads` is what each effect on demand, at one prior standard deviation, puts on each link.
    """

    to_loading: Float[np.ndarray, "row link"]
    loads: sparse.csr_array
    to_cost: Float[np.ndarray, "row cost"]
    to_theta: Float[np.ndarray, " row"]

    def rows(self, links: np.ndarray) -> "_Response":
        return _Response(
            self.to_loading[links], self.loads, self.to_cost[links], self.to_theta[links]
        )

    def covariance(self, other: "_Response") -> Float[np.ndarray, "row other"]:
        of_demand = self.to_loading @ (self.loads.T @ other.loads).toarray() @ other.to_loading.T
        shared = min(self.to_cost.shape[1], other.to_cost.shape[1])
        return of_demand + self.to_cost[:, :shared] @ other.to_cost[:, :shared].T


def levels(before: Scene, after: Scene) -> tuple[Level, Level]:
    """The levels on the fit's own network and on `after`, which may be the same."""
    fit, counted, n = before.fit, before.fit.counted_link, len(before.fit.counted_link)
    factor = np.zeros((n, n))
    factor[np.tri(n, dtype=bool)] = fit.error_factor
    lasting, own = np.zeros((len(fit.flow), n)), _response(before)
    lasting[counted, np.arange(n)] = fit.lasting_sd**2
    bias = lasting @ linalg.cho_solve((factor, True), fit.mean_count - fit.flow[counted])
    data = own.rows(counted)
    of_data = data.covariance(data) + factor @ factor.T
    root = linalg.cholesky(of_data + np.diag(1e-12 * np.diag(of_data)), lower=True)
    # An infinite spread says only that theta could be far off.
    theta_sd = fit.theta_sd if np.isfinite(fit.theta_sd) else fit.theta

    def variances(response: _Response, errors: np.ndarray) -> list[np.ndarray]:
        """Of the flows, and of the flows plus the lasting errors that `errors` ties to the data."""
        prior, cross = np.diag(response.covariance(response)), data.covariance(response)
        by_theta, found = linalg.solve_triangular(root, data.to_theta, lower=True), []
        for tied in (cross, cross + errors.T):
            white = linalg.solve_triangular(root, tied, lower=True)
            unexplained = theta_sd * (response.to_theta - by_theta @ white)
            found.append(prior - np.sum(white**2, axis=0) + unexplained**2)
        return found

    of_flow, of_count = variances(own, lasting)
    # The fit may have known more than its counts' means: their covariance, or other sources.
    correction = (fit.flow_sd**2 + _TINY_VARIANCE) / (np.maximum(of_flow, 0) + _TINY_VARIANCE)
    correction = np.minimum(correction, _MOST_CORRECTION)
    correction[counted] = 1

    def level(scene: Scene, variance: np.ndarray) -> Level:
        kept, seen = scene.share_kept(), scene.carried(np.isin(np.arange(len(bias)), counted)) > 0
        own_error = kept**2 * scene.carried(lasting.sum(axis=1))
        variance = np.maximum(variance + own_error, 0) * scene.carried(correction, 1.0)
        variance += ~seen * _unseen_error(fit, scene.flow)
        return Level(kept * scene.carried(bias), scene.is_open * variance)

    old = level(before, of_count)
    if after is before:
        return old, old
    errors = (after.share_kept() * after.carried(lasting.T)).T
    return old, level(after, variances(_response(after), errors)[1])


def _response(scene: Scene) -> _Response:
    fit, routes, theta = scene.fit, scene.routes, scene.fit.theta
    of_choice = scene.covariance(Fixed())
    slope = np.asarray(compiled(LinkCost.slope)(scene.cost, scene.state.flow))
    to_loading = linalg.inv(np.eye(len(slope)) + theta * of_choice * slope)
    to_utility = -to_loading @ of_choice * np.asarray(scene.state.cost)
    route_flow = sparse.diags_array(fit.demand[routes.pair] * scene.probability)
    cells = grouping(routes.pair, routes.n_pairs) @ route_flow @ routes.incidence
    groups = [(fit.origin_sd, fit.origin), (fit.destination_sd, fit.destination)]
    groups.append((fit.scale_sd, 0 * fit.origin))
    broad = [sd * grouping(zone, len(fit.zone_id)) @ cells for sd, zone in groups]
    # A column for each of the fit's links, and then for each new one.
    new = scene.old_link < 0
    column = np.where(new, len(fit.flow) + np.cumsum(new) - 1, scene.old_link)
    to_cost = np.zeros((len(new), len(fit.flow) + new.sum()))
    to_cost[:, column] = fit.cost_sd * theta * to_utility
    loads = sparse.csr_array(sparse.vstack([fit.cell_sd * cells, *broad]))
    return _Response(to_loading, loads, to_cost, to_utility.sum(axis=1))


def _unseen_error(
    fit: StoredPeriod, flow: Float[np.ndarray, " link"]
) -> Float[np.ndarray, " link"]:
    """The variance of the Student's t lasting error of a link that has no counts yet."""
    floor = fit.link_error_floor * fit.mean_count.mean()
    return ((fit.link_error_sd * flow) ** 2 + floor**2) * TAIL_DEGREES / (TAIL_DEGREES - 2)
