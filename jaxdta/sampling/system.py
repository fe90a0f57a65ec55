"""One day's route flows as whole numbers under linear constraints, on the host.

Every model here gives the variables y the weight Π rate^y × Γ(y + shape)^±1. The first variables
are the route flows. With count error each link's missed and spurious vehicles follow. The rest are
sums of those: each link's true and seen vehicles, and a negative binomial pair's trips.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import optimize, sparse

from jaxdta.errors import InputError
from jaxdta.model.count_error import CountError
from jaxdta.model.demand_laws import DemandLaw, Fixed, NegativeBinomial, Poisson
from jaxdta.network.feasibility import Matrix, Target, dense_counts_matrix
from jaxdta.network.route_set import RouteSet, grouping

# The three forms of weight: 1 / y!, y!, and Γ(y + 1 / dispersion).
OVER_FACTORIAL, FACTORIAL, GAMMA = range(3)
_TILT_ROUNDS = 6
_SMALL, _LEAST_SIZE = 1e-9, 0.05


@dataclass(frozen=True, eq=False)
class Constraints:
    """`matrix @ y = target` for the counted `links`, and then for pairs whose demand is fixed.

    Variable y is at `most` this, and all variables are `sums @ y + offset`.
    """

    links: Int[np.ndarray, " counted"]
    matrix: Matrix
    target: Target
    most: Float[np.ndarray, " unknown"]
    mean: Float[np.ndarray, " unknown"]
    sums: sparse.csr_array
    offset: Int[np.ndarray, " variable"]


@dataclass(frozen=True, eq=False)
class FlowModel:
    """What all days share. `shape` is 1 / dispersion, and `fixed` each pair's trips, if so."""

    matrix: Matrix
    of_pair: sparse.csr_array
    route_flow: Float[np.ndarray, " route"]
    shape: float | None
    fixed: Int[np.ndarray, " pair"] | None
    error: Float[np.ndarray, "2 link"] | None

    def other_weights(self) -> tuple[Int[np.ndarray, " variable"], Float[np.ndarray, " error"]]:
        """Each variable's form of weight, and the rates of the variables of count error."""
        forms, rates = [np.full(len(self.route_flow), OVER_FACTORIAL)], np.zeros(0)
        if self.error is not None:
            missed, spurious = self.error
            rates = np.r_[missed, spurious, np.ones(len(missed)), 1 - missed]
            of_error = [OVER_FACTORIAL, OVER_FACTORIAL, FACTORIAL, OVER_FACTORIAL]
            forms.append(np.repeat(of_error, len(missed)))
        if self.shape is not None:
            forms.append(np.full(len(self.of_pair.indptr) - 1, GAMMA))
        return np.concatenate(forms), rates

    def constraints(self, counts: Int[np.ndarray, " link"]) -> Constraints:
        counted, n_routes = counts >= 0, len(self.route_flow)
        links, counts = np.flatnonzero(counted), np.maximum(counts, 0)
        matrix, mean, most = self.matrix, self.route_flow, np.full(n_routes, np.inf)
        sums = []
        if self.error is not None:
            (missed, spurious), unit = self.error, np.eye(len(counts), dtype=np.int64)
            sums = [np.c_[matrix, 0 * unit, 0 * unit], np.c_[0 * matrix, 0 * unit, -unit]]
            sums = [sparse.csr_array(part * counted[:, None]) for part in sums]
            lost = missed * np.maximum(matrix @ mean, counts)
            mean = np.r_[mean, lost * counted, spurious * counted]
            matrix, most = np.c_[matrix, -unit, unit], np.r_[most, counts + np.inf, counts]
        of_pair = self.of_pair @ sparse.eye_array(n_routes, len(mean))
        matrix, target = matrix[links], counts[links]
        if self.fixed is not None:
            matrix = np.r_[matrix, dense_counts_matrix(sparse.csr_array(of_pair.T))]
            target = np.r_[target, self.fixed]
        offset = np.r_[np.zeros(len(mean), int), *([0 * counts, counts] if sums else [])]
        if self.shape is not None:
            sums, offset = [*sums, of_pair], np.r_[offset, np.zeros(of_pair.shape[0], int)]
        sums = sparse.csr_array(sparse.vstack([sparse.eye_array(len(mean)), *sums]), dtype=np.int64)
        return Constraints(links, matrix, target, np.where(mean > 0, most, 0), mean, sums, offset)

    def typical(self, day: Constraints, live: Bool[np.ndarray, " unknown"]) -> np.ndarray:
        """Rough mean values given the counts: the means after the saddlepoint's tilt."""
        mean, typical, n_routes = day.mean.copy(), np.zeros(len(live)), len(self.route_flow)
        for _ in range(1 if self.shape is None else _TILT_ROUNDS):
            typical[live] = _tilted(day.matrix[:, live], day.target, mean[live])
            if self.shape is not None:
                trips, prior = self.of_pair @ typical[:n_routes], self.of_pair @ self.route_flow
                factor = (self.shape + trips) / (self.shape + prior)
                mean[:n_routes] = self.route_flow * (factor @ self.of_pair)
        return typical

    def curvature(self, typical: Float[np.ndarray, " variable"]) -> Float[np.ndarray, " variable"]:
        """Minus the second derivative of each variable's log weight."""
        forms, _ = self.other_weights()
        size = np.maximum(typical, 0) + np.where(forms == GAMMA, self.shape or 0, 0) + _LEAST_SIZE
        return np.where(forms == OVER_FACTORIAL, 1, -1) / size


def flow_model(
    routes: RouteSet,
    links: Int[np.ndarray, " link"],
    route_flow: Float[np.ndarray, " route"],
    law: DemandLaw,
    error: CountError | None,
) -> FlowModel:
    route_flow = np.asarray(route_flow, float)
    if (
        route_flow.shape != (len(routes),)
        or not (np.isfinite(route_flow) & (route_flow >= 0)).all()
    ):
        raise InputError(f"Give {len(routes):,} mean route flows, each finite and 0 or more.")
    of_pair, shape, fixed, rates = grouping(routes.pair, routes.n_pairs), None, None, None
    if isinstance(law, Fixed):
        fixed = np.rint(trips := of_pair @ route_flow).astype(np.int64)
        if not np.allclose(trips, fixed, rtol=1e-9, atol=1e-6):
            raise InputError(
                "Fixed demand must be a whole number of trips for each pair. Round the demand, or "
                "use another --demand-law."
            )
    elif isinstance(law, NegativeBinomial) and np.ndim(law.dispersion) == 0 and law.dispersion > 0:
        shape = 1 / float(law.dispersion)
    elif not isinstance(law, Poisson):
        raise InputError("Give Poisson, fixed or negative binomial demand with one dispersion.")
    if error is not None:
        rates = np.array([np.broadcast_to(r, len(links)) for r in (error.missed, error.spurious)])
        if not ((rates >= 0).all() and (rates[0] < 1).all() and np.isfinite(rates).all()):
            raise InputError("Count error needs 0 ≤ missed < 1, and finite spurious ≥ 0.")
    matrix = dense_counts_matrix(routes.incidence[:, links])
    return FlowModel(matrix, of_pair, route_flow, shape, fixed, rates)


def _tilted(matrix: Matrix, target: Target, mean: np.ndarray) -> Float[np.ndarray, " column"]:
    """mean × exp(matrixᵀ s), for the s at which these flows produce `target`."""
    if not matrix.any():
        return mean
    rows, log_mean = sparse.csr_array(matrix, dtype=float), np.log(np.maximum(mean, _SMALL))

    def flows(tilt: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(log_mean + tilt @ rows, 100))

    found = optimize.minimize(
        lambda tilt: flows(tilt).sum() - tilt @ target,
        np.zeros(len(target)),
        jac=lambda tilt: rows @ flows(tilt) - target,
        hess=lambda tilt: (rows * flows(tilt)) @ matrix.T + _SMALL * np.eye(len(target)),
        method="trust-exact",
        options={"gtol": 1e-2, "maxiter": 100},
    )
    return flows(found.x)
