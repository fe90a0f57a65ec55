"""Each workflow gives the CPU's results on a GPU. Without one, these tests skip."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxdta
from scripts.city import make_city
from scripts.study_learning import STUDY, TRUTH, as_counts, draw
from tests.small_counts import shared_road
from tests.workflows.test_fit_many import assert_same_fit, small_case

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")
MEMBERS = 2**13


def on_both(workflow, *arguments, **options):
    cpu, gpu = (workflow(*arguments, **options, device=device) for device in ("cpu", "gpu"))
    assert (cpu.summary["device"], gpu.summary["device"]) == ("cpu", "gpu")
    return cpu, gpu


def assert_within_sds(cpu, gpu, most):
    """A search stops within its tolerance, at a point that rounding can shift."""
    assert cpu.summary["converged"] and gpu.summary["converged"]
    for name, column in ("od", "estimate"), ("links", "flow"), ("parameters", "estimate"):
        one, other = getattr(cpu, name), getattr(gpu, name)
        np.testing.assert_array_less(abs(one[column] - other[column]), most * one["sd"] + 1e-6)


@pytest.mark.parametrize("options", [{}, {"model": "plain"}, {"method": "gls"}], ids=str)
def test_a_small_fit_is_the_same(options):
    case = small_case(1, counted=0.3 if options else 0.6)
    assert_same_fit(*on_both(jaxdta.fit, **case, **options), tolerance=1e-4)


def test_a_fit_with_single_precision_products_is_the_same(tmp_path):
    assert_within_sds(*on_both(jaxdta.fit, **make_city(tmp_path, 1000, 50, 200).inputs), 0.2)


def test_a_batch_under_vmap_gives_the_cpus_fits():
    cases = [small_case(seed, side=3 + seed % 2, zones=4 + seed % 3) for seed in range(6)]
    fits = (jaxdta.fit_many(cases, device=device) for device in ("gpu", "cpu"))
    for gpu, cpu in zip(*fits, strict=True):
        assert_same_fit(gpu, cpu, tolerance=1e-4)


def test_an_assignment_is_the_same(town):
    files = {"network": town / "links.csv", "demand": town / "demand.csv"}
    cpu, gpu = on_both(jaxdta.assign, **files, theta=1.0)
    pd.testing.assert_frame_equal(cpu.links, gpu.links, rtol=1e-7, atol=1e-6)


def test_a_fit_of_learning_and_its_forecast_are_the_same():
    counts = as_counts(draw(0, TRUTH))
    cpu, gpu = on_both(jaxdta.fit, **STUDY, counts=counts, model="plain", dynamics="learning")
    assert_within_sds(cpu, gpu, 0.05)
    # A forecast draws members along eigenvectors, whose signs differ between devices.
    forecasts = on_both(jaxdta.forecast, cpu, days=3)
    assert_same_means(*(one.counts.assign(ess=MEMBERS) for one in forecasts), "mean")


def assert_same_means(cpu, gpu, column):
    error = np.sqrt(cpu["sd"] ** 2 / cpu["ess"] + gpu["sd"] ** 2 / gpu["ess"])
    np.testing.assert_array_less(abs(cpu[column] - gpu[column]), 4.5 * error + 1e-9)


def test_route_flows_have_the_same_law():
    study = {name: shared_road()[name] for name in ("network", "routes", "demand", "counts")}
    cpu, gpu = on_both(jaxdta.sample_flows, **study, fix={"theta": 1}, draws=400)
    assert_same_means(cpu.flows, gpu.flows, "mean")


def test_nuts_draws_from_the_same_posterior():
    options = {"method": "nuts", "likelihood": "gaussian", "model": "plain", "chains": 2}
    cpu, gpu = on_both(jaxdta.fit, **shared_road(), **options, draws=200)
    assert_same_means(cpu.od, gpu.od, "estimate")
