"""Write a stored fit as NetCDF-4, and read it back."""

import io
import zlib
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import h5netcdf
import h5py
import numpy as np

from jaxdta.errors import InputError
from jaxdta.io.stored import FORMAT_VERSION, StoredFit, StoredPeriod, StoredRoads

Record = TypeVar("Record", StoredRoads, StoredPeriod)

_TITLE = "jaxdta fit"


def encode_fit(fit: StoredFit) -> bytes:
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(title=_TITLE, format_version=FORMAT_VERSION, periods=len(fit.periods))
        file.attrs["source"] = f"jaxdta {version('jaxdta')}"
        _write(file, fit.roads)
        for number, period in enumerate(fit.periods, 1):
            _write(file.create_group(f"period_{number}"), period)
    return buffer.getvalue()


def read_fit(path: Path) -> StoredFit:
    """Read fit.nc, or the folder that holds it."""
    path = path / "fit.nc" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the folder that fit wrote its results to.")
    try:
        with h5netcdf.File(path, "r") as file:
            if (found := int(file.attrs["format_version"])) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {found}, and this jaxdta reads up to "
                    f"{FORMAT_VERSION}. Upgrade jaxdta."
                )
            groups = (file[f"period_{number + 1}"] for number in range(file.attrs["periods"]))
            periods = tuple(_read(group, StoredPeriod) for group in groups)
            return StoredFit(_read(file, StoredRoads), periods)
    except InputError:
        raise
    # HDF5 reports damage in many ways.
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError):
        raise InputError(f"{path} is damaged, or is not a stored fit. Run fit again.") from None


def _write(group: Any, record: StoredRoads | StoredPeriod) -> None:
    """Single values are attributes, and arrays are variables."""
    written = {}
    for field in fields(record):
        if (value := getattr(record, field.name)) is None:
            continue
        if not (dimensions := field.metadata["dimensions"]):
            group.attrs[field.name] = written[field.name] = (
                int(value) if isinstance(value, bool) else value
            )
            continue
        written[field.name] = value = _compact(np.asarray(value))
        for name, size in zip(dimensions, value.shape, strict=True):
            if name not in group.dimensions:
                group.dimensions[name] = size
        kind = h5py.string_dtype() if value.dtype == object else value.dtype
        variable = group.create_variable(field.name, tuple(dimensions), kind, value)
        variable.attrs["long_name"] = field.metadata["meaning"]
    group.attrs["checksum"] = _checksum(written)


def _read(group: Any, kind: type[Record]) -> Record:
    values = {}
    for field in fields(kind):
        if field.name in group.variables:
            value = group.variables[field.name][...]
            text = value.dtype == object
            values[field.name] = (
                np.array([item.decode() for item in value], object) if text else value
            )
        elif field.name in group.attrs:
            values[field.name] = np.asarray(group.attrs[field.name]).item()
    if group.attrs["checksum"] != _checksum(values):
        raise ValueError
    return kind(**{name: _widened(value) for name, value in values.items()})


def _compact(values: np.ndarray) -> np.ndarray:
    """Text as objects, and positions in the smallest type that holds them."""
    if values.dtype.kind in "iu":
        return values.astype(np.min_scalar_type(values.max(initial=0)))
    return values if values.dtype.kind == "f" else values.astype(object)


def _widened(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.astype({"u": int, "f": float, "O": str}[value.dtype.kind])


def _checksum(values: dict[str, Any]) -> int:
    """CRC-32 of the names and values in order: numbers little-endian, and text as UTF-8."""
    total = 0
    for name, value in sorted(values.items()):
        array = np.asarray(value, object if isinstance(value, str) else None)
        if array.dtype == object:
            content = "\0".join(array.ravel()).encode()
        else:
            content = array.astype(array.dtype.newbyteorder("<") if array.ndim else "<f8").tobytes()
        total = zlib.crc32(content, zlib.crc32(name.encode(), total))
    return total
