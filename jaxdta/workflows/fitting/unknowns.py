"""The effects of a fit: what each acts on, and its prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxdta.inference.behaviour import Behaviour
from jaxdta.inference.pairs import Pairs
from jaxdta.inference.priors import (
    GRAVITY_SPREADS,
    REPEATED_SPREADS,
    ROBUST_DEMAND_SPREADS,
    SCALARS,
    SPREADS,
    Assumptions,
    Normal,
    Spread,
)
from jaxdta.inference.survey import after_survey
from jaxdta.inference.terms import Effects, Term
from jaxdta.workflows.fitting.demand_terms import cell_parts, demand_prior, host_term, stacked_pairs
from jaxdta.workflows.fitting.matrices import Matrices
from jaxdta.workflows.fitting.specification import Specification
from jaxdta.workflows.fitting.stack import Stack
from jaxdta.workflows.fitting.units import Unit, scalar_units
from jaxdta.workflows.given.routing import Start
from jaxdta.workflows.notes import warn


@dataclass(frozen=True, eq=False)
class Unknowns:
    """`first` are the effects to start from. `unsurveyed` is `pairs` on the host, before a survey.

    `sound` is false if the survey could not be taken in.
    """

    pairs: Pairs
    behaviour: Behaviour
    assumptions: Assumptions
    units: dict[str, Unit]
    first: Effects
    unsurveyed: Pairs
    sound: bool


def unknowns(
    stack: Stack, specification: Specification, starts: Sequence[Start], repeated: bool
) -> Unknowns:
    held, learned = specification.held(), specification.learned(repeated)
    trip_cost = float(np.mean([start.trip_cost for start in starts]))
    units = scalar_units(stack, specification, starts[0], trip_cost)
    scalars = {kind: Normal(SCALARS[kind].centre, 0.0) for kind in ("scale", "dispersion")}
    scalars |= dict.fromkeys(specification.shape_scalars(), Normal(0.0, 0.0))
    for kind, unit in units.items():
        prior = specification.prior(kind)
        scalars[kind] = Normal(unit.effect(held[kind]), 0.0) if kind in held else prior
    spreads = SPREADS | specification.source_spreads()
    spreads |= ROBUST_DEMAND_SPREADS if specification.robust else {}
    spreads |= GRAVITY_SPREADS if specification.gravity else {}
    spreads |= REPEATED_SPREADS if repeated else {}
    spreads |= {
        name: Spread(held[name], 0.0, held[name]) for name in held.keys() & ROBUST_DEMAND_SPREADS
    }

    scales = np.log([start.scale for start in starts])
    matrices = Matrices.of(stack, specification, starts[0])
    parts = cell_parts(matrices, specification, float(np.exp(scales).mean()))
    before = after = demand_prior(matrices, specification, stack.periods[0].decay, scalars, spreads)
    sound = True
    if specification.surveyed:
        places, survey = stack.survey()
        if (stated := ~np.isnan(matrices.stated).all(axis=0) & ~np.isnan(survey)).any():
            warn(f"The survey is not used for the {stated.sum():,} pairs whose demand has an sd.")
            survey = np.where(stated, np.nan, survey)
        before = before._replace(trips=matrices.trips[places].sum(axis=0))
        noise = held.get("cell_noise", spreads["cell_noise"].median if specification.robust else 0)
        further = parts.get("known", 0.0) + noise**2 * parts.get("cell_noise", 0.0)
        if (survey > 0).any():
            after, sound = after_survey(before, survey, held["survey_sd"], further)
        else:
            before = after
    pairs, unsurveyed = (
        stacked_pairs(stack, specification, matrices, parts, before, prior)
        for prior in (after, before)
    )
    behaviour = _behaviour(stack, units, trip_cost)

    terms = pairs.terms | behaviour.factors
    first: dict[str, Any] = {kind: np.zeros(term.shape) for kind, term in terms.items()}
    first |= {kind: np.float64(prior.centre) for kind, prior in after.scalars.items()}
    first["scale"] = scales.mean()
    if stack.pooled and held.get("period_scale_sd") != 0:
        first["period_scale"] = scales - scales.mean()
    given = {name: value for name, value in held.items() if name not in units}
    flat = specification.method == "mle"
    if flat and not specification.hold_demand:
        given["cell_sd"] = 1.0
    numbers = after.scalars, {name: after.spreads[name] for name in learned}, given
    numbers += (specification.outlying(),)
    assumptions = Assumptions(
        specification.robust,
        flat,
        repeated if specification.robust else specification.method != "gls",
        specification.by_pair(repeated),
        tuple(sorted(first)),
        learned,
        *jax.device_put(jax.tree.map(np.float64, numbers)),
    )
    pairs, behaviour = jax.device_put((pairs, behaviour))
    return Unknowns(pairs, behaviour, assumptions, units, first, unsurveyed, sound)


def _behaviour(stack: Stack, units: dict[str, Unit], trip_cost: float) -> Behaviour:
    period = stack.periods[0]
    own, fixed = period.study.time, jax.device_get(period.study.cost.fixed)
    # A link that is no road takes no time. Its other fields need only be valid.
    time = replace(
        jax.tree.map(lambda values: stack.links(values, values[0]), own),
        free_flow_time=stack.links(own.free_flow_time),
        capacity=stack.links(own.capacity, np.inf),
    )
    attributes = {
        f"weight:{name}": host_term((), weight=stack.links(values * units[f"weight:{name}"].size))
        for name, values in period.attributes.items()
    }
    factors = {"cost": Term((stack.n_links,))}
    if stack.pooled:
        # A spare link has an effect of its own, so that its error stays at zero.
        places = np.indices((len(stack.periods), stack.roads_a_period), np.int32).reshape(2, -1)
        of_link, road = np.pad(places, ((0, 0), (0, stack.n_links - stack.n_roads)))
        factors = {
            "cost": host_term((stack.roads_a_period,), road),
            "period_cost": Term((stack.n_links,)),
            # A common part would be a second theta, which a joint mode raises without end.
            "period_theta": replace(host_term((len(stack.periods),), of_link), centred=True),
        }
    rest = period.study.choice(0.0), np.float64(trip_cost)
    return Behaviour(time, stack.links(fixed), attributes, factors, *rest)  # pyright: ignore[reportArgumentType]
