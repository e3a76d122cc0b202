"""Seeded random cases, in which an estimating method is judged by a closed form or by the certified method.

The long run: python tests/methods/random_cases.py FIRST_SEED COUNT [--hard] [--method mpmath]
With --hard, the features are narrow, far or badly scaled.
"""

import argparse
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import mpmath
from mpmath import exp, log, mpf, ncdf, npdf, pi, sqrt

import symglm as sg

# Enough for closed forms whose terms cancel over hundreds of orders of magnitude.
JUDGE_DIGITS = 700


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
    """`known` gives some true values by name, each with its error. Unless they are `enough`, a proof gives the rest."""

    family: str
    function: object
    source: object
    point: dict
    digits: int
    known: Callable = dict
    enough: bool = False

    def by(self, method, digits=None, seconds=None):
        options = {"digits": digits or self.digits, "method": method, "time_budget": seconds}
        return self.function(self.source, **self.point, **options)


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


def exactly(**values):
    return {name: (value, abs(value) / mpf(10) ** 40) for name, value in values.items()}


def enclosures(result):
    values = {"mean": result} if isinstance(result, sg.Value) else result._values()
    return {name: (value.mid, value.radius) for name, value in values.items()}


def scale(rng):
    """Mostly within the range of floats, even when it is squared."""
    reach = rng.choice([2, 8, 8, 30, 30, 170])
    return power(rng, -reach, reach)


def place(rng):
    return number(rng, *rng.choice([(-3, 3), (-3, 3), (-9, 9), (-45, 45)]))


def feature(rng):
    """A formula, and a function that gives its mean."""
    c, w, a = place(rng), power(rng, rng.choice([-4, -4, -9, -14]), 0), number(rng, 1, 60)
    u, C, W, A = f"((z - ({c}))/{w})", mpf(c), mpf(w), mpf(a)

    def bump():
        return W / sqrt(1 + W**2) * exp(-(C**2) / (2 + 2 * W**2))

    def ramp(corner):
        return npdf(corner) - corner * ncdf(-corner)

    def step(centre):
        return ncdf(-centre / sqrt(1 + W**2))

    def voigt(point):
        return W * sqrt(pi / 2) * (exp(point**2) * mpmath.erfc(point)).real

    return rng.choice(
        [
            *[(f"exp(-{u}^2/2)", bump)] * 3,
            (f"exp(-(z^2 - 2*({c})*z + ({c})^2)/(2*{w}^2))", bump),
            (f"{u}*exp(-{u}^2/2)", lambda: -bump() * C * W / (1 + W**2)),
            (f"Phi({u})", lambda: step(C)),
            (f"erfc({u}/sqrt(2))", lambda: 2 * ncdf(C / sqrt(1 + W**2))),
            (f"Phi({u}) - Phi({u} - 3)", lambda: step(C) - step(C + 3 * W)),
            (f"1/(1 + {u}^2)", lambda: voigt((W + 1j * C) / sqrt(2))),
            (f"Heaviside(1 - abs({u}))", lambda: ncdf(W - C) - ncdf(-W - C)),
            (f"relu(1 - abs({u}))", lambda: (ramp(C - W) - 2 * ramp(C) + ramp(C + W)) / W),
            (f"relu(z - ({c}))", lambda: ramp(C)),
            (f"exp({a}*z - {a}^2/2)", lambda: mpf(1)),
            (f"exp(-(z - 2*{a})^2/2 + {a}^2)", lambda: 1 / sqrt(2)),
            (f"cosh({a}*z/2)", lambda: exp(A**2 / 8)),
            (f"cos({a}*z)", lambda: exp(-(A**2) / 2)),
            (f"1 - cos({w}*z)", lambda: 1 - exp(-(W**2) / 2)),
            (f"exp({w}*z) - 1 - {w}*z", lambda: exp(W**2 / 2) - 1),
        ]
    )


def hard_mean(rng):
    (formula, mean), height = feature(rng), rng.choice(["1", scale(rng)])
    other, rest = rng.choice([("0", int), ("0", int), ("tanh(z)", int), ("z^2", lambda: 1), feature(rng)])
    source = f"{height}*({formula}) + {other}"
    return sg.expect, source, {}, lambda: exactly(mean=mpf(height) * mean() + rest()), True


@cache
def proved_once(function, source, *point):
    return enclosures(function(source, *point, digits=13))


# Each formula, and another with the same mean if that one is quicker to prove. U has the slope K.
SPELLINGS = dict.fromkeys(["log(Phi(U))", "log(sigmoid(U))", "1/cosh(U)^4", "1/cosh(U)", "sqrt(1 + U^2) - U"]) | {
    "log(cosh(U))": "softplus(2*U) - U - log(2)",
    "log(erfc(-U/sqrt(2))/2)": "log(Phi(U))",
    "exp(-U^2/2)/Phi(U)/sqrt(2*pi)": "z*log(Phi(U))/K",
    "exp(U)/(exp(U) + exp(-z))": "sigmoid(U + z)",
    "(exp(U) - exp(-U))/(exp(U) + exp(-U))": "tanh(U)",
    "sinh(U)/cosh(U)": "tanh(U)",
    "exp(U)/(1 + exp(U))^2": "sigmoid(U)*sigmoid(-U)",
    "log(exp(U) + exp(-U) + 2)": "2*softplus(U) - U",
    "exp(2*U)/(exp(2*U) + 2*exp(U) + 1)": "sigmoid(U)^2",
}


def hard_spelling(rng):
    """Ordinary functions whose parts overflow, underflow or cancel."""
    k, c, shape = rng.choice(["3", "30", "100"]), rng.choice(["0", "0.7"]), rng.choice(list(SPELLINGS))
    source, twin = (
        text.replace("U", f"({k}*(z - {c}))").replace("K", k) for text in (shape, SPELLINGS[shape] or shape)
    )
    return sg.expect, source, {}, lambda: proved_once(sg.expect, twin), True


def through_noise(r, rho_out, information, mmse):
    """From pairs of a value and its error."""
    psi = r * rho_out[0] / 2 - information[0], r * rho_out[1] / 2 + information[1]
    slope = (rho_out[0] - mmse[0]) / 2, (rho_out[1] + mmse[1]) / 2
    return {"psi": psi, "dpsi_dr": slope, "rho_out": rho_out, "mmse": mmse, "mutual_information": information}


def hard_peaks(rng):
    """Gaussian peaks so far apart that an observation tells which one it is from."""
    unit, r = rng.choice(["1", scale(rng)]), power(rng, -1, rng.choice([1, 8]))
    centres = ["0", power(rng, 3, 7), "-" + power(rng, 3, 5)][rng.choice([0, 0, 1]) : rng.choice([2, 2, 3])]
    peaks = [(rng.choice(["1", power(rng, -12, 3)]), c, rng.choice(["1", power(rng, -5, 1)])) for c in centres]
    source = f"density({' + '.join(f'{h}/{w}*exp(-(x/{unit} - ({c}))^2/(2*{w}^2))' for h, c, w in peaks)})"
    if rng.random() < 0.3:
        total = " + ".join(h for h, _, _ in peaks)
        source = f"mixture({', '.join(f'({h}/({total}), normal({c}*{unit}, std={w}*{unit}))' for h, c, w in peaks)})"

    def known():
        total, R, U = sum(mpf(h) for h, _, _ in peaks), mpf(r), mpf(unit)
        parts = [(mpf(h) / total, mpf(c), mpf(w) ** 2) for h, c, w in peaks]
        found = exactly(
            rho_out=U**2 * sum(p * (c**2 + v) for p, c, v in parts),
            information=sum(p * (log(1 + R * v) / 2 - log(p)) for p, _, v in parts),
            mmse=U**2 * sum(p * v / (1 + R * v) for p, _, v in parts),
        )
        return through_noise(R / U**2, **found)

    return sg.psi_prior, source, {"r": f"{r}/{unit}^2"}, known, True


def times(pair, factor):
    return pair[0] * factor, pair[1] * abs(factor)


def hard_law(rng):
    """A symmetric law, moved and stretched. It is judged by a proof at the usual scale."""
    w, c, r = scale(rng), rng.choice(["0", power(rng, 0, 10)]), rng.choice(["0.5", "20"])
    laws = ["density(exp(-U^4))", "density(exp(-abs(U)))", "density(1/cosh(U)^2)", "density(relu(1 - U^2))"]
    laws += ["laplace(W, mean=C*W)", "uniform(C*W - W, C*W + W)", "discrete({C*W - W: 1/2, C*W + W: 1/2})"]
    law = rng.choice(laws).replace("U", "(x/W - C)")

    def known():
        usual, W = proved_once(sg.psi_prior, law.replace("W", "1").replace("C", "0"), r), mpf(w)
        rho_out = times((usual["rho_out"][0] + mpf(c) ** 2, usual["rho_out"][1]), W**2)
        return through_noise(mpf(r) / W**2, rho_out, usual["mutual_information"], times(usual["mmse"], W**2))

    return sg.psi_prior, law.replace("W", w).replace("C", c), {"r": f"{r}/{w}^2"}, known, True


def hard_units(rng):
    """An ordinary layer in other units of input and output, and with an offset. Likewise."""
    a, s, offset = scale(rng), scale(rng), rng.choice(["0", "0", power(rng, 0, 12)])
    shape = rng.choice(["tanh(U)", "relu(U)", "sign(U)", "U*Phi(U)", "abs(U)", "erf(U)", "hard_tanh(U)", "U"])
    q, r = rng.choice([("0.5", "2"), ("0.9", "30")])
    is_hidden = rng.random() < 0.5

    def known():
        usual, A = proved_once(sg.psi_hidden, shape.replace("U", "z"), q, r, 1), mpf(a)
        found = {"mmse": times(usual["mmse"], A**2), "dpsi_dq": times(usual["dpsi_dq"], mpf(s) ** -2)}
        found |= {"rho_out": times(usual["rho_out"], A**2)} if offset == "0" else {}
        return found | {"mutual_information": usual["mutual_information"]}

    point = {"q": f"{q}*{s}^2", "rho": f"{s}^2"} | ({"r": f"{r}/{a}^2"} if is_hidden else {"noise": f"{a}^2/{r}"})
    source = f"{a}*({shape.replace('U', f'(z/{s})')} + {offset})"
    return sg.psi_hidden if is_hidden else sg.psi_output, source, point, known, True


def hard_bump(rng):
    """A line with a bump. It has closed forms at r = 0 and at q = ρ, and its second moment has one everywhere."""
    c, w, h, slope = place(rng), power(rng, -7, 0), rng.choice(["1", power(rng, -4, 12)]), rng.choice([0, 1])
    q, r = rng.choice(["0", "0.5", "0.99"]), rng.choice(["0"] * 9 + [power(rng, -1, 2)])
    q, r = ("1", power(rng, -1, 2)) if rng.random() < 0.2 else (q, r)

    def known():
        C, V, H, Q = mpf(c), mpf(w) ** 2, mpf(h), mpf(q)

        def mean_square(variance, height, width):
            """Of slope·t + height·exp(−(t − C)²/(2·width)), for a centred t."""
            first = sqrt(width / (width + variance)) * exp(-(C**2) / (2 * (width + variance)))
            second = sqrt(width / (width + 2 * variance)) * exp(-(C**2) / (width + 2 * variance))
            cross = 2 * slope * height * first * C * variance / (width + variance)
            return slope * variance + cross + height**2 * second

        rho_out, explained = mean_square(1, H, V), mean_square(Q, H * sqrt(V / (V + 1 - Q)), V + 1 - Q)
        if q != "1":
            return exactly(rho_out=rho_out, **({"mmse": rho_out - explained} if r == "0" else {}))
        # At full overlap, the slope in q is r/2 times the mean square slope of the activation.
        first, second = (sqrt(V / (V + k)) * exp(-(C**2) / (2 * V / k + 2)) for k in (1, 2))
        own = H**2 * second * (C**2 / (V + 2) ** 2 + 1 / (V * (V + 2)))
        return exactly(rho_out=rho_out, dpsi_dq=mpf(r) / 2 * (slope + 2 * slope * H * first * C / (V + 1) + own))

    source = f"{slope}*z + {h}*exp(-(z - ({c}))^2/(2*{w}^2))"
    return sg.psi_hidden, source, {"q": q, "r": r, "rho": 1}, known, r == "0" or q == "1"


def hard_monotone(rng):
    """With no noise the output reveals z, and its entropy is that of z plus the mean logarithm of the slope."""
    a, k, c, rho = scale(rng), power(rng, -2, 2), place(rng), power(rng, -3, 3)
    share, u = rng.choice(["0", "0.5", "0.999999"]), f"({k}*(z - ({c})))"

    def known():
        K, C, R = mpf(k), mpf(c), mpf(rho)
        logs = {"U": 0, "exp(U)": -K * C, "Phi(U)": -(K**2) * (R + C**2) / 2 - log(2 * pi) / 2}
        v = R * (1 - mpf(share))
        return exactly(psi=-log(2 * pi * mpmath.e * v) / 2 - log(mpf(a) * K) - logs[shape], dpsi_dq=1 / (2 * v))

    shape = rng.choice(["U", "exp(U)", "Phi(U)", "Phi(U)"])
    return sg.psi_output, f"{a}*{shape.replace('U', u)}", {"q": f"{share}*{rho}", "rho": rho}, known, True


def hard_labels(rng):
    """A rare or narrow event, seen with no noise and no overlap."""
    c, w, rho = place(rng), power(rng, -10, 1), rng.choice(["1", scale(rng)])
    u = f"((z/sqrt({rho}) - ({c}))/{w})"
    shapes = [f"Heaviside(1 - abs({u}))", f"bernoulli(p=exp(-{u}^2/2))", f"bernoulli(p=Phi({u}))"]
    kind = rng.randrange(len(shapes))

    def known():
        C, W = mpf(c), mpf(w)
        bump = W / sqrt(1 + W**2) * exp(-(C**2) / (2 + 2 * W**2))
        p = [ncdf(W - C) - ncdf(-W - C), bump, ncdf(-C / sqrt(1 + W**2))][kind]
        return exactly(rho_out=p, psi=p * log(p) + (1 - p) * mpmath.log1p(-p))

    return sg.psi_output, shapes[kind], {"q": 0, "rho": rho}, known, True


def hard_clusters(rng):
    """Two close components far from a third. Any distance that no noise bridges gives the same errors."""
    gap, r, c = rng.choice(["0.3", "2"]), rng.choice(["1", "30"]), power(rng, 2, rng.choice([8, 20]))
    law = rng.choice(["discrete({0: 1/2, C: 1/4, C + G: 1/4})", "mixture((0.5, 0), (0.25, normal(C)), (0.25, C + G))"])
    steps = "C*Heaviside(z) + G*Heaviside(z - 1)"
    function, source, point = rng.choice([(sg.psi_prior, law, {}), (sg.psi_hidden, steps, {"q": "0.5", "rho": 1})])
    source = source.replace("G", gap)

    def known():
        usual = proved_once(function, source.replace("C", "100"), *(("0.5", r, 1) if point else (r,)))
        return {name: usual[name] for name in usual.keys() & {"mmse", "mutual_information", "dpsi_dq"}}

    return function, source.replace("C", c), point | {"r": r}, known, True


def hard_layer(rng):
    """An ordinary activation with a sharp feature, judged by a proof."""
    u = f"((z - ({number(rng, -3, 3)}))/{power(rng, -5, -1)})"
    sharp = rng.choice([f"tanh({u})", f"1/(1 + {u}^2)", f"sigmoid({u}) - sigmoid({u} - 5)", f"relu(1 - abs({u}))"])
    point = {"q": rng.choice(["0", "0", "0.5", "1"]), "rho": 1, "noise": power(rng, -2, 0)}
    return sg.psi_output, f"{rng.choice(['0', 'z', 'tanh(z)'])} + {sharp}", point, dict, False


HARD = {hard_mean: 30, hard_spelling: 8, hard_peaks: 12, hard_law: 8, hard_units: 12, hard_bump: 10}
HARD |= {hard_monotone: 8, hard_labels: 8, hard_clusters: 4, hard_layer: 3}


def draw_hard(seed):
    rng = random.Random(seed)
    (family,) = rng.choices(list(HARD), list(HARD.values()))
    with mpmath.workdps(JUDGE_DIGITS):
        function, source, point, known, enough = family(rng)
    return Case(family.__name__, function, source, point, 10 if function is sg.expect else 6, known, enough)


def excluded(truths, estimates):
    """The names of the values whose two enclosures are disjoint."""

    def apart(first, second):
        if not (mpmath.isfinite(first[0]) and mpmath.isfinite(second[0] + second[1])):
            return first[0] != second[0] or second[1]
        return abs(mpmath.fsub(first[0], second[0], exact=True)) > first[1] + second[1]

    return [name for name, truth in truths.items() if apart(truth, estimates[name])]


def outcome(case, method="float", seconds=None):
    """The verdict is "right", "wrong", "refused" or "unjudged". The estimate and the proof each get `seconds`."""
    try:
        estimates = enclosures(case.by(method, seconds=seconds))
    except (sg.AccuracyError, sg.InputError) as error:
        return "refused", f"{type(error).__name__}: {error}"
    with mpmath.workdps(JUDGE_DIGITS):
        truths, verdict = case.known(), "right" if case.enough else "unjudged"
    if not case.enough:
        with suppress(sg.AccuracyError):
            truths, verdict = enclosures(case.by("certified", seconds=seconds)) | truths, "right"
    if names := excluded(truths, estimates):
        return "wrong", [(name, mpmath.nstr(truths[name], 17), mpmath.nstr(estimates[name], 17)) for name in names]
    return verdict, ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--hard", action="store_true")
    parser.add_argument("--method", default="float")
    parser.add_argument("--seconds", type=float, help="the time budget of each estimate and of each proof")
    options, totals = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.count):
        case, start = (draw_hard if options.hard else draw)(seed), time.process_time()
        verdict, detail = outcome(case, options.method, options.seconds)
        totals[verdict] += 1
        seconds = time.process_time() - start
        print(seed, verdict, f"{seconds:.1f} s", case.family, case.source, case.point, case.digits, detail, flush=True)
    print(dict(totals))
    sys.exit(bool(totals["wrong"]))
