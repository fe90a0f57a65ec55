import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_enable_x64", True)


@pytest.fixture(scope="session")
def data():
    """The folder of outside data; tests that ask for it skip without it."""
    if not os.environ.get("JAXDTA_DATA"):
        pytest.skip("JAXDTA_DATA is not set")
    return Path(os.environ["JAXDTA_DATA"]).resolve()
