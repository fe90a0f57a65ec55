"""Turn a case's keys, written as in Python or as on the command line, into `fit`'s keywords."""

import os
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from inspect import Parameter, signature
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from jaxdta.errors import InputError
from jaxdta.io.study_file import SLASH_REMEDY
from jaxdta.workflows.fit import fit
from jaxdta.workflows.named_values import named_values

_PARAMETERS = signature(fit, eval_str=True).parameters


def keywords_of(keys: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Paths start from `folder`. False leaves out an option that is no switch."""
    keywords: dict[str, Any] = {}
    for key, value in keys.items():
        name, negated = _keyword(key)
        if name in keywords:
            raise InputError(f"{key} sets {name} a second time. Give it once.")
        if value is False and _READERS[name] is not _switch:
            keywords[name] = _PARAMETERS[name].default
            continue
        value = _READERS[name](key, value)
        keywords[name] = folder / value if isinstance(value, Path) else value
        if negated:
            keywords[name] = not value
    return keywords


def completed(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """With `fit`'s own defaults for the rest."""
    whole = {name: keywords.get(name, _PARAMETERS[name].default) for name in _READERS}
    if missing := [name for name, value in whole.items() if value is Parameter.empty]:
        raise InputError(f"The case has no {missing[0]}. Add that key to it, or to [defaults].")
    return whole


def _keyword(key: str) -> tuple[str, bool]:
    """The keyword, and whether the key is its opposite, like no-pool."""
    name = key.lstrip("-").replace("-", "_")
    for spelling in (name, f"{name}s"):
        if spelling in _READERS:
            return spelling, False
    if _READERS.get(opposite := name.removeprefix("no_")) is _switch:
        return opposite, True
    if name == "out":
        raise InputError("out is set by batch, to the case's name within --out. Remove the key.")
    near = get_close_matches(name.lower(), _READERS, n=1)
    remedy = f"Did you mean {near[0]}?" if near else f"Use one of: {', '.join(_READERS)}."
    raise InputError(f"{key} is not an option of fit. {remedy}")


def _require(holds: bool, key: str, value: Any, wanted: str) -> None:
    if not holds:
        raise InputError(f"{key} cannot be {value!r}. Give {wanted}.")


def _path(key: str, value: Any) -> Path:
    _require(isinstance(value, str) and bool(value), key, value, "a path, in quotes")
    if min(value) < " ":
        raise InputError(f"{key} reads as {value!r}, with a control character. {SLASH_REMEDY}")
    # Unlike Path's, this expanduser leaves alone a name such as ~old.csv.
    return Path(os.path.expanduser(value.replace("\\", "/")))  # noqa: PTH111


def _switch(key: str, value: Any) -> bool:
    _require(isinstance(value, bool), key, value, "true or false, without quotes")
    return value


def _whole_number(key: str, value: Any) -> int:
    whole = type(value) is int or (type(value) is float and value.is_integer())
    _require(whole, key, value, "a whole number, without quotes")
    return int(value)


def _number(key: str, value: Any) -> float:
    _require(type(value) in (int, float), key, value, "a number, without quotes")
    # By way of text, an integer too large for a float becomes infinite instead of raising.
    return float(str(value))


def _text(key: str, value: Any) -> str:
    _require(isinstance(value, str), key, value, "text, in quotes")
    return value


def _texts(key: str, value: Any) -> list[str]:
    return [_text(key, item) for item in (value if isinstance(value, list) else [value])]


def _named_numbers(key: str, value: Any) -> dict[str, float | None]:
    if not isinstance(value, dict):
        return named_values(key, _texts(key, value))
    return {
        name: None if item is True else _number(f"{key}.{name}", item)
        for name, item in value.items()
        if item is not False
    }


# In order of precedence: counts may be a path or a sequence, and only a path can be written.
_BY_TYPE: dict[Any, Callable[[str, Any], Any]] = {
    os.PathLike: _path,
    Mapping: _named_numbers,
    Sequence: _texts,
    Literal: _text,
    str: _text,
    bool: _switch,
    float: _number,
    int: _whole_number,
}


def _readers() -> dict[str, Callable[[str, Any], Any]]:
    """How to read each keyword whose type TOML can express."""
    readers = {}
    for name, parameter in _PARAMETERS.items():
        hint = parameter.annotation
        members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
        types = [get_origin(member) or member for member in members]
        if name != "out" and (known := [kind for kind in _BY_TYPE if kind in types]):
            readers[name] = _BY_TYPE[known[0]]
    return readers


_READERS = _readers()
