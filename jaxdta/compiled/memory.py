"""Keep a long process from drowning in what compilation leaves behind.

Both chores take milliseconds, so each is done only if something was compiled since its last time.
"""

import ctypes
import platform
from pathlib import Path
from typing import Any

import jax

# Linux aborts a process at 65,530 memory maps, and each new shape of fit compiles about 4,000.
_MAPS, _MOST_MAPS = Path("/proc/self/maps"), 40_000
_due: set[str] = set()


def make_room() -> None:
    """Drop JAX's compiled code from memory if there is too much. It is rebuilt as needed."""
    if _take("room") and _MAPS.exists() and _MAPS.read_bytes().count(b"\n") > _MOST_MAPS:
        jax.clear_caches()


def return_memory() -> None:
    """glibc keeps the hundreds of megabytes that compilation has freed, unless it is asked."""
    if _take("memory") and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _take(chore: str) -> bool:
    due = chore in _due
    _due.discard(chore)
    return due


def _note(event: str, duration_secs: float, **_: Any) -> None:
    # Code that is loaded from the persistent cache counts too.
    if event.endswith("/backend_compile_duration"):
        _due.update(("room", "memory"))


jax.monitoring.register_event_duration_secs_listener(_note)
