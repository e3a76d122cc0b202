"""Speed of solve and thresholds: python tests/benchmarks/solving.py [float] [depth] [certified] [thresholds]"""

import sys

from harness import HAS_DNNER, Report, measure

# The activation and the width of each hidden layer, and the width of the linear output.
MODELS = {
    "two layers": ([("relu", 2)], 0.75),
    "three layers": ([("hard_tanh", 1.5), ("relu", 1)], 1),
    "ten layers": ([("relu", 1)] * 9, 1),
}
NOISE = 0.01


def our_solve(hidden, last, method, digits):
    import symglm as sg
    import symglm.methods.certified

    model = sg.Model("normal()", [*(sg.Layer(*layer) for layer in hidden), sg.Layer("z", last)], noise=NOISE)
    solve = sg.solve

    def work():
        information = solve(model, method=method, digits=digits).mutual_information
        assert information.radius < 10**-digits * information.mid
        assert (information.grade == "certified") == (method == "certified")
        return float(information)

    return work


def dnner_solve(hidden, last):
    from dnner import compute_mi
    from dnner.activations import HardTanh, Linear, ReLU
    from dnner.ensembles import Gaussian
    from dnner.priors import Normal

    layers = [Normal(0, 1), *({"relu": ReLU, "hard_tanh": HardTanh}[name](0) for name, _ in hidden), Linear(NOISE)]
    return lambda: compute_mi(layers, [*(Gaussian(alpha) for _, alpha in hidden), Gaussian(last)])


def perceptron(method, digits, kinds):
    import symglm as sg
    import symglm.methods.certified

    model, thresholds = sg.Model("rademacher", [sg.Layer("sign(z)", "a")]), sg.thresholds

    def work():
        found = thresholds(model, "a=1:2", method=method, digits=digits, kinds=kinds).thresholds
        assert len(found) == (1 if kinds else 2)
        assert all(each.at.radius < 10**-digits * each.at.mid for each in found)
        assert all((each.at.grade == "certified") == (method == "certified") for each in found)

    return work


def against_dnner(report, peers, name, method, digits, **target):
    ours = measure(our_solve, *MODELS[name], method, digits, repeats=3 if method == "float" else 1)
    work = f"{method} solve, {digits} digits, {name}"
    if not HAS_DNNER:
        print(f"| {work} | {ours.seconds:.3g} s | dnner is not installed | | | | {ours.peak_mib:.0f} MiB | |")
        return
    if name not in peers:
        peers[name] = measure(dnner_solve, *MODELS[name])
    assert abs(ours.result - peers[name].result) < 1e-8
    report.compare(work, ours, "dnner", peers[name], **target)


if __name__ == "__main__":
    groups = sys.argv[1:] or ["float", "depth", "certified", "thresholds"]
    report, peers = Report(), {}
    if "float" in groups:
        for name in MODELS:
            against_dnner(report, peers, name, "float", 9, faster=20)
    if "depth" in groups:
        # The factor √2 keeps the second moment from shrinking, so that the work is alike in every layer.
        for activation in ("relu", "sqrt(2)*relu(z)"):
            shallow, deep = (measure(our_solve, [(activation, 1)] * (depth - 1), 1, "float", 3) for depth in (5, 50))
            report.compare(f"float solve, depth 50, {activation}", deep, "depth 5", shallow, slower=20)
    if "certified" in groups:
        for name in ("two layers", "three layers"):
            against_dnner(report, peers, name, "certified", 10, slower=15)
    if "thresholds" in groups:
        for kind in ("information", "algorithmic"):
            report.limit(
                f"perceptron's {kind} threshold, float, 9 digits", measure(perceptron, "float", 9, kind, repeats=3), 1
            )
        report.limit("all its thresholds, 18 certified digits", measure(perceptron, "certified", 18, None), 60)
    report.finish()
