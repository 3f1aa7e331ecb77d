"""Rotations on the host, in float64 whatever JAX's precision."""

import numpy as np


def matrix(quaternion: np.ndarray) -> np.ndarray:
    """Takes vectors from the rotated axes to the fixed ones."""
    w, axis = quaternion[0], quaternion[1:]
    return (w * w - axis @ axis) * np.eye(3) + 2 * np.outer(axis, axis) + 2 * w * np.cross(np.eye(3), axis)


def quaternion(matrix: np.ndarray) -> np.ndarray:
    """The inverse of `matrix`, from the best-conditioned row of 4 q qᵀ."""
    spin, trace = (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]], matrix.trace()
    products = np.block([[1 + trace, spin], [spin[:, None], matrix + matrix.T + (1 - trace) * np.eye(3)]])
    row = products[products.diagonal().argmax()]
    return row / np.linalg.norm(row)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([a[0] * b[0] - a[1:] @ b[1:], *(a[0] * b[1:] + b[0] * a[1:] + np.cross(a[1:], b[1:]))])


def frame_along(x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    """The matrix of a frame whose X is along `x`, and whose Y is as near `y` as it can be."""
    x = x / np.linalg.norm(x)
    if y is None:
        y = np.eye(3)[1 if abs(x[1]) < 0.9 else 2]
    y = y - x * (x @ y)
    y = y / np.linalg.norm(y)
    return np.stack([x, y, np.cross(x, y)], 1)
