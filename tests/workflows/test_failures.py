"""The fits here are of the figure of eight, and most share their compiled code."""

from dataclasses import replace

import numpy as np
import pytest

import jaxdta
from jaxdta.inference.rounds import NumericalError
from jaxdta.workflows.fitting import calibrate, failures
from scripts.study_learning import STUDY, as_counts

COUNTS = as_counts(np.random.default_rng(0).poisson([215, 185, 225, 175], (12, 4)).astype(float))


def fit(**options):
    return jaxdta.fit(**STUDY, counts=COUNTS, **options)


def spoil(monkeypatch, name, change):
    """Pass the results of a function that `calibrate` calls through `change`."""
    function = getattr(calibrate, name)
    monkeypatch.setattr(calibrate, name, lambda *arguments: change(function(*arguments)))


def advice(result):
    assert not result.summary["converged"]
    return " ".join(result.summary["warnings"])


def test_a_fit_that_runs_out_of_rounds_is_told_to_take_more():
    said = advice(fit(max_rounds=2))
    assert "did not converge in 2 rounds" in said and "Raise --max-rounds" in said


def test_a_fit_that_breaks_down_is_not_told_to_take_more_rounds(monkeypatch):
    def break_down(found):
        if found[0].rounds == 2:
            raise NumericalError
        return found

    spoil(monkeypatch, "fit_round", break_down)
    said = advice(fit())
    assert "broke down in round 2" in said and "--max-rounds" not in said


@pytest.mark.parametrize(
    ("stage", "failure"),
    [("estimate", failures.INACCURATE), ("unknowns", failures.SURVEY_UNSETTLED)],
)
def test_a_failure_outside_the_rounds_is_not_blamed_on_them(monkeypatch, stage, failure):
    spoil(monkeypatch, stage, lambda found: replace(found, sound=False))
    said = advice(fit())
    assert str(failure) in said and "--max-rounds" not in said


def test_more_rounds_are_advised_only_while_rounds_gain_or_routes_grow():
    gaining, cycling = list(np.geomspace(100, 1, 60)), [100.0, *[1.0, 3.0] * 30]
    assert "Raise --max-rounds" in failures.out_of_rounds(gaining, False).advice
    assert "--max-rounds" not in failures.out_of_rounds(cycling, False).advice
    assert "--routes" in failures.out_of_rounds(cycling, True).advice


def test_validate_says_why_a_fold_failed():
    result = jaxdta.validate(**STUDY, counts=COUNTS, hold_out="days", folds=1, max_rounds=1)
    assert "Fold 1: The fit did not converge in 1 round. It still" in advice(result)


@pytest.mark.parametrize("held", ["scale", "demand"])
def test_a_fit_is_not_blamed_for_a_level_that_the_user_held(held):
    low = replace(STUDY["demand"], trips=np.array([100.0]))
    fix = {"demand": None} if held == "demand" else {"scale": 1}
    fix |= {"origin_sd": 0, "destination_sd": 0, "cell_sd": 0.01} if held == "scale" else {}
    result = jaxdta.fit(**STUDY | {"demand": low}, counts=COUNTS, fix=fix)
    assert result.summary["trips"] < 200 and result.summary["verdict"]["grade"] == "bad"


def test_a_failed_fit_gives_no_forecast(tmp_path):
    for failed in fit(max_rounds=2, out=tmp_path), tmp_path:
        with pytest.raises(jaxdta.InputError, match="no forecast: the fit did not converge in 2"):
            jaxdta.forecast(failed, days=1)
