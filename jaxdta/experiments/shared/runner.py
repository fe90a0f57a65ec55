"""Run an experiment by name, and write its tables, figures and findings."""

from __future__ import annotations

import importlib
import io
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxdta.devices import device_figures
from jaxdta.errors import InputError
from jaxdta.experiments import names
from jaxdta.experiments.shared.design import Experiment, Progress, Tables
from jaxdta.io import check_destination, write_results
from jaxdta.workflows.files import File
from jaxdta.workflows.options import Device, check_seed
from jaxdta.workflows.running import running
from jaxdta.workflows.summary import summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Among hundreds of fits a stray failure is reported, but does not void the experiment.
_MOST_NOT_CONVERGED = 0.05
_DOTS_PER_INCH = 160


@dataclass(frozen=True, eq=False)
class ExperimentResult:
    """The tables that `experiment` writes, its findings and its summary."""

    tables: Tables
    findings: list[str]
    summary: dict[str, Any]
    design: Experiment = field(repr=False)

    def figures(self) -> dict[str, Figure]:
        """Draw the matplotlib figures afresh."""
        from matplotlib.figure import Figure

        figures = {name: Figure(layout="constrained") for name in self.design.figures}
        for name, draw in self.design.figures.items():
            draw(figures[name], self.tables)
        return figures


def experiment(
    name: str,
    *,
    out: File | None = None,
    seed: int = 0,
    device: Device | None = None,
    progress: Progress = lambda message: None,
    **options: float | None,
) -> ExperimentResult:
    """Run a scripted study. Its `options`, such as `replicates`, have defaults for None.

    The studies are figure-of-eight, normal-approximation, overfitting, second-order and
    var-accuracy.
    """
    began, design = time.perf_counter(), _design(name)
    chosen = _chosen(name, design, options)
    check_seed(seed)
    if out is not None:
        files = [f"{table}.csv" for table in design.tables]
        files += [f"{figure}.png" for figure in design.figures]
        check_destination(Path(out), "experiment", [*files, "findings.txt", "summary.json"])
    with running(device) as notes:
        tables = design.run(seed, progress, **chosen)

    fits, failed = (
        sum(int(table[column].sum()) for table in tables.values() if column in table)
        for column in ("fits", "not_converged")
    )
    findings = [*design.findings(tables), f"Fits that did not converge: {failed:,} of {fits:,}."]
    if failed:
        notes.append(
            f"{failed:,} of {fits:,} fits did not converge. They are included in the results, "
            "and counted in the column not_converged."
        )
    figures = {"experiment": name, "converged": failed <= _MOST_NOT_CONVERGED * fits}
    figures |= {"fits": fits, "not_converged": failed, "findings": findings}
    summary = summarise(figures | device_figures(device), notes, chosen, [], seed, began)
    result = ExperimentResult(tables, findings, summary, design)
    if out is not None:
        write_results(Path(out), "experiment", _files(result))
    return result


def _design(name: str) -> Experiment:
    if name not in names():
        raise InputError(f"There is no experiment {name!r}. Use one of: {', '.join(names())}.")
    return importlib.import_module(f"jaxdta.experiments.{name.replace('-', '_')}").EXPERIMENT


def _chosen(name: str, design: Experiment, options: dict[str, float | None]) -> dict[str, float]:
    given = {key: value for key, value in options.items() if value is not None}
    if unknown := [key for key in given if key not in design.options]:
        own = ", ".join(f"--{key}" for key in [*design.options, "seed"])
        raise InputError(f"--{unknown[0]} does not apply to {name}, which takes: {own}.")
    return {
        key: option.checked(key, given.get(key, option.default))
        for key, option in design.options.items()
    }


def _files(result: ExperimentResult) -> dict[str, Any]:
    files: dict[str, Any] = {f"{name}.csv": table for name, table in result.tables.items()}
    for name, figure in result.figures().items():
        figure.savefig(picture := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
        files[f"{name}.png"] = picture.getvalue()
    text = "\n".join([*result.findings, ""]).encode()
    return files | {"findings.txt": text, "summary.json": result.summary}
