"""`jointwise.mjx`, beside MuJoCo's C engine."""

import copy
import pickle
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from jointwise import mjx

XML = """<mujoco><option timestep="0.0005" integrator="implicitfast"/><compiler angle="radian"/>
  <default><geom type="capsule" size="0.04" contype="0" conaffinity="0"/>
    <joint damping="0.05" armature="0.01"/></default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/><camera name="eye" pos="0 -2 1" euler="1.5 0 0"/>
    <body name="target" mocap="true" pos="1 0 1"><geom type="sphere"/></body>
    <body name="crate" pos="2 0 0.099"><freejoint/><geom name="crate" type="box" size=".1 .1 .1" mass="1"/></body>
    <body name="base" pos="0 0 1" euler=".3 0 .2"><freejoint/><geom type="sphere" size="0.1" pos=".02 0 .03"/>
      <body name="arm" pos="0.2 0 0" euler="0.2 0.1 0"><joint type="ball"/><geom fromto="0 0 0 0.3 0 0.1"/>
        <body name="hand" pos="0.3 0 0.1"><joint name="slide" type="slide" axis="0 0 1" stiffness="20"/>
          <joint name="hinge" axis="0 -1 0" ref="0.1" stiffness="2" pos=".01 0 0"/>
          <geom fromto="0 0 0 0.1 0.1 0"/><site name="imu" pos="0.1 0 0.05" euler="0.3 0.2 0.1"/>
          <body name="finger" pos=".1 .1 0"><joint name="spread" axis="0 0 1"/><joint name="curl" axis="1 0 0"/>
            <geom fromto="0 0 0 0 .1 0"/></body>
  </body></body></body></worldbody>
  <contact><pair geom1="floor" geom2="crate" friction=".5 .5"/></contact>
  <equality><connect name="leash" body1="finger" anchor="0 0 0" active="false"/></equality>
  <tendon><fixed name="cord" stiffness="1"><joint joint="spread" coef="0.5"/><joint joint="curl" coef="-1"/>
    </fixed></tendon>
  <actuator><position joint="hinge" kp="3" kv=".1" gear="1.5"/><motor joint="slide" gear="2"/>
    <general joint="curl" dyntype="filter" dynprm=".02" gainprm=".3"/></actuator>
  <sensor><gyro site="imu"/><jointpos joint="hinge"/><framepos objtype="site" objname="imu"/></sensor></mujoco>"""
MODEL = mujoco.MjModel.from_xml_string(XML)
OF_STATE = (
    *("qpos", "qvel", "act", "ctrl", "time", "mocap_pos", "mocap_quat", "xfrc_applied", "qfrc_applied", "eq_active"),
    *("xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis", "geom_xpos", "geom_xmat", "site_xpos"),
    *("site_xmat", "cam_xpos", "cam_xmat", "subtree_com", "subtree_linvel", "cvel", "cdof", "cinert", "sensordata"),
    *("actuator_length", "actuator_velocity", "qfrc_bias", "ten_length", "ten_velocity"),
)


def disturbed(model=MODEL):
    data, random = mujoco.MjData(model), np.random.default_rng(0)
    data.qpos[7:] = MODEL.qpos0[7:] + random.uniform(-0.2, 0.2, model.nq - 7)
    data.qvel[0], data.qvel[6:], data.ctrl, data.act = 1, random.normal(size=model.nv - 6), (0.4, -0.5, 1), 0.2
    data.qfrc_applied[6:], data.xfrc_applied[4:] = (
        0.3 * random.normal(size=model.nv - 6),
        0.1 * random.normal(size=(3, 6)),
    )
    data.mocap_pos, data.mocap_quat = (1, 2, 3), (0.6, 0, 0.8, 0)
    mujoco.mj_normalizeQuat(model, data.qpos)
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    return data


@jax.jit
def run(model, data):
    return jax.lax.scan(lambda data, _: (mjx.step(model, data), None), data, length=200)[0]


def agree(ours, theirs, names, **tolerance):
    for name in names:
        np.testing.assert_allclose(
            np.ravel(getattr(ours, name)), np.ravel(getattr(theirs, name)), err_msg=name, **tolerance
        )


@pytest.fixture(scope="module")
def both():
    return mjx.put_model(MODEL), mjx.put_data(MODEL, disturbed())


def test_every_field_has_mujocos_layout_and_meaning(both):
    (model, data), theirs = both, disturbed()
    agree(data, theirs, OF_STATE, atol=2e-5, rtol=1e-5)
    agree(data, theirs, ("actuator_force", "qfrc_actuator"), atol=0.02)
    np.testing.assert_allclose(data.qacc[6:], theirs.qacc[6:], atol=0.3, rtol=0.03)
    assert data.xmat.shape == (MODEL.nbody, 3, 3)
    linear, angular = np.zeros((2, 3, MODEL.nv))
    mujoco.mj_jac(MODEL, theirs, linear, angular, np.ones(3), 5)
    np.testing.assert_allclose(mjx.jac(model, data, jnp.ones(3), 5), (linear.T, angular.T), atol=1e-5)
    mujoco.mj_mulM(MODEL, theirs, product := np.zeros(MODEL.nv), theirs.qvel)
    np.testing.assert_allclose(mjx.mul_m(model, data, data.qvel), product, atol=1e-4)
    distance, geom = mjx.ray(model, data, jnp.array([2.0, 0, 1]), jnp.array([0.0, 0, -2]))
    assert (float(distance), geom) == (pytest.approx(0.4005), mjx.name2id(model, mujoco.mjtObj.mjOBJ_GEOM, "crate"))


def test_steps_follow_mujocos_and_frames_lag_as_they_do_there(both):
    end, theirs = run(*both), disturbed()
    mujoco.mj_step(MODEL, theirs, 200)
    agree(end, theirs, ("qpos", "act", "time", "xpos"), atol=2e-3)
    agree(end, theirs, ("sensordata", "actuator_force"), atol=0.01)
    np.testing.assert_allclose(end.qvel[6:], theirs.qvel[6:], atol=0.02)
    # The crate hops as it slides, and a landing magnifies any difference. So it is also compared over one landing.
    start = disturbed()
    mujoco.mj_step(MODEL, start, 100)
    hopped, step = mjx.put_data(MODEL, start), jax.jit(mjx.step)
    for _ in range(30):
        hopped = step(both[0], hopped)
        mujoco.mj_step(MODEL, start)
    agree(hopped, start, ("qvel",), atol=0.02)
    after = jax.jit(mjx.step)(both[0], end)
    np.testing.assert_allclose(after.xpos[2], end.qpos[:3], atol=1e-7)
    assert abs(after.qpos[0] - end.qpos[0]) > 1e-4
    touching = np.flatnonzero(end._impl.contact.dist < 0)
    assert {frozenset(pair) for pair in end.contact.geom[touching].tolist()} == {frozenset((0, 2))}
    force = sum(mjx.contact_force(both[0], end, i) for i in touching)
    assert np.hypot(*force[1:3]) == pytest.approx(float(force[0]) / 2, rel=0.05)
    resting = run(both[0], run(both[0], mjx.make_data(MODEL)))
    weight = sum(mjx.contact_force(both[0], resting, i)[0] for i in np.flatnonzero(resting.contact.dist < 0))
    assert weight == pytest.approx(9.81, rel=0.01)


def randomised(key):
    names = (
        "body_mass body_inertia dof_armature dof_damping actuator_gainprm actuator_biasprm pair_friction jnt_stiffness"
    )
    keys = iter(jax.random.split(key, 20))
    fields = {
        name: getattr(MODEL, name) * jax.random.uniform(next(keys), (), minval=0.6, maxval=1.6)
        for name in names.split()
    }
    fields["dof_frictionloss"] = jnp.zeros(MODEL.nv).at[15].set(0.3 * jax.random.uniform(next(keys)))
    fields["body_ipos"] = jnp.asarray(MODEL.body_ipos).at[4].add(0.03 * jax.random.normal(next(keys), (3,)))
    return fields | {"qpos0": jnp.asarray(MODEL.qpos0).at[-4:].add(0.2 * jax.random.normal(next(keys), (4,)))}


def test_a_model_is_randomised_as_in_mjx(both):
    (model, data), fields = both, jax.vmap(randomised)(jax.random.split(jax.random.key(0), 3))
    axes = jax.tree.map(lambda _: None, model).tree_replace(dict.fromkeys(fields, 0))
    ends = jax.vmap(run, (axes, None))(model.tree_replace(fields), data)
    for world in range(3):
        own = copy.copy(MODEL)
        for name, values in fields.items():
            getattr(own, name)[:] = values[world]
        own.body_subtreemass[:] *= own.body_mass[1] / MODEL.body_mass[1]
        own.body_sameframe[:] = own.geom_sameframe[:] = own.body_simple[:] = 0
        mujoco.mj_step(own, theirs := disturbed(own), 200)
        np.testing.assert_allclose(ends.qpos[world, 7:], theirs.qpos[7:], atol=3e-3)
        for name in ("xpos", "subtree_com"):
            np.testing.assert_allclose(getattr(ends, name)[world, 3:], getattr(theirs, name)[3:], atol=1e-3)
        # MuJoCo's crate hops as it slides, so this is Coulomb's law.
        assert ends.qvel[world, 0] == pytest.approx(
            1 - own.pair_friction[0, 0] * (0.981 + float(ends.qvel[world, 2])), abs=0.02
        )
    assert np.ptp(ends.qpos, axis=0).max() > 0.04


def test_gradients_match_finite_differences(both):
    model, data = both

    def height(x):
        heavier = model.replace(body_mass=model.body_mass.at[5].mul(1 + x[0]))
        start = data.replace(ctrl=data.ctrl + x[1], qvel=data.qvel.at[15].add(x[2]), qpos=data.qpos.at[-3].add(x[3]))
        return run(heavier, start).site_xpos[0, 2]

    wanted = [(height(nudge) - height(-nudge)) / 0.1 for nudge in 0.05 * jnp.eye(4)]
    np.testing.assert_allclose(jax.grad(height)(jnp.zeros(4)), wanted, rtol=0.03, atol=5e-5)


def test_the_worlds_underneath_can_break_a_joint_and_an_equality_can_be_switched(both):
    model, data = both
    broken = run(model, data.replace(worlds=data.worlds.joints["curl"].set(break_force=1e-3)))
    assert broken.worlds.joints["curl"].is_broken and not run(model, data).worlds.joints.is_broken.any()
    start = mjx.make_data(model)
    held = run(model, start.replace(eq_active=[True]))
    assert (
        held.eq_active[0]
        and abs(held.xpos[6] - start.xpos[6]).max() < 1e-3 < start.xpos[6, 2] - run(model, start).xpos[6, 2]
    )


def test_data_goes_back_to_mujoco_and_through_a_flat_state_and_a_pickle(both):
    model, data = both
    batch = jax.vmap(lambda x: data.replace(qvel=data.qvel + x))(jnp.arange(2.0))
    agree(mjx.get_data(MODEL, batch)[1], batch[1], ("qpos", "qvel", "xpos", "time", "sensordata"), atol=1e-6)
    spec = int(mujoco.mjtState.mjSTATE_FULLPHYSICS) | int(mujoco.mjtState.mjSTATE_USER)
    mujoco.mj_getState(MODEL, disturbed(), flat := np.zeros(mjx.state_size(model, spec)), spec)
    np.testing.assert_allclose(
        mjx.get_state(model, mjx.set_state(model, mjx.make_data(MODEL), flat, spec), spec), flat, atol=1e-5
    )
    assert pickle.loads(pickle.dumps(model)).nq == MODEL.nq


def test_a_fixed_field_takes_a_concrete_value_and_what_cannot_be_honoured_is_named(both):
    model, data = both
    assert model.replace(opt=model.opt.replace(impratio=2.0)).opt.impratio == 2
    for error, name, call in (
        (NotImplementedError, "site_size", lambda: jax.jit(lambda x: model.replace(site_size=x))(model.site_size)),
        (AttributeError, "efc_force", lambda: data._impl.efc_force),
        (AttributeError, "xpos", lambda: data.replace(xpos=data.xpos)),
        (ValueError, "ctrl", lambda: data.replace(ctrl=jnp.zeros(5))),
        (ValueError, "body_mass", lambda: mjx.step(model.replace(body_mass=jnp.ones((2, MODEL.nbody))), data)),
        (NotImplementedError, "mjx.render", lambda: mjx.render(model, data)),
    ):
        with pytest.raises(error, match=f"`{name}`"):
            call()


def test_register_adds_an_impl_and_leaves_the_others():
    from mujoco import mjx as theirs

    mjx.register()
    mjx.register()
    model = theirs.put_model(MODEL, impl="jointwise")
    data = theirs.make_data(MODEL, impl=model.impl.value, naconmax=10, njmax=10, device=None)
    assert isinstance(data, mjx.Data) and run(model, data).time == pytest.approx(0.1, rel=1e-4)
    assert jax.eval_shape(theirs.step, model, data).time.shape == ()
    ball = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
    )
    assert isinstance(theirs.put_model(ball, impl="warp"), mjx.Model) == (find_spec("warp") is None)
    plain = theirs.make_data(ball, impl="jax")
    assert type(jax.eval_shape(theirs.step, theirs.put_model(ball, impl="jax"), plain)) is theirs.Data
