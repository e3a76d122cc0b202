"""`symglm sample`, `symglm simulate` and `symglm interpolate`."""

from pathlib import Path
from typing import Any

import symglm as sg
from symglm.cli.application import command
from symglm.cli.flags import FOR_MANY_POINTS, MODEL, PLOT, REQUIRED, SET, flag
from symglm.cli.terminal import report, showing_progress, tell

SIZE = flag("--n N0", "The size of the signal.", int, REQUIRED)
SIZES = flag("--n N0", "The size of the signal, or several: 4,8,12 or 4:16:4.", list[str], REQUIRED)
SEED = flag("--seed S", "The same seed gives the same instances.", int, 0)
SAMPLES = flag("--samples K", "How many random instances to average.", int, 200)
_SHARED = (SAMPLES, SEED, PLOT, SET, *FOR_MANY_POINTS)


@command(
    MODEL,
    SIZE,
    flag("-o --output FILE", "The .npz file to write.", Path, REQUIRED),
    SEED,
    flag("--posterior", "Also save the exact posterior's means and ln Z.", bool, False),
    SET,
)
def sample(subject: Any, parameters: dict[str, str], output: Path, posterior: bool, **keywords: Any) -> None:
    """Draw one finite network, with its signal and observations."""
    with showing_progress():
        instance = sg.sample(subject.with_parameters(parameters), **keywords)
        instance.save(output, posterior=posterior)
    tell(f"{instance}\nSaved as {output}.")


@command(MODEL, SIZES, *_SHARED)
def simulate(subject: Any, parameters: Any, n: list[str], plot: Path | None, as_json: bool, **keywords: Any) -> None:
    """Exact posteriors of finite networks, beside the replica limit."""
    report(lambda: sg.simulate(subject.with_parameters(parameters), ",".join(n), **keywords), as_json, plot)


@command(
    MODEL,
    SIZE,
    flag("--r R", "The side channel's signal-to-noise ratio; the fixed point's if left out."),
    flag("--q Q", "Also follow the path of this constant q."),
    flag("--steps K", "Steps from t = 0 to t = 1.", int, 10),
    *_SHARED,
)
def interpolate(subject: Any, parameters: dict[str, str], plot: Path | None, as_json: bool, **keywords: Any) -> None:
    """Follow the proof's adaptive interpolation on finite networks."""
    report(lambda: sg.interpolate(subject.with_parameters(parameters), **keywords), as_json, plot)
