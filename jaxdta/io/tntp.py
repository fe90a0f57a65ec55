"""Read networks and trip tables in the TNTP format."""

import re
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from jaxdta.errors import InputError, name_some
from jaxdta.io.faults import faulty_rows, kept_rows, located, row_error, warn
from jaxdta.io.numbers import parse_number
from jaxdta.io.table import Table
from jaxdta.network.checks import refuse
from jaxdta.network.values import Demand, DemandFile, Network, jammed

_COLUMNS = ("init node", "term node", "capacity", "length", "free-flow time", "B", "power")
_KEYS = ("NUMBER OF LINKS", "NUMBER OF ZONES", "TOTAL OD FLOW", "FIRST THRU NODE")
_LAST_COLUMNS = ("speed", "toll", "type")
_A_LINE = 5


def is_tntp(path: str | Path, text: str) -> bool:
    keys = r"(?im)^\s*<(NUMBER OF|FIRST THRU|TOTAL OD|END OF METADATA)"
    return Path(path).suffix.lower() == ".tntp" or re.search(keys, text[:5_000]) is not None


def parse_network(path: str | Path, text: str) -> Network:
    metadata, body = _sections(path, text)
    rows = [content.rstrip("; \t").split() for content in body.values()]
    sizes, lines = np.array([len(row) for row in rows]), np.array(list(body))
    width = max(int(np.bincount(sizes).argmax()), len(_COLUMNS))
    kept = kept_rows(path, lines)
    with located(path, lines):
        problem = f"there are {{}} values, not {width}. A link's row starts with "
        refuse((sizes != width) & kept, problem + ", ".join(_COLUMNS) + ".", sizes)
    if not kept.any():
        raise InputError(f"{path} has no row that is a link. Give a network, not trips or nodes.")
    last = _last_names(text, width)
    names = [*_COLUMNS, *last]
    table = Table(path, names, names, np.array([*compress(rows, kept)], object), lines[kept])
    from_node, to_node = _nodes(table, "init node"), _nodes(table, "term node")
    time, capacity, alpha, beta = map(table.numbers, ("free-flow time", "capacity", "B", "power"))
    link_ids = np.flatnonzero(kept) + 1
    if (shut := jammed(time, capacity, alpha, beta)).any():
        warn(path, f"links {name_some(link_ids[shut])} have capacity 0 and are read as closed.")
        time[shut] = np.inf
    _compare(path, metadata, "NUMBER OF LINKS", len(rows))
    first = metadata.get("FIRST THRU NODE", 0)
    nodes = sorted({*from_node, *to_node}, key=int)
    closed = frozenset(node for node in nodes if first and int(node) < first)
    zones = tuple(node for node in nodes if 0 < int(node) <= metadata.get("NUMBER OF ZONES", 0))
    attributes = {"length": table.numbers("length"), **table.attributes(last)}
    with table.located():
        return Network(
            link_ids, from_node, to_node, time, capacity, alpha, beta, attributes, closed, zones
        )


def parse_demand(path: str | Path, text: str) -> Demand:
    metadata, body = _sections(path, text)
    cells: list[str] = []
    lines: list[int] = []
    origin = None
    for line, content in compress(body.items(), kept_rows(path, np.array(list(body)))):
        if block := re.match(r"(?i)origin\s*(\d+)\s*[:;]?", content):
            origin, content = block[1], content[block.end() :]
        words = content.replace(";", " ").replace(":", " : ").split()
        if origin is None or len(words) % 3 or set(words[1::3]) - {":"}:
            problem = "expected 'Origin 1', then entries such as '2 : 100.0;'. Correct the row."
            raise row_error(path, problem, line)
        words[1::3] = [origin] * (len(words) // 3)
        cells += words
        lines += [line] * (len(words) // 3)
    if not lines:
        raise InputError(f"{path} has no trips. Give entries such as '2 : 100.0;'.")
    names = ["destination", "origin", "demand"]
    table = Table(path, names, names, np.array(cells, dtype=object).reshape(-1, 3), np.array(lines))
    with table.located():
        zones = _nodes(table, "origin"), _nodes(table, "destination")
        demand = Demand(*zones, table.numbers("demand"), DemandFile(str(path), "tntp", table.lines))
    if not faulty_rows(path, np.array(list(body))).any():
        _compare(path, metadata, "TOTAL OD FLOW", float(demand.trips.sum()), 1e-5)
    return demand


def parse_nodes(path: str | Path, text: str) -> Table:
    """Rows of node, x and y, with or without a header."""
    body = list(_sections(path, text)[1].items())
    body = body[not body[0][1][0].isdigit() :]
    if not body:
        raise InputError(f"{path} has no nodes. Give rows of node, x and y.")
    rows = [[*content.replace(";", " ").split(), "", ""][:3] for _, content in body]
    names = ["node_id", "x", "y"]
    table = Table(path, names, names, np.array(rows, object), np.array([line for line, _ in body]))
    table.cells[:, 0] = _nodes(table, "node_id")
    return table


def encode_demand(
    origin: Shaped[np.ndarray, " pair"],
    destination: Shaped[np.ndarray, " pair"],
    trips: Float[np.ndarray, " pair"],
) -> bytes:
    """A trips file. Zones must be whole numbers."""
    blocks: dict[str, list[str]] = {}
    for start, end, amount in zip(origin, destination, trips.tolist(), strict=True):
        blocks.setdefault(start, []).append(f"{end:>5} : {amount:.12g};")
    rows = [
        f"<NUMBER OF ZONES> {max(map(int, {*blocks, *destination}))}",
        f"<TOTAL OD FLOW> {trips.sum():.12g}",
        "<END OF METADATA>",
    ]
    for start, entries in blocks.items():
        rows += ["", f"Origin {start}"]
        rows += [" ".join(entries[at : at + _A_LINE]) for at in range(0, len(entries), _A_LINE)]
    return "\n".join([*rows, ""]).encode()


def _sections(path: str | Path, text: str) -> tuple[dict[str, float], dict[int, str]]:
    """The metadata that is used, and the other lines by number, without comments."""
    metadata, body = {}, {}
    for line, whole in enumerate(text.split("\n"), 1):
        content = whole.partition("~")[0].strip()
        if content.startswith("<"):
            key, _, value = content[1:].partition(">")
            key = " ".join(key.upper().split())
            if key == "END OF METADATA" and not any(row[0].isdigit() for row in body.values()):
                body.clear()  # Titles.
            elif key in _KEYS and value.strip():
                metadata[key] = parse_number(value.strip(), ".")
                if np.isnan(metadata[key]):
                    raise row_error(path, f"<{key}> is not a number. Correct or remove it.", line)
        elif content.strip("; \t"):
            body[line] = content
    if not body:
        raise InputError(f"{path} has no rows below its metadata. Check that it was saved in full.")
    return metadata, body


def _last_names(text: str, width: int) -> list[str]:
    """Names for the columns after the seventh, whose meaning varies from file to file."""
    usual = [*_LAST_COLUMNS, *(f"column_{at}" for at in range(11, width + 1))]
    for comment in re.findall(r"(?im)^[ \t]*~(.*capacity.*)", text[:20_000]):
        for gap in (r"\s*\t\s*", r"\s+"):
            titles = re.split(gap, comment.lower().strip("; \t"))
            names = [
                next((name for name in _LAST_COLUMNS if name in title), title)
                for title in titles[len(_COLUMNS) :]
            ]
            if len(titles) == width and len({*_COLUMNS, *names}) == width:
                return names
    return usual[: width - len(_COLUMNS)]


def _nodes(table: Table, name: str) -> Shaped[np.ndarray, " row"]:
    """Node numbers as text, so that 01 and 1 are one node and huge numbers stay exact."""
    codes, texts = pd.factorize(table[name])
    found = [re.fullmatch(r"0*([0-9]{1,100})(\.0*)?", text) for text in texts]
    nodes = np.array([match[1] if match else "" for match in found])[codes]
    with table.located():
        refuse(nodes == "", f"{name} is '{{}}'. Give a whole number.", table[name])
    return nodes


def _compare(
    path: str | Path, metadata: dict[str, float], key: str, found: float, tolerance: float = 0
) -> None:
    if abs(metadata.get(key, found) - found) > tolerance * found:
        warn(
            path,
            f"<{key}> is {metadata[key]:,.10g}, but the rows give {found:,.10g}. The rows are "
            "used; check that the file is complete.",
        )
