import jax.numpy as jnp
import numpy as np
import pytest

from jaxdta.model.conjugate_gradients import Preconditioner, conjugate_gradients

RANDOM = np.random.default_rng(0)
ROOT = RANDOM.normal(size=(12, 12)) * np.geomspace(0.1, 30, 12)[:, None]
MATRIX, RIGHT, STIFF = np.eye(12) + ROOT @ ROOT.T, RANDOM.normal(size=12), np.arange(7, 12)
ON_STIFF = Preconditioner(STIFF, np.linalg.inv(MATRIX[np.ix_(STIFF, STIFF)]))


@pytest.mark.parametrize("preconditioner", [None, ON_STIFF])
@pytest.mark.parametrize("right", [RIGHT, 0 * RIGHT])
def test_the_solution_is_the_dense_one(right, preconditioner):
    found = conjugate_gradients(lambda x: MATRIX @ x, jnp.asarray(right), 1e-12, preconditioner)
    np.testing.assert_allclose(found, np.linalg.solve(MATRIX, right), 0, 1e-10)
