"""A time budget holds for a matrix whose eigenvalues take longer than it."""

import numpy as np
import pytest

import symglm as sg
from symglm.solving import spectrum


def model(gain):
    return sg.Model("normal()", [sg.Layer("z", weights=gain * np.eye(40))], noise=1)


def test_the_eigenvalues_of_a_large_matrix_can_be_stopped(monkeypatch):
    monkeypatch.setattr(spectrum, "_SLOW_IN_FLOATS", 0)
    monkeypatch.setattr(np.linalg, "eigvalsh", lambda _: pytest.fail("Nothing could stop this call."))
    assert float(sg.solve(model(2), method="float", time_budget=600).mmse) == pytest.approx(1 / 5)


def test_a_proof_that_cannot_end_in_time_is_not_begun(monkeypatch):
    monkeypatch.setattr(spectrum, "_LEAST_PROOF_SECONDS", 1)
    with pytest.raises(sg.AccuracyError, match="too short for the 40×40 matrix") as caught:
        sg.solve(model(3), time_budget=600)
    assert float(caught.value.result.mmse) == pytest.approx(1 / 10)
