"""Check that two commits give the same rollouts and gradients, bit for bit, for every demo and Gymnasium model."""

import argparse
import hashlib
import os
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

WORLDS, STEPS, GRADIENT_STEPS = 4, 120, 8


def digests(names: list[str], with_gradients: bool) -> None:
    import jax
    import numpy as np

    import jointwise as jw
    from jointwise._demos import DEMOS

    def digest(tree: object) -> str:
        # Adding zero makes -0 and 0 alike.
        return hashlib.blake2b(b"".join((np.asarray(x) + 0).tobytes() for x in tree), digest_size=6).hexdigest()

    def motion(worlds: jw.Worlds) -> list:
        return [worlds.bodies.position, worlds.bodies.rotation, worlds.bodies.linear_velocity, worlds.joints.force]

    for name in names or [*jw.model_names(), *DEMOS]:
        if name in DEMOS:
            worlds = DEMOS[name].start(DEMOS[name].scene().build(WORLDS), np.linspace(1, 0.25, WORLDS, dtype="f4"))
        else:
            with warnings.catch_warnings(action="ignore"):
                worlds = jw.Scene.from_file(jw.model_path(name)).build(WORLDS)
            controls = np.random.default_rng(0).uniform(-1, 1, worlds.actuators.control.shape)
            worlds = worlds.actuators.set(control=controls)
        worlds = jw.step(worlds, STEPS)

        def height(velocity: jax.Array, worlds: jw.Worlds = worlds) -> jax.Array:
            return jw.step(worlds.bodies.set(linear_velocity=velocity), GRADIENT_STEPS).bodies.position[..., 2].sum()

        gradient = [jax.jit(jax.grad(height))(worlds.bodies.linear_velocity)] if with_gradients else []
        print(name, digest(motion(worlds)), digest(gradient), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commits", nargs="*", help="one, to compare with the working tree, or two; none only prints")
    parser.add_argument("--scenes", nargs="+", default=[])
    parser.add_argument("--no-gradients", action="store_true", help="they take most of the time, in compiling")
    arguments = parser.parse_args()
    if not arguments.commits:
        digests(arguments.scenes, not arguments.no_gradients)
        return
    from compare import install

    options, found = ["--no-gradients"] * arguments.no_gradients + ["--scenes"] * bool(arguments.scenes), []
    for commit in [*arguments.commits, None][:2]:
        with TemporaryDirectory() as folder:
            environment = os.environ | {"PYTHONPATH": str(install(commit, Path(folder)))}
            command = [sys.executable, __file__, *options, *arguments.scenes]
            found.append(subprocess.check_output(command, env=environment, text=True).splitlines())
    differing = [old.split()[0] for old, new in zip(*found, strict=True) if old != new]
    print(f"{len(found[0])} scenes; these differ: {', '.join(differing) or 'none'}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
