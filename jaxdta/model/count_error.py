"""How a detector miscounts whole vehicles."""

import equinox as eqx
from jaxtyping import ArrayLike, Float


class CountError(eqx.Module):
    """A link misses each vehicle with probability `missed`, and adds Poisson(`spurious`) a day.

    Each is one number, or one for each counted link.
    """

    missed: Float[ArrayLike, " #link"] = 0.0
    spurious: Float[ArrayLike, " #link"] = 0.0
