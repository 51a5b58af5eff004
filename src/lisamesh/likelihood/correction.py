"""What an end, a gap or a neighbour adds to the diagonal form of (δ|δ)."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array


def low_rank_correction(
    gram_error: Callable[[Array], Array],
    deltas: Array,
    weights: Array,
    shares: Array,
    tolerance: float,
) -> tuple[Array, Array]:
    """Vectors u and strengths s such that (δ|δ)/2 gains Σ s (u·δ)².

    `gram_error` applies the true Gram matrix less its diagonal form. `deltas` are scaled by each
    harmonic's `shares` of the signal, and `weights` are the Gauss weights.
    """
    shape, root = deltas.shape[1:], np.sqrt(weights) * (shares + 1e-9)

    def flat(values: Array) -> Array:
        return np.ascontiguousarray(values).view(float).ravel()

    def error(vector: Array) -> Array:
        return flat(gram_error(vector.view(complex).reshape(shape) / root) / root)

    probes = np.array([flat(delta * np.sqrt(weights)) for delta in deltas])
    left, sizes, directions = np.linalg.svd(probes, full_matrices=False)
    reach = np.abs(left * sizes).max(axis=0)
    images: list[Array] = []
    if np.abs(probes @ error(sizes @ directions / np.sqrt(len(probes)))).max() > 4 * tolerance:
        strength = 0.0
        for direction, size in zip(directions, reach[: 3 * len(probes) // 4], strict=False):
            if len(images) > 8 and strength * size**2 < tolerance / 4:
                break
            images.append(error(direction))
            strength = max(strength, float(np.linalg.norm(images[-1])))
    # With P the projector on those directions, C ≈ CP + PC - PCP errs only at second order.
    known = directions[: len(images)]
    span = np.linalg.qr(np.vstack([known, *images]).T)[0]
    inside, mapped = known @ span, np.reshape(images, known.shape) @ span
    half = inside.T @ mapped
    values, vectors = np.linalg.eigh(half + half.T - half @ inside.T @ inside)
    vectors = (span @ vectors).T
    keep = np.abs(values) * np.max((probes @ vectors.T) ** 2, axis=0) > tolerance / 6
    rows = np.ascontiguousarray(vectors[keep]).view(complex).reshape(-1, *shape)
    return rows * root, values[keep] / 2
