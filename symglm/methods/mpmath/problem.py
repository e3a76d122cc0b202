"""What is to be integrated, in exact terms."""

from dataclasses import dataclass

import sympy as sp

from symglm.methods.mpmath.arithmetic import ONE, ZERO, mpfr, orders_in, sqrt
from symglm.methods.mpmath.channel import MpChannel
from symglm.methods.mpmath.entropies import Counts, Entropies, Noisy
from symglm.methods.mpmath.noiseless import Noiseless
from symglm.methods.mpmath.panels import Array
from symglm.methods.mpmath.quadrature import Quadrature
from symglm.methods.mpmath.terms import Sight
from symglm.model.lowering import Branch
from symglm.symbolic.symbols import Delta, v

_SPARE = 4


@dataclass(frozen=True)
class MpProblem:
    """Branches whose input has variance q + v. `sharpness` is about 1 + E X²/noise."""

    branches: tuple[Branch, ...]
    q: sp.Expr
    v: sp.Expr
    noise: sp.Expr = sp.S.Zero
    sight: Sight = Sight.MOMENTS
    sharpness: mpfr = ONE

    @property
    def lost(self) -> int:
        """The places that extreme constants may cancel, beyond the few that every pass has to spare."""
        formulas = [part for branch in self.branches for part in (branch.weight, branch.formula)]
        shapes = (shape for branch in self.branches for _, shape in branch.variables)
        formulas += [part for shape in shapes for part in (shape.density, shape.low, shape.high)]
        return max(orders_in(sp.Tuple(*formulas)) + orders_in(self.q + self.v) - _SPARE, 0)

    @property
    def curve(self) -> Branch | None:
        """The only branch, if the observation is a function of z with Gaussian noise added."""
        first, *others = self.branches
        return first if self.sight is Sight.NOISY and not (others or first.variables) else None

    def channel(self, quad: Quadrature, scored: bool = False) -> MpChannel:
        q, spread, noise = map(quad.numbers.number, (self.q, self.v, self.noise))
        quad.constants |= {v: spread, Delta: noise}
        quad.finest = min(sqrt(q + spread) or ONE, ONE) / sqrt(self.sharpness)
        margin = quad.reach * sqrt(noise)

        def band(value: mpfr) -> tuple[mpfr, mpfr]:
            if self.sight is not Sight.COUNTS:
                return value - margin, value + margin
            # The root of a count has width 1/2, but a small rate has a longer upper tail than that.
            root, half = sqrt(abs(value)), quad.reach / 2
            width = half * (1 + half / (2 * root + 2 * half))
            return max(root - width, ZERO) ** 2, (root + width) ** 2

        return MpChannel(self.branches, q, self.sight, None if self.sight.is_blind else band, scored, quad)

    def entropies(self, channel: MpChannel, scales: Array) -> Entropies:
        if self.sight is Sight.EXACT:
            return Noiseless(channel, scales)
        return Counts(channel, scales) if self.sight is Sight.COUNTS else Noisy(channel, scales)
