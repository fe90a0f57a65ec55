"""Readings in order of time, arranged once on the host for the Kalman filter."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdta.precision import require_double_precision

# Lists of gaps are padded, and their sizes rounded up, so that similar ones share compiled code.
_GAPS_AT_A_TIME = 4
_FEW_BITS, _MOST_BITS = 4, 16


class Timeline(eqx.Module):
    """A row for each day with readings. It comes `gaps[kind]` days after the row before it.

    A gap of 0 begins a series. No gap has more than `bits` binary digits.
    """

    values: Float[Array, "day reading"]
    seen: Bool[Array, "day reading"]
    kind: Int[Array, " day"]
    gaps: Int[Array, " kind"]
    bits: int = eqx.field(static=True)


def arrange_timeline(
    values: Float[np.ndarray, "day reading"], gaps: Int[np.ndarray, " day"] | None = None
) -> Timeline:
    """Arrange readings, with NaN for a missing one.

    `gaps` gives the days since the row before, or 0 where a series begins. Without it the rows
    are the consecutive days of one series.
    """
    require_double_precision()
    values = np.asarray(values, float)
    if values.ndim != 2 or not values.size or np.isinf(values).any():
        raise ValueError("Give finite readings as days by links, with NaN for a missing one.")
    gaps = np.minimum(np.arange(len(values)), 1) if gaps is None else np.asarray(gaps)
    if gaps.shape != (len(values),) or gaps.dtype.kind not in "iu" or gaps[0] or (gaps < 0).any():
        raise ValueError("Give a whole number of days for each row, with 0 where a series begins.")
    distinct, kind = np.unique(np.minimum(gaps, 2**_MOST_BITS - 1), return_inverse=True)
    bits = _FEW_BITS if distinct[-1] < 2**_FEW_BITS else _MOST_BITS
    distinct = np.pad(distinct, (0, -len(distinct) % _GAPS_AT_A_TIME))
    arrays = np.nan_to_num(values), ~np.isnan(values), kind, distinct
    return Timeline(*jax.device_put(arrays), bits=bits)
