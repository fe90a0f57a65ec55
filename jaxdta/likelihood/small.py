"""Either likelihood of small counts."""

from jaxtyping import Array, Float

from jaxdta.likelihood.exact import ExactDays, exact_log_likelihood
from jaxdta.likelihood.saddlepoint import SaddlepointDays, saddlepoint_log_likelihood

SmallDays = ExactDays | SaddlepointDays


def small_log_likelihood(route_flow: Float[Array, " route"], days: SmallDays) -> Float[Array, ""]:
    if isinstance(days, ExactDays):
        return exact_log_likelihood(route_flow, days)
    return saddlepoint_log_likelihood(route_flow, days)
