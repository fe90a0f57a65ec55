"""Run numpyro's NUTS on a whitened density, in turn with any updates of its latent values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from jaxdta.compiled import compiled
from jaxdta.errors import InputError
from jaxdta.inference.mcmc.density import Density, Draw
from jaxdta.inference.mcmc.whitening import Whitening
from jaxdta.sampling.diagnostics import summarise_draws
from jaxdta.threads import computing_threads

# Draws made by one call of the compiled code.
_BLOCK = 25
# Unless told how many to draw, chains run until they reach these, or the most that they may make.
_ENOUGH_ESS, _ENOUGH_RHAT, _GROWTH = 500, 1.02, 1.15
# With more coordinates than this the whitening is not refined by the density's own curvature.
_MOST_DENSE, _STEP, _LEAST_CURVATURE = 2000, 1e-3, 0.25
_FEW_COORDINATES, _TREE_DEPTH, _START_TRIES = 100, 8, 8


class Schedule(NamedTuple):
    """Each draw is `repeats` steps on. Draws of the warm-up, and at `least` and `most` after it."""

    warm_up: int
    least: int
    most: int
    repeats: int = 1
    acceptance: float = 0.7
    adapts_mass: bool = False


class Chain(NamedTuple):
    nuts: HMCState
    latent: Any


class Steps(NamedTuple):
    """For each draw: where it is, whether a step to it diverged, and how many gradients it took."""

    white: Float[Array, "*chain draw free"]
    diverging: Bool[Array, "*chain draw"]
    gradients: Int[Array, "*chain draw"]


class Target(eqx.Module):
    density: Density
    whitening: Whitening

    def potential(self, white: Float[Array, " free"], latent: Any) -> tuple[Array, Draw]:
        point, log_slope = self.whitening(self.density, white)
        value, draw = self.density(point, latent)
        return -value - log_slope, draw

    def setting(self, white: Float[Array, " free"]):
        return self.density.setting(self.whitening(self.density, white)[0])


def schedule_for(target: Target, draws: int | None) -> Schedule:
    """Small problems are cheap and far from normal, so they get longer and more careful runs."""
    size, term = target.whitening.size, target.density.term
    if term.alternates:
        schedule = Schedule(200, 500, 5000, repeats=5, acceptance=0.9)
    elif size < _FEW_COORDINATES and term.costly:
        schedule = Schedule(150, 200, 2000, acceptance=0.9, adapts_mass=True)
    elif size < _FEW_COORDINATES:
        schedule = Schedule(400, 1000, 4000, acceptance=0.9, adapts_mass=True)
    else:
        schedule = Schedule(75, 150, 1500)
    return schedule if draws is None else schedule._replace(least=draws, most=draws)


@compiled
def probe(target: Target, white: ArrayLike, latent: Any) -> tuple[Array, Array, Draw]:
    """The potential, its gradient, and the draw."""
    (value, draw), gradient = jax.value_and_grad(target.potential, has_aux=True)(
        jnp.asarray(white), latent
    )
    return value, gradient, draw


@compiled
def first_latent(target: Target, key: PRNGKeyArray) -> Any:
    return target.density.term.start(key, target.setting(jnp.zeros(target.whitening.size)))


def refined(target: Target, white: np.ndarray, latent: Any) -> Target:
    """Whiten once more, about `white` and by the curvature there, which takes in all the data."""
    old, size = target.whitening, target.whitening.size
    if size > _MOST_DENSE:
        return target
    points = white + _STEP * np.eye(size + 1, size, -1)
    gradients = np.array([probe(target, point, latent)[1] for point in points])
    curvature = (gradients[1:] - gradients[0]) / _STEP
    if not np.isfinite(curvature).all():
        return target
    sizes, directions = np.linalg.eigh((curvature + curvature.T) / 2)
    before = np.eye(size) if old.root is None else np.asarray(old.root)
    root = before @ (directions / np.sqrt(np.maximum(sizes, _LEAST_CURVATURE))) @ directions.T
    offset, root = jax.device_put((np.asarray(old.offset) + before @ white, root))
    return Target(target.density, replace(old, offset=offset, root=root))


def _kernel(target: Target, schedule: Schedule, start: ParamInfo, latent: Any, key: Array) -> tuple:
    """numpyro's first state and its step. The step works only after that state has been made."""
    init, step = hmc(potential_fn_gen=lambda now: lambda white: target.potential(white, now)[0])
    first = init(
        start,
        schedule.warm_up * schedule.repeats,
        step_size=0.1,
        adapt_mass_matrix=schedule.adapts_mass,
        target_accept_prob=schedule.acceptance,
        max_tree_depth=_TREE_DEPTH,
        model_args=(latent,),
        rng_key=key,
    )
    return first, step


@compiled
def _begin(target: Target, schedule: Schedule, start: ParamInfo, latent: Any, key: Array) -> Chain:
    return Chain(_kernel(target, schedule, start, latent, key)[0], latent)


def begin(target: Target, schedule: Schedule, latent: Any, seed: np.random.Generator) -> Chain:
    """A chain at a random point, which is brought nearer while its density is not finite."""
    white, key = seed.normal(size=target.whitening.size), jax.random.key(seed.integers(2**63))
    for _ in range(_START_TRIES):
        value, gradient, _ = probe(target, white, latent)
        if np.isfinite([value, *np.asarray(gradient)]).all():
            start = ParamInfo(white, value, gradient)
            return _begin(target, schedule._replace(least=0, most=0), start, latent, key)
        white /= 3
    raise InputError("The posterior is not finite around the fit's mode. Try --method map.")


@compiled
def _advance(target: Target, schedule: Schedule, chain: Chain) -> tuple[Chain, Steps]:
    nuts = chain.nuts
    start = ParamInfo(nuts.z, nuts.potential_energy, nuts.z_grad)
    _, nuts_step = _kernel(target, schedule, start, chain.latent, nuts.rng_key)

    def step(chain: Chain, unused: None) -> tuple[Chain, Steps]:
        nuts, latent = chain
        if latent is not None:
            key, next_key = jax.random.split(nuts.rng_key)
            latent = target.density.term.update(key, target.setting(nuts.z), latent)
            value, gradient, _ = probe(target, nuts.z, latent)
            nuts = nuts._replace(potential_energy=value, z_grad=gradient, rng_key=next_key)
        nuts = nuts_step(nuts, (latent,))
        return Chain(nuts, latent), Steps(nuts.z, nuts.diverging, nuts.num_steps)

    chain, steps = jax.lax.scan(step, chain, length=_BLOCK * schedule.repeats)
    each = jax.tree.map(lambda part: part.reshape(_BLOCK, schedule.repeats, *part.shape[1:]), steps)
    return chain, Steps(each.white[:, -1], each.diverging.any(axis=1), each.gradients.sum(axis=1))


def advance(target: Target, schedule: Schedule, chain: Chain, draws: int) -> tuple[Chain, Steps]:
    """At least this many more draws."""
    blocks = []
    for _ in range(-(-draws // _BLOCK)):
        chain, steps = _advance(target, schedule._replace(least=0, most=0), chain)
        blocks.append(jax.device_get(steps))
    return chain, _joined(blocks, 0)


def run_nuts(
    target: Target,
    n_chains: int,
    schedule: Schedule,
    random: np.random.Generator,
    report: Callable[[str], None] = lambda message: None,
) -> tuple[Draw, Steps]:
    """Draws and their steps, with axes for chain and draw first."""
    size = target.whitening.size
    keys = [jax.random.key(seed) for seed in random.integers(2**63, size=n_chains)]
    latents = (
        [first_latent(target, key) for key in keys]
        if target.density.term.alternates
        else [None] * n_chains
    )
    target = refined(target, np.zeros(size), latents[0])
    if latents[0] is not None:
        # The first latent values are not typical, and nor is the curvature that they give.
        pilot, steps = advance(
            target, schedule, begin(target, schedule, latents[0], random), schedule.warm_up
        )
        target = refined(target, np.asarray(steps.white[-1]), pilot.latent)
    chains = [begin(target, schedule, latent, random) for latent in latents]

    def advance_all(draws: int) -> Steps:
        blocks = []
        for _ in range(-(-draws // _BLOCK)):
            moved = list(threads.map(lambda chain: advance(target, schedule, chain, 1), chains))
            chains[:] = [chain for chain, _ in moved]
            blocks.append(
                jax.tree.map(lambda *parts: np.array(parts), *(steps for _, steps in moved))
            )
        return _joined(blocks, 1)

    with computing_threads() as threads:
        report(f"warming up {n_chains} chains in {size:,} dimensions")
        advance_all(schedule.warm_up)
        steps, drawn, wanted, done = [], [], schedule.least, 0
        while done < wanted:
            steps.append(advance_all(wanted - done))
            drawn.append(describe(target, steps[-1].white, chains[0].latent))
            done += steps[-1].white.shape[1]
            ess, rhat = diagnose(_joined(drawn, 1))
            report(f"{done:,} draws: {ess.min():,.0f} effective, R-hat {rhat.max():.3f}")
            if ess.min() < _ENOUGH_ESS or rhat.max() > _ENOUGH_RHAT:
                wanted = min(int(_GROWTH * done), schedule.most)
    return jax.tree.map(
        lambda part: part[:, : schedule.most], (_joined(drawn, 1), _joined(steps, 1))
    )


def describe(target: Target, whites: Float[Array, "chain draw free"], latent: Any) -> Draw:
    """What these coordinates lead to, which the latent values have no part in."""
    flat = whites.reshape(-1, whites.shape[2])
    draws = [jax.device_get(probe(target, white, latent)[2]) for white in flat]
    return jax.tree.map(lambda *parts: np.reshape(parts, whites.shape[:2] + parts[0].shape), *draws)


def diagnose(draws: Draw | dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The effective draws and R-hat of everything that is kept."""
    columns = [leaf.reshape(*leaf.shape[:2], -1) for leaf in jax.tree.leaves(draws)]
    summary = summarise_draws(np.concatenate(columns, axis=2))
    return summary.ess, summary.rhat


def _joined(parts: list, axis: int) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *parts)
