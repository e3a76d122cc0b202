"""When the fixed point that knows nothing of the signal loses its stability.

It exists if some layer is even in z, and the prior and the layers below that one have mean zero. To first
order, q_ℓ = χ_ℓ·r_ℓ below the even layer, which returns r = α·J·q.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import sympy as sp

from symglm.algebra.functions import x, z
from symglm.algebra.order import is_identically_zero, rational_between
from symglm.errors import NoProofError
from symglm.inputs.network import Model
from symglm.model.lowering import Branch, Lowered
from symglm.symbolic.cells import Cutter, FormulaCell, integral
from symglm.symbolic.equations import Equation, Item, Section, Sentence, dimension, result
from symglm.symbolic.gaussian import factored
from symglm.symbolic.moments import average, moment_branches, second_moment, tidied
from symglm.symbolic.replica import at_layer
from symglm.symbolic.scalar import Scalar, over_runs
from symglm.symbolic.symbols import Total, indexed, m, named, rho, v, y

_J = sp.Symbol("J", positive=True)
_SHORT = 40
_TITLE = "Weak recovery"
_ASYMMETRIC = (
    "A fixed point with no information on the signal arises when one layer is even and everything below "
    "it has mean zero. This model was not found to have that symmetry, so no threshold is derived."
)
_NOT_GAUSSIAN = "The threshold is derived only for Gaussian weights."
Place = Callable[[sp.Expr], sp.Expr]


def _vanishes(cell: FormulaCell, cutter: Cutter) -> bool:
    """Algebra is slow to find that a formula is not zero, so one value is looked at first."""
    point = dict(cutter.sample)
    for name, low, high in cell.limits:
        point[name] = rational_between(low.xreplace(point), high.xreplace(point), sp.Rational(5, 7))
    value = cell.value.xreplace({name: number.evalf(40) for name, number in point.items()}).evalf(40)
    if value.is_Float and abs(value) > 1e-10:
        return False
    return cell.value == 0 or (not cutter.is_blunt and is_identically_zero(cell.value))


def _is_same(left: Branch, right: Branch, cutter: Cutter) -> bool:
    """Whether two branches were shown to have the same weight and formula almost everywhere."""
    if left.variables != right.variables:
        return False
    differences = left.formula - right.formula, left.weight - right.weight
    limits = cutter.whole(left).limits
    trial = cutter.scratch()
    for difference in differences:
        try:
            cells = trial.cut(FormulaCell(sp.S.One, difference, limits))
        except NoProofError:
            cells = [FormulaCell(sp.S.One, difference, limits)]
        if not all(_vanishes(cell, cutter) for cell in cells):
            return False
    cutter.conditions |= trial.conditions
    return True


def _mirror_images(branch: Branch, parity: int) -> Iterator[Branch]:
    """The branch at −z, times `parity`, with each choice of signs for its symmetric variables."""
    symmetric = [
        name
        for name, shape in branch.variables
        if shape.low == -shape.high and shape.density == shape.density.xreplace({x: -x})
    ]
    for signs in product((1, -1), repeat=len(symmetric)):
        flipped = {z: -z} | {name: side * name for name, side in zip(symmetric, signs, strict=True)}
        yield replace(branch, weight=branch.weight.xreplace(flipped), formula=parity * branch.formula.xreplace(flipped))


def has_parity(lowered: Lowered, parity: int, cutter: Cutter) -> bool:
    """Whether the output at −z was shown to have the law of `parity` times the output at z."""
    branches, trial = moment_branches(lowered), cutter.scratch()
    unmatched = Counter(branches)
    for branch in branches:
        images = list(_mirror_images(branch, parity))
        match = next((image for image in images if unmatched[image]), None) or next(
            (other for other in +unmatched for image in images if _is_same(image, other, trial)), None
        )
        if match is None:
            return False
        unmatched[match] -= 1
    cutter.conditions |= trial.conditions
    return True


def _is_centred(scalar: Scalar, variance: sp.Expr) -> bool:
    cutter = scalar.space.cutter
    trial = cutter.scratch()
    if average(scalar.lowered, lambda value: value, variance, trial) != 0:
        return has_parity(scalar.lowered, -1, cutter)
    cutter.conditions |= trial.conditions
    return True


def _sensitivity(even: Scalar, placed: Place) -> Iterator[Item]:
    """Equations that end in J = E (∂²p/∂m² / p)² at m = 0."""
    variance = rho + even.lowered.noise_before
    definitions: list[Equation] = []

    def at_zero(formula: sp.Expr) -> sp.Expr:
        return tidied(formula.xreplace(even.space.abbreviations.definitions).xreplace({m: sp.S.Zero, v: variance}))

    def curvature(value: sp.Expr) -> sp.Expr:
        return ((z - m) ** 2 - v) / v**2

    def defined_ratio(name: str, law: sp.Expr, bent: sp.Expr) -> sp.Expr:
        below, above = named(f"{name}_*", y), named(f"{name}_*''", y)
        definitions.append(result("", below, placed(at_zero(law))))
        definitions.append(result("", above, placed(at_zero(bent))))
        return above**2 / below

    total, curvatures = sp.S.Zero, even.seen.atoms(curvature)
    if y in even.atoms:
        total += even.over_atoms(defined_ratio("Pr", even.atoms[y], curvatures[y]))
    elif even.atoms:
        total += factored(sp.Add(*(at_zero(curvatures[c]) ** 2 / at_zero(p) for c, p in even.atoms.items())))
    if (runs := even.revealing_runs(sp.S.Zero)) is not None:
        total += 2 * over_runs(runs, [at_zero(curvature(z)) ** 2] * len(runs), variance)
    elif even.density != 0:
        ratio = defined_ratio(even.space.density_name, even.density, even.seen.continuous(curvature))
        total += integral(ratio, [(y, -sp.oo, sp.oo)])
    found = result("sensitivity", _J, placed(total), definitions)
    yield replace(found, is_series=found.is_series or y in even.atoms)
    if definitions:
        yield ("with the law of the observation and its second derivative in ", m, ", both at ", sp.Eq(m, 0), ",")
        yield from (Equation(equation.left, equation.right) for equation in definitions)


def _is_short(formula: sp.Expr) -> bool:
    return not formula.has(sp.Integral, sp.Sum, Total) and sp.count_ops(formula) < _SHORT


def _threshold(width: sp.Symbol, gain: sp.Expr, items: list[Item], depth: int = 0) -> Iterator[Item]:
    """The condition width·gain > 1, with those of the quantities in `items` written out that are short."""
    equations = [item for item in items if isinstance(item, Equation)]
    known: dict[sp.Expr, sp.Expr] = {}
    for equation in equations:
        if isinstance(equation.right, sp.Expr) and _is_short(value := equation.right.xreplace(known)):
            known[equation.left] = value
    if gain.xreplace(known) == 0:
        yield ("So the solution is stable at every width.",)
        return
    threshold = 1 / factored(gain.xreplace(known))
    found = next(equation for equation in equations if equation.name == "sensitivity")
    depth = max(depth, found.dimension or 0)
    yield ("So the solution is unstable, and the signal is weakly recoverable, when",)
    yield Equation(width, threshold, "weak_recovery", depth, ">", found.is_series)
    if not threshold.free_symbols and not threshold.is_Rational:
        yield (f"This is {float(threshold):.7g} to seven digits.",)


def output_recovery_section(output: Scalar) -> Section | None:
    """The threshold of a one-layer model with this output, if it is even."""
    if not output.lowered.depends_on_z or not has_parity(output.lowered, 1, output.space.cutter):
        return None
    width = sp.Symbol("alpha'" if "alpha" in map(str, output.space.cutter.sample) else "alpha", positive=True)
    opening: Sentence = (
        *("This output is even. In a one-layer model of width ", width, " whose prior has mean zero and variance "),
        *(rho, ", a fixed point has no overlap. Near it each step multiplies the overlap by ", width * _J * rho**2),
        ", where",
    )
    items = [opening, *_sensitivity(output, lambda formula: formula)]
    return output.space.section(_TITLE, [*items, *_threshold(width, _J * rho**2, items)])


def recovery_section(model: Model, scalars: list[Scalar]) -> Section:
    """`scalars` holds the prior and then each layer."""
    space = scalars[0].space
    moments: list[sp.Expr] = []
    for layer, scalar in enumerate(scalars):
        if layer and model.layers[layer - 1].weights:
            space.cutter.conditions.clear()
            return Section(_TITLE, ((_NOT_GAUSSIAN,),))
        if layer and has_parity(scalar.lowered, 1, space.cutter):
            return space.section(_TITLE, _condition(scalars[: layer + 1], moments))
        below = moments[-1] if moments and _is_short(moments[-1]) else indexed("rho", layer - 1)
        if not _is_centred(scalar, below):
            break
        moments.append(second_moment(scalar.lowered, rho, space.cutter).xreplace({rho: below}))
    space.cutter.conditions.clear()
    return Section(_TITLE, ((_ASYMMETRIC,),))


def _condition(scalars: list[Scalar], moments: list[sp.Expr]) -> Iterator[Item]:
    top, even = len(scalars) - 1, scalars[-1]
    overlap, signal, chi = (indexed(name, top - 1) for name in ("q", "r", "chi"))
    items: list[Item] = [
        (
            f"Layer {top} is even and everything below it has mean zero, so the equations have a solution with ",
            *(sp.Eq(indexed("q", 0), 0, evaluate=False), ". Near it ", sp.Eq(overlap, chi * signal, evaluate=False)),
            " to first order, where",
        ),
        *(Equation(indexed("rho", layer), moment) for layer, moment in enumerate(moments)),
        Equation(indexed("chi", 0), indexed("rho", 0) ** 2),
    ]
    for layer in range(1, top):
        lowered, kappa = scalars[layer].lowered, indexed("kappa", layer)
        gain = average(lowered, lambda value: z * value, rho, even.space.cutter) / (rho + lowered.noise_before)
        passed = indexed("alpha", layer) * kappa**4 * indexed("chi", layer - 1)
        items.append(Equation(kappa, at_layer(gain, layer)))
        items.append(Equation(indexed("chi", layer), indexed("rho", layer) ** 2 + passed))
    depth = max(dimension(item.right) for item in items if isinstance(item, Equation))
    returned = sp.Eq(signal, indexed("alpha", top) * _J * overlap, evaluate=False)
    held = (", at the ", indexed("r", top), " of that solution") * (even.kind == "hidden")
    items += [("The even layer returns ", returned, *held, ", where")]
    items += _sensitivity(even, lambda formula: at_layer(formula, top))
    yield from items
    yield from _threshold(indexed("alpha", top), _J * chi, items, depth)
