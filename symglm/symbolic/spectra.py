"""What a layer whose weights have a given spectrum adds to the potential, and to its equations."""

from collections.abc import Iterator

import sympy as sp

from symglm.inputs.weights import Weights
from symglm.symbolic.equations import Equation, Item, Sentence, Verbatim, listed, says
from symglm.symbolic.symbols import Mean, indexed, named, width_of

_GRAM = Verbatim("MᵀM", r"M^{\top} M")


class SpectralLayer:
    """The unknowns of one such layer. Its channel sees the overlap `seen` and the variance `variance`."""

    def __init__(self, layer: int, weights: Weights) -> None:
        self.layer, self.weights = layer, weights
        names = ("a", "vtilde", "theta", "lambda", "qtilde", "rhotilde", "alpha")
        self.a, self.v, self.theta, self.eigenvalue, self.seen, self.variance, self.alpha = (
            indexed(name, layer) for name in names
        )
        self._error = indexed("rho", layer - 1) - indexed("q", layer - 1)

    def _transform(self, x: sp.Expr) -> sp.Expr:
        theta, alpha = self.theta, self.alpha
        mean = Mean(sp.log(x * self.eigenvalue + (1 - theta) * (1 - alpha * theta)))
        return 2 * alpha * theta + (alpha - 1) * sp.log(1 - theta) + mean

    def _call(self, x: sp.Expr) -> sp.Expr:
        return named(f"F_{self.layer}", x, self.theta)

    @property
    def term(self) -> sp.Expr:
        return width_of(self.layer - 1) * (self.alpha * self.a * self.v - self._call(self.a * self._error)) / 2

    def description(self) -> Sentence:
        opening = (f"In layer {self.layer}, ", self.eigenvalue)
        if self.weights.kind == "orthogonal":
            share = sp.Min(self.alpha, 1, evaluate=False)
            return (*opening, " is 1 with probability ", share, " and 0 otherwise, since the weights are orthogonal.")
        origin = "for the given matrix" if self.weights.kind == "matrix" else "as listed"
        return (*opening, f" is any of the {self.weights._inputs} eigenvalues of ", _GRAM, f", {origin}.")

    def input_variance(self) -> Equation:
        variance = indexed("rho", self.layer - 1) * Mean(self.eigenvalue) / self.alpha
        return Equation(self.variance, variance, self.variance.name)

    def definitions(self) -> Iterator[Item]:
        x = sp.Symbol("x", positive=True)
        yield Equation(self.seen, self.variance - self.v, self.seen.name)
        yield Equation(self._call(x), self._transform(x), f"F_{self.layer}")

    def equations(self, psi: sp.Expr) -> Iterator[Equation]:
        """From the derivatives in ṽ, a, q and θ, in turn. `psi` is the layer's free entropy."""
        x = sp.Dummy(positive=True)
        slope = self._transform(x).diff(x).xreplace({x: self.a * self._error})
        yield Equation(self.a, 2 * psi.diff(self.seen), self.a.name)
        yield Equation(self.v, self._error * slope / self.alpha, self.v.name)
        yield Equation(indexed("r", self.layer - 1), self.a * slope, f"r_{self.layer - 1}")
        yield Equation(self.theta, self.a * self.v, self.theta.name)


def introduction(spectra: list[SpectralLayer]) -> Iterator[Item]:
    words = (
        "Where the weights have a given spectrum, a layer computes {} with an orthogonally invariant matrix. For such "
        "weights the formula below is a conjecture. The mean {} is over all the eigenvalues of {}, zeros included."
    )
    yield says(words, Verbatim("z = M x", "z = M x"), Verbatim("E", r"\mathrm{E}"), _GRAM)
    yield from (spectrum.description() for spectrum in spectra)


def unknowns(spectra: list[SpectralLayer]) -> Sentence:
    return listed(name for spectrum in spectra for name in (spectrum.a, spectrum.v, spectrum.theta))
