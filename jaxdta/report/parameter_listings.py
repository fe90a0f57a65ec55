"""Tables of the parameters, with what each means."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxdta.report.listing import Listing, intervals, listing

_MOST_PARAMETERS = 40
_MEANINGS = {
    "theta": "How strongly travellers prefer a cheaper route, per unit of cost",
    "learning_rate": "Weight of the latest day in the costs that travellers remember",
    "switch_rate": "Share of travellers who choose their route afresh each day",
    "scale": "Factor on the whole prior matrix",
    "exponent": "Power on the prior's cells; below 1 evens them out",
    "asymmetry": "Share kept of the prior's difference between a pair's two directions",
    "length_exponent": "Power on a pair's cost; below 0 adds short trips to the prior",
    "coverage": "Share of all trips that the survey reports",
    "decay": "How fast trips fall off with their cost, in the gravity prior",
    "weight": "Cost of one unit of {}",
    "day": "Factor on a day's traffic, by {}",
}
# The sizes of errors and of daily variation, which a reader needs less.
_SPREADS = {
    "dispersion": "Daily variation of demand beyond chance",
    "zone_sd": "Relative error of the prior, by zone at both ends of its trips",
    "origin_sd": "Relative error of the prior, by origin",
    "destination_sd": "Relative error of the prior, by destination",
    "cell_sd": "Relative error of the prior, by pair",
    "cell_noise": "Error of the prior by pair, relative to chance",
    "cost_sd": "Relative error of link costs",
    "capacity_sd": "Relative error of link capacities",
    "link_error_sd": "Lasting error of a detector, relative to its flow",
    "link_error_floor": "Lasting error of a detector, relative to the mean count",
    "count_noise": "Daily noise of a count, relative to chance",
    "count_sd": "Daily noise of a count, relative to its flow",
    "demand_noise": "Daily noise of a pair's demand, relative to chance",
    "demand_sd": "Daily noise of a pair's demand, relative to its mean",
    "day_sd": "Relative variation that is common to a whole day",
    "flow_noise": "Daily variation of flows, relative to chance",
    "drift_sd": "Slow drift that is common to all counts",
    "demand_drift": "Slow drift in a pair's demand",
    "count_drift": "Slow drift in a link's counts",
    "time_sd": "Daily noise of a travel time, relative to its mean",
    "time_response": "How steeply daily travel times follow flows, relative to the cost function",
    "time_drift": "Slow drift in a link's travel times",
    "drift_persistence": "Share of a drift that is left a day later",
    "start_sd": "How far from equilibrium a series of days starts",
    "pair_noise_sd": "How much pairs differ in their daily noise",
    "survey_sd": "Relative error of the survey, by pair",
    "period_scale_sd": "Difference between periods in their total trips",
    "period_origin_sd": "Difference between periods, by origin",
    "period_destination_sd": "Difference between periods, by destination",
    "period_cell_sd": "Difference between periods, by pair",
    "period_theta_sd": "Difference between periods in route choice",
    "period_cost_sd": "Difference between periods in the errors of link costs",
    "period_link_error_sd": "Difference between periods in a detector's lasting error",
    "period_day_sd": "Relative variation that is common to one period of a day",
}


def split_parameters(parameters: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those that describe travel, and the spreads."""
    spread = parameters["name"].isin(_SPREADS) | parameters["name"].str.fullmatch(r"\w+_error_sd")
    return parameters[~spread], parameters[spread]


def parameter_table(
    caption: str, parameters: pd.DataFrame, meanings: Mapping[str, str] | None = None
) -> Listing:
    """`meanings` are those that a cost function or a source of data gives its own parameters."""
    rows, meanings = parameters[:_MOST_PARAMETERS], meanings or {}
    held = rows["lower"] == rows["upper"]
    columns: dict = {"Name": rows["name"]}
    columns["Meaning"] = [meanings.get(name) or _meaning(name) for name in rows["name"]]
    columns["Estimate"] = rows["estimate"]
    columns["95% interval"] = np.where(held, "held", list(intervals(rows))).tolist()
    return listing(caption, columns, total=len(parameters), names=2)


def _meaning(name: str) -> str:
    kind, _, detail = name.partition(":")
    return (_MEANINGS | _SPREADS).get(kind, "").format(detail.replace("=", ": "))
