"""Fit every case of a study, and skip those that are done."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from jaxdta.devices import on_device
from jaxdta.errors import InputError
from jaxdta.io import check_destination, write_results
from jaxdta.workflows.batching.cases import TABLE, Case, Row, read_cases
from jaxdta.workflows.batching.chunks import failure, fit_chunk
from jaxdta.workflows.batching.processes import local_processes
from jaxdta.workflows.batching.records import finished
from jaxdta.workflows.batching.workers import Task, fit_on
from jaxdta.workflows.files import File
from jaxdta.workflows.options import Device, check_choice
from jaxdta.workflows.summary import summarise

MOST_WORKERS = 256


@dataclass(frozen=True, eq=False)
class Batch:
    """`cases` is batch.csv, and `errors` says why each failed case did."""

    cases: pd.DataFrame
    summary: dict[str, Any]
    errors: list[str] = field(repr=False)


def batch(
    study: File,
    *,
    out: File,
    scheduler: str | None = None,
    workers: int = 1,
    lanes: int | None = None,
    device: Device | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Batch:
    """Fit each [[case]] of the TOML file `study` into a folder of its name within `out`.

    Cases run here, in so many local `workers`, or on the Dask cluster at `scheduler`, whose workers
    must see the same files. Up to `lanes` cases are stacked in one call. A fault in a case raises
    nothing: check `errors` and `summary["converged"]` on the result.
    """
    began, study, out = time.perf_counter(), Path(study), Path(out)
    _check_options(scheduler, workers, lanes, device)
    cases = read_cases(study, out)
    check_destination(out, "batch", [TABLE], [study])
    rows = {case.name: _before(case) for case in cases}
    waiting = [case for case in cases if rows[case.name].status == "pending"]
    sound = [case for case in waiting if case.fault is None]
    faulty = (failure(case, InputError(case.fault)) for case in waiting if case.fault)
    with _fitter(scheduler, min(workers, len(sound)), Task(lanes, device), progress) as fit_all:
        # Written first too, so that a killed run leaves no earlier run's verdicts.
        _write(out, rows.values(), study)
        try:
            rows |= {row.name: row for row in faulty}
            for ended, row in enumerate(fit_all(sound), 1):
                rows[row.name] = row
                if 100 * ended // len(sound) > 100 * (ended - 1) // len(sound):
                    progress(f"{ended:,} of {len(sound):,} cases have ended")
        finally:
            table = _write(out, rows.values(), study)

    tally = Counter(row.status for row in rows.values())
    figures = {"converged": tally["done"] == len(rows), "cases": len(rows), "done": tally["done"]}
    figures |= {"not_converged": tally["not converged"], "failed": tally["failed"]}
    figures |= {"reused": len(rows) - len(waiting)}
    options = {"scheduler": scheduler, "workers": workers, "lanes": lanes, "device": device}
    notes = [f"Case {r.name} did not converge." for r in rows.values() if r.converged is False]
    errors = [
        f"Case {row.name}: {row.message.removeprefix('error: ')}"
        for row in rows.values()
        if row.status == "failed"
    ]
    return Batch(table, summarise(figures, notes, options, [study], 0, began), errors)


def _check_options(
    scheduler: str | None, workers: int, lanes: int | None, device: Device | None
) -> None:
    check_choice("--device", device or "cpu", Device)
    if not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"--workers needs a number from 1 to {MOST_WORKERS}, not {workers}.")
    if scheduler is not None and workers > 1:
        raise InputError("--scheduler brings its own workers. Leave --workers out.")
    if lanes is not None and lanes < 1:
        raise InputError(f"--lanes must be 1 or more, not {lanes}.")


def _before(case: Case) -> Row:
    row = None if case.fault else finished(case)
    return replace(row, reused=True) if row else Row(case.name, "pending")


@contextmanager
def _fitter(
    scheduler: str | None, workers: int, task: Task, progress: Callable[[str], None]
) -> Generator[Callable[[Sequence[Case]], Iterator[Row]]]:
    """What fits cases. Entering raises if the workers or their device are not to be had."""
    if scheduler is not None:
        from jaxdta.workflows.batching.cluster import dask_cluster

        progress(f"Waiting for a worker of {scheduler}")
        with dask_cluster(scheduler, task.prepare) as cluster:
            yield partial(fit_on, cluster, task)
    elif workers > 1:
        with local_processes(workers, task.prepare) as processes:
            yield partial(fit_on, processes, task)
    else:
        on_device(task.device)
        yield partial(fit_chunk, lanes=task.lanes, device=task.device)


def _write(out: Path, rows: Iterable[Row], study: Path) -> pd.DataFrame:
    table = pd.DataFrame([vars(row) for row in rows])
    write_results(out, "batch", {TABLE: table}, [study])
    return table
