import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxdta
from jaxdta import Counts, InputError, Network
from jaxdta.cli import app
from jaxdta.workflows.folds import day_folds, link_folds

LINKS = Network(list("abcdefgh"), range(8), range(1, 9), 1.0, np.inf, 0.15, 4)
COUNTS = Counts(range(7), np.ones((12, 7)), range(1, 13))


def test_each_link_is_held_out_once_and_with_its_group():
    groups = [("a", "1"), ("b", "1"), ("b", "2"), ("c", "2"), ("h", "2")]
    splits = [split for (split,) in link_folds([COUNTS], LINKS, groups, 3, seed=0)]
    held = [unseen.links.tolist() for _, unseen in splits]
    assert sorted(link for fold in held for link in fold) == list(range(7))
    assert [0, 1, 2] in held
    for seen, unseen in splits:
        assert sorted([*seen.links, *unseen.links]) == list(range(7))
    with pytest.raises(InputError, match="5 groups, too few for 6 folds"):
        list(link_folds([COUNTS], LINKS, groups, 6, seed=0))


def test_later_days_are_scored_by_all_the_earlier_ones():
    days = [
        [part.days.astype(int).tolist() for part in split] for (split,) in day_folds([COUNTS], 2)
    ]
    assert days == [[[1, 2, 3, 4], [5, 6, 7, 8]], [list(range(1, 9)), [9, 10, 11, 12]]]
    with pytest.raises(InputError, match="need 13 days"):
        list(day_folds([COUNTS], 12))


def test_the_fit_predicts_unseen_links_better_than_a_poor_prior(town, tmp_path):
    network = jaxdta.read_network(town / "links.csv")
    (counts,) = jaxdta.read_counts(town / "counts.csv", network)
    # An even number of links and one complete day give both folds one shape to compile.
    links = np.flatnonzero(~np.isnan(counts.values[0]))[:56]
    table = {"link_id": network.link_ids[counts.links[links]], "count": counts.values[0, links]}
    pd.DataFrame(table).to_csv(tmp_path / "counts.csv", index=False)
    # One corridor decides the error on so few links, unless the prior is clearly wrong.
    prior = pd.read_csv(town / "demand.csv").assign(demand=lambda table: table["demand"] / 2)
    prior.to_csv(tmp_path / "demand.csv", index=False)
    inputs = ["--network", town / "links.csv", "--demand", tmp_path / "demand.csv"]
    inputs += ["--counts", tmp_path / "counts.csv", "--folds", 2, "--out", tmp_path / "out"]
    done = CliRunner().invoke(app, ["validate", *map(str, inputs)])
    assert done.exit_code == 0, done.output

    scores = pd.read_csv(tmp_path / "out" / "validation.csv", index_col="method")
    assert scores.index.tolist() == ["fit", "prior", "gls"]
    assert scores["links"].tolist() == [56] * 3
    assert scores.loc["fit", "error"] < scores.loc["prior", "error"] / 2
    assert scores.loc["fit", "coverage"] > 0.95 - 4 * np.sqrt(0.95 * 0.05 / 56)
    rows = pd.read_csv(tmp_path / "out" / "held_out.csv").query("method == 'fit'")
    error = np.sqrt(np.mean((rows["flow"] - rows["count"]) ** 2)) / rows["count"].mean()
    assert scores.loc["fit", "error"] == pytest.approx(100 * error)


def test_covariates_serve_the_fit_and_do_not_stop_its_rivals():
    rain = np.arange(12) % 2
    values = np.random.default_rng(0).poisson(np.outer(500 * 0.8**rain, np.ones(6)))
    counts = Counts(range(6), values, range(12), covariates={"rain": rain})
    demand = jaxdta.Demand(["0"], ["8"], [300])
    result = jaxdta.validate(
        network=LINKS, demand=demand, counts=counts, covariates=["rain"], folds=2
    )
    assert result.scores["method"].tolist() == ["fit", "prior", "gls"]
    assert result.summary["converged"]
