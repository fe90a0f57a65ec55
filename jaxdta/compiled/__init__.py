"""Compile the stages of a computation, and keep what that costs from being paid again."""

from jaxdta.compiled.memory import make_room, return_memory
from jaxdta.compiled.stage import ahead, compiled

__all__ = ["ahead", "compiled", "make_room", "return_memory"]
