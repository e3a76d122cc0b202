"""Notation from papers gets a hint about itself, and what the hint shows is a formula."""

import pytest

import symglm as sg


@pytest.mark.parametrize(
    ("typed", "advised"),
    [
        *((text, "z^(2)") for text in ("z^{2}", "z**{2}", "e^{-z}", "[z + 1]*z", "exp{z}")),
        *((text, "sigmoid(z)") for text in ("σ(z)", "sigma(z)", "σ(2*z)")),
        *((text, "tanh(z)^2") for text in ("tanh^2(z)", "tanh²(z)", "tanh^{-1}(z)")),
        *((text, "(z > 0)") for text in ("1{z>0}", "1[z>0]", "I(z>0)")),
        *((text, "max(z, 0)") for text in ("(z)_+", "z⁺")),
        ("max{0, z}", "max(0, z)"),
        ("H(z)", "Heaviside(z)"),
        ("φ(z)", "tanh(z)"),
        ("z⁴", "z^4"),
        ("⌊z⌋", "floor(z)"),
        ("a_{1}*z", "a_1"),
        ("z>0 ? z : 0", "Piecewise((z, z > 0), (0, True))"),
        ("z>0 && z<1", "(z > 0) & (z < 1)"),
    ],
)
def test_the_hint_shows_what_to_type(typed, advised):
    with pytest.raises(sg.InputError) as caught:
        sg.Channel(typed)
    message = str(caught.value).splitlines()[0]
    assert advised in message and "Python code" not in message and "product" not in message
    sg.Channel(f"z*({advised})")


def test_a_letter_before_a_sum_may_be_a_factor():
    with pytest.raises(sg.InputError, match=r"σ\*\(z \+ 1\)"):
        sg.Channel("σ(z + 1)")
