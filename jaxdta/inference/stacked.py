"""Call one function on many sets of arguments at once: under `vmap`, over all devices in use."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jaxdta.compiled import compiled
from jaxdta.compiled.frames import Frame, split
from jaxdta.devices import devices_in_use, on_accelerator

_LANES = PartitionSpec("lane")


class Form(NamedTuple):
    """All of a call but the values of its arrays. Calls of one form can be stacked."""

    function: Callable[..., Any]
    frame: Frame
    shapes: tuple[Hashable, ...]


def split_call(function: Callable[..., Any], arguments: tuple) -> tuple[Form, list[Array]]:
    frame, arrays = split(arguments)
    return Form(function, frame, tuple((array.shape, array.dtype) for array in arrays)), arrays


def call_stacked(form: Form, calls: Sequence[Sequence[Array]], lanes: int) -> list[Any]:
    """Each call's result, on the host.

    Spare lanes repeat the first call, so that one compiled program serves any number up to `lanes`.
    """
    mesh = Mesh(np.array(devices_in_use()), ("lane",))
    filled = [*calls, *[calls[0]] * (lanes + -lanes % mesh.size - len(calls))]
    stacks = [np.stack(arrays) for arrays in zip(*filled, strict=True)]
    if mesh.size == 1:
        results = _over_lanes(form.function, form.frame.fill(jax.device_put(stacks)))
    else:
        results = _over_devices(form, mesh, jax.device_put(stacks, NamedSharding(mesh, _LANES)))
    leaves, structure = jax.tree.flatten(jax.device_get(results))
    # Copies, so that one finished fit does not keep all its neighbours' results alive.
    return [
        jax.tree.unflatten(structure, [np.array(stack[lane]) for stack in leaves])
        for lane in range(len(calls))
    ]


@compiled
def _over_lanes(function: Callable[..., Any], arguments: tuple) -> Any:
    """On a CPU, `vmap` would make batches of factorisations, and jaxlib can deadlock on those."""
    frame, arrays = split(arguments)

    def one(arrays: list[Array]) -> Any:
        return function(*frame.fill(arrays))

    return jax.vmap(one)(arrays) if on_accelerator() else jax.lax.map(one, arrays)


@partial(jax.jit, static_argnums=(0, 1))
def _over_devices(form: Form, mesh: Mesh, stacks: list[Array]) -> Any:
    """Each device runs its own loops, and so waits for no other's slowest lane."""

    def own(stacks: list[Array]) -> Any:
        return _over_lanes(form.function, form.frame.fill(stacks))

    return jax.shard_map(own, mesh=mesh, in_specs=_LANES, out_specs=_LANES, check_vma=False)(stacks)
