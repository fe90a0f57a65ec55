"""Which of a workflow's arguments are files."""

import os
from pathlib import Path

from jaxdta.io.sources import split_part

File = str | os.PathLike[str]


def files_among(*inputs: object) -> list[Path]:
    return [split_part(item)[0] for item in inputs if isinstance(item, str | os.PathLike)]
