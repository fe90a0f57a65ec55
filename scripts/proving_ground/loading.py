"""Assignment that shares no code with jaxdta. Each gives every pair's share on every link."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.csgraph import dijkstra

from scripts.proving_ground.roads import Roads

Paths = tuple[np.ndarray, np.ndarray]


def user_equilibrium(
    roads: Roads,
    trips: np.ndarray,
    start: np.ndarray | None = None,
    gap: float = 1e-4,
    steps: int = 300,
) -> np.ndarray:
    """Conjugate Frank-Wolfe (Mitradjieva and Lindberg, 2013), to a relative `gap`."""
    if start is None:
        start = _mixed(roads, [roads.shortest_paths(roads.time)], np.ones(1))
    flow = target = trips @ start
    # Shares are dear to update, so only the weights of the start and of each loading are kept.
    weights, target_weights = np.eye(1, steps + 1)[0], np.eye(1, steps + 1)[0]
    loadings: list[Paths] = []
    while len(loadings) < steps:
        cost = roads.cost(flow)
        paths = roads.shortest_paths(cost)
        extreme = _load(roads, paths, trips)
        if cost @ (flow - extreme) <= gap * (cost @ flow):
            break
        loadings.append(paths)
        curved = roads.slope(flow) * (target - flow)
        below = curved @ (extreme - target)
        kept = curved @ (extreme - flow) / below if below else 0.0
        if not 0 < kept < 0.99 or cost @ (kept * target + (1 - kept) * extreme - flow) >= 0:
            kept = 0.0
        target = kept * target + (1 - kept) * extreme
        target_weights *= kept
        target_weights[len(loadings)] = 1 - kept
        step = _line_search(roads, flow, target - flow)
        flow = (1 - step) * flow + step * target
        weights = (1 - step) * weights + step * target_weights
    if not loadings:
        return start
    return weights[0] * start + _mixed(roads, loadings, weights[1 : len(loadings) + 1])


def probit(
    roads: Roads, trips: np.ndarray, sd: float, random: np.random.Generator, draws: int = 150
) -> np.ndarray:
    """Successive averages of shortest paths, under relative errors `sd` in perceived link times."""
    flow, loadings = np.zeros(len(roads.time)), []
    for draw in range(1, draws + 1):
        error = roads.time * (random.lognormal(0, sd, len(flow)) - 1)
        loadings.append(roads.shortest_paths(roads.cost(flow) + error))
        # Later draws weigh more, so that the first, on an empty network, are forgotten.
        flow += 2 / (draw + 1) * (_load(roads, loadings[-1], trips) - flow)
    weights = np.arange(1, draws + 1)
    return _mixed(roads, loadings, weights / weights.sum())


def logit(roads: Roads, trips: np.ndarray, theta: float, steps: int = 80) -> np.ndarray:
    """Logit equilibrium over all efficient paths (Dial, 1971), by successive averages.

    Efficient links lead nearer to the destination. They are chosen once, at the costs of a rough
    user equilibrium, since a changing set would keep the averages from settling.
    """
    flow = trips @ user_equilibrium(roads, trips, gap=1e-2)
    remaining = dijkstra(roads.graph(roads.cost(flow)).T, indices=roads.sinks)
    efficient = remaining[:, roads.arrival] < remaining[:, roads.tail]
    nodes = np.eye(roads.n_nodes)
    leaves, enters = nodes[roads.tail], nodes[roads.arrival]
    # Each pair gets a trace of trips, so that one without any still has shares.
    departures = roads.square(trips + 1e-9).T @ nodes[: roads.n_zones]
    by_destination, divisor, last = 0.0, 1.0, np.inf
    for _ in range(steps):
        weight = efficient * np.exp(-np.minimum(theta * roads.cost(flow), 30))
        onward = _accumulate(nodes[roads.sinks], weight, roads.arrival, leaves)
        turn = _ratio(weight * onward[:, roads.arrival], onward[:, roads.tail])
        loaded = turn * _accumulate(departures, turn, roads.tail, enters)[:, roads.tail]
        miss = np.abs(loaded.sum(axis=0) - flow).sum() / flow.sum()
        by_destination = by_destination + (loaded - by_destination) / divisor
        flow = by_destination.sum(axis=0)
        if miss < 1e-4:
            break
        # Self-regulated averaging (Liu, He and He, 2009).
        divisor, last = divisor + (1.5 if miss >= last else 0.2), miss
    turn = _ratio(by_destination, (by_destination @ leaves)[:, roads.tail])
    moves = np.zeros((roads.n_zones, *nodes.shape))
    moves[:, roads.tail, roads.arrival] = turn
    origin, destination = roads.pairs
    visits = np.linalg.inv(nodes - moves)[destination, origin]
    return np.clip(visits[:, roads.tail] * turn[destination], 0, 1)


def _accumulate(
    source: np.ndarray, weight: np.ndarray, read: np.ndarray, written: np.ndarray
) -> np.ndarray:
    """Sum over all paths from `source` the product of their links' weights, by destination."""
    total = front = source
    while front.any():
        front = (weight * front[:, read]) @ written
        total = total + front
    return total


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, 1)


def _line_search(roads: Roads, flow: np.ndarray, direction: np.ndarray) -> float:
    def derivative(step: float) -> float:
        return direction @ roads.cost(flow + step * direction)

    return 1.0 if derivative(1) <= 0 else brentq(derivative, 0, 1, xtol=1e-8)


def _load(roads: Roads, paths: Paths, trips: np.ndarray) -> np.ndarray:
    return np.bincount(paths[1], trips[paths[0]], len(roads.time))


def _mixed(roads: Roads, loadings: Sequence[Paths], weights: np.ndarray) -> np.ndarray:
    shares = np.zeros((len(roads.pairs[0]), len(roads.time)))
    for paths, weight in zip(loadings, weights, strict=True):
        shares[paths] += weight
    return shares
