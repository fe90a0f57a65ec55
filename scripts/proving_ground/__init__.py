"""Cases with a known truth that jaxdta's model did not draw, fitted beside rival methods."""

from scripts.proving_ground.cases import Case, draw_case
from scripts.proving_ground.families import draw_labels
from scripts.proving_ground.runs import draw_cases, fit_cases, run
from scripts.proving_ground.scores import score_fit, score_rivals
from scripts.proving_ground.tables import compare, summarise, worst

__all__ = [
    "Case",
    "compare",
    "draw_case",
    "draw_cases",
    "draw_labels",
    "fit_cases",
    "run",
    "score_fit",
    "score_rivals",
    "summarise",
    "worst",
]
