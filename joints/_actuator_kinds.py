"""Every kind of actuator. Worlds store a kind by its place here, so a new one goes last."""

from . import _muscles, _servos

FORCE_LAWS = {
    "force": _servos.plain_force,
    "position": _servos.position_servo,
    "velocity": _servos.velocity_servo,
    "affine": _servos.affine,
    "muscle": _muscles.muscle,
}
ACTUATOR_KINDS = tuple(FORCE_LAWS)
USUAL_KINDS = ACTUATOR_KINDS[:3]  # Every scene can switch among these. It has the code of others only if it uses them.
