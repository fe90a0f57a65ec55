"""Make the example town: its network, true demand, a noisy prior and three weeks of counts.

Run as `python examples/make_town.py [FOLDER]`. Times are in minutes, lengths in kilometres, and
demand and counts cover the morning peak hour.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jaxdta

SEED = 1
COLUMNS, ROWS, BLOCK = 6, 5, 0.8
ARTERIAL_COLUMNS, ARTERIAL_ROWS = (1, 4), (2,)
# Speed in km/h and hourly capacity. A connector is never congested.
ROADS = {"arterial": (55, 850), "street": (35, 350), "connector": (25, np.nan)}
# Column, row, trips leaving and pull on arrivals. A zone joins the streets at one junction only,
# so no route gains by passing through it.
ZONES = {
    "Ashby": (0, 0, 800, 1),
    "Brook": (2, 0, 650, 1),
    "Castle": (5, 0, 750, 1),
    "Docks": (4, 1, 300, 3),
    "Elms": (0, 2, 950, 1),
    "Forum": (2, 2, 350, 5),
    "Grove": (5, 2, 900, 1),
    "Hospital": (1, 3, 300, 2),
    "Ironworks": (3, 3, 400, 3),
    "Juniper": (0, 4, 650, 1),
    "Kiln": (3, 4, 700, 1),
    "Lea": (5, 4, 750, 2),
}
# What a fit has to find, and the errors that it has to see through.
TRUTH = {
    "theta": 0.8,
    "cost_sd": 0.05,
    "link_error_sd": 0.02,
    "day_sd": 0.04,
    "demand_sd": 0.08,
    "count_sd": 0.02,
}
PRIOR_SCALE, PRIOR_ZONE_SD, PRIOR_CELL_SD = 0.85, 0.25, 0.2
DATES = pd.bdate_range("2024-03-04", periods=15).strftime("%Y-%m-%d").to_numpy()
COUNTED_SHARE, GAP_SHARE = 0.5, 0.02


def junction(column: int, row: int) -> str:
    return f"{'ABCDEF'[column]}{row + 1}"


def make_nodes(random: np.random.Generator) -> pd.DataFrame:
    places = {
        junction(column, row): BLOCK * (np.array([column, row]) + random.uniform(-0.15, 0.15, 2))
        for column in range(COLUMNS)
        for row in range(ROWS)
    }
    places |= {zone: places[junction(*site[:2])] + 0.2 for zone, site in ZONES.items()}
    nodes = pd.DataFrame.from_dict(places, orient="index", columns=["x", "y"])
    return nodes.round(3).rename_axis("node_id")


def make_links(nodes: pd.DataFrame) -> pd.DataFrame:
    roads = [(zone, junction(*site[:2]), "connector") for zone, site in ZONES.items()]
    for column in range(COLUMNS):
        for row in range(ROWS):
            if column + 1 < COLUMNS:
                kind = "arterial" if row in ARTERIAL_ROWS else "street"
                roads.append((junction(column, row), junction(column + 1, row), kind))
            if row + 1 < ROWS:
                kind = "arterial" if column in ARTERIAL_COLUMNS else "street"
                roads.append((junction(column, row), junction(column, row + 1), kind))
    links = []
    for one, other, kind in roads:
        length, (speed, capacity) = np.hypot(*(nodes.loc[one] - nodes.loc[other])), ROADS[kind]
        for tail, head in ((one, other), (other, one)):
            links.append(
                {
                    "link_id": f"{tail}-{head}",
                    "from_node": tail,
                    "to_node": head,
                    "free_flow_time": round(60 * length / speed, 3),
                    "capacity": capacity,
                    "length": round(length, 3),
                    "type": kind,
                }
            )
    return pd.DataFrame(links).astype({"capacity": "Int64"})


def make_demand(nodes: pd.DataFrame, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The true matrix, from a gravity model, and a prior that errs by zone and by cell."""
    _, _, leaving, pull = np.array(list(ZONES.values())).T
    places, n = nodes.loc[list(ZONES)].to_numpy(), len(ZONES)
    distance = np.linalg.norm(places[:, None] - places[None], axis=-1)
    weight = pull * np.exp(-0.2 * distance) * random.lognormal(0, 0.3, (n, n)) * (1 - np.eye(n))
    truth = leaving[:, None] * weight / weight.sum(axis=1, keepdims=True)
    by_origin, by_destination = random.lognormal(0, PRIOR_ZONE_SD, (2, n))
    error = np.outer(by_origin, by_destination) * random.lognormal(0, PRIOR_CELL_SD, (n, n))
    return truth, PRIOR_SCALE * truth * error


def pair_table(matrix: np.ndarray) -> pd.DataFrame:
    pairs = pd.MultiIndex.from_product([ZONES, ZONES], names=["origin", "destination"])
    return pd.DataFrame({"demand": matrix.ravel().round(1)}, pairs).query("demand > 0")


def make_counts(folder: Path, random: np.random.Generator) -> pd.DataFrame:
    """Count some of the roads, and lose a few of the counts."""
    links = pd.read_csv(folder / "links.csv")
    roads = links.query("type != 'connector'")
    counted = roads["link_id"].sample(round(COUNTED_SHARE * len(links)), random_state=random)
    counts = jaxdta.simulate(
        network=folder / "links.csv",
        demand=folder / "true_demand.csv",
        days=len(DATES),
        fix=TRUTH,
        seed=SEED,
    ).counts
    counts = counts[counts["link_id"].isin(counted) & (random.random(len(counts)) > GAP_SHARE)]
    return counts.assign(date=DATES[counts["day"] - 1])[["date", "link_id", "count"]]


def main(folder: Path) -> None:
    random = np.random.default_rng(SEED)
    folder.mkdir(parents=True, exist_ok=True)
    nodes = make_nodes(random)
    truth, prior = make_demand(nodes, random)
    nodes.to_csv(folder / "nodes.csv")
    make_links(nodes).to_csv(folder / "links.csv", index=False)
    pair_table(truth).to_csv(folder / "true_demand.csv")
    pair_table(prior).to_csv(folder / "demand.csv")
    make_counts(folder, random).to_csv(folder / "counts.csv", index=False)
    print(f"The town is in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "town")
