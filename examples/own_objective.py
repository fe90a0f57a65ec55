"""Fit the example town with an objective and an optax loop of your own.

The model scales the prior overall, by origin and by destination. It also has theta, the
dispersion of demand, a factor common to a day, and daily and lasting errors on each link.
Gradients pass through the equilibrium by the implicit function theorem.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdta

jax.config.update("jax_enable_x64", True)

town = Path(__file__).parent / "town"
network = jaxdta.read_network(town / "links.csv")
prior = jaxdta.read_demand(town / "demand.csv")
(counts,) = jaxdta.read_counts(town / "counts.csv", network)
zones, (origin, destination) = np.unique([prior.origin, prior.destination], return_inverse=True)

# On the host, once: the routes that are shortest under some disturbed costs, and their indices.
graph = jaxdta.road_graph(network, prior.origin, prior.destination)
routes = jaxdta.shortest_routes(graph, network.free_flow_time)
for factor in np.random.default_rng(0).lognormal(0, 0.3, (50, len(network.link_ids))):
    routes = routes.join(jaxdta.cheaper_routes(graph, routes, factor * network.free_flow_time))
data = (
    jaxdta.index_routes(routes),
    jaxdta.index_links(routes, counts.links),
    jaxdta.bpr(network),
    jaxdta.arrange_days(counts.values),
)


def demand_of(logs):
    by_zone = logs["origin"][origin] + logs["destination"][destination]
    return prior.trips * jnp.exp(logs["scale"] + by_zone)


def objective(logs, data):
    route_index, link_index, cost, days = data
    demand = demand_of(logs)
    state = jaxdta.equilibrium(route_index, cost, jaxdta.Logit(jnp.exp(logs["theta"])), demand)
    law = jaxdta.NegativeBinomial(jnp.exp(logs["dispersion"]))
    mean, covariance = jaxdta.link_moments(link_index, demand, state.probability, law)
    # Errors are sized by the counts: sized by `mean`, they would reward a fit for inflating it.
    level = days.average
    daily = jnp.diag(1 + (jnp.exp(logs["count_sd"]) * level) ** 2)
    daily += jnp.exp(2 * logs["day_sd"]) * jnp.outer(level, level)
    lasting = jnp.diag(20**2 + (0.1 * level) ** 2)
    penalty = jnp.sum(logs["origin"] ** 2 + logs["destination"] ** 2) / (2 * 0.3**2)
    return penalty - jaxdta.gaussian_log_likelihood(mean, covariance + daily, days, lasting)


optimiser = optax.adam(0.05)


# The indices are an argument: as constants of a jitted function they would slow its compilation.
@jax.jit
def step(logs, optimiser_state, data):
    value, gradient = jax.value_and_grad(objective)(logs, data)
    updates, optimiser_state = optimiser.update(gradient, optimiser_state)
    return optax.apply_updates(logs, updates), optimiser_state, value


start = {"scale": 1, "theta": 0.5, "dispersion": 0.01, "count_sd": 0.05, "day_sd": 0.05}
start |= {"origin": np.ones(len(zones)), "destination": np.ones(len(zones))}
logs = jax.tree.map(np.log, start)
optimiser_state = optimiser.init(logs)
for number in range(201):
    logs, optimiser_state, value = step(logs, optimiser_state, data)
    if number % 50 == 0:
        print(f"step {number}: objective {value:.1f}, theta {np.exp(logs['theta']):.2f}")

truth = jaxdta.read_demand(town / "true_demand.csv").trips
for name, trips in (("prior", prior.trips), ("estimate", demand_of(logs))):
    print(f"error of the {name}: {np.sqrt(np.mean((trips - truth) ** 2)) / truth.mean():.0%}")
