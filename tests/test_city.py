import numpy as np
import pandas as pd

import jaxdta
from scripts.benchmark_city import scores
from scripts.city import make_city


def test_a_city_has_the_size_asked_for_and_conserves_its_trips(tmp_path):
    city = make_city(tmp_path, links=600, zones=20, counted=50, days=2, pairs=300)
    links, flow = pd.read_csv(city.network), pd.read_csv(city.true_flows)["flow"]
    truth, prior = pd.read_csv(city.true_demand), pd.read_csv(city.demand)
    assert (len(links), len(truth), len(pd.read_csv(city.counts))) == (600, 300, 100)
    assert np.isclose(prior["demand"].sum(), 0.8 * truth["demand"].sum(), rtol=1e-4)
    size = links["to_node"].max() + 1
    gain = np.bincount(links["to_node"], flow) - np.bincount(links["from_node"], flow)
    arrive, leave = (np.bincount(truth[end], truth["demand"], size) for end in truth.columns[1::-1])
    np.testing.assert_allclose(gain, arrive - leave, atol=1e-4 * arrive.max())
    assert len(jaxdta.read_network(city.network).link_ids) == 600


def test_a_seed_gives_the_same_city_again(tmp_path):
    one, again = (make_city(tmp_path / name, 200, 8, 20, seed=3) for name in "ab")
    assert [path.read_text() for path in one] == [path.read_text() for path in again]


def test_the_citys_benchmark_scores_a_fit_against_the_truth(tmp_path):
    made = make_city(tmp_path / "city", 60, 4, 20)
    (tmp_path / "fit").mkdir()
    trips, flows = pd.read_csv(made.true_demand), pd.read_csv(made.true_flows)
    od = trips.eval("prior = 0").eval("estimate = demand").eval("lower = 0").eval("upper = demand")
    od.drop(columns="demand").to_csv(tmp_path / "fit" / "od.csv", index=False)
    flows.assign(count=None).to_csv(tmp_path / "fit" / "links.csv", index=False)
    found = scores(made, tmp_path / "fit")
    assert found["matrix error"] == found["error on uncounted links"] == 0
    assert found["prior's matrix error"] >= 100 == found["pairs covered, %"]
