"""Scripted studies. Each module here is one, named like it, and `shared/` is what they build on.

A module defines `EXPERIMENT`, a `shared.design.Experiment`. Nothing in this file imports JAX.
"""

import pkgutil


def names() -> list[str]:
    modules = pkgutil.iter_modules(__path__)
    return sorted(module.name.replace("_", "-") for module in modules if not module.ispkg)
