"""Cameras, and the lights that they see by."""

from math import pi

from jointwise._checks import DIRECTION, FRACTION, NOT_NEGATIVE, POSITIVE, UNIT, WHOLE, Rule

from .field import FIXED, IDENTITY, PARAMETER, ZERO, Group, declare

CAMERA_MODES = ("fixed", "track", "trackcom", "targetbody", "targetbodycom")
_FIELD_OF_VIEW = Rule("an angle in radians, above 0 and below π", lambda x: (x > 0) & (x < pi), (0, pi))
_CUTOFF = Rule("an angle in radians, from 0 to π", lambda x: (x >= 0) & (x <= pi), (0, pi))


class CameraArrays(Group):
    """Each looks along its -Z, with Y up."""

    # fmt: off
    position = declare(PARAMETER, ZERO, "m", "In its body's axes. If it tracks, it is the offset in world axes.",
        since=2)
    rotation = declare(PARAMETER, IDENTITY, "", "Relative to its body. If it tracks, relative to the world.", UNIT,
        since=2)
    fovy = declare(PARAMETER, pi / 4, "rad", "The angle from the top of the image to the bottom.", _FIELD_OF_VIEW,
        label="Field of view", since=2)
    pixel_aspect = declare(FIXED, 1.0, "", "The focal length down the image, over that across it.", POSITIVE)
    principal_point = declare(FIXED, (0.0, 0.0), "", "Where its axis meets the image, from the middle: to the right "
        "and down, in heights of the image.")
    orthographic_height = declare(FIXED, 0.0, "m", "Above 0, its rays are parallel, and the image is this high.",
        NOT_NEGATIVE)
    mode = declare(FIXED, "fixed", "", "As in MuJoCo: it rides on its body, tracks that without turning, or turns "
        "towards its `target`. With `com`, it takes the centre of mass of that body's subtree.", choices=CAMERA_MODES)

    ambient = declare(PARAMETER, (0.3, 0.3, 0.3), "", "Light that reaches every surface.", NOT_NEGATIVE,
        section="Light", since=2)
    headlight = declare(PARAMETER, (0.5, 0.5, 0.5), "", "Light that shines the way the camera looks.", NOT_NEGATIVE,
        since=2)
    background = declare(PARAMETER, ZERO, "", "The colour of a pixel that shows nothing.", FRACTION, since=2)
    sky = declare(PARAMETER, -1, "", "A `Texture` in place of the background, or -1 for none. In worlds it is a number "
        "among `worlds.textures`.", WHOLE, optional=True, since=3)
    # fmt: on


class LightArrays(Group):
    """They do not fade with distance."""

    # fmt: off
    position = declare(PARAMETER, ZERO, "m", "In its body's axes. A directional light has no use for it.", since=2)
    direction = declare(PARAMETER, (0.0, 0.0, -1.0), "", "The way that it shines, in its body's axes.",
        DIRECTION, since=2)
    color = declare(PARAMETER, (0.7, 0.7, 0.7), "", "Red, green and blue. Zeros turn it off.", NOT_NEGATIVE, since=2)
    directional = declare(FIXED, True, "", "Its rays are parallel. Otherwise it shines from its position.")
    cutoff = declare(FIXED, pi, "rad", "It lights nothing beyond this angle from its `direction`, unless it is "
        "directional.", _CUTOFF)
    exponent = declare(FIXED, 0.0, "", "Within the `cutoff`, it dims as this power of that angle's cosine.",
        NOT_NEGATIVE)
    target_com = declare(FIXED, False, "", "It turns towards the centre of mass of its `target`'s subtree.")
    casts_shadows = declare(FIXED, True, "", "In an image that is captured with `shadows=True`.")
    tracks = declare(FIXED, False, "", "It moves with its body and does not turn, so its vectors are in world axes.")
    # fmt: on
