"""Save the example town as a modeller might hold it: GMNS, OMX, Excel and detectors' readings."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from jaxdta.io.omx import encode_omx
from jaxdta.network.values import DemandFile

TOWN = Path(__file__).parent / "town"
FIRST_ZONE, QUARTERS = 101, 4


def write_network(folder: Path, zones: pd.Series) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    nodes = pd.read_csv(TOWN / "nodes.csv").rename(columns={"x": "x_coord", "y": "y_coord"})
    nodes.assign(zone_id=nodes["node_id"].map(zones)).to_csv(folder / "node.csv", index=False)
    links = pd.read_csv(TOWN / "links.csv")
    lanes = np.where(links["type"] == "arterial", 2, 1)
    columns = {
        "link_id": links["link_id"],
        "from_node_id": links["from_node"],
        "to_node_id": links["to_node"],
        "directed": "TRUE",
        "facility_type": links["type"],
        "length": (1000 * links["length"]).round().astype(int),
        "free_speed": (60 * links["length"] / links["free_flow_time"]).round().astype(int),
        "lanes": lanes,
        "capacity": (links["capacity"] / lanes).astype("Int64"),
    }
    pd.DataFrame(columns).to_csv(folder / "link.csv", index=False)
    (folder / "config.csv").write_text("dataset_name,long_length,speed\nTown,meter,km/h\n")


def write_readings(folder: Path, counts: pd.DataFrame) -> None:
    """Two days from three detectors: two lanes of one link, and half the width of another."""
    first, second = counts.columns[counts[:2].notna().all()][:2]
    detectors = {"detector": ["D1 left", "D1 right", "D2"], "link_id": [first, first, second]}
    pd.DataFrame(detectors).assign(scale=[1, 1, 2]).to_csv(folder / "detectors.csv", index=False)
    random, rows = np.random.default_rng(0), []
    for day, count in counts[:2].iterrows():
        for quarter in pd.date_range(f"{day} 07:00", periods=2 * QUARTERS, freq="15min"):
            for detector, link in zip(*detectors.values(), strict=True):
                rows.append((quarter, detector, random.poisson(count[link] / QUARTERS / 2)))
    readings = pd.DataFrame(rows, columns=["timestamp", "detector", "volume"])
    readings.loc[len(readings) - 1, "volume"] = -1
    readings.to_csv(folder / "readings.csv", index=False)


def main(folder: Path) -> None:
    prior = pd.read_csv(TOWN / "demand.csv")
    matrix = prior.pivot(index="origin", columns="destination", values="demand").fillna(0)
    zones = pd.Series(FIRST_ZONE + np.arange(len(matrix)), matrix.index).astype(str)
    write_network(folder / "network", zones)
    like = DemandFile("prior.omx", "omx", matrix="car", lookup="taz")
    (folder / like.name).write_bytes(encode_omx(zones.to_numpy(), {None: matrix.to_numpy()}, like))
    counts = pd.read_csv(TOWN / "counts.csv").pivot(index="date", columns="link_id", values="count")
    counts.set_axis(pd.to_datetime(counts.index)).to_excel(folder / "counts.xlsx", sheet_name="AM")
    write_readings(folder, counts)
    print(f"The files are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "agency")
