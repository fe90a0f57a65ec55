"""The counts of a command, read and checked against its network."""

from collections.abc import Sequence

from jaxdta.errors import InputError
from jaxdta.io import read_counts
from jaxdta.io.sources import Source
from jaxdta.network.values import Counts
from jaxdta.workflows.given.limits import MAX_COUNTED, MAX_LINKS, check_links
from jaxdta.workflows.given.study import Study


def load_counts(
    study: Study, counts: Counts | Sequence[Counts] | Source, covariates: Sequence[str]
) -> list[Counts]:
    """Each period's counts, if they and the network are within the limits of a fit."""
    n_links = len(study.network.link_ids)
    check_links(n_links, MAX_LINKS, "a fit")
    if isinstance(counts, Source):
        periods = read_counts(counts, study.network, covariates)
    else:
        periods = [counts] if isinstance(counts, Counts) else list(counts)
    if not periods:
        raise InputError("There are no counts. Give at least one period.")
    for period in periods:
        if period.links[-1] >= n_links:
            raise InputError(f"A count has a link position past the network's {n_links:,} links.")
        if absent := [name for name in covariates if name not in period.covariates]:
            raise InputError(f"The counts have no covariate {absent[0]}. Add it to them.")
        if len(period.links) > MAX_COUNTED:
            raise InputError(
                f"{len(period.links):,} links are counted, and a fit takes at most "
                f"{MAX_COUNTED:,}. Leave out links that repeat their neighbours' flow."
            )
    return periods
