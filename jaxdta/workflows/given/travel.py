"""The cost function and the choice model that a network's columns and the options give."""

from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import Float

from jaxdta.errors import InputError, name_some
from jaxdta.model.choice import Logit, PathSizeLogit
from jaxdta.model.costs import GeneralisedCost, bpr
from jaxdta.network.values import Network


def choice_model(theta: float, length: Float[np.ndarray, " link"] | None) -> Logit:
    """Path-size logit if the routes were indexed with a `length`, and otherwise logit."""
    kind = Logit if length is None else PathSizeLogit
    return kind(jax.device_put(np.float64(theta)))


def link_cost(network: Network, weights: Mapping[str, float], hours: float) -> GeneralisedCost:
    return GeneralisedCost(bpr(network, hours), jax.device_put(_fixed_cost(network, weights)))


def _fixed_cost(network: Network, weights: Mapping[str, float]) -> Float[np.ndarray, " link"]:
    fixed = np.zeros(len(network.link_ids))
    for name, weight in weights.items():
        if weight is None or not np.isfinite(weight):
            raise InputError(f"--weight {name} needs a finite number, not {weight}.")
        fixed += weight * link_attribute(network, name, signed=True)
    if (negative := network.free_flow_time + fixed < 0).any():
        raise InputError(
            f"--weight makes these links' cost negative: {name_some(network.link_ids[negative])}. "
            "Use a weight nearer to 0."
        )
    return fixed


def link_attribute(
    network: Network, name: str, *, signed: bool = False
) -> Float[np.ndarray, " link"]:
    if (values := network.attributes.get(name.lower())) is None:
        known = ", ".join(network.attributes) or "none"
        raise InputError(f"The network has no numeric column {name!r}. Its extra columns: {known}.")
    if (bad := ~(np.isfinite(values) & ((values >= 0) | signed))).any():
        fault, wanted = ("", "") if signed else (", negative", " of 0 or more")
        raise InputError(
            f"The network's {name} is empty{fault} or infinite on the links "
            f"{name_some(network.link_ids[bad])}. Give each a number{wanted}."
        )
    return values


def path_length(network: Network) -> Float[np.ndarray, " link"]:
    """What overlap is measured in: length, else free-flow time, else the number of links."""
    if "length" in network.attributes:
        return link_attribute(network, "length")
    time = np.nan_to_num(network.free_flow_time, posinf=0)
    return time if time.any() else np.ones(len(time))
