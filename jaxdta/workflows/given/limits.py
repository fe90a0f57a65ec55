"""The largest studies that a fit takes."""

from jaxdta.errors import InputError

# Memory grows as the links times the counted ones, and time as the cube of the counted ones.
MAX_LINKS, MAX_COUNTED = 60_000, 8_000
# The most zones of which a fit lists every pair itself.
MAX_ZONES = 1_500


def check_links(
    n_links: int, most: int, job: str, remedy: str = "Cut it to the study area"
) -> None:
    if n_links > most:
        raise InputError(
            f"The network has {n_links:,} links, and {job} takes at most {most:,}. {remedy}."
        )
