"""The mean count that a stored fit expects on each link, and how sure it is.

The stored priors and the counts' errors are factors of the joint uncertainty of demand and costs.
It is carried to a changed network by that network's own sensitivities.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import linalg, sparse

from jaxdta.inference.priors import TAIL_DEGREES
from jaxdta.io.stored import StoredPeriod
from jaxdta.network.route_set import grouping
from jaxdta.workflows.day_to_day.response import Flows, Response, respond
from jaxdta.workflows.day_to_day.scene import Scene

# The stored variance of a flow scales the one worked out here by at most this. The rest is added.
_MOST_CORRECTION = 4.0
_TINY_VARIANCE = 1e-6


class Level(NamedTuple):
    """`bias` is the lasting error expected of each link's counts. `variance` is of flow + bias."""

    bias: Float[np.ndarray, " link"]
    variance: Float[np.ndarray, " link"]


class _Data(NamedTuple):
    """The counted `flows`. `root` is Cholesky's factor of the mean counts' prior covariance.

    `lasting` is links by counted: the covariance of a link's lasting error with the mean counts.
    """

    flows: Flows
    root: Float[np.ndarray, "counted counted"]
    lasting: sparse.csr_array
    theta_sd: float

    def left(
        self, prior: np.ndarray, cross: Float[np.ndarray, "some counted"], to_theta: np.ndarray
    ) -> Float[np.ndarray, " some"]:
        """What the counts leave of some `prior` variances, given the covariances with them."""
        white = linalg.solve_triangular(self.root, cross.T, lower=True)
        by_theta = linalg.solve_triangular(self.root, self.flows.to_theta, lower=True)
        unexplained = self.theta_sd * (to_theta - by_theta @ white)
        return prior - np.sum(white**2, axis=0) + unexplained**2

    def variances(
        self, response: Response, wanted: Bool[np.ndarray, " link"], lasting: sparse.csr_array
    ) -> Float[np.ndarray, " link"]:
        """Of the `wanted` flows, less what the counts say of their lasting errors too."""
        found = np.zeros(len(wanted))
        if wanted.any():
            for part, cross in self.flows.covariances(response, np.flatnonzero(wanted)):
                tied = cross + lasting[part.links]
                found[part.links] = self.left(part.variance(), tied, part.to_theta)
        return found


def levels(before: Scene, after: Scene) -> tuple[Level, Level]:
    """The levels on the fit's own network and on `after`, which may be the same."""
    fit, counted = before.fit, before.fit.counted_link
    own, seen = respond(before), np.isin(np.arange(len(fit.flow)), counted)
    data, bias, of_counted = _given_counts(fit, own)
    # An uncounted flow has its stored variance, since the fit may have known more than its counts'
    # means: their covariance, or other sources. One worked out here shows how a change scales it.
    known = np.isfinite(fit.flow_sd)
    worked = data.variances(own, ~seen & ~(known & (after is before)), data.lasting).clip(0)
    correction = (fit.flow_sd**2 + _TINY_VARIANCE) / (worked + _TINY_VARIANCE)
    correction = np.where(seen, 1, np.minimum(correction, _MOST_CORRECTION))
    rest = np.where(known & ~seen, fit.flow_sd**2 - correction * worked, 0)
    worked[counted] = of_counted

    def level(scene: Scene, variance: np.ndarray) -> Level:
        kept = scene.share_kept()
        own_error = kept**2 * scene.carried(data.lasting.sum(axis=1))
        variance = np.maximum(variance + own_error, 0) * scene.carried(correction, 1.0)
        variance = np.maximum(variance + kept**2 * scene.carried(rest), 0)
        variance += (scene.carried(seen) == 0) * _unseen_error(fit, scene.flow)
        return Level(kept * scene.carried(bias), scene.is_open * variance)

    old = level(before, worked)
    if after is before:
        return old, old
    kept = sparse.diags_array(after.share_kept() * (after.old_link >= 0))
    lasting = sparse.csr_array(kept @ data.lasting[after.old_link])
    return old, level(after, data.variances(respond(after), after.is_open, lasting))


def _given_counts(
    fit: StoredPeriod, response: Response
) -> tuple[_Data, Float[np.ndarray, " link"], Float[np.ndarray, " counted"]]:
    """The data, the lasting errors that they point to, and their own links' `variances`."""
    counted, n = fit.counted_link, len(fit.counted_link)
    factor = np.zeros((n, n))
    factor[np.tri(n, dtype=bool)] = fit.error_factor
    lasting = sparse.csr_array(grouping(counted, len(fit.flow)) * fit.lasting_sd**2)
    bias = lasting @ linalg.cho_solve((factor, True), fit.mean_count - fit.flow[counted])
    flows = response.flows(counted)
    prior = np.vstack([cross for _, cross in flows.covariances(response, counted)])
    of_data = prior + factor @ factor.T
    root = linalg.cholesky(of_data + np.diag(1e-12 * np.diag(of_data)), lower=True)
    # An infinite spread says only that theta could be far off.
    data = _Data(flows, root, lasting, fit.theta_sd if np.isfinite(fit.theta_sd) else fit.theta)
    return data, bias, data.left(np.diag(prior), prior + lasting[counted], flows.to_theta)


def _unseen_error(
    fit: StoredPeriod, flow: Float[np.ndarray, " link"]
) -> Float[np.ndarray, " link"]:
    """The variance of the Student's t lasting error of a link that has no counts yet."""
    floor = fit.link_error_floor * fit.mean_count.mean()
    return ((fit.link_error_sd * flow) ** 2 + floor**2) * TAIL_DEGREES / (TAIL_DEGREES - 2)
