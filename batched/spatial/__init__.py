"""Quaternions, twists and small matrices.

Quaternions are (w, x, y, z). Twists and wrenches are (linear, angular), in world axes. Most helpers are
jitted only so that each is traced once; a kernel inlines them.
"""

from ._bodies import Frame, Pose, advance
from ._quaternions import (
    axes_of,
    conjugate,
    cosine_and_sine,
    from_axes,
    from_rotation_vector,
    multiply,
    rotate,
    to_rotation_vector,
)
from ._twists import joined, point_velocity, shift_inertia, shift_response, shift_twist, shift_wrench, wrench_at
from ._vectors import (
    cross,
    differential,
    direction,
    dot,
    first_tangent,
    invert_symmetric,
    matmul,
    matvec,
    norm,
    outer,
    plus_cross,
    ratio,
    row_of,
    skew,
    solve_3x3,
    symmetric,
    trace,
    vecmat,
)
