"""What `auto` does on devices that are not here. Small programs stand in for the self-check's child process."""

import json
import sys
import warnings
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from stand_in import through_cuda

import jointwise as jw
from jointwise import _self_check as self_check
from jointwise._cli import doctor
from jointwise._cli.main import main
from jointwise._devices import choice, verdicts
from jointwise.fuse import fusing_problem
from jointwise.fuse._cpu import runtime as cpu_runtime
from jointwise.fuse._cuda import runtime as cuda_runtime


def device(platform="gpu", version="PJRT C API\ncuda 12090", kind="NVIDIA H100"):
    client = SimpleNamespace(platform_version=version)
    return SimpleNamespace(platform=platform, device_kind=kind, local_hardware_id=1, client=client)


@pytest.fixture(autouse=True)
def new_process(tmp_path, monkeypatch):
    """Call it to forget what a process remembers."""

    def forget():
        verdicts._problems.clear()
        choice._warn_once.cache_clear()
        fusing_problem.cache_clear()

    monkeypatch.setenv("JOINTWISE_CACHE", str(tmp_path / "cache"))
    forget()
    yield forget
    forget()


@pytest.fixture
def child(tmp_path, monkeypatch):
    def be(code):
        log = tmp_path / "runs"
        log.touch()
        noted = "*sys.argv[1:], os.environ['XLA_PYTHON_CLIENT_PREALLOCATE']"
        note = f"import os, sys, time; print({noted}, file=open({str(log)!r}, 'a'), flush=True)"
        monkeypatch.setattr(verdicts, "_COMMAND", (sys.executable, "-c", f"{note}; {code}"))
        return lambda: log.read_text().splitlines()

    return be


def chosen(*arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        backends = {choice.choose_backend(*arguments) for _ in range(3)}
    assert all(one.category is jw.BackendWarning for one in caught)
    return backends.pop(), [str(one.message) for one in caught]


def test_a_pass_is_remembered_for_that_device_driver_and_version(child, new_process, monkeypatch):
    runs = child("print('passed')")
    for _ in range(2):
        assert chosen("auto", device()) == ("fused", [])
        new_process()
    assert runs() == ["gpu 1 false"]
    chosen("auto", device(kind="NVIDIA A100"))
    monkeypatch.setattr(verdicts, "cuda_driver_version", lambda: "CUDA 99.0")
    chosen("auto", device())
    monkeypatch.setattr(verdicts.metadata, "version", lambda _: "9.9")
    chosen("auto", device())
    assert len(runs()) == 4


@pytest.mark.parametrize(
    ("code", "cause", "lasting"),
    [
        ("print('`position` differs'); sys.exit(1)", "failed its self-check (`position` differs)", True),
        ("print('passed', flush=True); os.abort()", "ended by a signal (Abort", True),
        ("pass", "no message", True),
        ("time.sleep(60)", "did not end within 2 s", True),
        ("print('it is busy'); sys.exit(3)", "could not use the device (it is busy)", False),
        ("os.kill(os.getpid(), 9)", "ended by a signal (Kill", False),
    ],
)
def test_anything_but_a_pass_means_xla_with_one_warning(child, new_process, monkeypatch, code, cause, lasting):
    monkeypatch.setattr(verdicts, "_MOST_SECONDS", 2)
    runs = child(code)
    for _ in range(2):
        backend, (warning,) = chosen("auto", device())
        assert (backend, cause in warning) == ("xla", True)
        new_process()
    assert len(runs()) == (1 if lasting else 2)


@pytest.mark.parametrize("text", ["", "[1]", '{"problem": null}', "\udcff"])
def test_a_damaged_verdict_is_found_again(child, new_process, tmp_path, text):
    runs = child("print('passed')")
    chosen("auto", device())
    (path,) = (tmp_path / "cache").iterdir()
    path.write_text(text, errors="surrogateescape")
    new_process()
    assert (chosen("auto", device()), len(runs())) == (("fused", []), 2)


def test_a_cache_that_cannot_be_written_is_no_error(child, tmp_path):
    runs = child("print('passed')")
    (tmp_path / "cache").touch()
    assert (chosen("auto", device()), len(runs())) == (("fused", []), 1)


def test_a_named_backend_and_other_accelerators_need_no_check(child):
    runs, others = child("os.abort()"), [device("tpu", "libtpu"), device(version="rocm 60400")]
    assert [chosen(name, device()) for name in ("fused", "xla")] == [("fused", []), ("xla", [])]
    assert [chosen("auto", other) for other in others] == [("xla", [])] * 2
    with pytest.raises(ValueError, match=r"JAX uses rocm. Use backend='xla'"):
        chosen("fused", others[1])
    assert runs() == []


@pytest.mark.parametrize(
    ("broken", "cause"), [("include_dir", "header cannot be read"), ("register_ffi_target", "refused")]
)
def test_an_unknown_ffi_falls_back_to_xla_with_one_warning(monkeypatch, broken, cause):
    def refuse(*_, **__):
        raise jax.errors.JaxRuntimeError("its version is too old")

    # XLA takes each handler only once, so the real one must outlive this test.
    monkeypatch.setattr(cpu_runtime, "handler", cpu_runtime.handler.__wrapped__)
    monkeypatch.setattr(jax.ffi, broken, refuse if broken == "register_ffi_target" else lambda: "nowhere")
    scene = jw.Scene(dt=0.1)
    scene.add_body("ball")
    with jax.default_device(jax.devices("cpu")[0]), pytest.warns(jw.BackendWarning, match=cause) as caught:
        built = [scene.build(backend=name) for name in ("auto", "fused", "auto")]
    assert (len(caught), {worlds.backend for worlds in built}) == (1, {"xla"})
    assert float(jw.step(built[0]).bodies.linear_velocity[0, 2]) == pytest.approx(-0.981)


def test_the_self_check_notices_a_wrong_kernel(monkeypatch, capsys):
    def slightly_off(worlds):
        return jw.step(worlds.with_backend("fused").set(gravity=(0, 0, -13)))

    monkeypatch.setattr(self_check, "step_once", slightly_off)
    assert self_check.main("cpu", "0") == 1
    assert "differs from xla's" in capsys.readouterr().out
    assert self_check.main("nothing", "0") == verdicts.NO_DEVICE


@pytest.mark.parametrize(("gravity", "friction", "said"), [(1, 1, ""), (1.3, 1, "in step 1"), (1, 1.1, "a gradient")])
def test_a_gpu_is_checked_against_the_cpu_with_gradients(monkeypatch, gravity, friction, said):
    def other_cpu(function, *worlds):
        return function(worlds[0].set(gravity=worlds[0].gravity * gravity)) if worlds else function() * friction

    monkeypatch.setattr(self_check, "on_cpu", other_cpu)
    problem = self_check.gpu_problem()
    assert (said in problem, bool(problem)) == (True, bool(said))


def test_a_gpu_whose_loops_record_nothing_fails_its_check(monkeypatch):
    def zeros(*given, **named):
        return jax.tree.map(np.zeros_like, jw.rollout(*given, **named))

    monkeypatch.setattr(self_check, "rollout", zeros)
    assert "a rollout" in self_check.gpu_problem()


def test_the_self_check_passes_in_cuda_code(monkeypatch):
    monkeypatch.setattr(self_check, "_CROWD", 128)
    monkeypatch.setattr(cuda_runtime, "_multiprocessors", lambda: 2)
    expected = self_check.slide_gradient()
    with through_cuda():
        assert self_check.gpu_problem() == ""
        np.testing.assert_allclose(self_check.slide_gradient(), expected, rtol=1e-3)


@pytest.mark.slow
def test_doctor_runs_the_real_check(monkeypatch, capsys):
    timed = doctor._timed
    monkeypatch.setattr(doctor, "_timed", lambda _, count: timed("fused", count))  # xla would compile for a minute.
    assert main(["doctor", "--worlds", "8", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["fused_problem"], report["auto"], report["versions"]["jax"]) == (None, "fused", jax.__version__)
    assert all(report["timings"][name]["steps_per_second"] > 0 for name in ("fused", "xla"))
    assert "agrees with xla" in doctor.as_text(report)
