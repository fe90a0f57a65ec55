"""Draw series of counts from the day-to-day process, with the noise and drift of real ones."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdta.compiled import compiled
from jaxdta.model.process import Day, Process, first_day, next_day
from jaxdta.model.simulation import DailyNoise
from jaxdta.model.sparse import take
from jaxdta.precision import require_double_precision

# Route flows drawn at a time, over however many series that makes.
_BATCH = 500_000


class Drift(eqx.Module):
    """The spreads of slow log factors: on all demand, on each pair's, and on each link's count.

    Each keeps the share `drift_persistence` of itself from one day to the next.
    """

    drift_sd: Float[Array, ""] | float = 0.0
    demand_drift: Float[Array, ""] | float = 0.0
    count_drift: Float[Array, ""] | float = 0.0
    drift_persistence: Float[Array, ""] | float = 0.0

    def factors(
        self, normal: Float[Array, " 1+pair+link"], n_pairs: int
    ) -> tuple[Float[Array, " pair"], Float[Array, " link"]]:
        """The factors on demand and on counts, each with mean 1, for standard normal values."""
        parts = jnp.split(normal, [1, 1 + n_pairs])
        spreads = self.drift_sd, self.demand_drift, self.count_drift
        common, of_pair, of_link = (
            jnp.exp(sd * part - sd**2 / 2) for sd, part in zip(spreads, parts, strict=True)
        )
        return common * of_pair, of_link


@compiled
def sample_series(
    key: PRNGKeyArray,
    process: Process,
    start_cost: Float[Array, " link"],
    days: int,
    series: int = 1,
    burn_in: Array | int = 0,
    noise: DailyNoise | None = None,
    drift: Drift | None = None,
    bias: Float[Array, " #link"] | float = 0.0,
) -> Float[Array, "series day link"]:
    """Counts on every link in independent runs. Each begins with a choice on `start_cost`.

    The first `burn_in` days are dropped. Noise, drift and `bias` act on the counts alone: what
    travellers learn from is the cost of the process's own flows.
    """
    require_double_precision()
    routes, n_links = process.routes, len(start_cost)
    size, persistence = 1 + routes.n_pairs + n_links, drift.drift_persistence if drift else 0.0

    def count(key: PRNGKeyArray, day: Day, drifted: Array) -> Array:
        day_key, pair_key, count_key = jax.random.split(key, 3)
        of_pair, of_link = (drift or Drift()).factors(drifted, routes.n_pairs)
        if noise is not None:
            of_pair *= noise.demand_factor(day_key, pair_key, process.demand)
        flow = of_link * routes.link_flow(take(of_pair, routes.pair) * day.route_flow)
        error = 0.0 if noise is None else noise.count_error(count_key, flow)
        return jnp.maximum(jnp.round(flow + error + bias), 0)

    def one_series(key: PRNGKeyArray) -> Array:
        first_key, drift_key, days_key = jax.random.split(key, 3)

        # One loop serves the burn-in too, so that a day's draw is compiled once.
        def step(number: Array, past: tuple[Day, Array, Array]) -> tuple[Day, Array, Array]:
            day, drifted, counts = past
            count_key, day_key, drift_key = jax.random.split(
                jax.random.fold_in(days_key, number), 3
            )
            counts = counts.at[jnp.maximum(number - burn_in, 0)].set(count(count_key, day, drifted))
            fresh = jnp.sqrt(1 - persistence**2) * jax.random.normal(drift_key, (size,))
            return next_day(day_key, process, day), persistence * drifted + fresh, counts

        first = first_day(first_key, process, start_cost), jax.random.normal(drift_key, (size,))
        return jax.lax.fori_loop(0, burn_in + days, step, (*first, jnp.zeros((days, n_links))))[2]

    batch = min(series, max(1, _BATCH // len(routes.pair)))
    keys = jax.random.split(key, -(-series // batch) * batch)
    return jax.lax.map(one_series, keys, batch_size=batch)[:series]
