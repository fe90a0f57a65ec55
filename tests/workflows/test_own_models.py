"""Cost functions and choice models other than the usual ones, in the commands."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import jaxdta
from jaxdta import CostParameter, InputError
from jaxdta.io.netcdf import encode_fit

THETA, TRIPS, POWER = 0.5, 900, 2.5
# Two routes share their first link, and a third is apart.
ROWS, TIME = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]), np.array([6.0, 2, 3, 9])
CAPACITY = np.array([700.0, 250, 400, 450])
NETWORK = jaxdta.Network(list("1234"), list("abba"), list("bccc"), TIME, CAPACITY, 0.15, 4)
NETWORK = replace(NETWORK, attributes={"power": np.full(4, 2.0)})
ROUTES = jaxdta.Routes(list("pqr"), ["a"] * 3, ["c"] * 3, [0, 2, 4, 5], [0, 1, 0, 2, 3])
STUDY = {"network": NETWORK, "routes": ROUTES, "demand": jaxdta.Demand(["a"], ["c"], [TRIPS])}
COUNTS = jaxdta.Counts([0], [[500]], ["1"])


class Power(jaxdta.CostFunction):
    estimated: ClassVar = {"power": CostParameter("How <fast> {delay} grows", 0.5, least=1)}
    power: jax.Array

    def delay(self, load):
        return load**self.power

    def mean_delay(self, load):
        return load**self.power / (self.power + 1)


class FewLinks(jaxdta.Logit):
    @staticmethod
    def correction(routes, length):
        return -0.6 * routes.along(1.0 * (length > 0))


def settled(cost, offset, trips=TRIPS, theta=THETA):
    def excess(flow):
        return trips * special.softmax(offset - theta * ROWS @ cost(flow)) @ ROWS - flow

    return optimize.fsolve(excess, CAPACITY / 2, xtol=1e-11)


def own_flows(power, capacity=CAPACITY, **others):
    return settled(lambda x: TIME * (1 + abs(x / capacity) ** power), -0.6 * ROWS.sum(1), **others)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A fit to flows and times without noise. Its screenline is a link that has no cost."""
    flow, folder = own_flows(POWER), tmp_path_factory.mktemp("own")
    time = TIME * (1 + (flow / CAPACITY) ** POWER)
    result = jaxdta.fit(
        **STUDY,
        counts=jaxdta.Counts(np.arange(4), [flow], ["1"]),
        times=pd.DataFrame({"link_id": NETWORK.link_ids, "travel_time": time}),
        screenlines=pd.DataFrame({"screenline": ["s"], "links": "1 4", "count": TRIPS}),
        cost=Power,
        choice=FewLinks,
        fix={"theta": THETA, "time_scale": 1, "cost_sd": 0},
        out=folder,
    )
    return result, folder


def test_conical_times_and_c_logit_give_the_equilibrium_of_their_formulas():
    def time(flow):
        spare = 4 * (1 - flow / CAPACITY)
        return TIME * (2 + np.sqrt(spare**2 + (7 / 6) ** 2) - spare - 7 / 6)

    expected = settled(time, -np.log([1 + 6 / 72**0.5, 1 + 6 / 72**0.5, 1]))
    result = jaxdta.assign(**STUDY, theta=THETA, cost="conical", choice="c-logit")
    assert_allclose(result.links[["flow", "cost"]].T, [expected, time(expected)], 1e-7)


def test_a_fit_estimates_the_parameter_of_a_users_cost_under_a_users_choice(own):
    result, folder = own
    row = result.parameters.set_index("name").loc["power"]
    assert result.summary["converged"] and 2 < row["lower"] < POWER < row["upper"]
    expected = own_flows(row["estimate"], trips=result.od["estimate"][0])
    assert_allclose(result.links["flow"], expected, 1e-4)
    assert [result.summary["options"][name] for name in ("cost", "choice")] == ["Power", "FewLinks"]
    assert "How &lt;fast&gt; {delay} grows" in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("capacity", [None, CAPACITY * [1, 1, 1, 0.5]])
def test_a_forecast_has_the_models_and_the_parameter_of_its_fit(own, capacity):
    result, folder = own
    power = result.parameters.set_index("name")["estimate"]["power"]
    changed = None if capacity is None else replace(NETWORK, capacity=capacity)
    ahead = jaxdta.forecast(folder, days=1, network=changed).counts
    expected = own_flows(power, (changed or NETWORK).capacity, trips=result.od["estimate"][0])
    assert_allclose(ahead["flow"], expected, 1e-3)


@pytest.mark.parametrize(
    ("name", "message"), [("python:Absent", "one class named Absent"), ("later", "Upgrade")]
)
def test_a_forecast_without_the_fits_class_is_refused(own, tmp_path, name, message):
    stored = own[0].stored
    stored = replace(stored, roads=replace(stored.roads, cost=name))
    (tmp_path / "fit.nc").write_bytes(encode_fit(stored))
    with pytest.raises(InputError, match=message):
        jaxdta.forecast(tmp_path, days=1)


class Swayed(jaxdta.PathSizeLogit):
    def offset(self, options):
        return self.theta * super().offset(options)


class Doubled(jaxdta.Logit):
    def offset(self, options):
        return 2 * options.log_path_size


class Falling(Power):
    def delay(self, load):
        return 1 / (1.5 - load)


class Clashing(Power):
    estimated: ClassVar = {"scale": CostParameter("", 1)}


class Unweighted(jaxdta.Logit):
    weight: float


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"choice": jaxdta.Probit}, "not Probit: it has its own choose"),
        ({"choice": Swayed}, "not Swayed: its offset depends on theta"),
        ({"choice": Unweighted}, "Give its field weight a default"),
        ({"choice": "probit"}, "Use one of: c-logit, logit, path-size"),
        ({"choice": jaxdta.Logit(1.0)}, "the class itself"),
        ({"cost": "linear"}, "Use one of: bpr, conical"),
        ({"cost": jaxdta.CostFunction}, "methods: delay, mean_delay"),
        ({"cost": Falling}, "negative, not finite or falling on the links 1, 2, 3, 4"),
        ({"cost": Clashing}, "cannot estimate 'scale'"),
        ({"cost": Power, "network": replace(NETWORK, attributes={})}, "no numeric column 'power'"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        jaxdta.fit(**STUDY | options, counts=COUNTS)


def test_an_offset_without_theta_is_accepted():
    assert not jaxdta.check(**STUDY, counts=COUNTS, choice=Doubled).errors


def test_a_parameter_cannot_be_held_at_its_least_value():
    times = pd.DataFrame({"link_id": ["1"], "travel_time": 8})
    with pytest.raises(InputError, match="--fix steepness needs a finite number above 1, not 1"):
        jaxdta.fit(**STUDY, counts=COUNTS, times=times, cost="conical", fix={"steepness": 1})


def test_learning_with_theta_free_is_refused_under_a_cost_that_biases_it():
    with pytest.raises(InputError, match="only with --cost bpr"):
        jaxdta.fit(**STUDY, counts=COUNTS, cost="conical", dynamics="learning")


class Shorter(jaxdta.PathSizeLogit):
    correction = staticmethod(partial(FewLinks.correction))


def test_a_correction_may_be_any_callable_and_may_replace_the_path_size():
    result = jaxdta.assign(**STUDY, theta=THETA, cost=Power, choice=Shorter)
    assert_allclose(result.links["flow"], own_flows(2.0), 1e-6)


def test_the_generalised_equilibrium_is_refused_for_a_cost_whose_curvature_falls():
    with pytest.raises(InputError, match="generalised needs --cost bpr"):
        jaxdta.assign(**STUDY, theta=THETA, cost="conical", equilibrium="generalised")
