"""Fit different networks at once: the town as mapped, and as if a street on the map were not there.

Run as `python examples/many_networks.py`. The counts were made on the town as mapped.
"""

from pathlib import Path

import pandas as pd

import jaxdta

TOWN = Path(__file__).parent / "town"

links, counts = (pd.read_csv(TOWN / f"{name}.csv") for name in ("links", "counts"))
uncounted = links.query("type == 'arterial' and link_id not in @counts.link_id")["link_id"]
networks = {"as mapped": links}
networks |= {f"without {link}": links[links["link_id"] != link] for link in uncounted[:2]}

cases = [
    {"network": network, "demand": TOWN / "demand.csv", "counts": counts}
    for network in networks.values()
]
for name, fit in zip(networks, jaxdta.fit_many(cases), strict=True):
    if isinstance(fit, Exception):
        print(f"{name}: failed: {fit}")
    else:
        verdict = "converged" if fit.summary["converged"] else "NOT CONVERGED"
        print(f"{name}: {verdict}, error on links left out {fit.summary['error_left_out']:.1f}%")
