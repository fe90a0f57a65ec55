"""Cut counts into parts to fit on and parts to score on."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jaxdta.errors import InputError, name_some
from jaxdta.network.values import Counts, Network

Split = tuple[Counts, Counts]


def link_folds(
    counts: Counts, network: Network, groups: Iterable[tuple[str, str]], folds: int, seed: int
) -> Iterator[Split]:
    """Hold each link out once. Links that share a group, even through others, go together."""
    members = pd.DataFrame(list(groups), columns=["link_id", "group"], dtype=str)
    if not (known := members["link_id"].isin(network.link_ids)).all():
        raise InputError(f"The groups name unknown links: {name_some(members['link_id'][~known])}.")
    link = pd.Index(network.link_ids[counts.links]).get_indexer(pd.Index(members["link_id"]))
    group, labels = pd.factorize(members["group"][link >= 0])
    shape = len(counts.links), len(labels)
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
        held = (fold[cluster] == number)[None, :]
        yield counts.select(~held), counts.select(held)


def day_folds(counts: Counts, folds: int) -> Iterator[Split]:
    """Cut the days into `folds` + 1 runs, and score each later run by a fit to all before it."""
    labels = pd.Series(counts.days)
    numbers = pd.to_numeric(labels, errors="coerce")
    order = numbers if numbers.notna().all() else labels
    day, distinct = pd.factorize(order, sort=True)
    if len(distinct) <= folds:
        raise InputError(
            f"{folds} folds of later days need {folds + 1} days or more, and the counts have "
            f"{len(distinct)}. Lower --folds, or use --hold-out links."
        )
    run = (day * (folds + 1) // len(distinct))[:, None]
    for number in range(1, folds + 1):
        yield counts.select(run < number), counts.select(run == number)
