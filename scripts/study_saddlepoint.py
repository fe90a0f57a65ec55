"""Errors in log-likelihood ratios of the saddlepoint and the Gaussian, against the exact one.

Usage: python -m scripts.study_saddlepoint
"""

import jax
import numpy as np
import pandas as pd

from jaxdta.experiments.shared.likelihoods import daily_log_likelihoods

# Links by routes: every run of a road of three links, and the figure of eight's counted links.
NETWORKS = {
    "road": np.array([[1, 0, 0, 1, 0, 1], [0, 1, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]]),
    "figure of eight": np.array([[0, 1, 1], [1, 0, 1]]),
}
SPREAD = 0.3


def errors(matrix: np.ndarray, mean_count: float, days: int, rivals: int = 20) -> dict[str, float]:
    """Root mean square errors of a day's ratio between the true means and disturbed ones."""
    random, n_routes = np.random.default_rng(0), matrix.shape[1]
    truth = np.full(n_routes, mean_count / matrix.sum(axis=1).mean())
    means = np.vstack([truth, truth * random.lognormal(0, SPREAD, (rivals, n_routes))])
    counts = random.poisson(truth, (days, n_routes)) @ matrix.T
    found = daily_log_likelihoods(matrix, counts, means)
    ratios = {name.lower(): values[:, 1:] - values[:, :1] for name, values in found.items()}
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
