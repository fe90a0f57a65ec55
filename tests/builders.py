"""Small networks, and slow, obvious references for the fast paths."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from scipy import optimize, special, stats

from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.network.values import Network


class Town(NamedTuple):
    network: Network
    routes: RouteSet
    demand: np.ndarray


def network_of(ends: Sequence[tuple], time: Iterable[float], closed: Iterable = ()) -> Network:
    """Links without congestion."""
    tail, head = np.array(ends).astype(str).T
    n = len(ends)
    free = np.full(n, np.inf), np.zeros(n), np.ones(n)
    ids = np.arange(n).astype(str)
    return Network(ids, tail, head, np.array(time, float), *free, {}, frozenset(map(str, closed)))


def route_set(links: Sequence[Sequence[int]], pair: Sequence[int], n_links: int) -> RouteSet:
    starts = np.cumsum([0, *map(len, links)])
    flat = np.array([link for route in links for link in route], int)
    return RouteSet(incidence_matrix(starts, flat, n_links), np.array(pair), max(pair) + 1)


def link_lists(routes: RouteSet) -> list[list[int]]:
    return [routes.incidence.indices[a:b].tolist() for a, b in pairwise(routes.incidence.indptr)]


def all_routes(network: Network, origin: str, destination: str) -> list[list[int]]:
    """Every route without a loop, over open links and through open nodes."""

    def onward(visited: list[str]) -> Iterable[list[int]]:
        node = visited[-1]
        if node == destination:
            yield []
        elif node == origin or node not in network.closed_nodes:
            leaving = (network.from_node == node) & np.isfinite(network.free_flow_time)
            for link in np.flatnonzero(leaving).tolist():
                if network.to_node[link] not in visited:
                    yield from ([link, *rest] for rest in onward([*visited, network.to_node[link]]))

    return list(onward([origin]))


def town(seed: int = 0) -> Town:
    """A congested one-way grid of 3 by 3 nodes, entered by a road of 8 links from node 9.

    Routes are shuffled, and some fill two tiles. Two pairs face the same choice, one pair has a
    single route, and no route uses the last link.
    """
    random = np.random.default_rng(seed)
    ends = [(n, n + 1) for n in range(9) if n % 3 < 2] + [(n, n + 3) for n in range(6)]
    ends += [*pairwise([*range(9, 17), 0]), (8, 0)]
    n = len(ends)
    plain = network_of(ends, random.uniform(1, 2, n))
    pairs = [(0, 8), (9, 8), (0, 4), (1, 8), (3, 5), (12, 7), (4, 8)]
    listed = [
        (route, pair)
        for pair, (origin, destination) in enumerate(pairs)
        for route in all_routes(plain, str(origin), str(destination))
        if n - 1 not in route
    ]
    links, pair = zip(*(listed[i] for i in random.permutation(len(listed))), strict=True)
    congestion = random.uniform(40, 90, n), np.full(n, 0.15), np.full(n, 4.0)
    network = Network(
        plain.link_ids, plain.from_node, plain.to_node, plain.free_flow_time, *congestion
    )
    return Town(network, route_set(links, pair, n), random.integers(20, 70, len(pairs)) * 1.0)


def figure_of_eight() -> tuple[RouteSet, np.ndarray]:
    """Hazelton's example: one pair with four routes, and the links' costs."""
    return route_set([[0, 2], [0, 3], [1, 2], [1, 3]], [0] * 4, 4), np.array([4.0, 5, 4, 5])


def dense_logit(routes: RouteSet, link_cost, theta: float, offset=0.0) -> np.ndarray:
    utility = offset - theta * (routes.incidence.toarray() @ np.asarray(link_cost))
    probability = np.empty(len(routes))
    for pair in range(routes.n_pairs):
        probability[routes.pair == pair] = special.softmax(utility[routes.pair == pair])
    return probability


def dense_path_size(routes: RouteSet, length: np.ndarray) -> np.ndarray:
    uses = routes.incidence.toarray()
    users = np.array([uses[routes.pair == pair].sum(axis=0) for pair in routes.pair])
    return (uses / np.maximum(users, 1)) @ length / (uses @ length)


def dense_cost(network: Network, flow) -> np.ndarray:
    load = np.maximum(flow, 0) / network.capacity
    delay = np.where(np.isfinite(network.capacity), network.alpha * load**network.beta, 0)
    return network.free_flow_time * (1 + delay)


def dense_loading(case: Town, theta: float, flow, offset=0.0) -> np.ndarray:
    """The link flows of travellers who choose on the costs of `flow`."""
    probability = dense_logit(case.routes, dense_cost(case.network, flow), theta, offset)
    return (case.demand[case.routes.pair] * probability) @ case.routes.incidence.toarray()


def dense_equilibrium(case: Town, theta: float, offset=0.0) -> np.ndarray:
    """A general root finder, which serves for a gentle theta."""
    start = dense_loading(case, 0, np.zeros(len(case.network.link_ids)))
    return optimize.fsolve(lambda x: dense_loading(case, theta, x, offset) - x, start, xtol=1e-12)


def dense_moments(routes: RouteSet, mean, variance, probability) -> tuple[np.ndarray, np.ndarray]:
    """By the law of total variance: a multinomial split of each pair's random demand."""
    uses, probability = routes.incidence.toarray(), np.asarray(probability)
    of_routes = np.zeros((len(routes), len(routes)))
    for pair in range(routes.n_pairs):
        p = probability * (routes.pair == pair)
        of_routes += mean[pair] * (np.diag(p) - np.outer(p, p)) + variance[pair] * np.outer(p, p)
    return (mean[routes.pair] * probability) @ uses, uses.T @ of_routes @ uses


def dense_log_likelihood(mean, covariance, values, lasting=0.0) -> float:
    """One Gaussian density for all the counts of all the days."""
    days, n = values.shape
    shared = np.kron(np.ones((days, days)), np.broadcast_to(lasting, (n, n)))
    joint, seen = np.kron(np.eye(days), covariance) + shared, ~np.isnan(values.ravel())
    law = stats.multivariate_normal(np.tile(mean, days)[seen], joint[np.ix_(seen, seen)])
    return float(law.logpdf(values.ravel()[seen]))


def central_difference(function: Callable, point, direction, step: float = 1e-5):
    """The derivative along `direction`, for trees of arrays."""

    def at(distance: float):
        return function(jax.tree.map(lambda x, d: x + distance * d, point, direction))

    return jax.tree.map(lambda up, down: (up - down) / (2 * step), at(step), at(-step))


def assert_gradient(function: Callable, point, rtol: float = 1e-6) -> None:
    """Check a scalar function's gradient by each array of `point`, along a random direction."""
    random = np.random.default_rng(0)
    value_and_gradient = jax.jit(jax.value_and_grad(function))
    leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, point))
    gradient = jax.tree.leaves(value_and_gradient(structure.unflatten(leaves))[1])
    for number, leaf in enumerate(leaves):
        direction = [np.zeros_like(other) for other in leaves]
        direction[number] = random.normal(size=leaf.shape) * leaf
        slope = central_difference(
            lambda moved: value_and_gradient(structure.unflatten(moved))[0], leaves, direction
        )
        np.testing.assert_allclose(np.vdot(gradient[number], direction[number]), slope, rtol, 1e-8)


def assert_moments(draws, mean, covariance) -> None:
    """Check the draws' mean and covariance to five standard errors, estimated from the draws."""
    centred = np.asarray(draws) - mean
    products = centred[:, :, None] * centred[:, None, :] - covariance
    for errors in centred, products:
        allowed = 5 * errors.std(axis=0) / np.sqrt(len(errors)) + 1e-9
        np.testing.assert_array_less(abs(errors.mean(axis=0)), allowed)
