"""A route choice model of your own, through the equilibrium and its gradients.

Here a share of travellers know nothing of the costs, and take any of their routes alike. To change
only the part of utility that does not depend on cost, overriding `offset` is enough.
"""

from functools import partial
from pathlib import Path

import jax
import numpy as np

import jaxdta

jax.config.update("jax_enable_x64", True)


class PartlyInformed(jaxdta.Logit):
    uninformed: jax.Array | float

    def choose(self, options, link_cost):
        """The options' probabilities, and the log-sum that the equilibrium's line search uses.

        Its derivative in an option's cost must be -theta times that option's probability.
        """
        logit, log_sum = super().choose(options, link_cost)
        even, _ = jaxdta.Logit(0.0).choose(options, link_cost)
        mean_utility = -self.theta * options.set_sum(even * options.extra_cost(link_cost))
        return self.mix(logit, even), self.mix(log_sum, mean_utility)

    def response(self, options, link_cost, probability):
        """The linear map from a rise in link costs to the probability that each option loses."""
        lost = super().response(options, link_cost, super().choose(options, link_cost)[0])
        return lambda dearer: self.mix(lost(dearer), 0.0)

    def mix(self, informed, others):
        return (1 - self.uninformed) * informed + self.uninformed * others


town = Path(__file__).parent / "town"
network = jaxdta.read_network(town / "links.csv")
demand = jaxdta.read_demand(town / "true_demand.csv")
graph = jaxdta.road_graph(network, demand.origin, demand.destination)
routes = jaxdta.shortest_routes(graph, network.free_flow_time)
for factor in np.random.default_rng(0).lognormal(0, 0.3, (10, len(network.link_ids))):
    routes = routes.join(jaxdta.cheaper_routes(graph, routes, factor * network.free_flow_time))
data = jaxdta.index_routes(routes), jaxdta.bpr(network), demand.trips


@jax.jit
@partial(jax.value_and_grad, has_aux=True)
def total_time(choice, data):
    route_index, cost, trips = data
    state = jaxdta.equilibrium(route_index, cost, choice, trips)
    return state.flow @ state.cost, state


# A choice model is a pytree, so its gradient is one too, with the same fields.
for share in (0.0, 0.2, 0.4):
    (time, state), slope = total_time(PartlyInformed(0.8, share), data)
    print(
        f"{share:.0%} uninformed: {time:,.0f} minutes in all, and {slope.uninformed / 100:+,.0f} "
        f"for each further 1% (converged: {state.converged})"
    )
