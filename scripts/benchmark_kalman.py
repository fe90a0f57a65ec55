"""Time the day-to-day log-likelihood and its gradient beside a full-state dense Kalman filter.

The case is Anaheim (DATA/tntp/Anaheim) with simulated counts. Both sides start from the same
equilibrium, and differentiate by theta, both rates and the count noise. Compilation is left out.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array

import jaxdta
from jaxdta.likelihood.kalman import Disturbance, kalman_log_likelihood
from jaxdta.likelihood.timeline import Timeline, arrange_timeline
from jaxdta.model.autoregression import autoregression
from jaxdta.model.learning import Learning
from jaxdta.model.process import Process
from jaxdta.model.series import sample_series
from jaxdta.workflows.given.loading import load_network
from jaxdta.workflows.given.routing import first_routes
from jaxdta.workflows.given.study import load_study

# Theta, switch rate, learning rate and count noise.
POINT = 0.5, 0.3, 0.2, 0.5
GAP_SHARE = 0.05
# The dense filter's stationary covariance sums 2 to the power of this many days.
DOUBLINGS = 8


class Case(NamedTuple):
    process: Process
    links: jaxdta.LinkIndex
    at: jaxdta.Equilibrium
    counted: Array
    timeline: Timeline


def make_case(network: Path, demand: Path, n_counted: int, days: int) -> Case:
    study = load_study(
        network, demand, None, choice="logit", weights=None, hours=1, close_zones=False
    )
    loaded = load_network(study, first_routes(study), study.cost, POINT[0], lambda message: None)
    trips, learning, at = jnp.asarray(study.trips), Learning(*POINT[1:3]), loaded.state
    process = Process(loaded.index, study.cost, loaded.choice, trips, jaxdta.Poisson(), learning)
    noise, random = jaxdta.DailyNoise(count_noise=POINT[3]), np.random.default_rng(0)
    counts = sample_series(jax.random.key(0), process, at.cost, days, 1, 50, noise)[0]
    counted = np.sort(random.choice(np.flatnonzero(at.flow > 10), n_counted, replace=False))
    values = np.where(random.random((days, n_counted)) < GAP_SHARE, np.nan, counts[:, counted])
    links = jaxdta.index_links(loaded.routes)
    return Case(process, links, at, jnp.asarray(counted), arrange_timeline(values))


def ours(point: Array, case: Case, n_modes: int) -> Array:
    theta, switch, learn, noise = point
    parts = jaxdta.Logit(theta), Learning(switch, learn)
    process = eqx.tree_at(lambda process: (process.choice, process.learning), case.process, parts)
    model = autoregression(process, case.links, case.at, case.counted, n_modes=n_modes)
    return kalman_log_likelihood(model, case.timeline, Disturbance(jnp.diag(noise**2 * model.mean)))


def dense(point: Array, case: Case, _: int) -> Array:
    """The textbook filter on every link's flow and remembered cost."""
    theta, switch, learn, noise = point
    probability = case.at.probability[: len(case.links.pair)]
    covariance, of_choice = (
        jaxdta.link_moments(case.links, case.process.demand, probability, law)[1]
        for law in (jaxdta.Poisson(), jaxdta.Fixed())
    )
    flow, counted, n = case.at.flow, case.counted, len(case.at.flow)
    memory = jnp.hstack([learn * jnp.diag(case.process.cost.slope(flow)), (1 - learn) * jnp.eye(n)])
    moves = (1 - switch) * jnp.eye(n, 2 * n) - switch * theta * of_choice @ memory
    transition = power = jnp.vstack([moves, memory])
    shock = stationary = jnp.pad(switch * (2 - switch) * covariance, (0, n))
    for _ in range(DOUBLINGS):
        stationary, power = stationary + power @ stationary @ power.T, power @ power

    # Without this the gradient would not fit in memory.
    @jax.checkpoint
    def step(past: tuple, day: tuple) -> tuple[tuple, Array]:
        (state, spread), (values, seen) = past, day
        cross = seen[:, None] * spread[counted]
        errors = jnp.where(seen, noise**2 * flow[counted], 1)
        factor = cho_factor(cross[:, counted] * seen + jnp.diag(errors))
        surprise = seen * (values - flow[counted] - state[counted])
        weighted = cho_solve(factor, surprise)
        deviance = surprise @ weighted + seen.sum() * jnp.log(2 * jnp.pi)
        state, spread = state + weighted @ cross, spread - cross.T @ cho_solve(factor, cross)
        ahead = transition @ state, transition @ spread @ transition.T + shock
        return ahead, -deviance / 2 - jnp.log(jnp.diag(factor[0])).sum()

    days = case.timeline.values, case.timeline.seen
    return jax.lax.scan(step, (jnp.zeros(2 * n), stationary), days)[1].sum()


def timed(function: Callable, case: Case, n_modes: int) -> tuple[float, float, np.ndarray]:
    """Wall and CPU seconds, and the value followed by the gradient."""
    arguments = jnp.array(POINT), case, n_modes
    compiled = eqx.filter_jit(jax.value_and_grad(function)).lower(*arguments).compile()
    began = time.perf_counter(), time.process_time()
    result = np.hstack(compiled(*arguments))
    return time.perf_counter() - began[0], time.process_time() - began[1], result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds tntp/")
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--modes", type=int, nargs="+", default=[32, 64, 128])
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    folder = options.data / "tntp" / "Anaheim"
    case = make_case(folder / "Anaheim_net.tntp", folder / "Anaheim_trips.tntp", 250, options.days)
    np.set_printoptions(precision=2, suppress=True)
    slow, slow_cpu, wanted = timed(dense, case, 0)
    print(f"dense: {slow:.1f} s, {slow_cpu:.1f} CPU s; value and gradient {wanted}")
    for n_modes in options.modes:
        fast, cpu, found = timed(ours, case, n_modes)
        print(
            f"{n_modes} modes: {fast:.2f} s ({slow / fast:.0f} times faster), {cpu:.2f} CPU s "
            f"({slow_cpu / cpu:.0f} times); errors {found - wanted}"
        )


if __name__ == "__main__":
    main()
