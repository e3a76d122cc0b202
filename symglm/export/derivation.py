"""`derive`, and the derivation that it returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from symglm.algebra.build import substitute
from symglm.algebra.functions import z
from symglm.codegen import generate
from symglm.errors import InputError, suggestion
from symglm.export import latex, text
from symglm.inputs.channel import Channel, as_prior
from symglm.inputs.distribution import Distribution
from symglm.inputs.network import Model, _as_size, located
from symglm.inputs.parameters import as_values, check_known
from symglm.runtime import checkpoint
from symglm.symbolic.cells import Cutter
from symglm.symbolic.equations import Equation, Section, Sentence, Verbatim, listed
from symglm.symbolic.interpolation import interpolation_section
from symglm.symbolic.naming import checked_sample, parameters_of, primed
from symglm.symbolic.recovery import output_recovery_section, recovery_section
from symglm.symbolic.replica import replica_section, setting_section
from symglm.symbolic.scalar import Scalar
from symglm.symbolic.symbols import Delta, Total, indexed, m, y
from symglm.symbolic.workspace import Workspace

_KINDS = ("prior", "hidden", "output", "model")
_TITLES = {"prior": "The prior", "hidden": "A hidden layer", "output": "The output"}
_NOTATION: Sentence = (
    "Logarithms are natural, ",
    Verbatim("N(x; μ, s)", r"\mathcal{N}(x; \mu, s)"),
    " is the Gaussian density of mean ",
    sp.Symbol("mu"),
    " and variance ",
    sp.Symbol("s"),
    ", and ",
    sp.Symbol("Phi"),
    " is the standard Gaussian distribution function.",
)


def _written_out(formula: sp.Expr, section: Section) -> sp.Expr:
    known = {
        e.left: e.right
        for e in section.equations
        if isinstance(e.left, sp.Symbol | AppliedUndef) and e.relation == "=" and not _is_condition(e, section)
    }
    values = [left.args[0] for left in known if left.name.startswith("Pr") and left.args and left.args[0] != y]
    if values:
        formula = formula.replace(Total, lambda term, _: sp.Add(*(term.xreplace({y: value}) for value in values)))
    at_zero = {left.xreplace({m: sp.S.Zero}): left for left in known if left.has(m)}
    known |= {
        call: _written_out(at_zero[call], section).xreplace({m: sp.S.Zero}) for call in at_zero if formula.has(call)
    }
    while (written := formula.xreplace(known)) != formula:
        formula = written
    return formula


def _is_condition(equation: Equation, section: Section) -> bool:
    return any(condition.args == (equation.left, equation.right) for condition in section.conditions)


@dataclass(frozen=True, repr=False)
class Derivation:
    """The formulas of a prior, a layer or a model. `derivation["psi"]` is one of them, as a SymPy expression.

    >>> derive("relu")["rho_out"]
    rho/2
    """

    kind: str
    _sections: tuple[Section, ...]
    _source: Channel | Distribution | None = None
    _noise: sp.Expr = sp.S.Zero

    def _results(self) -> dict[str, tuple[Equation, Section]]:
        return {e.name: (e, section) for section in self._sections for e in section.equations if e.name}

    @property
    def forms(self) -> dict[str, str]:
        """For the name of each result, "closed form" or what kind of integral it is."""
        return {name: equation.form or "equation" for name, (equation, _) in self._results().items()}

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        """What the formulas assume of the symbolic parameters, such as the a < 1 of max(z, a*z)."""
        return tuple(dict.fromkeys(condition for section in self._sections for condition in section.conditions))

    def __getitem__(self, name: str) -> sp.Expr:
        """The right side of a result, with the quantities that its own section defines written out."""
        results = self._results()
        if name not in results:
            raise KeyError(f"There is no result {name!r}. {suggestion(str(name), results)}")
        equation, section = results[name]
        return _written_out(equation.right, section) if equation.form else equation.right

    def text(self) -> str:
        return text.document(self._sections)

    def latex(self, standalone: bool = False) -> str:
        """A fragment that needs only amsmath, or with `standalone` a whole document."""
        return latex.document(self._sections, standalone)

    def code(self, language: str) -> str:
        """Self-contained float64 functions in "python", "c" or "julia"."""
        if self._source is None:
            raise InputError("Code is generated for a prior, a hidden layer or an output, not for a whole model.")
        return generate(self._source, self.kind, self._noise, language)

    def to_json(self) -> dict[str, Any]:
        def entry(equation: Equation) -> dict[str, Any]:
            sides = equation.left, equation.right
            return {
                "name": equation.name,
                "form": equation.form,
                "dimension": equation.dimension,
                "text": f" {equation.relation} ".join(map(text.text_of, sides)),
                "latex": f" {latex.relation_of(equation)} ".join(map(latex.math_of, sides)),
            }

        sections = [{"title": s.title, "equations": list(map(entry, s.equations))} for s in self._sections]
        return {"kind": self.kind, "sections": sections}

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return latex.notebook(self._sections)


def _introduced(section: Section, names: Mapping[sp.Symbol, sp.Symbol]) -> Section:
    """The first section, opened with the notation."""
    primes = [new for new in names.values() if new.name.endswith("'")]
    note = [("A prime keeps a name of the specification apart from ours: ", *listed(primes), ".")] if primes else []
    return replace(section, items=(_NOTATION, *note, *section.items))


def _variables(source: Channel | Distribution) -> list[sp.Symbol]:
    return [name for name, _ in source.random] if isinstance(source, Channel) and not source._is_likelihood else []


def _workspace(names: dict[sp.Symbol, sp.Symbol], sample: Mapping[sp.Symbol, sp.Expr]) -> Workspace:
    return Workspace(names, Cutter({names.get(name, name): value for name, value in sample.items()}))


def _scalar_section(
    source: Channel | Distribution, kind: str, noise: sp.Expr, space: Workspace, title: str, suffix: str = ""
) -> tuple[Scalar, Section]:
    def work() -> tuple[Scalar, Section]:
        scalar = Scalar(source, kind, noise, space, suffix)
        return scalar, scalar.section(title)

    return space.bounded(work)


def _derive_scalar(subject: Any, kind: str, values: dict[sp.Symbol, sp.Expr], noise: Any) -> Derivation:
    source = as_prior(subject) if kind == "prior" else Channel(subject)
    if noise is not None:
        noise = _as_size(noise, "The noise", may_be_zero=True)
    is_noiseless = kind != "output" or (isinstance(source, Channel) and source._is_likelihood)
    check_known(values, parameters_of(source) | (noise.free_symbols if noise is not None else set()))
    if noise is None:
        noise = sp.S.Zero if is_noiseless else Delta
    else:
        noise = _as_size(substitute(noise, values), "The noise", may_be_zero=True)
    source = source._bound(values)
    names = primed([*parameters_of(source), *_variables(source), *noise.free_symbols - {Delta}])
    space = _workspace(names, checked_sample(source, {}))
    scalar, section = _scalar_section(source, kind, noise.xreplace(names), space, _TITLES[kind])
    recovery = space.bounded(lambda: output_recovery_section(scalar)) if kind == "output" else None
    return Derivation(kind, (_introduced(section, names), *filter(None, [recovery])), source, noise)


def _prefixed(section: Section, prefix: str) -> Section:
    items = (replace(i, name=f"{prefix}.{i.name}") if isinstance(i, Equation) and i.name else i for i in section.items)
    return replace(section, items=tuple(items))


def _model_names(model: Model) -> dict[sp.Symbol, sp.Symbol]:
    """Primes for clashing names, except that a parameter named after the role it plays keeps that name."""
    roles = {Delta: model.noise} | {indexed("alpha", n): layer.alpha for n, layer in enumerate(model.layers, 1)}
    kept = {given: own for own, given in roles.items() if given is not None and str(given) == own.name}
    variables = [name for layer in model.layers for name in _variables(layer.channel)]
    return primed([*model.free_symbols - kept.keys(), *variables], any(layer.weights for layer in model.layers)) | kept


def _model_sections(model: Model) -> Iterator[Section]:
    sample = dict(model._values)
    sources: list[Channel | Distribution] = [model.prior, *(layer.channel for layer in model.layers)]
    for number, source in enumerate(sources):
        with located(f"Layer {number}" if number else "The prior"):
            sample |= checked_sample(source, sample)
    names = _model_names(model)
    space = _workspace(names, sample)
    yield _introduced(setting_section(model, names), names)
    scalar, section = _scalar_section(model.prior, "prior", sp.S.Zero, space, "The prior")
    scalars = [scalar]
    yield _prefixed(section, "prior")
    for number, source in enumerate(sources[1:], 1):
        checkpoint(f"deriving layer {number} of {len(model.layers)}")
        kind, noise = (
            ("hidden", sp.S.Zero)
            if number < len(model.layers)
            else ("output", Delta if model.noise != 0 else sp.S.Zero)
        )
        first = sources.index(source)
        if kind == "hidden" and first < number:
            scalars.append(scalars[first])
            yield Section(
                f"Layer {number}", ((f"This layer has the channel of layer {first}, and so the same functions.",),)
            )
            continue
        title = f"Layer {number}" + ", the output" * (kind == "output")
        with located(f"Layer {number}"):
            scalar, section = _scalar_section(source, kind, noise, space, title, f"_{number}")
        scalars.append(scalar)
        yield _prefixed(section, f"layer{number}")
    yield replica_section(model, scalars)
    yield space.bounded(lambda: recovery_section(model, scalars))
    yield interpolation_section(scalars[-1], len(model.layers), model.layers[-1].weights is None)


def _derive_model(model: Model, values: dict[sp.Symbol, sp.Expr]) -> Derivation:
    check_known(values, model.free_symbols)
    layers = []
    for number, layer in enumerate(model.layers, 1):
        with located(f"Layer {number}"):
            layers.append(layer._bound(values))
    with located("The prior"):
        prior = model.prior._bound(values)
    others = {name: value for name, value in model._values if name not in values}
    return Derivation("model", tuple(_model_sections(Model(prior, layers, substitute(model.noise, values), others))))


def derive(
    subject: Any, kind: str | None = None, *, parameters: Mapping[Any, Any] | None = None, noise: Any = None
) -> Derivation:
    """Derive the formulas of a "prior", a "hidden" layer, an "output" or a "model".

    By default a Model is derived as a model, a Distribution as a prior (as an output if it depends on z), and
    anything else as a hidden layer. `parameters` puts in values, and the other parameters stay symbolic.
    An output's `noise` is the symbol Δ unless it is given, or the output is a likelihood.

    >>> derive("2*z")["psi"]
    2*r*rho - log(4*r*(-q + rho) + 1)/2
    """
    if kind is None:
        law = subject if isinstance(subject, Distribution) else None
        if isinstance(subject, str | Channel) and (channel := Channel(subject))._is_likelihood:
            law = channel.random[0][1]
        kind = (
            "model"
            if isinstance(subject, Model)
            else "hidden"
            if law is None
            else "output"
            if z in law.free_symbols
            else "prior"
        )
    if kind not in _KINDS:
        raise InputError(f"Unknown kind {kind!r:.40}. {suggestion(str(kind), _KINDS)}")
    if isinstance(subject, Model) != (kind == "model"):
        raise InputError("The kind 'model' takes a Model, and a Model has no other kind.")
    if noise is not None and kind != "output":
        raise InputError("Only an output takes noise=. A model states its own.")
    if isinstance(subject, Model):
        return _derive_model(subject, as_values(parameters))
    return _derive_scalar(subject, kind, as_values(parameters), noise)
