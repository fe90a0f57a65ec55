"""Turn result tables and summaries into the bytes of CSV, JSON and GeoJSON files."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxdta.network.values import Network

_FLOAT = "%.12g"
_LONGITUDE_LATITUDE = "4326"
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def encode_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 CSV without the index: 12 significant digits, and an empty cell for a missing value."""
    # One template a row is several times quicker than DataFrame.to_csv.
    forms, columns = zip(*(_column(column) for _, column in frame.items()), strict=True)
    header = ",".join(_quoted([str(name) for name in frame.columns]))
    rows = map(",".join(forms).__mod__, zip(*columns, strict=True))
    return "\n".join([header, *rows, ""]).encode()


def encode_json(content: Mapping[str, Any]) -> bytes:
    """Strict JSON: a number that is not finite becomes null."""
    return (json.dumps(_plain(content), indent=2, allow_nan=False) + "\n").encode()


def encode_geojson(links: pd.DataFrame, network: Network) -> bytes:
    """A straight line for each row of `links`, or no geometry where a node has no coordinates."""
    tails, heads = (np.asarray(end).tolist() for end in (network.from_node, network.to_node))
    ends = dict(zip(network.link_ids.tolist(), zip(tails, heads, strict=True), strict=True))
    features = []
    for row in links.to_dict("records"):
        tail, head = ends[row["link_id"]]
        points = [network.coordinates.get(tail), network.coordinates.get(head)]
        line = None if None in points else {"type": "LineString", "coordinates": points}
        properties = _plain(row) | {"from_node": tail, "to_node": head}
        features.append({"type": "Feature", "geometry": line, "properties": properties})
    content: dict[str, Any] = {"type": "FeatureCollection"}
    # The standard knows only longitude and latitude, but GIS programs still read this older key.
    code = re.fullmatch(r"(?i)(?:epsg:*)?\s*(\d+)", network.crs or "")
    if code and code[1] != _LONGITUDE_LATITUDE:
        content["crs"] = {
            "type": "name",
            "properties": {"name": f"urn:ogc:def:crs:EPSG::{code[1]}"},
        }
    return (json.dumps(content | {"features": features}, allow_nan=False) + "\n").encode()


def safe_names(periods: Iterable[str | None]) -> list[str]:
    """Names for periods that are distinct and harmless, in any file system and in HDF5."""
    names = [re.sub(r"[^\w-]", "_", period or "")[:40] for period in periods]
    distinct = len({name.lower() for name in names}) == len(names)
    return names if distinct else [f"{at}_{name}" for at, name in enumerate(names, 1)]


def _column(column: pd.Series) -> tuple[str, list[Any]]:
    form = _FLOAT if column.dtype.kind == "f" else "%s"
    values, missing = column.tolist(), column.isna().to_numpy()
    if column.dtype.kind in "fiub" and not missing.any():
        return form, values
    gaps = missing.tolist()
    texts = ["" if gap else form % (value,) for value, gap in zip(values, gaps, strict=True)]
    return "%s", _quoted(texts)


def _quoted(texts: list[str]) -> list[str]:
    if not _NEEDS_QUOTES.search("".join(texts)):
        return texts
    return ['"' + t.replace('"', '""') + '"' if _NEEDS_QUOTES.search(t) else t for t in texts]


def _plain(value: Any) -> Any:
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
