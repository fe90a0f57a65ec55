"""Reduce travel times, tallies and traced routes to the sources of a problem."""

from collections import defaultdict
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Float

from jaxdta.inference.sources import Source, Times, Totals, Traces
from jaxdta.model.sparse import on_host
from jaxdta.network.detector_faults import NORMAL_MAD
from jaxdta.network.route_set import RouteSet
from jaxdta.workflows.fitting.stack import Stack

# The variance of a median over that of a mean, if normal.
_MEDIAN_COST = np.pi / 2
# With fewer days than this, the median is no safer than the mean.
_FEWEST_FOR_MEDIAN = 3

# A source for one period, on the host, and what each of its rows measures.
_Part = tuple[Source, list[str]]


def build_sources(
    stack: Stack, routes: RouteSet, padded_routes: int
) -> tuple[tuple[Source, ...], list[str]]:
    """One source of each kind for all periods, and a name for what each of their rows measures."""
    by_kind: dict[object, list[_Part]] = defaultdict(list)
    for part in (*_times(stack), *_totals(stack), *_traces(stack, routes, padded_routes)):
        by_kind[jax.tree.structure(part[0])].append(part)
    sources = tuple(
        jax.tree.map(lambda *arrays: np.concatenate(arrays), *(source for source, _ in parts))
        for parts in by_kind.values()
    )
    subjects = [name for parts in by_kind.values() for _, names in parts for name in names]
    return jax.device_put(sources), subjects


def _times(stack: Stack) -> Iterator[_Part]:
    """The median time is that of the median flow, whatever the curvature of the cost function."""
    for at, period in enumerate(stack.periods):
        if (times := period.times) is not None:
            links = times.links + at * stack.roads_a_period
            typical = on_host(*_typical(np.log(times.values)), dtype=float)
            source = Times(*on_host(links), *typical)
            yield source, [f"time {link}" for link in times.links]


def _totals(stack: Stack) -> Iterator[_Part]:
    for at, tally, links in stack.tallies():
        unrouted = tally.unrouted(stack.periods[at].study.unrouted)
        typical = on_host(*_typical(tally.values), unrouted, dtype=float)
        source = Totals(*on_host(links), *typical, kind=tally.kind)
        yield source, [f"{tally.kind} {name}" for name in tally.names]


def _traces(stack: Stack, routes: RouteSet, padded_routes: int) -> Iterator[_Part]:
    if all(period.traced is None for period in stack.periods):
        return
    none = np.zeros(len(routes) // len(stack.periods))
    traced = np.concatenate([none if one.traced is None else one.traced for one in stack.periods])
    sampled = np.bincount(routes.pair, traced, routes.n_pairs)[routes.pair] > 0
    # Spare pairs leave gaps in the numbers.
    _, firsts, pair = np.unique(routes.pair, return_index=True, return_inverse=True)
    first = firsts[pair[sampled]]
    links = np.unique((routes.incidence[sampled] - routes.incidence[first]).indices)
    if len(links := links[links < stack.n_roads]):
        padded = np.pad(traced, (0, padded_routes - len(traced)))
        source = Traces(*on_host(links), *on_host(padded, dtype=float))
        yield source, [f"traces {link}" for link in links]


def _typical(values: Float[np.ndarray, "day item"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each item's median, a robust variance of its days, and how many days the median is worth."""
    number = np.isfinite(values).sum(axis=0)
    median = np.nanmedian(values, axis=0)
    scatter = (np.nanmedian(abs(values - median), axis=0) / NORMAL_MAD) ** 2
    return median, scatter, number / np.where(number < _FEWEST_FOR_MEDIAN, 1, _MEDIAN_COST)
