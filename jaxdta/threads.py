"""Threads that compute as the thread that started them does."""

import os
from concurrent.futures import ThreadPoolExecutor

import jax

_MOST_THREADS = 8


def computing_threads() -> ThreadPoolExecutor:
    """One a core, in 64 bits and on the device in use. JAX's settings are each thread's own."""
    device = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]

    def adopt_settings() -> None:
        # They last as long as the thread.
        jax.enable_x64(True).__enter__()
        jax.default_device(device).__enter__()

    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), initializer=adopt_settings)
