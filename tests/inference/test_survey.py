"""The prior after a survey, against the truth that the survey was drawn from."""

import numpy as np
import pytest

from jaxdta.inference.pairs import Pairs
from jaxdta.inference.priors import DEMAND_SPREADS, Normal, Spread
from jaxdta.inference.survey import DemandPrior, after_survey
from jaxdta.inference.terms import Term

ZONES, ZONE_SD, CELL_SD, ERROR_SD, EXPONENT = 60, 0.25, 0.45, 0.1, -0.15


def surveyed(coverage, spreads=DEMAND_SPREADS):
    random = np.random.default_rng(0)
    origin, destination = np.indices((ZONES, ZONES)).reshape(2, -1)
    tilt = random.normal(0, 1, ZONES**2)
    terms = {"scale": Term(()), "cell": Term(tilt.shape), "exponent": Term((), None, tilt)}
    terms |= {"origin": Term((ZONES,), origin), "destination": Term((ZONES,), destination)}
    scalars = {"scale": Normal(0, 1), "exponent": Normal(0, 0.12)}
    prior = DemandPrior(50 * np.exp(tilt), terms, scalars, spreads)
    zones = random.normal(0, ZONE_SD, (2, ZONES))
    error = zones[0, origin] + zones[1, destination] + random.normal(0, CELL_SD, len(tilt))
    truth = prior.trips * np.exp(error + EXPONENT * tilt)
    reported = random.poisson(coverage * truth * random.lognormal(0, ERROR_SD, len(tilt)))
    after, converged = after_survey(prior, reported.astype(float), ERROR_SD)
    assert converged
    return truth, after


@pytest.mark.parametrize("coverage", [0.01, 0.1, 2])
def test_the_updated_prior_is_calibrated_from_sparse_surveys_to_full_ones(coverage):
    truth, after = surveyed(coverage)
    variances = {name[:-3]: spread.median**2 for name, spread in after.spreads.items()}
    variances |= {"scale": 0.0, "exponent": after.scalars["exponent"].sd ** 2}
    shape = after.terms["exponent"].weight * after.scalars["exponent"].centre
    error = np.log(truth / after.trips) - shape
    z = (error - error.mean()) / np.sqrt(Pairs(after.trips, after.terms).total_variance(variances))
    # Besides sampling error, every z shares the error of the learned spread.
    cell = after.spreads["cell_sd"]
    assert abs(np.log(z.std())) < 3 * np.hypot((2 * len(z)) ** -0.5, cell.log_sd)
    assert abs(np.log(cell.median / CELL_SD)) < 3.5 * cell.log_sd
    assert abs(after.scalars["exponent"].centre - EXPONENT) < 3.5 * after.scalars["exponent"].sd


def test_a_held_spread_stays_and_a_cell_spread_of_zero_is_allowed():
    _, after = surveyed(0.1, DEMAND_SPREADS | {"cell_sd": Spread(0, 0, 0)})
    assert after.spreads["cell_sd"].median == 0
    assert np.isfinite(after.trips).all()
