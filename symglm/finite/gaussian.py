"""Conditions Gaussians on linear observations, many at once.

A vector is its mean plus a `factor` times standard Gaussians. Factors are never squared, so weak noise and
small errors keep their digits. The first axis runs over the components of a mixture.
"""

from typing import Any, NamedTuple

import numpy as np

from symglm.methods.floats.quadrature import Array

_RANK_TOLERANCE = 1e-11


def transposed(matrices: Array) -> Array:
    return np.swapaxes(matrices, -1, -2)


def with_noise(factor: Array | None, deviations: Array) -> Array:
    """The factor of the vector plus independent Gaussians. `deviations` has one row for each component."""
    own = deviations[:, :, None] * np.eye(deviations.shape[1])
    if factor is None:
        return own
    shape = (max(len(factor), len(own)), factor.shape[1])
    return np.concatenate([np.broadcast_to(part, (*shape, part.shape[2])) for part in (factor, own)], axis=2)


class Conditioned(NamedTuple):
    """The standard Gaussians given the observation: fixed along `basis`, at the coordinates `seen`.

    `log_density` is against the volume of the subspace that the observation lies in, which lacks `missing`
    dimensions. `is_singular` says that constant entries do not account for them all.
    """

    basis: Array
    seen: Array
    log_density: Array
    missing: int = 0
    is_singular: bool = False

    def shift(self, factor: Array) -> Array:
        """How far the mean of a vector moves."""
        return (factor @ (self.basis[:, : factor.shape[2]] @ self.seen))[:, :, 0]

    def residual(self, factor: Array) -> Array:
        """The factor of what stays unknown of a vector."""
        used = factor.shape[2]
        left = -(factor @ self.basis[:, :used]) @ transposed(self.basis)
        left[:, :, :used] += factor
        return left


def _log_density(seen: Array, scales: Array, rank: Any) -> Array:
    return -((seen * seen).sum(axis=(1, 2)) + rank * np.log(2 * np.pi)) / 2 - np.log(scales).sum(axis=1)


def conditioned(factor: Array, gap: Array, has_full_rank: bool) -> Conditioned:
    """Observes that `factor` times the Gaussians equals `gap`, which has one row for each component."""
    gap = gap[:, :, None]
    if has_full_rank:
        basis, triangle = np.linalg.qr(transposed(factor))
        seen = np.linalg.solve(transposed(triangle), gap)
        return Conditioned(basis, seen, _log_density(seen, abs(np.diagonal(triangle, 0, 1, 2)), gap.shape[1]))
    left, scales, right = np.linalg.svd(factor, full_matrices=False)
    kept = scales > _RANK_TOLERANCE * scales[:, :1]
    along = transposed(left) @ gap * kept[:, :, None]
    fits = abs(gap - left @ along).max(axis=(1, 2)) <= 100 * _RANK_TOLERANCE * abs(gap).max(axis=(1, 2))
    scales, rank = np.where(kept, scales, 1.0), kept.sum(axis=1)
    # Of the subspaces that hold the observation, the thinnest have all the probability.
    missing = np.where(fits, gap.shape[1] - rank, -1)
    best, seen = missing.max(), along / scales[:, :, None]
    logs = np.where(fits & (missing == best), _log_density(seen, scales, rank), -np.inf)
    is_singular = np.any((missing == best) & (best > (~factor.any(axis=2)).sum(axis=1)))
    return Conditioned(transposed(right) * kept[:, None, :], seen, logs, int(best), bool(is_singular))
