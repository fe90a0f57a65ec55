"""Routes as a tree, in which those that begin alike can share their first links.

One search from an origin finds far fewer nodes than its routes have links, so the tree of a city
is many times smaller than its routes-by-links matrix, and as much quicker to sum over.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int, Num

# Paths listed at a time: few enough for the CPU's cache.
_WALKERS = 2**14


@dataclass(frozen=True, eq=False)
class RouteTree:
    """Node 0 is the root. Any other stands for its `parent`'s links, followed by its own `link`.

    The nodes with d links are those from `levels[d]` to before `levels[d + 1]`.
    """

    parent: Int[np.ndarray, " node"]
    link: Int[np.ndarray, " node"]
    levels: Int[np.ndarray, " depth+1"]
    end: Int[np.ndarray, " route"]
    n_links: int

    def depth(self, nodes: Int[np.ndarray, " chosen"]) -> Int[np.ndarray, " chosen"]:
        depths = np.arange(len(self.levels) - 1, dtype=np.min_scalar_type(len(self.levels)))
        return np.repeat(depths, np.diff(self.levels))[nodes].astype(np.int32)

    def node_sums(self, values: Num[np.ndarray, " link"]) -> Num[np.ndarray, " node"]:
        """The sum over each node's links, in travel order."""
        if values.shape != (self.n_links,):
            raise ValueError(f"Give a value for each of {self.n_links} links, not {values.shape}.")
        sums = np.zeros(len(self.parent), values.dtype)
        for level in self._below_root():
            np.add(sums.take(self.parent[level]), values.take(self.link[level]), out=sums[level])
        return sums

    def loading(self, flow: Float[np.ndarray, " route"]) -> Float[np.ndarray, " link"]:
        """The sum over each link's routes."""
        through, loading = np.zeros(len(self.parent)), np.zeros(self.n_links)
        np.add.at(through, self.end, flow)
        for level in reversed(self._below_root()):
            np.add.at(through[: level.start], self.parent[level], through[level])
            np.add.at(loading, self.link[level], through[level])
        return loading

    def listed(
        self, routes: Int[np.ndarray, " chosen"] | slice = slice(None)
    ) -> tuple[Int[np.ndarray, " chosen+1"], Int[np.ndarray, " entry"]]:
        """Where each of these routes starts in a list of their links, and that list."""
        end = self.end[routes]
        return paths_to(end, self.depth(end), self.parent, self.link)

    def outer_links(self) -> tuple[Int[np.ndarray, " first"], Int[np.ndarray, " last"]]:
        """The links on which some route begins, and those on which one ends."""
        return self.link[1:][self.parent[1:] == 0], self.link[self.end[self.end > 0]]

    def select(self, keep: Bool[np.ndarray, " route"] | Int[np.ndarray, " kept"]) -> "RouteTree":
        """These routes, without the nodes that only the others need."""
        end, needed = self.end[keep], np.zeros(len(self.parent), bool)
        needed[0] = needed[end] = True
        kept = [np.zeros(1, np.int32)]
        for level in reversed(self._below_root()):
            if len(nodes := np.flatnonzero(needed[level]) + level.start):
                needed[self.parent.take(nodes)] = True
                kept.insert(1, nodes.astype(np.int32))
        levels, nodes = np.cumsum([0, *map(len, kept)]), np.concatenate(kept)
        return replace(self, end=end)._renumbered(nodes, levels)

    def _renumbered(
        self, nodes: Int[np.ndarray, " kept"], levels: Int[np.ndarray, " depth+1"]
    ) -> "RouteTree":
        place = np.empty(len(self.parent), np.int32)
        place[nodes] = np.arange(len(nodes), dtype=np.int32)
        parent = place[self.parent[nodes]]
        return RouteTree(parent, self.link[nodes], levels, place[self.end], self.n_links)

    def _below_root(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.levels[1:].tolist())]


def route_tree(
    parent: Int[np.ndarray, " node"],
    link: Int[np.ndarray, " node"],
    end: Int[np.ndarray, " route"],
    n_links: int,
) -> RouteTree:
    """The tree of nodes in any order, but for the root, which is first and is its own parent."""
    depth, above = (np.arange(len(parent)) > 0).astype(np.int32), parent.astype(np.intp)
    while above.any():  # each pass doubles the distance to the node above
        depth += depth.take(above)
        above = above.take(above)
    levels = np.cumsum(np.append(0, np.bincount(depth)))
    order = np.argsort(depth.astype(np.min_scalar_type(len(levels))), kind="stable")
    return RouteTree(parent, link.astype(np.int32), levels, end, n_links)._renumbered(order, levels)


def listed_tree(
    starts: Int[np.ndarray, " route+1"], links: Int[np.ndarray, " entry"], n_links: int
) -> RouteTree:
    """The tree in which route `r` has a branch of its own, `links[starts[r]:starts[r + 1]]`."""
    driven, parent = np.diff(starts) > 0, np.arange(-1, len(links))
    parent[0] = parent[starts[:-1][driven] + 1] = 0
    return route_tree(parent, np.insert(links, 0, 0), starts[1:] * driven, n_links)


def join_trees(trees: Sequence[RouteTree]) -> RouteTree:
    """The routes of all the trees, in turn."""
    if len(trees) == 1:
        return trees[0]
    sizes = np.zeros((max(len(tree.levels) for tree in trees) - 1, len(trees)), int)
    for at, tree in enumerate(trees):
        sizes[1 : len(tree.levels) - 1, at] = np.diff(tree.levels[1:])
    sizes[0, -1] = 1  # they share the root
    firsts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    parent, link = np.zeros(sizes.sum(), np.int32), np.zeros(sizes.sum(), np.int32)
    ends = []
    for tree, first in zip(trees, firsts.T, strict=True):
        shift = (first[: len(tree.levels) - 1] - tree.levels[:-1]).astype(np.int32)
        for above, level in enumerate(tree._below_root()):
            moved = slice(first[above + 1], first[above + 1] + level.stop - level.start)
            parent[moved], link[moved] = tree.parent[level] + shift[above], tree.link[level]
        ends.append(tree.end + shift[tree.depth(tree.end)])
    levels = np.append(firsts[:, 0], len(parent))
    return RouteTree(parent, link, levels, np.concatenate(ends), trees[0].n_links)


def paths_to(
    nodes: Int[np.ndarray, " path"],
    lengths: Int[np.ndarray, " path"],
    parent: Int[np.ndarray, " node"],
    label: Int[np.ndarray, " node"],
) -> tuple[Int[np.ndarray, " path+1"], Int[np.ndarray, " entry"]]:
    """List the labels on paths of these lengths down to `nodes`; first, where each path starts."""
    starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
    labels = np.empty(starts[-1], np.int32)
    for first in range(0, len(nodes), _WALKERS):
        # Longest first, so that those still walking back are always the first ones.
        own = lengths[first : first + _WALKERS]
        order = first + np.argsort(own.astype(np.min_scalar_type(own.max())), kind="stable")[::-1]
        node, place = nodes[order], starts[order + 1]
        for walking in (len(own) - np.cumsum(np.bincount(own))[:-1]).tolist():
            node, place = node[:walking].astype(np.intp), place[:walking] - 1
            labels[place], node = label.take(node), parent.take(node)
    return starts, labels
