import pytest

import symglm as sg


@pytest.mark.parametrize("formula", ["hard_tanh", "relu(z - 1) + sign(z)", "1e5*relu(z - 3)"])
@pytest.mark.parametrize(("q", "r"), [(0.9, 0), (0.6, 1e-13)])
def test_a_polygon_that_is_hardly_observed(formula, q, r):
    proved, estimate = (sg.psi_hidden(formula, q, r, 1, digits=13, method=method) for method in ("certified", "float"))
    for name in ("mmse", "mutual_information", "dpsi_dq"):
        true, value = getattr(proved, name), getattr(estimate, name)
        assert abs(true.mid - value.mid) <= true.radius + value.radius
        assert value.radius <= 1e-9 * abs(value.mid) or not r
