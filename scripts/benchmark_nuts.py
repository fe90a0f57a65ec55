"""NUTS on Sioux Falls with 528 pairs and 60 days, whitened and not.

Usage: python -m scripts.benchmark_nuts DATA [whitened] [unwhitened]
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from numpyro.infer import MCMC, NUTS, init_to_value

import jaxdta
from jaxdta.sampling.diagnostics import summarise_draws
from scripts.measure import measure

# Each of these takes up to 1,023 gradients.
WARM_UP, DRAWS = 19, 20


def whitened(files: dict[str, Path], folder: Path) -> dict[str, float]:
    """The whole command, with its fit and warm-up, in a new process with nothing compiled."""
    words = [sys.executable, "-m", "jaxdta", "fit", "--method=nuts", f"--out={folder / 'fit'}"]
    words += [f"--{name}={file}" for name, file in files.items()]
    used = measure(words, os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}, (0, 3))
    run = json.loads((folder / "fit" / "summary.json").read_text())["sampler"]
    return run | used._asdict() | {"rate": run["min_ess"] / used.cpu_seconds}


def unwhitened(files: dict[str, Path], folder: Path) -> dict[str, float]:
    """One chain from the mode, scaled by the priors. Only its draws are timed, to its advantage.

    So few draws also overstate their effective number, which is never estimated below about 2.
    """
    model = jaxdta.numpyro_model(jaxdta.fit(**files))
    variances = jax.device_get(model.density.posterior.expected_variances)
    mass = {
        (site,): np.full(law.shape(), variances[site.removesuffix("_effect")]).ravel()
        for site, law in model.priors.items()
    }
    start = init_to_value(values=model.start)
    kernel = NUTS(
        model,
        step_size=1e-4,
        inverse_mass_matrix=mass,
        adapt_mass_matrix=False,
        init_strategy=start,
    )
    run = MCMC(kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
    run.warmup(jax.random.key(0))
    jax.block_until_ready(run.post_warmup_state)
    began = time.process_time()
    run.run(jax.random.key(1), extra_fields=["num_steps"])
    draws = jax.device_get(run.get_samples(group_by_chain=True))
    seconds = time.process_time() - began
    ess = min(summarise_draws(part).ess.min() for part in draws.values())
    gradients = int(run.get_extra_fields()["num_steps"].sum())
    return {"min_ess": ess, "gradients": gradients, "cpu_seconds": seconds, "rate": ess / seconds}


def main(data: Path, kinds: list[str]) -> None:
    jax.config.update("jax_enable_x64", True)
    network, trips = (data / f"tntp/SiouxFalls/SiouxFalls_{kind}.tntp" for kind in ("net", "trips"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jaxdta.simulate(network=network, demand=trips, days=60, fix={"theta": 0.5}, out=folder)
        prior = data / "planning/SiouxFalls/demand.csv"
        files = {"network": network, "demand": prior, "counts": folder / "counts.csv"}
        for run in whitened, unwhitened:
            if run.__name__ in kinds or not kinds:
                print(run.__name__, run(files, folder), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
