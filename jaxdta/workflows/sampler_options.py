"""The options of a sampler's run. Only a fit that samples goes on to import numpyro."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jaxdta.errors import InputError
from jaxdta.workflows.given.periods import Period
from jaxdta.workflows.options import Method

if TYPE_CHECKING:
    from jaxdta.workflows.fitting.bayes import Sampled
    from jaxdta.workflows.fitting.likelihoods import Chosen

MAX_PAIRS, MAX_COUNTED = 10_000, 2_000
FEWEST_DRAWS, MAX_CHAINS, MAX_VALUES = 10, 4096, 500_000_000
_USUAL_DRAWS = 1500


class Run(NamedTuple):
    """With no number of `draws`, the chains run until they have enough."""

    chains: int
    draws: int | None
    seed: int

    def sample(self, chosen: "Chosen", report: Callable[[str], None]) -> "Sampled":
        from jaxdta.workflows.fitting.bayes import sample_posterior

        return sample_posterior(chosen.fits, chosen.by_sampling, *self, report)


def check_run(chains: int, draws: int, quantities: int, what: str) -> None:
    """Refuse a run that is too short to judge, or too large to hold."""
    if not 1 <= chains <= MAX_CHAINS or draws < FEWEST_DRAWS:
        raise InputError(
            f"Give --chains from 1 to {MAX_CHAINS:,}, and {FEWEST_DRAWS} or more --draws."
        )
    if chains * draws * quantities > MAX_VALUES:
        raise InputError(
            f"{chains:,} chains of {draws:,} draws of {quantities:,} {what} are more than the "
            f"{MAX_VALUES:,} values that a run may hold. Lower --chains or --draws."
        )


def plan_run(
    method: Method, periods: Sequence[Period], chains: int, draws: int | None, seed: int
) -> Run | None:
    """Refuse, before any fitting, a run that could not be held or would not end."""
    if method != "nuts":
        if draws is not None:
            raise InputError("--draws needs --method nuts. Add that, or leave --draws out.")
        return None
    n_pairs = sum(len(period.study.pairs) for period in periods)
    counted = sum(len(period.counts.links) for period in periods)
    if n_pairs > MAX_PAIRS or counted > MAX_COUNTED:
        raise InputError(
            f"--method nuts takes at most {MAX_PAIRS:,} pairs and {MAX_COUNTED:,} counted links "
            f"over all periods, not {n_pairs:,} and {counted:,}. Use --method map."
        )
    # A draw holds the coordinates, the effects, and the demand and flows.
    quantities = 3 * (n_pairs + sum(period.n_links for period in periods))
    check_run(chains, _USUAL_DRAWS if draws is None else draws, quantities, "quantities")
    return Run(chains, draws, seed)
