import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxdta
from jaxdta import Counts, Demand, InputError, Network
from jaxdta.inference.rounds import Standing, plan_round, round_on_device
from jaxdta.workflows.fitting.calibrate import Search


def small_case(seed, side=3, zones=4, days=6, counted=0.6):
    """A congested grid of its own, whose routes are to be generated."""
    random, node = np.random.default_rng(seed), np.arange(side * side).reshape(side, side)
    one = np.r_[node[:, :-1].ravel(), node[:-1].ravel()]
    other = np.r_[node[:, 1:].ravel(), node[1:].ravel()]
    n_links = 2 * len(one)
    ends = np.r_[one, other], np.r_[other, one]
    network = Network(range(n_links), *ends, random.uniform(1, 2, n_links), 150, 0.15, 4)
    places = np.linspace(0, side * side - 1, zones).astype(int)
    origin, destination = np.array([(a, b) for a in places for b in places if a != b]).T
    trips = random.uniform(40, 120, len(origin))
    graph = jaxdta.road_graph(network, origin.astype(str), destination.astype(str))
    costs = network.free_flow_time * random.lognormal(0, 0.3, (8, n_links))
    flow = np.mean([jaxdta.shortest_routes(graph, cost).incidence.T @ trips for cost in costs], 0)
    links = np.sort(random.choice(n_links, int(counted * n_links), replace=False))
    values = random.poisson(flow[links] + 12, (days, len(links))).astype(float)
    values[1:][random.random((days - 1, len(links))) < 0.05 * (seed % 2)] = np.nan
    prior = Demand(origin, destination, trips * random.lognormal(0, 0.3, len(trips)))
    return {"network": network, "demand": prior, "counts": Counts(links, values, np.arange(days))}


def _untied(table):
    """Rounding decides which of two links with the same flow is suggested first."""
    return table.assign(count_next=np.sort(table["count_next"])) if "count_next" in table else table


def assert_same_fit(found, expected, tolerance=1e-6):
    assert found.summary["warnings"] == expected.summary["warnings"]
    assert found.summary["converged"] == expected.summary["converged"]
    assert_allclose(found.summary["log_likelihood"], expected.summary["log_likelihood"], tolerance)
    for name in ("od", "links", "parameters"):
        tables = (_untied(getattr(fit, name)) for fit in (found, expected))
        pd.testing.assert_frame_equal(*tables, rtol=tolerance, atol=tolerance)


def test_different_networks_in_shared_lanes_get_the_estimates_of_single_fits():
    cases = [small_case(1), small_case(1) | {"counts": "absent"}]
    cases += [small_case(2, side=4, zones=6, days=9), small_case(3)]
    grid, failed, larger, another = jaxdta.fit_many(cases, lanes=2)
    assert isinstance(failed, InputError)
    assert_same_fit(grid, jaxdta.fit(**cases[0]))
    assert_same_fit(another, jaxdta.fit(**cases[3]))
    assert larger.summary["converged"]
    assert (len(larger.od), len(larger.links)) == (30, 48)
    with pytest.raises(InputError, match="tables only"):
        jaxdta.numpyro_model(grid)


def test_new_counts_of_a_similar_size_compile_nothing(caplog):
    jaxdta.fit(**small_case(1))
    with jax.log_compiles():
        jaxdta.fit(**small_case(1) | {"counts": small_case(4, days=8, counted=0.7)["counts"]})
    assert not [record for record in caplog.records if "Compiling" in record.message]


@pytest.fixture(scope="module")
def a_round():
    solution = jaxdta.fit(**small_case(1)).calibrations[0].solution
    problem, assumptions = solution.problem, solution.unknowns.assumptions
    effort, _ = plan_round(problem, assumptions, 0)
    at = Standing.of(solution.progress)
    at = at._replace(effects=at.effects | {"scale": at.effects["scale"] + 0.2})
    return jax.device_put((problem, assumptions, at, effort))


def test_a_round_makes_no_trip_to_the_host(a_round):
    with jax.transfer_guard("disallow"):
        outcome, _ = round_on_device(*a_round, Search().step)
    assert outcome.descent.evaluations > 1
    program = str(jax.make_jaxpr(lambda given: round_on_device(*given, Search().step))(a_round))
    assert "while" in program
    assert "callback" not in program


def test_a_round_passes_through_vmap(a_round):
    """As on a GPU. These matrices are small enough for jaxlib to factor them in one thread."""
    problem, assumptions, at, effort = a_round
    other = at._replace(effects=at.effects | {"scale": at.effects["scale"] - 0.5})

    def outcome(at):
        return round_on_device(problem, assumptions, at, effort, Search().step)[0]

    both = jax.jit(jax.vmap(outcome))(jax.tree.map(lambda *parts: np.stack(parts), at, other))
    for lane, one in enumerate((at, other)):
        for stack, leaf in zip(*map(jax.tree.leaves, (both, outcome(one))), strict=True):
            assert_allclose(stack[lane], leaf, 1e-5, 1e-7)
