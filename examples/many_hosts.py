"""Step Ants on every device of several hosts. Run it once on each, with that host's number:

python examples/many_hosts.py FIRST_HOST:PORT HOSTS NUMBER
"""

import json
import sys

import jax

import jointwise as jw

WORLDS_PER_DEVICE, STEPS, EVERY = 16, 50, 5


@jax.jit
def heights(worlds: jw.Worlds) -> tuple[jw.Worlds, jax.Array]:
    """The random numbers are drawn inside `jit`, so that each device makes only its own."""

    def drive(worlds: jw.Worlds, group: jax.Array) -> jw.Worlds:
        key = jax.random.fold_in(jax.random.key(0), group)
        return worlds.actuators.set(control=jax.random.uniform(key, worlds.actuators.control.shape, minval=-1))

    end = jw.rollout(worlds, STEPS, drive, every=EVERY)[0]
    return end, end.bodies["torso"].position[:, 2]


def main(coordinator: str, hosts: str, number: str) -> None:
    jax.distributed.initialize(coordinator, int(hosts), int(number), coordinator_bind_address=coordinator)
    scene = jw.Scene.from_file(jw.model_path("ant"))
    worlds, height = heights(jw.shard(scene.build(WORLDS_PER_DEVICE * jax.device_count())))
    jw.check(worlds)  # This host's worlds.
    print(json.dumps({part.index[0].start or 0: part.data.tolist() for part in height.addressable_shards}))


if __name__ == "__main__":
    main(*sys.argv[1:])
