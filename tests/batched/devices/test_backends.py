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
from jointwise._worlds import step_once, stepping
from jointwise.fuse._cpu import codegen as cpu_codegen
from jointwise.fuse._llvm import host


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


@pytest.mark.parametrize("make", [boxes_and_balls, pytest.param(drivers, marks=pytest.mark.slow)])
def test_the_backends_agree_to_rounding_over_a_step(make):
    worlds = make()
    plain = step_once(worlds.with_backend("xla"))
    assert plain.backend == "xla"
    assert_same_step(plain, jw.step(worlds))


def test_they_agree_on_humanoids_that_are_on_either_path():
    worlds = humanoids().bodies["left_lower_arm"].set_body_type("static", where=np.arange(8) == 0)
    assert worlds.on_fast_path.tolist() == [False] + [True] * 7
    assert_same_step(step_once(worlds.with_backend("xla")), jw.step(worlds))


@pytest.mark.parametrize("make", [humanoids, boxes_and_balls, drivers])
def test_the_cuda_kernels_code_gives_the_same_step(make):
    worlds = make()
    expected = jw.step(worlds, 2)
    with through_cuda() as driver:
        found = jax.block_until_ready(jw.step(worlds, 2))
        assert driver["launches"] == 1
    assert_same_step(found, expected)


def test_a_long_call_on_a_gpu_is_split_into_launches_that_give_the_same_bits(monkeypatch):
    worlds = varied(leg().build(8))
    monkeypatch.setattr(stepping, "platform_of", lambda _: "cuda")
    most = stepping._longest_launch(worlds)
    with through_cuda() as driver:
        found = jax.block_until_ready(jw.step(worlds, 2 * most + 3))
        assert driver["launches"] == 3
        expected = jax.block_until_ready(stepping._launch(worlds, 2 * most + 3)[0])
    assert found.joints.just_broke.any()
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="It needs ptxas, from NVIDIA's CUDA toolkit.")
@pytest.mark.parametrize(("make", "gpu"), [(humanoids, "sm_90"), (boxes_and_balls, "sm_80"), (drivers, "sm_80")])
def test_ptxas_assembles_the_kernel(make, gpu, tmp_path):
    """`benchmarks/run.py cuda` does this for every robot and demo, on both GPUs."""
    (ptx,) = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "gpu" / "assemble.py"))["kernels"](
        jw.step, make()
    )
    assert not re.search(r"\b(ld|st)\.(?!global|shared|param|local)", ptx), (
        "Every access should know its address space."
    )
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
    worlds, target = make().with_backend("fused"), host.Target("neon", 16, triple, cpu, "")
    (program,) = (one.params["call"].program for one in jax.make_jaxpr(jw.step)(worlds).eqns if "call" in one.params)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assembly = host.translate(str(cpu_codegen.kernel_text(program, target)), host.machine(target), assembly=True)
    assert len(re.findall(r"fmla(\.4s\s|\s+v\d+\.4s)", assembly)) > 500
