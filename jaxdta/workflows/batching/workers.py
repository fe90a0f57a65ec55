"""Share cases among worker processes, and find those that kill their worker."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax

from jaxdta.devices import on_device
from jaxdta.errors import InputError
from jaxdta.workflows.batching.cases import Case, Row
from jaxdta.workflows.batching.chunks import failure, fit_chunk
from jaxdta.workflows.batching.records import finished

Chunk = Sequence[Case]
Work = Callable[[Chunk], list[Row]]

# The most cases in a chunk: at first, and once a worker has died with them.
_CHUNK, _SMALL_CHUNK = 256, 8
_CACHE_SETTINGS = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
# The warnings module and JAX's caches belong to the process, and Dask's workers have threads.
_ONE_AT_A_TIME = threading.Lock()


class Workers(Protocol):
    """`run` gives each chunk's rows, in any order, or None for one whose worker died."""

    @property
    def count(self) -> int: ...

    def run(self, work: Work, chunks: Sequence[Chunk]) -> Iterator[list[Row] | None]: ...


def _cache_settings() -> dict[str, Any]:
    return {name: jax.config.values[name] for name in _CACHE_SETTINGS}


@dataclass(frozen=True)
class Task:
    """What is sent to a worker, to be called with a chunk."""

    lanes: int | None
    device: str | None
    cache: Mapping[str, Any] = field(default_factory=_cache_settings)

    def prepare(self) -> None:
        """Set up this worker, and raise if it lacks the device. Its own settings come first."""
        # JAX would otherwise take most of a GPU's memory for the first worker.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        for name, value in self.cache.items():
            if value is not None and name.upper() not in os.environ:
                jax.config.update(name, value)
        on_device(self.device)

    def __call__(self, chunk: Chunk) -> list[Row]:
        if not (out := chunk[0].out.parent).is_dir():
            raise InputError(f"A worker cannot see {out}. Use a file system that all share.")
        with _ONE_AT_A_TIME:
            self.prepare()
            return list(fit_chunk(chunk, self.lanes, self.device))


def fit_on(workers: Workers, task: Task, cases: Sequence[Case]) -> Iterator[Row]:
    """Each case's row. Cases lost with a worker run again in small chunks, and at last alone."""
    left = {case.name: case for case in cases}
    for most, fewest in ((max(_CHUNK, task.lanes or 0), 1), (_SMALL_CHUNK, _SMALL_CHUNK)):
        if len(left) < fewest:
            break
        for rows in workers.run(task, _cut(list(left.values()), most, workers.count)):
            for row in rows or ():
                del left[row.name]
                yield row
        for row in list(filter(None, map(finished, left.values()))):
            del left[row.name]
            yield row
    death = InputError(
        "The worker died while it fitted this case alone, perhaps for lack of memory. Try it "
        "with fit."
    )
    for case in left.values():
        (rows,) = workers.run(task, [[case]])
        yield from rows or [failure(case, death)]


def _cut(cases: Sequence[Case], most: int, workers: int) -> list[Chunk]:
    """The same number of chunks for each worker, dealt like cards so that their work is even."""
    number = min(len(cases), workers * math.ceil(len(cases) / (workers * most)))
    return [cases[first::number] for first in range(number)]
