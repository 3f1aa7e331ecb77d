"""What must hold in any scene. benchmarks/stress.py runs many more."""

import jax
import pytest
from random_scenes import MOST_GAIN, MOST_SPEED, abuse, random_scene, varied


@pytest.mark.parametrize("seed", range(3))  # Each has another step.
def test_no_operation_gives_nan_or_energy_or_momentum_from_nowhere(seed):
    worlds = random_scene(seed, ("sphere", "capsule", "box")).build(48)
    for run in range(3 * seed, 3 * seed + 3):
        found = abuse(varied(worlds, run), jax.random.key(run), 24)
        assert not found["diverged"].any() and found["speed"].max() < MOST_SPEED
        assert found["energy"].max() < MOST_GAIN
        assert found["momentum"].max() < 1e-3


def test_nor_in_thousands_of_mechanisms_that_touch_nothing():
    """Without contacts a step is cheap, so this meets poses and spins that are rare."""
    found = abuse(varied(random_scene(2, ("ghost",)).build(2048), 0), jax.random.key(0), 12)
    assert not found["diverged"].any() and found["energy"].max() < MOST_GAIN
