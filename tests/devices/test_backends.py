import re
import runpy
import shutil
import subprocess
from pathlib import Path

import jax
import llvmlite.binding as llvm
import numpy as np
import pytest
from stand_in import through_cuda

import jointwise as jw
from jointwise._self_check import leg, varied
from jointwise._worlds.stepping import step_once
from jointwise.fuse import _cpu, _host


def humanoids():
    scene = jw.Scene.from_file(jw.model_path("humanoid"))
    worlds = scene.build(8).actuators.set(control=np.random.default_rng(0).uniform(-0.1, 0.1, (8, 17)))
    return jw.step(worlds, 400)


def boxes_and_balls():
    scene = jw.Scene(dt=0.004)
    scene.add_body("table", jw.Box((2, 2, 0.1)), type="static")
    scene.add_body("box", jw.Box((0.3, 0.2, 0.1)), position=(0, 0, 0.2))
    scene.add_body("capsule", jw.Capsule(0.1, 0.1, restitution=0.3), position=(0, 0, 0.55), rotation=(0.8, 0.6, 0, 0))
    worlds = scene.build(8).bodies["box"].set(angular_velocity=np.random.default_rng(0).normal(size=(8, 3)))
    return jw.step(worlds, 60)


def drivers():
    """A character meets a moving stair, and a car takes a bend."""
    scene = jw.Scene(dt=1 / 60)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_controller(
        scene.add_body(
            "stair", jw.Capsule(0.05, 2), type="kinematic", position=(0.5, 0, 0.05), rotation=(0.5**0.5, 0.5**0.5, 0, 0)
        )
    )
    scene.add_character(scene.add_body("player", jw.Capsule(0.3, 0.6), position=(0, 0, 0.9), mass=1))
    scene.add_car(scene.add_body("car", jw.Capsule(0.4, 0), position=(0, 5, 0.52), mass=100), accelerator=1, steering=1)
    worlds = scene.build(8).characters["player"].set(forward=np.linspace(0, 0.4, 8))
    return jw.step(worlds.controllers["stair"].move_to((0, 0, 0.05), 5), 15)


def assert_same_step(found, expected):
    assert expected.contacts.valid.any(1).all()
    np.testing.assert_allclose(found.bodies.position, expected.bodies.position, atol=2e-6)
    np.testing.assert_allclose(found.bodies.rotation, expected.bodies.rotation, atol=1e-5)
    np.testing.assert_allclose(found.bodies.linear_velocity, expected.bodies.linear_velocity, atol=2e-4)
    np.testing.assert_allclose(found.bodies.contact_force, expected.bodies.contact_force, rtol=1e-3, atol=0.1)


@pytest.mark.parametrize(
    ("make", "schedule"), [(boxes_and_balls, "levels"), pytest.param(drivers, "tour", marks=pytest.mark.slow)]
)
def test_the_backends_agree_to_rounding_over_a_step(make, schedule):
    worlds = make().with_backend("fused", schedule)
    plain = step_once(worlds.with_backend("xla"))
    assert (plain.backend, plain.schedule) == ("xla", schedule)
    assert_same_step(plain, jw.step(worlds))


def test_humanoid_agrees_too_and_takes_at_most_200_stages_on_xla():
    counted_step = jax.jit(runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "stages.py"))["counted_step"])
    usual = humanoids().with_backend("fused", "levels")
    pinned = usual.bodies["left_lower_arm"].set_body_type("static", where=np.arange(8) == 0)
    (_, stages), (plain, more_stages) = (counted_step(worlds.with_backend("xla")) for worlds in (usual, pinned))
    assert 100 < stages <= 200 < more_stages
    assert_same_step(plain, jw.step(pinned))


@pytest.mark.parametrize(("make", "team"), [(humanoids, "32:24"), (boxes_and_balls, "8:6"), (drivers, "16:12")])
def test_the_cuda_kernels_code_gives_the_same_step_and_a_team_the_same_bits(make, team):
    worlds = make()
    expected = jw.step(worlds, 2)
    with through_cuda() as driver:
        found = jax.block_until_ready(jw.step(worlds, 2))
        assert driver["launches"] == 1
    assert_same_step(found, expected)
    with through_cuda(team):
        together = jax.block_until_ready(jw.step(worlds, 2))
    jax.tree.map(np.testing.assert_array_equal, together, found)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="It needs ptxas, from NVIDIA's CUDA toolkit.")
@pytest.mark.parametrize(("make", "gpu"), [(humanoids, "sm_90"), (boxes_and_balls, "sm_80"), (drivers, "sm_80")])
def test_ptxas_assembles_the_kernel(make, gpu, tmp_path):
    """`benchmarks/run.py cuda` does this for every robot and demo, on both GPUs."""
    (ptx,) = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "assemble.py"))["kernels"](jw.step, make())
    assert not re.search(r"\b(ld|st)\.(?!global|param|local)", ptx), "Every access should know its address space."
    (tmp_path / "step.ptx").write_text(ptx)
    subprocess.run(["ptxas", "-O1", "--warning-as-error", "-arch", gpu, "step.ptx"], cwd=tmp_path, check=True)


def test_the_xla_step_exports_for_accelerators_with_no_callback_and_no_matrix_product():
    def act(worlds):
        worlds = jw.step(varied(worlds), 2)
        return jax.tree.leaves(worlds), worlds.joints.position, jw.raycast(worlds, (0, 0, 1), (0, 0, -1)).distance

    leaves, structure = jax.tree.flatten(leg().build(16, "xla"))
    function = jax.jit(lambda leaves: act(structure.unflatten(leaves)))
    exported = jax.export.export(function, platforms=("cuda", "tpu"))(leaves)
    assert exported.platforms == ("cuda", "tpu")
    assert not re.search("custom_call|dot_general|convolution", exported.mlir_module())


@pytest.mark.parametrize(
    ("make", "triple", "cpu"),
    [(humanoids, "aarch64-unknown-linux-gnu", "neoverse-n1"), (boxes_and_balls, "arm64-apple-darwin", "apple-m1")],
)
def test_the_kernel_compiles_for_arm_neon(make, triple, cpu):
    worlds, target = make().with_backend("fused"), _host.Target("neon", 16, triple, cpu, "")
    (program,) = (one.params["call"].program for one in jax.make_jaxpr(jw.step)(worlds).eqns if "call" in one.params)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assembly = _host.translate(_cpu.kernel_text(program, target), _host.machine(target), assembly=True)
    assert len(re.findall(r"fmla(\.4s\s|\s+v\d+\.4s)", assembly)) > 500
