from pathlib import Path

import jaxdta
from scripts.benchmark_routes import ours, travelling_pairs

TOWN = Path(__file__).parents[1] / "examples" / "town"


def test_the_benchmark_finds_at_least_as_many_routes_as_it_is_to_match():
    pairs = travelling_pairs(jaxdta.read_demand(TOWN / "demand.csv"))
    figures = ours(jaxdta.read_network(TOWN / "links.csv"), pairs, 3 * len(pairs))
    assert 3 * len(pairs) <= figures["routes"] < 4 * len(pairs)
    assert figures["links"] >= 3 * figures["routes"]
