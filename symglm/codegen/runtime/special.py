"""Functions that keep their digits in the tails."""

from math import erfc, exp, inf, log, log1p, sqrt

LOG_2_PI = 1.8378770664093456
ROOT_HALF = 0.7071067811865476


def square(u: float) -> float:
    return u * u


def total_log(u: float) -> float:
    return -inf if u <= 0.0 else log(u)


def total_sqrt(u: float) -> float:
    """Rounding may carry u just past the end of its piece."""
    return sqrt(max(u, 0.0))


def clipped(u: float, low: float, high: float) -> float:
    return min(max(u, low), high)


def sign_of(u: float) -> float:
    return 1.0 if u > 0.0 else -1.0 if u < 0.0 else 0.0


def softplus(u: float) -> float:
    return max(u, 0.0) + log1p(exp(-abs(u)))


def log_softplus(u: float) -> float:
    return u if u < -40.0 else log(softplus(u))


def sigmoid(u: float) -> float:
    return exp(min(u, 0.0)) / (1.0 + exp(-abs(u)))


def normal_cdf(u: float) -> float:
    return 0.5 * erfc(-ROOT_HALF * u)


def log_normal_pdf(u: float) -> float:
    return -0.5 * (u * u + LOG_2_PI)


def mills_remainder(u: float) -> float:
    """The c in pdf(u)/(1 - cdf(u)) = u + 1/(u + c), for u >= 4: the scaled erfc, as a continued fraction."""
    remainder = 0.0
    for term in range(39):
        remainder = (40.0 - term) / (u + remainder)
    return remainder


def log_normal_cdf(u: float) -> float:
    if u > -4.0:
        return log1p(-normal_cdf(-u)) if u > 0.0 else log(normal_cdf(u))
    return log_normal_pdf(u) - log(1.0 / (mills_remainder(-u) - u) - u)
