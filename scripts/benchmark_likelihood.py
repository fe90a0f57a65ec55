"""Time the Gaussian log-likelihood and its gradient beside plain dense JAX.

The case is Winnipeg (DATA_DIR/tntp/Winnipeg) with generated routes and simulated Poisson counts.
The gradient is by log demand and theta, at fixed link costs. Compilation is left out, the two
are run in turn, and each time is the least of its repeats.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.scipy.stats import multivariate_normal
from jaxtyping import Array, Float, Int

import jaxdta
from jaxdta.network.dependence import independent_columns
from jaxdta.workflows.given.routing import first_routes
from jaxdta.workflows.given.study import load_study

N_COUNTED, N_DAYS, GAP_SHARE, THETA = 600, 60, 0.05, 0.5
TARGET_RATIO, TARGET_ERROR = 20, 1e-9
# Each side's turn is a run of calls, as in an optimiser's loop, of at least this length.
TURN_SECONDS = 2

Parameters = tuple[Float[Array, " pair"], Float[Array, ""]]


class Case(NamedTuple):
    routes: jaxdta.RouteSet
    demand: Float[np.ndarray, " pair"]
    link_cost: Float[np.ndarray, " link"]
    counted: Int[np.ndarray, " counted"]
    counts: Float[np.ndarray, "day counted"]


def make_case(folder: Path, random: np.random.Generator) -> Case:
    files = folder / "Winnipeg_net.tntp", folder / "Winnipeg_trips.tntp"
    study = load_study(*files, None, choice="logit", weights=None, hours=1, close_zones=False)
    start = first_routes(study)
    independent = independent_columns(start.routes.incidence)
    counted = np.sort(random.choice(independent, N_COUNTED, replace=False))
    index, demand = jaxdta.index_routes(start.routes), jnp.asarray(study.trips)
    probability = jaxdta.Logit(THETA).probabilities(index, jnp.asarray(start.cost))
    key = jax.random.key(0)
    counts = jaxdta.sample_counts(key, index, demand, probability, jaxdta.Poisson(), N_DAYS)
    return Case(start.routes, study.trips, start.cost, counted, np.asarray(counts)[:, counted])


def ours(
    parameters: Parameters,
    routes: jaxdta.RouteIndex,
    links: jaxdta.LinkIndex,
    link_cost: Float[Array, " link"],
    days: jaxdta.Days,
) -> Array:
    log_demand, theta = parameters
    probability = jaxdta.Logit(theta).probabilities(routes, link_cost)
    moments = jaxdta.link_moments(links, jnp.exp(log_demand), probability, jaxdta.Poisson())
    return jaxdta.gaussian_log_likelihood(*moments, days)


def dense(
    parameters: Parameters,
    incidence: Float[Array, "counted route"],
    pair: Int[Array, " route"],
    route_cost: Float[Array, " route"],
    counts: Float[Array, "day counted"],
    *,
    gaps: bool,
) -> Array:
    log_demand, theta = parameters
    utility = -theta * route_cost
    best = jax.ops.segment_max(jax.lax.stop_gradient(utility), pair, len(log_demand))
    weight = jnp.exp(utility - best[pair])
    flow = weight * (jnp.exp(log_demand) / jax.ops.segment_sum(weight, pair, len(log_demand)))[pair]
    mean, covariance = incidence @ flow, (incidence * flow) @ incidence.T
    if not gaps:
        # One factorisation and one solve for all the days.
        factor = jnp.linalg.cholesky(covariance)
        white = solve_triangular(factor, (counts - mean).T, lower=True)
        log_det = 2 * jnp.log(jnp.diag(factor)).sum()
        return -(jnp.sum(white**2) + len(counts) * log_det + counts.size * np.log(2 * np.pi)) / 2

    def one_day(values: Array) -> Array:
        seen = ~jnp.isnan(values)
        masked = jnp.where(seen[:, None] & seen[None, :], covariance, jnp.eye(len(mean)))
        density = multivariate_normal.logpdf(jnp.where(seen, values, mean), mean, masked)
        return density + jnp.sum(~seen) * np.log(2 * np.pi) / 2

    return jax.lax.map(one_day, counts).sum()


def least_seconds(calls: list[Callable[[], object]], repeats: int) -> list[float]:
    least = [np.inf] * len(calls)
    for _ in range(repeats):
        for number, call in enumerate(calls):
            turn_ends = time.perf_counter() + TURN_SECONDS
            while (began := time.perf_counter()) < turn_ends:
                jax.block_until_ready(call())
                least[number] = min(least[number], time.perf_counter() - began)
    return least


def compare(case: Case, counts: Float[np.ndarray, "day counted"], repeats: int) -> list[float]:
    """Our seconds, the baseline's, and the largest relative difference in value or gradient."""
    parameters = jnp.log(case.demand), jnp.asarray(THETA)
    routes, incidence = case.routes, case.routes.incidence
    indices = jaxdta.index_routes(routes), jaxdta.index_links(routes, case.counted)
    our_data = *indices, jnp.asarray(case.link_cost), jaxdta.arrange_days(counts)
    matrix = np.ascontiguousarray(incidence[:, case.counted].toarray().T)
    dense_data = jax.device_put((matrix, routes.pair, incidence @ case.link_cost, counts))
    baseline = partial(dense, gaps=bool(np.isnan(counts).any()))
    calls = [
        partial(jax.jit(jax.value_and_grad(function)), parameters, *data)
        for function, data in [(ours, our_data), (baseline, dense_data)]
    ]
    results = zip(*(jax.tree.leaves(call()) for call in calls), strict=True)
    error = max(float(abs(mine - other).max() / abs(other).max()) for mine, other in results)
    return [*least_seconds(calls, repeats), error]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, metavar="DATA_DIR")
    parser.add_argument("--repeats", type=int, default=4)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    random = np.random.default_rng(0)
    case = make_case(arguments.data_dir / "tntp" / "Winnipeg", random)
    patchy = np.where(random.random(case.counts.shape) < GAP_SHARE, np.nan, case.counts)
    print(f"Winnipeg: {len(case.routes):,} routes, {N_COUNTED} counted links, {N_DAYS} days\n")
    print("| Days | Ours (ms) | Dense JAX (ms) | Ratio | Relative difference |")
    print("|---|---|---|---|---|")
    met = True
    for name, counts in [("complete", case.counts), (f"{GAP_SHARE:.0%} gaps", patchy)]:
        mine, other, error = compare(case, counts, arguments.repeats)
        figures = f"{1e3 * mine:.1f} | {1e3 * other:.0f} | {other / mine:.1f} | {error:.0e}"
        print(f"| {name} | {figures} |", flush=True)
        met &= other / mine >= TARGET_RATIO and error <= TARGET_ERROR
    verdict = "met" if met else "missed"
    print(f"\nTarget ({TARGET_RATIO} times faster, equal to {TARGET_ERROR:.0e}): {verdict}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
