"""The rigs stand far apart in one scene, so that each precision compiles its derivative once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigs import PLACEMENTS, G, add_four_bar

import jointwise as jw
from jointwise.testing import assert_gradient

BOBS = ("hinge", "6dof", "motor", "slider", "ball", "fixed", "servo")
RIGS = (*BOBS, "rocker", "sliding", "resting", "first")
ALONG = np.array([0.3, -0.5, 0.8])


def playground(dt, count=None):
    scene = add_four_bar(PLACEMENTS[0].scene(dt), PLACEMENTS[0])
    scene.add_body("ground", jw.Plane(), type="static")
    properties = {
        "hinge": {"damping": 0.01, "armature": 0.01},
        "6dof": {"linear_motion": ("free",) * 3, "angular_motion": ("free", "locked", "free"), "linear_stiffness": 100},
        "motor": {"max_motor_force": 12, "motor_speed": -10, "friction_loss": 0.1},
        "slider": {"enable_limits": True, "limits": (-0.1, 0.1), "stiffness": 3},
        "ball": {"enable_limits": True, "swing_limit_y": 0.3, "swing_limit_z": 0.2},
    }
    for i, name in enumerate(BOBS):
        anchor = np.array([0, 2 + i, 2])
        scene.add_body(name, position=anchor + (1, 0, 0), mass=1, inertia=(0.1, 0.12, 0.15))  # noqa: RUF005
        axis = {"slider": (0.6, 0, 0.8), "ball": (1, 0, 0)}.get(name, (0, 1, 0))
        scene.add_joint(
            name,
            name if name in jw.JOINT_TYPES else "hinge",
            name,
            anchor=anchor,
            axis=axis,
            **properties.get(name, {}),
        )
    scene.add_actuator("servo", "servo", kind="position", kp=20, kd=2)
    scene.add_joint("unused")
    for i, name in enumerate(("sliding", "resting")):
        box = jw.Box((0.1, 0.1, 0.05), collision_type=1, collision_affinity=0)
        scene.add_body(name, box, position=(0, -2 - i, 0.05 - 1e-4), mass=1)
    for i, name in enumerate(("first", "second")):
        ball = jw.Sphere(0.1, collision_type=3, collision_affinity=2)
        scene.add_body(name, ball, position=(0, -4 - i, 0.1 - 1e-4), mass=1)
    return scene.build(count)


def only(worlds, *names):
    return worlds.bodies.set(enabled=np.isin(worlds.bodies.names, ("ground", *names)))


def downhill(degrees):
    return G * np.array([np.sin(np.radians(degrees)), 0, -np.cos(np.radians(degrees))])


def outcomes(x):
    """A number for each rig after 200 steps, and the fixed joint's load."""
    worlds, turned = playground(0.002), ["hinge", "6dof", "ball"]
    worlds = (
        worlds.set(gravity=x["gravity"])
        .bodies[RIGS]
        .set(mass=x["mass"], linear_velocity=x["speed"][:, None] * np.eye(3)[0])
    )
    worlds = worlds.bodies[turned].set(inertia=x["inertia"][:, None, None] * np.diag([1, 1.2, 1.5]))
    worlds = worlds.bodies[turned].apply_angular_impulse(x["kick"] * np.ones((3, 1)))
    worlds = worlds.bodies["6dof"].set(position=worlds.bodies["6dof"].position + x["start"])
    for name, degrees in (("sliding", 30), ("resting", 10), ("first", 20)):
        body = worlds.bodies[name]
        worlds = body.set(gravity_scale=0, force=body.mass * downhill(degrees))
    worlds = (
        worlds.shapes[["sliding", "resting", "first"]]
        .set(friction=x["friction"])
        .shapes["first"]
        .set(radius=x["radius"])
    )
    worlds = worlds.bodies["first"].set(position=jnp.array([0, -4, x["radius"] - 1e-4]))
    worlds = worlds.joints["6dof"].set(linear_stiffness=x["k"], angular_stiffness=x["k"] / 10, linear_damping=x["c"])
    worlds = (
        worlds.joints["hinge"]
        .set(damping=x["c"] / 100, armature=x["armature"])
        .joints["motor"]
        .set(max_motor_force=x["cap"])
    )
    worlds = (
        worlds.joints["slider"]
        .set(limits=x["limits"])
        .joints["ball"]
        .set(swing_limit_y=x["cone"], swing_limit_z=x["cone"] / 2)
    )
    worlds = worlds.joints["A"].set(motor_speed=x["crank"]).actuators["servo"].set(control=x["control"], kp=x["k"] / 5)
    end = jw.step(worlds, 200)
    moved = (
        end.bodies[RIGS].position - playground(0.002).bodies[RIGS].position + end.bodies[RIGS].rotation[:, 1:]
    ) @ ALONG
    loads = {"fixed": end.joints["fixed"].torque @ ALONG, "resting": end.bodies["resting"].contact_force @ ALONG}
    return dict(zip(RIGS, moved, strict=True)) | loads


def start():
    return jax.tree.map(
        jnp.asarray,
        {
            "gravity": np.array([0.1, 0, -G]),
            "mass": np.linspace(1, 1.5, len(RIGS)),
            "speed": np.where(np.isin(RIGS, ("6dof", "sliding", "slider")), 0.3, 0),
            "inertia": np.full(3, 0.1),
            "kick": np.array([0.02, 0.03, -0.04]),
            "start": np.array([0.1, 0.02, -0.05]),
            "friction": np.full(3, 0.5),
            "limits": np.array([-0.1, 0.1]),
            **{
                "radius": 0.1,
                "k": 100.0,
                "c": 2.0,
                "armature": 0.01,
                "cap": 16.0,
                "cone": 0.3,
                "crank": 6.0,
                "control": 0.3,
            },
        },
    )


def jacobian(mode):
    rows = jax.jit(mode(outcomes))(start())
    return np.array([np.concatenate([np.ravel(x) for x in jax.tree.leaves(rows[name])]) for name in RIGS])


def test_every_joint_and_contact_matches_central_differences_in_both_modes_and_precisions():
    with jax.enable_x64():
        assert_gradient(outcomes, start())
        exact = jacobian(jax.jacrev)
        sizes = np.linalg.norm(exact, axis=1, keepdims=True)
        assert sizes.min() > 1e-3
        np.testing.assert_allclose(jacobian(jax.jacfwd) / sizes, exact / sizes, atol=1e-8)
    np.testing.assert_allclose(jacobian(jax.jacrev) / sizes, exact / sizes, atol=0.01)


def test_every_real_array_of_tumbling_shapes_matches_central_differences():
    """A sample from each array in turn: restitution, sizes, margins, centres of mass, frames, warm starts and all."""
    with jax.enable_x64():
        random, worlds = np.random.default_rng(0), playground(0.002)
        loose = worlds.bodies[["sliding", "resting", "first", "second"]]
        places = [(0, -2, 0.15), (0, -3, 0.12), (0, -4, 0.12), (0.03, -4.02, 0.35)]
        worlds = loose.set(
            position=places,
            linear_velocity=(0.5, 0.2, -1),
            angular_velocity=3 * random.normal(size=(4, 3)),
            center_of_mass=(0.01, 0.005, 0),
        )
        worlds = jw.step(worlds.shapes.set(restitution=0.4, margin=0.001), 3)
        leaves, structure = jax.tree.flatten(worlds)
        real = [i for i, leaf in enumerate(leaves) if leaf.dtype.kind == "f"]
        # Scaling leaves zeros and infinities where they are, and those are kinks.
        directions = {i: np.nan_to_num(leaves[i], posinf=0, neginf=0) * random.random(leaves[i].shape) for i in real}

        def end(amounts):
            moved = [
                leaf + amounts[real.index(i)] * directions[i] if i in real else leaf for i, leaf in enumerate(leaves)
            ]
            return jw.step(structure.unflatten(moved), 60).bodies[["sliding", "resting", "first", "second"]].position

        assert_gradient(end, np.zeros(len(real)), most=len(real), step=1e-7)


def test_stopping_distance():
    def distance(friction, speed):
        worlds = only(playground(0.002), "sliding").shapes.set(friction=friction)
        return jw.step(worlds.bodies["sliding"].set(linear_velocity=(speed, 0, 0)), 300).bodies["sliding"].position[0]

    np.testing.assert_allclose(jax.jit(jax.grad(distance, (0, 1)))(0.5, 2.0), (-0.815494, 0.407747), rtol=0.02)


def billiards(count=None):
    return (
        only(playground(1 / 480, count), "first", "second").set(gravity=(0, 0, 0)).shapes.set(friction=0, restitution=1)
    )


def test_one_bounce():
    def end(state, worlds):
        worlds = worlds.bodies["first"].set(position=(state[0], 0, state[1]), linear_velocity=(state[2], 0, state[3]))
        return (jw.step(worlds, 480).bodies["first"].position[::2],) * 2

    heights = np.append(np.linspace(0.99, 1.01, 32), 1)
    states = np.stack([-1 + 0 * heights, heights, 2 + 0 * heights, -2 + 0 * heights], 1)
    slopes, ends = jax.jit(jax.vmap(jax.jacrev(end, has_aux=True)))(states, billiards(33))
    np.testing.assert_allclose(ends[:, 1], 2.2 - heights, atol=1e-3)
    np.testing.assert_allclose(slopes, np.broadcast_to([[1, 0, 1, 0], [0, -1, 0, -1]], (33, 2, 4)), atol=0.01)


def test_an_impact_that_grips_is_timed_within_its_step_too():
    """A ball at (1, -2) m/s starts to roll as it lands, at 5/7 of its speed, whether or not it bounces."""

    def travel(height, worlds):
        worlds = worlds.bodies["first"].set(position=(0, 0, height), linear_velocity=(1, 0, -2))
        return jw.step(worlds, 480).bodies["first"].position[0]

    heights = np.linspace(0.99, 1.01, 32)
    worlds = (
        billiards(32).shapes.set(friction=0.8, restitution=0.7).shapes.set(restitution=0, where=np.arange(32) % 2 == 0)
    )
    found, slopes = jax.jit(jax.vmap(jax.value_and_grad(travel)))(heights, worlds)
    np.testing.assert_allclose(found, 5 / 7 + 2 / 7 * (heights - 0.1) / 2, atol=1e-4)
    np.testing.assert_allclose(slopes, 1 / 7, rtol=0.01)


def test_two_balls():
    names, lift = ["first", "second"], np.eye(2, 3)
    worlds = billiards().shapes[names].set(radius=0.2).bodies["ground"].set(enabled=False)

    @jax.jit
    @jax.value_and_grad
    def loss(x):
        placed = worlds.bodies[names].set(position=x["position"] @ lift, linear_velocity=x["velocity"] @ lift)
        end = jw.rollout(placed, 480, lambda w, u: w.bodies["first"].set(force=u @ lift), inputs=x["force"])[0]
        return jnp.sum(end.bodies["second"].position ** 2) + 0.1 * jnp.sum(x["force"] ** 2) / 480

    x = {"position": np.array([[-2.0, -2], [-1, -1]]), "velocity": np.zeros((2, 2)), "force": np.full((480, 2), 3.0)}
    value, gradient = loss(x)
    assert value == pytest.approx(2.059144, rel=0.005)
    np.testing.assert_allclose(gradient["position"].T, [[-0.398668, -0.321253]] * 2, rtol=0.02)
    np.testing.assert_allclose(gradient["velocity"].T, [[-0.497791, -0.222131]] * 2, rtol=0.02)
    for _ in range(40):
        x["force"] = x["force"] - 200 * np.asarray(loss(x)[1]["force"])
    assert loss(x)[0] == pytest.approx(1.396542, rel=0.01)


def test_gradients_are_finite_at_awkward_states():
    """At rest and unturned, on a limit, broken, breaking, switched off or in type, and with coincident centres."""
    worlds, world = playground(0.002, 8), np.arange(8)
    worlds = worlds.set(gravity=(0, 0, 0), where=world == 0).joints["slider"].set(limits=(0, 0.1))
    worlds = jw.step(worlds.joints.set(break_force=0, where=world == 1)).reset(worlds, where=world != 1)
    worlds = worlds.joints.set(break_force=5, where=world == 2).joints.set(enabled=False, where=world == 3)
    worlds = worlds.bodies["second"].set(position=worlds.bodies["first"].position, where=world == 4)
    worlds = worlds.bodies[RIGS].set(enabled=False, where=world == 5)
    worlds = worlds.bodies["resting"].set(position=worlds.bodies["resting"].position + np.array([0, 0, 1e-4]))

    def everything(worlds):
        worlds = jw.step(worlds, 3).bodies[["coupler", "sliding"]].set_body_type("static", where=world == 6)
        end = jw.step(worlds.bodies[["hinge", "first"]].set_body_type("kinematic", where=world == 7), 3)
        joints, bodies = end.joints, end.bodies
        readings = joints.force, joints.torque, joints.angular_offset, joints.gap, joints.velocity, bodies.contact_force
        return sum(x.sum() for x in (*readings, bodies.position, bodies.rotation, bodies.linear_velocity))

    value, gradient = jax.jit(jax.value_and_grad(everything, allow_int=True))(worlds)
    assert np.isfinite(value)
    leaves = [(path, x) for path, x in jax.tree.leaves_with_path(gradient) if x.dtype.kind == "f"]
    assert [
        (jax.tree_util.keystr(path), np.unique(np.nonzero(~np.isfinite(x))[0]))
        for path, x in leaves
        if not np.isfinite(x).all()
    ] == []
    assert np.abs(gradient.bodies.position).max((1, 2)).min() > 0


def test_gradients_stay_finite_while_motion_and_loads_die_away():
    """Every size from ordinary down to the least that float32 holds."""
    sizes = 10.0 ** -np.arange(0, 38, 0.5)[:, None]
    worlds = jw.step(playground(0.002, len(sizes)).shapes.set(restitution=0.5).set(gravity=sizes * (0, 0, -G)), 2)
    worlds = worlds.actuators.set(control=sizes, force_range=(-1e-30, 1e-30))

    def total(speed):
        end = jw.step(
            worlds.bodies[RIGS].set(
                linear_velocity=speed[..., None] * ALONG, angular_velocity=speed[..., None] * ALONG
            ),
            3,
        )
        return end.bodies.position.sum() + end.joints.force.sum()

    speeds = (sizes * np.ones(len(RIGS))).astype(np.float32)
    assert np.isfinite(jax.jit(jax.grad(total))(speeds)).all()


def test_free_fall_and_the_branch_taken_across_a_break():
    def height(z, speed, stiffness):
        worlds = (
            only(playground(0.002), "second", "slider")
            .bodies["second"]
            .set(position=(0, 0, z), linear_velocity=(0, 0, speed))
        )
        end = jw.step(worlds.joints["slider"].set(stiffness=stiffness, break_force=7, limits=(-9, 9)), 500)
        return end.bodies[["second", "slider"]].position[:, 2], end.joints["slider"].is_broken

    jitted = jax.jit(height)
    (by_z, by_speed, by_stiffness), broken = jax.jit(jax.jacrev(height, (0, 1, 2), has_aux=True))(10.0, 0.0, 100.0)
    np.testing.assert_allclose([by_z[0], by_speed[0]], 1, atol=1e-5)
    assert broken
    differences = jitted(10.0, 0.0, 100.5)[0][1] - jitted(10.0, 0.0, 99.5)[0][1]
    assert by_stiffness[1] == pytest.approx(float(differences), rel=0.02)
