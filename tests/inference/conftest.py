from typing import NamedTuple

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from jaxdta import Counts, Demand, Routes
from jaxdta.inference.linearised import linearise
from jaxdta.inference.posterior import posterior
from jaxdta.inference.problem import Effects
from jaxdta.inference.rounds import first_spreads, on_device, settle
from jaxdta.workflows.problem_setup import build_problem
from jaxdta.workflows.specification import Specification
from jaxdta.workflows.study import load_study
from tests import builders


class Point(NamedTuple):
    """A small problem at arbitrary effects, with everything that a round builds there."""

    problem: object
    assumptions: object
    effects: Effects
    state: object
    jacobian: object
    linear: object
    spreads: object
    posterior: object

    def moved(self, vector):
        """Effects from a vector, the cost effects shrinking with theta as they do in a fit."""
        effects = ravel_pytree(self.effects)[1](vector)
        shrink = jax.numpy.exp(-self.jacobian.elasticity * (effects.theta - self.effects.theta))
        return effects._replace(cost=effects.cost * shrink)

    def dense_jacobian(self, of_state):
        """Differentiate through the equilibrium solver, one effect at a time."""

        def function(vector):
            effects = self.moved(vector)
            return of_state(effects, self.problem.settle(effects, self.state.flow, 1e-12))

        return np.asarray(jax.jit(jax.jacfwd(function))(ravel_pytree(self.effects)[0]))

    def diagonal(self, variances):
        spread = self.problem.pairs.spread_out(variances, len(self.state.flow))
        return np.asarray(ravel_pytree(spread)[0])


def make_point(days, robust, law):
    case, random = builders.town(), np.random.default_rng(1)
    origin, destination = np.array(list("aabbccd")), np.array(list("wxwyxzz"))
    incidence, pair = case.routes.incidence, case.routes.pair
    ids = np.arange(len(pair)).astype(str)
    routes = Routes(ids, origin[pair], destination[pair], incidence.indptr, incidence.indices)
    demand = Demand(origin, destination, case.demand)
    options = {"choice": "logit", "weights": None, "hours": 1.0, "close_zones": False}
    study = load_study(case.network, demand, routes, **options)
    links = np.array([0, 3, 5, 7, 8, 12])
    flow = builders.dense_equilibrium(case, 0.8)
    counts = Counts(links, random.poisson(1.1 * flow[links], (days, 6)), np.arange(days))
    specification = Specification(robust, law=law)
    problem, _ = build_problem(study, counts, specification, study.routing.usable, 6.0)
    assumptions = specification.assumptions(counts)
    wobble = [random.normal(0, 0.1, size) for size in (4, 4, 7, len(flow))]
    effects = Effects(*on_device(0.05, *wobble, 1.8, -3.0, -0.05))
    if not robust:
        effects = effects._replace(cost=0 * effects.cost)
    state = settle(problem, effects, jax.device_put(flow))
    jacobian, linear = linearise(problem, assumptions, effects, state, *on_device(1.0, 1.0))
    parts = effects, state, jacobian, linear, first_spreads(assumptions, len(problem.counted))
    return Point(problem, assumptions, *parts, posterior(problem, assumptions, *parts))


@pytest.fixture(scope="session")
def lone():
    """The robust model with one count a link."""
    return make_point(1, True, "poisson")


@pytest.fixture(scope="session")
def repeated():
    """The plain model with negative binomial demand and many days."""
    return make_point(40, False, "negative-binomial")
