"""Complex boxes. A finite result proves that the formula is analytic on the box, and encloses it there.

Each function below is one fixed branch on one fixed open set, equal to the real function on the real
axis, and gives NaN on a box that leaves that set. So results on neighbouring boxes belong to the
same analytic function.
"""

from collections.abc import Callable

from flint import acb, arb

from symglm.formula.points import Algebra, normal_cdf

_NOT_ANALYTIC = acb(arb.nan(), arb.nan())


def _where(allowed: Callable[[acb], bool], function: Callable[[acb], acb]) -> Callable[[acb], acb]:
    # A bounded function of a NaN may come back finite, which would hide a singularity.
    return lambda u: function(u) if u.is_finite() and allowed(u) else _NOT_ANALYTIC


def _anywhere(u: acb) -> bool:
    return True


def _off_imaginary_cuts(height: Callable[[], arb]) -> Callable[[acb], bool]:
    return lambda u: bool(u.real > 0 or u.real < 0 or abs(u.imag) < height())


def _sigmoid(u: acb) -> acb:
    direct = 1 / (1 + (-u).exp()) if u.real.mid() >= 0 else (small := u.exp()) / (1 + small)
    height = u.imag.abs_upper()
    if u.real.rad() < 0.25 or not height < 3:
        return direct
    # On a wide box: |σ(a + ib)| ≤ σ(a)/cos(b/2), σ(u) = 1 − σ(−u), and |Im σ| ≤ tan(b/2)/2.
    size, rest = (1 / ((1 + end.exp()) * (height / 2).cos()) for end in (-u.real.upper(), u.real.lower()))
    real = (-size).max(1 - rest).lower().union(size.min(1 + rest).upper())
    imaginary = arb(0, size.min(rest).min((height / 2).tan() / 2).upper())
    if not direct.is_finite():
        return acb(real, imaginary)
    return acb(real.intersection(direct.real), imaginary.intersection(direct.imag))


def _softplus(u: acb) -> acb:
    return u + _log(1 + (-u).exp()) if u.real.mid() >= 0 else _log(1 + u.exp())


def _normal_cdf(u: acb) -> acb:
    if u.real.rad() + u.imag.rad() < 0.25 / (1 + abs(u.mid())):
        return normal_cdf(u)
    # On a wide box: |Φ(a + ib)| ≤ exp(b²/2)·Φ(a), and Φ(u) = 1 − Φ(−u).
    right = u.real.mid() > 0
    height = u.imag.abs_upper()
    size = (height * height / 2).exp() * normal_cdf((-u.real if right else u.real).upper())
    disc = arb(0, size.upper()) if size.is_finite() else arb.nan()
    return int(right) + acb(disc, disc)


def _log_normal_cdf(u: acb) -> acb:
    height, turn = u.imag.abs_upper(), u.imag.abs_upper() * ((-u.real).max(arb(0)) + 1)
    if height < 1 and turn < 1.5 and (direct := _log(_normal_cdf(u))).is_finite():
        return direct
    # Φ(a + ib) is exp(b²/2)·Φ(a) times the characteristic function of a Gaussian cut off at a.
    low, high = (normal_cdf(end).log() for end in (u.real.lower(), u.real.upper()))
    real = (low + (1 - height * height / 2).log()).union(high + height * height / 2)
    return acb(real, arb(0, (turn + 1.6).upper()))


def _real_square(ball: arb) -> arb:
    low, high = ball.abs_lower(), ball.abs_upper()
    return (low * low).union(high * high)


def _integer_power(base: acb, power: int) -> acb:
    if not base.is_finite():
        return _NOT_ANALYTIC
    if power < 0:
        return _integer_power(1 / base, -power)
    if power == 1:
        return base
    # A plain product would let the square of a wide real part go far below zero, which ruins exp(−z²).
    half = _integer_power(base, power // 2)
    square = acb(_real_square(half.real) - _real_square(half.imag), 2 * half.real * half.imag)
    return square * base if power % 2 else square


_log = _where(lambda u: bool(u.real > 0 or u.imag > 0 or u.imag < 0), acb.log)
_exp = _where(_anywhere, acb.exp)

BOXES = Algebra(
    constant=acb,
    integer_power=_integer_power,
    functions={
        "power": lambda base, exponent: _exp(_log(base) * exponent),
        "exp": _exp,
        "log": _log,
        "sin": _where(_anywhere, acb.sin),
        "cos": _where(_anywhere, acb.cos),
        "atan": _where(_off_imaginary_cuts(lambda: arb(1)), acb.atan),
        "asinh": _where(_off_imaginary_cuts(lambda: arb(1)), acb.asinh),
        "asin": _where(lambda u: bool(abs(u.real) < 1), acb.asin),
        "Phi": _where(_anywhere, _normal_cdf),
        ("log", "Phi"): _where(lambda u: bool(abs(u.imag) < 1.4), _log_normal_cdf),
        "sigmoid": _where(_anywhere, _sigmoid),
        "softplus": _where(_off_imaginary_cuts(arb.pi), _softplus),
    },
)
