"""Result tables like those of `fit` and `validate`, made without fitting."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pandas as pd

from jaxdta.network.values import Network
from jaxdta.report.scores import geh
from jaxdta.report.verdict import judge

MARKUP = "</title></svg><img src=x onerror=\"document.title='run'\">&amp;{{ 1 }}"


def grid(side=4, mark="", coordinates=True):
    """Two-way streets. Every id ends in `mark`."""
    places = {f"{x}.{y}{mark}": (1000.0 * x, 1000.0 * y) for x in range(side) for y in range(side)}
    names = np.array(list(places)).reshape(side, side)
    one, other = np.r_[names[1:].flat, names.T[1:].flat], np.r_[names[:-1].flat, names.T[:-1].flat]
    ids = [f"L{link}{mark}" for link in range(2 * len(one))]
    network = Network(ids, np.r_[one, other], np.r_[other, one], 1.0, 1000.0, 0.15, 4)
    return dataclasses.replace(network, coordinates=places if coordinates else {})


def with_interval(values, name, spread=0.2):
    return {name: values, "lower": values * (1 - spread), "upper": values * (1 + spread)}


def links(ids, rng, noise):
    """Every second link is counted."""
    flow = rng.uniform(200, 3000, len(ids))
    count = np.where(np.arange(len(ids)) % 2, np.nan, flow * rng.lognormal(0, noise, len(ids)))
    gains = np.full(len(ids), np.nan)
    gains[1:20:2] = rng.uniform(0, 0.05, len(gains[1:20:2]))
    columns = {"count": count, "geh": geh(flow, count, 1), "left_out": 2 * flow - count}
    spread = rng.uniform(0, 0.6, len(ids))
    return pd.DataFrame(
        {"link_id": ids} | with_interval(flow, "flow", spread) | columns | {"count_next": gains}
    )


def od(zones, rng):
    pairs = pd.MultiIndex.from_product([zones, zones], names=["origin", "destination"])
    prior = rng.lognormal(3, 1, len(pairs))
    columns = with_interval(prior * rng.lognormal(0.1, 0.3, len(pairs)), "estimate")
    table = pd.DataFrame({"prior": prior} | columns, pairs).reset_index()
    cost = pd.Series(rng.gamma(3, 4, len(pairs)))
    return table.assign(cost=cost.where(table["origin"] != table["destination"]))


def parameters(mark):
    rows = [
        ("theta", 0.8, 0.5, np.inf),
        ("learning_rate", 0.3, 0.2, 0.45),
        ("switch_rate", 0.5, 0.5, 0.5),
        (f"weight:toll{mark}", -0.02, -0.05, 0.01),
        ("day:weekday=Wednesday", 1.02, 0.99, 1.05),
        ("cell_sd", 0.3, 0.2, 0.4),
    ]
    return pd.DataFrame(rows, columns=["name", "estimate", "lower", "upper"])


def outliers(links, mark):
    """A holiday at half the traffic, a detector that is dead for six days, and one spike."""
    counted = links.dropna(subset="count")[["link_id", "count"]]
    holiday = counted.assign(day=f"2024-03-01{mark}", count=counted["count"] / 2, reason="odd day")
    rows = [(f"2024-03-1{day}{mark}", counted["link_id"].iloc[0], 0) for day in range(6)]
    rows.append((f"2024-03-20{mark}", counted["link_id"].iloc[-1], 9000))
    single = pd.DataFrame(rows, columns=["day", "link_id", "count"]).assign(reason="odd count")
    return pd.concat([holiday, single], ignore_index=True).assign(expected=500.0)


def fit(network, periods=(None,), noise=0.02, zones=5, mark="", sampled=False):
    rng, parts = np.random.default_rng(0), []
    for period in periods:
        flows = links(network.link_ids, rng, noise)
        trips = od([f"Z{zone}{mark}" for zone in range(zones)], rng)
        tables = {"od": trips, "links": flows, "parameters": parameters(mark)}
        if sampled:
            for table in tables.values():
                table["ess"] = rng.uniform(200, 2000, len(table))
                table["rhat"] = 1 + 3 / table["ess"]
        tables["outliers"] = outliers(flows, mark)
        label = {} if period is None else {"period": period}
        parts.append({name: table.assign(**label) for name, table in tables.items()})
    summary = {
        "converged": True,
        "log_likelihood": -1234.5,
        "likelihood": "gaussian",
        "model": "robust",
        "intrazonal_trips": 0.0,
        "error_in_sample": 2.0,
        "error_left_out": 4.0,
        "periods": [{"period": p, "converged": True, "days": 20, "counts": 480} for p in periods],
        "warnings": [f"Check link L0{mark}."],
        "options": {"hours": 1.0, "fix": {"switch_rate": 0.5}, "covariates": [f"rain{mark}"]},
        "inputs": [f"counts{mark}.csv"],
        "seed": 0,
        "versions": {"jaxdta": "0.1.0"},
    }
    if sampled:
        summary["sampler"] = {"chains": 4, "max_rhat": 1.0042, "divergences": 3}
    tables = {name: pd.concat([p[name] for p in parts], ignore_index=True) for name in parts[0]}
    summary["verdict"] = judge(tables["links"], 1.0, None)._asdict()
    return SimpleNamespace(**tables, summary=summary)


def forecast(result, days=7):
    table = result.links.filter(["link_id", "flow", "period"]).merge(
        pd.DataFrame({"day": range(1, days + 1)}), how="cross"
    )
    mean = table.pop("flow") * (1 + 0.2 / table["day"])
    return table.assign(**with_interval(mean, "mean", 0.05 * np.sqrt(table["day"])))


def validation(result):
    links, methods = result.links.dropna(subset="count"), {"fit": 1, "prior": 0.7, "gls": 0.9}
    held_out = [links.assign(method=name, flow=links["flow"] * by) for name, by in methods.items()]
    scores = {"method": list(methods), "error": [4.0, 30, 12], "geh_below_5": [1, 0.2, 0.7]}
    return SimpleNamespace(
        scores=pd.DataFrame(scores | {"coverage": [0.95, 0.1, 0.6], "converged": True}),
        held_out=pd.concat(held_out),
        summary={"converged": True, "warnings": [], "options": {"hours": 1, "hold_out": "links"}},
    )
