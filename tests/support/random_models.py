"""Seeded MJCF models that use all that the compiled step covers, and a way to send any world to the general step."""

import mujoco
import numpy as np

import jointwise as jw

_JOINTS = {
    "hinge": ["hinge"],
    "slide": ["slide"],
    "ball": ["ball"],
    "weld": [],
    "universal": ["hinge", "hinge"],
    "cylindrical": ["slide", "hinge"],
}
_ACTUATORS = (
    '<motor joint="{}" gear="0.5"/>',
    '<position joint="{}" kp="8" kv="0.1" forcerange="-2 2"/>',
    '<velocity joint="{}" kv="0.3"/>',
    '<general joint="{}" dyntype="filter" dynprm="0.02" gainprm="0.5"/>',
)


def _text(values):
    return " ".join(f"{x:.12g}" for x in np.atleast_1d(values))


def _geom(random, affinity=0):
    kind, size = random.choice(["sphere", "capsule", "box"]), random.uniform(0.03, 0.06, 3)
    place = f'pos="{_text(random.uniform(-0.03, 0.03, 3))}" quat="{_text(random.normal(size=4))}"'
    mass = random.uniform(0.2, 2)
    return f'<geom type="{kind}" size="{_text(size)}" {place} mass="{mass:.3f}" conaffinity="{affinity}"/>'


def _joints(kinds, name, random):
    """Also gives the names of those that have one coordinate."""
    axes, anchor = np.linalg.qr(random.normal(size=(3, 3)))[0], _text(random.uniform(-0.05, 0.05, 3))
    elements = []
    for k, kind in enumerate(kinds):
        extras = {"armature": 0.01, "damping": 0.05}
        if kind != "ball":
            extras |= {"stiffness": 2, "frictionloss": 0.02, "ref": 0.02, "range": (-0.1, 0.15)}
        chosen = " ".join(f'{key}="{_text(value)}"' for key, value in extras.items() if random.random() < 0.5)
        axis = _text(axes[k * (kinds[0] == "hinge")])
        elements.append(f'<joint name="{name}_{k}" type="{kind}" pos="{anchor}" axis="{axis}" {chosen}/>')
    return "".join(elements), [f"{name}_{k}" for k, kind in enumerate(kinds) if kind != "ball"]


def random_model(seed, features=(), bodies=7, dt=0.00025):
    """A tree that swims, or lies near the ground. Its shapes meet only the ground and the loose body."""
    random, scalars = np.random.default_rng(seed), []
    parents = [-1, 0, 0, 1, 2, *(random.integers(i) for i in range(5, bodies))]
    kinds = ["weld", "hinge", "ball", "hinge", "universal", *random.choice(list(_JOINTS), bodies - 5)]
    condim, floats = 6 if "spin_friction" in features else 3, not {"fixed_base", "mocap"} & set(features)

    def body(i):
        own, names = _joints(_JOINTS[kinds[i]], f"joint{i}", random)
        scalars.extend(names)
        heading = random.uniform(0, 2 * np.pi)
        position = (0.2 * np.cos(heading), 0.2 * np.sin(heading), 0) if i else (0, 0, 0.1 if floats else 0.17)
        free = "<freejoint/>" * (i == 0 and floats)
        inside = own + free + _geom(random) + f'<site name="site{i}" pos="0 0 0.07"/>'
        inside += "".join(body(child) for child, parent in enumerate(parents) if parent == i)
        mocap = ' mocap="true"' * (i == 0 and "mocap" in features)
        return f'<body name="body{i}" pos="{_text(position)}"{mocap}>{inside}</body>'

    tree = body(0)
    loose = f'<body name="loose" pos="0.02 0 0.24"><freejoint/>{_geom(random, 1)}</body>'
    parts = {
        "loop": '<equality><connect body1="body3" body2="body4" anchor="0 0 0.1"/></equality>',
        "coupling": '<equality><joint joint1="joint1_0" joint2="joint4_1" polycoef="0 0.7 0 0 0"/></equality>'
        '<tendon><fixed range="-0.05 0.05" stiffness="1" damping="0.02"><joint joint="joint3_0" coef="1"/>'
        '<joint joint="joint4_0" coef="-0.5"/></fixed></tendon>',
        "cable": '<tendon><spatial name="cable" stiffness="30" damping="0.5"><site site="site3"/><site site="site0"/>'
        '<site site="site4"/></spatial></tendon><actuator><motor tendon="cable"/><motor site="site2"/></actuator>',
        "fluid": '<option density="200" viscosity="0.5" wind="1 0 0"/>',
        "adhesion": '<actuator><adhesion body="body3" ctrlrange="0 1" gain="5"/></actuator>',
    }
    ground = '<geom type="plane" size="1 1 1"/>' * ("fluid" not in features)
    actuators = "".join(random.choice(_ACTUATORS).format(name) for name in scalars if random.random() < 0.7)
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <option timestep="{dt}" integrator="implicitfast" cone="elliptic"/>
          <default><geom condim="{condim}" friction="0.7 0.02 0.01"/></default>
          <worldbody>{ground}{tree}{loose * ("loose" in features)}</worldbody>
          <actuator><motor name="idle" joint="joint1_0" gear="0"/>{actuators}</actuator>
          {"".join(text for name, text in parts.items() if name in features)}
        </mujoco>""")


def in_motion(model, seed, count=8, soft_contacts=True, iterations=None):
    """Worlds with their own controls, a little after they were given a push."""
    random, scene = np.random.default_rng(seed), jw.Scene.from_mujoco(model, soft_contacts=soft_contacts)
    scene.iterations = iterations or scene.iterations
    qpos, qvel, controls = [], [], random.uniform(0, 0.5, (count, model.nu))
    for control in controls:
        data = mujoco.MjData(model)
        data.ctrl, data.qvel = control, 0.3 * random.normal(size=model.nv)
        mujoco.mj_step(model, data, 600)
        qpos.append(data.qpos.copy())
        qvel.append(data.qvel.copy())
    return jw.step(scene.build(count).set_state(np.array(qpos), np.array(qvel)).actuators.set(control=controls), 400)


def off_the_fast_path(worlds, where=None):
    """An actuator with no gear gets another kind, which changes no force."""
    return worlds.actuators["idle"].set(kind="velocity", where=where)
