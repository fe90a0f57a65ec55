"""Where JAX computes."""

import jax


def devices_in_use() -> list[jax.Device]:  # pyright: ignore[reportInvalidTypeForm]
    """This process's devices of the kind that JAX now computes on."""
    default = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    return jax.local_devices(backend=getattr(default, "platform", default))


def on_accelerator() -> bool:
    return devices_in_use()[0].platform != "cpu"
