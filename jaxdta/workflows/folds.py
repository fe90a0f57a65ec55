"""Cut counts into parts to fit on and parts to score on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jaxdta.errors import InputError, name_some
from jaxdta.network.values import Counts, Network


class Split(NamedTuple):
    seen: Counts
    unseen: Counts | None


def link_folds(
    periods: Sequence[Counts],
    network: Network,
    groups: Iterable[tuple[str, str]],
    folds: int,
    seed: int,
) -> Iterator[list[Split]]:
    """Hold each link out once, in all periods. Links joined by groups go together."""
    counted = np.unique(np.concatenate([counts.links for counts in periods]))
    members = pd.DataFrame(list(groups), columns=["link_id", "group"], dtype=str)
    if not (known := members["link_id"].isin(network.link_ids)).all():
        raise InputError(f"The groups name unknown links: {name_some(members['link_id'][~known])}.")
    link = pd.Index(network.link_ids[counted]).get_indexer(pd.Index(members["link_id"]))
    group, labels = pd.factorize(members["group"][link >= 0])
    shape = len(counted), len(labels)
    belongs = sparse.csr_array((np.ones(len(group)), (link[link >= 0], group)), shape=shape)
    n_clusters, cluster = connected_components(belongs @ belongs.T)
    if n_clusters < folds:
        raise InputError(
            f"The counted links form {n_clusters:,} groups, too few for {folds} folds. "
            "Lower --folds."
        )
    # Largest first, each to the smallest fold. Folds of one size share their compiled code.
    size, filled = np.bincount(cluster), np.zeros(folds, int)
    shuffled = np.random.default_rng(seed).permutation(n_clusters)
    fold = np.empty(n_clusters, int)
    for one in shuffled[np.argsort(-size[shuffled], kind="stable")]:
        fold[one] = filled.argmin()
        filled[fold[one]] += size[one]
    for number in range(folds):
        held = [np.isin(one.links, counted[fold[cluster] == number])[None] for one in periods]
        yield [_split(one, ~its, its) for one, its in zip(periods, held, strict=True)]


def day_folds(periods: Sequence[Counts], folds: int) -> Iterator[list[Split]]:
    """Cut the days into `folds` + 1 runs, and score each later run by a fit to all before it."""
    labels = pd.Series(np.concatenate([counts.days for counts in periods]))
    numbers = pd.to_numeric(labels, errors="coerce")
    order = numbers if numbers.notna().all() else labels
    day, distinct = pd.factorize(order, sort=True)
    if len(distinct) <= folds:
        raise InputError(
            f"{folds} folds of later days need {folds + 1} days or more, and the counts have "
            f"{len(distinct)}. Lower --folds, or use --hold-out links."
        )
    run = (day * (folds + 1) // len(distinct))[:, None]
    runs = np.split(run, np.cumsum([len(counts.days) for counts in periods])[:-1])
    for number in range(1, folds + 1):
        yield [
            _split(one, its < number, its == number) for one, its in zip(periods, runs, strict=True)
        ]


def _split(counts: Counts, seen: np.ndarray, unseen: np.ndarray) -> Split:
    if not seen.any():
        raise InputError(
            f"A fold would leave period {counts.period} with no counts. Leave that period out, or "
            "change --folds."
        )
    return Split(counts.select(seen), counts.select(unseen) if unseen.any() else None)
