"""Formulas that invite a false certificate. Case k depends on k alone."""

import random
import re
from typing import NamedTuple

# <name> stands for one of the alternatives of that rule. Within an alternative it is the same text each time,
# and <name2> is another draw.
RULES = {
    "c": "0; 1; 1; -1; 2; -2; 1/2; -1/2; 1/4; 3/2; 1/3; 0.7; -1.3; sqrt(2); pi/4",
    "k": "1; 2; 3; 1/2; 1/4; 3/2; 0.3",
    "n": "2; 3; 4",
    "half": "1/2; 3/2; 5/2; 7/2; 21/2; 1/3; 4/3; 0.75",
    "high": "3/2; 9/2; 13/2; 17/2; 21/2; 25/2",
    "rel": ">; <; >=; <=",
    "u": "z; z; (z - 1); (z + 1); (z - <c>); (z - <c>); (<c> - z); (2*z - <c>); (z/2 + <c>)",
    "v": "<u>; <u>; <u>; <u>; (z^2 - <k>); (abs(z) - <k>); (exp(z) - <k>)",
    "smooth": "<u>; <u>; z^2; z^3; tanh(<u>); exp(<u>/2); sin(<u>); erf(<u>); atan(<u>); sigmoid(<u>); <c>",
    "named": "relu; relu6; leaky_relu; hard_tanh; hard_sigmoid; sign; abs; door; tanh; erf; sigmoid; softplus; elu;"
    "gelu; silu; softsign; mish",
    "bounded": "atan; atan; tanh; erf; sigmoid; softsign; hard_tanh",
    "step": "sign(<x>); (<x> <rel> 0); (<x> <rel> 0); (<x> <rel> <c>); heaviside(<x>); heaviside(<x>, <c>)",
    "switch": "<step>; <step>; <step>; <step>*<smooth>; clip(<x>, -1, <k>); abs(<bounded>(<x>));"
    "Piecewise((<smooth>, <x> <rel> <c>), (<smooth2>, True)); max(<bounded>(<x>), <c>); floor(<bounded>(<x>))",
    "pole": "1/<v>; coth(<u>); coth(<u>); csch(<u>); 1/tanh(<u>); 1/sinh(<u>); 1/erf(<u>); 1/atan(<u>); 1/<u>^<n>;"
    "1/expm1(<u>); <u>/<u2>; cosh(<u>)/sinh(<u>); (1/<u> + <c>*z); (coth(<u>) - <c>); tan(<u>); cot(<u>); sec(<u>)",
    "jump": "atan(1/<v>); atan(1/<u>); tanh(1/<u>); atan(coth(<u>)); sigmoid(1/<u>); erf(1/<u>); abs(<u>)/<u>;"
    "sqrt(<u>^2)/<u>; (atan(<u>) + atan(1/<u>)); <u>/sqrt(<u>^2); acos(<u>/abs(<u>)); sign(<u>); (<u> > 0)",
    "sloped": "<jump>; (<jump> + z/10); (<jump> - <k>*z); (<jump> + <smooth>); <jump>*<u>",
    "folded": "atan(tan(<w>)); atan(tan(<w>)); asin(sin(<w>)); acos(cos(<w>)); atan(cot(<w>)); asin(cos(<w>));"
    "arctan(sin(<w>)/cos(<w>)); 2*atan(tan(<w>/2)); acosh(cosh(<w>)); mod(<w>, <n>); 2*atan(sin(<w>)/(1 + cos(<w>)))",
    "w": "z; z; z; <u>",
    "unfolded": "(<folded> - z); (<folded> - z/2); (<folded> - <u>); <folded>",
    "partial": "<y>^(<half>); <y>^(<half>); sqrt(<y>); log(<y>); <y>*log(<y>); sqrt(<y>)^<n>; exp(log(<y>)/2); <y>^<y>;"
    "log1p(sqrt(<y>)); acosh(1 + <y>); sqrt(<y>)*sqrt(<y>^3); log(<y>^2) - log(<y>); asin(1/(1 + <y>))",
    "guarded": "Piecewise((<partial>, <y> > 0), (<smooth>, True)); Piecewise((<c>, <y> <= 0), (<partial>, True));"
    "Piecewise((<partial>, <y> > 0), (0, True)); Piecewise((<partial>, (<y> > 0) & (<y> < <k>)), (0, True))",
    "zero": "(sin(<u>)^2 + cos(<u>)^2 - 1); (cosh(z)^2 - sinh(z)^2 - 1); (log(exp(<u>)) - <u>); (log(6) - log(2) -"
    " log(3)); (tanh(<u>) - 2*sigmoid(2*<u>) + 1); (Phi(<u>) + Phi(-<u>) - 1); (erf(<u>) + erfc(<u>) - 1);"
    "(softplus(<u>) - softplus(-<u>) - <u>); (relu(<u>) - relu(-<u>) - <u>); (abs(<u>) - sqrt(<u>^2));"
    "((z + 1)^2 - z^2 - 2*z - 1); (sin(2*z) - 2*sin(z)*cos(z)); (asinh(sinh(<u>)) - <u>); relu(<u>)*relu(-<u>);"
    "(gelu(z) - z*(1 + erf(z/sqrt(2)))/2); (atan(1/2) + atan(1/3) - pi/4); (cbrt(<u>)^3 - <u>); sin(pi*floor(z))",
    "flat": "<zero>; <zero>; relu(<u>); (abs(<u>) - <u>); (sqrt(<u>^2) + <u>); min(<u>, 0); (<zero> + 1e-9*<u>);"
    "(atan(<u>) + atan(1/<u>) - pi/2); (log(<u>^2) - 2*log(abs(<u>))); (tanh(<n>*z) - 1); (floor(z) + ceil(-z))",
    "double": "<u>^2; (z^2 - 2*z + 1); (z^2 - 2*z + 1 - 1e-<n>); (1 - cos(<u>)); (cosh(<u>) - 1); (exp(<u>) - 1 - <u>);"
    "(<u> - tanh(<u>)); (z^3 - 3*z + 2); <u>^2*<u2>; (<u>^2 - 1e-6); (sin(<u>) - 1); <u>*erf(<u>); (sin(<u>) - <u>)",
    "at": "<y>; -<y>; tanh(<y>); expm1(<y>); <y>^3; erf(<y>); (Phi(<y>) - 1/2); sinh(<y>); (<y> + 1e-<n>); cbrt(<y>);"
    "(sigmoid(<y>) - 1/2); <y>*(1 + z^2); (<y> + atan(<y>)); 1/<y>; (softplus(<y>) - log(2))",
    "whole": "floor(<u>); ceil(<u>); round(z); (z > <c>); sign(<u>); floor(abs(z)); (1 + (z > <c>)); 2*heaviside(<u>)",
    "power": "(-1)^<whole>; (-<k>)^floor(<u>); <u>^(1 + (z > <c>)); <k>^<u>; abs(<u>)^sigmoid(z); (1 + z^2)^tanh(<u>);"
    "<bounded>(<u>^<whole>); (<u>^2)^(1/2 + (z > 0)); tanh(<u>)^floor(abs(z)); cos(z)^floor(abs(<u>))",
    "discrete": "bernoulli(0.3); rademacher(); rademacher(p=0.8); discrete({0: 1/4, 1: 1/4, 2: 1/2});"
    "discrete({-1: 1/3, 1/2: 1/3, 3: 1/3}); discrete({1: 1/2, 2: 1/4, 3: 1/4})",
    "continuous": "uniform(); uniform(1, 3); uniform(1, 3); uniform(-1, 1); uniform(0, 4); normal(); exponential()",
    "mixed": "(z - A); A*<u>; coth(z - A); 1/(A*z - 1); <u>^A; abs(<u>)^A; A/<u>; (A*<jump> + z/10); (z^2 - A);"
    "(A*relu(<u>)); (atan(tan(z)) - A*z); (A*z - abs(z)); <u>^floor(A); (A^2 - A)*z; (-1)^A*<u>",
}
# A family has a share of the cases, a rule for the formula, and rules for the x and y that all its parts share.
FAMILIES = {
    "pole in a switch": (12, "<switch>", "<pole>"),
    "jump in a switch": (10, "<switch>; <switch>; abs(<x>); relu(<x>); <x>", "<sloped>"),
    "inverse of a periodic function": (5, "<switch>; abs(<x>); abs(<x>); relu(<x>); <x>^2", "<unfolded>"),
    "real on its own piece": (9, "<x>; <x>; <x>^2; <x>*<smooth>; <step>; abs(<x>)", "<guarded>"),
    "not real everywhere": (3, "<x>; <x>^2; <step>; (<y> > 0)*<x>; <x> - <x>; <x>/<x>; 0*<x>", "(<partial>); 1/<flat>"),
    "variable exponent": (6, "<x>; <x>; <step>", "(<power>)"),
    "zero in disguise": (11, "<switch>; <step>; heaviside(<x>, <smooth>); floor(<x>); (<x> == 0) + z", "<flat>"),
    "double root": (7, "<switch>; <step>; sqrt(abs(<x>)); <bounded>(1/<x>)", "<double>"),
    "coincident breakpoints": (
        8,
        "sign(<at>)*sign(<at2>); (<at> > 0) - (<at2> >= 0); (<at> >= 0) & (<at2> <= 0); (<at> > 0) | (<at2> > 0);"
        "sign(relu(<at>) - relu(<at2>)); heaviside(<at>)*abs(<y>); sign(<at>/<at2>); heaviside(relu(<y>), sign(<at>))",
        "z",
    ),
    "discrete variable": (9, "<switch>; <step>; <step>; A*<step>; A*<guarded>; <guarded>^2 + A", "<mixed>"),
    "continuous variable": (
        4,
        "<u>^floor(A) <rel> 0; <u>^ceil(A) <rel> 0; sign(z - A); A*<guarded>;"
        "Piecewise((A*z^(<high>), z > 0), (0, True)); Piecewise((A*<y>^(<high>), <y> > 0), (0, True));"
        "Piecewise((A + <partial>, <y> > 0), (0, True)); (-1)^floor(A)*<smooth>; sign(A*<u>); coth(A - <c>) > 0;"
        "atan(tan(A)) - A + z; sign(1/(z - A)); relu(<u> + A); (abs(A)/A > 0)*<smooth>; sign(<u>*floor(A))",
        "z",
    ),
    "ordinary": (6, "<named>(<u>); <named>(<u>)^2; <named>(<named2>(<u>)); <named>(z)*<smooth>", "z"),
    "entropy": (
        4,
        "heaviside(<x>, <u>); heaviside(relu(<u>), <u2>); heaviside(<x>, z); <step>; <step> + sign(<u>); <x>;"
        "Piecewise((<u>, <x> > 0), (<c>, True)); <step>*z; floor(<bounded>(<u>)); max(<x>, <c>)",
        "<flat>; <jump>; relu(<u>); <u>; coth(<u>)",
    ),
    "slope": (
        4,
        "<x>; <x>; <x>*<y>; <x> + <smooth>; tanh(z + <x>); <x>^2; <named>(<x>)",
        "<jump>; <folded>; sign(<at>); heaviside(<flat>, z); <named>(<y>); <guarded>; (sign(<y>) - sign(<at>))",
    ),
    "second moment": (2, "<x>; <x>; <x> + <smooth>", "<guarded>; <jump>; <unfolded>; (<power>); sign(<pole>)"),
}
QUESTIONS = ("entropy", "slope", "second moment")


class Case(NamedTuple):
    family: str
    question: str
    text: str
    random: dict
    digits: int


def case(seed):
    chance = random.Random(seed)

    def draw(rule, shared):
        drawn = dict(shared)

        def part(match):
            if match[1] not in drawn:
                drawn[match[1]] = draw(RULES[match[1].rstrip("2")], shared)
            return drawn[match[1]]

        return re.sub(r"<([a-z]+2?)>", part, chance.choice(rule.split(";")).strip())

    [family] = chance.choices(list(FAMILIES), [share for share, _, _ in FAMILIES.values()])
    _, formula, inner = FAMILIES[family]
    shared = {"y": draw("<u>", {})}
    text = draw(formula, shared | {"x": draw(inner, shared)})
    laws = {"A": draw(RULES[family.split()[0]], {})} if "A" in text else {}
    is_costly = family in ("continuous variable", "entropy")
    return Case(
        family,
        family if family in QUESTIONS else "mean",
        text,
        laws,
        chance.choice((3, 4)) if is_costly else chance.randint(4, 6),
    )
