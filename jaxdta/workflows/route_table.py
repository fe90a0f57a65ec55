"""The routes of an equilibrium as a table, which can be read back as input."""

from itertools import pairwise

import numpy as np
import pandas as pd

from jaxdta.io.link_lists import as_item
from jaxdta.network.route_set import row_blocks
from jaxdta.network.route_tree import listed_tree
from jaxdta.workflows.given.loading import Loaded
from jaxdta.workflows.given.study import GivenRoutes, Study


def route_table(study: Study, loaded: Loaded, link_cost: np.ndarray) -> pd.DataFrame:
    """The given routes in their order, or the generated ones by pair, with flows and costs."""
    used_flow = np.asarray(loaded.state.route_flow)[: len(loaded.routes)]
    if isinstance(study.routing, GivenRoutes):
        given = study.routing.routes
        ids, origin, destination = given.route_ids, given.origin, given.destination
        tree = listed_tree(given.starts, given.links, len(link_cost))
        order = np.arange(len(ids))
        flow = np.bincount(study.routing.positions, used_flow, len(ids))
    else:
        order = np.argsort(loaded.routes.pair, kind="stable")
        pair = study.pairs[loaded.routes.pair[order]]
        origin, destination = study.demand.origin[pair], study.demand.destination[pair]
        ids = np.arange(1, len(order) + 1).astype(str)
        tree, flow = loaded.routes.tree, used_flow[order]
    links, link_names = [], np.array(list(map(as_item, study.network.link_ids.tolist())), object)
    for block in row_blocks(len(order)):
        starts, listed = tree.listed(order[block])
        names = link_names[listed].tolist()
        links += [" ".join(names[start:end]) for start, end in pairwise(starts.tolist())]
    columns = {"route_id": ids, "origin": origin, "destination": destination, "links": links}
    cost = tree.node_sums(link_cost)[tree.end[order]]
    return pd.DataFrame(columns | {"flow": flow, "cost": cost})
