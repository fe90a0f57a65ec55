"""Fit the day-to-day model to series drawn on the figure of eight."""

import numpy as np

import jaxdta

_NETWORK = jaxdta.Network(
    np.array(["1", "2", "3", "4"]),
    np.array(["a", "a", "b", "b"]),
    np.array(["b", "b", "c", "c"]),
    np.array([10.0, 12, 8, 11]),
    *np.outer([160, 0.15, 4], np.ones(4)),
)
_ENDS = np.full(4, "a"), np.full(4, "c")
EIGHT = {
    "network": _NETWORK,
    "routes": jaxdta.Routes(np.arange(4), *_ENDS, np.arange(0, 9, 2), [0, 2, 0, 3, 1, 2, 1, 3]),
    "demand": jaxdta.Demand(np.array(["a"]), np.array(["c"]), np.array([400.0])),
}
TRUTH = {"theta": 0.3, "switch_rate": 0.3, "learning_rate": 0.1}
