"""Resolve what each actuator drives, and what each tendon's length is made of."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointwise.collision import CYLINDER, SPHERE
from jointwise.joints import (
    BALL_IN_OWN_AXES,
    DEGREE,
    DYNAMICS,
    FREE_IN_OWN_AXES,
    FREE_IN_WORLD_AXES,
    IN_OTHER_AXES,
    IN_OWN_AXES,
    NO_FRAMES,
    SLIDER_CRANK,
    Segments,
    Terms,
    Transmissions,
)

from .actuators import Actuator
from .fittings import Tendon
from .items import number_of
from .scene import SceneSpec

Numbers = Mapping[str, Mapping[str, int]]  # Of the scene's items, by group and name.


def resolve_transmissions(scene: SceneSpec, numbers: Numbers, solver_joint: Sequence[int]) -> Transmissions:
    world = len(scene.bodies)
    unused = Transmissions(-1, -1, 0, 1.0, 0.0, NO_FRAMES, -1, (-1, -1), (world, world), (0.0,) * 6, -1, 0, False)  # type: ignore[arg-type]

    def resolved(actuator: Actuator) -> Transmissions:
        if actuator.kind == "velocity" and actuator.kp > 0 and actuator.kd == 0:
            raise ValueError(f"{actuator} is a velocity servo, whose gain is `kd`, but it has only `kp`.")
        dynamics = DYNAMICS.index(actuator.dynamics)
        own = _connection(scene, actuator, numbers, solver_joint)
        return unused._replace(**own, dynamics=dynamics, early=actuator.early_activation and dynamics > 0)  # type: ignore[arg-type]

    rows = [unused, *map(resolved, scene.actuators)]
    return Transmissions(*(np.array(column)[1:] for column in zip(*rows, strict=True)))


def _connection(scene: SceneSpec, actuator: Actuator, numbers: Numbers, solver_joint: Sequence[int]) -> dict[str, Any]:
    given = actuator._transmission

    def number(group: str, name: str | None) -> int:
        return -1 if name is None else number_of(name, numbers[group], group, actuator)

    def bodies(*names: str | None) -> list[int]:
        return [len(scene.bodies) if name is None else number("bodies", name) for name in names]

    if "tendon" in given:
        return {"tendon": number("tendons", given["tendon"])}
    if "body" in given:
        return {"sticks": number("bodies", given["body"])}
    if "site" in given:
        names = given["site"], given.get("reference_site")
        sites = [number("sites", name) for name in names]
        ends = {"sites": sites, "bodies": bodies(*(name and scene.sites[name].body for name in names))}
        if "rod_length" in given:
            return ends | {"frames": SLIDER_CRANK, "wrench": (given["rod_length"], 0, 0, 0, 0, 0)}
        return ends | {"frames": IN_OTHER_AXES if names[1] else IN_OWN_AXES, "wrench": given["wrench"]}
    if "wrench" in given:
        j, joint = solver_joint[number("joints", given["joint"])], scene.joints[given["joint"]]
        if joint.type not in ("ball", "6dof") or joint.rewirable or joint.body_a is None:
            raise ValueError(f"{actuator} has a `wrench`, so {joint} must be a ball or a 6dof that is not rewirable.")
        ways = (BALL_IN_OWN_AXES, IN_OTHER_AXES) if joint.type == "ball" else (FREE_IN_OWN_AXES, FREE_IN_WORLD_AXES)
        own = {"frames": ways[given.get("in_parent", False)], "frame_joint": j, "wrench": given["wrench"]}
        return own | {"bodies": bodies(joint.body_a, joint.body_b)}
    if "joint" not in given:
        return {}
    j, axis, sign = _dof(scene, given["joint"], numbers, solver_joint, actuator)
    return {"joint": j, "axis": axis, "sign": sign, "reference": scene.joints[given["joint"]]._reference}


def _dof(
    scene: SceneSpec, name: str, numbers: Numbers, solver_joint: Sequence[int], user: object
) -> tuple[int, int, int]:
    """The solver's joint, the axis and the sign of a hinge or a slider."""
    number, joint = number_of(name, numbers["joints"], "joints", user), scene.joints[name]
    if joint.type not in ("hinge", "slider"):
        raise ValueError(f"{user} drives {joint}, which is {joint.type!r}. It must be a hinge or a slider.")
    return solver_joint[number], *(joint._share or (3 if joint.type == "hinge" else 0, 1))


def resolve_tendons(scene: SceneSpec, numbers: Numbers, solver_joint: Sequence[int]) -> tuple[Terms, Segments]:
    counts = np.array([len(tendon._joints) for tendon in scene.tendons], int)
    size, paths = (len(counts), counts.max(initial=0)), [_segments(scene, tendon, numbers) for tendon in scene.tendons]
    lengths = np.array(list(map(len, paths)), int)
    terms = Terms(
        counts, np.zeros(size, int), np.zeros(size, int), np.zeros((*size, DEGREE)), lengths.cumsum() - lengths, lengths
    )
    for t, tendon in enumerate(scene.tendons):
        for i, (name, powers) in enumerate(tendon._joints.items()):
            terms.joint[t, i], terms.axis[t, i], sign = _dof(scene, name, numbers, solver_joint, tendon)
            terms.coefficients[t, i, : len(powers)] = np.multiply(powers, sign ** np.arange(1, len(powers) + 1))
    rows = [((0, 0), 0, False, 0, (0, 0, 0, 0), 0.0), *(row for path in paths for row in path)]
    return terms, Segments(*(np.array(column)[1:] for column in zip(*rows, strict=True)))


def _segments(scene: SceneSpec, tendon: Tendon, numbers: Numbers) -> list[tuple[Any, ...]]:
    def on_body(group: str, name: str | None) -> tuple[int, int]:
        if name is None:
            return -1, len(scene.bodies)
        return number_of(name, numbers[group], group, tendon), numbers["bodies"][getattr(scene, group)[name].body]

    around: dict[str, Any] = {}
    rows, weight, last = [], 1.0, None
    for step in tendon.path:
        if isinstance(step, str):
            if last:
                shape, side = around.get("shape"), around.get("side")
                found = on_body("sites", last), on_body("sites", step), on_body("shapes", shape), on_body("sites", side)
                (start, end, wrapped, beside), bodies = zip(*found, strict=True)
                if shape and scene.shapes[shape]._kind not in (SPHERE, CYLINDER):
                    raise ValueError(f"{tendon} wraps around {scene.shapes[shape]}. It must be a sphere or a cylinder.")
                if shape and scene.shapes[shape].visual:
                    raise ValueError(f"{tendon} wraps around {scene.shapes[shape]}, so that cannot be visual.")
                is_cylinder = shape is not None and scene.shapes[shape]._kind == CYLINDER
                rows.append(((start, end), wrapped, is_cylinder, beside, bodies, weight))
            last, around = step, {}
        elif "pulley" in step:
            weight, last = 1 / step["pulley"], None
        else:
            around = step
    return rows


def solved_tendons(scene: SceneSpec) -> int:
    """How many need rows among the loops. A spatial tendon that is only pulled, as by a muscle, needs none."""
    servoed = {one.tendon for one in scene.actuators if one.kind not in ("force", "muscle")}
    resists = ("enable_limits", "stiffness", "damping", "armature", "friction_loss")
    needed = sum(
        not one.path or one.name in servoed or any(getattr(one, name) for name in resists) for one in scene.tendons
    )
    return min(needed + _SPARE_TENDONS, len(scene.tendons))


_SPARE_TENDONS = 8  # That a world may give a spring or limits later.
