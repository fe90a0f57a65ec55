"""Signs that counts, demand and a network do not belong together, before a fit or after it."""

import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from jaxdta.errors import name_some
from jaxdta.model.costs import cost_on_host
from jaxdta.network.route_set import RouteSet
from jaxdta.network.values import Counts, Network
from jaxdta.workflows.given.study import Study

# A prior that is off by more than this factor suggests different units or periods.
_ODD_SCALE = 1.7
_ODD_DELAY = 10
# The share of a junction's flow that may go missing, besides chance.
_IMBALANCE = 0.2


def unrouted_counts(network: Network, counts: Counts, routes: RouteSet) -> Iterator[str]:
    unused = ~routes.used_links()[counts.links]
    if (stray := unused & (np.nanmax(counts.values, axis=0) > 0)).any():
        yield (
            "No route uses these counted links, so the fit cannot reproduce their counts: "
            f"{name_some(network.link_ids[counts.links[stray]])}. Check their costs and "
            "directions, or give routes over them."
        )


def imbalance(
    network: Network, counts: Counts, means: Float[np.ndarray, " counted"], routes: RouteSet
) -> Iterator[str]:
    """Name the junctions where all links are counted, no trip begins or ends, and flow is lost."""
    if network.from_node is None or network.to_node is None:
        return
    nodes, (tail, head) = np.unique([network.from_node, network.to_node], return_inverse=True)
    count = np.full(len(tail), np.nan)
    count[counts.links] = means
    into, out_of = (np.bincount(end, count, len(nodes)) for end in (head, tail))
    first, last = routes.tree.outer_links()
    lost = abs(into - out_of)
    lost[tail[first]] = lost[head[last]] = 0
    allowed = _IMBALANCE * np.maximum(into, out_of) + 4 * np.sqrt(into + out_of)
    if len(odd := np.flatnonzero(lost > allowed)):
        places = (f"{nodes[n]} ({into[n]:,.0f} in, {out_of[n]:,.0f} out)" for n in odd)
        yield (
            f"The counts cannot balance at these nodes: {name_some(places)}. A detector there is "
            "wrong, or the network lacks a link."
        )


def other_hours(study: Study, ratio: float, flow: Float[np.ndarray, " link"]) -> Iterator[str]:
    """`ratio` is the trips that the counts imply, over the prior's."""
    if ratio > 0 and abs(math.log(ratio)) > math.log(_ODD_SCALE):
        yield (
            f"The counts imply {ratio:.2g} times the prior's trips. Check that both cover the same "
            "length of time and the same vehicles."
        )
    free, congested = (cost_on_host(study.cost, share * flow) for share in (0, 1))
    if flow @ congested > _ODD_DELAY * (free_total := flow @ free):
        yield (
            f"Congestion makes trips {flow @ congested / free_total:,.0f} times as costly "
            "as in free flow. Capacities are hourly: if the trips cover longer, give --hours."
        )
