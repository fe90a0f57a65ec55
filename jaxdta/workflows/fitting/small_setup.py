"""Arrange a fit's counts for the exact or the saddlepoint likelihood."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import Float, Int

from jaxdta.likelihood.exact import arrange_exact
from jaxdta.likelihood.saddlepoint import arrange_saddlepoint
from jaxdta.likelihood.small import SmallDays
from jaxdta.network.feasibility import Infeasible, TooLarge
from jaxdta.network.recursion import MAX_WORK
from jaxdta.network.route_set import RouteSet
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.given.whole_counts import day_names, whole_vehicles
from jaxdta.workflows.options import Likelihood

# Unless it is asked for, the exact likelihood is used only while a gradient takes milliseconds.
_QUICK_WORK = MAX_WORK // 25
_REMEDY = "use the default model, which allows for errors in both"

Result = TypeVar("Result")


def arrange_small(
    likelihood: Likelihood,
    routes: RouteSet,
    links: Int[np.ndarray, " link"],
    values: Float[np.ndarray, "day link"],
) -> SmallDays:
    """With "auto", the exact likelihood if that is quick, and otherwise the saddlepoint."""
    if likelihood != "saddlepoint":
        try:
            most_work = MAX_WORK if likelihood == "exact" else _QUICK_WORK
            return arrange_exact(routes, links, values, most_work=most_work)
        except TooLarge as limit:
            if likelihood == "exact":
                raise TooLarge(
                    f"These counts are too many or too large for the exact likelihood. {limit} Use "
                    "--likelihood saddlepoint, or --method nuts, which samples the route flows."
                ) from None
    return arrange_saddlepoint(routes, links, values)


def with_named_conflicts(
    stack: Stack, routes: Sequence[RouteSet], arrange: Callable[[], Result]
) -> Result:
    """Call `arrange`. If it finds that no flows produce the counts, name them by their ids."""

    def each_period(check: Callable[..., object]) -> None:
        for period, its_routes in zip(stack.periods, routes, strict=True):
            counts = period.counts
            ids = period.study.network.link_ids[counts.links]
            with whole_vehicles(counts.values, day_names(counts), ids, _REMEDY):
                check(its_routes, counts.links, counts.values)

    each_period(lambda *_: None)
    try:
        return arrange()
    except Infeasible:
        each_period(arrange_saddlepoint)
        raise
