"""The model that a user's options and data ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from jaxdta.errors import InputError
from jaxdta.inference.priors import (
    COST_SPREADS,
    DAILY_SPREADS,
    DEMAND_SPREADS,
    LASTING_SPREADS,
    LONE_SPREADS,
    OUTLYING_DETECTORS,
    OUTLYING_SHAPE,
    OUTLYING_ZONES,
    PAIR_SPREADS,
    PERIOD_CHOICE_SPREADS,
    PERIOD_DEMAND_SPREADS,
    PERIOD_ERROR_SPREADS,
    ROBUST_DEMAND_SPREADS,
    SCALARS,
    USUAL_SHAPE,
    Normal,
    Outlying,
    Spread,
)
from jaxdta.model.volume_delay import CostParameter
from jaxdta.workflows.given.evidence_kinds import bias_of
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.options import (
    Fixes,
    Law,
    Likelihood,
    Method,
    Model,
    check_choice,
    check_fixes,
)

# Least squares has to be told how far off the prior is.
_LEAST_SQUARES_SPREAD = {"cell_sd": 0.5}
# A survey alone cannot tell its reporting errors from the prior's.
_SURVEY_SPREAD = {"survey_sd": 0.1}

# A spread that the user holds is the whole of that error, unless its other part is held too.
_FURTHER_PARTS = {
    "cell_sd": "cell_noise",
    "cost_sd": "capacity_sd",
    "origin_sd": "zone_sd",
    "destination_sd": "zone_sd",
}


@dataclass(frozen=True)
class Specification:
    """`fixed` holds the values of the held parameters. `sources` names the kinds of other data.

    `of_cost` has the parameters of the cost function that those can estimate.
    """

    robust: bool
    method: Method = "map"
    law: Law = "poisson"
    hold_demand: bool = False
    fixed: Mapping[str, float] = field(default_factory=dict)
    pooled: bool = False
    gravity: bool = False
    surveyed: bool = False
    sources: tuple[str, ...] = ()
    of_cost: Mapping[str, CostParameter] = field(default_factory=dict)
    attributes: tuple[str, ...] = ()
    likelihood: Likelihood = "gaussian"

    @property
    def least_squares(self) -> bool:
        return self.method in ("gls", "moments")

    @property
    def bayesian(self) -> bool:
        """Whether the prior has its zone effects and learned spreads."""
        return not self.least_squares and self.method != "mle"

    def of(self, periods: Sequence[Period]) -> "Specification":
        """The same model for these periods, fitted together."""
        kinds = {tally.kind for period in periods for tally in period.tallies}
        kinds |= {"time" for period in periods if period.times is not None}
        return replace(
            self,
            pooled=len(periods) > 1 and self.bayesian,
            gravity=periods[0].decay is not None,
            surveyed=any(period.survey is not None for period in periods),
            sources=tuple(sorted(kinds)),
            of_cost=periods[0].study.time.estimated if "time" in kinds else {},
            attributes=tuple(periods[0].attributes),
        )

    @property
    def knows_shape(self) -> bool:
        """Whether the prior is most likely right in its total and shape, for all that is known."""
        return self.robust and not (self.gravity or self.surveyed)

    def shape_scalars(self) -> list[str]:
        """The scalar effects that reshape the prior."""
        if self.gravity:
            return ["decay"]
        return ["exponent", "asymmetry", *["length_exponent"] * self.robust]

    def scalars(self) -> list[str]:
        """The scalar effects that the model has."""
        names = ["theta", *(f"weight:{name}" for name in self.attributes)]
        if self.bayesian and not self.hold_demand:
            names += ["scale", *self.shape_scalars()]
        names += ["dispersion"] * (self.law == "negative-binomial" and self.method != "gls")
        names += self.of_cost
        return names + [f"{kind}_scale" for kind in self.sources]

    def prior(self, scalar: str) -> Normal:
        if scalar in self.of_cost:
            return Normal(0.0, self.of_cost[scalar].log_sd)
        if (kind := scalar.removesuffix("_scale")) in self.sources:
            return Normal(0.0, bias_of(kind).scale_sd)
        prior = SCALARS[scalar.partition(":")[0]]
        if scalar in USUAL_SHAPE and self.knows_shape:
            return prior._replace(sd=USUAL_SHAPE[scalar])
        return prior

    def outlying(self) -> dict[str, Outlying]:
        """The kinds of effect that have outliers, and the detectors. A held one has none."""
        free = {*self.scalars(), *self.spreads()} - self.held().keys()
        found = {k: law for k, law in OUTLYING_SHAPE.items() if k in free and self.knows_shape}
        if self.robust:
            found |= {kind: law for kind, law in OUTLYING_ZONES.items() if f"{kind}_sd" in free}
            found |= OUTLYING_DETECTORS
        return found

    def source_spreads(self) -> dict[str, Spread]:
        return {f"{kind}_error_sd": bias_of(kind).error for kind in self.sources}

    def meanings(self) -> dict[str, str]:
        """Of the parameters that the cost function and the other data bring."""
        meanings = {name: parameter.meaning for name, parameter in self.of_cost.items()}
        for bias in map(bias_of, self.sources):
            meanings[f"{bias.kind}_scale"] = bias.scale_meaning
            meanings[f"{bias.kind}_error_sd"] = bias.error_meaning
        return meanings

    def spreads(self) -> list[str]:
        """The spreads that the model can have."""
        names = []
        if self.method != "mle" and not self.hold_demand:
            bayesian = ROBUST_DEMAND_SPREADS if self.robust else DEMAND_SPREADS
            names += _LEAST_SQUARES_SPREAD if self.least_squares else bayesian
            names += [*PERIOD_DEMAND_SPREADS] * self.pooled + [*_SURVEY_SPREAD] * self.surveyed
        names += [*PERIOD_CHOICE_SPREADS] * self.pooled
        if self.robust:
            names += [*COST_SPREADS, *LASTING_SPREADS, *DAILY_SPREADS, *PAIR_SPREADS, *LONE_SPREADS]
            names += [*PERIOD_ERROR_SPREADS] * self.pooled
        return [*names, *self.source_spreads()]

    def held(self) -> dict[str, float]:
        """The values of this model's held parameters. One that is held is so in every period."""
        alike = {f"period_{name}_sd": 0.0 for name in self.fixed.keys() & {"theta", "scale"}}
        alike |= {part: 0.0 for name, part in _FURTHER_PARTS.items() if name in self.fixed}
        told = _LEAST_SQUARES_SPREAD if self.least_squares else _SURVEY_SPREAD
        if self.method == "mle":
            # With no prior, a source's bias would trade off against all that it measures.
            told = {f"{kind}_scale": 1.0 for kind in self.sources}
        known = {*self.scalars(), *self.spreads()}
        return {k: value for k, value in (told | alike | dict(self.fixed)).items() if k in known}

    def by_pair(self, repeated: bool) -> bool:
        """Whether each pair's daily noise is learned."""
        wanted = all(self.fixed.get(name) != 0 for name in PAIR_SPREADS)
        return wanted and repeated and self.robust and self.law == "poisson"

    def learned(self, repeated: bool) -> tuple[str, ...]:
        """The spreads to learn, from counts that are `repeated` over days or not."""
        # Without repeats these look just like errors of the prior or lasting errors. A demand
        # law other than Poisson's says itself how demand varies.
        unlearnable = DAILY_SPREADS.keys() - {"count_noise"} | {"period_day_sd"}
        if repeated:
            unlearnable = (
                set() if self.law == "poisson" else {"demand_noise", "demand_sd", "flow_noise"}
            )
        return tuple(
            name
            for name in self.spreads()
            if name not in {*self.held(), *PAIR_SPREADS, *unlearnable}
        )


def specify(
    model: Model, method: Method, law: Law, fix: Fixes, periods: Sequence[Period]
) -> Specification:
    """Check the options against the data. Only the Bayesian methods have a robust form."""
    check_choice("--model", model, Model)
    check_choice("--method", method, Method)
    check_choice("--demand-law", law, Law)
    bare = Specification(False, method, law, "demand" in fix).of(periods)
    bare = replace(bare, robust=model == "robust" and bare.bayesian)
    if bare.surveyed and (bare.hold_demand or not bare.bayesian):
        raise InputError(
            "A survey updates the prior on demand. Use --method map, with demand free."
        )
    if method == "moments" and not all(period.counts.repeated for period in periods):
        raise InputError("--method moments needs several days of counts. Use gls, or the default.")
    if not bare.robust and any(period.counts.covariates for period in periods):
        raise InputError("Only the default model and method use covariates. Leave --covariate out.")
    fixable = [name for name in bare.scalars() if not name.startswith("weight:")]
    least = {name: parameter.least for name, parameter in bare.of_cost.items()}
    return replace(bare, fixed=check_fixes(fix, ["demand", *fixable, *bare.spreads()], least))
