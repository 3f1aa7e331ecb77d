"""`jw.dynamics`, beside MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest
from models import body_names, load, random_state
from rigs import length

import jointwise as jw


@pytest.mark.parametrize("name", ["humanoid", "odd_joints"])
def test_the_equations_of_motion_are_mujocos(name):
    model, random = load(name), np.random.default_rng(0)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    (qpos, qvel), qacc, body = random_state(model, random, 3), random.normal(size=(3, model.nv)), model.nbody - 4
    worlds, data = jw.Scene.from_mujoco(model).build(3).set_state(qpos, qvel), mujoco.MjData(model)
    found = {
        "mass_matrix": jw.dynamics.mass_matrix(worlds),
        "bias_force": jw.dynamics.bias_force(worlds),
        "jacobian": jw.dynamics.jacobian(worlds, body_names(model)[body - 1]),
        "inverse_dynamics": jw.dynamics.inverse_dynamics(worlds, qacc),
    }
    for i in range(3):
        data.qpos, data.qvel, data.qacc = qpos[i], qvel[i], qacc[i]
        mujoco.mj_inverse(model, data)
        matrix, jacobian = np.zeros((model.nv, model.nv)), np.zeros((6, model.nv))
        for row, unit in zip(matrix, np.eye(model.nv), strict=True):
            mujoco.mj_mulM(model, data, row, unit)
        mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], body)
        for (function, ours), theirs in zip(
            found.items(), (matrix, data.qfrc_bias, jacobian, data.qfrc_inverse), strict=True
        ):
            np.testing.assert_allclose(ours[i], theirs, atol=1e-5 * np.abs(theirs).max(), err_msg=function)


@pytest.fixture(scope="module")
def arm():
    return jw.Scene.from_file(jw.model_path("pusher")).build(16)


def test_inverse_kinematics_reaches_what_it_can_and_keeps_the_limits(arm):
    hinges = [name for name in arm.joints.names if name.endswith("_joint")]
    limits = np.asarray(arm.joints[hinges].limits[0])
    qpos = np.array(arm.qpos)
    qpos[:, :7] = limits.mean(1) + np.random.default_rng(0).uniform(-0.25, 0.25, (16, 7)) * np.ptp(limits, axis=1)
    hand = arm.set_state(qpos).bodies["r_wrist_roll_link"]
    targets = np.array(hand.position)
    targets[0] = 5, 0, 0
    start = arm.set_state(np.pad(limits.mean(1), (0, 4)))
    found = jax.jit(jw.dynamics.inverse_kinematics, static_argnums=1)(
        start, "r_wrist_roll_link", targets, hand.rotation
    )
    reached = length(arm.set_state(found.qpos).bodies["r_wrist_roll_link"].position - targets)
    assert reached[1:].max() < 1e-3 and found.error[1:].max() < 2e-3
    assert found.error[0] >= reached[0] > 3
    assert (found.qpos[:, :7] >= limits[:, 0] - 1e-6).all() and (found.qpos[:, :7] <= limits[:, 1] + 1e-6).all()


def test_bad_arguments_are_refused(arm):
    with pytest.raises(ValueError, match="no site or body named 'tips'"):
        jw.dynamics.jacobian(arm, "tips")
    with pytest.raises(ValueError, match="shape of `qvel`"):
        jw.dynamics.inverse_dynamics(arm, np.zeros(3))


def compiled(text):
    return mujoco.MjModel.from_xml_string(
        f'<mujoco><default><joint axis="0 1 0"/><geom size=".02" contype="0" conaffinity="0"/></default>{text}</mujoco>'
    )


@pytest.mark.parametrize("how", ["break", "disable"])
def test_a_limb_that_has_let_go_is_left_out(how):
    arm = """<worldbody><body><joint/><geom pos=".2 0 0" mass="1"/>
      <body pos=".4 0 0"><joint axis="0 0 1"/><geom pos=".2 0 0" mass="2"/>{}</body></body></worldbody>"""
    whole = compiled(
        arm.format(
            '<body name="hand" pos=".4 0 0"><joint name="wrist" stiffness="5"/><geom pos=".2 0 0" mass="3"/></body>'
        )
    )
    worlds, data = (
        jw.Scene.from_mujoco(whole).build(2).set_state([0.3, 0.5, 0.7], [1, 2, 3]),
        mujoco.MjData(stump := compiled(arm.format(""))),
    )
    where = np.array([True, False])
    worlds = jw.step(
        worlds.joints["wrist"].set(**{"break_force": 0} if how == "break" else {"enabled": False}, where=where)
    )
    data.qpos, data.qvel, data.qacc = worlds.qpos[0, :2], worlds.qvel[0, :2], (4, 5)
    mujoco.mj_inverse(stump, data)
    found = jw.dynamics.inverse_dynamics(worlds, [4, 5, 6])
    np.testing.assert_allclose(found[0, :2], data.qfrc_inverse, rtol=1e-4)
    assert abs(found[1, 0] - found[0, 0]) > 1
    assert (abs(jw.dynamics.jacobian(worlds, "hand")[:, :, :2]).max((1, 2)) > 0).tolist() == [False, True]


PARALLELOGRAM = """<worldbody><body><joint name="a"/><geom pos="0 0 .2"/><body pos="0 0 .4"><joint name="b"/>
  <geom pos=".25 0 0"/><site name="tool" pos=".25 0 0"/><site name="left" pos=".5 0 0"/></body></body>
  <body pos=".5 0 0"><joint name="c"/><geom pos="0 0 .2"/><site name="right" pos="0 0 .4"/></body></worldbody>"""


@pytest.mark.parametrize(
    "equalities",
    [
        '<connect site1="left" site2="right"/>',
        '<joint joint1="b" joint2="a" polycoef="0 -1"/><joint joint1="c" joint2="a"/>',
    ],
)
def test_inverse_kinematics_keeps_loops_and_couplings_closed(equalities):
    worlds = jw.Scene.from_mujoco(compiled(f"{PARALLELOGRAM}<equality>{equalities}</equality>")).build(3)
    angles, radii = np.array([0.5, -1, 0.7]), np.array([0.4, 0.4, 0.5])  # The last goal is out of reach.
    goals = np.stack([0.25 + radii * np.sin(angles), 0 * angles, radii * np.cos(angles)], 1)
    qpos, error = jw.dynamics.inverse_kinematics(worlds, "tool", goals)
    np.testing.assert_allclose(qpos, np.outer(angles, (1, -1, 1)), atol=1e-3)
    np.testing.assert_allclose(error, radii - 0.4, atol=1e-4)


SPRUNG = """<option><flag energy="enable"/></option><worldbody><site name="hook" pos="0 0 2"/>
  <body pos="0 0 1"><joint type="free" armature=".2"/><geom mass="1" size=".1"/>
    <body pos=".3 0 0"><joint type="ball" armature=".05"/><geom pos=".1 0 0" mass="1"/>
      <body pos=".3 0 0"><joint name="a" stiffness="3" armature=".1"/><joint name="b" axis="0 0 1"/>
        <geom pos=".1 0 0" mass="1"/><site name="tip" pos=".2 0 0"/></body></body></body></worldbody>
  <tendon><spatial name="cord" stiffness="40" damping="2" springlength=".2 .5">
      <site site="hook"/><site site="tip"/></spatial>
    <fixed stiffness="7" armature=".3"><joint joint="a" coef="1"/><joint joint="b" coef="-2"/></fixed></tendon>
  <actuator><motor site="tip" gear="0 0 3 0 0 0"/><motor joint="a"/></actuator>
  <sensor><e_potential/><e_kinetic/><jointactuatorfrc joint="a"/></sensor>"""


def test_sensors_testing_and_dynamics_count_the_same_springs_armature_and_actuators_as_mujoco():
    model = compiled(SPRUNG)
    data, (qpos, qvel) = mujoco.MjData(model), random_state(model, np.random.default_rng(0), 1)
    worlds = jw.step(jw.Scene.from_mujoco(model).build(1).set_state(qpos, qvel).actuators.set(control=1))
    data.qpos, data.qvel, data.ctrl = worlds.qpos[0], worlds.qvel[0], 1
    mujoco.mj_forward(model, data)
    np.testing.assert_allclose(worlds.sensordata[0], data.sensordata, rtol=1e-4)
    np.testing.assert_allclose(jw.testing.energy(worlds), data.energy.sum(), rtol=1e-4)
    wanted = data.qfrc_bias - data.qfrc_passive
    np.testing.assert_allclose(jw.dynamics.inverse_dynamics(worlds, 0 * qvel)[0], wanted, atol=1e-4 * abs(wanted).max())
    stored = 20 * (data.ten_length[0] - 0.5) ** 2
    np.testing.assert_allclose(
        jw.testing.energy(worlds.tendons["cord"].set(enabled=False)), data.energy.sum() - stored, rtol=1e-4
    )


_MUSCLED = """
<mujoco>
  <option timestep="0.0005"><flag contact="disable"/></option>
  <worldbody>
    <body pos="0 0 1"><freejoint/><geom type="box" size=".1 .2 .3"/>
      <body pos=".3 0 0"><joint type="ball" damping=".1"/><geom type="capsule" fromto="0 0 0 .3 0 0" size=".04"/>
        <body pos=".3 0 0"><joint name="elbow" axis="0 1 0" stiffness="3"/><geom pos=".2 0 0" size=".06"/></body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="elbow" ctrlrange="0 1"/>
    <general joint="elbow" dyntype="filter" dynprm=".05" gainprm="2"/>
  </actuator>
</mujoco>"""


@pytest.mark.parametrize("make", [lambda: load("humanoid"), lambda: mujoco.MjModel.from_xml_string(_MUSCLED)])
def test_a_linearized_step_is_mujocos(make):
    """The first control is zero, which is a bound of the second model's."""
    model, random = make(), np.random.default_rng(0)
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    (qpos, qvel), control = random_state(model, random, 3), random.uniform(-0.3, 0.3, (3, model.nu))
    control[:, 0], data = 0, mujoco.MjData(model)
    worlds = jw.Scene.from_mujoco(model).build(3).set_state(qpos, qvel).actuators.set(control=control)
    for i, ours in enumerate(zip(*jw.dynamics.linearize(worlds), strict=True)):
        data.qpos, data.qvel, data.ctrl = qpos[i], qvel[i], control[i]
        states = 2 * model.nv + model.na
        a, b = np.zeros((states, states)), np.zeros((states, model.nu))
        mujoco.mjd_transitionFD(model, data, 1e-6, True, a, b, None, None)
        assert np.linalg.norm(ours[0] - a) < 0.01 * np.linalg.norm(a - np.eye(states))
        assert np.linalg.norm(ours[1] - b) < 0.01 * np.linalg.norm(b)


def test_a_linearized_step_has_the_smoothing_of_contacts_that_are_near():
    """A ball over the floor falls freely, but its smoothed derivative feels the floor."""
    ball = '<mujoco><worldbody><geom type="plane" size="1 1 1"/><body pos="0 0 .101"><freejoint/><geom size=".1"/>'
    model = mujoco.MjModel.from_xml_string(ball + "</body></worldbody></mujoco>")
    scene = jw.Scene.from_mujoco(model)
    scene.gradient_smoothing = 0.01
    worlds = scene.build(2)
    slope = jax.jvp(lambda qpos: jw.step(worlds.set_state(qpos)).qvel, [worlds.qpos], [0 * worlds.qpos + np.eye(7)[2]])[
        1
    ]
    assert (slope[:, 2] < -0.01).all()
    np.testing.assert_allclose(jw.dynamics.linearize(worlds)[0][:, 6:, 2], slope, rtol=1e-4, atol=1e-6)


def test_a_linearized_step_in_contact_matches_finite_differences():
    with jax.enable_x64():
        worlds = jw.step(jw.Scene.from_file(jw.model_path("hopper")).build().actuators.set(control=0.1), 150)
        assert np.linalg.norm(worlds.bodies["foot"].contact_force) > 10

        @jax.jit
        @jax.vmap
        def transition(change):
            start = worlds.set_state(worlds.qpos + change[:6], worlds.qvel + change[6:12])
            end = jw.step(start.actuators.set(control=0.1 + change[12:]))
            return jax.numpy.concatenate([end.qpos, end.qvel])

        changes = 1e-7 * np.eye(15)
        expected = (transition(changes) - transition(-changes)).T / 2e-7
        np.testing.assert_allclose(np.hstack(jw.dynamics.linearize(worlds)), expected, rtol=1e-5, atol=1e-6)
