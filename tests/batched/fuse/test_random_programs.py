import jax
import numpy as np
import pytest
from random_programs import random_function, random_inputs

from jointwise.fuse import Kernel


@pytest.mark.parametrize("seed", range(16))
def test_fused_equals_xla(seed):
    wide = seed % 4 == 3
    with jax.enable_x64(wide):
        kernel, inputs = Kernel(random_function(seed)), random_inputs(seed, 37, np.float64 if wide else np.float32)
        (fused,), (plain,) = (kernel(inputs, settings=[2], backend=backend) for backend in ("fused", "xla"))
    assert not np.array_equal(fused["x"], inputs["x"])
    np.testing.assert_array_equal(fused["n"], plain["n"])
    np.testing.assert_array_equal(fused["flag"], plain["flag"])
    np.testing.assert_allclose(fused["x"], plain["x"], rtol=0, atol=1e-13 if wide else 2e-5)


@pytest.mark.parametrize("seed", range(100, 104))
def test_a_world_ignores_its_neighbours_and_its_place(seed):
    kernel, inputs = Kernel(random_function(seed)), random_inputs(seed, 50)
    (together,) = kernel(inputs, settings=[2])
    for chosen in (np.random.default_rng(seed).permutation(50)[:21], [7]):
        (apart,) = kernel({name: array[chosen] for name, array in inputs.items()}, settings=[2])
        for name in inputs:
            assert np.asarray(together[name])[chosen].tobytes() == np.asarray(apart[name]).tobytes()


@pytest.mark.parametrize("seed", range(200, 212))
def test_fused_derivatives_match_central_differences(seed):
    with jax.enable_x64():
        kernel, inputs = Kernel(random_function(seed)), random_inputs(seed, 11, np.float64)
        along, weights = np.random.default_rng(seed).normal(size=(2, *inputs["x"].shape))

        def result(x):
            return kernel(inputs | {"x": x}, settings=[3])[0]["x"]

        expected = (result(inputs["x"] + 1e-6 * along) - result(inputs["x"] - 1e-6 * along)) / 2e-6
        np.testing.assert_allclose(jax.jvp(result, [inputs["x"]], [along])[1], expected, atol=1e-7)
        (gradient,) = jax.vjp(result, inputs["x"])[1](weights)
        np.testing.assert_allclose((gradient * along).sum((1, 2)), (expected * weights).sum((1, 2)), atol=1e-6)
