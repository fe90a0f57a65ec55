import numpy as np
import pytest
from scipy import stats

import jaxdta
from scripts.study_learning import EIGHT, TRUTH
from tests.builders import assert_moments
from tests.dynamic_builders import dense_autocovariances, eight_process, learning

SERIES = 2000


def two_days(fix, **options):
    result = jaxdta.simulate(
        **EIGHT, days=2, series=SERIES, dynamics="learning", fix=fix, **options
    )
    assert list(result.counts) == ["series", "day", "link_id", "count"]
    return result.counts["count"].to_numpy().reshape(SERIES, 8), result.summary


def test_burnt_in_series_are_draws_from_the_stationary_law():
    counts, summary = two_days(TRUTH)
    same, lagged = dense_autocovariances(*eight_process(learning(0.3, 0.1)), 1)
    flow = jaxdta.assign(**EIGHT, theta=0.3, equilibrium="generalised").links["flow"]
    assert_moments(counts, np.tile(flow, 2), np.block([[same, lagged.T], [lagged, same]]))
    assert summary["warnings"] == [] and 0.5 < summary["stability_margin"] < 1


def test_without_a_burn_in_the_first_choice_is_on_free_flow_costs():
    first = two_days(TRUTH, burn_in=False)[0][:, 0]
    assert abs(first.mean() - 400 / (1 + np.exp(-0.6))) < 4 * first.std() / SERIES**0.5


def test_drift_adds_its_own_lasting_covariance():
    spreads = {"drift_sd": 0.06, "demand_drift": 0.08, "count_drift": 0.1, "count_sd": 0.05}
    counts, _ = two_days({"theta": 0.3, "switch_rate": 1, "learning_rate": 0} | spreads)
    flow = jaxdta.assign(**EIGHT, theta=0.3).links["flow"].to_numpy()
    drift = 0.01 * (np.outer(flow, flow) + np.diag(flow**2))
    daily = dense_autocovariances(*eight_process(learning(1, 1e-9)), 0)[0]
    same = drift + daily + np.diag(0.05**2 * flow**2)
    assert_moments(counts, np.tile(flow, 2), np.block([[same, 0.9 * drift], [0.9 * drift, same]]))


def test_an_unstable_process_is_drawn_and_named():
    counts, summary = two_days({"theta": 2, "switch_rate": 1, "learning_rate": 1})
    assert "unstable" in summary["warnings"][0] and summary["stability_margin"] < 0
    assert abs(counts[:, 0] - counts[:, 4]).min() > 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"switch_rate": 0}}, "switch_rate needs a number from"),
        ({"fix": {"learning_rate": 1.5}}, "learning_rate needs a number from"),
        ({"fix": {"drift_sd": 0.1}, "model": "plain"}, "no such parameter"),
        ({"memory": 0}, "--memory needs a whole number"),
        ({"memory": 3, "dynamics": "none"}, "--memory needs --dynamics"),
        ({"burn_in": False, "dynamics": "none"}, "--no-burn-in needs"),
        ({"demand_law": "negative-binomial"}, "no process for negative binomial"),
        ({"series": 10**8}, "--series must be from 1"),
        ({"choice": "nested"}, "logit, path-size, probit"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(jaxdta.InputError, match=message):
        jaxdta.simulate(**EIGHT, days=5, **{"dynamics": "learning"} | options)


def test_probit_errors_follow_free_flow_cost_and_days_centre_on_their_equilibrium():
    options = {"choice": "probit", "equilibrium": "generalised"}
    links = jaxdta.assign(**EIGHT, theta=0.3, **options).links
    flow, cost = links["flow"], links["cost"]
    # The shortest trip costs 18, and the first two links 22 together.
    spread = np.sqrt(np.pi**2 / 6 * 22 / 18)
    assert stats.norm.ppf(flow[0] / 400) * spread == pytest.approx(0.3 * (cost[1] - cost[0]), 0.02)
    table = jaxdta.simulate(**EIGHT, days=SERIES, fix={"theta": 0.3}, **options).counts
    error = table.groupby("link_id")["count"].mean().to_numpy() - flow
    assert (abs(error) < 4 * np.sqrt(flow / SERIES)).all()
