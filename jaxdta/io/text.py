"""Open a file, and read it as text."""

import re
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from jaxdta.errors import InputError

MOST_BYTES = 1_000_000_000
# White space and byte-order marks, in UTF-8 or UTF-16.
_BLANK = b"\0 \t\r\n\xef\xbb\xbf\xff\xfe"


@contextmanager
def opened(path: str | Path) -> Generator[BinaryIO]:
    """A file that exists, may be read and is within the limit."""
    file = Path(path)
    try:
        if file.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES:,} bytes. Use a part of it.")
        with file.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_text(path: str | Path) -> str:
    """The file's content, with every line ending in a plain newline."""
    with opened(path) as stream:
        data = stream.read()
    if not data.strip(_BLANK):
        raise InputError(f"{path} is empty. Check that it was saved in full.")
    text = _decode(data)
    if "\0" in text or re.search(r"[\x01-\x08]", text[:5_000]):
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    """A fixed order, unlike a statistical guess, never misreads the ids in a short UTF-8 file."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4.dammit import UnicodeDammit

        encodings = ["utf-8", "cp1252", "latin-1"]
        return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
