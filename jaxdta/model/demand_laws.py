"""How a pair's demand varies from day to day."""

from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

# JAX draws Poisson numbers in 32 bits, which distorts large ones. Above this mean a normal
# draw, corrected for skewness, is the more accurate.
_LARGE_MEAN = 1e4


class DemandLaw(eqx.Module):
    """The distribution of a pair's trips on one day, given their mean."""

    @abstractmethod
    def excess_variance(self, mean: Float[Array, " pair"]) -> Float[Array, " pair"] | None:
        """Variance less mean; None where that is always zero, which saves its term."""

    @abstractmethod
    def sample(self, key: PRNGKeyArray, mean: Float[Array, " pair"]) -> Float[Array, " pair"]:
        """One day's whole numbers of trips."""


class Poisson(DemandLaw):
    """Variance equals the mean."""

    def excess_variance(self, mean: Float[Array, " pair"]) -> None:
        return None

    def sample(self, key: PRNGKeyArray, mean: Float[Array, " pair"]) -> Float[Array, " pair"]:
        small = jax.random.poisson(key, jnp.minimum(mean, _LARGE_MEAN))
        normal = jax.random.normal(jax.random.fold_in(key, 2**31), mean.shape)
        large = jnp.round(mean + jnp.sqrt(mean) * normal + (normal**2 - 1) / 6)
        return jnp.where(mean > _LARGE_MEAN, large, small.astype(large.dtype))


class Fixed(DemandLaw):
    """The same demand every day. In simulation a fraction of a trip is rounded at random."""

    def excess_variance(self, mean: Float[Array, " pair"]) -> Float[Array, " pair"]:
        return -mean

    def sample(self, key: PRNGKeyArray, mean: Float[Array, " pair"]) -> Float[Array, " pair"]:
        return jnp.floor(mean) + jax.random.bernoulli(key, mean % 1)


class NegativeBinomial(DemandLaw):
    """Variance is mean + dispersion × mean²."""

    dispersion: Float[Array, " #pair"] | float

    def excess_variance(self, mean: Float[Array, " pair"]) -> Float[Array, " pair"]:
        return self.dispersion * mean**2

    def sample(self, key: PRNGKeyArray, mean: Float[Array, " pair"]) -> Float[Array, " pair"]:
        rate_key, count_key = jax.random.split(key)
        return Poisson().sample(count_key, mean * unit_gamma(rate_key, self.dispersion, mean.shape))


def unit_gamma(key: PRNGKeyArray, variance: Array | float, shape: tuple[int, ...]) -> Array:
    """Gamma factors with mean 1 and this variance, which may be 0."""
    safe = jnp.where(variance > 0, variance, 1.0)
    return jnp.where(variance > 0, safe * jax.random.gamma(key, 1 / safe, shape), 1.0)


def demand_law_named(name: str, dispersion: float = 0.0) -> DemandLaw:
    laws = {"poisson": Poisson(), "fixed": Fixed()}
    return NegativeBinomial(dispersion) if name == "negative-binomial" else laws[name]
