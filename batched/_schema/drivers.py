"""What may drive a body: a kinematic controller, a character or a car."""

from math import pi

from jointwise._checks import (
    FRACTION,
    GEARS,
    HALF_ANGLE,
    LENGTHS,
    NEGATIVE,
    NOT_NEGATIVE,
    POINTS,
    POSITIVE,
    QUARTER_TURN,
)

from .field import FIXED, IDENTITY, PARAMETER, READING, STATE, WARM_START, ZERO, Group, declare, internal

MOVE = -1  # The `kind` of `move_to`. The families of paths follow from 0, and then the declared functions.
_TIME = (0.0, 0.0)  # A value, and its rounding error.


class ControllerArrays(Group):
    """A controller has two channels, translation and rotation, and each runs one command."""

    # fmt: off
    max_points = declare(FIXED, 16, "", "The most that its `CatmullRom` paths may have.", POINTS)

    command_generation = internal(STATE, 0, "", "Counts commands and cancellations.")
    kind = internal(STATE, MOVE, "", "Of the translation's command.")
    parameters = internal(STATE, (0.0,), "", "Of that command. The scene's `max_points` set its length.")
    loop = internal(STATE, False, "", "The path repeats.")
    translation_active = internal(STATE, False, "", "It has a command.")
    translation_started = internal(STATE, False, "", "That has run, so `translation_start` is known.")
    translation_start = internal(STATE, ZERO, "m", "Where the command found the body.")
    translation_clock = internal(STATE, _TIME, "s", "Since then.")
    translation_duration = internal(STATE, _TIME, "s", "Of the command.")
    rotation_active = internal(STATE, False, "", "It has a command.")
    rotation_started = internal(STATE, False, "", "That has run, so `rotation_start` is known.")
    rotation_start = internal(STATE, IDENTITY, "", "As the command found the body.")
    rotation_target = internal(STATE, IDENTITY, "", "Of the command.")
    rotation_clock = internal(STATE, _TIME, "s", "Since it started.")
    rotation_duration = internal(STATE, _TIME, "s", "Of the command.")
    commanded = internal(STATE, (False, False), "", "For each channel: the body's velocity came from a command.",
        optional=True)
    conflict = internal(STATE, False, "", "A command is frozen, because the body is static or dynamic.")
    # fmt: on


class CharacterArrays(Group):
    """Dynamic bodies that stay upright and walk."""

    # fmt: off
    enabled = declare(STATE, True, "", "While it is, the body is dynamic and ignores `set_body_type`.")
    heading_follows_yaw = declare(PARAMETER, True, "", "Otherwise `yaw` steers it without turning the body.")
    can_be_pushed = declare(PARAMETER, True, "", "By other characters.")

    forward = declare(STATE, 0.0, "", "Clamped to ±1.", section="Inputs")
    sideways = declare(STATE, 0.0, "", "Clamped to ±1. Positive is to the left.")
    jump = declare(STATE, False, "", "It jumps once for each press, as soon as it has a floor.")
    yaw = declare(STATE, 0.0, "rad", "The heading: +X at 0. By default the body's.")

    max_forward_speed = declare(PARAMETER, 6.0, "m/s", "Backwards too.", NOT_NEGATIVE, section="Walking > Forward")
    forward_acceleration = declare(PARAMETER, 12.0, "m/s²", "Away from rest.", NOT_NEGATIVE)
    forward_deceleration = declare(PARAMETER, 12.0, "m/s²", "Towards rest.", NOT_NEGATIVE)

    max_sideways_speed = declare(PARAMETER, 4.0, "m/s", "To either side.", NOT_NEGATIVE, section="Walking > Sideways")
    sideways_acceleration = declare(PARAMETER, 8.0, "m/s²", "Away from rest.", NOT_NEGATIVE)
    sideways_deceleration = declare(PARAMETER, 8.0, "m/s²", "Towards rest.", NOT_NEGATIVE)

    max_slope = declare(PARAMETER, 0.873, "rad", "Anything steeper is a wall.", QUARTER_TURN,
        section="Walking > Ground")
    max_stair_height = declare(PARAMETER, 0.2, "m", "It steps up and down this far.", NOT_NEGATIVE)

    jump_height = declare(PARAMETER, 2.0, "m", "If `jump` is held for the sustain time.", NOT_NEGATIVE,
        section="Jumping and falling")
    jump_sustain_time = declare(PARAMETER, 0.2, "s", "While `jump` is held, gravity waits this long.", NOT_NEGATIVE)
    gravity = declare(PARAMETER, 10.0, "m/s²", "Along -Z, in place of the world's.", NOT_NEGATIVE)
    max_falling_speed = declare(PARAMETER, 7.0, "m/s", "It never falls faster.", NOT_NEGATIVE)

    on_floor = internal(STATE, False, "", "It stands on something that it can walk on.")
    jumping = internal(STATE, False, "", "It is on the way up from a jump.")
    jump_used = internal(STATE, False, "", "It has jumped during this press.")
    climbing = internal(STATE, False, "", "It is going up a stair.")
    sliding = internal(STATE, False, "", "It is on a slope that is too steep.")
    speeds = internal(STATE, (0.0, 0.0), "m/s", "Forward and sideways, relative to its floor.")
    carried = internal(STATE, ZERO, "m/s", "Its floor's velocity.")
    turn_rate = internal(STATE, 0.0, "rad/s", "Its floor's rate of yaw.")
    last_velocity = internal(STATE, ZERO, "m/s", "As the last step left it. Any change since then is a kick.")
    sustain_steps = internal(STATE, 0.0, "", "For which gravity still waits.")
    # fmt: on


class CarArrays(Group):
    """Dynamic bodies on four sprung wheels."""

    # fmt: off
    enabled = declare(STATE, True, "", "While it is, the body is dynamic and ignores `set_body_type`.")
    max_tilt = declare(PARAMETER, pi / 2, "rad", "The largest pitch and roll. At π there is no limit.", HALF_ANGLE)

    accelerator = declare(STATE, 0.0, "", "Clamped to ±1. Against the direction of travel it brakes.", section="Inputs")
    steering = declare(STATE, 0.0, "", "Clamped to ±1. Positive is to the left.")
    hand_brake = declare(STATE, False, "", "Locks the back wheels.")

    max_steering_angle = declare(PARAMETER, 1.222, "rad", "At full lock.", QUARTER_TURN, section="Steering")
    center_steering_rate = declare(PARAMETER, 2.443, "rad/s", "How fast the wheels turn at the centre.", NOT_NEGATIVE)
    lock_steering_rate = declare(PARAMETER, 0.175, "rad/s", "How fast they turn at full lock.", NOT_NEGATIVE)

    engine_torque = declare(PARAMETER, 4500.0, "N·m", "Shared equally by the driven wheels.", NOT_NEGATIVE,
        section="Engine")
    max_engine_speed = declare(PARAMETER, 628.3, "rad/s", "It shifts up at 90% of this.", POSITIVE)
    engine_inertia = declare(PARAMETER, 0.5, "kg·m²", "Takes a part of the torque.", NOT_NEGATIVE)

    gear_ratios = declare(PARAMETER, (2.66, 1.78, 1.3, 1.0, 0.74), "", "For fewer gears, repeat the last.", GEARS,
        section="Engine > Transmission")
    reverse_ratio = declare(PARAMETER, -2.9, "", "Engine turns for each turn of the wheels.", NEGATIVE)
    front_wheel_drive = declare(PARAMETER, True, "", "The engine drives the front wheels.")
    back_wheel_drive = declare(PARAMETER, False, "", "The engine drives the back wheels.")

    brake_torque = declare(PARAMETER, 1500.0, "N·m", "On each wheel.", NOT_NEGATIVE, section="Brakes")
    hand_brake_torque = declare(PARAMETER, 4000.0, "N·m", "On each back wheel.", NOT_NEGATIVE)

    wheel_radius = declare(PARAMETER, 0.1, "m", "Also the unit of `suspension_range`.", POSITIVE, section="Wheels")
    wheel_width = declare(PARAMETER, 0.05, "m", "The wheels are flush with the chassis's sides.", NOT_NEGATIVE)
    tire_friction = declare(PARAMETER, 1.2, "", "Mixed with the ground's by their geometric mean.", NOT_NEGATIVE)
    roll_influence = declare(PARAMETER, 0.3, "", "Sideways grip acts at the ground at 1, and at 0 rolls it not at all.",
        FRACTION)

    front_wheel_offset = declare(PARAMETER, 0.0, "m", "Forwards, from flush with the front.",
        section="Wheels > Offsets")
    back_wheel_offset = declare(PARAMETER, 0.0, "m", "Backwards, from flush with the back.")
    side_wheel_offset = declare(PARAMETER, 0.0, "m", "Outwards.")
    height_wheel_offset = declare(PARAMETER, 0.0, "m", "Downwards.")

    suspension_range = declare(PARAMETER, (1.0, 1.5), "radii",
        "Down from a point one radius above the chassis's bottom.", LENGTHS, section="Wheels > Suspension")
    suspension_frequency = declare(PARAMETER, 1.5, "Hz", "Of the chassis's bounce.", NOT_NEGATIVE)
    suspension_damping = declare(PARAMETER, 0.5, "", "1 is critical.", NOT_NEGATIVE)

    steering_angle = internal(STATE, 0.0, "rad", "Of a wheel midway between the front two.")
    wheel_impulses = internal(WARM_START, (ZERO,) * 4, "N·s", "Along the normal, the way it rolls, and across that.")
    wheel_loads = internal(READING, (ZERO,) * 4, "N", "On the chassis, in world axes.", since=3)
    wheel_arms = internal(READING, (ZERO,) * 4, "m", "From its centre of mass to where each acts.", since=3)
    wheel_grounds = internal(READING, (0,) * 4, "", "The body under each.", since=3)
    on_floor = internal(READING, False, "", "Some wheel bears on the ground.")
    gear = internal(READING, 1, "", "From 1, or -1 for reverse.")
    engine_speed = internal(READING, 0.0, "rad/s", "As the wheels turn it.")
    suspension_lengths = internal(READING, (0.0,) * 4, "m", "Front left, front right, back left and back right.")
    # fmt: on
