"""The certified scalars against mpmath.quad, and the extreme regimes against the usual one.

Run: python tests/benchmarks/scalars.py [baselines] [corners]
"""

import sys
from itertools import product

from harness import Report, measure

USUAL = {"q": "1/2", "r": "2", "rho": "1"}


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


def loaded():
    import symglm
    import symglm.methods.certified
    import symglm.methods.floats
    import symglm.methods.scalars

    return symglm


def hidden(activation, point, digits):
    sg = loaded()
    return lambda: float(sg.psi_hidden(activation, **point, digits=digits).psi)


def rademacher(digits):
    sg = loaded()
    return lambda: float(sg.psi_prior("rademacher", r=1, digits=digits).psi)


def baselines(report):
    quad = measure(quad_relu, repeats=2)
    for digits, faster in ((15, 8), (30, 1)):
        for activation in ("relu", "tanh", "silu"):
            ours = measure(hidden, activation, USUAL, digits, repeats=3)
            assert activation != "relu" or abs(ours.result - quad.result) < 1e-13
            report.compare(f"{activation}, {digits} digits", ours, "quad, ReLU, 15 digits", quad, faster=faster)
    ours, quad = measure(rademacher, 300, repeats=3), measure(quad_rademacher, 300)
    assert abs(ours.result - quad.result) < 1e-15
    report.compare("Rademacher ψ(1), 300 digits", ours, "quad, 300 digits", quad, faster=10)


def corners(report):
    for activation in ("relu", "tanh"):
        usual = measure(hidden, activation, USUAL, 15, repeats=3)
        for rho, gap, r in product(("1e-6", "1", "1e6"), ("1", "1/2", "1e-12"), ("0", "2", "1e12")):
            ours = measure(hidden, activation, {"q": f"{rho}*(1 - {gap})", "r": r, "rho": rho}, 15)
            report.compare(f"{activation}, ρ = {rho}, 1 − q/ρ = {gap}, r = {r}", ours, "(0.5, 2, 1)", usual, slower=50)


if __name__ == "__main__":
    report = Report()
    for part in (baselines, corners):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part(report)
    report.finish()
