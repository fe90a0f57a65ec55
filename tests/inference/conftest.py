from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree

from jaxdta import Counts, Demand, Routes
from jaxdta.inference.linearised import linearise
from jaxdta.inference.posterior import posterior
from jaxdta.inference.rounds import as_arrays, first_spreads, settle
from jaxdta.workflows.fitting.problem_setup import build_problem
from jaxdta.workflows.fitting.specification import specify
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.fitting.unknowns import unknowns
from jaxdta.workflows.given.inputs import Inputs, load_periods
from jaxdta.workflows.given.routing import first_routes
from tests import builders
from tests.quick import unoptimised


class Point(NamedTuple):
    """A small problem at arbitrary effects, with everything that a round builds there."""

    problem: object
    assumptions: object
    effects: dict
    state: object
    response: object
    linear: object
    spreads: object
    posterior: object

    @property
    def jacobian(self):
        return self.response.jacobian

    def moved(self, vector):
        """Effects from a vector, the cost effects shrinking with theta as they do in a fit."""
        effects = ravel_pytree(self.effects)[1](vector)
        shrink = jax.numpy.exp(
            -self.jacobian.pull.elasticity * (effects["theta"] - self.effects["theta"])
        )
        return effects | {k: effects[k] * shrink for k in effects.keys() & {"cost", "period_cost"}}

    def dense_jacobian(self, of_state):
        """Differentiate through the equilibrium solver, one effect at a time."""

        def function(vector):
            effects = self.moved(vector)
            return of_state(effects, self.problem.settle(effects, self.state.flow, 1e-12))

        return np.asarray(jax.jit(jax.jacfwd(function))(ravel_pytree(self.effects)[0]))

    def dense_rows(self):
        """The Jacobian of the counted flows and of all that the other sources read."""
        problem, behaviour = self.problem, self.problem.behaviour
        here = problem.indices, behaviour, self.effects, self.state.flow

        def rows(effects, state):
            read = effects, state.flow, behaviour.theta(effects) * state.cost
            others = [source.readings(*here).predict(*read) for source in problem.sources]
            return jax.numpy.concatenate([state.flow[problem.counted], *others])

        return self.dense_jacobian(rows)

    def diagonal(self, variances):
        spread = {
            kind: np.full(effect.shape, variances[kind]) for kind, effect in self.effects.items()
        }
        return np.asarray(ravel_pytree(spread)[0])


def other_evidence(case, flow, periods):
    """A little of every kind, in every period."""
    ids, route = case.network.link_ids, case.routes.incidence[[0]].indices
    tables = {
        "times": {
            "link_id": ids[[0, 3, 4]],
            "travel_time": 1.3 * case.network.free_flow_time[[0, 3, 4]],
        },
        "route_sample": {"route_id": ["0", "1", "2"], "count": [9, 4, 2]},
        "turns": {"from_link": ids[route[:1]], "to_link": ids[route[1:2]], "count": [40]},
        "screenlines": {"screenline": ["s"], "links": " ".join(ids[:3]), "count": flow[:3].sum()},
        "zone_totals": {"zone": ["a", "w"], "production": [90, None], "attraction": [None, 80]},
    }
    return {
        name: pd.concat([pd.DataFrame(columns).assign(period=period) for period in periods])
        for name, columns in tables.items()
    } | {
        "survey": pd.DataFrame(
            {"origin": list("aabc"), "destination": list("wxyz"), "count": [3, 1, 0, 2]}
        ),
    }


@unoptimised()
def make_point(days, model, law, periods=(None,), evidence=False):
    case, random = builders.town(), np.random.default_rng(1)
    origin, destination = np.array(list("aabbccd")), np.array(list("wxwyxzz"))
    incidence, pair = case.routes.incidence, case.routes.pair
    ids = np.arange(len(pair)).astype(str)
    routes = Routes(ids, origin[pair], destination[pair], incidence.indptr, incidence.indices)
    demand = Demand(origin, destination, case.demand)
    links = np.array([0, 3, 5, 7, 8, 12])
    flow = builders.dense_equilibrium(case, 0.8)
    counts = [
        Counts(links, random.poisson(1.1 * flow[links], (days, 6)), np.arange(days), None, period)
        for period in periods
    ]
    network = replace(case.network, attributes={"toll": np.arange(len(flow)) % 3})
    other = {"evidence": other_evidence(case, flow, periods), "weights": {"toll": None}}
    other = other if evidence else {}
    stack = Stack(load_periods(Inputs(counts, network, demand, routes, **other)))
    specification = specify(model, "map", law, {}, stack.periods)
    starts = [first_routes(period.study) for period in stack.periods]
    free = unknowns(stack, specification, starts, days > 1)
    problem, _ = build_problem(stack, counts, specification, free, [one.routes for one in starts])
    effects = {
        kind: at + random.normal(0, 0.1, at.shape) for kind, at in sorted(free.first.items())
    }
    if model == "plain":
        effects["cost"] *= 0
    assumptions, state = (
        free.assumptions,
        settle(problem, effects, jax.device_put(stack.links(flow))),
    )
    given, spreads = (
        (problem, assumptions, effects, state),
        first_spreads(assumptions, problem),
    )
    response, linear = linearise(*given, *as_arrays(1.0, 1.0))
    found = posterior(*given, response.jacobian, linear, spreads)
    return Point(*given, response, linear, spreads, found)


@pytest.fixture(scope="session", params=["periods", "everything"])
def lone(request):
    """The robust model with one count a link in two periods; then with all other evidence too."""
    return make_point(1, "robust", "poisson", ("am", "pm"), evidence=request.param == "everything")


@pytest.fixture(scope="session")
def repeated():
    """The plain model with negative binomial demand and many days."""
    return make_point(40, "plain", "negative-binomial")


@pytest.fixture(scope="session")
def one_day():
    """The robust model with one count a link."""
    return make_point(1, "robust", "poisson")
