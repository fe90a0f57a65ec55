"""How the day's overall level of traffic follows the weekday and the user's own columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxdta.errors import InputError
from jaxdta.network.values import Counts

_FEWEST_DAYS_FOR_WEEKDAYS = 10
_MOST_LEVELS = 50
_STEPS = 50
_TAIL_DEGREES = 4


class DayEffects(NamedTuple):
    """Each term's effect on the log level with its variance, and their sum on each day."""

    names: list[str]
    effect: Float[np.ndarray, " term"]
    variance: Float[np.ndarray, " term"]
    of_day: Float[np.ndarray, " day"]


def day_effects(counts: Counts, log_level: Float[np.ndarray, " day"]) -> DayEffects:
    """Regress the days' log levels, NaN where unknown, with heavy tails and a learned ridge."""
    terms = _terms(counts)
    known = np.isfinite(log_level)
    if terms.empty or known.sum() < 3:
        return DayEffects([], np.zeros(0), np.zeros(0), np.zeros(len(log_level)))
    centred = (terms - terms.mean()).to_numpy()
    span = np.ptp(centred, axis=0)
    design = np.column_stack([np.ones(len(centred)), centred / span])[known]
    level, trust = log_level[known], np.ones(known.sum())
    noise = prior = level.var() + 1e-8
    covariance, fitted = np.eye(len(design.T)), np.zeros(len(design.T))
    for _ in range(_STEPS):
        ridge = np.diag([0, *[1 / prior] * len(span)])
        covariance = np.linalg.inv(design.T * trust @ design / noise + ridge)
        fitted = covariance @ (design.T * trust @ level) / noise
        square = (level - design @ fitted) ** 2 + np.sum(design @ covariance * design, axis=1)
        noise = np.mean(trust * square) + 1e-8
        prior = np.mean(fitted[1:] ** 2 + np.diag(covariance)[1:]) + 1e-10
        trust = (_TAIL_DEGREES + 1) / (_TAIL_DEGREES + square / noise)
    # The dummies of one covariate sum to 1, so only their contrasts are known: project on those.
    contrast = np.linalg.pinv(design[:, 1:]) @ design[:, 1:]
    variance = np.diag(contrast @ covariance[1:, 1:] @ contrast.T) / span**2
    effect = fitted[1:] / span
    return DayEffects(list(map(str, terms)), effect, variance, centred @ effect)


def day_factors(effects: DayEffects, fitted: Counts, other: Counts) -> Float[np.ndarray, " day"]:
    """The level of the `other` days over the mean of those `fitted`. New labels add nothing."""

    def level(counts: Counts) -> Float[np.ndarray, " day"]:
        covariates = pd.DataFrame(_covariates(counts, 1), index=counts.days)
        terms = pd.get_dummies(covariates, prefix_sep="=") if len(covariates.T) else covariates
        return terms.reindex(columns=effects.names, fill_value=0).to_numpy(float) @ effects.effect

    known = level(fitted)
    return np.exp(level(other) - known.mean()) / np.exp(known - known.mean()).mean()


def _covariates(counts: Counts, fewest_dates: int) -> dict[str, np.ndarray]:
    covariates = dict(counts.covariates)
    dates = pd.to_datetime(pd.Series(counts.days), format="%Y-%m-%d", errors="coerce")
    if len(dates) >= fewest_dates and dates.notna().all():
        covariates.setdefault("weekday", dates.dt.day_name().to_numpy())
    if counts.series is not None and len(set(counts.series)) <= _MOST_LEVELS:
        covariates.setdefault("series", counts.series)
    return covariates


def _terms(counts: Counts) -> pd.DataFrame:
    """A column for each numeric covariate, and for each value of the others."""
    terms = pd.DataFrame(index=range(len(counts.days)))
    for name, values in _covariates(counts, _FEWEST_DAYS_FOR_WEEKDAYS).items():
        levels = pd.unique(values)
        if len(levels) == 1:
            continue
        if values.dtype.kind == "f":
            terms[name] = values
        elif len(levels) <= _MOST_LEVELS:
            terms[[f"{name}={level}" for level in levels]] = values[:, None] == levels
        else:
            raise InputError(
                f"The covariate {name} has {len(levels):,} different values. Group them into at "
                f"most {_MOST_LEVELS}, or give numbers."
            )
    return terms.astype(float)
