"""The prior covariance of a scene's mean flows, without a dense matrix over all links.

Flows follow a change x in loading by (I + theta Ψ D)⁻¹ x. As in a fit, D is kept to the stiff
links, where congestion pushes back hardest, and the others' costs are taken as constant.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

from jaxdta.compiled import compiled
from jaxdta.inference.congestion import MOST_ACTIVE, USUAL_ACTIVE
from jaxdta.model.costs import LinkCost
from jaxdta.network.route_set import grouping, n_columns
from jaxdta.workflows.day_to_day.scene import Scene

# Beyond the usual number, a link is stiff if its diagonal of theta Ψ D is above the slight.
_SLIGHT = 0.01
# The links whose covariances with the stiff ones are held at once.
_AT_ONCE = 2000
# About how many times more products a second dense algebra does than sparse.
_DENSE_GAIN = 100


@dataclass(frozen=True, eq=False)
class Response:
    """`loads` is effects by links: what one prior standard deviation of each puts on each link.

    The effects on a changed network are the fit's, followed by those on its new links' costs.
    `lost` has the `stiff` columns of theta Ψ D^½, and `factor` is Cholesky's of
    I + theta D^½ Ψ D^½.
    """

    loads: sparse.csr_array
    theta_load: Float[np.ndarray, " link"]
    stiff: Int[np.ndarray, " stiff"]
    root_slope: Float[np.ndarray, " stiff"]
    lost: sparse.csr_array
    factor: Float[np.ndarray, "stiff stiff"]

    @cached_property
    def to_theta(self) -> Float[np.ndarray, " link"]:
        """The flows' derivatives in theta."""
        pushed = self.root_slope * self.theta_load[self.stiff]
        return self.theta_load - self.lost @ linalg.cho_solve((self.factor, True), pushed)

    @cached_property
    def of_stiff(self) -> "Loading":
        return Loading(self, self.stiff)

    def flows(self, links: Int[np.ndarray, " some"]) -> "Flows":
        solved = linalg.cho_solve((self.factor, True), self.lost[links].toarray().T).T
        return Flows(self, links, solved * self.root_slope)


@dataclass(frozen=True, eq=False)
class Loading:
    """What the effects put on some `links` before congestion pushes back."""

    response: Response
    links: Int[np.ndarray, " some"]

    @cached_property
    def loads(self) -> sparse.csr_array:
        return self.response.loads[:, self.links]

    @cached_property
    def with_stiff(self) -> Float[np.ndarray, "some stiff"]:
        """Its covariance with the stiff links' loading."""
        return _covariance(self.loads, self.response.of_stiff.loads)

    def with_flows(self, flows: "Flows") -> Float[np.ndarray, "some other"]:
        """Its covariance with `flows`, which may be on another network."""
        stiff = flows.response.of_stiff
        same = flows.response is self.response
        with_stiff = self.with_stiff if same else _covariance(self.loads, stiff.loads)
        return _covariance(self.loads, flows.loads) - with_stiff @ flows.feedback.T


@dataclass(frozen=True, eq=False)
class Flows(Loading):
    """The flows on some links: their own loading, less `feedback` times the stiff links'."""

    feedback: Float[np.ndarray, "some stiff"]

    @property
    def to_theta(self) -> Float[np.ndarray, " some"]:
        return self.response.to_theta[self.links]

    def variance(self) -> Float[np.ndarray, " some"]:
        pushed = self.feedback @ self.response.of_stiff.with_stiff - 2 * self.with_stiff
        return self.loads.power(2).sum(axis=0) + np.vecdot(pushed, self.feedback)

    def covariances(
        self, other: Response, links: Int[np.ndarray, " other"]
    ) -> Iterator[tuple["Flows", Float[np.ndarray, "part some"]]]:
        """The flows on `links`, a part at a time, and their covariances with these."""
        of_stiff = other.of_stiff.with_flows(self)
        for start in range(0, len(links), _AT_ONCE):
            part = other.flows(links[start : start + _AT_ONCE])
            yield part, part.with_flows(self) - part.feedback @ of_stiff


def respond(scene: Scene) -> Response:
    slope = np.asarray(compiled(LinkCost.slope)(scene.cost, scene.state.flow))
    stiffness = scene.fit.theta * slope * scene.of_choice.diagonal()
    room = np.clip(np.sum(stiffness > _SLIGHT), USUAL_ACTIVE, MOST_ACTIVE)
    stiff = np.sort(np.argsort(-stiffness)[: min(np.sum(stiffness > 0), room)])
    root_slope = np.sqrt(slope[stiff])
    lost = sparse.csr_array(scene.of_choice[:, stiff] * (scene.fit.theta * root_slope))
    system = np.eye(len(stiff)) + root_slope[:, None] * lost[stiff].toarray()
    theta_load = -scene.of_choice @ np.asarray(scene.state.cost)
    factor = linalg.cholesky(system, lower=True)
    return Response(_loads(scene), theta_load, stiff, root_slope, lost, factor)


def _loads(scene: Scene) -> sparse.csr_array:
    fit, new = scene.fit, scene.old_link < 0
    cells = sparse.diags_array(fit.demand) @ scene.shares
    groups = [(fit.origin_sd, fit.origin), (fit.destination_sd, fit.destination)]
    groups.append((fit.scale_sd, 0 * fit.origin))
    free = cells if fit.pair_stated is None else sparse.diags_array(1.0 - fit.pair_stated) @ cells
    broad = [sd * grouping(zone, len(fit.zone_id)) @ free for sd, zone in groups]
    effect = np.where(new, len(fit.flow) + np.cumsum(new) - 1, scene.old_link)
    dearer = sparse.diags_array(fit.cost_sd * fit.theta * np.asarray(scene.state.cost))
    of_costs = -grouping(effect, len(fit.flow) + new.sum()) @ dearer @ scene.of_choice
    own = fit.cell_sd * cells if fit.pair_sd is None else sparse.diags_array(fit.pair_sd) @ cells
    loads = sparse.csr_array(sparse.vstack([own, *broad, of_costs], "csr"))
    loads.eliminate_zeros()
    return loads


def _covariance(one: sparse.csr_array, other: sparse.csr_array) -> Float[np.ndarray, "one other"]:
    """oneᵀ other, over the effects that both have. Those that load many links are made dense."""
    shared = min(len(one.indptr), len(other.indptr))
    work = np.diff(one.indptr[:shared]).astype(float) * np.diff(other.indptr[:shared])
    wide = _DENSE_GAIN * work > n_columns(one) * n_columns(other)
    narrow, wide = np.flatnonzero(~wide & (work > 0)), np.flatnonzero(wide)
    total = (sparse.csr_array(one[narrow].T) @ other[narrow]).toarray()
    for start in range(0, len(wide), _AT_ONCE):
        effects = wide[start : start + _AT_ONCE]
        total += one[effects].toarray().T @ other[effects].toarray()
    return total
