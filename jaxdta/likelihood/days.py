"""Counts over days, arranged once on the host for the Gaussian likelihood."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdta.precision import require_double_precision

_CELLS_AT_A_TIME, _MOST_DAYS_AT_A_TIME = 1024, 256


class CompleteDays(eqx.Module):
    """Days without gaps, reduced to their number, mean and scatter (rootᵀ root) about the mean."""

    number: Float[Array, ""]
    mean: Float[Array, " link"]
    scatter_root: Float[Array, "rank link"]


class PatchyDays(eqx.Module):
    """Days with gaps. Each lists its missing links or, if they are fewer, its counted ones."""

    values: Float[Array, "day link"]
    counted: Bool[Array, "day link"]
    listed: Int[Array, "day width"]
    real: Bool[Array, "day width"]
    lists_missing: bool = eqx.field(static=True)


class Days(eqx.Module):
    """All the counts. `average` is each link's mean count, and `number` how many it has.

    `overlap` is the number of days on which two links are both counted, averaged over links.
    """

    complete: CompleteDays | None
    patchy: tuple[PatchyDays, ...]
    average: Float[Array, " link"]
    number: Float[Array, " link"]
    overlap: Float[Array, ""]


def arrange_days(values: Float[np.ndarray, "day link"], *, singular: bool = False) -> Days:
    """Arrange counts, with NaN for a missing one.

    Pass `singular` if the covariance of all the links is singular, though no day's counted links
    are dependent: each day's own block is then factored.
    """
    require_double_precision()
    values = np.atleast_2d(np.asarray(values, float))
    counted = ~np.isnan(values)
    if values.ndim > 2 or not counted.any() or np.isinf(values).any():
        raise ValueError("Give finite counts as days by links, with at least one that is not NaN.")
    values, n_links = np.where(counted, values, 0), values.shape[1]
    n_counted = counted.sum(axis=1)
    lists_missing = (2 * n_counted > n_links) & (not singular)
    width = np.where(lists_missing, n_links - n_counted, n_counted)
    # Days are grouped by size, so that one bad day does not pad all the others.
    size_class = np.ceil(np.log(np.maximum(width / 64, 1)) / np.log(3))
    kind = np.where((n_counted > 0) & (n_counted < n_links), 2 * size_class + lists_missing, -1)
    patchy = tuple(
        _patchy(values[kind == k], counted[kind == k], lists_missing=bool(k % 2))
        for k in np.unique(kind[kind >= 0])
    )
    whole = values[n_counted == n_links]
    number = counted.sum(axis=0).astype(float)
    average = values.sum(axis=0) / np.maximum(number, 1)
    summaries = jax.device_put((average, number, np.sum((n_counted / n_links) ** 2)))
    return Days(_complete(whole) if len(whole) else None, patchy, *summaries)


def _complete(values: Float[np.ndarray, "day link"]) -> CompleteDays:
    mean = values.mean(axis=0)
    root = (values - mean)[: len(values) if len(values) > 1 else 0]
    if len(root) > len(mean):
        root = np.linalg.qr(root, mode="r")
    return CompleteDays(*jax.device_put((np.float64(len(values)), mean, root)))


def _patchy(
    values: Float[np.ndarray, "day link"],
    counted: Bool[np.ndarray, "day link"],
    lists_missing: bool,
) -> PatchyDays:
    wanted = counted ^ lists_missing
    # Rounded up, so that counts with similar gaps share their compiled code.
    width = -(-wanted.sum(axis=1).max() // 8) * 8
    listed = np.argsort(~wanted, axis=1, kind="stable")[:, :width]
    real = np.take_along_axis(wanted, listed, axis=1)
    # So is the number of days, by empty ones, which cost little where links are few.
    spare = -len(values) % min(max(_CELLS_AT_A_TIME // values.shape[1], 1), _MOST_DAYS_AT_A_TIME)
    parts = values, counted, listed.astype(np.int32), real
    arrays = jax.device_put([np.pad(part, ((0, spare), (0, 0))) for part in parts])
    return PatchyDays(*arrays, lists_missing=lists_missing)
