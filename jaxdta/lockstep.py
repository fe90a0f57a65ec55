"""What a fit asks of the batch that it is part of. Outside a batch it gets its answer at once.

A fit is written for one network. In a batch it pauses at these calls, so that it can be padded
like its neighbours and take its steps on the device together with them.
"""

from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")


class Joining(NamedTuple):
    """A fit is starting, and will need about this many bytes on the device."""

    footprint: int


class Sizing(NamedTuple):
    """Fits of one `kind` get the same lengths: at least those `needed`, or else those `wanted`."""

    kind: Hashable
    needed: Sequence[int]
    wanted: Sequence[int]


class Step(NamedTuple):
    """A pure function's call. The `last` step of a fit waits for the others' earlier ones."""

    function: Callable[..., Any]
    arguments: tuple
    last: bool


Request = Joining | Sizing | Step
batch: ContextVar[Callable[[Request], Any] | None] = ContextVar("batch", default=None)


def join(footprint: int) -> bool:
    """Whether this fit will be stacked with others."""
    ask = batch.get()
    return ask is not None and ask(Joining(footprint))


def agreed_lengths(kind: Hashable, needed: Sequence[int], wanted: Sequence[int]) -> Sequence[int]:
    ask = batch.get()
    return wanted if ask is None else ask(Sizing(kind, needed, wanted))


def in_step(function: Callable[..., Result], *arguments: Any, last: bool = False) -> Result:
    """`function(*arguments)`, where `function` only hands results from stage to stage."""
    ask = batch.get()
    return function(*arguments) if ask is None else ask(Step(function, arguments, last))
