"""GLS and the method of moments on a line of links, where each pair has one route."""

import numpy as np
import pytest
from scipy import linalg, optimize

import jaxdta
from jaxdta import Counts, Demand, InputError, Network, Routes

LINE = Network(list("xyz"), list("012"), list("123"), 1.0, np.inf, 0.15, 4)
ORIGIN, DESTINATION = np.triu_indices(4, 1)
USES = ((np.arange(3)[:, None] >= ORIGIN) & (np.arange(3)[:, None] < DESTINATION)).astype(float)
ROUTES = Routes(range(6), ORIGIN, DESTINATION, [0, 1, 3, 6, 7, 9, 10], np.nonzero(USES.T)[1])
TRUTH = np.array([100.0, 20, 200, 50, 30, 150])
PRIOR = np.array([160.0, 40, 100, 90, 50, 200])


def days(number):
    return np.random.default_rng(0).poisson(TRUTH, (number, 6)) @ USES.T


def fit(values, prior=PRIOR, **options):
    counts = Counts(range(3), values, range(len(values)))
    demand = Demand(ORIGIN, DESTINATION, prior)
    return jaxdta.fit(network=LINE, routes=ROUTES, demand=demand, counts=counts, **options)


def count_variance(values):
    return np.maximum(values.var(axis=0, ddof=1), values.mean(axis=0)) / len(values)


def test_gls_is_the_textbook_estimator():
    values, prior = days(30), np.diag((0.4 * PRIOR) ** 2)
    gain = prior @ USES.T @ linalg.inv(USES @ prior @ USES.T + np.diag(count_variance(values)))
    od = fit(values, method="gls", fix={"cell_sd": 0.4}).od
    np.testing.assert_allclose(od["estimate"], PRIOR + gain @ (values.mean(0) - USES @ PRIOR), 1e-4)
    variance = np.diag(prior - gain @ USES @ prior)
    np.testing.assert_allclose(od["sd"], np.sqrt(variance), 1e-4)
    np.testing.assert_allclose(od["learned"], 1 - variance / np.diag(prior), 1e-4)


def test_gls_keeps_demand_from_going_negative():
    values, prior = days(30), np.array([10.0, 600, 300, 10, 100, 10])
    sd = np.concatenate([0.4 * prior, np.sqrt(count_variance(values))])
    system = np.vstack([np.eye(6), USES]) / sd[:, None], np.hstack([prior, values.mean(0)]) / sd
    assert linalg.lstsq(*system)[0].min() < -5
    result = fit(values, prior, method="gls", fix={"cell_sd": 0.4})
    assert result.summary["converged"]
    # The bound is smoothed over a thirtieth of the prior.
    assert (abs(result.od["estimate"] - optimize.nnls(*system)[0]) < prior.max() / 30).all()
    assert result.od["estimate"].min() >= 0


def test_moments_find_what_means_alone_cannot():
    values = days(3000)
    gls, moments = (fit(values, method=method).od for method in ("gls", "moments"))
    assert (abs(moments["estimate"] - TRUTH) < 4 * moments["sd"]).all()
    assert (moments["sd"] < gls["sd"] / 2).all()


def test_moments_need_several_days():
    with pytest.raises(InputError, match="several days"):
        fit(days(1), method="moments")
