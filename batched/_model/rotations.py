"""Rotations on the host, in float64 whatever JAX's precision. Quaternions are (w, x, y, z)."""

import numpy as np
from scipy.spatial.transform import Rotation


def to_matrix(quaternion: np.ndarray) -> np.ndarray:
    """Takes vectors from the rotated axes to the fixed ones."""
    return _rotation(quaternion).as_matrix()


def to_quaternion(matrix: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(matrix).as_quat(scalar_first=True)


def compose(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (_rotation(a) * _rotation(b)).as_quat(scalar_first=True)


def _rotation(quaternion: np.ndarray) -> Rotation:
    return Rotation.from_quat(np.array(quaternion, float), scalar_first=True)


def frame_along(x: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    """The matrix of a frame whose X is along `x`, and whose Y is as near `y` as it can be."""
    x = x / np.linalg.norm(x)
    if y is None:
        y = np.eye(3)[1 if abs(x[1]) < 0.9 else 2]
    y = y - x * (x @ y)
    y = y / np.linalg.norm(y)
    return np.stack([x, y, np.cross(x, y)], 1)
