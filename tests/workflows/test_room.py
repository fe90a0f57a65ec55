"""Pooled periods that are padded to a batch's room pose the same problem as without it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jaxdta
from jaxdta.workflows.fitting import calibrate
from jaxdta.workflows.fitting.stack import Room, Stack
from tests.builders import network_of

ROOM = Room(roads=5, pairs=4, zones=2)


class Posed(Exception):
    pass


@pytest.fixture
def problem(monkeypatch):
    """Two periods on three links, of which the last two are parallel, with traced routes."""

    def stop(problem, *_):
        raise Posed(problem)

    monkeypatch.setattr(calibrate, "join", lambda footprint: True)
    monkeypatch.setattr(Stack, "padded", lambda stack: Stack(stack.periods, ROOM))
    monkeypatch.setattr(calibrate, "fit_round", stop)
    periods = {"period": ["am", "pm"]}
    with pytest.raises(Posed) as posed:
        jaxdta.fit(
            network=network_of([("a", "b"), ("b", "c"), ("b", "c")], [1, 1, 2]),
            routes=jaxdta.Routes(["1", "2"], ["a", "a"], ["c", "c"], [0, 2, 4], [0, 1, 0, 2]),
            demand=jaxdta.Demand(["a"], ["c"], [100]),
            counts=pd.DataFrame(periods | {"link_id": "1", "count": [60, 70]}),
            route_sample=pd.DataFrame(periods | {"route_id": "2", "count": [5, 6]}),
        )
    return posed.value.args[0]


def test_traces_tell_of_each_periods_own_parallel_links(problem):
    (traces,) = problem.sources
    assert_array_equal(traces.links, [1, 2, ROOM.roads + 1, ROOM.roads + 2])


def test_a_spare_link_shares_no_real_links_cost_error(problem):
    effects = {"cost": np.array([1.0, 2, 3, 0, 0]), "period_cost": np.zeros(2 * ROOM.roads)}
    assert_array_equal(problem.behaviour.cost_error(effects), np.tile(effects["cost"], 2))
