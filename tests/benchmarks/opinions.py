"""The cost of one evaluation by the two uncertified methods.

Run: python tests/benchmarks/opinions.py
"""

from harness import measure

CALLS = 20
CASES = {
    "Rademacher prior, r = 2": ("rademacher", "0", "0", "1/2"),
    "noiseless sign": ("sign(z)", "1/2", "1/2", "0"),
    "ReLU, r = 2": ("relu", "1/2", "1/2", "1/2"),
    "tanh, r = 2": ("tanh", "1/2", "1/2", "1/2"),
}


def _source(text):
    import symglm as sg

    return sg.Distribution(text) if text == "rademacher" else sg.Channel(text)


def in_floats(text, *point):
    from fractions import Fraction

    from symglm.methods.floats import kernel

    observe, (q, v, noise) = kernel(_source(text)).observe, (float(Fraction(number)) for number in point)
    observe(q, v, noise)
    return lambda: [observe(q, v, noise) for _ in range(CALLS)]


def by_mpmath(text, *point):
    import sympy as sp
    from flint import arb

    from symglm.methods.mpmath import observe
    from symglm.methods.protocol import Point
    from symglm.proof.protocol import Tolerances

    source, allowed = _source(text), arb("1e-16")
    return lambda: str(observe(source, Point(*map(sp.Rational, point)), Tolerances(allowed, allowed, allowed)))


if __name__ == "__main__":
    print("| Channel | `float` | `mpmath` |\n|---|---|---|")
    for name, case in CASES.items():
        quick, precise = measure(in_floats, *case).seconds / CALLS, measure(by_mpmath, *case).seconds
        print(f"| {name} | {1000 * quick:.2g} ms | {precise:.2g} s |", flush=True)
