"""Read a study: a TOML file of named cases, and of the defaults that they share."""

import re
import tomllib
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxdta.errors import InputError
from jaxdta.io.text import opened, read_text

MOST_CASES, MOST_BYTES, LONGEST_NAME = 50_000, 20_000_000, 200
# What names one folder on any system, and what no spreadsheet takes for a formula.
_NAME = re.compile(r'\w[^\x00-\x1f\x7f/\\<>:"|?*]*(?<![. ])')
_BACKSLASH = re.compile(r'=\s*"[^"\n]*\\')
SLASH_REMEDY = "Write paths with /, or between 'single quotes'."


@dataclass(frozen=True)
class StudyFile:
    """Each case's keys by its name, in the file's order."""

    defaults: dict[str, Any]
    cases: dict[str, dict[str, Any]]


def read_study(path: Path, reserved: Collection[str] = ()) -> StudyFile:
    """No case may have one of the `reserved` names, which are in lower case."""
    content = _parse(path)
    defaults, entries = content.pop("defaults", {}), content.pop("case", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: case is not a list of tables. Begin each case with [[case]].")
    if not entries:
        raise InputError(f"{path} has no cases. Begin each with [[case]], and give it a name.")
    if len(entries) > MOST_CASES:
        raise InputError(f"{path} has over {MOST_CASES:,} cases, the limit. Split the study.")
    if not isinstance(defaults, dict):
        raise InputError(f"{path}: defaults is not one table. Begin it with [defaults].")
    if content:
        raise InputError(
            f"{path}: {next(iter(content))} stands outside any case. Put it under [[case]], or "
            "under [defaults] if all cases share it."
        )
    cases, numbers = {}, {}
    for number, entry in enumerate(entries, 1):
        place = f"{path}, case {number}"
        name = _name(entry.pop("name", None), place)
        folder = unicodedata.normalize("NFC", name).casefold()
        if folder in reserved:
            raise InputError(f"{place}: {name} is a file that batch writes. Choose another name.")
        if numbers.setdefault(folder, number) != number:
            raise InputError(
                f"{place}: the name {name} is that of case {numbers[folder]}, letter case aside. "
                "Give each case its own."
            )
        cases[name] = entry
    return StudyFile(defaults, cases)


def _parse(path: Path) -> dict[str, Any]:
    with opened(path):
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES:,} bytes. Split the study.")
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        remedy = SLASH_REMEDY if _BACKSLASH.search(text) else "Correct it; text needs quotes."
        raise InputError(f"{path} is not valid TOML: {error}. {remedy}") from None


def _name(value: object, place: str) -> str:
    if type(value) not in (str, int):
        raise InputError(f'{place} needs a name, as in name = "morning".')
    name = str(value)
    if not _NAME.fullmatch(name) or len(name.encode()) > LONGEST_NAME:
        raise InputError(
            f"{place}: {name[:LONGEST_NAME]!r} cannot name a folder. Begin with a letter or digit, "
            f'use at most {LONGEST_NAME} bytes and none of / \\ < > : " | ? *, and do not end '
            "with a dot or a space."
        )
    return name
