"""One day's counts on the figure of eight: least squares has a ridge, the likelihood one maximum.

One pair has Poisson demand and four routes, and the dearer link of each loop is counted.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from scipy import optimize

from jaxdta.experiments.shared import drawing
from jaxdta.experiments.shared.design import Experiment, Option, Progress, Tables
from jaxdta.experiments.shared.networks import FIGURE_OF_EIGHT
from jaxdta.likelihood.days import arrange_days
from jaxdta.likelihood.exact import arrange_exact, exact_log_likelihood
from jaxdta.likelihood.gaussian import gaussian_log_likelihood
from jaxdta.likelihood.saddlepoint import arrange_saddlepoint, saddlepoint_log_likelihood
from jaxdta.model.choice import Logit
from jaxdta.model.moments import index_links
from jaxdta.model.route_index import index_routes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COST, COUNTED = np.array([4.0, 5, 4, 5]), np.array([1, 3])
LIKELIHOODS = ("exact", "Gaussian", "saddlepoint")
# The plotted range, with demand as a multiple of the count.
_MOST_THETA, _LEAST_DEMAND, _MOST_DEMAND = 2.0, 0.1, 10.0
_STEPS = {"ftol": 1e-14, "gtol": 1e-7}

# A point is a demand and a theta.
Surface = Callable[[Float[Array, " 2"]], Float[Array, ""]]


def _surfaces(count: int) -> dict[str, Surface]:
    given = FIGURE_OF_EIGHT, COUNTED, np.full((1, len(COUNTED)), float(count))
    routes, links = index_routes(FIGURE_OF_EIGHT), index_links(*given[:2])
    exact, saddle, days = arrange_exact(*given), arrange_saddlepoint(*given), arrange_days(given[2])

    def flow(point: Array) -> Array:
        return point[0] * Logit(point[1]).probabilities(routes, jnp.asarray(COST))

    return {
        "exact": lambda point: exact_log_likelihood(flow(point), exact),
        "Gaussian": lambda point: gaussian_log_likelihood(
            links.mean(flow(point)), links.poisson_covariance(flow(point)), days
        ),
        "saddlepoint": lambda point: saddlepoint_log_likelihood(flow(point), saddle),
    }


def _maximum(surface: Surface, start: np.ndarray) -> dict[str, Any]:
    loss = jax.jit(jax.value_and_grad(lambda point: -surface(point)))
    bounds = [(_LEAST_DEMAND, None), (0, None)]
    found = optimize.minimize(loss, start, jac=True, bounds=bounds, options=_STEPS)
    best = {"demand": found.x[0], "theta": found.x[1], "log_likelihood": -found.fun}
    return best | {"fits": 1, "not_converged": int(not found.success)}


def _run(seed: int, progress: Progress, *, count: int, points: int) -> Tables:
    """Nothing here is random."""
    thetas = np.linspace(0, _MOST_THETA, points)
    demands = count * np.linspace(_LEAST_DEMAND, _MOST_DEMAND, points)
    grid = pd.MultiIndex.from_product([demands, thetas], names=["demand", "theta"])
    surfaces = grid.to_frame(index=False)
    # Here both mean counts equal the counts, so least squares is zero whatever its weights.
    ridge = pd.DataFrame({"demand": count * (1 + np.exp(thetas * np.ptp(COST))), "theta": thetas})
    places, maxima = np.vstack([surfaces, ridge]), []
    for name, surface in _surfaces(count).items():
        progress(f"the {name} likelihood")
        values = np.ravel(jax.lax.map(jax.vmap(surface), places.reshape(-1, points, 2)))
        maxima.append({"likelihood": name} | _maximum(surface, places[values.argmax()]))
        relative = np.exp(values - maxima[-1]["log_likelihood"])
        surfaces[name], ridge[name] = np.split(relative, [len(surfaces)])
    return {"surfaces": surfaces, "ridge": ridge, "maxima": pd.DataFrame(maxima)}


def _findings(tables: Tables) -> list[str]:
    surfaces, ends = tables["surfaces"], tables["ridge"].iloc[[0, -1]]
    first, last = ends.to_dict("records")
    maxima = [
        f"The {row['likelihood']} likelihood is greatest at demand {row['demand']:.6f} and theta "
        f"{row['theta']:.3g}" + (", on the boundary." if row["theta"] == 0 else ".")
        for row in tables["maxima"].to_dict("records")
    ]
    gaps = {name: abs(surfaces[name] - surfaces["exact"]).max() for name in LIKELIHOODS[1:]}
    return [
        f"GLS fits the counts perfectly all along the ridge demand = {first['demand'] / 2:g} "
        f"(1 + exp(theta)). From theta 0 to {last['theta']:g} on it, the normalised exact "
        f"likelihood goes from {first['exact']:.3f} to {last['exact']:.3f}.",
        *maxima,
        "Largest difference from the normalised exact likelihood: "
        + ", ".join(f"{name} {gap:.3f}" for name, gap in gaps.items())
        + ".",
    ]


def _draw(figure: Figure, tables: Tables) -> None:
    surfaces, ridge = tables["surfaces"], tables["ridge"]
    title = f"Figure of eight, with counts of {ridge['demand'].iloc[0] / 2:g} on two links"
    (row,) = drawing.panels(figure, title, 1, len(LIKELIHOODS), sharex=True, sharey=True)
    for axes, best in zip(row, tables["maxima"].to_dict("records"), strict=True):
        height = surfaces.pivot(index="theta", columns="demand", values=best["likelihood"])
        levels = np.linspace(0, 1, 11)
        axes.contourf(height.columns, height.index, height.clip(upper=1), levels, cmap="Blues")
        axes.plot(ridge["demand"], ridge["theta"], color=drawing.COLOURS[0], label="GLS ridge")
        star = {"markersize": 15, "color": "gold", "markeredgecolor": "black", "clip_on": False}
        axes.plot(best["demand"], best["theta"], "*", label="Maximum", zorder=3, **star)
        axes.set(xlabel="Mean demand μ", xlim=(0, surfaces["demand"].max()))
        axes.set_title(best["likelihood"].capitalize(), fontsize="medium")
    row[0].set_ylabel("Cost sensitivity θ")
    figure.colorbar(row[0].collections[0], ax=row, label="Likelihood over its maximum", pad=0.02)
    drawing.legend(figure, row[0], title=None)


EXPERIMENT = Experiment(
    options={"count": Option(2, 1, 30), "points": Option(100, 10, 200)},
    run=_run,
    tables=["surfaces", "ridge", "maxima"],
    findings=_findings,
    figures={"surfaces": _draw},
)
