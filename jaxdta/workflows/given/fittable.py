"""Refuse a user's cost function or choice model that a fit would get wrong."""

import numpy as np

from jaxdta.errors import InputError
from jaxdta.inference.priors import ROBUST_DEMAND_SPREADS, SCALARS, SPREADS
from jaxdta.model.choice import Logit
from jaxdta.model.route_index import index_routes
from jaxdta.network.route_set import RouteSet, incidence_matrix
from jaxdta.workflows.given.families import CHOICES
from jaxdta.workflows.given.study import Study

_LOGIT_METHODS = ("choose", "response", "probabilities")
_TAKEN = {
    *SCALARS,
    *(name.removesuffix("_sd") for name in SPREADS | ROBUST_DEMAND_SPREADS),
    "trips",
    "coverage",
}
_TAKEN_ENDINGS = ("_sd", "_scale", "_rate")


def check_fittable(study: Study) -> None:
    _check_choice(study)
    for name in study.time.estimated:
        if name in _TAKEN or name.endswith(_TAKEN_ENDINGS) or name not in vars(study.time):
            raise InputError(
                f"{type(study.time).__name__} cannot estimate {name!r}. It must be a field, named "
                "unlike the model's other parameters."
            )


def _check_choice(study: Study) -> None:
    """A fit's sensitivities are those of a utility that is an offset less theta × cost."""
    model = study.choice_model
    own = [name for name in _LOGIT_METHODS if getattr(model, name) is not getattr(Logit, name)]
    if own or _offset_has_theta(study):
        cause = f"it has its own {own[0]}" if own else "its offset depends on theta"
        raise InputError(
            f"A fit can linearise only logit with a fixed offset, and not {model.__name__}: {cause}"
            ". Write its objective from the pure functions, as examples/own_objective.py does."
        )


def _offset_has_theta(study: Study) -> bool:
    """Found on one pair with two routes, where a theta of NaN would show."""
    model, n_links = study.choice_model, len(study.network.link_ids)
    if model.offset in [known.offset for known in CHOICES.named.values()]:
        return False
    incidence = incidence_matrix(np.arange(3), np.array([0, n_links - 1]), n_links)
    routes = RouteSet(incidence, np.zeros(2, int), 1)
    options = index_routes(routes, np.ones(n_links), model.correction).options
    return bool(np.isnan(study.choice(np.nan).offset(options)).any())
