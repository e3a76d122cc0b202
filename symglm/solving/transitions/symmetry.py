"""Shows by algebra that a chain has fixed points whose first links know nothing."""

import sympy as sp

from symglm.analysis.lowering import lower
from symglm.solving.chain import Chain, Source
from symglm.symbolic.cells import Cutter
from symglm.symbolic.moments import average
from symglm.symbolic.recovery import has_parity


def _is_centred(source: Source) -> bool:
    lowered, rho = lower(source), sp.Dummy("rho", positive=True)
    return has_parity(lowered, -1, Cutter()) or average(lowered, lambda value: value, rho, Cutter()) == 0


def stays_blind(chain: Chain, links: int) -> bool:
    """True only if the stage above these links is even in z, and every stage below it has mean zero."""
    return has_parity(lower(chain.sources[links]), 1, Cutter()) and all(map(_is_centred, chain.sources[:links]))
