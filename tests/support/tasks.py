"""A task that is quick to compile, and whose every number is known."""

import jax
import jax.numpy as jnp

import jointwise as jw
from jointwise import envs


class Slide(envs.Task):
    """A block of 1 kg on a rail, which should stay near its goal, and must stay within 1 m."""

    episode_length, frame_skip = 6, 2

    def scene(self):
        scene = jw.Scene(dt=0.05, gravity=(0, 0, 0))
        scene.add_body("block", jw.Box((0.1, 0.1, 0.1)), mass=1)
        scene.add_actuator("motor", scene.add_joint("rail", "slider", "block"), control_range=(-10, 30))
        scene.add_variable("goal", 0.0)
        return scene

    def reset(self, worlds, key):
        return worlds.variables.set(goal=jax.random.uniform(key, minval=-0.5, maxval=0.5))

    def observe(self, worlds):
        block = worlds.bodies["block"]
        return jnp.stack([block.position[0], block.linear_velocity[0], worlds.variables["goal"]])

    def reward(self, before, action, after):
        return {"near": -jnp.square(after.bodies["block"].position[0] - after.variables["goal"]), "alive": 1}

    def terminated(self, worlds):
        return abs(worlds.bodies["block"].position[0]) > 1

    def metrics(self, before, after):
        return {"time": after.time}


class Wander(Slide):
    """It counts its actions, draws a number in every hook, and gains a level for each action of its episodes."""

    def scene(self):
        scene = super().scene()
        for name in ("count", "level", "draw"):
            scene.add_variable(name, 0.0)
        return scene

    def after_step(self, before, action, after, key):
        return after.variables.set(count=before.variables["count"] + 1, draw=jax.random.uniform(key))

    def curriculum(self, worlds):
        return {"level": worlds.variables["level"] + worlds.variables["count"]}

    def observe(self, worlds, key):
        own = {"state": super().observe(worlds), "luck": jax.random.uniform(key)}
        return own | {"privileged_count": worlds.variables["count"]}

    def metrics(self, before, after, key):
        return {"luck": jax.random.uniform(key)}
