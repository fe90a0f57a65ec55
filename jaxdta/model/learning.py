"""How travellers remember costs and how often they reconsider, and when that is stable."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

# Frequencies searched for the first unstable oscillation of a finite memory.
_FREQUENCIES = 4096


class Learning(eqx.Module):
    """Each day a share `switch_rate` of travellers choose afresh, on the costs they remember.

    Without `memory` those are z ← (1 - learning_rate) z + learning_rate × cost. With it they are
    a mean of that many days' costs, weighted by (1 - learning_rate)^age: even weights at 0.
    """

    switch_rate: Float[Array, ""] | float
    learning_rate: Float[Array, ""] | float
    memory: int | None = eqx.field(static=True, default=None)

    @property
    def depth(self) -> int:
        """The rows of a memory: one for each day held, newest first, or one running mean."""
        return self.memory or 1

    def weights(self) -> Float[Array, " depth"]:
        fading = jnp.cumprod(jnp.full(self.depth, 1.0 - self.learning_rate).at[0].set(1))
        return fading / fading.sum()

    def settled(self, cost: Float[Array, " link"]) -> Float[Array, "depth link"]:
        """The memory of one who has only ever met `cost`."""
        return jnp.tile(cost, (self.depth, 1))

    def remember(
        self, memory: Float[Array, "depth link"], cost: Float[Array, " link"]
    ) -> Float[Array, "depth link"]:
        """The memory after a day with this cost."""
        if self.memory is None:
            return memory + self.learning_rate * (cost[None] - memory)
        return jnp.concatenate([cost[None], memory[:-1]])

    def recall(self, memory: Float[Array, "depth link"]) -> Float[Array, " link"]:
        """The costs that travellers choose on."""
        return self.weights() @ memory

    def amplification(self) -> Float[Array, ""]:
        """One over the stability bound on the largest eigenvalue of theta D^½ Ψ D^½.

        The bound is (2 - switch_rate)(2 - learning_rate) / (switch_rate × learning_rate) for
        exponential memory, and the number of days for an even mean without habit.
        """
        switch, learn = self.switch_rate, self.learning_rate
        if self.memory is None:
            return jnp.asarray(switch * learn / ((2 - switch) * (2 - learn)))
        # Nyquist's criterion: the strongest response to a wave that comes back inverted.
        delay = jnp.exp(-1j * jnp.linspace(0, jnp.pi, _FREQUENCIES + 1)[1:])
        loop = switch * delay * jnp.polyval(self.weights()[::-1], delay)
        loop /= 1 - (1 - switch) * delay
        before, after = loop[:-1], loop[1:]
        crosses = (before.imag < 0) != (after.imag < 0)
        share = before.imag / jnp.where(crosses, before.imag - after.imag, 1)
        inverted = jnp.where(crosses, -(before + share * (after - before)).real, 0)
        return jnp.maximum(inverted.max(), -loop[-1].real)
