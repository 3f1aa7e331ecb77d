import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigs import G, chain, length, run, watch

import jointwise as jw
from jointwise.testing import energy


@pytest.mark.parametrize("dt", [0.002, 1 / 120])
@pytest.mark.parametrize("link_length", [0.1, 1.0])
@pytest.mark.parametrize("links", [20, 60, 200])
def test_a_whip_gains_no_energy(links, link_length, dt):
    total = watch(chain(links, dt, (1, 0, 0), link_length).build(), 10, energy)[1]
    available = G * link_length * links**2 / 2  # It starts level, with zero energy.
    assert total.max() < 0.01 * available


@pytest.mark.parametrize("dt", [0.002, 1 / 120])
def test_heavy_sphere_on_a_light_one(dt):
    scene = jw.Scene(dt=dt)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("light", jw.Sphere(0.5), position=(0, 0, 0.5), mass=1)
    scene.add_body("heavy", jw.Sphere(0.5), position=(0, 0, 1.5), mass=200)
    height = watch(scene.build(), 10, lambda w: w.bodies["heavy"].position[2])[1]
    assert height.max() < 1.501
    assert height[-1] == pytest.approx(1.5, abs=0.005)


def humanoid(worlds, dt=0.003):
    scene = jw.Scene.from_file(jw.model_path("humanoid"))
    scene.dt = dt
    return scene.build(worlds)


def test_a_fallen_humanoid_lies_still():
    fallen = run(humanoid(1), 10)
    _, (position, velocity) = watch(fallen, 10, lambda w: (w.bodies.position, w.bodies.linear_velocity), every=3)
    assert length(velocity).max() < 1e-3
    assert length(position - np.asarray(fallen.bodies.position)).max() < 1e-3


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_unit_of_mass_does_not_matter(scale):
    plain = humanoid(64)
    scaled = plain.bodies.set(mass=plain.bodies.mass * scale).actuators.set(gear=plain.actuators.gear * scale)
    scaled = scaled.joints.set(
        **{name: getattr(plain.joints, name) * scale for name in ("stiffness", "damping", "armature")}
    )
    controls = np.random.default_rng(0).uniform(-0.4, 0.4, (67, 64, 17)).astype(np.float32)
    paths = [jw.rollout(w, 335, drive, positions, every=5, inputs=controls)[1] for w in (plain, scaled)]
    assert np.median(length(paths[0] - paths[1]).max((0, 2))) < 1e-4


def drive(worlds, control):
    return worlds.actuators.set(control=control)


def positions(worlds):
    return worlds.bodies.position


@pytest.mark.parametrize("dt", [0.003, 0.008, 0.016])
def test_no_world_diverges_under_abuse(dt):
    def bang(worlds, i):
        return drive(worlds, jnp.where(jax.random.bernoulli(jax.random.key(i), shape=(64, 17)), 0.4, -0.4))

    worlds = humanoid(64, dt)
    worlds = worlds.actuators.set(gear=10 * worlds.actuators.gear)
    end, speed = jw.rollout(worlds, 10_000, bang, lambda w: jnp.abs(w.bodies.linear_velocity).max(), every=5)
    assert not end.diverged.any()
    assert speed.max() < 1e3
