"""Two layers of 1000 units with given matrices, against dnner.

Both sides start from the matrices and find their eigenvalues. dnner must be importable; it needs NumPy below 2.
"""

import warnings

from harness import HAS_DNNER, measure

WIDTH, NOISE, AGREEMENT = 1000, 0.01, 1e-8
PEER_NAMES = {"relu": "ReLU", "hard_tanh": "HardTanh"}


def matrices():
    """Columns of unequal lengths, and a product of two Gaussian matrices."""
    import numpy as np

    first, second, third = np.random.RandomState(0).randn(3, WIDTH, WIDTH) / np.sqrt(WIDTH)
    return [first * np.linspace(0.2, 1.8, WIDTH), second @ third]


def ours(activation):
    import symglm as sg
    import symglm.methods.floats
    import symglm.solving.solve

    first, second = matrices()

    def work():
        model = sg.Model("normal()", [sg.Layer(activation, weights=first), sg.Layer("z", weights=second)], NOISE)
        return float(sg.solve(model, method="float").mutual_information)

    return work


def theirs(activation):
    import dnner
    from dnner import activations, priors

    warnings.simplefilter("ignore")
    layers = [priors.Normal(0, 1), getattr(activations, PEER_NAMES[activation])(0), activations.Linear(NOISE)]
    weights = matrices()
    return lambda: float(dnner.compute_mi(layers, weights))


def spectra(report):
    for activation in PEER_NAMES:
        mine, peer = measure(ours, activation, repeats=3), measure(theirs, activation) if HAS_DNNER else None
        assert peer is None or abs(mine.result / peer.result - 1) < AGREEMENT
        report.compare(f"float solve, {WIDTH}×{WIDTH} matrices, {activation}", mine, "dnner", peer, faster=10)
