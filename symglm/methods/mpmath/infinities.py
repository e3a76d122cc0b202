"""What is infinite at v = 0, where z is known."""

from dataclasses import replace

import numpy as np
import sympy as sp

from symglm.methods.mpmath.arithmetic import ONE, ZERO, magnitude, mpfr, sqrt
from symglm.methods.mpmath.parts import moments
from symglm.methods.mpmath.problem import Problem
from symglm.methods.mpmath.run import Run
from symglm.methods.mpmath.scene import Scene
from symglm.methods.mpmath.terms import Sight

_MOST_CORNERS = 12


def _run(problem: Problem, digits: int) -> Run:
    return Run(digits, 70 + magnitude(problem.sharpness))


def _corners(scene: Scene) -> list[mpfr]:
    return sorted({centre for centre, width in scene.marks if not width}, key=abs)


def _fisher(problem: Problem, scene: Scene, mean: mpfr, scale: mpfr) -> mpfr:
    return scene.at(mean, problem.entropies(scene, np.array([ZERO, ZERO, ZERO, scale])))[3]


def has_no_density(problem: Problem) -> bool:
    """Whether an output that is seen exactly is fixed by z and changes with it."""
    with (run := _run(problem, 15)).numbers.context():
        return any(part.moves and part.is_curve for part in problem.scene(run).parts)


def _jumps(problem: Problem) -> bool:
    """Whether the mean or the mean square of the output jumps somewhere."""
    with (run := _run(problem, 16)).numbers.context():
        scene, step = replace(problem, sight=Sight.MOMENTS).scene(run), run.finest * 1e-50
        sides = ([scene.at(corner + side, moments)[1:] for side in (-step, step)] for corner in _corners(scene))
        return any((abs(left - right) > (1 + left[1]) * 1e-14).any() for left, right in sides)


def _has_pole(problem: Problem) -> bool:
    """Whether the Fisher information at m grows like 1/distance, or faster, towards some corner."""
    with (run := _run(problem, 8)).numbers.context():
        scene, steps = problem.scene(run, True), [run.finest * 1e-6, run.finest * 1e-12]
        for corner in _corners(scene)[:_MOST_CORNERS]:
            for side in (-1, 1):
                far, near = (_fisher(problem, scene, corner + side * step, step * run.finest) for step in steps)
                if near > max(far * 0.9, 10 * run.goal):
                    return True
    return False


def _has_moving_edge(problem: Problem) -> bool:
    """Whether the Fisher information at an ordinary m keeps growing as v shrinks, as for z plus a uniform."""
    found = []
    for shrink in (10**5, 10**10):
        with (run := _run(problem, 7)).numbers.context():
            unit = min(run.numbers.number(problem.q) / problem.sharpness, ONE)
            nearby = replace(problem, v=sp.Rational(f"{unit / shrink:.3g}"))
            scene = nearby.scene(run, True)
            found.append(_fisher(nearby, scene, sqrt(scene.q) * 0.3183, unit / 10**4))
    return bool(found[1] > max(found[0] * 1.3, 10 * run.goal))


def fisher_diverges(problem: Problem) -> bool:
    return _jumps(problem) or (problem.sight is Sight.EXACT and _has_moving_edge(problem)) or _has_pole(problem)
