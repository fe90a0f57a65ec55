"""Each way in which a fit can fail, with the advice that suits it."""

from collections.abc import Sequence
from typing import NamedTuple

# A search has stalled when this many rounds have brought it no nearer to its end.
_PATIENCE = 20


class Failure(NamedTuple):
    """`cause` is a clause, which the verdict quotes. With its `advice` it is a warning."""

    cause: str
    advice: str

    def __str__(self) -> str:
        return f"{self.cause[0].upper()}{self.cause[1:]}. {self.advice}"


INACCURATE = Failure(
    "the flows or their intervals could not be computed accurately at the estimate",
    "Check for links loaded far past their capacity, or hold theta lower with --fix.",
)
SURVEY_UNSETTLED = Failure(
    "the prior's update by the survey did not converge",
    "Check that the survey's zones are the prior's, or allow it more error with --fix survey_sd.",
)
UNSTABLE = Failure(
    "the counts swing as those of an unstable process do",
    "The model describes small deviations from an equilibrium, so its estimates cannot be relied "
    "on. If every link is counted exactly on every day, --model plain can follow such swings.",
)
RATES_UNSETTLED = Failure(
    "the day-to-day parameters did not converge",
    "Hold switch_rate or learning_rate with --fix, or use --dynamics none.",
)
WORSE_THAN_PRIOR = Failure(
    "the fit misses its counts by more than the rescaled prior does",
    "Check any other evidence, and any value given to --fix, against the counts. If the counts are "
    "sound, hold their lasting error with --fix link_error_sd=0.05.",
)


def broke_down(in_round: int) -> Failure:
    return Failure(
        f"the fit broke down in round {in_round}, where the model could not be evaluated",
        "More rounds will not help. Check that demand, counts and capacities are in the same "
        "units (see --hours), or hold theta lower with --fix.",
    )


def out_of_rounds(gains: Sequence[float], only_routes: bool) -> Failure:
    """`gains` in log density were in sight at each round. `only_routes` may have been lacking."""
    cause = f"the fit did not converge in {len(gains)} round{'s' * (len(gains) > 1)}"
    if only_routes:
        return Failure(
            f"{cause}, since cheaper routes still appeared", "Raise --max-rounds, or give --routes."
        )
    if len(gains) > _PATIENCE and min(gains[-_PATIENCE:]) >= min(gains[:-_PATIENCE]):
        return Failure(
            f"{cause}, and came no nearer in the last {_PATIENCE}",
            "More rounds are unlikely to help. Mend what any other warnings name, or hold theta "
            "or a spread with --fix.",
        )
    return Failure(
        cause, f"It still expects to gain {gains[-1]:.2g} in log density. Raise --max-rounds."
    )
