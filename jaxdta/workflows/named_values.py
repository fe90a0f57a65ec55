"""Read the NAME=VALUE items of --fix and --weight. Nothing here imports JAX."""

from collections.abc import Iterable

from jaxdta.errors import InputError


def named_values(option: str, items: Iterable[str] | None) -> dict[str, float | None]:
    """A name alone has the value None."""
    values: dict[str, float | None] = {}
    for item in items or []:
        name, equals, text = (part.strip() for part in item.partition("="))
        if name in values:
            raise InputError(f"{option} names {name} twice. Give it once.")
        try:
            values[name] = float(text) if equals else None
        except ValueError:
            raise InputError(f"{option} {item}: write a number, as in {name}=0.5.") from None
    return values
