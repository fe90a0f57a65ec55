"""A numpyro model of your own, built from the pure functions.

Each pair of the example lane has one route. Their mean demands share a level and a spread, with no
prior matrix, and the counts enter by their exact likelihood.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import HalfNormal, Normal
from numpyro.infer import MCMC, NUTS
from scipy import sparse

import jaxdta

jax.config.update("jax_enable_x64", True)

lane = Path(__file__).parent / "lane"
network, routes = jaxdta.read_routes(lane / "routes.csv", None)
(counts,) = jaxdta.read_counts(lane / "counts.csv", network)
n_pairs = len(routes.route_ids)

# On the host, once: the routes-by-links matrix, and the counts arranged for the likelihood.
incidence = sparse.csr_array((np.ones(len(routes.links)), routes.links, routes.starts))
route_set = jaxdta.RouteSet(incidence, np.arange(n_pairs), n_pairs)
days = jaxdta.arrange_exact(route_set, counts.links, counts.values)


def model(days):
    level = numpyro.sample("level", Normal(0, 2))
    spread = numpyro.sample("spread", HalfNormal(0.5))
    own = numpyro.sample("own", Normal().expand([n_pairs]))
    demand = numpyro.deterministic("demand", jnp.exp(level + spread * own))
    numpyro.factor("counts", jaxdta.exact_log_likelihood(demand, days))


# With `jit_model_args` the arranged counts are an argument, and not a constant to be compiled.
kernel = NUTS(model, target_accept_prob=0.9)
run = MCMC(kernel, num_warmup=300, num_samples=500, jit_model_args=True, progress_bar=False)
run.run(jax.random.key(0), days)
run.print_summary(prob=0.95, exclude_deterministic=False)
