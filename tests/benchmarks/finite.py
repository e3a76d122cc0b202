"""One exact posterior of a finite network."""

from harness import measure


def one_instance(n):
    import symglm as sg

    model = sg.Model("rademacher", [sg.Layer("tanh", 1), sg.Layer("z", 1)], noise=0.5)
    sample = sg.sample
    return lambda: sample(model, n).posterior().log_partition


def finite(report):
    report.limit("±1 → tanh → linear: ln 𝒵 and the posterior at n₀ = 20", measure(one_instance, 20, repeats=3), 1)
