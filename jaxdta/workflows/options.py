"""The choices that commands offer, and checks on their values. Nothing here imports JAX."""

import math
from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

from jaxdta.errors import InputError

Model = Literal["robust", "plain"]
ModeMethod = Literal["map", "mle", "gls", "moments"]
Method = Literal[ModeMethod, "nuts"]
Likelihood = Literal["auto", "gaussian", "saddlepoint", "exact"]
Law = Literal["poisson", "fixed", "negative-binomial"]
HoldOut = Literal["links", "days"]
Choice = Literal["logit", "path-size"]
Device = Literal["cpu", "gpu"]

# A parameter's value, or None for "demand", which is held as it stands.
Fixes = Mapping[str, float | None]

# Parameters that are estimated as logs.
_POSITIVE = ("scale", "dispersion", "alpha", "beta")


def check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} cannot be {value!r}. Use one of: {', '.join(get_args(choices))}.")


def check_number(name: str, value: float | None, *, positive: bool = False) -> float:
    if value is None or not math.isfinite(value) or value < 0 or (positive and value == 0):
        least = "above 0" if positive else "of 0 or more"
        raise InputError(f"{name} needs a finite number {least}, not {value}.")
    return float(value)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise InputError(f"--seed needs a whole number from 0 to 2^63 - 1, not {seed}.")


def check_fixes(fixes: Fixes, known: Collection[str]) -> dict[str, float]:
    """The values of the held parameters, all of which must be `known` to the model."""
    if unknown := [name for name in fixes if name not in known]:
        raise InputError(
            f"--fix {unknown[0]}: this model has no such parameter. It has: {', '.join(known)}."
        )
    if fixes.get("demand") is not None:
        raise InputError("--fix demand holds the whole matrix and takes no value.")
    return {
        name: check_number(f"--fix {name}", value, positive=name.endswith(_POSITIVE))
        for name, value in fixes.items()
        if name != "demand"
    }
