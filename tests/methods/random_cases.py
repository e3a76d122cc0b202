"""Seeded random (channel, regime) cases, each certified and compared with the float method.

The long run: python tests/methods/random_cases.py FIRST_SEED COUNT
"""

import random
import sys
import time
from collections import Counter
from dataclasses import dataclass

import mpmath

import symglm as sg


def number(rng, low, high):
    return f"{rng.uniform(low, high):.2f}"


def power(rng, low, high):
    return f"{rng.randint(1, 9)}e{rng.randint(low, high - 1)}"


def smooth(rng):
    u = f"{number(rng, 0.3, 2)}*z + {number(rng, -1, 1)}" if rng.random() < 0.6 else "z"
    names = ["tanh", "erf", "sigmoid", "softplus", "gelu", "silu", "atan", "asinh", "elu"]
    shapes = [*(name + "(U)" for name in names), "(U)/(1 + abs(U))", "(U)/sqrt(1 + (U)^2)", "exp(-(U)^2)"]
    return rng.choice(shapes).replace("U", u)


def kinked(rng):
    a, b = number(rng, 0.1, 1.5), number(rng, -1, 1)
    shapes = ["relu(z)", "abs(z - B)", "max(z, A*z - A)", "clip(z, -A, sqrt(2))", "relu(z + B) + A*sign(z)"]
    return rng.choice([*shapes, "sign(z)*relu(abs(z) - A)", "min(z^2, A)"]).replace("A", a).replace("B", f"({b})")


def stepped(rng):
    a = number(rng, 0.3, 1.5)
    return rng.choice(["sign(z)", f"sign(z - {a})", f"sign(z^2 - {a})", f"clip(floor(z/{a}), -2, 1)"])


def continuous_law(rng):
    a = number(rng, 0.2, 1)
    named = [f"uniform(low=-{a}, high=1)", f"laplace(scale={a})", f"exponential(rate=1/{a})", f"logistic(scale={a})"]
    return rng.choice([*named, f"mixture((0.8, normal(var={a})), (0.2, normal(mean=1, var=3)))"])


def prior(rng):
    a = number(rng, 0.1, 0.9)
    atoms = ["rademacher", f"bernoulli(p={a})", f"discrete({{-2: {a}/2, 0.5: {a}/2, 1: 1 - {a}}})"]
    sparse = [f"gauss_bernoulli(p={power(rng, -9, 0)})", f"bernoulli(p={power(rng, -9, 0)})"]
    densities = [
        f"density(1 - x^2, low=-{a}, high=1)",
        "density(exp(-x^4))",
        f"mixture(({a}, 0), (1 - {a}, laplace()))",
    ]
    return rng.choice([*atoms, *sparse, *sparse, *densities, continuous_law(rng), continuous_law(rng)])


def overlap(rng, extreme):
    rho = power(rng, -6, 6) if extreme and rng.random() < 0.5 else number(rng, 0.3, 3)
    gap = rng.choice(["0", "1", power(rng, -12, 0), power(rng, -12, 0)]) if extreme else number(rng, 0.1, 0.9)
    return {"q": f"{rho}*(1 - {gap})", "rho": rho}


@dataclass(frozen=True)
class Case:
    family: str
    function: object
    source: object
    point: dict
    digits: int

    def by(self, method, digits=None):
        return self.function(self.source, **self.point, digits=digits or self.digits, method=method)


def draw(seed):
    rng = random.Random(seed)
    digits, extreme = rng.randint(3, 9), rng.random() < 0.6
    r = rng.choice(["0", *[power(rng, -6, 12)] * 7]) if extreme else power(rng, -1, 1)
    family = rng.choice(["prior"] * 3 + ["kinked", "smooth", "noiseless"] * 2 + ["discrete", "labels", "continuous"])
    if family == "prior":
        return Case(family, sg.psi_prior, prior(rng), {"r": r}, digits)
    if family == "noiseless":
        monotone = rng.choice(["tanh(z)", "elu(z)", "z^2", "z + z^3"])
        formula = rng.choice([stepped(rng), stepped(rng), kinked(rng), monotone])
        return Case(family, sg.psi_output, formula, overlap(rng, extreme), digits)
    if family == "labels":
        a = number(rng, 0.5, 3)
        likelihoods = [f"rademacher(p=sigmoid({a}*z))", f"poisson(rate={a}*sigmoid(z))", f"bernoulli(p=Phi(z - {a}))"]
        steps = sg.Channel("sign(z + A)", {"A": continuous_law(rng)})
        return Case(family, sg.psi_output, rng.choice([*likelihoods, steps]), overlap(rng, extreme), digits)
    if family == "continuous":
        formula = rng.choice(["z + A", "A*tanh(z)", "relu(z + A)", "tanh(z + A)", "(1 + A)*relu(z)", "max(z, A)"])
        point = overlap(rng, False) | {"r": power(rng, -1, 0)}
        return Case(family, sg.psi_hidden, sg.Channel(formula, {"A": continuous_law(rng)}), point, min(digits, 5))
    source = smooth(rng) if family == "smooth" else rng.choice([kinked, kinked, stepped])(rng)
    if family == "discrete":
        law = rng.choice([f"bernoulli(p={number(rng, 0.1, 0.9)})", f"rademacher(p={number(rng, 0.5, 0.99)})"])
        source = sg.Channel(f"A*({source}) + {number(rng, 0, 0.5)}*B", {"A": law, "B": "normal()"})
    if r != "0" and rng.random() < 0.3:
        return Case(family, sg.psi_output, source, overlap(rng, extreme) | {"noise": f"1/{r}"}, digits)
    return Case(family, sg.psi_hidden, source, overlap(rng, extreme) | {"r": r}, digits)


def excluded(proved, other):
    """The names of the values whose two enclosures are disjoint."""

    def apart(first, second):
        if not (mpmath.isfinite(first.mid) and mpmath.isfinite(second.mid)):
            return first.mid != second.mid
        return abs(mpmath.fsub(first.mid, second.mid, exact=True)) > first.radius + second.radius

    return [name for name, value in proved._values().items() if apart(value, getattr(other, name))]


def outcome(case):
    try:
        proved = case.by("certified")
    except sg.AccuracyError as error:
        return "refused", str(error)
    try:
        other = case.by("float")
    except sg.AccuracyError as error:
        return "unchecked", str(error)
    if names := excluded(proved, other):
        return "excluded", [(name, getattr(proved, name), getattr(other, name)) for name in names]
    return "agreed", ""


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    totals = Counter()
    for seed in range(first, first + count):
        case, start = draw(seed), time.process_time()
        verdict, detail = outcome(case)
        totals[verdict] += 1
        seconds = time.process_time() - start
        print(seed, verdict, f"{seconds:.1f} s", case.family, case.source, case.point, case.digits, detail, flush=True)
    print(dict(totals))
    sys.exit(bool(totals["excluded"]))
