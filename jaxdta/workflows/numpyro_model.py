"""A fit's model as a numpyro model, to which users can give their own priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike
from numpyro.distributions import Distribution, Normal, TruncatedNormal

from jaxdta.errors import InputError
from jaxdta.inference.learning.filtered_days import FilteredDays
from jaxdta.inference.mcmc.density import Density
from jaxdta.inference.priors import THETA_LIMIT
from jaxdta.precision import require_double_precision
from jaxdta.workflows.fitting.densities import density_of
from jaxdta.workflows.fitting.units import Unit

if TYPE_CHECKING:
    from jaxdta.workflows.fit import Fit


@dataclass(frozen=True, eq=False)
class NumpyroModel:
    """Call it with no arguments. `start` has each sample site's value at the fit's mode."""

    density: Density
    units: Mapping[str, Unit]
    priors: Mapping[str, Distribution]

    def __call__(self) -> None:
        density, point = self.density, dict(self.density.mode)
        drawn = {site: jnp.asarray(numpyro.sample(site, law)) for site, law in self.priors.items()}
        for site, value in drawn.items():
            if site.endswith("_effect"):
                kind = site.removesuffix("_effect")
                point[kind] = value * (density.posterior.expected_variances.get(kind, 1) > 0)
            elif site in self.units:
                size, offset, linear = self.units[site]
                point[site] = (
                    (value - offset) / size if linear else jnp.log((value - offset) / size)
                )
        if "demand" in drawn:
            pairs = density.problem.pairs
            point |= {kind: jnp.zeros_like(point[kind]) for kind in pairs.terms}
            point[pairs.own_cell] = pairs.own_effects(drawn["demand"])
        point |= {name: drawn[name + "_effect"] for name in density.term.guesses()}
        value, draw = density.of_data(point)
        numpyro.factor("data", value)
        derived = {"demand": draw.demand, "flow": draw.flow} | draw.own
        for name, (size, offset, linear) in self.units.items():
            effect = draw.parameters[name]
            derived[name] = offset + size * (effect if linear else jnp.exp(effect))
        for name in sorted(derived.keys() - drawn.keys()):
            numpyro.deterministic(name, derived[name])

    @property
    def start(self) -> dict[str, Array]:
        mode = self.density.mode
        values = {f"{kind}_effect": effect for kind, effect in mode.items()}
        values |= {name: unit.value(mode[name]) for name, unit in self.units.items()}
        values |= {"demand": self.density.problem.pairs.demand(mode)}
        values |= {
            f"{name}_effect": guess.centre for name, guess in self.density.term.guesses().items()
        }
        # A mode on a bound, or outside a user's prior, is no place to start.
        return {
            site: jnp.where(_inside(law, values[site]), values[site], law.mean)
            for site, law in self.priors.items()
        }


def numpyro_model(
    fit: "Fit", priors: Mapping[str, Distribution] | None = None, period: str | None = None
) -> NumpyroModel:
    """The model of `fit`, on its routes and with its spreads held.

    `priors` replaces those of parameters such as "theta", of the whole "demand", or of effects
    such as "cell_effect". Where periods were fitted apart, `period` picks one.
    """
    require_double_precision()
    if not fit.calibrations:
        raise InputError("This result has tables only. Give one that `fit` returned.")
    chosen = [one for one in fit.calibrations if period in (None, one.counts.period)]
    if len({one.solution for one in chosen}) != 1:
        periods = ", ".join(str(one.counts.period) for one in fit.calibrations)
        raise InputError(f"Name one of the fit's periods: {periods}.")
    solution = chosen[0].solution
    if not solution.specification.bayesian:
        raise InputError("Only a fit with the method map or nuts has priors.")
    density = density_of([one for one in fit.calibrations if one.solution is solution])
    laws, units, priors = _default_priors(density), solution.unknowns.units, dict(priors or {})
    pairs = density.problem.pairs
    known = [*laws, *(name for name in units if f"{name}_effect" in laws), "demand"]
    if unknown := [name for name in priors if name not in known]:
        raise InputError(f"This model has no {unknown[0]} to draw. It has: {', '.join(known)}.")
    if "demand" in priors:
        if clash := priors.keys() & {*pairs.terms, *(f"{kind}_effect" for kind in pairs.terms)}:
            raise InputError(f"A prior on demand leaves no place for one on {min(clash)}.")
        laws = {
            site: law for site, law in laws.items() if site[: -len("_effect")] not in pairs.terms
        }
        units = {name: unit for name, unit in units.items() if name not in pairs.terms}
    for name, law in priors.items():
        replaced = laws.pop(name, None) or laws.pop(f"{name}_effect", None)
        shape = pairs.prior.shape if replaced is None else replaced.shape()
        laws[name] = law if law.shape() == shape else law.expand(shape)
    return NumpyroModel(density, units, laws)


def _default_priors(density: Density) -> dict[str, Distribution]:
    posterior, laws = density.posterior, {}
    for kind, effect in density.mode.items():
        if (free := (variance := posterior.expected_variances[kind]) > 0).any():
            # An effect that is held is drawn with the others of its kind, and then ignored.
            sd = jnp.sqrt(jnp.where(free, variance, 1))
            prior = posterior.assumptions.scalars.get(kind)
            centre = jnp.full_like(effect, prior.centre if prior else 0.0)
            bounded = TruncatedNormal(centre, sd, low=0.0, high=THETA_LIMIT)
            laws[f"{kind}_effect"] = bounded if kind == "theta" else Normal(centre, sd)
    if isinstance(density.term, FilteredDays):
        for name, (prior, lower, upper, *_) in density.term.coordinates.items():
            law = (
                TruncatedNormal(*prior, low=lower, high=upper)
                if upper < jnp.inf
                else Normal(*prior)
            )
            laws[f"{name}_effect"] = law
    return laws


def _inside(law: Distribution, value: ArrayLike) -> Array:
    return jnp.isfinite(numpyro.distributions.biject_to(law.support).inv(jnp.asarray(value)))
