"""The certified scalars: at the usual point, to many digits, and in extreme regimes."""

from itertools import product

from baselines import quad_rademacher, unit
from harness import measure

USUAL = {"q": "1/2", "r": "2", "rho": "1"}


def loaded():
    import symglm
    import symglm.methods.certified
    import symglm.methods.floats
    import symglm.methods.mpmath
    import symglm.methods.scalars

    return symglm


def hidden(activation, point, digits, method="certified"):
    sg = loaded()
    return lambda: float(sg.psi_hidden(activation, **point, digits=digits, method=method).psi)


def rademacher(digits):
    sg = loaded()
    return lambda: float(sg.psi_prior("rademacher", r=1, digits=digits).psi)


def scalars(report):
    for digits, faster in ((15, 50), (30, 10)):
        for activation in ("relu", "tanh", "silu"):
            ours = measure(hidden, activation, USUAL, digits, repeats=3)
            assert activation != "relu" or abs(ours.result - unit().result) < 1e-13
            report.compare(f"{activation}, {digits} digits", ours, "B", unit(), faster=faster)


def digits(report):
    for activation, count in (("relu", 100), ("tanh", 60)):
        report.compare(
            f"{activation}, {count} digits", measure(hidden, activation, USUAL, count), "B", unit(), slower=60
        )
    ours, quad = measure(rademacher, 300, repeats=3), measure(quad_rademacher, 300)
    assert abs(ours.result - quad.result) < 1e-15
    report.compare("Rademacher ψ(1), 300 digits", ours, "`mpmath.quad`", quad, faster=10)


def corners(report):
    regimes = list(product(("1e-6", "1", "1e6"), ("1", "1/2", "1e-12"), ("0", "2", "1e12")))
    for activation in ("relu", "tanh"):
        runs = {
            f"{activation} at ρ = {rho}, 1 − q/ρ = {gap}, r = {r}": measure(
                hidden, activation, {"q": f"{rho}*(1 - {gap})", "r": r, "rho": rho}, 15
            )
            for rho, gap, r in regimes
        }
        slowest = max(runs, key=lambda work: runs[work].seconds)
        report.compare(slowest, runs[slowest], "B", unit(), faster=3)
