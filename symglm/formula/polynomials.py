"""A formula as a quotient of polynomials in its atoms: the algebra behind the exact rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache, reduce

from flint import fmpq, fmpq_mpoly_ctx

from symglm.errors import NoProofError
from symglm.formula.tape import ONE, Node, apply, combination, factors, is_negated, node, product, rebuilt, terms

Polynomial = dict[Node, Fraction]
"""The coefficient of each product of atoms, whose exponents may be negative."""
Quotient = tuple[Polynomial, Polynomial]

_UNIT: Polynomial = {ONE: Fraction(1)}
# Beyond this many products of two terms, a zero stays unknown.
_MOST_PRODUCTS = 20_000
_DOUBLED = range(-8, 9, 2)


def _gathered(pairs: Iterable[tuple[Fraction, Node]]) -> Polynomial:
    found: Polynomial = {}
    for scale, formula in pairs:
        for coefficient, part in terms(formula):
            found[part] = found.get(part, 0) + scale * coefficient
    return {part: coefficient for part, coefficient in found.items() if coefficient}


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    if len(first) * len(second) > _MOST_PRODUCTS:
        raise NoProofError("The formula is too large to be multiplied out.")
    if _UNIT in (first, second):
        return first if second == _UNIT else second
    return _gathered((first[a] * second[b], a * b) for a in first for b in second)


def _plus(first: Quotient, second: Quotient) -> Quotient:
    is_common = first[1] == second[1]
    tops = (first[0], second[0]) if is_common else (_times(first[0], second[1]), _times(second[0], first[1]))
    bottom = first[1] if is_common else _times(first[1], second[1])
    return _gathered((top[part], part) for top in tops for part in top), bottom


def _raised(base: Quotient, count: int) -> Quotient:
    top, bottom = base if count > 0 else base[::-1]
    if len(bottom) == 1:
        top, bottom = _times(top, _gathered([(Fraction(1), 1 / as_node(bottom))])), _UNIT
    return reduce(_times, [top] * abs(count)), reduce(_times, [bottom] * abs(count))


def as_node(polynomial: Polynomial) -> Node:
    return combination((coefficient, part) for part, coefficient in polynomial.items())


@lru_cache(maxsize=4096)
def quotient(formula: Node) -> Quotient:
    """The denominator is not zero wherever the formula has a value."""
    if formula.op == "sum":
        scaled = ((_times({ONE: scale}, quotient(part)[0]), quotient(part)[1]) for scale, part in terms(formula))
        return reduce(_plus, scaled)
    if formula.op == "product":
        tops, bottoms = zip(*(_raised(quotient(base), count) for base, count in factors(formula)), strict=True)
        return reduce(_times, tops), reduce(_times, bottoms)
    if formula.args and formula.op != "root":
        formula = rebuilt(formula, [_in_lowest_terms(argument) for argument in formula.args])
    if formula.op in ("sin", "cos") and all(scale in _DOUBLED for scale, _ in terms(formula.args[0])):
        sine, cosine = (apply(name, formula.args[0] / 2) for name in ("sin", "cos"))
        return quotient(2 * sine * cosine if formula.op == "sin" else 1 - 2 * sine**2)
    if formula.op == "sigmoid":
        return _UNIT, _gathered([(Fraction(1), ONE), (Fraction(1), apply("exp", -formula.args[0]))])
    if formula.op in ("Phi", "softplus") and is_negated(argument := formula.args[0]):
        mirrored = Fraction(-1 if formula.op == "Phi" else 1), apply(formula.op, -argument)
        return _gathered([mirrored, (Fraction(1), ONE if formula.op == "Phi" else argument)]), _UNIT
    return _gathered([(Fraction(1), formula)]), _UNIT


def _in_lowest_terms(formula: Node) -> Node:
    top, bottom = quotient(formula if quotient(formula)[1] == _UNIT else factored(formula))
    return as_node(top) / as_node(bottom)


def reduced(monomial: Node) -> Node:
    """With cos² as 1 − sin², and with whole powers of roots multiplied out."""
    found = []
    for base, count in factors(monomial):
        if base.op == "cos" and count > 1:
            found += [(1 - apply("sin", base.args[0]) ** 2, count // 2), (base, count % 2)]
        elif base.op == "power" and base.args[1].op == "number":
            whole, rest = divmod(count * base.args[1].data, 1)
            found += [(base.args[0], whole), (base.args[0] ** rest, 1)]
        else:
            found.append((base, count))
    return product(found)


def numerator(formula: Node) -> Polynomial:
    """It is zero exactly where the formula is."""
    top = quotient(formula)[0]
    same = [reduced(part) for part in top]
    return top if same == list(top) else quotient(combination(zip(top.values(), same, strict=True)))[0]


def irreducible_factors(polynomial: Polynomial) -> list[tuple[Node, int]]:
    """Over the rationals, with the atoms taken for independent unknowns."""
    rows = {part: dict(factors(part)) for part in polynomial}
    atoms = list(dict.fromkeys(base for row in rows.values() for base in row if base is not ONE))
    if len(polynomial) < 2:
        return factors(as_node(polynomial))
    lowest = [min(row.get(atom, 0) for row in rows.values()) for atom in atoms]
    coefficients: dict[tuple[int, ...], fmpq] = defaultdict(fmpq)
    for part, row in rows.items():
        powers = tuple(row.get(atom, 0) - least for atom, least in zip(atoms, lowest, strict=True))
        coefficients[powers] += fmpq(*polynomial[part].as_integer_ratio())
    scale, found = fmpq_mpoly_ctx.get(("t", len(atoms))).from_dict(dict(coefficients)).factor()

    def as_formula(factor: dict[tuple[int, ...], fmpq]) -> Node:
        monomials = ((c, product(zip(atoms, map(int, powers), strict=True))) for powers, c in factor.items())
        return combination((Fraction(int(c.p), int(c.q)), monomial) for c, monomial in monomials)

    common = [(node(Fraction(int(scale.p), int(scale.q))), 1), *zip(atoms, lowest, strict=True)]
    return [pair for pair in common if pair[1]] + [(as_formula(factor.to_dict()), count) for factor, count in found]


def eliminations(polynomial: Polynomial, zero: Polynomial) -> Iterator[tuple[Node, Node]]:
    """For each atom in which `zero` is affine: its slope, and the polynomial with `zero` solved for that atom."""
    rows = {part: dict(factors(part)) for part in zero}
    for atom in dict.fromkeys(base for row in rows.values() for base in row if base is not ONE):
        if all(row.get(atom, 0) in (0, 1) for row in rows.values()):
            slope = combination((zero[part], part / atom) for part in zero if atom in rows[part])
            solved = {atom: -combination((zero[part], part) for part in zero if atom not in rows[part]) / slope}
            monomials = (product((solved.get(base, base), n) for base, n in factors(part)) for part in polynomial)
            yield slope, combination(zip(polynomial.values(), monomials, strict=True))


def factored(formula: Node) -> Node:
    top, bottom = map(irreducible_factors, quotient(formula))
    return product([*top, *((base, -count) for base, count in bottom)])
