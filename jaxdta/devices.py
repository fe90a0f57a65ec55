"""Where JAX computes."""

from contextlib import AbstractContextManager, nullcontext

import jax

from jaxdta.errors import InputError


def devices_in_use() -> list[jax.Device]:  # pyright: ignore[reportInvalidTypeForm]
    """This process's devices of the kind that JAX now computes on."""
    default = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    return jax.local_devices(backend=getattr(default, "platform", default))


def on_accelerator() -> bool:
    return devices_in_use()[0].platform != "cpu"


def on_device(kind: str | None) -> AbstractContextManager[object]:
    """Compute on the "cpu" or the "gpu" within this context. None keeps JAX's choice."""
    if kind is None:
        return nullcontext()
    try:
        first = jax.local_devices(backend=kind)[0]
    except RuntimeError:
        raise InputError(
            f"--device {kind}: JAX finds no {kind.upper()}. An NVIDIA card needs its driver and "
            'the cuda extra: pip install ".[cuda]" in a clone of jaxdta. JAX_PLATFORMS, if set, '
            "must allow the device. Or leave --device out."
        ) from None
    return jax.default_device(first)


def device_figures(kind: str | None) -> dict[str, str]:
    """What a summary says of the device that `kind` stands for."""
    with on_device(kind):
        first = devices_in_use()[0]
    return {"device": first.platform, "device_name": first.device_kind}
