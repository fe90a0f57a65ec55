"""The exact log-likelihood of small counts of Poisson route flows."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdta.compiled import compiled
from jaxdta.model.sparse import add_at, sum_by, take
from jaxdta.network.feasibility import dense_counts_matrix, whole_counts
from jaxdta.network.recursion import MAX_WORK, Level, list_terms
from jaxdta.network.route_set import RouteSet
from jaxdta.precision import require_double_precision

# Stands in for a mean of zero, whose log would make gradients NaN.
TINY_MEAN = 1e-300
# A step of the scan costs about as much as this many states.
_STEP_COST = 16


class ExactDays(eqx.Module):
    """Counts as the terms of their recursion, in chunks that depend on earlier chunks alone.

    Routes that cross the same counted links are of one `kind`, which is seen on `exposure` days.
    The table has a first chunk of states with nothing left to explain. `roots` are places in it.
    """

    kind: Int[Array, " route"]
    exposure: Float[Array, " kind"]
    source: Int[Array, "chunk term state"]
    term_kind: Int[Array, "chunk term state"]
    log_weight: Float[Array, "chunk term state"]
    roots: Int[Array, "day group"]


def arrange_exact(
    routes: RouteSet,
    links: Int[np.ndarray, " link"],
    values: Float[np.ndarray, "day link"],
    *,
    most_work: int = MAX_WORK,
) -> ExactDays:
    """Arrange counts on `links`, with NaN for a missing one.

    Raises `InputError` if no flows produce them, or terms times links would exceed `most_work`.
    """
    require_double_precision()
    counts = whole_counts(values)
    matrix = dense_counts_matrix(routes.incidence[:, links])
    matrix, kind = np.unique(matrix, axis=1, return_inverse=True)
    levels, roots = list_terms(matrix, counts, most_work)
    exposure = ((counts >= 0).astype(float) @ matrix > 0).sum(axis=0).astype(float)
    state, source, term_kind, weight = _in_chunks(levels)
    keys, place = np.unique(np.r_[np.zeros(state.shape[1], int), state.ravel()], return_index=True)
    source, roots = (
        place[np.searchsorted(keys, part)].astype(np.int32) for part in (source, roots)
    )
    with np.errstate(divide="ignore"):
        terms = (
            part.swapaxes(1, 2) for part in (source, term_kind.astype(np.int32), np.log(weight))
        )
    return ExactDays(*jax.device_put((kind.ravel().astype(np.int32), exposure, *terms, roots)))


@compiled
def exact_log_likelihood(route_flow: Float[Array, " route"], days: ExactDays) -> Float[Array, ""]:
    """The log probability of the counts, for independent Poisson flows with these means."""
    require_double_precision()
    mean = sum_by(without_padding(route_flow, len(days.kind)), days.kind, len(days.exposure))
    return _log_sum(mean, days) - days.exposure @ mean


def without_padding(route_flow: Float[Array, " padded"], n_routes: int) -> Float[Array, " route"]:
    if jnp.ndim(route_flow) != 1 or len(route_flow) < n_routes:
        raise ValueError(f"route_flow must have shape ({n_routes},), not {jnp.shape(route_flow)}.")
    return jnp.asarray(route_flow, float)[:n_routes]


def _in_chunks(levels: list[Level]) -> Level:
    """Cut the levels into chunks of one size. A state added as padding has key 0 and one term."""
    sizes = np.array([len(level.state) for level in levels], int)
    size = min(2 ** np.arange(11), key=lambda n: np.ceil(sizes / n).sum() * (n + _STEP_COST))
    starts = np.r_[0, np.cumsum(-(-sizes // size) * size)]
    width = max((level.kind.shape[1] for level in levels), default=1)
    shape = max(starts[-1], size), width
    whole = Level(
        np.zeros(shape[0], int), np.zeros(shape, int), np.zeros(shape, int), np.zeros(shape)
    )
    whole.weight[:, 0] = 1
    for start, level in zip(starts, levels, strict=False):
        for part, values in zip(whole, level, strict=True):
            part[start:][tuple(map(slice, values.shape))] = values
    return Level(*(part.reshape(-1, size, *part.shape[1:]) for part in whole))


def _fill(log_mean: Float[Array, " kind"], days: ExactDays) -> Float[Array, "chunk+1 state"]:
    """log Σ Π λ^y / y! over the flows y that produce each state."""

    def fill_chunk(chunk: Array, table: Array) -> Array:
        terms = days.log_weight[chunk] + take(log_mean, days.term_kind[chunk])
        terms += take(table.ravel(), days.source[chunk])
        return table.at[chunk + 1].set(jax.nn.logsumexp(terms, axis=0))

    n_chunks, _, size = days.source.shape
    return jax.lax.fori_loop(0, n_chunks, fill_chunk, jnp.zeros((n_chunks + 1, size)))


@jax.custom_jvp
def _log_sum(mean: Float[Array, " kind"], days: ExactDays) -> Float[Array, ""]:
    return take(_fill(jnp.log(jnp.maximum(mean, TINY_MEAN)), days).ravel(), days.roots).sum()


@_log_sum.defjvp
def _log_sum_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Pass each day's unit of probability down the table, which automatic reversal would copy."""
    mean, days = primals
    mean = jnp.maximum(mean, TINY_MEAN)
    table = _fill(jnp.log(mean), days)
    n_chunks, _, size = days.source.shape

    def pass_down(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (mass, gradient), chunk = state, n_chunks - 1 - step
        source, kind = days.source[chunk], days.term_kind[chunk]
        log_share = days.log_weight[chunk] + take(table.ravel(), source) - table[chunk + 1][None]
        by_mean = jax.lax.dynamic_slice(mass, ((chunk + 1) * size,), (size,))[None]
        by_mean = jax.lax.optimization_barrier(by_mean * jnp.exp(log_share))
        return add_at(mass, source, by_mean * take(mean, kind)), add_at(gradient, kind, by_mean)

    start = sum_by(jnp.ones(days.roots.shape), days.roots, table.size), jnp.zeros_like(mean)
    _, gradient = jax.lax.fori_loop(0, n_chunks, pass_down, start)
    return take(table.ravel(), days.roots).sum(), gradient @ tangents[0]
