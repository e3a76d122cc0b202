"""Evaluates a formula as typed, in floats or in mpmath, with no algebra and no code of symglm. NaN is undefined."""

import ast
import functools
import operator

import mpmath
import numpy as np
from scipy import special

MP = mpmath.mp.clone()
MP.dps = 120

# Of docs/language.md, by the first argument u and the others v and w.
DEFINITIONS = {
    "linear identity": "u",
    "abs": "u*sign(u)",
    "sgn": "sign(u)",
    "max maximum": "Piecewise((u, u > v), (v, True))",
    "min minimum": "-max(-u, -v)",
    "clip clamp": "min(max(u, v), w)",
    "heaviside": "Piecewise((1, u > 0), (0, u < 0), (v, True))",
    "ceil ceiling": "-floor(-u)",
    "round": "floor(u + 1/2)",
    "mod": "u - v*floor(u/v)",
    "sqrt": "u^(1/2)",
    "cbrt": "sign(u)*abs(u)^(1/3)",
    "tan": "sin(u)/cos(u)",
    "cot": "cos(u)/sin(u)",
    "sec": "1/cos(u)",
    "csc": "1/sin(u)",
    "coth": "1/tanh(u)",
    "sech": "1/cosh(u)",
    "csch": "1/sinh(u)",
    "ln": "log(u)",
    "log2": "log(u)/log(2)",
    "log10": "log(u)/log(10)",
    "log1p": "log(1 + u)",
    "expm1": "exp(u) - 1",
    "phi": "erfc(-u/sqrt(2))/2",
    "relu": "max(u, 0)",
    "relu6": "clip(u, 0, 6)",
    "leaky_relu": "Piecewise((u, u > 0), (v*u, True))",
    "elu": "Piecewise((u, u > 0), (v*expm1(u), True))",
    "hard_tanh": "clip(u, -1, 1)",
    "hard_sigmoid": "clip(u/6 + 1/2, 0, 1)",
    "door": "sign(abs(u) - v)",
    "expit": "sigmoid(u)",
    "softplus": "log(1 + exp(u))",
    "gelu": "u*Phi(u)",
    "silu swish": "u*sigmoid(u)",
    "mish": "u*tanh(softplus(u))",
    "softsign": "u/(1 + abs(u))",
}
DEFINED = {name: text for names, text in DEFINITIONS.items() for name in names.split()}
SECOND_ARGUMENT = {"heaviside": "1/2", "leaky_relu": "0.01", "elu": "1", "door": "0.67449"}
# These are analytic except where the formula beside them vanishes.
DOMAIN_ENDS = {"log": "u", "acosh": "u - 1", "asin": "1 - u*u", "acos": "1 - u*u", "atanh": "1 - u*u"}
# Beyond these arguments even mpmath would round to the limit, which the function never reaches.
SATURATIONS = {"tanh": 100, "erf": 14, "sigmoid": 200}
IN_SCIPY = {"erf": special.erf, "erfc": special.erfc, "sigmoid": special.expit}
RELATIONS = {ast.Lt: (-1,), ast.LtE: (-1, 0), ast.Gt: (1,), ast.GtE: (0, 1), ast.Eq: (0,), ast.NotEq: (-1, 1)}


@functools.cache
def parse(text):
    return ast.parse(text.replace("^", "**"), mode="eval").body


def _in_mpmath(name, *numbers):
    if name in SATURATIONS and abs(numbers[0]) > SATURATIONS[name]:
        numbers = [MP.sign(numbers[0]) * SATURATIONS[name]]
    try:
        value = getattr(MP, name)(*numbers) if all(map(MP.isfinite, numbers)) else MP.nan
    except ZeroDivisionError:
        return MP.nan
    return value if isinstance(value, MP.mpf) and MP.isfinite(value) else MP.nan


class Reading:
    """A formula at an array of points.

    `values` holds the result. It is analytic wherever none of `switches` changes between zero and not zero.
    What cancels down to rounding is taken as zero. `doubtful` marks those points, and any with a switch at zero.
    """

    def __init__(self, text, variables, precise=False):
        self.precise, self.rounding = precise, 1e-100 if precise else 1e-13
        self.switches, self.doubtful = [], np.zeros(np.broadcast_shapes(*map(np.shape, variables.values())), bool)
        with np.errstate(all="ignore"):
            values = self._value(parse(text), {name: self._numbers(x) for name, x in variables.items()})
        self.values = np.broadcast_to(values.astype(float), self.doubtful.shape)

    def _numbers(self, x):
        """A float stands for its shortest decimal, so 0.1 is 1/10."""
        x = np.atleast_1d(np.asarray(x, float))
        return np.frompyfunc(lambda each: MP.mpf(repr(each)), 1, 1)(x) if self.precise else x

    def _apply(self, name, *arguments):
        if self.precise:
            return np.frompyfunc(functools.partial(_in_mpmath, name), len(arguments), 1)(*arguments)
        return (IN_SCIPY.get(name) or getattr(np, "arc" + name[1:] if name[0] == "a" else name))(*arguments)

    def _choose(self, condition, first, second):
        return np.where(condition, *(x if np.ndim(x) else self._numbers(x) for x in (first, second)))

    def _switch(self, u):
        self.switches.append(np.broadcast_to(u.astype(float), self.doubtful.shape))
        self.doubtful |= u == 0
        return u

    def _cancelled(self, result, size):
        is_rounding = (abs(result) < self.rounding * (1 + size)) & (abs(result) < size / 1000)
        self.doubtful |= is_rounding
        return self._choose(is_rounding, 0, result)

    def _sum(self, u, v):
        return self._cancelled(u + v, abs(u))

    def _without_zeros(self, u, where=True):
        return self._choose((self._switch(u) == 0) & where, np.nan, u)

    def _power(self, u, v):
        if not (v.size == 1 and v.item() >= 0 and v.item() % 1 == 0):
            u = self._without_zeros(u, v < 0)
        return self._choose((u != u) | (v != v), np.nan, self._apply("power", u, v))

    def _value(self, node, names):
        """A condition is 1, 0 or NaN."""
        match node:
            case ast.Constant(value=number):
                return self._numbers(number)
            case ast.Name(id="pi"):
                return 4 * self._apply("atan", self._numbers(1))
            case ast.Name(id=name):
                return names[name] if name in names else self._call(name.lower(), names["z"])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand, names)
            case ast.BinOp(left=left, op=operation, right=right):
                return self._binary(type(operation), self._value(left, names), self._value(right, names))
            case ast.Compare(left=left, ops=[relation], comparators=[right]):
                side = self._call("sign", self._sum(self._value(left, names), -self._value(right, names)))
                holds = np.isin(side.astype(float), RELATIONS[type(relation)])
                return self._choose(side != side, np.nan, self._numbers(holds))
            case ast.Call(func=ast.Name(id="Piecewise"), args=cases):
                result = self._numbers(np.nan)
                for case in reversed(cases):
                    value, condition = (self._value(part, names) for part in case.elts)
                    result = self._choose(condition == 1, value, self._choose(condition == 0, result, np.nan))
                return result
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(name.lower(), *(self._value(argument, names) for argument in arguments))
        raise NotImplementedError(ast.unparse(node))

    def _binary(self, operation, u, v):
        return {
            ast.Add: self._sum,
            ast.Sub: lambda u, v: self._sum(u, -v),
            ast.Mult: operator.mul,
            ast.Div: lambda u, v: u / self._without_zeros(v),
            ast.Pow: self._power,
            # One side may decide a condition whose other side is undefined.
            ast.BitAnd: lambda u, v: self._choose((u == 0) | (v == 0), 0, u * v),
            ast.BitOr: lambda u, v: self._choose((u == 1) | (v == 1), 1, u + v),
        }[operation](u, v)

    def _call(self, name, u, *others):
        name = name.replace("arc", "a")
        if name in DEFINED:
            others = others or [self._value(parse(SECOND_ARGUMENT.get(name, "0")), {})]
            return self._value(parse(DEFINED[name]), dict(zip("uvw", (u, *others), strict=False)))
        if name == "sign":
            return self._apply(name, self._switch(u))
        if name == "floor":
            nearest = self._apply(name, u + 0.5)
            return self._choose(self._switch(abs(self._sum(u, -nearest))) == 0, nearest, self._apply(name, u))
        if name in DOMAIN_ENDS:
            is_at_end = self._switch(self._value(parse(DOMAIN_ENDS[name]), {"u": u})) == 0
            u = self._choose(is_at_end, np.nan if name in ("log", "atanh") else self._apply("sign", u), u)
        result = self._apply(name, u)
        return self._cancelled(result, abs(u)) if name in ("sin", "cos", "log") else result
