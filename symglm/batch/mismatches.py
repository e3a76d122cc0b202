"""Recognises a column that is right under another convention."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from symglm.inputs.axes import Place

_FACTORS = {
    1.0: "{}",
    -1.0: "minus {}: the sign is reversed",
    2.0: "twice {}: a factor of 2",
    0.5: "half of {}: a factor of 2",
    -2.0: "−2 times {}: a sign and a factor of 2",
    -0.5: "−1/2 times {}: a sign and a factor of 2",
    1 / math.log(2): "{} in bits, not nats",
    -1 / math.log(2): "minus {} in bits, not nats",
    1 / math.log(10): "{} with logarithms to base 10, not nats",
}
_ENTROPIES = ("psi", "mutual_information", "free_entropy", "log_partition")
_LOOSE = 1e-4


@dataclass(frozen=True)
class Disagreement:
    """One number that failed. `width` is n_L/n_0 for a model, and 1 otherwise."""

    number: float
    references: Mapping[str, float]
    noise: float
    width: float
    place: Place


def _constants(sample: Disagreement) -> dict[str, float]:
    constants = {"½ ln(2πe)": math.log(2 * math.pi * math.e) / 2, "½ ln(2π)": math.log(2 * math.pi) / 2, "½": 0.5}
    if sample.noise > 0:
        half_log = math.log(sample.noise) / 2
        constants |= {f"{name[:-1]}Δ)": value + half_log for name, value in constants.items() if "ln" in name}
    if "dpsi_dr" in sample.references:
        constants["r·rho_out/2"] = float(sample.place["r"]) * sample.references["rho_out"] / 2
        constants["(½ ln(2πe) + r·rho_out/2)"] = constants["r·rho_out/2"] + constants["½ ln(2πe)"]
    prefix = "α̃·" if "free_entropy" in sample.references else ""
    return {prefix + name: sample.width * value for name, value in constants.items()}


def _readings(name: str, sample: Disagreement) -> Iterator[tuple[str, float]]:
    """What the number might be in place of the reference, the likeliest first."""
    reference = sample.references[name]
    yield from ((text.format("the reference"), factor * reference) for factor, text in _FACTORS.items() if factor != 1)
    if name in _ENTROPIES:
        for sign, base in ((1, "the reference"), (-1, "minus the reference,")):
            for text, constant in _constants(sample).items():
                yield f"{base} plus the constant {text}", sign * reference + constant
                yield f"{base} less the constant {text}", sign * reference - constant
        yield "the reference per output, not per entry of the signal", reference / sample.width
    for other, value in sample.references.items():
        if other != name:
            yield from (
                (text.format(other), factor * value) for factor, text in _FACTORS.items() if abs(factor) in (1, 2)
            )


def convention(name: str, samples: Sequence[Disagreement], rtol: float) -> str | None:
    """One reading that explains all these rows, far better than the reference does."""

    def fits(sample: Disagreement, value: float) -> bool:
        gap = abs(sample.number - value)
        return gap <= min(max(rtol, _LOOSE) * abs(value), abs(sample.number - sample.references[name]) / 100)

    usable = [sample for sample in samples if sample.number and math.isfinite(sample.number)]
    fitting = [[text for text, value in _readings(name, sample) if fits(sample, value)] for sample in usable]
    shared = [text for text in fitting[0] if all(text in texts for texts in fitting)] if fitting else []
    return f"Another convention? Where it disagrees, {name} equals {shared[0]}." if shared else None
