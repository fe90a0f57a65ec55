"""A few days' scatter has low rank, which must not be read as a small, noisy demand."""

import numpy as np
import pandas as pd
import pytest

import jaxdta
from jaxdta import Counts, Demand, Network

STATIONS = np.arange(20)
TAIL, HEAD = np.r_[STATIONS[:-1], STATIONS[1:]], np.r_[STATIONS[1:], STATIONS[:-1]]
LINE = Network(np.arange(len(TAIL)), TAIL, HEAD, 1, np.inf, 0.15, 4)
ORIGIN, DESTINATION = np.nonzero(1 - np.eye(len(STATIONS)))
USES = np.where(
    TAIL < HEAD,
    (ORIGIN[:, None] <= TAIL) & (DESTINATION[:, None] > TAIL),
    (ORIGIN[:, None] >= TAIL) & (DESTINATION[:, None] < TAIL),
)


@pytest.mark.parametrize("periods", [[None], ["am", "pm"]])
@pytest.mark.parametrize("days", range(1, 11))
def test_the_matrix_has_the_level_of_the_days_counted(days, periods):
    """Exact loads on a railway, whose pairs and days vary far more than Poisson's law says."""
    random = np.random.default_rng(days)
    size = random.lognormal(0, 1, len(STATIONS))
    usual = 20 * size[ORIGIN] * size[DESTINATION] * random.lognormal(0, 0.7, len(ORIGIN))
    prior = Demand(ORIGIN, DESTINATION, usual * random.lognormal(0, 0.4, len(usual)))
    shape = len(periods), days
    factor = random.lognormal(0, 0.1, (*shape, 1)) * random.gamma(8, 1 / 8, (*shape, len(usual)))
    trips = random.poisson(usual * factor)
    counts = [
        Counts(np.arange(len(TAIL)), own @ USES, np.arange(days), period=period)
        for own, period in zip(trips, periods, strict=True)
    ]
    result = jaxdta.fit(network=LINE, demand=prior, counts=counts)
    assert result.summary["converged"]
    assert result.summary["trips"] == pytest.approx(trips.sum() / days, rel=0.1)
    # No further from the counts than one day's level is from another's.
    assert result.summary["error_in_sample"] < 10


@pytest.mark.parametrize(("first", "days"), [(5, 3), (10, 3), (3, 2), (4, 4), (12, 5)])
def test_a_few_days_of_real_rail_loads_give_their_trips(data, first, days):
    files = {name: data / "ktm" / f"{name}.csv" for name in ("routes", "demand")}
    counts, truth = (pd.read_csv(data / "ktm" / f"{name}.csv") for name in ("counts", "true_od"))
    some = counts[counts["date"].isin(counts["date"].unique()[first : first + days])]
    result = jaxdta.fit(network=data / "ktm" / "links.csv", counts=some, **files)
    # Only the mean matrix is known, so those days' trips are taken to be as their loads.
    usual = truth["demand"].sum()
    trips = usual * some["count"].mean() / counts["count"].mean()
    assert result.summary["converged"]
    assert result.links["flow"].sum() == pytest.approx(result.links["count"].sum(), rel=0.1)
    # The estimate is of a usual day, so it may lie between that and unusually busy ones.
    assert 0.9 * min(trips, usual) < result.summary["trips"] < 1.1 * trips
