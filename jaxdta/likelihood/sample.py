"""The counts' sample covariance, which the least squares estimators match and weight by."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float


class Sample(eqx.Module):
    """`covariance` is `known` for links counted together twice or more.

    `weighting` is a positive definite stand-in for the covariance of a day's counts.
    """

    covariance: Float[Array, "link link"]
    known: Bool[Array, "link link"]
    weighting: Float[Array, "link link"]


class Scatter(eqx.Module):
    """The counts' covariance has the Fisher information (days / 2) tr(P ∂Σ P ∂Σ)."""

    precision: Float[Array, "counted counted"]
    days: Float[Array, ""]


def sample_moments(values: Float[np.ndarray, "day link"], *, correlated: bool) -> Sample:
    """No variance in the weighting is below Poisson's.

    If it is `correlated`, its correlations are the sample's, shrunk more the fewer the days.
    """
    counted = ~np.isnan(values)
    mean = np.nansum(values, axis=0) / np.maximum(counted.sum(axis=0), 1)
    centred = np.where(counted, values - mean, 0)
    scatter, together = centred.T @ centred, counted.T.astype(float) @ counted
    covariance = scatter / np.maximum(together - 1, 1)
    sd = np.sqrt(np.maximum(np.diag(covariance), np.maximum(mean, 1)))
    size = np.sqrt(np.maximum(np.diag(scatter), 1e-12))
    shrink = correlated * len(values) / (len(values) + counted.any(axis=0).sum())
    correlation = shrink * scatter / np.outer(size, size)
    np.fill_diagonal(correlation, 1)
    return Sample(*jax.device_put((covariance, together > 1, correlation * np.outer(sd, sd))))
