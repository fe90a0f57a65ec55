import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxdta.experiments.shared.grid import peaks
from jaxdta.experiments.shared.monte_carlo import average, compare, jackknife, ranking


def test_the_jackknife_agrees_with_the_delta_method():
    values = np.random.default_rng(0).exponential(4, 2000)
    mean = average(values)
    assert_allclose(jackknife(float, values), mean)
    assert_allclose(jackknife(np.sqrt, values).se, mean.se / (2 * np.sqrt(mean.value)), 1e-2)


def test_a_ranking_calls_a_win_only_where_the_paired_errors_show_one():
    random = np.random.default_rng(0)
    base = random.exponential(1, 50)
    squares = {"behind": 1.01 * base, "lucky": base, "level": 1.02 * random.permutation(base)}
    rows = pd.DataFrame(compare(squares)).T.reset_index(names="name")
    assert ranking(rows, "name", ".2f").endswith("Best: lucky, but not clearly ahead of level.")
    assert ranking(rows[:2], "name", ".2f").endswith("Best: lucky.")


@pytest.mark.parametrize("from_boundary", [True, False])
def test_peaks_are_found_between_grid_points_and_doubted_at_its_ends(from_boundary):
    grid, centres, truth = np.arange(11.0), np.array([3.3, 6.9, 7.0, -1.0, 12.0]), 5.0
    values = -((grid - centres[:, None]) ** 2) / 2
    found = peaks(grid, values, -((truth - centres) ** 2) / 2, from_boundary=from_boundary)
    assert_allclose(found.estimate, [3.3, 6.9, 7, 0, 10])
    assert found.covers.tolist() == [True, True, False, False, False]
    assert found.converged.tolist() == [True, True, True, from_boundary, False]
