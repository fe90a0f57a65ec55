"""The algebra in count space, against dense matrices over all effects."""

from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import linalg, stats

from jaxdta.inference.insight import insight
from jaxdta.inference.laplace import laplace
from jaxdta.inference.linearised import linearise
from jaxdta.inference.link_space import link_space
from jaxdta.inference.rounds import as_arrays
from jaxdta.inference.spreads import learn_spreads

pytestmark = pytest.mark.usefixtures("quick_compilation")


def flows(_, state):
    return state.flow


def surprise(point):
    """How far each row is from what the prior means predict."""
    return np.append(point.problem.days.average - point.linear.centre, point.linear.surprise)


def dense_posterior(variances, information):
    """(Π⁻¹ + information)⁻¹, in a form that allows held effects."""
    return linalg.solve(
        np.eye(len(variances)) + variances[:, None] * information, np.diag(variances)
    )


def at_mode(point, function, *others):
    @eqx.filter_jit
    def evaluate(problem, posterior, response, linear, others):
        return function(problem, posterior, link_space(posterior, response, linear), *others)

    return evaluate(point.problem, point.posterior, point.response, point.linear, others)


def assert_laplace(point, information, jacobian, rtol):
    covariance = dense_posterior(point.diagonal(point.posterior.expected_variances), information)
    vector, unravel = ravel_pytree(point.effects)
    totals = np.asarray(jax.jacfwd(lambda v: point.problem.pairs.total(unravel(v)))(vector))
    found = at_mode(point, laplace, point.effects, point.state)
    np.testing.assert_allclose(found.total, np.diag(totals @ covariance @ totals.T), rtol)
    np.testing.assert_allclose(found.flow, np.diag(jacobian @ covariance @ jacobian.T), rtol, 1e-9)
    for name, rows in jax.jacfwd(lambda v: point.problem.parameters(unravel(v)))(vector).items():
        expected = np.sum(rows @ covariance * rows, axis=-1)
        np.testing.assert_allclose(found.parameters[name], expected, rtol, 1e-12)


def test_sensitivities_match_differentiating_the_equilibrium(lone):
    dense = lone.dense_rows()
    vector, unravel = ravel_pytree(lone.effects)
    assert 0 < lone.jacobian.pull.elasticity < 1
    np.testing.assert_allclose(lone.jacobian.forward(unravel(vector)), dense @ vector, 1e-7)
    weight = np.linspace(-1, 2, len(dense))
    backward = ravel_pytree(lone.jacobian.backward(weight))[0]
    np.testing.assert_allclose(backward, weight @ dense, 1e-7, 1e-7)
    variances = lone.posterior.prior_variances
    expected = dense * lone.diagonal(variances) @ dense.T
    # As correlations, since single entries nearly cancel.
    size = np.sqrt(np.outer(np.diag(expected), np.diag(expected))) + 1e-6
    parts = lone.assumptions.effect_variances(lone.assumptions.variances(lone.spreads.log))
    found = lone.linear.of_effects(parts, lone.spreads.outliers)
    np.testing.assert_allclose(found / size, expected / size, 0, 1e-7)


def test_metric_and_intervals_match_the_dense_posterior(lone):
    jacobian = lone.dense_jacobian(flows)
    counted = lone.dense_rows()
    information = counted.T @ linalg.solve(lone.posterior.noise.of_mean, counted)
    vector, unravel = ravel_pytree(lone.effects)
    expected = dense_posterior(lone.diagonal(lone.posterior.prior_variances), information) @ vector
    found = ravel_pytree(lone.posterior.metric(unravel(vector)))[0]
    np.testing.assert_allclose(found, expected, 1e-6, 1e-9)
    assert_laplace(lone, information, jacobian, 1e-6)


def test_intervals_include_the_fisher_information_of_the_covariance(repeated):
    problem, days = repeated.problem, 40
    jacobian = repeated.dense_jacobian(flows)
    counted = jacobian[np.asarray(problem.counted)]
    changes = repeated.dense_jacobian(
        lambda e, state: problem.flow_covariance(e, state.probability)
    )
    precision = linalg.inv(problem.flow_covariance(repeated.effects, repeated.state.probability))
    whitened = np.einsum("ab,bcp->acp", precision, changes)
    information = days * counted.T @ precision @ counted
    information += days / 2 * np.einsum("abp,baq->pq", whitened, whitened)
    # The low-rank form is regularised by a millionth, which weak directions magnify.
    assert_laplace(repeated, information, jacobian, 1e-3)


def test_learned_spreads_maximise_the_dense_marginal_posterior(lone):
    spreads, linear, names = lone.spreads, lone.linear, lone.assumptions.learned
    for _ in range(30):
        spreads = learn_spreads(
            linear, lone.problem.days, lone.assumptions, spreads, *as_arrays(3.0, 20)
        )
    dense = lone.dense_rows()

    def log_posterior(log):
        variances = lone.assumptions.variances(dict(zip(names, log, strict=True)))
        parts = lone.assumptions.effect_variances(variances)
        effects = dense * lone.diagonal(linear.variances_by_kind(parts, spreads.outliers)) @ dense.T
        noise = linalg.block_diag(
            linear.of_flow + linear.noise(variances), np.diag(linear.of_sources)
        )
        covariance = effects + linear.errors(variances, spreads.outliers) + noise
        median, sd, _ = np.transpose([lone.assumptions.spread_priors[name] for name in names])
        prior = stats.norm(np.log(median), sd).logpdf(log).sum()
        return prior + stats.multivariate_normal(cov=covariance).logpdf(surprise(lone))

    best = np.array([spreads.log[name] for name in names])
    for step in 0.05 * np.eye(len(names)):
        assert log_posterior(best) > max(log_posterior(best + step), log_posterior(best - step))


def test_a_held_noise_gives_the_density_of_the_counts(lone):
    noise, flow = lone.posterior.noise, lone.state.flow[lone.problem.counted]
    covariance = noise.of_mean[: len(flow), : len(flow)]
    expected = stats.multivariate_normal(flow, covariance).logpdf(lone.problem.days.average)
    found = eqx.filter_jit(noise.log_likelihood)(lone.problem, lone.effects, lone.state)
    np.testing.assert_allclose(found, expected, 1e-10)


def test_left_out_predictions_and_next_links_match_dense_conditioning(lone):
    roads, counted = lone.problem.n_roads, np.asarray(lone.problem.counted)
    jacobian, rows = lone.dense_jacobian(flows)[:roads], lone.dense_rows()
    variances = lone.diagonal(lone.posterior.expected_variances)
    of_counts = rows * variances @ rows.T + lone.posterior.noise.of_mean
    found = at_mode(lone, insight, lone.linear, lone.state.flow)

    residual = surprise(lone)
    # The point is no mode, so its flows are not those that the linearised model fits.
    fitted = residual - lone.posterior.noise.of_mean @ linalg.solve(of_counts, residual)
    for link in range(len(counted)):
        rest = np.append(
            counted % (roads // 2) != counted[link] % (roads // 2),
            np.ones(len(rows) - len(counted), bool),
        )
        shift = of_counts[link, rest] @ linalg.solve(of_counts[np.ix_(rest, rest)], residual[rest])
        change, flow = shift - fitted[link], lone.state.flow[counted[link]]
        expected = flow + change if change > 0 else flow * np.exp(change / flow)
        np.testing.assert_allclose(found.left_out[link], expected, 1e-6)

    crossed = rows * variances @ jacobian.T
    covariance = jacobian * variances @ jacobian.T - crossed.T @ linalg.solve(of_counts, crossed)
    flow, whole = np.asarray(lone.state.flow)[:roads], np.trace(covariance)
    taken = list(counted)
    for link, gain in zip(found.next_links[:4].tolist(), found.next_gains, strict=False):
        total = np.diag(covariance) + 1 + flow + (0.05 * flow) ** 2
        gains = (covariance**2).sum(axis=0) / total / whole
        gains[taken] = 0
        np.testing.assert_allclose([gain, gains[link]], gains.max(), 1e-6)
        covariance = covariance - np.outer(covariance[link], covariance[link]) / total[link]
        taken.append(link)


def test_the_rows_of_every_source_give_the_slope_of_its_likelihood(lone):
    noise, n_counted = lone.posterior.noise, len(lone.problem.counted)
    here = lone.problem.indices, lone.problem.behaviour, lone.effects, lone.state.flow
    residual = np.concatenate(
        [noise.mean - lone.state.flow[lone.problem.counted]]
        + [source.readings(*here).residual for source in lone.problem.sources]
    )
    assert len(residual) > n_counted or not lone.problem.sources
    slope = lone.dense_jacobian(lambda *at: lone.posterior.misfit(lone.problem, *at))
    expected = -linalg.solve(noise.of_mean, residual) @ lone.dense_rows()
    np.testing.assert_allclose(slope, expected, 1e-6, 1e-7)


@eqx.filter_jit
def flows_of(posterior, response, linear, at_once):
    space = link_space(posterior, response, linear, at_once)
    links = space.flows.links
    return space.flow_variance, links, space.flows.rows(np.arange(len(links)))


def test_a_few_links_at_a_time_give_the_variances_of_all_at_once(lone):
    given = lone.posterior, lone.response, lone.linear
    (variance, _, whole), (in_parts, links, part) = flows_of(*given, 1000), flows_of(*given, 5)
    np.testing.assert_allclose(in_parts, variance, 1e-7, 1e-9)
    np.testing.assert_allclose(np.sort(variance[links]), np.sort(variance)[-5:], 1e-7)
    np.testing.assert_allclose(part, whole[np.ix_(links, links)], 1e-7, 1e-9)


@pytest.mark.parametrize(("rough", "at_once", "tolerance"), [(False, 5, 1e-8), (True, 1000, 1e-4)])
def test_links_that_are_not_active_have_constant_costs(one_day, rough, at_once, tolerance):
    problem, assumptions, effects, state, *_ = one_day
    behaviour, counted, flow = problem.behaviour, np.asarray(problem.counted), state.flow
    fewer = replace(problem, n_active=len(counted) + 2, rough=rough)
    response, linear = linearise(fewer, assumptions, effects, state, *as_arrays(1.0, 1.0))
    jacobian, demand = response.jacobian, problem.pairs.demand(effects)
    active = np.asarray(jacobian.active.links)

    @jax.jit
    @jax.jacfwd
    def diversion(cost):
        routes = problem.indices.routes
        chosen = behaviour.route_choice(effects).probabilities(routes, cost)
        return -routes.link_flow(demand[routes.pair] * chosen)

    lost, slope = diversion(state.cost), behaviour.link_cost(effects).slope(flow)
    stiffness = np.where(np.isin(np.arange(len(flow)), counted), np.inf, np.diag(lost) * slope)
    assert set(active) == set(np.argsort(-stiffness)[: len(active)])
    settles = linalg.inv(np.eye(len(flow)) + lost * slope * np.isin(range(len(flow)), active))
    np.testing.assert_allclose(jacobian.to_loading, settles[np.ix_(counted, active)], 0, tolerance)
    to_cost = -(settles @ lost * state.cost)[counted]
    np.testing.assert_allclose(jacobian.to_cost, to_cost, 0, tolerance * abs(to_cost).max())

    vector, unravel = ravel_pytree(effects)
    rows = np.asarray(jax.jit(jax.jacfwd(lambda v: response.flows(unravel(v))))(vector))
    prior = rows * one_day.diagonal(one_day.posterior.expected_variances) @ rows.T
    of_counts = prior[np.ix_(counted, counted)] + one_day.posterior.noise.of_mean
    expected = prior - prior[:, counted] @ linalg.solve(of_counts, prior[counted])
    variance, links, part = flows_of(one_day.posterior, response, linear, at_once)
    np.testing.assert_allclose(variance, np.diag(expected), 10 * tolerance)
    size = np.sqrt(np.outer(variance[links], variance[links])) + 1e-6
    np.testing.assert_allclose(
        part / size, expected[np.ix_(links, links)] / size, 0, 10 * tolerance
    )


def test_spreads_learned_in_single_precision_match_those_in_double(one_day):
    def learned(linear):
        given = one_day.problem.days, one_day.assumptions, one_day.spreads, *as_arrays(3.0, 20)
        return learn_spreads(linear, *given)

    # A prior in the wrong units makes the scale's variance dwarf the others'.
    terms = one_day.linear.by_effect | {"scale": 100 * one_day.linear.by_effect["scale"]}
    single = {kind: np.float32(term) if term.ndim == 2 else term for kind, term in terms.items()}
    sd, column = one_day.linear.outlying["scale"]
    outlying = one_day.linear.outlying | {"scale": (sd, 100 * column)}
    linear = replace(one_day.linear, outlying=outlying)
    ours, theirs = (learned(replace(linear, by_effect=one)) for one in (single, terms))
    np.testing.assert_allclose(ravel_pytree(ours.log)[0], ravel_pytree(theirs.log)[0], 0, 1e-3)
    np.testing.assert_allclose(*(ravel_pytree(one.outliers)[0] for one in (ours, theirs)), 1e-3)
