"""Faults at rows of a file, and reading on past them to find them all."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from jaxtyping import Bool, Int

from jaxdta.errors import InputError, InputWarning
from jaxdta.network.checks import EntryError

Value = TypeVar("Value")

_MOST_READINGS = 30
# While faults are gathered: how often each row of each file has stopped the reading.
_STOPS: ContextVar[dict[str, Counter[int]] | None] = ContextVar("stops", default=None)


@dataclass(frozen=True)
class Fault:
    """What is wrong and how to put it right, with its file and rows where they are known."""

    problem: str
    file: str = ""
    rows: tuple[int, ...] = ()

    def __str__(self) -> str:
        rows = f", row{'s' * (len(self.rows) > 1)} " + " and ".join(map(str, self.rows))
        return f"{self.file}{rows if self.rows else ''}: " * bool(self.file) + self.problem


class RowError(InputError):
    """The message names one fault. `faults` lists more like it, and `rows` has all their rows."""

    faults: list[Fault]
    rows: list[int]


class NothingLeftError(InputError):
    """Every row of a file has been left out for its faults, which is no further fault."""


def row_error(path: str | Path, problem: str, *lines: int) -> RowError:
    """An error at one or two lines of a file."""
    fault = _fault(path, problem, *lines)
    error = RowError(str(fault))
    error.faults, error.rows = [fault], list(fault.rows[-1:])
    return error


def _fault(path: str | Path, problem: str, *lines: int) -> Fault:
    # A frame's header is on no row, which is written as row 0.
    return Fault(problem, str(path), tuple(int(line) for line in dict.fromkeys(lines) if line))


@contextmanager
def located(path: str | Path, lines: Int[np.ndarray, " entry"]) -> Generator[None]:
    """Give a fault at an array's position its file and row."""
    try:
        yield
    except EntryError as found:
        error = row_error(path, found.problem, *lines[list(found.positions)])
        if found.each:
            error.faults = [_fault(path, problem, *lines[list(at)]) for problem, at in found.each]
            error.rows = np.unique(lines[found.every]).tolist()
            if (unlisted := len(found.every) - len(found.each)) > 0:
                problem = f"{unlisted:,} more like this: {found.each[-1][0]}"
                error.faults.append(_fault(path, problem))
        raise error from None


def warn(path: str | Path, problem: str) -> None:
    warnings.warn(f"{path}: {problem}", InputWarning, stacklevel=3)


def gather(read: Callable[[], Value]) -> tuple[Value | None, list[Fault]]:
    """Read again and again, each time without the faults found so far.

    A row at fault first has its numbers replaced, which keeps its ids for other files to refer
    to. If it is still at fault it is left out. So the value is only good for more checks.
    """
    stops: dict[str, Counter[int]] = defaultdict(Counter)
    faults: dict[Fault, None] = {}
    token = _STOPS.set(stops)
    try:
        for _ in range(_MOST_READINGS):
            try:
                return read(), list(faults)
            except NothingLeftError:
                break
            except RowError as error:
                faults |= dict.fromkeys(error.faults)
                seen = stops[error.faults[0].file]
                if all(seen[row] > 1 for row in error.rows):
                    break
                seen.update(error.rows)
            except InputError as error:
                faults[Fault(str(error))] = None
                break
    finally:
        _STOPS.reset(token)
    return None, list(faults)


def faulty_rows(path: str | Path, lines: Int[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    """The rows whose numbers `gather` replaces."""
    return _stopped(path, lines, 1)


def kept_rows(path: str | Path, lines: Int[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    """All rows but those that `gather` leaves out."""
    return ~_stopped(path, lines, 2)


def _stopped(
    path: str | Path, lines: Int[np.ndarray, " row"], times: int
) -> Bool[np.ndarray, " row"]:
    stops = (_STOPS.get() or {}).get(str(path), {})
    return np.isin(lines, [row for row, count in stops.items() if count >= times])
