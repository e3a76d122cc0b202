"""Shows by algebra that a chain has fixed points whose first links know nothing."""

import sympy as sp

from symglm.analysis.lowering import lower
from symglm.solving.chain import Source
from symglm.symbolic.cells import Cutter
from symglm.symbolic.moments import average
from symglm.symbolic.recovery import has_parity


def is_centred(source: Source) -> bool:
    lowered, rho = lower(source), sp.Dummy("rho", positive=True)
    return has_parity(lowered, -1, Cutter()) or average(lowered, lambda value: value, rho, Cutter()) == 0


def is_even(source: Source) -> bool:
    return has_parity(lower(source), 1, Cutter())
