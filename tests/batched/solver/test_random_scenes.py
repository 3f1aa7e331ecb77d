"""What must hold in any scene. benchmarks/stress.py runs many more."""

import jax
import pytest
from random_scenes import abuse, random_scene, varied


@pytest.mark.parametrize(("seed", "kinds"), [(2, ("sphere", "capsule", "box"))])
def test_no_operation_gives_nan_or_energy_or_momentum_from_nowhere(seed, kinds):
    found = abuse(varied(random_scene(seed, kinds).build(192), seed), jax.random.key(seed), 24)
    assert not found["diverged"].any()
    assert found["energy"].max() < 0.05
    assert found["momentum"].max() < 1e-3
