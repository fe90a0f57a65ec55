import pytest

from jaxdta.report.page import report_page
from tests.report import made_up


@pytest.fixture(scope="session")
def full_page():
    """Every section, in two periods, with markup in every id."""
    mark = made_up.MARKUP
    network = made_up.grid(mark=mark)
    result = made_up.fit(network, [f"am{mark}", "pm"], mark=mark, sampled=True)
    extras = {"forecast": made_up.forecast(result), "validation": made_up.validation(result)}
    return report_page(result, network, **extras)
