"""Cases with known answers, as MJCF that every engine loads. Each measures one error from the bodies' motion."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

G = 9.81
MARKER = '<geom size="0.01" contype="0" conaffinity="0"/>'  # Brax cannot load a model with no geom.


class Motion(NamedTuple):
    """After each step, for each body."""

    position: np.ndarray
    rotation: np.ndarray
    spin: np.ndarray
    slope: np.ndarray  # The derivative of the last positions along the case's `nudge`.

    def turned(self, body: int, vector: Any) -> np.ndarray:
        return Rotation.from_quat(self.rotation[:, body], scalar_first=True).apply(vector)


class Case(NamedTuple):
    label: str
    bar: float
    dt: float
    seconds: float
    bodies: str
    error: Callable[[Motion], float]
    gravity: tuple = (0, 0, -G)
    qvel: tuple = ()  # Padded with zeros, as is `nudge`.
    more: str = ""  # Elements after the world body. Every control is 1.
    adapt: Callable[[Any], Any] | None = None  # Gives a jointwise scene what MJCF has no word for.
    nudge: tuple | None = None  # A direction in (qpos, qvel).

    @property
    def steps(self) -> int:
        return round(self.seconds / self.dt)

    @property
    def xml(self) -> str:
        option = f'<option timestep="{self.dt}" gravity="{text(self.gravity)}"/>'
        return f"<mujoco>{option}<worldbody>{MARKER}{self.bodies}</worldbody>{self.more}</mujoco>"


def text(numbers: Any) -> str:
    return " ".join(f"{x:.12g}" for x in np.ravel(numbers))


def body(position: Any, *parts: str, name: str = "") -> str:
    named = f'name="{name}" ' if name else ""
    return f'<body {named}pos="{text(position)}">{"".join(parts)}</body>'


def geom(kind: str, size: Any, mass: float = 1, friction: float = 0.5, more: str = "") -> str:
    return f'<geom type="{kind}" size="{text(size)}" mass="{mass}" friction="{friction}" {more}/>'


def joint(kind: str, axis: Any, more: str = "") -> str:
    return f'<joint type="{kind}" axis="{text(axis)}" {more}/>'


def inertial(mass: float, inertia: Any) -> str:
    return f'<inertial pos="0 0 0" mass="{mass}" diaginertia="{text(inertia)}"/>'


def floor(friction: float = 0.5, more: str = "") -> str:
    return geom("plane", (50, 50, 1), 0, friction, more)


FREE, (X, Y, Z) = "<freejoint/>", np.eye(3)
HEADING = np.array([np.cos(0.5), np.sin(0.5), 0])
BOX = body((0, 0, 0.05), FREE, geom("box", (0.1, 0.1, 0.05)))
STILL = (0, 0, 0)


def slope(degrees: float) -> tuple:
    return tuple(G * (np.sin(np.radians(degrees)) * HEADING - np.cos(np.radians(degrees)) * Z))


def percent(found: float, exact: float) -> float:
    return 100 * abs(found / exact - 1)


def moved(motion: Motion, since: int = 0) -> float:
    return 1e3 * np.linalg.norm(motion.position[-1] - motion.position[since], axis=-1).max()


def acceleration(positions: np.ndarray, dt: float) -> float:
    """From the second half of the run."""
    late = positions[len(positions) // 2 :]
    return 2 * np.polyfit(dt * np.arange(len(late)), late, 2)[0]


def spin_energy(motion: Motion, inertia: Any, body: int = 0) -> np.ndarray:
    return (
        sum(
            moment * (motion.turned(body, axis) * motion.spin[:, body]).sum(-1) ** 2
            for moment, axis in zip(inertia, (X, Y, Z), strict=True)
        )
        / 2
    )


def energy_drift(inertia: Any) -> Callable[[Motion], float]:
    def error(motion: Motion) -> float:
        energy = spin_energy(motion, inertia)
        return 100 * np.abs(energy / energy[0] - 1).max()

    return error


def pendulum(limits: str = "") -> str:
    return body(X, joint("hinge", Y, f'pos="-1 0 0" {limits}'), geom("sphere", 0.05))


def period_error(motion: Motion) -> float:
    x = motion.position[:, 0, 0]
    i = np.flatnonzero((x[:-1] > 0) & (x[1:] <= 0))
    return percent(np.diff(i + x[i] / (x[i] - x[i + 1])).mean() * 0.001, 2.369026)


def spring_error(motion: Motion) -> float:
    t, w = 0.001 * np.arange(1, 2001), np.sqrt(99)
    return 1e3 * np.abs(motion.position[:, 0, 0] - 0.1 * np.exp(-t) * (np.cos(w * t) + np.sin(w * t) / w)).max()


def motor(speed: float, cap: float, gain: float) -> dict:
    """The peers get a stiff velocity servo with a force limit."""

    def adapt(scene: Any) -> None:
        scene.actuators["servo"].set(gear=0)
        scene.joints["driven"].set(motor_speed=speed, max_motor_force=cap)

    law = f'gainprm="{gain * speed}" biastype="affine" biasprm="0 0 {-gain}" forcerange="{-cap} {cap}"'
    return {"more": f'<actuator><general name="servo" joint="driven" {law}/></actuator>', "adapt": adapt}


def four_bar() -> Case:
    across = 0.1 - 0.4 + 0j
    tip = 0.4 + 0.3 * across / abs(across) * np.exp(-1j * np.arccos((0.09 + 0.09 - 0.35**2) / (0.6 * 0.3)))
    tip = np.array([tip.real, 0, tip.imag])

    def rod(start: Any, span: Any, name: str, *children: str) -> str:
        shape = geom("capsule", 0.002, more=f'fromto="0 0 0 {text(span)}" contype="0" conaffinity="0"')
        return body(start, joint("hinge", -Y, f'name="{name}"'), shape, *children, name=name)

    def error(motion: Motion) -> float:
        x, _, z = motion.turned(2, tip - 0.4 * X).T
        angles = np.degrees(np.arctan2(z, x))
        return max(abs(angles.min() - 101.415), abs(angles.max() - 141.375))

    drive = motor(2 * np.pi, 100, 2)

    def adapt(scene: Any) -> None:
        drive["adapt"](scene)
        scene.add_joint("closing", "hinge", "coupler", "rocker", tip, -Y)

    rods = rod(STILL, 0.1 * X, "driven", rod(0.1 * X, tip - 0.1 * X, "coupler")) + rod(0.4 * X, tip - 0.4 * X, "rocker")
    closing = f'<equality><connect body1="rocker" body2="coupler" anchor="{text(tip - 0.4 * X)}"/></equality>'
    return Case(
        "Four-bar loop: the rocker's extremes, °",
        0.05,
        0.002,
        10,
        rods,
        error,
        more=drive["more"] + closing,
        adapt=adapt,
    )


def chain(links: int, last: str = "") -> str:
    for i in range(links):
        last = body(X if i < links - 1 else X / 2, joint("hinge", Y, 'pos="-0.5 0 0"'), inertial(1, [0.1] * 3), last)
    return last


def widest_gap(motion: Motion) -> float:
    ends = [[motion.position[:, b] + motion.turned(b, side * X / 2) for b in range(40)] for side in (-1, 1)]
    return 1e3 * np.linalg.norm(np.subtract(ends[0][1:], ends[1][:-1]), axis=-1).max()


def whip_gain(motion: Motion) -> float:
    """Against the energy that the fall sets free."""
    speeds, heights = (
        np.diff(motion.position, axis=0) * 120,
        (motion.position[1:, :, 2] + motion.position[:-1, :, 2]) / 2,
    )
    energy = ((speeds**2).sum(-1) / 2 + 0.05 * (motion.spin[1:] ** 2).sum(-1) + G * heights).sum(-1)
    return 100 * max(energy.max(), 0) / (G * 200)


def bouncy(restitution: float, friction: float) -> dict:
    """MuJoCo's contact is a spring, here with the damping that gives this restitution. Brax has a number for it."""
    stiffness, log = 4e3, np.log(restitution)
    damping = -2 * np.sqrt(stiffness) * log / np.hypot(np.pi, log)
    contact = f'solref="{-stiffness} {-damping}" solimp="0.99 0.99 0.001" condim="{3 if friction else 1}"'

    def adapt(scene: Any) -> None:
        for shape in scene.shapes:
            shape.set(restitution=restitution)

    elasticity = f'<custom><numeric name="elasticity" data="{restitution}"/></custom>'
    return {"more": f"<default><geom {contact}/></default>{elasticity}", "adapt": adapt}


def two_balls() -> Case:
    def ball(place: float, name: str) -> str:
        slides = (joint("slide", axis, f'name="{name}{i}"') for i, axis in enumerate((X, Y)))
        return body((place, place, 0), *slides, geom("sphere", 0.2, friction=0))

    def error(motion: Motion) -> float:
        return percent(2 * motion.position[-1, 1] @ motion.slope[1], -0.398668)

    options, motors = bouncy(1, 0), "".join(f'<motor joint="first{i}" gear="3"/>' for i in (0, 1))
    options["more"] += f"<actuator>{motors}</actuator>"
    balls = ball(-2, "first") + ball(-1, "second")
    return Case(
        "Gradient through two balls' impact, %", 2, 1 / 480, 1, balls, error, STILL, nudge=((1,), ()), **options
    )


def slab() -> Case:
    slides = [joint("slide", axis, f'name="slide{i}"') for i, axis in enumerate((X, Y, Z))]
    places = [(2 * x, 2 * y, 1.5) for x in range(-2, 3) for y in range(-2, 3)]
    balls = (body(place, FREE, geom("sphere", 0.5, 1, 0.8, 'contype="2" conaffinity="0"')) for place in places)
    plate = body(Z / 2, *slides, geom("box", (10, 10, 0.5), 10, 0.4, 'conaffinity="2"'))
    motors = "".join(f'<motor joint="slide{i}" gear="{150 * share}"/>' for i, share in enumerate((0.5, 0.75**0.5)))

    def error(motion: Motion) -> float:
        return percent(np.linalg.norm(acceleration(motion.position[:, 0, :2], 0.001)), 0.7385)

    bodies = floor(0.4) + plate + "".join(balls)
    return Case(
        "Slab under 25 balls: its acceleration, %", 0.5, 0.001, 4, bodies, error, more=f"<actuator>{motors}</actuator>"
    )


def sunk(body: int, height: float) -> Callable[[Motion], float]:
    return lambda motion: 1e3 * np.linalg.norm(motion.position[-1, body] - height * Z)


def stopping(label: str, bar: float, error: Callable[[Motion], float], **options: Any) -> Case:
    return Case(label, bar, 0.002, 1, floor() + BOX, error, qvel=tuple(2 * HEADING), **options)


CUBE = (0.5, 0.5, 0.5)
CASES = [
    Case(
        "Free fall: the drop, against the scheme's own, mm",
        0.1,
        0.002,
        1,
        body(10 * Z, FREE, geom("sphere", 0.1)),
        sunk(0, 10 - 4.91481),
    ),
    Case(
        "Tumbling box: energy, %",
        0.1,
        0.001,
        10,
        body(STILL, FREE, geom("box", (0.05, 0.2, 0.45), 10)),
        energy_drift((0.808333, 0.683333, 0.141667)),
        STILL,
        (0, 0, 0, 0.1, 5, 0.1),
    ),
    Case(
        "Tumble at 50 rad/s: energy, %",
        0.1,
        1 / 120,
        10,
        body(STILL, FREE, inertial(1, (1, 1, 0.05))),
        energy_drift((1, 1, 0.05)),
        STILL,
        (0, 0, 0, 30, 0, 40),
    ),
    Case("Pendulum from level: period, %", 0.1, 0.001, 7.5, pendulum(), period_error),
    Case(
        "Damped spring: the curve, mm",
        2,
        0.001,
        2,
        body(X / 10, joint("slide", X, 'stiffness="100" damping="2" springref="-0.1"'), inertial(1, [0.1] * 3)),
        spring_error,
        STILL,
    ),
    Case(
        "Motor: speed after 1 s and 3 s, rad/s",
        0.005,
        0.002,
        3,
        body(STILL, joint("hinge", Z, 'name="driven"'), inertial(1, (0.3, 0.3, 0.5))),
        lambda m: np.abs(m.spin[[499, -1], 0, 2] - (4, 10)).max(),
        **motor(10, 2, 100),
    ),
    Case(
        "Motor too weak for its load: acceleration, %",
        0.1,
        0.002,
        1,
        body(STILL, joint("slide", Z, 'name="driven"'), inertial(1, [0.1] * 3)),
        lambda m: percent(acceleration(m.position[:, 0, 2], 0.002), -4.81),
        **motor(1, 5, 100),
    ),
    Case(
        "Hinge limit: overshoot, °",
        0.2,
        0.002,
        2,
        pendulum('range="-90 30"'),
        lambda m: abs(np.degrees(np.arctan2(-m.position[:, 0, 2], m.position[:, 0, 0])).max() - 30),
    ),
    four_bar(),
    Case(
        "Chain swinging 672 kg: widest gap, mm",
        1,
        0.002,
        5,
        chain(40, body(8.5 * X, joint("hinge", Y, 'pos="-8 0 0"'), inertial(672, [17203.2] * 3))),
        widest_gap,
    ),
    Case("Whip of 20 links: energy gained, %", 1, 1 / 120, 10, chain(20), whip_gain),
    Case("Box on a 25° slope: creep in 10 s, mm", 0.1, 0.002, 10, floor() + BOX, moved, slope(25)),
    Case(
        "Box on a 30° slope: acceleration, %",
        1,
        0.002,
        2,
        floor() + BOX,
        lambda m: percent(acceleration(m.position[:, 0] @ HEADING, 0.002), 0.657145),
        slope(30),
    ),
    stopping(
        "Sliding box: where it stops, mm",
        3,
        lambda m: 1e3 * np.linalg.norm((m.position[-1, 0] - 0.407747 * HEADING)[:2]),
    ),
    Case(
        "Rolling sphere: acceleration, %",
        0.2,
        0.002,
        2,
        floor() + body(Z / 10, FREE, geom("sphere", 0.1)),
        lambda m: percent(acceleration(m.position[:, 0] @ HEADING, 0.002), 2.396584),
        slope(20),
    ),
    slab(),
    Case(
        "Bounce at e = 0.8: height, mm",
        10,
        0.001,
        1.1,
        floor() + body(1.1 * Z, FREE, geom("sphere", 0.1)),
        lambda m: 1e3 * abs(m.position[500:, 0, 2].max() - 0.74),
        **bouncy(0.8, 0.5),
    ),
    Case(
        "400 kg on two 1 kg cubes: sinking, mm",
        5,
        0.002,
        5,
        floor(0.6)
        + body(2 * Z, FREE, geom("box", (10, 0.5, 1), 400, 0.6))
        + "".join(body((x, 0, 0.5), FREE, geom("box", CUBE, 1, 0.6)) for x in (-9, 9)),
        sunk(0, 2),
    ),
    Case(
        "200 kg sphere on a 1 kg one: sinking, mm",
        5,
        0.002,
        10,
        floor() + body(1.5 * Z, FREE, geom("sphere", 0.5, 200)) + body(Z / 2, FREE, geom("sphere", 0.5)),
        sunk(0, 1.5),
    ),
    Case(
        "Stack of 15 cubes: the top one's height, mm",
        15,
        0.002,
        10,
        floor(0.3)
        + "".join(
            body((0.01 * (-1) ** (i + 1), 0.01 * (-1) ** (i // 2 + 1), 0.55 + 1.1 * i), FREE, geom("box", CUBE, 1, 0.3))
            for i in range(15)
        ),
        lambda m: 1e3 * abs(m.position[-1, -1, 2] - 14.5),
    ),
    Case(
        "Platform that jumps to 1 m/s: slip, mm",
        2,
        0.002,
        1,
        body(-Z / 2, joint("slide", X), geom("box", (5, 5, 0.5), 1e5)) + BOX,
        lambda m: 1e3 * abs(m.position[-1, 0, 0] - m.position[-1, 1, 0] - 0.101937),
        qvel=(1,),
    ),
    Case(
        "Gradient through a bounce, %",
        1,
        1 / 480,
        1,
        floor(0) + body((-1, 0, 1.003), FREE, geom("sphere", 0.1, friction=0)),
        lambda m: percent(m.slope[0, 2], -1),
        STILL,
        (2, 0, -2),
        nudge=(tuple(Z), ()),
        **bouncy(1, 0),
    ),
    two_balls(),
    stopping(
        "Gradient of the stopping distance, %",
        2,
        lambda m: percent(m.slope[0] @ HEADING, 0.407747),
        nudge=((), tuple(HEADING)),
    ),
]
