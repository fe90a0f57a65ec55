"""The proving ground's solvers and rivals against slow, obvious ones, and a small seeded study."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, root
from scipy.sparse.csgraph import dijkstra

from scripts import proving_ground as ground
from scripts.proving_ground import loading, networks, rivals, scores
from scripts.proving_ground.__main__ import main
from scripts.proving_ground.families import LABELS, matches
from scripts.proving_ground.published import PUBLISHED


@pytest.fixture(scope="module", params=["grid", "town"])
def congested(request):
    """Roads and trips, few enough to list every path. The town's zones are closed."""
    random = np.random.default_rng(0)
    roads = networks.grid(3, 4) if request.param == "grid" else networks.town(8, 4)
    time = roads.time * random.lognormal(0, 0.1, len(roads.time))
    return replace(roads, time=time, capacity=np.full(len(time), 90.0)), random.uniform(40, 120, 12)


def every_path(roads):
    """Each loopless path's pair, and a row that marks its links."""

    def extend(node, end, seen, links):
        if node == end:
            yield np.isin(np.arange(len(roads.time)), links)
        elif not (links and roads.closed and node < roads.n_zones):
            for link in np.flatnonzero((roads.tail == node) & ~np.isin(roads.head, seen)):
                yield from extend(roads.head[link], end, [*seen, node], [*links, link])

    ends = enumerate(zip(*roads.pairs, strict=True))
    found = [(pair, path) for pair, (start, end) in ends for path in extend(start, end, [], [])]
    return np.array([pair for pair, _ in found]), np.array([path for _, path in found], float)


def test_no_listed_path_is_cheaper_than_those_of_the_user_equilibrium(congested):
    roads, trips = congested
    pair, paths = every_path(roads)
    shares = loading.user_equilibrium(roads, trips)
    cost = roads.cost(trips @ shares)
    least = pd.Series(paths @ cost).groupby(pair).min()
    assert (cost / roads.time).max() > 1.5
    assert_allclose(shares @ cost, least, rtol=2e-3)


def test_the_logit_equilibrium_is_that_of_the_listed_efficient_paths(congested):
    roads, trips = congested
    pair, paths = every_path(roads)
    rough = trips @ loading.user_equilibrium(roads, trips, gap=1e-2)
    remaining = dijkstra(roads.graph(roads.cost(rough)))[:, roads.sinks[roads.pairs[1][pair]]]
    efficient = ~(paths * (remaining[roads.arrival] >= remaining[roads.tail]).T).any(axis=1)

    def shares(flow):
        weight = efficient * np.exp(-0.5 * paths @ roads.cost(flow))
        return np.eye(len(trips))[pair].T @ (paths.T * weight / np.bincount(pair, weight)[pair]).T

    flow = root(lambda flow: trips @ shares(flow) - flow, rough).x
    assert efficient.sum() > len(trips)
    assert_allclose(loading.logit(roads, trips, 0.5), shares(flow), atol=2e-3)


def test_probit_shares_are_those_of_perceived_shortest_paths_at_their_own_costs(congested):
    roads, trips = congested
    pair, paths = every_path(roads)
    random = np.random.default_rng(1)
    shares = loading.probit(roads, trips, 0.3, random, draws=2000)
    errors = roads.time * (random.lognormal(0, 0.3, (5000, len(roads.time))) - 1)
    perceived = (roads.cost(trips @ shares) + errors) @ paths.T
    for at, own in enumerate(shares):
        taken = paths[pair == at][perceived[:, pair == at].argmin(axis=1)]
        assert_allclose(own, taken.mean(axis=0), atol=0.06)


@pytest.fixture(scope="module")
def counted_corridor():
    """Roads, a prior, the counted links, the pairs' shares on them, and exact counts."""
    random, roads, links = np.random.default_rng(2), networks.corridor(5), np.array([0, 3, 4])
    trips = random.uniform(50, 150, 20)
    shares = loading.user_equilibrium(roads, trips)[:, links]
    return roads, trips * random.lognormal(0.2, 0.3, 20), links, shares, trips @ shares


def test_gls_solves_its_weighted_least_squares(counted_corridor):
    _, prior, _, shares, counts = counted_corridor
    sd = np.concatenate([0.5 * prior, np.sqrt(1 + counts + (0.05 * counts) ** 2)])
    design = np.vstack([np.eye(len(prior)), shares.T]) / sd[:, None]
    best = np.linalg.lstsq(design, np.concatenate([prior, counts]) / sd, rcond=None)[0]
    assert_allclose(rivals.gls(prior, shares, counts), best)
    assert rivals.gls(prior, shares, counts * [0.01, 1, 3]).min() >= 0


def test_entropy_gives_the_matrix_nearest_the_prior_that_meets_the_counts(counted_corridor):
    _, prior, _, shares, counts = counted_corridor
    best = minimize(
        lambda trips: trips @ (np.log(trips / prior) - 1),
        prior,
        bounds=[(1, None)] * len(prior),
        constraints={"type": "eq", "fun": lambda trips: trips @ shares - counts},
        tol=1e-10,
    )
    assert_allclose(rivals.entropy(prior, shares, counts), best.x, rtol=1e-3)


def test_spiess_descends_to_the_counts_and_leaves_uncounted_pairs_alone(counted_corridor):
    roads, prior, links, shares, counts = counted_corridor
    path = [rivals.spiess(roads, prior, links, counts, steps) for steps in (0, 1, 2, 3, 20)]
    misses = [np.linalg.norm(trips @ shares - counts) for trips in path]
    assert all(later < earlier for earlier, later in pairwise(misses))
    assert_allclose(path[-1] @ shares, counts, rtol=1e-4)
    assert_array_equal(path[-1][~shares.any(axis=1)], prior[~shares.any(axis=1)])


def test_an_infinite_interval_does_not_cover_and_a_miss_costs_forty_times_its_size():
    lower, upper, truth = np.array([[8.0, 12, 0], [12, 14, np.inf], [10, 10, 10]])
    assert scores.coverage(lower, upper, truth) == pytest.approx(1 / 3)
    assert scores.interval_score(lower, upper, truth) == np.inf
    assert scores.interval_score(lower[:2], upper[:2], truth[:2]) == pytest.approx(430)


@pytest.mark.parametrize("first", [0, 1000])
def test_tuning_and_reporting_seeds_each_have_every_label(first):
    labels = pd.DataFrame(ground.draw_labels(seed, True) for seed in range(first, first + 300))
    assert {name: set(labels[name]) for name in labels} == {k: set(v) for k, v in LABELS.items()}


def test_labels_of_one_family_are_alternatives():
    labels = {"prior": "flat", "network": "tree"}
    assert matches(labels, ["flat", "gravity", "tree"])
    assert not matches(labels, ["flat", "corridor"])


def assert_conserved(case):
    roads = case.roads
    node = np.eye(roads.n_nodes)
    sent = case.trips @ (node[roads.pairs[0]] - node[roads.sinks[roads.pairs[1]]])
    assert_allclose(case.flow @ (node[roads.tail] - node[roads.arrival]), sent, atol=1e-4)


def test_every_kind_of_prior_draws_a_repeatable_case_whose_flows_carry_its_trips():
    for case in ground.draw_cases(range(len(LABELS["prior"]))):
        assert_conserved(case)
        assert case.digest == ground.draw_case(case.seed).digest
        assert case.prior is None or (case.prior >= 0).all()


@pytest.mark.parametrize("network", PUBLISHED)
def test_published_networks_carry_their_trips(data, network):
    assert_conserved(ground.draw_case(0, data, network=network))


def test_sound_detectors_read_the_true_flows_and_dead_ones_nothing():
    case = ground.draw_case(0, extent="all-links", days="60-days", fault="dead")
    mean, sound = case.counts.mean(axis=1), np.setdiff1d(case.counted, case.faulty)
    assert len(case.faulty) and not mean[:, case.faulty].any()
    assert_allclose(mean[:, sound], case.flow[:, sound], rtol=0.15, atol=1)


@pytest.fixture(scope="module")
def study(quick_compilation):
    """Five kinds of prior, on one shape."""
    chosen = {"network": "small-grid", "extent": "some-links", "days": "5-days"}
    chosen |= {"periods": "1-period", "coding": "exact", "fault": "no-fault"}
    return ground.run(ground.draw_cases([1, 2, 5, 7, 10], **chosen))


def test_the_fit_keeps_up_with_its_rivals(study):
    overall = ground.summarise(study).loc["all", "all"]
    assert overall["failed"] == 0
    assert overall["converged"] == 1
    assert study["total"].between(0.7, 1.4).all()
    assert overall["ratio"] < 1.5
    assert overall["spiess"] < 0.9
    assert overall["flows_ratio"] < 1


def test_the_fits_intervals_hold_most_of_the_truth(study):
    assert study["pairs_covered"].mean() > 0.85
    assert study["flows_covered"].mean() > 0.85


def test_only_the_same_cases_are_compared(study):
    before = study.assign(matrix_fit=2 * study["matrix_fit"])
    before.loc[0, "digest"] = "another"
    overall = ground.compare(study, before).loc["all", "all"]
    assert overall["cases"] == len(study) - 1
    assert overall["matrix_fit"] == pytest.approx(0.5)


def test_a_fit_that_raises_is_saved_and_listed_and_not_repeated(tmp_path, monkeypatch, capsys):
    fitted = []

    def fit_many(cases):
        fitted.extend(cases)
        return [ValueError("no luck")] * len(cases)

    monkeypatch.setattr("jaxdta.fit_many", fit_many)
    arguments = ["--out", str(tmp_path / "scores.csv"), "--resume", "--seeds", "0"]
    main([*arguments, "1"])
    main([*arguments, "2", "--against", arguments[1]])
    assert len(fitted) == 3
    assert pd.read_csv(arguments[1])["failed"].tolist() == [True] * 3
    assert "Seed 2 raised ValueError: no luck" in capsys.readouterr().out
