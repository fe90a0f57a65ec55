"""The mean and variance of each coming day's counts, for one stored period."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdta.compiled import compiled
from jaxdta.inference.learning.prediction import Known, Members, Paths, last_day, run_on
from jaxdta.inference.learning.rates import DAY_SPREADS
from jaxdta.inference.learning.scanned import implied_flows
from jaxdta.inference.learning.variation import (
    Series,
    Variation,
    count_modes,
    sum_terms,
    unit_terms,
)
from jaxdta.model.autoregression import autoregression
from jaxdta.model.costs import cost_on_host
from jaxdta.model.learning import Learning
from jaxdta.model.process import Process, memory_after, stability_margin
from jaxdta.network.calendar import Calendar
from jaxdta.network.route_set import grouping
from jaxdta.network.values import Network
from jaxdta.workflows.day_to_day.levels import Level, levels
from jaxdta.workflows.day_to_day.scene import Scene, changed_scene
from jaxdta.workflows.dynamics_options import DRIFTS, RANGES, RATES, stability_warning
from jaxdta.workflows.notes import warn

# An ensemble has as many members as keep members × routes near this, within these powers of 2.
_WORK, _FEWEST_MEMBERS, _MOST_MEMBERS = 2**21, 7, 13
# The days on the way to a new equilibrium at whose remembered costs new routes are sought.
_SEARCH_DAYS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_SPARE, _ROUNDING = 16, 1e-9
_VALUES = ("theta", *RATES, "start_sd", *DAY_SPREADS, *DRIFTS)


class Ahead(NamedTuple):
    """`mean` and `variance` are of the counts. `flow` is without their lasting errors and drift."""

    network: Network
    flow: Float[np.ndarray, "day link"]
    mean: Float[np.ndarray, "day link"]
    variance: Float[np.ndarray, "day link"]
    converged: bool


@dataclass(frozen=True, eq=False)
class _Setting:
    """A scene with its levels, and the variances of a day's counts there."""

    scene: Scene
    level: Level

    @property
    def count(self) -> Float[np.ndarray, " link"]:
        return self.scene.flow + self.level.bias

    @property
    def of_flow(self) -> Float[np.ndarray, " link"]:
        scene, demand = self.scene, self.scene.fit.demand
        excess = scene.law.excess_variance(demand)  # pyright: ignore[reportArgumentType]
        of_demand = scene.of_pairs(demand if excess is None else demand + np.asarray(excess))
        return scene.fit.flow_noise**2 * np.maximum(scene.of_choice.diagonal() + of_demand, 0)

    @property
    def daily(self) -> Float[np.ndarray, " link"]:
        """Of the daily noise. This and `drift` are the diagonals of the sums of `unit_terms`."""
        scene, fit = self.scene, self.scene.fit
        noise = fit.demand_noise**2 * scene.of_pairs(fit.pair_noise * fit.demand)
        noise += fit.count_noise**2 * np.maximum(scene.flow, self.count / 2)
        return noise + self._of_factors(fit.day_sd, fit.demand_sd, fit.count_sd)

    @property
    def drift(self) -> Float[np.ndarray, " link"]:
        fit = self.scene.fit
        return self._of_factors(fit.drift_sd, fit.demand_drift, fit.count_drift)

    def _of_factors(self, common: float, of_pair: float, of_link: float) -> np.ndarray:
        scene, fit = self.scene, self.scene.fit
        of_demand = of_pair**2 * scene.of_pairs(fit.pair_noise * fit.demand**2)
        return of_demand + (common**2 + of_link**2) * self.count**2


def days_ahead(
    before: Scene, changed: Network | None, ahead: Int[np.ndarray, " day"], seed: int
) -> Ahead:
    """`ahead` says how many days of the process after the last one each day comes."""
    fit, after, converged = before.fit, before, bool(before.state.converged)
    learning = fit.count is not None
    if changed is not None:
        after, converged = changed_scene(before, changed, lambda scene: _on_the_way(before, scene))
        if not _adapts(before):
            warn("The fit has no rate of learning, so the change is known to all from day 1.")
    old, new = map(_Setting, (before, after), levels(before, after))
    mean, drift = new.count, new.drift
    steady = new.daily + drift + (fit.covariate_sd * mean) ** 2
    if not learning:
        variance = new.of_flow + steady + new.level.variance
        flow, mean, variance = (
            np.tile(part, (len(ahead), 1)) for part in (after.flow, mean, variance)
        )
        return Ahead(after.network, flow, mean, variance, converged)

    process = _process(after)
    if message := stability_warning(float(stability_margin(process, after.state.flow))):
        warn(message)
    state_key, run_key = jax.random.split(jax.random.key(seed))
    members, known = _last_day(old, state_key)
    rates = _draw_rates(before, len(members.share), seed)
    paths = _run(before, after, members, rates, run_key, int(ahead[-1]))
    kept = after.share_kept() ** 2
    unseen = after.carried(np.maximum(old.of_flow - known.habit, 0))
    variance = paths.variance[ahead - 1] + np.outer((1 - fit.switch_rate) ** (2 * ahead), unseen)
    variance += steady - np.outer(
        fit.drift_persistence ** (2 * ahead), np.minimum(kept * after.carried(known.drift), drift)
    )
    variance += np.maximum(new.level.variance - kept * after.carried(known.level), 0)
    mean = paths.mean[ahead - 1] + new.level.bias
    offset = members.level[0] + np.outer(fit.drift_persistence**ahead, members.drift[0])
    flow = paths.mean[ahead - 1] - after.share_kept() * after.carried(offset)
    flow, mean, variance = (after.is_open * part for part in (flow, mean, variance))
    return Ahead(after.network, flow, mean, variance, converged)


def _values(scene: Scene) -> dict[str, Array]:
    return jax.device_put({name: np.float64(getattr(scene.fit, name)) for name in _VALUES})


def _adapts(scene: Scene) -> bool:
    return scene.fit.memory is not None or scene.fit.learning_rate > 0


def _process(scene: Scene) -> Process:
    values, demand = _values(scene), jax.device_put(scene.fit.demand)
    rule = Learning(values["switch_rate"], values["learning_rate"], scene.fit.memory)
    return Process(scene.index, scene.cost, scene.choice, demand, scene.law, rule)


def _last_day(old: _Setting, key: Array) -> tuple[Members, Known]:
    scene, fit, counted = old.scene, old.scene.fit, old.scene.fit.counted_link
    n_modes = count_modes(len(fit.flow), fit.memory)
    model = autoregression(_process(scene), scene.links, scene.state, n_modes=n_modes)
    calendar = Calendar.of(fit.day, fit.series)
    days = np.asarray(fit.count)[calendar.order], calendar.gaps(fit.working_days)
    series = Series(counted, np.zeros(len(counted), bool), *days, np.asarray(fit.least_variance))
    at = fit.demand, fit.pair_noise, scene.probability, scene.flow, old.count
    terms = unit_terms(scene.links, *jax.device_put(at))
    _, drift = compiled(sum_terms)(terms, _values(scene), len(scene.flow))
    variation = Variation.of(model.select(counted), terms, series)
    power = round(math.log2(_WORK / max(len(scene.routes), len(fit.flow))))
    n_members = 2 ** min(max(power, _FEWEST_MEMBERS), _MOST_MEMBERS)
    filtered = variation, _values(scene), drift, jax.device_put(old.count[counted])
    members, known = last_day(key, _process(scene), model, *filtered, n_members)
    if fit.scanned:
        # The filter's memory is linear in the flows, which holds only near the equilibrium.
        counts = series.values[np.flatnonzero(series.gaps == 0)[-1] :]
        moments = scene.flow, scene.covariance(scene.law)
        flows, _ = implied_flows(*jax.device_put((*moments, counted, counts)))
        first = cost_on_host(scene.cost, (not fit.from_free_flow) * scene.flow)
        memory = memory_after(_process(scene), jax.device_put(first), flows)
        members = members._replace(memory=np.broadcast_to(memory, members.memory.shape))
    return jax.device_get((members, known))


def _draw_rates(scene: Scene, n_members: int, seed: int) -> Float[np.ndarray, "member 2"]:
    estimate = [getattr(scene.fit, name) for name in RATES]
    random, covariance = np.random.default_rng(seed), np.asarray(scene.fit.rate_covariance)
    lowest, highest = np.transpose([RANGES[name] for name in RATES])
    rates = random.multivariate_normal(estimate, covariance, _SPARE * n_members, method="eigh")
    # Draws in range come first. Clipping would leave many members that never learn.
    outside = ((rates < lowest - _ROUNDING) | (rates > highest + _ROUNDING)).any(axis=1)
    rates = rates[np.argsort(outside, kind="stable")[:n_members]]
    rates[0], rates[:, 1] = estimate, rates[:, 1] * _adapts(scene)
    return np.clip(rates, lowest, highest)


def _on_the_way(before: Scene, after: Scene) -> list[np.ndarray]:
    """Remembered costs after the change, from the old equilibrium."""
    if not _adapts(before):
        return []
    memory, none = np.tile(before.state.cost, (1, before.fit.memory or 1, 1)), 0 * before.flow[None]
    at_rest = Members(*jax.device_put((before.probability[None], memory, none, none)))
    rates, key = _draw_rates(before, 1, 0), jax.random.key(0)
    paths = _run(before, after, at_rest, rates, key, max(_SEARCH_DAYS))
    return list(np.asarray(paths.recalled)[np.array(_SEARCH_DAYS) - 1])


def _run(
    before: Scene, after: Scene, members: Members, rates: np.ndarray, key: Array, days: int
) -> Paths:
    """Carry the last day over to the links and routes of `after`, and run on."""
    # Nobody has met a new link's congestion yet.
    memory = after.carried(members.memory, cost_on_host(after.cost, 0 * after.flow))
    if not _adapts(before):
        memory = np.broadcast_to(after.state.cost, memory.shape)
    lost, share = np.array(members.share), np.zeros((len(rates), len(after.index.pair)))
    share[:, : len(after.old_route)], lost[:, after.old_route] = lost[:, after.old_route], 0
    displaced = lost @ grouping(before.routes.pair, before.routes.n_pairs).T
    drift, level = (after.share_kept() * after.carried(part) for part in members[2:])
    members = Members(*jax.device_put((share, memory, drift, level)))
    displaced, drawn = jax.device_put((displaced, rates))
    paths = run_on(key, _process(after), members, displaced, drawn, _values(after), days)
    return jax.device_get(paths)
