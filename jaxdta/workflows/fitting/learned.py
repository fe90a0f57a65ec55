"""What a day-to-day fit found, and what its user should be told."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from jaxdta.workflows.dynamics_options import stability_warning

if TYPE_CHECKING:
    from jaxdta.inference.learning.learning_choice import Fitted

# A rate whose interval is wider than this is not identified.
_UNIDENTIFIED = 0.9
# A fit that is this near the stability bound has been stopped by it.
LEAST_MARGIN = 0.02


@dataclass(frozen=True, eq=False)
class Learned:
    """`rows` have the estimate, sd, lower and upper of the process's parameters.

    `found` says whether the counts show learning, and `congested` whether any flow feeds back
    into choice. `counts` are those fitted, on the problem's counted links, and in the days' given
    order; None if the days are left independent. `by_pair` are the static fit's `pair_factors`.
    `later_days` compares learning, or else drift, with the static model. `fitted` has learning.
    The days were `scanned` if they are far from equilibrium, perhaps `from_free_flow`.
    """

    rows: dict[str, dict[str, float]]
    memory: int | None
    found: bool
    congested: bool
    margin: float
    scanned: bool
    from_free_flow: bool
    working_days: bool
    rate_covariance: Float[np.ndarray, "2 2"]
    counts: Float[np.ndarray, "day counted"] | None
    by_pair: Float[np.ndarray, " pair"]
    readings_used: int
    later_days: Mapping[str, float]
    fitted: "Fitted"

    def figures(self) -> dict[str, Any]:
        return {
            "learning_found": self.found,
            "independent_days": self.counts is None,
            "days_by": "scan" if self.scanned else "kalman filter",
            "stability_margin": self.margin,
            "calendar": "working days" if self.working_days else "every day",
            "readings_for_rates": self.readings_used,
            "later_days": dict(self.later_days),
        }

    def warnings(self, sampled: bool = False) -> Iterator[str]:
        if not self.found and not sampled:
            yield (
                "The counts show no learning: chance and drift explain their changes from day to "
                "day. That is written as switch_rate 1 and learning_rate 0, whatever --memory is, "
                "with intervals as far as the counts allow."
                + (" The fit is the static one." if self.counts is None else "")
            )
        rate = self.rows["learning_rate"]
        if not self.congested and rate["sd"]:
            yield "learning_rate is not identified: without congestion no route's cost changes."
        elif rate["upper"] - rate["lower"] > _UNIDENTIFIED:
            yield "The counts say next to nothing about learning_rate: it is not identified."
        # A fit that the bound has stopped has failed, and says so itself.
        stopped = self.margin < LEAST_MARGIN and not self.scanned
        if not stopped and (message := stability_warning(self.margin)):
            yield message
        later = self.later_days
        loss = later["static_log_score"] - later["learning_log_score"]
        if self.counts is not None and loss > max(
            2 * later["log_score_gain_sd"], 1 / later["days"]
        ):
            yield (
                f"On the last {later['days']:,} days the static model forecasts better than this "
                "one. Prefer --dynamics none."
            )
