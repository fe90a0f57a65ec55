"""Read a file as text."""

from pathlib import Path

from charset_normalizer import from_bytes

from jaxdta.errors import InputError

MOST_BYTES = 1_000_000_000


def read_text(path: str | Path) -> str:
    """The file's content, with every line ending in a plain newline."""
    file = Path(path)
    try:
        if file.is_dir():
            raise InputError(f"{path} is a folder. Name a CSV or TNTP file.")
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES:,} bytes. Use a part of it.")
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    text = str(match)
    if match is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Check that it was saved in full.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
