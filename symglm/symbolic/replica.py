"""The replica formula of a whole model, and the fixed-point equations that its derivatives give."""

from collections.abc import Iterator, Mapping

import sympy as sp

from symglm.inputs.network import Model
from symglm.symbolic.equations import Equation, Item, Section, Verbatim, listed, says
from symglm.symbolic.scalar import Scalar
from symglm.symbolic.spectra import SpectralLayer, introduction, unknowns
from symglm.symbolic.symbols import Delta, indexed, q, r, rho, width_of

_SHOWN_PAIRS = 3


def at_layer(formula: sp.Expr, layer: int, spectrum: SpectralLayer | None = None) -> sp.Expr:
    """A scalar channel's formula in q, r and ρ, at the arguments that it has in this layer of a model."""
    seen = (spectrum.seen, spectrum.variance) if spectrum else (indexed("q", layer - 1), indexed("rho", layer - 1))
    return formula.xreplace({q: seen[0], r: indexed("r", layer), rho: seen[1]})


def _potential_terms(scalars: list[Scalar], spectra: Mapping[int, SpectralLayer]) -> list[sp.Expr]:
    """The terms of f_RS; `scalars` holds the prior and then each layer."""
    terms = [width_of(layer) * at_layer(scalar.psi, layer, spectra.get(layer)) for layer, scalar in enumerate(scalars)]
    couplings = (width_of(layer) * indexed("r", layer) * indexed("q", layer) / 2 for layer in range(len(scalars) - 1))
    return [*terms, *(-coupling for coupling in couplings), *(spectrum.term for spectrum in spectra.values())]


def _stationary(terms: list[sp.Expr], variable: sp.Symbol, unknown: sp.Symbol, layer: int) -> sp.Expr:
    """Solves ∂f_RS/∂variable = 0, which is affine in `unknown`, for that unknown."""
    slope = sp.Add(*(term.diff(variable) for term in terms if term.has(variable)))
    coupling, rest = slope.as_independent(sp.Derivative, as_Add=True)
    solved = -rest / coupling.diff(unknown)
    return solved.xreplace({width_of(layer + 1): width_of(layer) * indexed("alpha", layer + 1)})


def _extremum(depth: int) -> Verbatim:
    layers: list[int | None] = [*range(depth - 1, -1, -1)] if depth <= _SHOWN_PAIRS else [depth - 1, None, 0]
    text = " ".join("…" if n is None else f"sup[q_{n}] inf[r_{n}]" for n in layers)
    latex = r"\,".join(r"\cdots" if n is None else rf"\sup_{{q_{{{n}}}}}\,\inf_{{r_{{{n}}}}}" for n in layers)
    return Verbatim(f"{text} f_RS", latex + r" f_{\mathrm{RS}}")


def setting_section(model: Model, names: dict[sp.Symbol, sp.Symbol]) -> Section:
    depth = len(model.layers)
    recursion = Verbatim(
        "X^(ℓ) = φ_ℓ(W_ℓ X^(ℓ−1)/√n_(ℓ−1))", r"X^{(\ell)} = \varphi_\ell(W_\ell X^{(\ell-1)}/\sqrt{n_{\ell-1}})"
    )
    observed = Verbatim(f"Y = X^({depth}) + √Δ Z", rf"Y = X^{{({depth})}} + \sqrt{{\Delta}}\,Z")
    ratios = Verbatim("α_ℓ = n_ℓ/n_(ℓ−1)", r"\alpha_\ell = n_\ell/n_{\ell-1}")
    widths = Verbatim("α̃_ℓ = n_ℓ/n_0", r"\tilde\alpha_\ell = n_\ell/n_0")
    exception = ", unless their spectrum is given" * any(layer.weights for layer in model.layers)
    words = (
        "The signal has independent entries drawn from the prior, and each layer computes {} with known standard "
        "Gaussian weights{}. We observe {}. The widths grow with the ratios {} and {} held fixed, and"
    )
    items: list[Item] = [says(words, recursion, (exception,), observed, ratios, widths)]
    for number, layer in enumerate(model.layers, 1):
        name, width = ("alpha", layer.alpha) if layer.alpha is not None else ("alphatilde", layer.alpha_tilde)
        items.append(Equation(indexed(name, number), sp.S(width).xreplace(names)))
    items.append(Equation(Delta, model.noise.xreplace(names)))
    return Section("The model", tuple(i for i in items if not isinstance(i, Equation) or i.left != i.right))


def replica_section(model: Model, scalars: list[Scalar]) -> Section:
    spectra = {n: SpectralLayer(n, layer.weights) for n, layer in enumerate(model.layers, 1) if layer.weights}
    return Section("The replica formula", tuple(_replica_items(scalars, spectra)))


def _replica_items(scalars: list[Scalar], spectra: Mapping[int, SpectralLayer]) -> Iterator[Item]:
    depth, given = len(scalars) - 1, list(spectra.values())
    yield from introduction(given) if given else ()
    yield ("Starting from ", indexed("rho", 0), ", the second moments of the layers are")
    for layer in range(1, depth + 1):
        yield from [spectra[layer].input_variance()] if layer in spectra else []
        yield Equation(
            indexed("rho", layer), at_layer(scalars[layer].rho_out, layer, spectra.get(layer)), f"rho_{layer}"
        )
    terms = _potential_terms(scalars, spectra)
    yield ("The replica-symmetric potential is",)
    yield Equation(sp.Symbol("f_RS"), sp.Add(*terms), "f_RS")
    domain = Verbatim("0 ≤ q_ℓ ≤ ρ_ℓ", r"0 \le q_\ell \le \rho_\ell"), Verbatim("r_ℓ ≥ 0", r"r_\ell \ge 0")
    limit = Verbatim("−H(Y|W)/n_0", r"-H(Y \mid W)/n_0")
    if given:
        yield ("with the further unknowns ", *unknowns(given), ", and")
        yield from (item for spectrum in given for item in spectrum.definitions())
        yield ("The limit of ", limit, " is its value at a stationary point with ", *listed(domain), ".")
    else:
        yield ("Over ", *listed(domain), ", the replica formula for the limit of ", limit, " is")
        yield Equation(sp.Symbol("f"), _extremum(depth))
    yield ("Setting the derivatives of the potential to zero gives the fixed-point equations",)
    for layer in range(depth):
        overlap, signal = indexed("q", layer), indexed("r", layer)
        yield Equation(overlap, _stationary(terms, signal, overlap, layer), f"q_{layer}")
        if above := spectra.get(layer + 1):
            yield from above.equations(at_layer(scalars[layer + 1].psi, layer + 1, above))
        else:
            yield Equation(signal, _stationary(terms, overlap, signal, layer), f"r_{layer}")
    if given:
        spurious = Verbatim("θ = (1 + α)/(2α)", r"\theta = (1 + \alpha)/(2\alpha)")
        yield ("The derivative in ", sp.Symbol("theta"), " also vanishes at ", spurious, ", which is left out.")
    yield says(
        "The free entropy is the largest value of the potential over the solutions, those on the boundary "
        "included. The least mean squared error on the signal is {} there.",
        indexed("rho", 0) - indexed("q", 0),
    )
