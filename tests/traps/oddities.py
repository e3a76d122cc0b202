"""Commands with odd but legal input, which invite a crash or a hang. Command k depends on k alone."""

import json
import random
import re

from symglm import limits
from tests.traps.generator import RULES, case

# As in the generator of traps, except that every <name> is a new draw.
ODD_RULES = RULES | {
    "big": "1e6; 1e17; 1e30; 10^110; 1e160; 1e300; 1e309; 1e999; 2^1024; exp(700); exp(2000); pi^200; cosh(300); 300",
    "small": "1e-9; 1e-17; 1e-40; 1e-160; 1e-300; 1e-330; 1e-999; exp(-800); erfc(30); Phi(-40); (1 - tanh(300))",
    "number": "<big>; <big>; <small>; <small>; <c>; -<big>; (1 + <small>); <function>(<big>); <function>(<small>);"
    "<function>(<function>(<big>)); <function>(<function>(<c>)); 0." + "142857" * 160,
    "function": "<named>; <named>; exp; sin; cos; tan; asin; acos; atan; sinh; cosh; asinh; acosh; atanh; log; sqrt;"
    "cbrt; erfc; Phi; floor; ceil; round; sech; coth; expm1; log1p; heaviside",
    "total": "<named>; <named>; sin; cos; atan; asinh; Phi; cbrt; round; sech; erfc",
    "exponent": "7; 16; 30; 64; 65; 100; 199; 200; -1; -200; 1/199; 0.00000001; 199/2; pi; <small>; 0",
    "scaled": "z; <u>; z*<number>; z*<number>; (z + <number>); (z + <number>); (z/<big> - <number>); <u>^<exponent>",
    "odd": "<scaled>; <total>(<scaled>); <total>(<scaled>); <function>(<scaled>); <total>(<u>)*<number>; He30; He17;"
    "(<total>(<scaled>) + <number>); <scaled>^<exponent>; abs(<scaled>)^(<exponent>); <number>^z; <number>; 0*z;"
    "(<number>*<smooth> <rel> <smooth>); (<odd> <rel> <number>); <total>(<odd>); <odd>*<odd>; (<odd> - <odd>);"
    "max(<odd>, <odd>); clip(<scaled>, -<small>, <big>); mod(z, <number>); <total>(1/<total>(<u>)); <zero>; <flat>;"
    "Piecewise((<odd>, z <rel> <number>), (<odd>, True)); hermite(30, <scaled>); <folded>",
    "size": "<big>; <small>; <k>; <k>",
    "chance": "<small>; 1 - <small>; 0; 1; 0.3; sigmoid(<number>)",
    "law": "normal(); rademacher; normal(mean=<number>, var=<size>); normal(var=0); rademacher(p=<chance>);"
    "gauss_bernoulli(p=<chance>, var=<size>); bernoulli(<chance>); discrete({<number>: 1/2, <number>: 1/2});"
    "uniform(<number>, <big>); uniform(1, 1 + <small>); laplace(scale=<size>, mean=<number>); exponential(<size>);"
    "logistic(scale=<size>); mixture((1e-300, normal(var=<size>)), (1 - 1e-300, <number>)); density(<size>, 0, <size>);"
    "density(exp(-abs(x)^(<exponent>))); density(x^(<exponent>), 0, <size>); density(exp(-<size>*(x - <number>)^2));"
    "density(<total>(x)^2, -<size>, <size>); density(1/(1 + x^200))",
    "likelihood": "poisson(rate=abs(<odd>)); bernoulli(p=sigmoid(<odd>)); normal(mean=<odd>, var=<size>);"
    "normal(var=(<odd>)^2); laplace(scale=<size>, mean=<scaled>); rademacher(p=Phi(<scaled>))",
    "random": "A*<scaled>; <total>(z + A); A + <odd>; A*<total>(z); A^<exponent>*z; z <rel> A",
    "usual": "z; relu; tanh; sign; abs; z^2",
    "width": "<size>; <size>; 1e100; 1e-100; 2; 2",
    "level": "0; <big>; <small>; 1; 1; 1; 0.1",
    "share": "0; 1; 1; 1/2; 1/2; <small>; 1 - <small>",
}


def command(seed, model_path):
    """The arguments. A model, if there is one, is saved at `model_path`."""
    chance = random.Random(seed)

    def draw(rule):
        return re.sub(r"<([a-z]+)2?>", lambda name: draw(ODD_RULES[name[1]]), chance.choice(rule.split(";")).strip())

    def channel():
        kind = chance.choices(["odd", "trap", "deep", "random", "likelihood", "usual"], [10, 3, 1, 2, 1, 2])[0]
        if kind == "trap":
            return case(seed)[2:4]
        if kind == "deep":
            links = [draw("<total>(; <total>(; tanh(1 +; (1 + z*; 1/(2 + sin(") for _ in range(limits.NESTING // 2)]
            text = "".join(links[: chance.choice((4, 8, 12, 20))]) + "z"
            return text + ")" * text.count("("), {}
        return draw(f"<{kind}>"), {"A": draw("<law>")} if kind == "random" else {}

    verb = chance.choices(["expect", "eval", "derive", "solve"], [3, 4, 2, 2])[0]
    kind = chance.choice(("hidden", "hidden", "output", "output", "prior", *["model"] * (verb == "derive")))
    text, laws = channel()
    subject = [text, *(word for law in laws.values() for word in ("--random", f"A={law}"))]
    options = [
        "--method",
        draw("certified; certified; certified; float; mpmath"),
        "--digits",
        draw("1; 4; 4; 15; 1000"),
    ]
    if verb == "derive":
        options = ["--format", draw("text; latex" if kind == "model" else "text; latex; python")]
    if verb == "solve" or kind == "model":
        # An odd activation is often refused before the odd widths and noise are reached.
        first = (text, laws) if chance.random() < 0.5 else (draw("<usual>"), {})
        layers = [first, *[(draw("<usual>"), {})] * (chance.random() < 0.25)]
        lines = [f'prior = "{draw("<law>; normal(); rademacher")}"', f'noise = "{draw("<level>")}"']
        for formula, random_variables in layers:
            lines += [
                "[[layer]]",
                f"activation = {json.dumps(formula)}",
                f'alpha = "{draw("<width>")}"',
            ]
            lines += [f'random.A = "{law}"' for law in random_variables.values()]
            lines += ['weights = "orthogonal"'] * (chance.random() < 0.15)
        model_path.write_text("\n".join(lines))
        return [verb, *["model"] * (verb == "derive"), str(model_path), *options]
    if verb == "expect":
        return [verb, *subject, *options]
    rho = draw("1; 1; <size>")
    point = {"--q": f"({draw('<share>')})*{rho}", "--rho": rho} if kind != "prior" else {}
    point["--noise" if kind == "output" else "--r"] = draw("<level>")
    flags = [word for pair in point.items() for word in pair] if verb == "eval" else []
    return [verb, kind, *([draw("<law>")] if kind == "prior" else subject), *flags, *options]
