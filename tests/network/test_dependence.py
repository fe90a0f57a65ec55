import numpy as np
from numpy.linalg import matrix_rank

from jaxdta.network.dependence import independent_columns, independent_counts
from tests.builders import figure_of_eight, route_set, town


def test_independent_columns_span_all_the_columns():
    incidence = town().routes.incidence
    kept, dense = independent_columns(incidence), incidence.toarray()
    assert len(kept) == matrix_rank(dense[:, kept]) == matrix_rank(dense)


def test_each_day_keeps_a_largest_independent_set_of_its_counts():
    incidence, random = town().routes.incidence, np.random.default_rng(0)
    dense = incidence.toarray()
    values = random.poisson(9, (12, len(dense))) @ dense
    values[random.random(values.shape) < 0.4] = np.nan
    keep, conflicts = independent_counts(incidence, values)
    assert not conflicts
    for kept, counted in zip(keep, ~np.isnan(values), strict=True):
        assert not (kept & ~counted).any()
        assert kept.sum() == matrix_rank(dense[:, kept]) == matrix_rank(dense[:, counted])


def test_a_count_that_breaks_conservation_is_reported():
    values = np.array([[3.0, 2, 4, 1], [3, 2, 4, 3]])
    _, (conflict,) = independent_counts(figure_of_eight()[0].incidence, values)
    assert conflict.day == 1
    assert sorted([conflict.column, *conflict.others]) == [0, 1, 2, 3]
    assert np.isclose(abs(conflict.excess), 2)


def test_a_link_without_routes_is_dropped_and_must_count_nothing():
    incidence = route_set([[0]], [0], 2).incidence
    keep, (conflict,) = independent_counts(incidence, np.array([[4, 0], [np.nan, 3]]))
    assert keep.tolist() == [[True, False], [False, False]]
    assert (conflict.day, conflict.column, conflict.excess) == (1, 1, 3)


def test_a_day_without_counts_keeps_none():
    values = np.array([[3.0, 2, 4, 1], [np.nan] * 4])
    keep, _ = independent_counts(figure_of_eight()[0].incidence, values)
    assert keep.sum(axis=1).tolist() == [3, 0]
