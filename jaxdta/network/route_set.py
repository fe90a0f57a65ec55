"""The routes of numbered pairs, as a sparse routes-by-links matrix."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64
from scipy import sparse


@dataclass(frozen=True, eq=False)
class RouteSet:
    """Routes with the position of each one's pair. A row lists its links in travel order."""

    incidence: sparse.csr_array
    pair: Int[np.ndarray, " route"]
    n_pairs: int

    def __len__(self) -> int:
        return len(self.pair)

    def select(self, keep: Bool[np.ndarray, " route"]) -> "RouteSet":
        return RouteSet(self.incidence[keep], self.pair[keep], self.n_pairs)

    def join(self, other: "RouteSet") -> "RouteSet":
        incidence = sparse.csr_array(sparse.vstack([self.incidence, other.incidence]))
        return RouteSet(incidence, np.concatenate([self.pair, other.pair]), self.n_pairs)

    def union(self, other: "RouteSet") -> "RouteSet":
        """These routes, followed by those of `other` that are not among them."""
        mine, theirs = (
            hash_rows(part.incidence) + part.pair.astype(np.uint64) for part in (self, other)
        )
        return self.join(other.select(~np.isin(theirs, mine)))

    def least(self, values: Float[np.ndarray, " route"]) -> Float[np.ndarray, " pair"]:
        """Each pair's smallest value; infinite for a pair with no route."""
        least = np.full(self.n_pairs, np.inf)
        np.minimum.at(least, self.pair, values)
        return least

    def log_path_size(self, link_length: Float[np.ndarray, " link"]) -> Float[np.ndarray, " route"]:
        """Log of the share of a route's length that is its own.

        A link that k routes of the pair use counts 1/k for each. A route of no length gets 0.
        """
        route, link = entry_rows(self.incidence), self.incidence.indices
        uses = self.incidence.copy()
        uses.sum_duplicates()  # a route that repeats a link is still one user
        users = (grouping(self.pair, self.n_pairs) @ uses.sign())[self.pair[route], link]
        own = np.bincount(route, link_length[link] / users, len(self))
        whole = self.incidence @ link_length
        return np.log(np.divide(own, whole, out=np.ones(len(self)), where=whole > 0))


def incidence_matrix(
    starts: Int[np.ndarray, " route+1"], links: Int[np.ndarray, " entry"], n_links: int
) -> sparse.csr_array:
    """The routes-by-links matrix whose row `r` holds `links[starts[r]:starts[r + 1]]`."""
    entries = (np.ones(len(links)), links.astype(np.int32), starts.astype(np.int32))
    return sparse.csr_array(entries, shape=(len(starts) - 1, n_links))


def grouping(group: Int[np.ndarray, " member"], n_groups: int) -> sparse.csr_array:
    """The matrix that sums members into their groups."""
    return sparse.csr_array(incidence_matrix(np.arange(len(group) + 1), group, n_groups).T)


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
    keys = np.random.default_rng(0).integers(0, 2**64, n_columns(matrix), dtype=np.uint64)
    whole_numbers = (matrix.data.astype(np.uint64), matrix.indices, matrix.indptr)
    return sparse.csr_array(whole_numbers, shape=matrix.shape) @ keys
