import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdta.model.demand_laws import Fixed, NegativeBinomial, Poisson
from jaxdta.model.moments import index_links
from jaxdta.model.process import (
    conditional_moments,
    first_day,
    next_day,
    sample_days,
    stability_margin,
)
from tests.builders import assert_gradient, assert_moments
from tests.dynamic_builders import dense_system, eight_process, learning


@pytest.mark.parametrize("law", [Poisson(), Fixed()], ids=["poisson", "fixed"])
def test_the_next_day_has_the_conditional_moments(law):
    routes, process = eight_process(learning(0.4, 0.3), law, scale=0.1)
    today = eqx.filter_jit(first_day)(jax.random.key(0), process, jnp.array([20.0, 12, 8, 15]))
    keys = jax.random.split(jax.random.key(1), 20_000)
    draws = jax.jit(jax.vmap(lambda key: next_day(key, process, today).route_flow))(keys)
    share = today.route_flow / process.demand
    moments = conditional_moments(process, index_links(routes), share, today.memory)
    assert_moments(np.asarray(draws) @ routes.incidence, *map(np.asarray, moments))


def test_fixed_demand_keeps_its_travellers_and_memory_holds_the_last_days():
    _, process = eight_process(learning(0.4, 0.0, memory=3), Fixed())
    start = eqx.filter_jit(first_day)(jax.random.key(0), process, jnp.ones(4))
    last, flows = sample_days(jax.random.key(1), process, start, 10)
    np.testing.assert_array_equal(flows[:, 0] + flows[:, 1], 400)
    even_mean = np.mean([process.cost(flow) for flow in flows[-3:]], axis=0)
    np.testing.assert_allclose(process.learning.recall(last.memory), even_mean)


def test_other_demand_laws_are_refused():
    with pytest.raises(ValueError, match="Fixed or Poisson"):
        eight_process(learning(0.4, 0.3), NegativeBinomial(0.1))


def test_an_even_mean_without_habit_is_stable_below_its_days():
    bounds = [1 / learning(1, 0, days).amplification() for days in (1, 4)]
    np.testing.assert_allclose(bounds, [1, 4], 1e-5)


@pytest.mark.parametrize("rule", [(0.7, 0.6, None), (0.6, 0.3, 4), (0.9, 0.9, 4)], ids=str)
def test_the_margin_is_zero_where_the_transition_stops_shrinking(rule):
    routes, process = eight_process(learning(*rule))
    used = 1 - float(stability_margin(process, process.equilibrium().flow))
    # Scaling the cost's slope alone leaves the equilibrium where it is.
    transition, _ = dense_system(routes, process)
    stay = (1 - rule[0]) * np.eye(4)
    transition[:4, :4] = stay + (transition[:4, :4] - stay) / used
    transition[4:, :4] /= used
    assert abs(np.linalg.eigvals(transition)).max() == pytest.approx(1, abs=1e-5)


def test_the_margin_has_the_right_gradient():
    _, process = eight_process(learning(0.7, 0.6))

    def margin(point):
        moved = eqx.tree_at(lambda p: (p.choice, p.demand, p.learning), process, point)
        return stability_margin(moved, moved.equilibrium().flow)

    assert_gradient(margin, (process.choice, process.demand, process.learning), 1e-5)
