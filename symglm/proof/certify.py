"""The one constructor of certified values. Only `symglm.proof` may import it, which import-linter enforces."""

from dataclasses import replace

from flint import arb

from symglm.proof.value import Value, estimated


def _certified(ball: arb, digits: int, **notes: str | None) -> Value:
    """The caller has proved that the ball, or the infinity that it is, holds the true number."""
    return replace(estimated(ball, digits, **notes), grade="certified")
