"""A study's cases, and what became of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from jaxdta.errors import InputError
from jaxdta.io.study_file import read_study
from jaxdta.workflows.batching.keywords import completed, keywords_of
from jaxdta.workflows.files import files_among

TABLE = "batch.csv"
Status = Literal["done", "not converged", "failed", "pending"]


@dataclass(frozen=True)
class Case:
    """`keywords` are `fit`'s, and `out` is the case's own folder. `fault` is one in its keys."""

    out: Path
    keywords: Mapping[str, Any] = field(default_factory=dict)
    fault: str | None = None

    @property
    def name(self) -> str:
        return self.out.name

    @property
    def inputs(self) -> list[Path]:
        return files_among(*(value for value in self.keywords.values() if isinstance(value, Path)))


@dataclass(frozen=True)
class Row:
    """A row of batch.csv. A message begins with a word of ours, so that it is never a formula."""

    name: str
    status: Status
    message: str = ""
    seconds: float | None = None
    reused: bool = False
    converged: bool | None = None
    theta: float | None = None
    theta_lower: float | None = None
    theta_upper: float | None = None
    trips: float | None = None
    error_left_out: float | None = None
    log_likelihood: float | None = None
    device: str | None = None
    verdict: str | None = None


def read_cases(study: Path, out: Path) -> list[Case]:
    """Paths are absolute, since workers have other working folders."""
    content, folder, out = read_study(study, [TABLE]), study.absolute().parent, out.absolute()
    try:
        defaults = keywords_of(content.defaults, folder)
    except InputError as error:
        raise InputError(f"{study}, [defaults]: {error}") from None
    cases = []
    for name, keys in content.cases.items():
        try:
            cases.append(Case(out / name, completed(defaults | keywords_of(keys, folder))))
        except InputError as error:
            cases.append(Case(out / name, fault=str(error)))
    return cases
