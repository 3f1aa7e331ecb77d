"""Seeded scenes, and what a game might do to them while they run. Each world has its own masses and joints."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jointwise as jw
from jointwise import testing

BODIES, STEPS = 5, 25  # The steps between two operations.
NAMES = [f"body{i}" for i in range(BODIES)]
MOST_SPEED = 1e3  # m/s. Nothing is given more than a few, so a world that passes it is suspect.
MOST_GAIN = 0.05  # Of its energy, for a world that floats.


def solid(kind, random, **properties):
    x, y, z = random.uniform(0.04, 0.12, 3)
    made = {
        "sphere": lambda: jw.Sphere(x),
        "capsule": lambda: jw.Capsule(x / 2, y),
        "cylinder": lambda: jw.Cylinder(x, y),
        "box": lambda: jw.Box((x, y, z)),
        "ghost": lambda: jw.Box((x, y, z), collision_type=0, collision_affinity=0),
        "hull": lambda: jw.ConvexHull(random.normal(size=(10, 3)) * 0.05),
    }
    return made[kind]().set(**properties)


def random_scene(seed, kinds=("sphere", "capsule", "cylinder", "box", "hull")):
    """A tree with a loop, a loose body, two spare joints and a kinematic target, above some ground."""
    random = np.random.default_rng(seed)
    scene = jw.Scene(dt=(0.002, 1 / 240, 1 / 120)[seed % 3])
    hills = jw.Heightfield(random.uniform(0, 0.1, (5, 5)), 3) if "hull" in kinds and seed % 2 else jw.Box((1, 1, 0.05))
    scene.add_body("ground", jw.Plane(), hills, type="static")
    scene.add_body("target", type="kinematic", position=(0, 0, 1.5))
    places = [np.array([0, 0, 1.5])]
    for i, name in enumerate(NAMES):
        parent, step = random.integers(min(i, 1), i + 1), random.normal(size=3)
        places.append(places[parent] + 0.35 * step / np.linalg.norm(step))
        scene.add_body(name, solid(random.choice(kinds), random), position=places[-1])
        if i < BODIES - 1:
            ends = name, NAMES[parent - 1] if parent else None
            scene.add_joint(name, "ball", *ends, anchor=(places[-1] + places[parent]) / 2, axis=random.normal(size=3))
    scene.add_joint("loop", "ball", NAMES[0], NAMES[-2], axis=random.normal(size=3))
    for name in ("spare", "other_spare"):
        scene.add_joint(name, "fixed")
    return scene


def varied(worlds, seed):
    """Mass ratios reach 10⁴. A third of the worlds float, with no gravity and no ground to give them energy."""
    random, count, joints = np.random.default_rng(seed), worlds.num_worlds, len(worlds.joints)
    floats = np.arange(count) % 3 == 0
    worlds = worlds.bodies[NAMES].set(
        mass=10 ** random.uniform(-2, 2, (count, BODIES)),
        linear_velocity=random.normal(size=(count, BODIES, 3)),
        angular_velocity=3 * random.normal(size=(count, BODIES, 3)),
    )
    shapes = count, len(worlds.shapes)
    worlds = worlds.shapes.set(
        friction=random.uniform(0, 1.2, shapes),
        restitution=np.maximum(random.uniform(-1, 0.8, shapes), 0),
        rolling_friction=np.maximum(random.uniform(-0.3, 0.01, shapes), 0),
    )
    worlds = worlds.joints.set(
        type=random.integers(4, size=(count, joints)),
        enable_limits=random.random((count, joints)) < 0.5,
        enabled=random.random((count, joints)) < 0.8,
    )
    worlds = worlds.set(gravity=(0, 0, 0), where=floats).bodies["ground"].set(enabled=False, where=floats)
    return worlds.joints[NAMES[0]].set(enabled=False, where=floats)


def _floats(worlds):
    return ~worlds.bodies["ground"].enabled


def operate(worlds, key):
    """One operation in each world. Those that float get only the ones that keep their momentum."""
    count, keys = worlds.num_worlds, iter(jax.random.split(key, 8))
    choice, a, other, joint, kind = (
        jax.random.randint(next(keys), (count,), 0, most) for most in (12, BODIES, BODIES - 1, len(worlds.joints), 12)
    )
    first, anchored = worlds.bodies.index(NAMES[0]), ~_floats(worlds)
    a, b = first + a, first + (a + 1 + other) % BODIES
    inner = anchored | (joint > 0)
    worlds = worlds.joints[joint].set(break_force=0.0, where=choice == 0)
    worlds = worlds.joints[joint].set(break_force=np.inf, type=kind % 4, where=(choice == 1) & inner)
    worlds = worlds.joints[joint].set(enabled=kind % 2 == 0, where=(choice == 2) & inner)
    worlds = worlds.joints["spare"].attach(a, b, where=choice == 3)
    held = jnp.where(anchored, worlds.bodies.index("target"), b)
    worlds = worlds.joints["other_spare"].attach(a, held, where=choice == 4)
    worlds = worlds.joints["other_spare"].detach(where=choice == 5)
    worlds = worlds.bodies[a].set(
        type=jnp.minimum(kind % 6, 1 + (kind == 2)),
        linear_velocity=0,
        angular_velocity=0,
        where=(choice == 6) & anchored,
    )
    worlds = worlds.bodies[a].set(enabled=kind > 2, where=(choice == 7) & anchored)
    target = worlds.bodies["target"]
    worlds = target.set(position=target.position + 0.1 * jax.random.normal(next(keys), (count, 3)), where=choice == 8)
    return worlds.bodies["target"].set(
        linear_velocity=0.3 * jax.random.normal(next(keys), (count, 3)), where=choice == 9
    )


@partial(jax.jit, static_argnums=2)
def abuse(worlds, key, operations):
    """For each world: whether it diverged, its top speed and, if it floats, its largest gains in one stretch of steps.

    Energy is relative to what it had, and momentum to what that energy could carry.
    """

    def stretch(worlds, key):
        before = operate(worlds, key)
        after = jw.step(before, STEPS)
        energy, mass = jnp.maximum(testing.energy(worlds), 1e-3), before.bodies[NAMES].mass.sum(-1)
        lost = jnp.linalg.norm(testing.momentum(after) - testing.momentum(before), axis=-1)
        found = {"energy": testing.energy(after) / energy - 1, "momentum": lost / jnp.sqrt(2 * mass * energy)}
        found = {name: jnp.where(_floats(worlds), x, 0) for name, x in found.items()}
        return after, found | {"speed": jnp.abs(after.bodies.linear_velocity).max((1, 2))}

    worlds, found = jax.lax.scan(stretch, worlds, jax.random.split(key, operations))
    found = {name: x.max(0) for name, x in found.items()}
    return found | {"diverged": worlds.diverged}


def speeds_when_refined(start, key, operations, world, fine):
    """A world's top speed in the stretch where it passes `MOST_SPEED`, and that in `fine` worlds with a shorter step.

    A light bead on an endless rail can truly get that fast, when a kinematic body drags the rail round.
    """

    def top_speed(worlds):
        return jw.rollout(worlds, STEPS, record=lambda worlds: abs(worlds.bodies.linear_velocity[world]).max())[1].max()

    worlds, operate_once = start, jax.jit(operate)
    for own in jax.random.split(key, operations):
        before = operate_once(worlds, own)
        worlds = jw.step(before, STEPS)
        if abs(worlds.bodies.linear_velocity[world]).max() >= MOST_SPEED:
            break
    refined = jax.tree.unflatten(jax.tree.structure(fine), jax.tree.leaves(before))
    return float(top_speed(before)), float(top_speed(refined))
