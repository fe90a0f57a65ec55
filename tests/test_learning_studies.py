"""Small seeded versions of the day-to-day studies in `scripts/`."""

import numpy as np
import pytest

from scripts import benchmark_kalman, study_autoregression


@pytest.mark.parametrize("law", study_autoregression.LAWS)
def test_the_autoregression_is_within_5_per_cent_at_half_the_bound(law):
    errors = study_autoregression.compare(law, (0.8, 0.7, None), 0.5, series=100, days=1000)
    assert max(errors.values()) < 5


def test_the_benchmarks_two_filters_agree(town):
    case = benchmark_kalman.make_case(town / "links.csv", town / "true_demand.csv", 20, 10)
    ours, dense = (
        benchmark_kalman.timed(side, case, len(case.at.flow))[2]
        for side in (benchmark_kalman.ours, benchmark_kalman.dense)
    )
    np.testing.assert_allclose(ours, dense, 1e-6)
