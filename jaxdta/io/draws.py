"""Draws as the bytes of a NetCDF file in ArviZ's layout."""

import io
from collections.abc import Mapping, Sequence

import numpy as np

# The names of an array's axes after chain and draw, and the array.
Variable = tuple[Sequence[str], np.ndarray]


def encode_draws(
    groups: Mapping[str, Mapping[str, Variable]], labels: Mapping[str, Variable]
) -> bytes:
    """`groups` are such as "posterior" and "sample_stats". `labels` name the places on axes."""
    import xarray  # slow to import, and few commands need it

    datasets = {}
    for group, variables in groups.items():
        data = xarray.Dataset(
            {
                name: (("chain", "draw", *axes), values)
                for name, (axes, values) in variables.items()
            },
            attrs={"inference_library": "jaxdta"},
        )
        numbers = {axis: np.arange(data.sizes[axis]) for axis in ("chain", "draw")}
        named = {name: label for name, label in labels.items() if set(label[0]) <= set(data.dims)}
        datasets[group] = data.assign_coords(numbers | named)
    stream = io.BytesIO()
    xarray.DataTree.from_dict(datasets).to_netcdf(stream, engine="h5netcdf")  # pyright: ignore[reportCallIssue, reportArgumentType]
    return stream.getvalue()
