"""Draw from a fit's posterior with NUTS, and put the draws in its tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxdta.errors import InputError
from jaxdta.inference.mcmc.density import Draw
from jaxdta.inference.mcmc.nuts import Steps, diagnose, run_nuts
from jaxdta.inference.mcmc.schedule import schedule_for
from jaxdta.inference.mcmc.target import Target
from jaxdta.inference.mcmc.whitening import free_effects, whiten
from jaxdta.io.draws import encode_draws
from jaxdta.report.scores import geh
from jaxdta.sampling.diagnostics import summarise_draws, verdict
from jaxdta.workflows.fitting.calibration import Calibration
from jaxdta.workflows.fitting.densities import density_of
from jaxdta.workflows.notes import warn

# More divergent draws than this share mean that the chains missed part of the posterior.
_MOST_DIVERGENT = 0.01


class PeriodDraws(NamedTuple):
    """Each has axes for chain and draw first. `parameters` are the free ones, in users' units."""

    demand: np.ndarray
    flow: np.ndarray
    parameters: dict[str, np.ndarray]
    diverging: np.ndarray
    n_steps: np.ndarray


@dataclass(frozen=True, eq=False)
class Sampled:
    """Each period's draws, the figures of the run, and whether it `converged`."""

    fits: Sequence[Calibration]
    periods: list[PeriodDraws]
    figures: dict[str, Any]
    converged: bool

    def tables(self, tables: dict[str, pd.DataFrame], hours: float) -> dict[str, pd.DataFrame]:
        """The mode's tables, with the posterior means and intervals of all that was drawn."""
        od, links, parameters = (tables[name].copy() for name in ("od", "links", "parameters"))
        for fit, draws in zip(self.fits, self.periods, strict=True):
            _fill(od, _rows(od, fit)[fit.period.study.pairs], "estimate", draws.demand)
            _fill(links, _rows(links, fit), "flow", draws.flow)
            rows = _rows(parameters, fit)
            for name, values in draws.parameters.items():
                named = rows[parameters["name"][rows] == name]
                _fill(parameters, named, "estimate", values[:, :, None])
        links["geh"] = geh(links["flow"].to_numpy(), links["count"].to_numpy(), hours)
        return tables | {"od": od, "links": links, "parameters": parameters}

    def encode(self) -> bytes:
        """posterior.nc. Periods that were sampled apart are thinned to the same length."""
        study, several = self.fits[0].period.study, len(self.fits) > 1
        length = min(draws.demand.shape[1] for draws in self.periods)

        def variable(read: Callable[[PeriodDraws], np.ndarray], *axes: str) -> tuple:
            parts = [read(draws) for draws in self.periods]
            parts = [part[:, np.arange(length) * part.shape[1] // length] for part in parts]
            return (["period", *axes], np.stack(parts, 2)) if several else (axes, parts[0])

        posterior = {
            name.replace("/", "_"): variable(lambda draws, name=name: draws.parameters[name])
            for name in self.periods[0].parameters
        }
        posterior["demand"] = variable(lambda draws: draws.demand, "pair")
        posterior["flow"] = variable(lambda draws: draws.flow, "link")
        stats = {
            "diverging": variable(lambda draws: draws.diverging),
            "n_steps": variable(lambda draws: draws.n_steps),
        }
        labels = {
            "origin": (["pair"], study.travelling.origin),
            "destination": (["pair"], study.travelling.destination),
            "link": (["link"], study.network.link_ids),
            "period": (["period"], np.array([str(fit.counts.period) for fit in self.fits])),
        }
        return encode_draws({"posterior": posterior, "sample_stats": stats}, labels)


def sample_posterior(
    fits: Sequence[Calibration],
    by_sampling: bool,
    chains: int,
    draws: int | None,
    seed: int,
    report: Callable[[str], None],
) -> Sampled:
    """Each solution in turn. With `by_sampling`, NUTS alternates with the route-flow sampler."""
    random, periods, checks, runs = np.random.default_rng(seed), [], [], []
    for _, group in groupby(fits, lambda fit: fit.solution):
        density = density_of(group := list(group), by_sampling=by_sampling, seed=seed)
        if not free_effects(density) and not density.term.guesses():
            raise InputError("Every parameter is held, so there is nothing to draw. Free one.")
        target = Target(density, whiten(density, sheared=not by_sampling))
        drawn, steps = run_nuts(target, chains, schedule_for(target, draws), random, report)
        runs.append(steps)
        checks.append(diagnose(drawn))
        periods += [_period_draws(fit, drawn, steps) for fit in group]

    # A parameter may mix worse in its own units than its effect does.
    checks += [diagnose(period.parameters) for period in periods if period.parameters]
    judged, converged = _judge(runs, *map(np.concatenate, zip(*checks, strict=True)))
    kernel = "NUTS and route flows in turn" if by_sampling else "NUTS"
    return Sampled(fits, periods, {"kernel": kernel, "chains": chains} | judged, converged)


def _period_draws(fit: Calibration, drawn: Draw, steps: Steps) -> PeriodDraws:
    stack = fit.solution.stack
    demand, flow = (
        np.split(np.asarray(part), len(stack.periods), axis=2)[fit.place]
        for part in (drawn.demand, drawn.flow[:, :, : stack.n_roads])
    )
    values = dict(_parameters(fit, drawn.parameters)) | drawn.own
    return PeriodDraws(*jax.device_get((demand, flow, values, steps.diverging, steps.gradients)))


def _judge(runs: Sequence[Steps], ess: np.ndarray, rhat: np.ndarray) -> tuple[dict[str, Any], bool]:
    """The runs' figures, and whether they converged. Warns of what is amiss."""
    worst, converged, warnings = verdict(ess, rhat)
    divergences = sum(int(steps.diverging.sum()) for steps in runs)
    if divergences:
        converged &= all(steps.diverging.mean() <= _MOST_DIVERGENT for steps in runs)
        warnings.append(
            f"{divergences:,} of {sum(steps.diverging.size for steps in runs):,} draws diverged, "
            "so the chains may have missed part of the posterior. Holding a parameter that the "
            "counts say little about, with --fix, often cures this."
        )
    figures = {
        "draws": min(steps.diverging.shape[1] for steps in runs),
        **worst,
        "divergences": divergences,
        "gradients": sum(int(steps.gradients.sum()) for steps in runs),
    }
    for message in warnings:
        warn(message)
    return figures, converged


def _parameters(fit: Calibration, effects: dict) -> Iterator[tuple[str, np.ndarray]]:
    held = fit.solution.specification.held()
    for name, unit in fit.solution.unknowns.units.items():
        if name not in held:
            effect = effects[name]
            yield name, unit.value(effect if effect.ndim == 2 else effect[:, :, fit.place])


def _rows(table: pd.DataFrame, fit: Calibration) -> pd.Index:
    return table.index[table["period"] == fit.counts.period] if "period" in table else table.index


def _fill(table: pd.DataFrame, rows: pd.Index, mean: str, draws: np.ndarray) -> None:
    for name, column in summarise_draws(draws)._asdict().items():
        table.loc[rows, mean if name == "mean" else name] = column
