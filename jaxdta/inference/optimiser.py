"""The optimiser's step as an optax transformation, and a safeguarded loop for any such step."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

Point = TypeVar("Point")
Extra = TypeVar("Extra")

_MAX_BACKTRACKS = 12


class _Memory(NamedTuple):
    point: Float[Array, " n"]
    gradient: Float[Array, " n"]
    moves: Float[Array, "memory n"]
    changes: Float[Array, "memory n"]
    started: Bool[Array, ""]


def metric_lbfgs(memory: int = 8, longest: float = 2.0) -> optax.GradientTransformationExtraArgs:
    """L-BFGS that starts from a given metric, so that its first step is Gauss-Newton's.

    `update` takes `metric`, a function that multiplies a gradient by an approximate inverse
    Hessian. No coordinate moves by more than `longest` in one step.
    """

    def init(params: Any) -> _Memory:
        point, _ = ravel_pytree(params)
        empty = jnp.zeros((memory, len(point)), point.dtype)
        return _Memory(point, jnp.zeros_like(point), empty, empty, jnp.zeros((), bool))

    def update(
        updates: Any, state: Any, params: Any = None, **extra_args: Any
    ) -> tuple[Any, _Memory]:
        (gradient, unravel), (point, _) = ravel_pytree(updates), ravel_pytree(params)
        move, change = point - state.point, gradient - state.gradient
        curved = state.started & (move @ change > 1e-3 * abs(move @ state.gradient))
        # Scaled so that move · change = 1. A pair without curvature is stored as zeros.
        scale = jnp.where(curved, jax.lax.rsqrt(move @ change), 0)
        moves = jnp.vstack([state.moves[1:], scale * move])
        changes = jnp.vstack([state.changes[1:], scale * change])

        def backward(vector: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            weight = pair[0] @ vector
            return vector - weight * pair[1], weight

        def forward(vector: Array, pair: tuple[Array, Array, Array]) -> tuple[Array, None]:
            return vector + (pair[2] - pair[1] @ vector) * pair[0], None

        vector, weights = jax.lax.scan(backward, gradient, (moves, changes), reverse=True)
        vector, _ = ravel_pytree(extra_args["metric"](unravel(vector)))
        vector, _ = jax.lax.scan(forward, vector, (moves, changes, weights))
        step = -vector / jnp.maximum(1, abs(vector).max() / longest)
        return unravel(step), _Memory(point, gradient, moves, changes, jnp.ones((), bool))

    return optax.GradientTransformationExtraArgs(init, update)


class Descent(NamedTuple, Generic[Point, Extra]):
    """Where a run of steps ended.

    A decrement is the fall in the objective that the metric still expects, ½ gᵀ metric(g).
    `gradient` includes the coordinates that were held.
    """

    point: Point
    gradient: Point
    extra: Extra
    value: Float[Array, ""]
    decrement: Float[Array, ""]
    first_decrement: Float[Array, ""]
    evaluations: Int[Array, ""]


class _Search(NamedTuple):
    best: Descent
    state: optax.OptState
    step: Float[Array, " n"]
    slope: Float[Array, ""]
    backtracks: Int[Array, ""]


def minimise(
    objective: Callable[[Point, Extra], tuple[Float[Array, ""], Extra]],
    start: Point,
    extra: Extra,
    metric: Callable[[Point], Point],
    optimiser: optax.GradientTransformation,
    *,
    tolerance: Array | float,
    max_evaluations: Array | int,
    reduction: Array | float = 0.0,
    free: Point | None = None,
    inside: Callable[[Point], Array] | None = None,
) -> Descent[Point, Extra]:
    """Take an optax optimiser's steps, shortening any downhill step that does not go down.

    `objective` gives a value and an `extra`, such as a warm start, that its next call receives.
    The run ends when the decrement is below `tolerance` or `reduction` times the first one, or
    when a point is not `inside`. Coordinates where `free` is zero stay put.
    """
    first, unravel = ravel_pytree(start)
    mask = 1.0 if free is None else ravel_pytree(free)[0] != 0
    transform = optax.with_extra_args_support(optimiser)

    def flat_metric(gradient: Array) -> Array:
        return ravel_pytree(metric(unravel(gradient)))[0]

    def searching(search: _Search) -> Array:
        best = search.best
        wanted = jnp.maximum(tolerance, reduction * best.first_decrement)
        going = (best.decrement > wanted) & (search.backtracks < _MAX_BACKTRACKS)
        if inside is not None:
            going &= inside(unravel(best.point))
        return (best.evaluations == 0) | (going & (best.evaluations < max_evaluations))

    def try_step(search: _Search) -> _Search:
        best = search.best
        point, opening = best.point + search.step, best.evaluations == 0

        def flat_objective(point: Array) -> tuple[Array, Extra]:
            return objective(unravel(point), best.extra)

        (value, extra), gradient = jax.value_and_grad(flat_objective, has_aux=True)(point)
        whole, gradient = gradient, jnp.where(mask, gradient, 0)
        decrement = gradient @ flat_metric(gradient) / 2
        step, state = transform.update(
            gradient,
            search.state,
            point,
            value=value,
            grad=gradient,
            value_fn=lambda point, metric=None: flat_objective(point)[0],
            metric=flat_metric,
        )
        step = jnp.where(mask, jnp.asarray(step), 0)
        opened_at = jnp.where(opening, decrement, best.first_decrement)
        here = Descent(point, whole, extra, value, decrement, opened_at, best.evaluations + 1)
        accepted = _Search(here, state, step, gradient @ step, jnp.zeros((), int))

        # The least of the parabola through what is known along the step.
        shrink = -search.slope / (2 * (value - best.value - search.slope))
        shrink = jnp.fmin(jnp.fmax(shrink, 0.1), 0.5)
        counted = best._replace(evaluations=here.evaluations)
        shorter = shrink * search.step, shrink * search.slope, search.backtracks + 1
        rejected = _Search(counted, search.state, *shorter)

        # Optimisers with momentum may step uphill on purpose.
        falls = (search.slope >= 0) | (value <= best.value + 1e-4 * search.slope)
        accept = opening | (falls & jnp.isfinite(value + decrement))
        return jax.tree.map(lambda a, b: jnp.where(accept, a, b), accepted, rejected)

    zero, none = jnp.zeros((), first.dtype), jnp.zeros((), int)
    unopened = Descent(first, first, extra, zero, zero, zero, none)
    search = _Search(unopened, transform.init(first), jnp.zeros_like(first), zero, none)
    best = jax.lax.while_loop(searching, try_step, search).best
    return best._replace(point=unravel(best.point), gradient=unravel(best.gradient))
