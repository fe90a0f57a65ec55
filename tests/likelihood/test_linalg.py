import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from jaxdta.likelihood.linalg import add_diagonal, invert, whitener
from tests.builders import assert_gradient


def with_condition(n, condition):
    rotation = np.linalg.qr(np.random.default_rng(n).normal(size=(n, n)))[0]
    matrix = (rotation * np.geomspace(1, condition, n)) @ rotation.T
    return (matrix + matrix.T) / 2


@pytest.mark.parametrize(("n", "halvings"), [(1, 0), (7, 2), (403, 0), (403, 2)])
def test_the_inverse_and_the_whitener_are_as_accurate_as_conditioning_allows(n, halvings):
    both = jax.jit(lambda matrix: (invert(matrix, halvings), whitener(matrix)))
    for condition in 10, 1e10:
        matrix, error = with_condition(n, condition), 1e-14 * condition
        (inverse, log_det), white = both(matrix)
        expected = linalg.cho_solve(linalg.cho_factor(matrix), np.eye(n))
        assert_allclose(inverse, expected, 0, error * abs(expected).max())
        assert_allclose(log_det, np.linalg.slogdet(matrix)[1], 1e-12, error)
        assert_allclose(white @ matrix @ white.T, np.eye(n), 0, error)
        assert not np.triu(white, 1).any()


def test_the_inverse_has_the_gradient_of_finite_differences():
    probe = np.random.default_rng(0).normal(size=(7, 7))

    def summary(matrix):
        inverse, log_det = invert(matrix + matrix.T)
        return jnp.vdot(inverse, probe) + log_det

    assert_gradient(summary, with_condition(7, 10))


@pytest.mark.parametrize("diagonal", [2.0, np.arange(3.0)])
def test_only_the_diagonal_is_added_to(diagonal):
    assert_allclose(add_diagonal(jnp.ones((3, 3)), diagonal), 1 + np.eye(3) * diagonal)
