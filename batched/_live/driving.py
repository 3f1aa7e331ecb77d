"""The keys that drive a character or a car on the live page."""

import jax
import jax.numpy as jnp
from jax import Array

from jointwise._worlds import Worlds

_TURN_RATE = 2.5  # rad/s, of a character.
_STEERING = 0.4  # Of full lock, which a key would reach too abruptly.


def is_drivable(worlds: Worlds) -> bool:
    return bool(len(worlds.cars) or len(worlds.characters))


@jax.jit
def pressed(worlds: Worlds, keys: Array) -> Worlds:
    """`keys` are forward, left and Space. They go to the first car, or else to the first character."""
    if len(worlds.cars):
        return worlds.cars[0].set(accelerator=keys[0], steering=_STEERING * keys[1], hand_brake=keys[2] > 0)
    return worlds.characters[0].set(forward=keys[0], jump=keys[2] > 0) if len(worlds.characters) else worlds


def turned(worlds: Worlds, keys: Array) -> Worlds:
    """Before each step: a character turns for as long as its key is held."""
    if len(worlds.cars) or not len(worlds.characters):
        return worlds
    character = worlds.characters[0]
    return character.set(yaw=character.yaw + _TURN_RATE * worlds.dt * jnp.asarray(keys)[1], where=keys[1] != 0)
