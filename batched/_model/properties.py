"""Every property, declared once. Defaults, checks, the arrays, the views and docs/properties.md come from here."""

from dataclasses import replace
from math import inf, pi

from jointwise.joints._actuators import ACTUATOR_KINDS
from jointwise.joints._rules import JOINT_TYPES, MOTIONS

from .._errors import suggestion
from .._solver.layout import BODY_TYPES
from .property import (
    BITS,
    BYTE,
    EULER_LIMITS,
    FRACTION,
    GEARS,
    HALF_ANGLE,
    INERTIA,
    LENGTHS,
    LIMITS,
    NEGATIVE,
    NOT_NEGATIVE,
    POINTS,
    POSITIVE,
    QUARTER_TURN,
    RANGE,
    THRESHOLD,
    UNIT,
    WHOLE,
    Property,
)

_ZERO, _ONES, _IDENTITY = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0), (1.0, 0.0, 0.0, 0.0)
_NO_LIMITS, _NO_RANGE = ((0.0, 0.0),) * 3, (-inf, inf)
_UNIT_MATRIX = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))

# fmt: off
# A string starts a section, which `describe` shows as a group.
_DECLARED: dict[str, list[Property | str]] = {
    "world": [
        Property("gravity", (0.0, 0.0, -9.81), "m/s²", "Acceleration of free fall."),
        Property("softness", 0.0, "s", "The time in which contacts and limits yield and recover; 0 is rigid.",
                 NOT_NEGATIVE),
        "Fluid",
        Property("fluid_density", 0.0, "kg/m³", "Gives drag that grows with the square of speed, and no buoyancy.",
                 NOT_NEGATIVE),
        Property("fluid_viscosity", 0.0, "Pa·s", "Gives drag that grows with speed.", NOT_NEGATIVE),
        Property("wind", _ZERO, "m/s", "The fluid's velocity."),
    ],
    "bodies": [
        Property("type", "dynamic", "", "Change it at run time with `set_body_type`. Forces move only a dynamic body, "
                 "and do not move a kinematic one, which follows its controller or its own velocity.",
                 choices=BODY_TYPES, role="state"),
        Property("enabled", True, "", "A disabled body neither moves nor collides.", role="state"),
        "Motion",
        Property("position", _ZERO, "m", "Of the body's origin.", role="state"),
        Property("rotation", _IDENTITY, "", "From body axes to world axes.", UNIT, role="state"),
        Property("linear_velocity", _ZERO, "m/s", "Of the body's origin.", role="state"),
        Property("angular_velocity", _ZERO, "rad/s", "In world axes.", role="state"),
        Property("force", _ZERO, "N", "Acts at the centre of mass, until changed.", role="state"),
        Property("torque", _ZERO, "N·m", "Acts until changed.", role="state"),
        "Mass",
        Property("mass", 1.0, "kg", "By default the shapes'. Given without `inertia`, it scales that.", POSITIVE),
        Property("inertia", _UNIT_MATRIX, "kg·m²",
                 "In body axes about the centre of mass, or its diagonal. By default the shapes'.", INERTIA),
        Property("center_of_mass", _ZERO, "m", "In body axes. By default the shapes'."),
        "Damping and gravity",
        Property("linear_damping", 0.0, "1/s", "Rate at which the velocity decays.", NOT_NEGATIVE),
        Property("angular_damping", 0.0, "1/s", "Rate at which the spin decays.", NOT_NEGATIVE),
        Property("gravity_scale", 1.0, "", "Multiplies gravity."),
        "Collision filtering",
        Property("layers", 17, "", "Bits 1 to 4 count while the body is static, bits 5 to 8 otherwise.", BYTE),
        "Collision filtering > If dynamic or kinematic",
        Property("masks", 17, "", "Bits 1 to 4 select static bodies by their layers, and 5 to 8 moving ones.", BYTE,
                 label="Masks (collides with)"),
    ],
    "shapes": [
        Property("size", _ZERO, "m", "`half_extents`, or (`radius`, `half_length`, 0); those names work too. "
                 "It scales a hull, mesh or heightfield, and starts as that one's largest coordinates.",
                 NOT_NEGATIVE),
        Property("position", _ZERO, "m", "In the body's axes."),
        Property("rotation", _IDENTITY, "", "Relative to the body.", UNIT),
        "Material",
        Property("friction", 0.5, "", "Coulomb coefficient, mixed by the scene's `friction_mix`.", NOT_NEGATIVE),
        Property("restitution", 0.0, "", "Mixed by the scene's `restitution_mix`.", FRACTION),
        Property("margin", 0.0, "m", "Contact begins this far outside the surface.", NOT_NEGATIVE),
        Property("density", 1000.0, "kg/m³", "Gives the body its default mass.", NOT_NEGATIVE, role="fixed"),
        Property("color", (0.7, 0.7, 0.7, 1.0), "", "Red, green, blue and, optionally, opacity.", FRACTION,
                 role="fixed"),
        "Collision filtering",
        Property("collision_type", 1, "", "Shapes collide if either's type shares a bit with the other's affinity.",
                 BITS, role="fixed"),
        Property("collision_affinity", 1, "", "See `collision_type`.", BITS, role="fixed"),
        "Material",
        Property("priority", 0, "", "The shape with the higher one gives a contact its material, unmixed.", WHOLE,
                 role="fixed"),
        Property("slippery", False, "", "Two slippery shapes have no friction between them.", role="fixed"),
    ],
    "joints": [
        Property("type", "fixed", "", "X is a hinge's axis, a slider's direction and a ball's twist axis.",
                 choices=JOINT_TYPES),
        Property("enabled", True, "", "Turning it on captures its frames and re-arms it.", role="state"),
        Property("rewirable", False, "", "Its bodies can change at run time. So can those of one built with no A.",
                 role="fixed"),
        Property("enable_collision", False, "", "Whether A and B collide while it is attached."),
        "Breaking",
        Property("break_impulse", inf, "N·s", "It breaks above this impulse in one physics step.", THRESHOLD),
        Property("break_force", inf, "N", "It breaks above this force.", THRESHOLD),
        Property("break_torque", inf, "N·m", "It breaks above this torque about the anchor.", THRESHOLD),
        "Limits",
        Property("enable_limits", False, "", "Ball, hinge and slider."),
        Property("limits", (-pi / 4, pi / 4), "rad, m", "Hinge and slider. Equal bounds lock it.", LIMITS),
        "Motor",
        Property("motor_speed", 0.0, "rad/s, m/s", "Hinge and slider. At 0 the motor is a brake."),
        Property("max_motor_force", 0.0, "N·m, N", "Hinge and slider. At 0 there is no motor.", THRESHOLD),
        "Spring and friction",
        Property("stiffness", 0.0, "N·m/rad, N/m", "Hinge and slider.", NOT_NEGATIVE),
        Property("equilibrium", 0.0, "rad, m", "Hinge and slider: where the spring is slack."),
        Property("damping", 0.0, "N·m·s/rad, N·s/m", "Hinge and slider.", NOT_NEGATIVE),
        Property("armature", 0.0, "kg·m², kg", "Hinge and slider: inertia along the coordinate alone.", NOT_NEGATIVE),
        Property("friction_loss", 0.0, "N·m, N", "Hinge and slider: dry friction.", NOT_NEGATIVE),
        "Limits > Ball",
        Property("swing_limit_y", pi / 4, "rad", "Ball: how far X may lean towards Y.", HALF_ANGLE),
        Property("swing_limit_z", pi / 4, "rad", "Ball: how far X may lean towards Z.", HALF_ANGLE),
        Property("twist_limit", pi / 9, "rad", "Ball: how far it may turn either way about X.", HALF_ANGLE),
        "Six degrees of freedom",
        Property("linear_motion", ("locked",) * 3, "", "6dof.", choices=MOTIONS),
        Property("angular_motion", ("locked",) * 3, "", "6dof. Angles are intrinsic XYZ.", choices=MOTIONS),
        Property("linear_limits", _NO_LIMITS, "m", "6dof, on limited axes.", LIMITS),
        Property("angular_limits", _NO_LIMITS, "rad", "6dof, on limited axes.", EULER_LIMITS),
        "Six degrees of freedom > Springs",
        Property("linear_stiffness", _ZERO, "N/m", "6dof.", NOT_NEGATIVE),
        Property("angular_stiffness", _ZERO, "N·m/rad", "6dof.", NOT_NEGATIVE),
        Property("linear_damping", _ONES, "N·s/m", "6dof, on axes that have stiffness.", NOT_NEGATIVE),
        Property("angular_damping", _ONES, "N·m·s/rad", "6dof, on axes that have stiffness.", NOT_NEGATIVE),
        Property("linear_equilibrium", _ZERO, "m", "6dof."),
        Property("angular_equilibrium", _ZERO, "rad", "6dof."),
        "Spring and friction > Ball and 6dof",
        Property("free_damping", 0.0, "N·m·s/rad, N·s/m", "Ball and 6dof: on every unlocked axis.", NOT_NEGATIVE),
        Property("free_armature", 0.0, "kg·m², kg", "Ball and 6dof: on every unlocked axis.", NOT_NEGATIVE),
    ],
    "actuators": [
        Property("control", 0.0, "", "A force, position or speed, by `kind`. It holds until changed.", role="state"),
        Property("kind", "force", "", "Position and velocity servos are implicit.", choices=ACTUATOR_KINDS),
        Property("gear", 1.0, "", "Multiplies the coordinate that a servo sees, and the force on the joint."),
        "Servo",
        Property("kp", 0.0, "", "A position servo's stiffness.", NOT_NEGATIVE),
        Property("kd", 0.0, "", "A position servo's damping; a velocity servo's gain.", NOT_NEGATIVE),
        "Output",
        Property("gain", 1.0, "", "Multiplies the control, after `control_range`."),
        Property("bias", 0.0, "", "A constant force."),
        Property("control_range", _NO_RANGE, "", "The control is clamped to it.", RANGE),
        Property("force_range", _NO_RANGE, "", "The force is clamped to it, before `gear`.", RANGE),
    ],
    "tendons": [
        Property("enabled", True, "", "It also lets go while one of its joints is not attached.", role="state"),
        Property("offset", 0.0, "rad, m", "Its length where its joints' positions are zero."),
        "Limits",
        Property("enable_limits", False, "", "In a scene, giving `limits` turns it on."),
        Property("limits", (0.0, 0.0), "rad, m", "Equal bounds lock the length, which couples the joints.", LIMITS),
        "Spring and friction",
        Property("stiffness", 0.0, "N·m/rad, N/m", "Implicit, so any value is stable.", NOT_NEGATIVE),
        Property("equilibrium", 0.0, "rad, m", "The middle of the lengths at which the spring is slack."),
        Property("slack", 0.0, "rad, m", "The spring acts only beyond this far from `equilibrium`.", NOT_NEGATIVE),
        Property("damping", 0.0, "N·m·s/rad, N·s/m", "Against the rate of its length.", NOT_NEGATIVE),
        Property("armature", 0.0, "kg·m², kg", "Inertia along the length alone.", NOT_NEGATIVE),
        Property("friction_loss", 0.0, "N·m, N", "Dry friction.", NOT_NEGATIVE),
    ],
    "sites": [
        Property("local_position", _ZERO, "m", "In the body's axes. `add_site` calls it `position`."),
        Property("local_rotation", _IDENTITY, "", "Relative to the body. `add_site` calls it `rotation`.", UNIT),
    ],
    "controllers": [
        Property("max_points", 16, "", "The most that its `CatmullRom` paths may have.", POINTS, role="fixed"),
    ],
    "characters": [
        Property("enabled", True, "", "While it is, the body is dynamic and ignores `set_body_type`.", role="state"),
        Property("heading_follows_yaw", True, "", "Otherwise `yaw` steers it without turning the body."),
        Property("can_be_pushed", True, "", "By other characters."),
        "Inputs",
        Property("forward", 0.0, "", "Clamped to ±1.", role="state"),
        Property("sideways", 0.0, "", "Clamped to ±1. Positive is to the left.", role="state"),
        Property("jump", False, "", "It jumps once for each press, as soon as it has a floor.", role="state"),
        Property("yaw", 0.0, "rad", "The heading: +X at 0. By default the body's.", role="state"),
        "Walking > Forward",
        Property("max_forward_speed", 6.0, "m/s", "Backwards too.", NOT_NEGATIVE),
        Property("forward_acceleration", 12.0, "m/s²", "Away from rest.", NOT_NEGATIVE),
        Property("forward_deceleration", 12.0, "m/s²", "Towards rest.", NOT_NEGATIVE),
        "Walking > Sideways",
        Property("max_sideways_speed", 4.0, "m/s", "To either side.", NOT_NEGATIVE),
        Property("sideways_acceleration", 8.0, "m/s²", "Away from rest.", NOT_NEGATIVE),
        Property("sideways_deceleration", 8.0, "m/s²", "Towards rest.", NOT_NEGATIVE),
        "Walking > Ground",
        Property("max_slope", 0.873, "rad", "Anything steeper is a wall.", QUARTER_TURN),
        Property("max_stair_height", 0.2, "m", "It steps up and down this far.", NOT_NEGATIVE),
        "Jumping and falling",
        Property("jump_height", 2.0, "m", "If `jump` is held for the sustain time.", NOT_NEGATIVE),
        Property("jump_sustain_time", 0.2, "s", "While `jump` is held, gravity waits this long.", NOT_NEGATIVE),
        Property("gravity", 10.0, "m/s²", "Along -Z, in place of the world's.", NOT_NEGATIVE),
        Property("max_falling_speed", 7.0, "m/s", "It never falls faster.", NOT_NEGATIVE),
    ],
    "cars": [
        Property("enabled", True, "", "While it is, the body is dynamic and ignores `set_body_type`.", role="state"),
        Property("max_tilt", pi / 2, "rad", "The largest pitch and roll. At π there is no limit.", HALF_ANGLE),
        "Inputs",
        Property("accelerator", 0.0, "", "Clamped to ±1. Against the direction of travel it brakes.", role="state"),
        Property("steering", 0.0, "", "Clamped to ±1. Positive is to the left.", role="state"),
        Property("hand_brake", False, "", "Locks the back wheels.", role="state"),
        "Steering",
        Property("max_steering_angle", 1.222, "rad", "At full lock.", QUARTER_TURN),
        Property("center_steering_rate", 2.443, "rad/s", "How fast the wheels turn at the centre.", NOT_NEGATIVE),
        Property("lock_steering_rate", 0.175, "rad/s", "How fast they turn at full lock.", NOT_NEGATIVE),
        "Engine",
        Property("engine_torque", 4500.0, "N·m", "Shared equally by the driven wheels.", NOT_NEGATIVE),
        Property("max_engine_speed", 628.3, "rad/s", "It shifts up at 90% of this.", POSITIVE),
        Property("engine_inertia", 0.5, "kg·m²", "Takes a part of the torque.", NOT_NEGATIVE),
        "Engine > Transmission",
        Property("gear_ratios", (2.66, 1.78, 1.3, 1.0, 0.74), "", "For fewer gears, repeat the last.", GEARS),
        Property("reverse_ratio", -2.9, "", "Engine turns for each turn of the wheels.", NEGATIVE),
        Property("front_wheel_drive", True, "", "The engine drives the front wheels."),
        Property("back_wheel_drive", False, "", "The engine drives the back wheels."),
        "Brakes",
        Property("brake_torque", 1500.0, "N·m", "On each wheel.", NOT_NEGATIVE),
        Property("hand_brake_torque", 4000.0, "N·m", "On each back wheel.", NOT_NEGATIVE),
        "Wheels",
        Property("wheel_radius", 0.1, "m", "Also the unit of `suspension_range`.", POSITIVE),
        Property("wheel_width", 0.05, "m", "The wheels are flush with the chassis's sides.", NOT_NEGATIVE),
        Property("tire_friction", 1.2, "", "Mixed with the ground's by their geometric mean.", NOT_NEGATIVE),
        Property("roll_influence", 0.3, "", "Sideways grip acts at the ground at 1, and at 0 rolls it not at all.",
                 FRACTION),
        "Wheels > Offsets",
        Property("front_wheel_offset", 0.0, "m", "Forwards, from flush with the front."),
        Property("back_wheel_offset", 0.0, "m", "Backwards, from flush with the back."),
        Property("side_wheel_offset", 0.0, "m", "Outwards."),
        Property("height_wheel_offset", 0.0, "m", "Downwards."),
        "Wheels > Suspension",
        Property("suspension_range", (1.0, 1.5), "radii", "Down from a point one radius above the chassis's bottom.",
                 LENGTHS),
        Property("suspension_frequency", 1.5, "Hz", "Of the chassis's bounce.", NOT_NEGATIVE),
        Property("suspension_damping", 0.5, "", "1 is critical.", NOT_NEGATIVE),
    ],
}
# fmt: on


def _by_name(entries: list[Property | str]) -> dict[str, Property]:
    rows, section = {}, ""
    for entry in entries:
        if isinstance(entry, str):
            section = entry
        else:
            rows[entry.name] = replace(entry, section=section)
    return rows


PROPERTIES = {group: _by_name(entries) for group, entries in _DECLARED.items()}
SINGULAR = {group: "body" if group == "bodies" else group.removesuffix("s") for group in PROPERTIES}
_ALSO_WRITTEN = {  # Their items and views handle these themselves.
    "bodies": ("static_layers", "moving_layers"),
    "shapes": ("radius", "half_length", "half_extents"),
    "joints": ("body_a", "body_b", "anchor", "frame_rotation", "axis", "secondary_axis"),
}
FLUID = ("fluid_density", "fluid_viscosity", "wind")
DRIVERS = ("controllers", "characters", "cars")  # Each has its body's name.


def declared(group: str, owner: str, name: str) -> Property:
    if name not in PROPERTIES[group]:
        known = [*PROPERTIES[group], *_ALSO_WRITTEN.get(group, ())]
        raise TypeError(f"{owner} has no property {name!r} to set. {suggestion(name, known)}")
    return PROPERTIES[group][name]
