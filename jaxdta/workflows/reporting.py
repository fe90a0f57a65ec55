"""Gather what a fit's page shows besides its tables."""

from dataclasses import replace

from jaxdta.network.values import Network
from jaxdta.report.page import report_page
from jaxdta.workflows.fitting.results import Fit

_DAYS_AHEAD = 7


def encode_page(result: Fit, network: Network) -> bytes:
    """A converged fit of learning gets a forecast. A static one's would be the same every day."""
    summary, counts = result.summary, None
    if summary["options"]["dynamics"] == "learning" and summary["converged"]:
        from jaxdta.workflows.forecast import forecast

        ahead = forecast(result, days=_DAYS_AHEAD, seed=summary["seed"])
        new = [note for note in ahead.summary["warnings"] if note not in summary["warnings"]]
        warnings = summary["warnings"] + [f"Forecasts: {note}" for note in new]
        result, counts = replace(result, summary=summary | {"warnings": warnings}), ahead.counts
    return report_page(result, network, forecast=counts).encode()
