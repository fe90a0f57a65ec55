"""Draw whole numbers of travellers for independent days."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxdta.compiled import compiled
from jaxdta.model.demand_laws import DemandLaw, Poisson, unit_gamma
from jaxdta.model.route_index import RouteIndex
from jaxdta.model.sparse import require_shape, sum_by, take
from jaxdta.precision import require_double_precision

# Route flows drawn at a time, over however many days that makes.
_BATCH = 500_000


class DailyNoise(eqx.Module):
    """What a day's counts vary by beyond the demand law, as standard deviations.

    `day_sd` is a factor common to all pairs. Each pair's demand gains the variance
    demand_noise² × mean + demand_sd² × mean², and each count likewise.
    """

    day_sd: Float[Array, ""] | float = 0.0
    demand_noise: Float[Array, ""] | float = 0.0
    demand_sd: Float[Array, ""] | float = 0.0
    count_noise: Float[Array, ""] | float = 0.0
    count_sd: Float[Array, ""] | float = 0.0

    def demand_factor(
        self, day_key: PRNGKeyArray, pair_key: PRNGKeyArray, demand: Float[Array, " pair"]
    ) -> Float[Array, " pair"]:
        """Draw one day's factor on each pair's mean demand."""
        relative = self.demand_noise**2 / jnp.where(demand > 0, demand, 1) + self.demand_sd**2
        of_day = unit_gamma(day_key, self.day_sd**2, ())
        return of_day * unit_gamma(pair_key, relative, demand.shape)

    def count_error(
        self, key: PRNGKeyArray, mean_flow: Float[Array, " link"]
    ) -> Float[Array, " link"]:
        variance = self.count_noise**2 * abs(mean_flow) + self.count_sd**2 * mean_flow**2
        return jnp.sqrt(variance) * jax.random.normal(key, mean_flow.shape)


def sample_route_flows(
    key: PRNGKeyArray,
    routes: RouteIndex,
    demand: Float[Array, " pair"],
    probability: Float[Array, " route"],
    law: DemandLaw,
) -> Float[Array, " route"]:
    """One day: each pair draws its trips from `law`, and each trip draws its route."""
    require_shape("demand", demand, routes.n_pairs)
    require_shape("probability", probability, len(routes.pair))
    if isinstance(law, Poisson):
        return law.sample(key, take(demand, routes.pair) * probability)
    demand_key, split_key = jax.random.split(key)
    rank = jnp.where(routes.real, routes.option - routes.options.choice_set[routes.option], -1)

    def of_pair(values: Array) -> Array:
        return sum_by(values, routes.pair, routes.n_pairs)

    # A multinomial draw is a run of binomial ones: every pair's first route, then its second, …
    def fill(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        flow, left = state
        chance, rest = of_pair(probability * (rank == turn)), of_pair(probability * (rank >= turn))
        share = jnp.minimum(chance / jnp.where(rest > 0, rest, 1), 1)
        taken = jax.random.binomial(jax.random.fold_in(split_key, turn), left, share)
        return jnp.where(rank == turn, take(taken, routes.pair), flow), left - taken

    start = jnp.zeros_like(probability), law.sample(demand_key, demand)
    return jax.lax.fori_loop(0, rank.max() + 1, fill, start)[0]


@compiled
def sample_counts(
    key: PRNGKeyArray,
    routes: RouteIndex,
    demand: Float[Array, " pair"],
    probability: Float[Array, " route"],
    law: DemandLaw,
    days: int,
    noise: DailyNoise | None = None,
    bias: Float[Array, " #link"] | float = 0.0,
) -> Float[Array, "day link"]:
    """Counts on every link for independent days. `bias` is added to each day's counts."""
    require_double_precision()
    demand = jnp.asarray(demand, float)
    mean_flow = routes.link_flow(take(demand, routes.pair) * probability)

    def one_day(key: PRNGKeyArray) -> Array:
        flow_key, day_key, pair_key, count_key = jax.random.split(key, 4)
        today, error = demand, bias
        if noise is not None:
            today *= noise.demand_factor(day_key, pair_key, demand)
            error += noise.count_error(count_key, mean_flow)
        flow = routes.link_flow(sample_route_flows(flow_key, routes, today, probability, law))
        return jnp.maximum(jnp.round(flow + error), 0)

    batch = min(days, max(1, _BATCH // len(probability)))
    # Whole batches, so that no remainder is compiled apart.
    keys = jax.random.split(key, -(-days // batch) * batch)
    return jax.lax.map(one_day, keys, batch_size=batch)[:days]
