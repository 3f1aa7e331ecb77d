import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import quaternion
from scipy.spatial.transform import Rotation

from jointwise import spatial
from jointwise._tuning import RESPONSE_ROUNDING

vectors = st.tuples(*[st.floats(-3, 3, width=32)] * 3).map(lambda v: np.array(v, np.float32))
quick = settings(max_examples=40, deadline=None, derandomize=True)


@quick
@given(vectors, vectors, vectors)
def test_rotations_match_scipy(a, b, v):
    first, second = Rotation.from_rotvec(a), Rotation.from_rotvec(b)
    product = spatial.multiply(spatial.from_rotation_vector(a), spatial.from_rotation_vector(b))
    np.testing.assert_allclose(product, quaternion(first * second), atol=2e-6)
    np.testing.assert_allclose(spatial.rotate(product, v), (first * second).apply(v), atol=2e-5)
    np.testing.assert_allclose(spatial.axes_of(product), (first * second).as_matrix().T, atol=1e-5)


@quick
@given(vectors, st.integers(0, 1000))
def test_shifting_keeps_power_and_inverses(arm, seed):
    random = np.random.default_rng(seed)
    twist, wrench, root = (random.normal(size=shape).astype(np.float32) for shape in (6, 6, (6, 6)))
    inertia = root @ root.T + np.eye(6, dtype=np.float32)
    there = spatial.shift_twist(twist, arm)
    np.testing.assert_allclose(there @ wrench, twist @ spatial.shift_wrench(wrench, arm), atol=1e-4)
    np.testing.assert_allclose(there @ inertia @ there, twist @ spatial.shift_inertia(inertia, arm) @ twist, rtol=1e-4)
    response = spatial.shift_response(spatial.invert_symmetric(spatial.shift_inertia(inertia, arm)), arm)
    np.testing.assert_allclose(response @ inertia, np.eye(6), atol=5e-3)


def test_an_inertia_that_rounding_swamps_has_a_positive_inverse():
    """A heavy ball, about a point that is 1,000 radii away. Nothing may turn faster than the ball alone would."""
    arms = 10 * Rotation.random(500, 0).apply([1, 0, 0]).astype(np.float32)
    inertias = jax.vmap(spatial.shift_inertia, (None, 0))(np.diag(np.float32([70] * 3 + [0.003] * 3)), arms)
    turning = np.linalg.eigvalsh(jax.vmap(spatial.invert_symmetric, (0, None))(inertias, RESPONSE_ROUNDING)[:, 3:, 3:])
    assert turning.min() > 0 and turning.max() < 1.1 / 0.003


def test_derivatives_are_finite_at_zero():
    zero = np.zeros(3, np.float32)
    np.testing.assert_array_equal(jax.grad(spatial.norm)(zero), 0)
    np.testing.assert_array_equal(jax.jacrev(spatial.from_rotation_vector)(zero), np.eye(4)[:, 1:] / 2)
    assert np.isfinite(jax.jacrev(lambda v: spatial.direction(v, zero + 1)[0])(zero)).all()
