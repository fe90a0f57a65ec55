"""The one error that bad input raises, and the one warning that doubtful input gives."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the cause and the remedy."""


class InputWarning(UserWarning):
    """Input that can be used, but may not mean what its author intended."""


def name_some(names: Iterable[object], most: int = 10) -> str:
    """List the first few names for a message, and say how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
