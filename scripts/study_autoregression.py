"""Compare the autoregression's moments with long simulations, for three kinds of learning.

The experiment `var-accuracy` does so for one kind, by the size of demand too.
"""

import argparse

import jax
import jax.numpy as jnp
import pandas as pd

from jaxdta.experiments.shared.congested_eight import (
    LAWS,
    moment_errors,
    process_at,
    simulate,
    theta_at,
)
from jaxdta.model.learning import Learning

# Switch rate, learning rate and days of memory.
RULES = [(1.0, 1.0, None), (0.8, 0.7, None), (1.0, 0.0, 3)]
DEMAND = 400


def compare(law: str, rule: tuple, share: float, series: int, days: int) -> dict[str, float]:
    """Per cent errors of the moments, with theta at this share of the stability bound."""
    learning = Learning(*map(jnp.float64, rule[:2]), rule[2])
    process = process_at(theta_at(share, learning), DEMAND, LAWS[law], learning)
    errors = moment_errors(process, simulate(jax.random.key(0), process, series, days))
    return {name: error.value for name, error in errors.items()}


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
