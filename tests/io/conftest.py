import warnings

import pytest

from jaxdta.errors import InputWarning
from jaxdta.network.values import Network


@pytest.fixture(autouse=True)
def no_unexpected_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        yield


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a file and give its path."""

    def write(content, name="input.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def network():
    """From A to C through B or directly, where links 3 and 4 are parallel."""
    return Network(["007", "NA", "3", "4"], list("ABAA"), list("BCCC"), 1.0, 100.0, 0.15, 4.0)
