"""The entries of an observation that need no integral, as terms, so that every method can read them."""

from symglm.formula.exact import sign
from symglm.formula.meaning import meaning
from symglm.formula.tape import ENDLESS
from symglm.formula.terms import Term, call, term
from symglm.model.facts import affine_slope
from symglm.model.lowering import Lowered

_ZERO, _INFINITY = term(0), term(ENDLESS)
TWO_PI_E = call("pi") * 2 * call("exp", 1)


def exact_entries(lowered: Lowered, v: Term, noise: Term) -> dict[str, Term]:
    """Those of `information`, `mmse` and `fisher` that have a closed form.

    Each of v and noise is plainly 0, or else positive. A name stands for a positive number.
    """
    is_known, is_noiseless, is_unseen = meaning(v).is_zero, meaning(noise).is_zero, noise is _INFINITY
    entries = {"information": _ZERO, "fisher": _ZERO} if is_unseen else {}
    if (slope := affine_slope(lowered)) is not None:
        gain = term(slope if sign(slope) else 0) ** 2
        variance = gain * (v + lowered.noise_before) + lowered.noise_after
        if is_unseen:
            return entries | {"mmse": variance}
        if is_noiseless and not meaning(variance).free_symbols and not sign(meaning(variance)):
            known = (term(-ENDLESS), _INFINITY) if sign(slope) else (_ZERO, _ZERO)
            return {"information": known[0], "mmse": _ZERO, "fisher": known[1]}
        return {
            "information": call("log", TWO_PI_E * variance if is_noiseless else variance / noise + 1) / 2,
            "mmse": variance * noise / (variance + noise),
            "fisher": gain / (variance + noise),
        }
    if is_known and lowered.is_deterministic and not is_noiseless:
        entries |= {"information": _ZERO, "mmse": _ZERO}
    if is_noiseless:
        entries["mmse"] = _ZERO
    if not lowered.depends_on_z:
        entries["fisher"] = _ZERO
    return entries
