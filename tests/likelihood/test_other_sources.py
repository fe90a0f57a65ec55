import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxdta
from tests import builders


@pytest.mark.parametrize("theta", [0.7, 5000.0])
def test_traced_routes_are_multinomial_within_each_pair_even_where_probabilities_underflow(theta):
    case, random = builders.town(), np.random.default_rng(0)
    routes, cost = case.routes, case.network.free_flow_time
    traced, expected = random.poisson(2, len(routes)).astype(float), 0
    for pair in range(routes.n_pairs):
        own = traced[routes.pair == pair]
        log_p = special.log_softmax(-theta * (routes.incidence @ cost)[routes.pair == pair])
        expected += special.gammaln(own.sum() + 1) - special.gammaln(own + 1).sum() + own @ log_p
    arguments = jaxdta.index_routes(routes), jaxdta.Logit(theta), cost, traced
    found = jax.jit(jaxdta.route_sample_log_likelihood)(*arguments)
    assert found == pytest.approx(expected, rel=1e-10)


def test_a_survey_is_multinomial_whatever_its_coverage():
    demand, reported = np.array([40.0, 10, 150]), np.array([3.0, 0, 9])
    expected = stats.multinomial(12, demand / 200).logpmf(reported)
    for coverage in (1, 0.03):
        assert jaxdta.survey_log_likelihood(coverage * demand, reported) == pytest.approx(expected)
