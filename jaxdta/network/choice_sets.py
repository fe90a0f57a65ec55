"""Reduce the routes of many pairs to the few distinct choices that they pose.

Choice depends only on how a pair's routes differ. So each route is written as its pair's base
route plus a detour (links gained count +1, links lost -1), and pairs with the same detours share
one choice set. A city's pairs share few sets, since most choices are local.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt64
from scipy import sparse

from jaxdta.network.route_set import RouteSet, distinct, grouping, in_blocks, ranks


class ChoiceSets(NamedTuple):
    """An option is one detour in one set. A set is named by the position of its first option.

    `base` is the position of each pair's base route.
    """

    base: Int[np.ndarray, " pair"]
    detours: sparse.csr_array
    pair_set: Int[np.ndarray, " pair"]
    route_option: Int[np.ndarray, " route"]
    option_route: Int[np.ndarray, " option"]
    option_set: Int[np.ndarray, " option"]
    option_detour: Int[np.ndarray, " option"]


def choice_sets(routes: RouteSet, traits: Float[np.ndarray, " route"] | None = None) -> ChoiceSets:
    """Merge pairs whose routes have the same detours and, if given, the same `traits`."""
    pair = routes.pair
    size = np.bincount(pair, minlength=routes.n_pairs)
    if not size.all():
        raise ValueError(f"Pair {size.argmin()} has no route. Give it one, or leave it out.")
    first = np.cumsum(size) - size
    trait_hash = np.uint64(0) if traits is None else _scramble(traits.view(np.uint64))
    # Order by a generic linear key, so that links common to a pair's routes do not affect it.
    # A tie would mismatch the options of two pairs: keys are as long as sums stay exact.
    keys = np.random.default_rng(0).integers(2**39, 2**40, routes.tree.n_links, np.uint64)
    by_key = np.argsort(routes.along(keys) + (trait_hash >> np.uint64(24)))
    order = by_key[grouping(pair[by_key], routes.n_pairs, np.int8).indices]
    base = order[first]

    route_hash = routes.hashes()
    detour_hash = route_hash - route_hash[base][pair]
    signature = _scramble(detour_hash + trait_hash)
    model_pair, pair_kind = distinct(np.add.reduceat(signature[order], first))

    set_size = size[model_pair]
    set_start = np.cumsum(set_size) - set_size
    option_route = order[np.repeat(first[model_pair], set_size) + ranks(set_size)]
    pair_set = set_start[pair_kind]
    route_option = np.empty(len(pair), dtype=np.int64)
    route_option[order] = np.repeat(pair_set, size) + ranks(size)

    model_option, option_detour = distinct(detour_hash[option_route])
    model_route = option_route[model_option]

    def detours(block: slice) -> sparse.csr_array:
        route = model_route[block]
        return routes.rows(route, np.int8) - routes.rows(base[pair[route]], np.int8)

    return ChoiceSets(
        base=base,
        detours=in_blocks(detours, len(model_route)),
        pair_set=pair_set,
        route_option=route_option,
        option_route=option_route,
        option_set=np.repeat(set_start, set_size),
        option_detour=option_detour,
    )


def _scramble(values: UInt64[np.ndarray, " n"]) -> UInt64[np.ndarray, " n"]:
    """A non-linear mix, so that different sets of detours do not sum to the same hash."""
    odd = np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        values = (values + odd) * odd
        values ^= values >> np.uint64(32)
    return values
