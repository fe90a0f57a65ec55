"""Small seeded versions of the studies in `scripts/`."""

import pytest

from scripts import study_real_counts, study_simulated


@pytest.fixture(scope="module")
def world(town):
    return study_simulated.make_world(town / "links.csv", town / "true_demand.csv", 0.8)


def test_intervals_cover_despite_outliers_and_gaps(world):
    table = study_simulated.coverage(world, range(12), dirty=True)
    assert table["converged"].all()
    for name in ("demand", "uncounted"):
        # The priors allow for worse errors than are drawn here, so the aim is 90 to 98%.
        assert abs(table[name].mean() - 0.94) < 0.04 + 2 * table[name].sem()
    # Fewer than 9 of 12 has a chance of 0.2%.
    assert table["theta"].sum() >= 9


def test_covariances_add_to_what_means_tell(world):
    table = study_simulated.second_order(world, range(16), [500])
    errors = table.pivot(index="replicate", columns="estimator", values="error")
    gain = errors["means"] - errors["likelihood"]
    assert table["converged"].all()
    assert gain.mean() > 3 * gain.sem()


def test_on_ktm_the_fit_matches_gls_that_is_told_the_priors_spread(data):
    table = study_real_counts.ktm(data / "ktm", "", range(6))
    assert table["converged"].all()
    assert table["fit"].mean() < 1.05 * table["gls"].mean()
