"""What symglm is timed against: `mpmath.quad`, and dnner where it is installed."""

from functools import cache

from harness import HAS_DNNER, measure

# The activation and the width of each hidden layer, and the width of the linear output.
MODELS = {
    "two layers": ([("relu", 2)], 0.75),
    "three layers": ([("hard_tanh", 1.5), ("relu", 1)], 1),
    "ten layers": ([("relu", 1)] * 9, 1),
}
NOISE = 0.01


def quad_relu():
    import mpmath as mp

    def work():
        q, r, v = mp.mpf(1) / 2, mp.mpf(2), mp.mpf(1) / 2

        def integrand(u, y):
            m, variance = mp.sqrt(q) * u, 1 + r * v
            shifted = (m + mp.sqrt(r) * v * y) / mp.sqrt(v * variance)
            p = mp.ncdf(-m / mp.sqrt(v)) * mp.npdf(y) + mp.npdf(y, mp.sqrt(r) * m, mp.sqrt(variance)) * mp.ncdf(shifted)
            return mp.npdf(u) * p * mp.log(p)

        total = mp.quad(integrand, [-9, 0, 9], [-10, 0, 8, 18], method="gauss-legendre")
        return float(total + r / 4 + mp.log(2 * mp.pi * mp.e) / 2)

    return work


def quad_rademacher(digits):
    import mpmath as mp

    def work():
        with mp.workdps(digits):
            return float(mp.quad(lambda u: mp.npdf(u) * mp.log(mp.cosh(1 + u)), [-40, -1, 40]) - mp.mpf(1) / 2)

    return work


def dnner_solve(hidden, last):
    from dnner import compute_mi
    from dnner.activations import HardTanh, Linear, ReLU
    from dnner.ensembles import Gaussian
    from dnner.priors import Normal

    layers = [Normal(0, 1), *({"relu": ReLU, "hard_tanh": HardTanh}[name](0) for name, _ in hidden), Linear(NOISE)]
    return lambda: compute_mi(layers, [*(Gaussian(alpha) for _, alpha in hidden), Gaussian(last)])


@cache
def unit():
    """B, the unit of most targets."""
    return measure(quad_relu, repeats=2)


@cache
def by_dnner(name):
    return measure(dnner_solve, *MODELS[name]) if HAS_DNNER else None
