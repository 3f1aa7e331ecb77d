"""What each actuator drives: one degree of freedom, a tendon, or a body's contacts.

One that acts between two frames has a tendon of its own, which comes after the scene's and has no properties.
"""

from typing import NamedTuple

import numpy as np


class Transmissions(NamedTuple):
    """One entry for each actuator. A number that does not apply is -1."""

    joint: np.ndarray
    tendon: np.ndarray
    axis: np.ndarray
    sign: np.ndarray
    reference: np.ndarray  # The joint's coordinate in its model file, where ours is zero.
    period: np.ndarray  # Of a length that is an angle between two frames, and otherwise 0.
    sticks: np.ndarray  # The body that it makes adhere.
    dynamics: np.ndarray
    early: np.ndarray
    samples: np.ndarray  # How many past controls its delay can read.
    interpolation: np.ndarray  # Among `INTERPOLATIONS`.
