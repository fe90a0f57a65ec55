"""The terms of the exact likelihood's recursion, x_i f(x) = Σ_r A_ir λ_r f(x - A_r).

A state is a vector of counts still to be explained, with -1 for a link that does not matter. Only
the states that the days' counts lead to are listed, which are far fewer than Π (x_i + 1).
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse.csgraph import connected_components

from jaxdta.network.feasibility import Matrix, TooLarge, raise_conflict

# Terms tried times counted links, and the sum of a day's counts over a group of links.
MAX_WORK, MAX_TOTAL = 50_000_000, 10_000
# A term takes about as much time and memory as this many links add to it.
_FEWEST_LINKS = 10


class Level(NamedTuple):
    """States with one sum of counts: f[state] = Σ weight × λ[kind] × f[source], by their keys."""

    state: Int[np.ndarray, " state"]
    source: Int[np.ndarray, "state term"]
    kind: Int[np.ndarray, "state term"]
    weight: Float[np.ndarray, "state term"]


def list_terms(
    matrix: Matrix, counts: Int[np.ndarray, "day link"], most_work: int
) -> tuple[list[Level], Int[np.ndarray, "day group"]]:
    """The levels from the lowest up, and each day's state for each connected group of links.

    The columns of `matrix` are the kinds of route. Key 0 is the state with nothing left.
    """
    order = _link_order(matrix)
    ordered, remaining = matrix[order], counts[:, order].astype(np.int32)
    n_groups, group = connected_components((ordered > 0) @ (ordered > 0).T)
    _require_work(remaining.size * n_groups, most_work)
    roots = np.where(group == np.arange(n_groups)[:, None], remaining[:, None], -1)
    if (total := np.maximum(roots, 0).sum(axis=2).max()) > MAX_TOTAL:
        raise TooLarge(f"A day's counts sum to {total:,}, and the limit is {MAX_TOTAL:,}.")
    levels = _descend(ordered, roots.reshape(-1, len(order)), most_work)
    levels, solvable = _without_dead_ends(levels[::-1])
    keys = _keys(roots)
    for day in np.flatnonzero(~np.isin(keys, solvable).all(axis=1)):
        links = np.flatnonzero(counts[day] >= 0)
        raise_conflict(int(day), matrix[links], counts[day, links], links)
    return levels, keys


def _require_work(work: int, most: int) -> None:
    if work > most:
        raise TooLarge(f"The recursion has more than {most:,} terms times counted links.")


def _link_order(matrix: Matrix) -> Int[np.ndarray, " link"]:
    """Each link in turn has the fewest routes that cross no earlier one, so states stay few."""
    crosses, order = matrix > 0, []
    left, users = np.ones(matrix.shape[1], bool), crosses.sum(axis=1).astype(float)
    for _ in range(len(matrix)):
        order.append(link := users.argmin())
        users -= crosses[:, left & crosses[link]].sum(axis=1)
        users[link], left = np.inf, left & ~crosses[link]
    return np.array(order)


def _keys(states: Int[np.ndarray, "*state link"]) -> Int[np.ndarray, " *state"]:
    """64-bit hashes."""
    salt = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, states.shape[-1]) | 1
    return np.where((states > 0).any(axis=-1), (states + 1) @ salt, 0)


def _descend(matrix: Matrix, roots: Int[np.ndarray, "root link"], most_work: int) -> list[Level]:
    """From the highest level down, take a vehicle off each state's first link that has one."""
    users = (matrix > 0).sum(axis=1)
    kinds = np.argsort(matrix == 0, axis=1, kind="stable")[:, : max(users.max(), 1)]
    columns, waiting = matrix.T.astype(np.int32), defaultdict(list)

    def queue(states: np.ndarray, keys: np.ndarray) -> None:
        sums = np.maximum(states, 0).sum(axis=1)
        for total in np.unique(sums[sums > 0]):
            waiting[total].append((states[sums == total], keys[sums == total]))

    queue(roots, _keys(roots))
    levels, work = [], 0
    while waiting:
        states, keys = map(np.concatenate, zip(*waiting.pop(max(waiting)), strict=True))
        keys, first = np.unique(keys, return_index=True)
        states = states[first]
        link = (states > 0).argmax(axis=1)
        kind = kinds[link, : max(users[link].max(), 1)]
        work += kind.size * max(len(matrix), _FEWEST_LINKS)
        _require_work(work, most_work)
        after, ignored = states[:, None] - columns[kind], states[:, None] < 0
        weight = matrix[link[:, None], kind] * ((after >= 0) | ignored).all(axis=2)
        real = weight > 0
        after, source = np.maximum(after[real], -1), np.zeros(kind.shape, np.int64)
        source[real] = _keys(after)
        queue(after, source[real])
        levels.append(Level(keys, source, kind, weight / states[np.arange(len(link)), link, None]))
    return levels


def _without_dead_ends(levels: list[Level]) -> tuple[list[Level], Int[np.ndarray, " key"]]:
    """Drop the states that no flows produce, and give the keys of the others."""
    keys = np.sort(np.concatenate([[0], *(level.state for level in levels)]))
    solvable, kept = keys == 0, []
    for level in levels:
        real = (level.weight > 0) & solvable[np.searchsorted(keys, level.source)]
        if (alive := real.any(axis=1)).any():
            solvable[np.searchsorted(keys, level.state[alive])] = True
            first = np.argsort(~real[alive], axis=1, kind="stable")[:, : real.sum(axis=1).max()]
            terms = level.source * real, level.kind, level.weight * real
            packed = (np.take_along_axis(part[alive], first, axis=1) for part in terms)
            kept.append(Level(level.state[alive], *packed))
    return kept, keys[solvable]
