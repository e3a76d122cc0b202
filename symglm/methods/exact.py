"""The entries of an observation that need no integral."""

import sympy as sp

from symglm.algebra.functions import z
from symglm.algebra.order import sign
from symglm.analysis.lowering import Lowered


def affine_slope(lowered: Lowered) -> sp.Expr | None:
    """a, if the output is a·z + b plus Gaussian noise. A normal prior has a = 0."""
    if len(lowered.branches) != 1 or lowered.branches[0].variables:
        return None
    formula = lowered.branches[0].formula
    slope = sp.expand(formula.diff(z)) if formula.is_polynomial(z) else z
    return None if slope.has(z) else slope if slope.free_symbols or sign(slope) else sp.S.Zero


def exact_entries(lowered: Lowered, v: sp.Expr, noise: sp.Expr) -> dict[str, sp.Expr]:
    """Those of `information`, `mmse` and `fisher` that have a closed form; v and noise may be positive symbols."""
    zero = sp.S.Zero
    slope = affine_slope(lowered)
    entries = {"information": zero, "fisher": zero} if noise is sp.oo else {}
    if slope is not None:
        variance = slope**2 * (v + lowered.noise_before) + lowered.noise_after
        if noise is sp.oo:
            return entries | {"mmse": variance}
        if noise == 0 and not variance.free_symbols and not sign(variance):
            known = (zero, zero) if slope == 0 else (-sp.oo, sp.oo)
            return {"information": known[0], "mmse": zero, "fisher": known[1]}
        return {
            "information": sp.log(1 + variance / noise if noise != 0 else 2 * sp.pi * sp.E * variance) / 2,
            "mmse": variance * noise / (variance + noise),
            "fisher": slope**2 / (variance + noise),
        }
    if v == 0 and lowered.is_deterministic:
        entries |= {"mmse": zero} if noise == 0 else {"information": zero, "mmse": zero}
    if noise == 0:
        entries["mmse"] = zero
    if not lowered.depends_on_z:
        entries["fisher"] = zero
    return entries
