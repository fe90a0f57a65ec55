import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxdta.network.feasibility import enumerate_flows, is_feasible, possible_columns
from jaxdta.network.lattice import reduce_columns
from tests.small_counts import TRIANGLE, box

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)
MATRICES = arrays(int, (3, 5), elements=st.integers(0, 4), fill=st.nothing())


def divisor_of_minors(matrix):
    choices = itertools.combinations(matrix.T, len(matrix))
    return math.gcd(*(round(np.linalg.det(np.reshape(c, (len(matrix),) * 2))) for c in choices))


@QUICK
@given(MATRICES)
def test_the_moves_generate_every_whole_change_and_the_index_divides_the_minors(matrix):
    lattice = reduce_columns(matrix)
    moves = lattice.moves.toarray()
    assert len(lattice.rows) == np.linalg.matrix_rank(matrix) == 5 - len(moves)
    assert not (matrix @ moves.T).any()
    assert divisor_of_minors(moves) == 1
    assert round(math.exp(lattice.log_index())) == divisor_of_minors(matrix[lattice.rows])


@QUICK
@given(MATRICES, arrays(int, 3, elements=st.integers(0, 4)))
def test_feasibility_and_enumeration_agree_with_brute_force(matrix, target):
    matrix[0, ~matrix.any(axis=0)] = 1
    flows = box(5, 4)
    solutions = sorted(map(tuple, flows[(flows @ matrix.T == target).all(axis=1)].tolist()))
    assert sorted(enumerate_flows(matrix, target)) == solutions
    assert is_feasible(matrix, target) == bool(solutions)


def test_counts_on_a_face_rule_a_route_out_though_none_is_zero():
    assert possible_columns(TRIANGLE, np.array([3, 5, 2])).tolist() == [False, True, True]
