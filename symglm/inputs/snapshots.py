"""Snapshots: the weights of one model at successive moments of its training."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

from symglm import limits
from symglm.errors import InputError
from symglm.files.arrays import as_doubles, read_archive, read_array
from symglm.files.paths import as_path, is_path, located
from symglm.inputs.network import Layer, Model


def _by_number(name: Any) -> list[Any]:
    """A key by which epoch2 comes before epoch10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]{1,18})", str(name)))]


def _are_numbered(names: Iterable[Any]) -> bool:
    """Whether the names differ in their numbers alone."""
    return len({tuple(_by_number(name)[::2]) for name in names}) == 1


def _is_pattern(given: Any) -> bool:
    return is_path(given) and bool(re.search(r"[*?\[]", str(given))) and not os.path.exists(as_path(given))


def _matches(snapshot: Any) -> list[Any]:
    """The shells of Windows leave a pattern such as epoch*.npz to the program."""
    found = sorted(glob.glob(str(as_path(snapshot))), key=_by_number) if _is_pattern(snapshot) else [snapshot]
    if not found:
        raise InputError(f"No file matches {snapshot}.")
    return found


def in_order(snapshots: Any) -> tuple[list[Any], tuple[str, ...]]:
    """The snapshots, and a note if the alphabetical order of a shell's wildcard had to be undone."""
    snapshots = [snapshots] if _is_pattern(snapshots) else snapshots
    if is_path(snapshots) or isinstance(snapshots, Mapping) or not isinstance(snapshots, Iterable):
        raise InputError("The snapshots are a list, and each is a .npz file or a list of matrices.")
    listed = list(islice(chain.from_iterable(map(_matches, snapshots)), limits.SNAPSHOTS + 1))
    if not 1 <= len(listed) <= limits.SNAPSHOTS:
        raise InputError(f"Give from 1 to {limits.SNAPSHOTS} snapshots.")
    if all(map(is_path, listed)) and _are_numbered(listed):
        numbered = sorted(listed, key=_by_number)
        # Shells differ in whether punctuation counts.
        is_alphabetical = any(listed == sorted(listed, key=key) for key in (str, _letters))
        if is_alphabetical and listed != numbered:
            return numbered, ("The files came in alphabetical order, and were put in the order of their numbers.",)
    return listed, ()


def _letters(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name)))


def _named_arrays(snapshot: Any, labels: str | None) -> dict[Any, Any]:
    if is_path(snapshot):
        path = as_path(snapshot)
        snapshot = read_archive(path) if path.suffix.lower() == ".npz" else [read_array(path, labels)]
    if isinstance(snapshot, Mapping):
        return {
            name: snapshot[name] for name in (sorted(snapshot, key=_by_number) if _are_numbered(snapshot) else snapshot)
        }
    if len(getattr(snapshot, "shape", ())) in (1, 2):
        return {0: snapshot}
    if not isinstance(snapshot, Iterable):
        raise InputError(f"A snapshot is a .npz file or a list of matrices, not {type(snapshot).__name__}.")
    return dict(enumerate(islice(snapshot, limits.LAYERS + 1)))


def _replaced(layer: Layer, name: Any, given: Any) -> Layer:
    with located(f"The array {name!r:.40}"):
        array = as_doubles(given)
        takes_list = layer.weights is not None and layer.weights.kind == "eigenvalues"
        is_list = takes_list and array.size == max(array.shape, default=0)
        weights = {"eigenvalues" if is_list else "matrix": array}
        return Layer(layer.channel, layer.alpha, alpha_tilde=layer.alpha_tilde, weights=weights)


def with_snapshot(model: Model, snapshot: Any, labels: str | None) -> Model:
    """A snapshot has an array for every layer, or for each layer that the model gives a matrix or eigenvalues."""
    arrays, layers = _named_arrays(snapshot, labels), list(model.layers)
    given = [k for k, layer in enumerate(layers) if layer.weights is not None and layer.weights.kind != "orthogonal"]
    places = range(len(layers)) if len(arrays) == len(layers) else given
    if len(arrays) != len(places) or not arrays:
        counts = " or ".join(map(str, sorted({len(given), len(layers)} - {0})))
        raise InputError(
            f"It holds {len(arrays)} arrays ({', '.join(map(str, arrays)):.100}), but the model takes {counts}: "
            "one for each layer. Leave out biases, for which the formula has no place."
        )
    for place, (name, array) in zip(places, arrays.items(), strict=True):
        with located(f"Layer {place + 1}"):
            layers[place] = _replaced(layers[place], name, array)
    return Model(model.prior, layers, model.noise, model.parameters)
