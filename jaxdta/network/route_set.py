"""The routes of numbered pairs, and their sparse routes-by-links matrix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Num, UInt64
from scipy import sparse

from jaxdta.network.route_tree import RouteTree, join_trees, listed_tree

# The routes whose rows are written out at a time: few enough for the CPU's cache.
_BLOCK = 2**14


@dataclass(frozen=True, eq=False, init=False)
class RouteSet:
    """Routes with the position of each one's pair, given as their `incidence` or their `tree`.

    A city's incidence is many times the size of its tree, so the methods here do without it.
    """

    pair: Int[np.ndarray, " route"]
    n_pairs: int

    def __init__(
        self, incidence: sparse.csr_array | RouteTree, pair: Int[np.ndarray, " route"], n_pairs: int
    ) -> None:
        form = "tree" if isinstance(incidence, RouteTree) else "incidence"
        vars(self).update({form: incidence}, pair=pair, n_pairs=n_pairs)

    def __len__(self) -> int:
        return len(self.pair)

    @property
    def n_entries(self) -> int:
        """The routes' links in all."""
        return int(self.tree.depth(self.tree.end).sum(dtype=np.int64))

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """Routes by links. A row lists its links in travel order."""
        return self.rows(slice(None))

    @cached_property
    def tree(self) -> RouteTree:
        given = self.incidence
        times = given.data.astype(int)
        starts = np.append(0, np.cumsum(times))[given.indptr]
        return listed_tree(starts, np.repeat(given.indices, times), n_columns(given))

    def along(self, values: Num[np.ndarray, " link"]) -> Num[np.ndarray, " route"]:
        """incidence @ values."""
        return self.tree.node_sums(np.asarray(values))[self.tree.end]

    def rows(
        self, routes: Int[np.ndarray, " chosen"] | slice, dtype: type = np.float64
    ) -> sparse.csr_array:
        """incidence[routes]."""
        return incidence_matrix(*self.tree.listed(routes), self.tree.n_links, dtype)

    def crossings(self, links: Int[np.ndarray, " chosen"]) -> sparse.csr_array:
        """incidence[:, links]."""
        return in_blocks(lambda block: self.rows(block)[:, links], len(self))

    def used_links(self) -> Bool[np.ndarray, " link"]:
        used = np.zeros(self.tree.n_links, bool)
        used[self.tree.link[1:]] = True
        return used

    def hashes(self) -> UInt64[np.ndarray, " route"]:
        """hash_rows(incidence)."""
        return self.along(hash_keys(self.tree.n_links))

    def keys(self) -> UInt64[np.ndarray, " route"]:
        """Equal for routes with the same pair and links."""
        return self.hashes() + self.pair.astype(np.uint64)

    def select(self, keep: Bool[np.ndarray, " route"] | Int[np.ndarray, " kept"]) -> "RouteSet":
        return RouteSet(self.tree.select(keep), self.pair[keep], self.n_pairs)

    def moved(self, first: int, n_links: int) -> "RouteSet":
        """The same routes in a wider network, where their links are numbered from `first`."""
        link = self.tree.link + first if first else self.tree.link
        return RouteSet(replace(self.tree, link=link, n_links=n_links), self.pair, self.n_pairs)

    def join(self, other: "RouteSet") -> "RouteSet":
        if not len(other):
            return self
        pair = np.concatenate([self.pair, other.pair])
        return RouteSet(join_trees([self.tree, other.tree]), pair, self.n_pairs)

    def union(self, other: "RouteSet") -> "RouteSet":
        """These routes, followed by those of `other` that are not among them."""
        return self.join(other.select(~pd.Index(other.keys()).isin(self.keys())))

    def least(self, values: Float[np.ndarray, " route"]) -> Float[np.ndarray, " pair"]:
        """Each pair's smallest value; infinite for a pair with no route."""
        least = np.full(self.n_pairs, np.inf)
        np.minimum.at(least, self.pair, values)
        return least

    def log_path_size(self, link_length: Float[np.ndarray, " link"]) -> Float[np.ndarray, " route"]:
        """Log of the share of a route's length that is its own.

        A link that k routes of the pair use counts 1/k for each. A route of no length gets 0.
        """
        by_pair, own = grouping(self.pair, self.n_pairs), np.zeros(len(self))
        for pairs in row_blocks(self.n_pairs, len(self)):
            members = by_pair[pairs]
            own[members.indices] = _own_length(
                self.rows(members.indices, np.int8), entry_rows(members), link_length
            )
        whole = self.along(link_length)
        return np.log(np.divide(own, whole, out=np.ones(len(self)), where=whole > 0))


def _own_length(
    rows: sparse.csr_array, pair: Int[np.ndarray, " route"], link_length: Float[np.ndarray, " link"]
) -> Float[np.ndarray, " route"]:
    """For routes in the order of their pairs, so that a link's users in one pair are adjacent."""
    uses = rows.tocsc()
    uses.sum_duplicates()  # a route that repeats a link is still one user
    user = pair.take(uses.indices)
    opens = np.ones(uses.nnz + 1, bool)
    opens[1:-1] = user[1:] != user[:-1]
    opens[uses.indptr] = True
    users = np.diff(np.flatnonzero(opens))
    uses.data = np.repeat(1 / users, users) * uses.data
    return uses @ link_length


def in_blocks(rows: Callable[[slice], sparse.csr_array], n_rows: int) -> sparse.csr_array:
    """Make a matrix from a few of its rows at a time."""
    return sparse.csr_array(sparse.vstack([rows(block) for block in row_blocks(n_rows)]))


def row_blocks(length: int, n_routes: int = 0) -> Iterable[slice]:
    """Cut some routes, or some groups that hold `n_routes` in all, into at least one block."""
    size = max(_BLOCK * length // max(length, n_routes, 1), 1)
    return (slice(start, start + size) for start in range(0, max(length, 1), size))


def incidence_matrix(
    starts: Int[np.ndarray, " route+1"],
    links: Int[np.ndarray, " entry"],
    n_links: int,
    dtype: type = np.float64,
) -> sparse.csr_array:
    """The routes-by-links matrix whose row `r` holds `links[starts[r]:starts[r + 1]]`."""
    index = np.int32 if len(links) <= np.iinfo(np.int32).max else np.int64
    entries = (np.ones(len(links), dtype), links.astype(index), starts.astype(index))
    return sparse.csr_array(entries, shape=(len(starts) - 1, n_links))


def grouping(
    group: Int[np.ndarray, " member"], n_groups: int, dtype: type = np.float64
) -> sparse.csr_array:
    """The matrix that sums members into their groups."""
    return sparse.csr_array(incidence_matrix(np.arange(len(group) + 1), group, n_groups, dtype).T)


def n_columns(matrix: sparse.csr_array) -> int:
    return matrix.shape[1]  # pyright: ignore[reportOptionalSubscript]


def entry_rows(matrix: sparse.csr_array) -> Int[np.ndarray, " entry"]:
    """The row of each stored entry."""
    lengths = np.diff(matrix.indptr)
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def ranks(lengths: Int[np.ndarray, " group"]) -> Int[np.ndarray, " member"]:
    """0, 1, 2, … within each of consecutive groups of these lengths."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def hash_rows(matrix: sparse.csr_array) -> UInt64[np.ndarray, " row"]:
    """A 64-bit hash of each row. It is linear, so a difference of rows hashes to the difference."""
    whole_numbers = (matrix.data.astype(np.uint64), matrix.indices, matrix.indptr)
    return sparse.csr_array(whole_numbers, shape=matrix.shape) @ hash_keys(n_columns(matrix))


def hash_keys(n_links: int) -> UInt64[np.ndarray, " link"]:
    return np.random.default_rng(0).integers(0, 2**64, n_links, dtype=np.uint64)


def distinct(keys: Int[np.ndarray, " n"]) -> tuple[Int[np.ndarray, " kind"], Int[np.ndarray, " n"]]:
    """Where each kind of key first appears, and each key's kind, numbered in that order."""
    kind = pd.factorize(keys)[0]
    return np.flatnonzero(np.diff(np.maximum.accumulate(kind), prepend=-1)), kind
