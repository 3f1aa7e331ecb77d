"""Small MJCF models that use what Gymnasium's do not, and MuJoCo as the reference for them."""

import mujoco
import numpy as np

import jointwise as jw

ODD_JOINTS = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.002"/>
  <default><geom type="capsule" size="0.04" fromto="0 0 0 0.2 0.1 -0.05" contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="floating" pos="0 0 2" euler="0.3 0.2 0.1">
      <joint name="free" type="free" damping="0.2" armature="0.05"/><geom/>
      <body name="ball" pos="0.2 0 0" euler="0 0.5 0">
        <joint name="ball" type="ball" pos="0.02 0 0.03" damping="0.05" armature="0.01"/><geom/>
        <body name="welded" pos="0.2 0.1 0" euler="1 0 0"><geom/>
          <body name="skew" pos="0.2 0 0">
            <joint name="skew1" axis="0 1 0" pos="0 0 0.05" stiffness="2" springref="0.3"/>
            <joint name="skew2" axis="1 0 0.5" ref="0.4" armature="0.01"/><geom/>
          </body>
        </body>
      </body>
      <body name="wrist" pos="-0.2 0 0" euler="0 0 1">
        <joint name="wrist1" axis="0 0 1" armature="0.02"/>
        <joint name="wrist2" axis="1 0 0" range="-1.3 1.3" ref="0.05" armature="0.01"/>
        <joint name="wrist3" axis="0 -1 0" damping="0.1" armature="0.03"/><geom/>
        <body name="telescope" pos="0.2 0 0">
          <joint name="elbow" axis="0 1 0"/><joint name="reach" type="slide" axis="1 0 0" stiffness="30"/><geom/>
        </body>
      </body>
    </body>
    <body name="pedestal" pos="1 0 0" euler="0 0.2 0"><geom/>
      <body name="planar" pos="0 0 1" gravcomp="0.8">
        <joint name="across" type="slide" axis="1 0 0" ref="0.5" armature="0.3"/>
        <joint name="up" type="slide" axis="0 0 -1" damping="1"/>
        <joint name="tilt" axis="0 1 0" pos="0.05 0 0"/><geom/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="wrist3" gear="0.5" ctrlrange="-0.2 0.2"/>
    <position name="servo" joint="skew2" kp="1" kv="0.05" gear="2"/>
    <velocity joint="up" kv="3" forcerange="-1 1"/>
    <general joint="across" gainprm="2" biastype="affine" biasprm="0.5 -3 -0.2"/>
  </actuator>
</mujoco>
"""


def load(name):
    if name == "odd_joints":
        return mujoco.MjModel.from_xml_string(ODD_JOINTS)
    return mujoco.MjModel.from_xml_path(str(jw.model_path(name)))


def random_state(model, random, count):
    """Within the limits, and with unlimited hinges wound several turns."""
    qpos = model.qpos0 + random.uniform(-0.3, 0.3, (count, model.nq))
    for j, address in enumerate(model.jnt_qposadr):
        if model.jnt_type[j] >= int(mujoco.mjtJoint.mjJNT_SLIDE) and model.jnt_limited[j]:
            qpos[:, address] = random.uniform(*model.jnt_range[j], count)
        elif model.jnt_type[j] == mujoco.mjtJoint.mjJNT_HINGE:
            qpos[:, address] = random.uniform(-10, 10, count)
    for row in qpos:
        mujoco.mj_normalizeQuat(model, row)
    return qpos, random.normal(size=(count, model.nv))


def body_names(model):
    return [model.body(b).name or f"body{b}" for b in range(1, model.nbody)]


def body_motion(model, data):
    """Positions, rotations, origin velocities and spins of all bodies but the world."""
    mujoco.mj_forward(model, data)
    twists = np.zeros((model.nbody, 6))
    for b in range(model.nbody):
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, b, twists[b], 0)
    return data.xpos[1:], data.xquat[1:], twists[1:, 3:], twists[1:, :3]
