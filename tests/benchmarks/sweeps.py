"""A float sweep of the two-layer ReLU model against one solve by dnner."""

from pathlib import Path

from baselines import by_dnner
from harness import measure

MODEL = Path(__file__).parents[2] / "derivations" / "two-layer-relu" / "model.toml"
# The sweep passes through the model's own width, 0.75, where the two programs must agree.
VARY, SHARED_POINT = "a=0.025:2.5:100", 29


def our_sweep():
    import symglm as sg

    model, sweep = sg.load(MODEL), sg.sweep
    return lambda: sweep(model, VARY)


def sweeps(report):
    ours, theirs = measure(our_sweep), by_dnner("two layers")
    assert not ours.result.failures
    assert theirs is None or abs(ours.result.column("mutual_information")[SHARED_POINT] - theirs.result) < 1e-8
    report.compare("float sweep of 100 points, two layers", ours, "one solve by dnner", theirs, slower=3)
