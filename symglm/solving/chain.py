"""A model as a chain of scalar channels, which is all that the solver knows of it.

Stage 0 is the prior and stage ℓ is layer ℓ. Link ℓ joins stages ℓ and ℓ + 1 and carries two unknowns: the
error v_ℓ = ρ_ℓ − q_ℓ, which goes up, and the signal-to-noise ratio r_ℓ, which comes down. A stage turns
(v_(ℓ−1), r_ℓ) into an information I, an error M and a Fisher information J. The fixed points are

    v_ℓ = M_ℓ,    r_ℓ = α_(ℓ+1)·J_(ℓ+1),

and the best one has the least cost Σ α̃_ℓ·I_ℓ − ½ Σ α̃_ℓ·r_ℓ·v_ℓ, which is −f_RS up to a constant.
A state is the list v_0 … v_(L−1), r_0 … r_(L−1).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symglm.algebra.order import sign
from symglm.analysis.lowering import lower
from symglm.analysis.questions import is_even, is_odd
from symglm.errors import InputError
from symglm.inputs.channel import Channel
from symglm.inputs.distribution import Distribution
from symglm.inputs.network import Model
from symglm.inputs.weights import Weights
from symglm.solving.spectrum import Spectrum

Source = Channel | Distribution


@dataclass(frozen=True)
class Chain:
    """`below` holds the layers under stage 0, which are known exactly and only set its second moment.

    `spectra` is empty if all the weights are Gaussian, and else has one entry for each layer, those below included.
    The equations are then those of docs/weights.md, and a v is the error of the z that the next stage reads.
    """

    sources: tuple[Source, ...]
    widths: tuple[sp.Expr, ...]
    noise: sp.Expr
    below: tuple[Source, ...] = ()
    spectra: tuple[Spectrum, ...] = ()
    widths_below: tuple[sp.Expr, ...] = ()

    @staticmethod
    def of(model: Model) -> "Chain":
        bound = model._bound()
        sources: tuple[Source, ...] = (bound.prior, *(layer.channel for layer in bound.layers))
        noise = bound.noise if sign(bound.noise) else sp.S.Zero
        for number, source in enumerate(sources):
            if lower(source).poisson_rate is not None and (number < len(sources) - 1 or noise != 0):
                raise InputError("Poisson counts can only be the last layer, with noise = 0.")
        widths = bound.alpha_tildes
        spectra = [Spectrum(layer.weights, widths[k + 1] / widths[k]) for k, layer in enumerate(bound.layers)]
        return Chain(sources, widths, noise, spectra=_unless_gaussian(spectra))

    @property
    def links(self) -> int:
        return len(self.sources) - 1

    @property
    def unsigned_stages(self) -> int:
        """How many stages, from the prior on, are shown to change sign together without changing the law of Y."""
        for stage, source in enumerate(self.sources):
            if stage and is_even(source):
                return stage
            if not is_odd(source):
                break
        return 0

    def given_signal(self, known: int = 0) -> "Chain":
        """The chain for H(Y | X^known): it starts at the next layer that adds randomness, or at the last."""
        random = (stage for stage in range(known + 1, self.links) if not lower(self.sources[stage]).is_deterministic)
        first = next(random, self.links)
        below, widths_below = self.below + self.sources[:first], self.widths_below + self.widths[:first]
        return Chain(self.sources[first:], self.widths[first:], self.noise, below, self.spectra, widths_below)

    def cut(self, last: int, noise: sp.Expr) -> "Chain":
        """The chain that ends at this stage, which is seen through this noise."""
        spectra = _unless_gaussian(self.spectra[: len(self.below) + last])
        return replace(
            self, sources=self.sources[: last + 1], widths=self.widths[: last + 1], noise=noise, spectra=spectra
        )

    def without_output(self) -> "Chain":
        """The chain in which the last hidden layer is seen exactly, or as much of it as the last matrix keeps."""
        if self.spectra and (last := self.spectra[-1]).weights is not None and last.rank != 1:
            sources, widths = (*self.sources[:-1], Channel("z")), (*self.widths[:-1], self.widths[-2] * last.rank)
            spectra = (*self.spectra[:-1], Spectrum(Weights("orthogonal"), last.rank))
            if (projected := replace(self, sources=sources, widths=widths, noise=sp.S.Zero, spectra=spectra)) != self:
                return projected
        return self.cut(self.links - 1, sp.S.Zero)


def _unless_gaussian(spectra: Sequence[Spectrum]) -> tuple[Spectrum, ...]:
    return tuple(spectra) if any(spectrum.weights for spectrum in spectra) else ()


def as_model(model: Any, parameters: Any) -> Model:
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {type(model).__name__}. For a file, use symglm.load(path).")
    return model if parameters is None else model.with_parameters(parameters)
