"""Starting flows and lattice bases for one day, on the host."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jaxdta.network.feasibility import flows_near, possible_columns, raise_conflict
from jaxdta.network.lattice import reduce_columns
from jaxdta.sampling.system import FlowModel

# How far the order of the routes varies between bases, on a log scale, besides Poisson noise.
_SHUFFLE = 0.3


class Plan(NamedTuple):
    """`moves` holds the bases one after another, and `spread` each move's rough standard step."""

    starts: Int[np.ndarray, "start variable"]
    moves: sparse.csr_array
    spread: Float[np.ndarray, " move"]
    typical: Float[np.ndarray, " variable"]


def plan_day(
    model: FlowModel,
    day: int,
    counts: Int[np.ndarray, " link"],
    n_starts: int,
    n_bases: int,
    random: np.random.Generator,
) -> Plan:
    """Raises `Infeasible` if no flows produce the counts."""
    system = model.constraints(counts)
    live = system.most > 0
    allowed = system.matrix[:, live]
    live[live] = possible_columns(allowed, system.target)
    matrix = system.matrix[:, live]
    if not reduce_columns(matrix).holds(system.target):
        raise_conflict(day, allowed, system.target, system.links)
    sums, typical = system.sums[:, live], model.typical(system, live)[live]

    starts = []
    for _ in range(n_starts):
        start = flows_near(matrix, system.target, random.poisson(typical), system.most[live])
        if start is None:
            raise_conflict(day, allowed, system.target, system.links)
        starts.append(sums @ start + system.offset)

    # A move needs room in its pivots, so they are the routes that have the most flow on some day.
    bases = []
    for _ in range(n_bases):
        order = np.argsort(
            -random.poisson(typical) - random.lognormal(0, _SHUFFLE, len(typical)) * typical
        )
        bases.append(reduce_columns(matrix[:, order]).moves @ sums[:, order].T)
    moves = sparse.csr_array(sparse.vstack(bases))
    moves.eliminate_zeros()
    typical = sums @ typical + system.offset
    curvature = moves.power(2) @ model.curvature(typical)
    return Plan(np.array(starts), moves, np.maximum(curvature, 1e-12) ** -0.5, typical)
