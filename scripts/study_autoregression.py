"""Compare the autoregression's moments with long simulations of the discrete process."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.optimize import brentq

import jaxdta
from jaxdta.model.autoregression import autocovariances, autoregression
from jaxdta.model.learning import Learning
from jaxdta.model.process import Process, stability_margin
from jaxdta.model.series import sample_series
from jaxdta.network.route_set import incidence_matrix

ROUTES = jaxdta.RouteSet(
    incidence_matrix(np.arange(0, 9, 2), np.array([0, 2, 0, 3, 1, 2, 1, 3]), 4), np.zeros(4, int), 1
)
LAWS = {"poisson": jaxdta.Poisson(), "fixed": jaxdta.Fixed()}
# Switch rate, learning rate and days of memory.
RULES = [(1.0, 1.0, None), (0.8, 0.7, None), (1.0, 0.0, 3)]
BURN_IN = 100


def compare(law: str, rule: tuple, share: float, series: int, days: int) -> dict[str, float]:
    """Errors on the congested figure of eight, with theta at this share of the stability bound.

    Each is the norm of the difference over that of the mean or of the covariance, in per cent.
    """
    cost = jaxdta.BPR(
        jnp.array([10.0, 12, 8, 11]), *jnp.outer(jnp.array([160, 0.15, 4]), jnp.ones(4))
    )
    learning = Learning(*map(jnp.float64, rule[:2]), rule[2])
    index, demand = jaxdta.index_routes(ROUTES), jnp.array([400.0])

    def process_at(theta: float) -> Process:
        return Process(index, cost, jaxdta.Logit(jnp.float64(theta)), demand, LAWS[law], learning)

    def excess(theta: float) -> float:
        process = process_at(theta)
        return 1 - float(stability_margin(process, process.equilibrium().flow)) - share

    process = process_at(brentq(excess, 1e-3, 5, xtol=1e-6))
    at = process.equilibrium()
    model = autoregression(process, jaxdta.index_links(ROUTES), at)
    same, lagged = np.asarray(autocovariances(model, 1))
    draws = np.asarray(sample_series(jax.random.key(0), process, at.cost, days, series, BURN_IN))
    mean = draws.mean(axis=(0, 1))
    today, tomorrow = ((part - mean).reshape(-1, 4) for part in (draws[:, :-1], draws[:, 1:]))
    size = np.linalg.norm(same) / 100
    return {
        "mean": 100 * np.linalg.norm(mean - at.flow) / np.linalg.norm(at.flow),
        "covariance": np.linalg.norm(today.T @ today / len(today) - same) / size,
        "lag 1": np.linalg.norm(tomorrow.T @ today / len(today) - lagged) / size,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument("--days", type=int, default=1000)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    rows = {
        (share, law, str(rule)): compare(law, rule, share, options.series, options.days)
        for share in (0.25, 0.5, 0.9)
        for law in LAWS
        for rule in RULES
    }
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
