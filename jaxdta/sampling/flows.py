"""A Markov chain on the whole-number route flows that produce each day's counts."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy import special

from jaxdta.likelihood.exact import TINY_MEAN, without_padding
from jaxdta.model.count_error import CountError
from jaxdta.model.demand_laws import DemandLaw, Poisson
from jaxdta.model.sparse import sum_by, take
from jaxdta.network.feasibility import TooLarge, whole_counts
from jaxdta.network.route_set import RouteSet, entry_rows, ranks
from jaxdta.precision import require_double_precision
from jaxdta.sampling.bases import Plan, plan_day
from jaxdta.sampling.system import FACTORIAL, FlowModel, flow_model

State = Int[Array, "day variable chain"]

MAX_FLOW = 2**24
# Bases and starts for each day: as many as these totals allow, within these bounds.
_BASES, _FEWEST_BASES, _MOST_BASES = 1024, 4, 32
_STARTS, _FEWEST_STARTS, _MOST_STARTS = 256, 2, 8
_ROUTES_IN_BASES = 200_000
# The longest step, in standard deviations. Long steps are the likelier, which mixes fastest.
_REACH = 3.3
# A combined move sums about this many moves of a basis, or is at times the gap between two starts.
_COMBINED, _JUMP_CHANCE = 2.5, 0.25


class Moves(NamedTuple):
    """Changes to a few variables that leave the counts as they are. Padding changes nothing."""

    variable: Int[Array, "*basis move day width"]
    change: Int[Array, "*basis move day width"]
    spread: Float[Array, "*basis move day"]


class FlowSampler(eqx.Module):
    """All that `init` and `step` need. Chains and days advance together.

    `table` holds the three forms of log weight of `system`, from -1 up, and `form` is each
    variable's place in it. Its ends are -inf.
    """

    starts: Int[Array, "day variable start"]
    bases: Moves
    table: Float[Array, "3 value"]
    form: Int[Array, " variable"]
    route_flow: Float[Array, " route"]
    error_rates: Float[Array, " error"]
    pair: Int[Array, " route"]
    shape: Float[Array, ""] | None

    @property
    def log_factorials(self) -> Float[Array, " value"]:
        return self.table[FACTORIAL, 1:-1]

    def init(self, key: PRNGKeyArray, chains: int) -> State:
        """Feasible flows for each chain, spread over the starts."""
        n_starts = self.starts.shape[2]
        return self.starts[
            :, :, (jax.random.randint(key, (), 0, n_starts) + jnp.arange(chains)) % n_starts
        ]

    def flows(self, state: State) -> Int[Array, "chain day route"]:
        return jnp.moveaxis(state[:, : len(self.pair)], 2, 0)

    def step(
        self, key: PRNGKeyArray, state: State, route_flow: Float[Array, " route"] | None = None
    ) -> tuple[State, Float[Array, ""]]:
        """Try each move of a random basis, and one combined move. Also gives the share accepted.

        `route_flow` replaces the means that the sampler was built for.
        """
        log_rate = self._log_rate(self.route_flow if route_flow is None else route_flow)
        basis_key, sweep_key, combine_key, accept_key = jax.random.split(key, 4)
        basis = self.basis(basis_key)
        state, accepted = self._sweep(sweep_key, state, basis, log_rate)

        sign, chance = _uniform(accept_key, (2, len(state), 1, state.shape[2]))
        change = self.combine(combine_key, basis)[:, :, None] * jnp.where(sign > 0.5, 1, -1)
        change = change.astype(state.dtype)
        gain = (
            self._gain(self.form[None, :, None], state, change) + change * log_rate[None, :, None]
        )
        return state + change * (jnp.log(chance) < gain.sum(axis=1, keepdims=True)), accepted

    def basis(self, key: PRNGKeyArray) -> Moves:
        """A random basis for each day, in a random order."""
        pick_key, order_key = jax.random.split(key)
        n_bases, n_moves, _ = self.bases.spread.shape
        pick = jax.random.randint(pick_key, (), 0, n_bases)
        order = jax.random.permutation(order_key, n_moves)
        return jax.tree.map(lambda part: part[pick, order], self.bases)

    def combine(self, key: PRNGKeyArray, basis: Moves) -> Int[Array, "day variable"]:
        """A random sum of moves. Any sum can arise, so all solutions are connected."""
        n_days, n_variables, n_starts = self.starts.shape
        sum_key, jump_key = jax.random.split(key)
        chance, sign = _uniform(sum_key, (2, *basis.spread.shape))
        used = _COMBINED / (_COMBINED + (basis.spread > 0).sum(axis=0, keepdims=True) + 3)
        # Geometric numbers of times, which are 1 or more with the chance `used`.
        times = jnp.floor(jnp.log(chance) / jnp.log(used)) * jnp.where(sign > 0.5, 1, -1)
        changes = times.astype(jnp.int32)[:, :, None] * basis.change
        combined = sum_by(changes, self._places(basis), n_days * n_variables)
        jump, *ends = _uniform(jump_key, (3,))
        one, other = (self.starts[:, :, (end * n_starts).astype(int) % n_starts] for end in ends)
        return jnp.where(jump < _JUMP_CHANCE, one - other, combined.reshape(n_days, n_variables))

    def _places(self, moves: Moves) -> Int[Array, "move day width"]:
        n_days, n_variables, _ = self.starts.shape
        return moves.variable + n_variables * jnp.arange(n_days, dtype=jnp.int32)[None, :, None]

    def _log_rate(self, route_flow: Float[Array, " route"]) -> Float[Array, " variable"]:
        rates = [without_padding(route_flow, len(self.pair)), self.error_rates]
        if self.shape is not None:
            n_pairs = len(self.form) - len(self.pair) - len(self.error_rates)
            rates.append(1 / (self.shape + sum_by(rates[0], self.pair, n_pairs)))
        return jnp.log(jnp.maximum(jnp.concatenate(rates), TINY_MEAN))

    def _gain(self, form: Array, values: Array, change: Array) -> Array:
        """The change in the log weights, apart from the rates'."""
        table, size = self.table.ravel(), self.table.shape[1]
        after = jnp.clip(values + change + 1, 0, size - 1)
        return take(table, form * size + after) - take(table, form * size + values + 1)

    def _sweep(
        self, key: PRNGKeyArray, state: State, moves: Moves, log_rate: Float[Array, " variable"]
    ) -> tuple[State, Array]:
        steps, log_chance = random_steps(key, moves.spread, state.shape[2])
        slope = jnp.sum(moves.change * take(log_rate, moves.variable), axis=2, keepdims=True)

        def try_move(flat: Array, move: tuple[Array, ...]) -> tuple[Array, Array]:
            place, form, change, step, needed = move
            change = change[:, :, None] * step[:, None, :]
            gain = self._gain(form[:, :, None], take(flat, place), change).sum(axis=1)
            accept = gain > needed
            moved = flat.at[place].add(
                change * accept[:, None], mode="promise_in_bounds", wrap_negative_indices=False
            )
            return moved, accept

        places, form = self._places(moves), take(self.form, moves.variable)
        each = places, form, moves.change, steps, log_chance - slope * steps
        flat, accept = jax.lax.scan(try_move, state.reshape(-1, state.shape[2]), each)
        real = moves.spread > 0
        return flat.reshape(state.shape), jnp.vdot(accept.mean(axis=2), real) / jnp.maximum(
            real.sum(), 1
        )


def random_steps(
    key: PRNGKeyArray, spread: Float[Array, "move day"], chains: int
) -> tuple[Int[Array, "move day chain"], Float[Array, "move day chain"]]:
    """Symmetric whole numbers of times to make each move, and logs of uniform numbers."""
    position, chance = _uniform(key, (2, *spread.shape, chains))
    position = 2 * position - 1
    size = jnp.maximum(jnp.floor(_REACH * spread[:, :, None] * jnp.sqrt(abs(position))), 1)
    return (jnp.sign(position) * size).astype(jnp.int32), jnp.log(chance)


def _uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """In (0, 1]. Single precision halves the random bits, which are much of a sweep's time."""
    return 1 - jax.random.uniform(key, shape, jnp.float32)


def flow_sampler(
    routes: RouteSet,
    links: Int[np.ndarray, " link"],
    values: Float[np.ndarray, "day link"],
    route_flow: Float[np.ndarray, " route"],
    law: DemandLaw | None = None,
    error: CountError | None = None,
    *,
    seed: int = 0,
) -> FlowSampler:
    """A sampler for counts on `links`, with NaN for a missing one, tuned to these mean flows.

    Demand is Poisson unless `law` says otherwise. Raises `InputError` if no flows fit the counts.
    """
    require_double_precision()
    counts, random = whole_counts(values), np.random.default_rng(seed)
    model = flow_model(routes, links, route_flow, law or Poisson(), error)
    n_starts = int(np.clip(_STARTS // len(counts), _FEWEST_STARTS, _MOST_STARTS))
    affordable = min(_BASES, _ROUTES_IN_BASES // len(routes)) // len(counts)
    n_bases = int(np.clip(affordable, _FEWEST_BASES, _MOST_BASES))
    plans = [plan_day(model, *day, n_starts, n_bases, random) for day in enumerate(counts)]
    starts = np.array([plan.starts.T for plan in plans], np.int32)
    form, error_rates = model.other_weights()
    arrays = (
        starts,
        _pack(plans, n_bases),
        _table(model, max(starts.max(), *(plan.typical.max() for plan in plans))),
        form.astype(np.int32),
        model.route_flow,
        error_rates,
        routes.pair.astype(np.int32),
        None if model.shape is None else np.float64(model.shape),
    )
    return FlowSampler(*jax.device_put(arrays))


def _pack(plans: list[Plan], n_bases: int) -> Moves:
    n_moves = max(max(len(plan.spread) // n_bases for plan in plans), 1)
    width = max(np.diff(plan.moves.indptr).max(initial=1) for plan in plans)
    shape = n_bases, n_moves, len(plans)
    variable, change = np.zeros((2, *shape, width), np.int32)
    spread = np.zeros(shape, np.float32)
    for day, plan in enumerate(plans):
        size = len(plan.spread) // n_bases
        place = (
            *np.divmod(entry_rows(plan.moves), max(size, 1)),
            day,
            ranks(np.diff(plan.moves.indptr)),
        )
        variable[place], change[place] = plan.moves.indices, plan.moves.data
        spread[:, :size, day] = plan.spread.reshape(n_bases, size)
    return Moves(*jax.device_put((variable, change, spread)))


def _table(model: FlowModel, typical: float) -> Float[np.ndarray, "3 value"]:
    """Long enough that no flow has any real chance of reaching its end."""
    largest = max(typical, (model.of_pair @ model.route_flow).max())
    tail = 0 if model.shape is None else 30 * largest / model.shape
    if (wanted := 4 * largest + tail + 1000) > MAX_FLOW:
        raise TooLarge(f"Flows may reach {wanted:,.0f}, and the limit is {MAX_FLOW:,}.")
    values = np.arange(1 << int(wanted).bit_length())[:-2]
    factorial = special.gammaln(values + 1)
    # A sum of logs keeps its digits however large the shape is.
    rising = np.r_[0, np.cumsum(np.log(values[:-1] + (model.shape or 1)))]
    return np.pad([-factorial, factorial, rising], ((0, 0), (1, 1)), constant_values=-np.inf)
