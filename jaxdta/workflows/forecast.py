"""Forecast the coming days' counts from a stored fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxdta.devices import device_figures
from jaxdta.errors import InputError
from jaxdta.inference.profile import Z
from jaxdta.io import check_destination, write_results
from jaxdta.io.netcdf import read_fit
from jaxdta.io.sources import Source
from jaxdta.io.stored import StoredFit, StoredPeriod
from jaxdta.network.calendar import Calendar, weekday_of
from jaxdta.network.values import Network
from jaxdta.report.shown import Shown
from jaxdta.workflows.day_to_day.days_ahead import days_ahead
from jaxdta.workflows.day_to_day.scene import fitted_scene
from jaxdta.workflows.files import File, files_among
from jaxdta.workflows.fitting.results import Fit
from jaxdta.workflows.given.limits import MAX_LINKS, check_links
from jaxdta.workflows.given.study import load_roads
from jaxdta.workflows.notes import warn
from jaxdta.workflows.options import Device, check_seed
from jaxdta.workflows.running import running
from jaxdta.workflows.summary import summarise

_FILES = ["forecast.csv", "forecast.json"]
# A rate with a larger standard error than this is little better known than before the counts.
_VAGUE_RATE = 0.2
_MAX_DAYS, _MAX_ROWS = 3_660, 20_000_000


@dataclass(frozen=True, eq=False)
class Forecast(Shown):
    """The table that `forecast` writes, and its summary."""

    counts: pd.DataFrame
    summary: dict[str, Any]


def forecast(
    fit: Fit | File,
    *,
    days: int,
    network: Network | Source | None = None,
    out: File | None = None,
    seed: int = 0,
    device: Device | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Forecast:
    """Forecast each link's count, with a 95% interval, and its flow on the `days` after the last.

    `fit` is a result of `fit`, its folder or its fit.nc. `network` is the network as it will be
    from the first of those days. A fit that failed is refused.
    """
    began, inputs = time.perf_counter(), files_among(fit, network)
    check_seed(seed)
    if out is not None:
        check_destination(Path(out), "forecast", _FILES, inputs)
    if (stored := fit.stored if isinstance(fit, Fit) else read_fit(Path(fit))) is None:
        raise InputError("This result has tables only. Give the folder that fit wrote.")
    if stored.failure:
        raise InputError(
            f"A failed fit gives no forecast: {stored.failure}. Follow its warnings, and fit again."
        )
    tables, converged = [], True
    with running(device) as notes:
        changed = None if network is None else load_roads(network, None)[0]
        _check_size(stored, changed, days)
        for number, period in enumerate(stored.periods, 1):
            progress(f"period {number} of {len(stored.periods)}")
            table, settled = _period_table(stored, period, changed, days, seed)
            tables.append(table if period.period is None else table.assign(period=period.period))
            converged &= settled
    learning = any(period.count is not None for period in stored.periods)
    figures = {"converged": converged, "dynamics": "learning" if learning else "none"}
    options = {"days": days, "changed_network": network is not None}
    table = pd.concat(tables, ignore_index=True)
    figures |= device_figures(device)
    summary = summarise(figures, notes, options, inputs, seed, began)
    if out is not None:
        write_results(
            Path(out), "forecast", dict(zip(_FILES, (table, summary), strict=True)), inputs
        )
    return Forecast(table, summary)


def _check_size(stored: StoredFit, changed: Network | None, days: int) -> None:
    n_links = len(stored.roads.link_id if changed is None else changed.link_ids)
    check_links(max(n_links, len(stored.roads.link_id)), MAX_LINKS, "a forecast")
    most = min(_MAX_DAYS, _MAX_ROWS // (n_links * len(stored.periods)))
    if days not in range(1, most + 1):
        raise InputError(f"--days must be from 1 to {most:,} here.")


def _period_table(
    stored: StoredFit, period: StoredPeriod, changed: Network | None, days: int, seed: int
) -> tuple[pd.DataFrame, bool]:
    if len(period.day) == 1:
        warn("The fit saw one day, so days are taken to vary as the demand law says.")
    rates = period.rate_covariance
    if changed and rates is not None and rates[1, 1] > _VAGUE_RATE**2:
        warn("The fit says little about learning_rate, and so about how fast traffic settles.")
    calendar = Calendar.of(period.day, period.series)
    when, ahead = calendar.following(days, period.working_days)
    if calendar.mixes_weekends and (period.weekday_factor == 1).all():
        warn(
            "The fit has no weekday factors, so weekends and working days get the same forecast. "
            "Fit them apart, or give the robust model counts on more days."
        )
    found = days_ahead(fitted_scene(stored.roads, period), changed, ahead, seed)
    factor = period.weekday_factor[weekday_of(when), None]
    mean, sd = factor * np.maximum(found.mean, 0), factor * np.sqrt(np.maximum(found.variance, 0))
    sound = found.converged and bool(np.isfinite([mean, sd]).all())
    if not sound:
        warn("The equilibrium or its routes did not converge. Check the network's capacities.")
    link_ids = found.network.link_ids
    columns = {
        "day": np.repeat(np.arange(1, days + 1), len(link_ids)),
        "link_id": np.tile(link_ids.astype(object), days),
        "mean": mean.ravel(),
        "sd": sd.ravel(),
        "lower": np.maximum(mean - Z * sd, 0).ravel(),
        "upper": (mean + Z * sd).ravel(),
        "flow": (factor * np.maximum(found.flow, 0)).ravel(),
    }
    if calendar.dated:
        columns["date"] = np.repeat(when.astype("datetime64[D]").astype(str), len(link_ids))
    return pd.DataFrame(columns), sound
