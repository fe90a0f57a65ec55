"""Counts over days, arranged once on the host for the Gaussian likelihood."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdta.lockstep import agreed_lengths
from jaxdta.model.padding import rounded_up
from jaxdta.precision import require_double_precision

_CELLS_AT_A_TIME, _MOST_DAYS_AT_A_TIME = 1024, 256
# Days that list no more links than this all go in one group.
_NARROW = 64
# With this few links, room for this many days with gaps costs next to nothing.
_FEW_LINKS, _SPARE_DAYS = 256, 32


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

    `overlap` is the number of days on which two links are both counted, averaged over links. A link
    that was never counted plays no part, and so serves as padding.
    """

    complete: CompleteDays | None
    patchy: tuple[PatchyDays, ...]
    average: Float[Array, " link"]
    number: Float[Array, " link"]
    overlap: Float[Array, ""]

    @property
    def seen(self) -> Bool[Array, " link"]:
        return self.number > 0

    def definite(self, matrix: Float[Array, "link link"]) -> Float[Array, "link link"]:
        """With the identity's rows and columns for the links that were never counted."""
        return jnp.where(self.seen[:, None] & self.seen[None, :], matrix, jnp.eye(len(matrix)))


def arrange_days(
    values: Float[np.ndarray, "day link"], *, singular: bool = False, roomy: bool = False
) -> Days:
    """Arrange counts, with NaN for a missing one.

    Pass `singular` if the covariance of all the links is singular, though no day's counted links
    are dependent: each day's own block is then factored. If `roomy`, the arrays are padded so that
    counts with a few more days or gaps have the same shapes.
    """
    require_double_precision()
    values = np.atleast_2d(np.asarray(values, float))
    counted = ~np.isnan(values)
    if values.ndim > 2 or not counted.any() or np.isinf(values).any():
        raise ValueError("Give finite counts as days by links, with at least one that is not NaN.")
    values, number = np.where(counted, values, 0), counted.sum(axis=0).astype(float)
    n_counted, n_seen = counted.sum(axis=1), np.count_nonzero(number)
    tiny = roomy and len(number) <= _NARROW
    lists_missing = ((2 * n_counted > n_seen) | tiny) & (not singular)
    width = np.where(lists_missing, n_seen - n_counted, n_counted)
    # Days are grouped by size, so that one bad day does not pad all the others.
    size_class = np.ceil(np.log(np.maximum(width / _NARROW, 1)) / np.log(3))
    kind = np.where((n_counted > 0) & (n_counted < n_seen), 2 * size_class + lists_missing, -1)
    cheap = roomy and len(values) > 1 and len(number) <= _FEW_LINKS and not singular
    patchy = [
        _patchy(values[kind == k], counted[kind == k], number > 0, lists_missing=bool(k % 2))
        for k in np.union1d(kind[kind >= 0], [1] * cheap)
    ]
    whole = values[n_counted == n_seen]
    complete = _complete(whole) if len(whole) or cheap else None
    if roomy:
        complete, patchy = _with_room(complete, patchy, len(values), len(number), cheap)
    average = values.sum(axis=0) / np.maximum(number, 1)
    summaries = average, number, np.sum((n_counted / n_seen) ** 2)
    return jax.device_put(Days(complete, tuple(patchy), *summaries))  # pyright: ignore[reportArgumentType]


def _complete(values: Float[np.ndarray, "day link"]) -> CompleteDays:
    mean = values.sum(axis=0) / max(len(values), 1)
    root = (values - mean)[: len(values) if len(values) > 1 else 0]
    if len(root) > len(mean):
        root = np.linalg.qr(root, mode="r")
    return CompleteDays(np.float64(len(values)), mean, root)  # pyright: ignore[reportArgumentType]


def _patchy(
    values: Float[np.ndarray, "day link"],
    counted: Bool[np.ndarray, "day link"],
    seen: Bool[np.ndarray, " link"],
    lists_missing: bool,
) -> PatchyDays:
    wanted = (counted ^ lists_missing) & seen
    # Rounded up, so that counts with similar gaps share their compiled code.
    width = -(-wanted.sum(axis=1).max(initial=1) // 8) * 8
    listed = np.argsort(~wanted, axis=1, kind="stable")[:, :width]
    real = np.take_along_axis(wanted, listed, axis=1)
    days = PatchyDays(values, counted, listed.astype(np.int32), real, lists_missing)  # pyright: ignore[reportArgumentType]
    # So is the number of days, by empty ones, which cost little where links are few.
    spare = -len(values) % min(max(_CELLS_AT_A_TIME // len(seen), 1), _MOST_DAYS_AT_A_TIME)
    return _resized(days, len(values) + spare, listed.shape[1])


def _resized(days: PatchyDays, n_days: int, width: int) -> PatchyDays:
    more_days, wider = (0, n_days - len(days.real)), (0, width - days.real.shape[1])
    by_link = [np.pad(part, (more_days, (0, 0))) for part in (days.values, days.counted)]
    lists = [np.pad(part, (more_days, wider)) for part in (days.listed, days.real)]
    return PatchyDays(*by_link, *lists, lists_missing=days.lists_missing)  # pyright: ignore[reportArgumentType]


def _with_room(
    complete: CompleteDays | None, patchy: list[PatchyDays], n_days: int, n_links: int, cheap: bool
) -> tuple[CompleteDays | None, list[PatchyDays]]:
    most = rounded_up(n_days, _SPARE_DAYS)
    rank = 0 if complete is None else len(complete.scatter_root)
    needed, wanted = [rank], [min(most, n_links) * (n_days > 1)]
    for days, width in (group.real.shape for group in patchy):
        needed += [days, width]
        wanted += [rounded_up(days or 1, _SPARE_DAYS if cheap else 8), rounded_up(width)]
    kind = "days", n_links, n_days > 1, most.bit_length(), *(one.lists_missing for one in patchy)
    room, *shapes = agreed_lengths(kind, needed, wanted)
    if complete is not None:
        root = np.pad(complete.scatter_root, ((0, room - rank), (0, 0)))
        complete = CompleteDays(complete.number, complete.mean, root)  # pyright: ignore[reportArgumentType]
    return complete, list(map(_resized, patchy, shapes[::2], shapes[1::2]))
