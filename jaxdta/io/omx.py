"""Read and write trip matrices in the Open Matrix format."""

import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from jaxdta.errors import InputError, name_some
from jaxdta.io.encode import safe_names
from jaxdta.io.faults import warn
from jaxdta.io.frames import cell_text
from jaxdta.io.layout import MOST_ZONES
from jaxdta.io.text import opened
from jaxdta.network.checks import EntryError, as_ids, refuse, refuse_repeats
from jaxdta.network.values import Demand, DemandFile

_DEMAND_NAME = r"demand|trip|prior|volume|(?<![a-z])od(?![a-z])"
_SKIM_NAME = r"skim|(?<![a-z])(time|dist|distance|cost|fare|ivt|ivtt|length)(?![a-z])"
_ZONE_NAME = r"(zone|taz|centroid|main_index|index|no|id)s?[_ ]?(ids?|no|numbers?|labels?)?"
# Skims put these where there is no path.
_FILLERS = [10.0**digits - 1 for digits in range(5, 11)] + [1e20, np.inf]
_SKIMS = "skims (times, costs or distances), not demand. Give a matrix of trips."


def read_omx(path: Path, part: str | None) -> dict[str | None, Demand]:
    """`part` names the matrix, and perhaps the lookup after a colon."""
    matrix, _, lookup = (part or "").partition(":")
    with opened(path) as stream:
        try:
            with h5py.File(stream) as file:
                matrices = _choose(path, _datasets(file, "data"), matrix)
                return {
                    period: _demand(path, own, _datasets(file, "lookup"), lookup)
                    for period, own in matrices.items()
                }
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"{path} cannot be read as OMX: {error}. Export it again.") from None


def encode_omx(
    zones: Shaped[np.ndarray, " zone"],
    matrices: Mapping[str | None, Float[np.ndarray, "zone zone"]],
    like: DemandFile,
) -> bytes:
    """A matrix for each period, or the one matrix, with the names that the prior had."""
    numbered = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", zone) for zone in zones)
    labels = zones.astype(np.int64) if numbered else np.strings.encode(zones.astype(str), "utf-8")
    if numbered and labels.max() < 2**31:
        labels = labels.astype(np.int32)
    stream = BytesIO()
    with h5py.File(stream, "w") as file:
        file.attrs["OMX_VERSION"] = np.bytes_(b"0.2")
        file.attrs["SHAPE"] = np.array([len(zones)] * 2, np.int32)
        file.create_dataset(f"lookup/{like.lookup}", data=labels)
        for (period, trips), name in zip(matrices.items(), safe_names(matrices), strict=True):
            name = like.matrix if period is None else name
            matrix = file.create_dataset(f"data/{name}", data=trips, compression=1, chunks=True)
            if period is not None:
                matrix.attrs["period"] = period
    return stream.getvalue()


def _datasets(file: h5py.File, group: str) -> dict[str, h5py.Dataset]:
    found = file.get(group)
    items = found.items() if isinstance(found, h5py.Group) else ()
    return {name: item for name, item in items if isinstance(item, h5py.Dataset)}


def _choose(
    path: Path, matrices: dict[str, h5py.Dataset], wanted: str
) -> dict[str | None, h5py.Dataset]:
    if not matrices:
        raise InputError(f"{path} has no matrices under /data. Export it again as OMX.")
    if wanted:
        if wanted not in matrices:
            raise InputError(f"{path} has no matrix {wanted}. Name one of: {name_some(matrices)}.")
        if _marked_as_skim(matrices[wanted]):
            raise InputError(f"{path}: the matrix {wanted} holds {_SKIMS}")
        return {None: matrices[wanted]}
    named = [name for name in matrices if re.search(_DEMAND_NAME, name.lower())]
    possible = [
        name
        for name, matrix in matrices.items()
        if not _marked_as_skim(matrix) and not re.search(_SKIM_NAME, name.lower())
    ]
    if not possible:
        unmarked = [name for name in (*named, *matrices) if not _marked_as_skim(matrices[name])]
        hint = f" If one is that, name it, as in {path}:{unmarked[0]}." if unmarked else ""
        raise InputError(f"{path}: the matrices {name_some(matrices)} hold {_SKIMS}{hint}")
    periods = {cell_text(matrix.attrs.get("period")): matrix for matrix in matrices.values()}
    if len(periods) == len(matrices) > 1 and "" not in periods:
        return {period: matrix for period, matrix in periods.items()}
    if len(possible) > 1:
        raise InputError(
            f"{path} has several matrices: {name_some(matrices)}. Name the one that is the "
            f"demand, as in {path}:{(named or possible)[0]}."
        )
    if others := [name for name in matrices if name != possible[0]]:
        warn(path, f"the matrix {possible[0]} is read, and not the skims {name_some(others)}.")
    return {None: matrices[possible[0]]}


def _marked_as_skim(matrix: h5py.Dataset) -> bool:
    return "SKIM" in cell_text(matrix.attrs.get("MATRIXTYPE")).upper()


def _demand(
    path: Path, matrix: h5py.Dataset, lookups: dict[str, h5py.Dataset], wanted: str
) -> Demand:
    name, shape = str(matrix.name).removeprefix("/data/"), matrix.shape or ()
    where = f"{path}:{name}"
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0] or matrix.dtype.kind not in "iuf":
        raise InputError(f"{where} has shape {shape}. Give a square matrix of numbers.")
    if (size := shape[0]) > MOST_ZONES:
        raise InputError(f"{where} is over the limit of {MOST_ZONES:,} zones. Cut it to your area.")
    lookup, zones = _zones(where, size, lookups, wanted)
    stored = matrix[()].ravel()
    trips = stored.astype(float)
    empty = np.isnan(trips) | np.isin(
        stored, pd.to_numeric(np.ravel(matrix.attrs.get("NA", [])), "coerce")
    )
    if (empty := empty & (trips != 0)).any():
        warn(where, f"the matrix has empty cells ({empty.sum():,}), which are read as 0 trips.")
        trips[empty] = 0
    if (filler := np.isin(trips, _FILLERS)).sum() > 1:
        raise InputError(
            f"{where} has {trips[filler][0]:.0f} in {filler.sum():,} cells, so it holds {_SKIMS}"
        )
    origin, destination = zones.repeat(size), np.tile(zones, size)
    try:
        refuse(
            (trips < 0) | np.isinf(trips),
            "the demand from {} to {} is {}. Give a finite number of 0 or more.",
            *(origin, destination, trips),
        )
    except EntryError as error:
        raise InputError(f"{where}: {error.problem}") from None
    return Demand(origin, destination, trips, DemandFile(where, "omx", None, name, lookup))


def _zones(
    where: str, size: int, lookups: dict[str, h5py.Dataset], wanted: str
) -> tuple[str, Shaped[np.ndarray, " zone"]]:
    """The lookup that labels the rows and columns, and its name."""
    if not lookups and not wanted:
        warn(where, f"there is no lookup, so the zones are taken as 1 to {size}.")
        return DemandFile.lookup, np.arange(1, size + 1).astype(str)
    usable: dict[str, np.ndarray] = {}
    for name, lookup in lookups.items():
        if lookup.shape == (size,) and wanted in ("", name):
            try:
                labels = as_ids([cell_text(label) for label in lookup[()].tolist()], "zone")
                refuse_repeats("zone {}", "", labels)
            except EntryError:
                continue
            usable[name] = labels
    if not usable:
        raise InputError(
            f"{where}: no lookup {wanted + ' ' * bool(wanted)}gives {size:,} distinct zones. The "
            f"file has: {name_some(lookups) or 'none'}. Export it with its zone numbers."
        )
    likely = [name for name in usable if re.fullmatch(_ZONE_NAME, name.lower())] or [*usable]
    if len({tuple(usable[name]) for name in likely}) > 1:
        raise InputError(
            f"{where} has several lookups: {name_some(likely)}. Name the one that holds the "
            f"zones' ids, as in {where}:{likely[0]}."
        )
    return likely[0], usable[likely[0]]
