"""The static part of a pytree as JSON that means the same in every process.

Only plain values and the package's own classes and functions have an outline, since the package's
source is the only code whose changes are tracked.
"""

import importlib
import inspect
from types import FunctionType
from typing import Any

import equinox as eqx
import numpy as np

# Stands in a tree where an array was.
ARRAY = ...

_PLAIN = (type(None), bool, int, float, str)
# By name, so that a command without an optimiser need not import optax.
_OPTIMISERS = ("GradientTransformation", "GradientTransformationExtraArgs")


class ForeignError(TypeError):
    """A value has no outline."""


def outline(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if value is ARRAY:
        return ["array"]
    if kind in (tuple, list):
        return [kind.__name__, *map(outline, value)]
    if kind is dict:
        return ["dict", *map(outline, value.items())]
    if isinstance(value, np.integer | np.bool_ | np.float64 | np.str_):
        return ["numpy", value.dtype.str, value.item()]
    if kind is FunctionType:
        return _function(value)
    if kind.__module__.startswith("optax.") and kind.__name__ in _OPTIMISERS:
        return ["optimiser", kind.__name__, *map(outline, value)]
    if isinstance(value, tuple | eqx.Module):
        if _own_class(kind.__module__, kind.__qualname__) is not kind:
            raise ForeignError(kind)
        fields = tuple(value) if isinstance(value, tuple) else vars(value)
        return ["record", kind.__module__, kind.__qualname__, outline(fields)]
    raise ForeignError(kind)


def restore(outlined: Any) -> Any:
    """The value with this outline. Functions cannot be restored."""
    match outlined:
        case ["array"]:
            return ARRAY
        case ["tuple", *items]:
            return tuple(map(restore, items))
        case ["list", *items]:
            return list(map(restore, items))
        case ["dict", *items]:
            return dict(map(restore, items))
        case ["numpy", dtype, item]:
            return np.dtype(dtype).type(item)
        case ["record", module, name, fields]:
            return _record(_own_class(module, name), restore(fields))
        case [kind, *_]:
            raise ForeignError(kind)
    return outlined


def _function(function: FunctionType) -> list[Any]:
    # A wrapper may copy `__module__` and `__qualname__`, but not these.
    module, code = function.__globals__.get("__name__", ""), function.__code__
    # Two lambdas may share a name and a line.
    if not _is_own(module) or code.co_name == "<lambda>":
        raise ForeignError(function)
    closed = [cell.cell_contents for cell in function.__closure__ or ()]
    held = closed, function.__defaults__, function.__kwdefaults__
    if any(inspect.isfunction(value) and value.__closure__ for value in closed):
        raise ForeignError(function)  # Closures may hold one another in a cycle.
    return ["function", module, code.co_qualname, code.co_firstlineno, outline(held)]


def _is_own(module: str) -> bool:
    return module.startswith("jaxdta.")


def _own_class(module: str, name: str) -> Any:
    kind = getattr(importlib.import_module(module), name, None) if _is_own(module) else None
    if not (isinstance(kind, type) and issubclass(kind, tuple | eqx.Module)):
        raise ForeignError(name)
    return kind


def _record(kind: Any, fields: Any) -> Any:
    if issubclass(kind, tuple):
        return kind._make(fields)  # pyright: ignore[reportAttributeAccessIssue]
    record = object.__new__(kind)
    vars(record).update(fields)
    return record
