"""Errors in log-likelihood ratios of the saddlepoint and the Gaussian, against the exact one.

Usage: python -m scripts.study_saddlepoint
"""

import jax
import numpy as np
import pandas as pd
from scipy import sparse, stats

from jaxdta.likelihood.exact import arrange_exact, exact_log_likelihood
from jaxdta.likelihood.saddlepoint import arrange_saddlepoint, saddlepoint_log_likelihood
from jaxdta.network.route_set import RouteSet

# Links by routes: every run of a road of three links, and the figure of eight's counted links.
NETWORKS = {
    "road": np.array([[1, 0, 0, 1, 0, 1], [0, 1, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]]),
    "figure of eight": np.array([[0, 1, 1], [1, 0, 1]]),
}
SPREAD = 0.3


def errors(matrix: np.ndarray, mean_count: float, days: int, rivals: int = 20) -> dict[str, float]:
    """Root mean square errors of a day's ratio between the true means and disturbed ones."""
    random, n_routes = np.random.default_rng(0), matrix.shape[1]
    routes = RouteSet(sparse.csr_array(matrix.T * 1.0), np.arange(n_routes), n_routes)
    links, truth = np.arange(len(matrix)), np.full(n_routes, mean_count / matrix.sum(axis=1).mean())
    means = np.vstack([truth, truth * random.lognormal(0, SPREAD, (rivals, n_routes))])
    found = {"exact": [], "saddlepoint": [], "gaussian": []}
    for counts in random.poisson(truth, (days, n_routes)) @ matrix.T:
        exact, saddle = (a(routes, links, counts) for a in (arrange_exact, arrange_saddlepoint))
        found["exact"].append([exact_log_likelihood(mean, exact) for mean in means])
        found["saddlepoint"].append([saddlepoint_log_likelihood(mean, saddle) for mean in means])
        laws = (stats.multivariate_normal(matrix @ m, (matrix * m) @ matrix.T) for m in means)
        found["gaussian"].append([law.logpdf(counts) for law in laws])
    ratios = {name: np.array(rows)[:, 1:] - np.array(rows)[:, :1] for name, rows in found.items()}
    exact = ratios.pop("exact")
    return {name: float(np.sqrt(np.mean((ratio - exact) ** 2))) for name, ratio in ratios.items()}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    table = pd.DataFrame(
        {"network": name, "mean count": mean} | errors(matrix, mean, 100)
        for name, matrix in NETWORKS.items()
        for mean in (1, 2, 3, 5, 10)
    )
    print(table.assign(times=table["gaussian"] / table["saddlepoint"]).round(4).to_string())
