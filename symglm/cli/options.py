"""The arguments and flags that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import symglm as sg
from symglm.errors import InputError

SHORT_FLAGS = {"-h", "-o"}


class Method(StrEnum):
    certified = "certified"
    mpmath = "mpmath"
    float = "float"


def formula_option(flag: str, metavar: str, help: str) -> Any:
    """A flag whose value stays text, since the library reads numbers exactly."""
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file (TOML).")]
Prior = Annotated[str, typer.Argument(metavar="DIST", help="A distribution: 'gauss_bernoulli(p=0.3)'.")]
Formula = Annotated[str, typer.Argument(metavar="FORMULA", help="A formula in z: 'z*Phi(z)', or a name: relu.")]

Digits = Annotated[int, typer.Option("--digits", metavar="N", help="Significant digits.")]
MethodChoice = Annotated[
    Method, typer.Option("--method", case_sensitive=False, help="Only certified proves its error bounds.")
]
Settings = Annotated[list[str] | None, formula_option("--set", "NAME=VALUE", "Set a parameter. Repeatable.")]
Random = Annotated[list[str] | None, formula_option("--random", "A=DIST", "Make A a random variable. Repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Jobs = Annotated[int, typer.Option("--jobs", metavar="N", help="Processes to use; 0 is one for each core.")]
TimeBudget = Annotated[
    float | None,
    typer.Option("--time-budget", metavar="SECONDS", help="Stop then, with the best result so far (exit 3)."),
]
Size = Annotated[int, typer.Option("--n", metavar="N0", help="The size of the signal.")]
Samples = Annotated[int, typer.Option("--samples", metavar="K", help="How many random instances to average.")]
Seed = Annotated[int, typer.Option("--seed", metavar="S", help="The same seed gives the same instances.")]
Plot = Annotated[Path | None, typer.Option("--plot", metavar="FILE", help="Draw a .png, .pdf or .svg figure.")]


def assignments(texts: list[str] | None, flag: str, form: str) -> dict[str, str]:
    """The NAME=TEXT values of a repeatable flag."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name.isidentifier() or not value:
            raise InputError(f"Write {flag} {form}, not {flag} {text.strip()!r:.80}.")
        if name in found:
            raise InputError(f"{flag} gives '{name}' twice.")
        found[name] = value
    return found


def parameters_from(settings: list[str] | None) -> dict[str, str]:
    return assignments(settings, "--set", "NAME=VALUE")


def numeric_keywords(
    digits: int | None, method: Method, time_budget: float | None, settings: list[str] | None = None
) -> dict[str, Any]:
    """The keyword arguments that these flags stand for."""
    keywords = {"digits": digits, "method": method.value, "time_budget": time_budget}
    return keywords | ({"parameters": parameters_from(settings)} if settings else {})


def channel_from(formula: str, random: list[str] | None) -> Any:
    return sg.Channel(formula, assignments(random, "--random", "NAME=DISTRIBUTION"))


def model_from(path: Path, settings: list[str] | None) -> Any:
    return sg.load(path).with_parameters(parameters_from(settings))


def noise_for(channel: Any, noise: str | None) -> str:
    """The value of --noise, which only a likelihood may leave out."""
    if noise is None and not channel._is_likelihood:
        raise InputError("Give the variance of the output noise with --noise; it may be 0.")
    return "0" if noise is None else noise


def check_plot(path: Path | None) -> None:
    if path is not None:
        from symglm.figures.canvas import figure_file

        figure_file(path)


def add_group(application: typer.Typer, name: str, help: str, *commands: Callable[..., None]) -> None:
    """Add a command that has one subcommand for each function."""
    group = typer.Typer(help=help, no_args_is_help=True, rich_markup_mode=None)
    for command in commands:
        group.command()(command)
    application.add_typer(group, name=name)
