import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def quick_compilation():
    """These runs are so small that optimising their code takes longer than it saves."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
