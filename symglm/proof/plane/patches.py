"""Integrates over a small rectangle, on which the sheets are replaced by one cloud of atoms."""

import math
from collections.abc import Sequence

import numpy as np
from flint import arb

from symglm.errors import AccuracyError
from symglm.proof.integrals import gauss
from symglm.proof.plane.cloud import Cloud, atoms_near
from symglm.proof.plane.lattice import STRETCH, Lattice
from symglm.proof.plane.nearby import Rectangle, Stretch
from symglm.proof.plane.panels import panel_ends
from symglm.proof.plane.patch_bounds import PatchBounds
from symglm.proof.plane.patch_sums import Panel, Sums
from symglm.proof.plane.scene import Axis, Goals, Scene, Tally

_FEW_ATOMS = 1500
_DEEPEST_LATTICE = -130.0


def integrate_patch(
    scene: Scene, goals: Goals, rectangle: Rectangle, stretches: Sequence[Stretch], tally: Tally
) -> None:
    atoms = atoms_near(scene, goals.shared_by(4), rectangle, stretches, tally)
    steps = [0.5 * scene.unit(axis) for axis in (0, 1)]
    is_wide = any(len(stretch.box) > 1 for stretch in stretches)
    if is_wide and atoms.count > _FEW_ATOMS and goals.log_unit > _DEEPEST_LATTICE and Axis.BLURRED in scene.axes:
        lattice, stretched = Lattice(scene, goals.shared_by(8), rectangle, atoms), Tally()
        steps = [step * STRETCH for step in steps]
        _integrate_cloud(lattice.scene, goals.shared_by(1.5), lattice.rectangle, steps, lattice.cloud, stretched)
        lattice.add_to(tally, stretched)
    elif (cloud := atoms.as_cloud()).weights.size:
        _integrate_cloud(scene, goals, rectangle, steps, cloud, tally)


def _integrate_cloud(
    scene: Scene, goals: Goals, rectangle: Rectangle, steps: list[float], cloud: Cloud, tally: Tally
) -> None:
    lengths = [scene.unit(axis) * scene.reach * 0.6 for axis in (0, 1)]
    if scene.axes[1] is Axis.COUNTED:
        lengths[1] = 2 + 2 * math.sqrt(scene.counts.start)
    for care in (3, 9):
        bounds = PatchBounds(scene, goals.shared_by(2), rectangle, cloud, steps, care)
        if (plan := bounds.planner().plan(lengths)) is not None:
            break
    else:
        raise AccuracyError("The density has zeros too close to the real axis.")
    tally.add_error(plan.log_error)
    panels: list[list[Panel]] = [[], []]
    for axis, ruler in enumerate(bounds.rulers):
        for (low, high), order in zip(panel_ends(plan.edges[axis], ruler.step), plan.orders[axis], strict=True):
            if scene.axes[axis] is Axis.ABSENT:
                panels[axis].append(Panel(None, [arb(1)]))
                continue
            if scene.axes[axis] is Axis.COUNTED:
                counts = scene.counts[int(low) : int(high)]
                panels[axis].append(Panel(counts, [arb(1)] * len(counts)))
                continue
            nodes, weights = gauss.legendre(order, arb(ruler.start) + low, arb(ruler.start) + high)
            if axis == 0:
                weights = [w * scene.weight(node + cloud.origin[0]) for node, w in zip(nodes, weights, strict=True)]
            panels[axis].append(Panel(nodes, weights))
    active = [(int(i), int(j)) for i, j in np.argwhere(plan.active)]
    if active:
        sizes = [float(np.abs(atoms).max()) + radius for atoms, radius in zip(bounds.atoms, bounds.radii, strict=True)]
        Sums(goals, cloud, panels, active, sizes).add_to(tally)
