"""The families to which a seed's case belongs, crossed so that any run of seeds is balanced."""

from collections.abc import Mapping, Sequence

import numpy as np

from scripts.proving_ground.counts import LASTING_FAULTS, OUTAGES
from scripts.proving_ground.matrices import MATRICES
from scripts.proving_ground.networks import TOPOLOGIES
from scripts.proving_ground.priors import PRIORS
from scripts.proving_ground.published import PUBLISHED

# A label is repeated to make it more common.
_DECKS = {
    "network": [*TOPOLOGIES] * 5
    + ["small-grid", "large-grid", "small-town", "large-town"] * 2
    + ["sioux-falls"] * 5
    + ["ktm", "ktm-am"] * 3
    + ["anaheim"],
    "matrix": MATRICES,
    "behaviour": ["equilibrium"] * 3 + ["diffuse-logit", "logit", "sharp-logit"] + ["probit"] * 2,
    "coding": ["exact", "miscoded", "miscoded", "badly-coded"],
    "extent": ["one-link", "few-links", "few-links", "all-links"] + ["some-links"] * 11,
    "days": ["1-day"] * 9 + ["3-days", "5-days", "20-days"] * 2 + ["60-days", "years"],
    "fault": ["no-fault"] * 12 + [*LASTING_FAULTS, "mixed-faults", *OUTAGES],
    "periods": ["1-period"] * 9 + ["2-periods"],
}
FAMILIES = ("prior", *_DECKS)
LABELS = {"prior": [*PRIORS]} | {name: [*dict.fromkeys(deck)] for name, deck in _DECKS.items()}
# These follow from the network.
LABELS["matrix"].append("real")
LABELS["behaviour"].append("one-path")
_ONE_PATH = ("corridor", "tree", "ktm", "ktm-am")


def draw_labels(seed: int, published: bool = False, **chosen: str) -> dict[str, str]:
    """One label of each family, unless it is `chosen`.

    Without `published` networks, their seeds get made ones, and all other seeds are unchanged.
    """
    labels = {"prior": [*PRIORS][seed % len(PRIORS)]}
    labels |= {name: _deal(deck, seed, at) for at, (name, deck) in enumerate(_DECKS.items())}
    if not published and labels["network"] in PUBLISHED:
        labels["network"] = _deal([*TOPOLOGIES], seed, len(_DECKS))
    labels |= chosen
    if labels["network"] in PUBLISHED:
        labels["matrix"] = "real"
    if labels["network"] in _ONE_PATH:
        labels["behaviour"] = "one-path"
    if labels["network"] == "anaheim":
        labels["behaviour"] = "equilibrium"  # The others are too slow on it.
    if labels["extent"] == "one-link":
        labels["fault"] = "no-fault"
        labels["days"] = labels["days"].replace("years", "1-day")
    if labels["fault"] in OUTAGES and labels["days"] in ("1-day", "years"):
        labels["days"] = "20-days"
    return labels


def choose(labels: Sequence[str]) -> dict[str, str]:
    """Each label under its family's name."""
    return {family_of(label): label for label in labels}


def matches(labels: Mapping[str, str], only: Sequence[str]) -> bool:
    """Labels of one family are alternatives, and every family that is named must match."""
    return all(labels[family] in only for family in choose(only))


def family_of(label: str) -> str:
    for family, own in LABELS.items():
        if label in own:
            return family
    raise ValueError(f"{label!r} is not a label.")


def _deal(deck: Sequence[str], seed: int, family: int) -> str:
    """Each pass through the deck is shuffled anew, so that families do not move in step."""
    turn, place = divmod(seed, len(deck))
    return deck[np.random.default_rng([turn, family]).permutation(len(deck))[place]]
