"""`symglm information`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import symglm as sg
from symglm.cli import options as o
from symglm.cli.terminal import deliver, show, tell

Snapshots = Annotated[
    list[Path] | None, typer.Argument(metavar="[SNAPSHOT]...", help="Files (.npz) with one matrix for each layer.")
]
Readout = Annotated[
    str | None, o.formula_option("--readout", "D", "The variance of the read-out noise; the model's noise if left out.")
]
Output = Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="A .csv or .json file.")]


def information(
    path: o.ModelFile,
    snapshots: Snapshots = None,
    readout: Readout = None,
    output: Output = None,
    plot: o.Plot = None,
    settings: o.Settings = None,
    digits: o.Digits = 15,
    method: o.MethodChoice = o.Method.float,
    jobs: o.Jobs = 1,
    time_budget: o.TimeBudget = None,
    as_json: o.Json = False,
) -> None:
    """Each layer's entropy, and its information about the signal and the output."""
    from symglm.files.writing import save_text, writable

    model, keywords = sg.load(path), o.numeric_keywords(digits, method, time_budget, settings)
    target = None if output is None else writable(output, (".csv", ".json"))
    o.check_plot(plot)

    def use(result: Any) -> None:
        show(result, as_json)
        if target is not None:
            save_text(target, result.csv() if target.suffix.lower() == ".csv" else result._document)
            tell(f"Wrote {target}.")
        if plot is not None:
            sg.plot(result, plot)

    deliver(lambda: sg.information(model, snapshots or None, readout=readout, jobs=jobs, **keywords), use)


def register(application: typer.Typer) -> None:
    application.command()(information)
