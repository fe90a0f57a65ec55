"""Write a command's results all at once, replacing only what that command wrote before."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from jaxdta.errors import InputError
from jaxdta.io.encode import encode_csv, encode_json

MANIFEST = ".jaxdta-results.json"


def check_destination(
    out: Path, command: str, names: Sequence[str], inputs: Sequence[Path] = ()
) -> None:
    """Raise unless `command` may write these files into the folder `out`. Creates nothing."""
    out = Path(out)
    with _reported(out):
        nearest = next(path for path in (out, *out.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is not a folder. Choose another --out.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{nearest} may not be written to. Choose another --out.")
        manifest = _read_manifest(out)
        for name in names:
            if reason := _protected(out / name, command, manifest, inputs):
                raise InputError(
                    f"{out / name} {reason}, so it is not replaced. Choose another --out, or "
                    "move the file."
                )


def write_results(
    out: Path,
    command: str,
    files: Mapping[str, pd.DataFrame | dict[str, Any] | bytes],
    inputs: Sequence[Path] = (),
) -> None:
    """Write frames as CSV, dicts as JSON and bytes as they are. Remove outdated results.

    On any failure or interruption `out` is left as it was. A killed process may leave some files
    of one run, old or new, but no JSON summary without the rest, and the next run replaces them.
    """
    out = Path(out)
    contents = {name: _encode(value) for name, value in files.items()}
    check_destination(out, command, list(files), inputs)
    with _reported(out):
        manifest = _read_manifest(out)
        outdated = [
            name
            for name in manifest.keys() - files.keys()
            if not _protected(out / name, command, manifest, inputs)
        ]
        record = {name: entry for name, entry in manifest.items() if name not in outdated}
        for name, content in contents.items():
            record[name] = {"command": command, "sha256": hashlib.sha256(content).hexdigest()}
        _swap(out, command, contents, encode_json(record), outdated)


def move_results(out: Path, to: Path, command: str, inputs: Sequence[Path] = ()) -> None:
    """Move the untouched results of `command` into the folder `to`, if there are any."""
    with _reported(out):
        manifest = _read_manifest(out)
        files = {
            name: (out / name).read_bytes()
            for name in manifest
            if (out / name).exists() and not _protected(out / name, command, manifest, inputs)
        }
    if files:
        write_results(to, command, files, inputs)
        write_results(out, command, {}, inputs)


def remove_results(out: Path, command: str, inputs: Sequence[Path] = ()) -> None:
    """Remove the untouched results of `command`, and the folder if nothing else is in it."""
    if (out / MANIFEST).exists():
        write_results(out, command, {}, inputs)
        with _reported(out):
            if list(out.iterdir()) == [out / MANIFEST]:
                shutil.rmtree(out)


def written_digests(out: Path, command: str) -> dict[str, str]:
    """The hash of each file as `command` wrote it."""
    entries = _read_manifest(out).items()
    return {name: entry["sha256"] for name, entry in entries if entry.get("command") == command}


def digest_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _encode(value: pd.DataFrame | dict[str, Any] | bytes) -> bytes:
    if isinstance(value, bytes):
        return value
    return encode_csv(value) if isinstance(value, pd.DataFrame) else encode_json(value)


@contextmanager
def _reported(out: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Results cannot be written to {out}: {error.strerror or error}. Close any program "
            "that has them open, free some space or choose another --out."
        ) from None


def _read_manifest(out: Path) -> dict[str, dict[str, str]]:
    """Who wrote each file. A lost or damaged record makes every file someone else's."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, AttributeError):
        entries = json.loads((out / MANIFEST).read_bytes()).items()
        return {
            name: entry
            for name, entry in entries
            if isinstance(entry, dict) and Path(name).name == name
        }
    return {}


def _protected(
    file: Path, command: str, manifest: dict[str, dict[str, str]], inputs: Sequence[Path]
) -> str | None:
    """Why this file must stay, if it must."""
    if not os.path.lexists(file):
        return None
    if file.exists() and any(Path(path).exists() and file.samefile(path) for path in inputs):
        return "is an input of this run"
    entry = manifest.get(file.name)
    if entry is None or file.is_symlink() or not file.is_file():
        return f"is not an earlier result of {command}"
    if entry.get("command") != command:
        return f"is a result of {entry.get('command')}, not of {command}"
    edited = digest_of(file) != entry.get("sha256")
    return f"has been edited since {command} wrote it" if edited else None


def _swap(
    out: Path, command: str, contents: Mapping[str, bytes], manifest: bytes, outdated: Sequence[str]
) -> None:
    """Stage the new files inside `out`, so that only renames remain, and those can be undone.

    The manifest changes in one rename, after the old files leave and before the new ones come. So
    wherever a kill lands, it vouches for every result in `out`.
    """
    prefix = f".jaxdta-stage-{command}."
    created = [path for path in (out, *out.parents) if not path.exists()]
    stage = None
    moves: list[tuple[Path, Path]] = []
    try:
        out.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=prefix, dir=out))
        for name, content in {**contents, MANIFEST: manifest}.items():
            (stage / f"new-{name}").write_bytes(content)
        if (out / MANIFEST).exists():
            shutil.copyfile(out / MANIFEST, stage / "manifest")
            moves.append((out / MANIFEST, stage / "manifest"))
        new = sorted(contents, key=lambda name: name.endswith(".json"))
        old = [name for name in (*outdated, *new) if (out / name).exists()]
        old.sort(key=lambda name: not name.endswith(".json"))
        plan = [(out / name, stage / f"old-{name}") for name in old]
        plan += [(stage / f"new-{name}", out / name) for name in (MANIFEST, *new)]
        for source, target in plan:
            # Noted first: an interruption may land between the rename and the next line.
            moves.append((source, target))
            source.replace(target)
    except BaseException:
        # If undoing fails too, the stage stays, with the earlier results in it.
        for source, target in reversed(moves):
            if not source.exists() and target.exists():
                target.replace(source)
        if stage is not None:
            shutil.rmtree(stage, ignore_errors=True)
        for folder in created:
            with suppress(OSError):
                folder.rmdir()
        raise
    # This stage, and any that a killed run left.
    for folder in out.glob(f"{prefix}*"):
        shutil.rmtree(folder, ignore_errors=True)
