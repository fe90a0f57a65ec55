"""Keep a long process from drowning in what compilation leaves behind."""

import ctypes
import platform
from pathlib import Path

import jax

# Linux aborts a process at 65,530 memory maps, and each new shape of fit compiles about 4,000.
_MAPS, _MOST_MAPS = Path("/proc/self/maps"), 40_000


def make_room() -> None:
    """Drop JAX's compiled code from memory if there is too much. It is rebuilt as needed."""
    if _MAPS.exists() and _MAPS.read_bytes().count(b"\n") > _MOST_MAPS:
        jax.clear_caches()


def return_memory() -> None:
    """glibc keeps the hundreds of megabytes that compilation has freed, unless it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
