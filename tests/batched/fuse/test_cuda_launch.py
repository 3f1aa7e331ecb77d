"""The CUDA path with no GPU: XLA's real frames, the real handler and one-lane code, and a stand-in driver."""

import jax
import numpy as np
import pytest
from random_programs import random_function, random_inputs
from stand_in import through_cuda

from jointwise.fuse import Kernel, Table, each, when
from jointwise.fuse._cuda import runtime as cuda_runtime
from jointwise.fuse._llvm import meetings

ONES = np.ones((70, 3), np.float32)


@pytest.fixture
def driver():
    with through_cuda() as driver:
        yield driver


def adder(n):
    kernel = Kernel(lambda table: table.add((), float(n)))
    return jax.jit(lambda x: kernel(x)[0])


@pytest.mark.parametrize("seed", range(300, 306))
def test_one_lane_code_gives_what_simd_code_does_and_so_do_its_derivatives(seed):
    wide = seed % 3 == 0

    def results():
        with jax.enable_x64(wide):
            kernel, inputs = Kernel(random_function(seed)), random_inputs(seed, 37, np.float64 if wide else np.float32)
            outputs, pull_back, others = jax.vjp(
                lambda x: ((found := kernel(inputs | {"x": x}, settings=[2])[0]).pop("x"), found),
                inputs["x"],
                has_aux=True,
            )
            return jax.device_get([outputs, *pull_back(inputs["x"]), others["n"], others["flag"]])

    expected = results()
    with through_cuda() as driver:
        for found, wanted in zip(results(), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-12 if wide else 1e-4)
        assert driver["launches"] == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_warp_keeps_to_its_own_row_of_scratch(driver, dtype):
    changed, before = [], []

    def note(_, scratch):
        changed.append(np.flatnonzero((scratch != (before.pop() if before else 0xFFFFFFFF)).any((1, 2))).tolist())
        before.append(scratch.copy())

    driver.on_block = note
    with jax.enable_x64(dtype == np.float64):
        jax.block_until_ready(Kernel(random_function(1))(random_inputs(1, 40, dtype), settings=[2]))
    assert changed == [[0], [1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bool])
def test_a_result_that_xla_keeps_apart_from_its_operand_is_whole_and_the_operand_is_unharmed(
    driver, monkeypatch, dtype
):
    """On a GPU, XLA does that where it fuses a call with a slice, as of a scan's inputs or records."""
    call = jax.ffi.ffi_call
    monkeypatch.setattr(jax.ffi, "ffi_call", lambda *given, input_output_aliases: call(*given))
    monkeypatch.setattr(cuda_runtime, "_MOST_WARPS", 2)
    kernel = Kernel(lambda table: table.__setitem__(1, table[0]), hints=lambda _: {"seldom_read": True})
    values = np.random.default_rng(0).integers(2, size=(101, 150)).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        given = jax.numpy.array(values)
        np.testing.assert_array_equal(kernel(given)[0], values[:, [0, 0, *range(2, 150)]])
        np.testing.assert_array_equal(given, values)


@pytest.mark.parametrize("seed", range(306, 310))
def test_warps_that_meet_in_a_block_give_the_same_bits_as_alone(driver, monkeypatch, seed):
    monkeypatch.setattr(meetings, "_LONG", 10)
    inputs, shapes, results = random_inputs(seed, 200, np.float32), set(), []
    inputs = jax.tree.map(lambda x: x[:25].repeat(8, 0), inputs)  # So that warps take different ways.
    driver.on_block = lambda _, scratch: shapes.add(scratch.shape[:2])
    for multiprocessors in (7, 3, 1):
        monkeypatch.setattr(cuda_runtime, "_multiprocessors", lambda n=multiprocessors: n)
        results.append(jax.device_get(Kernel(random_function(seed))(inputs, settings=[2])))
        jax.tree.map(np.testing.assert_array_equal, results[0], results[-1])
    assert shapes == {(7, 1), (3, 3), (2, 4)}


def test_few_warps_take_many_worlds_in_turn(driver, monkeypatch):
    monkeypatch.setattr(cuda_runtime, "_MOST_SCRATCH_BYTES", 1000)
    values, warps = np.arange(600, dtype=np.float32).reshape(200, 3), []
    driver.on_block = lambda warp, _: warps.append(warp)
    np.testing.assert_array_equal(adder(1)(values), values + 1)
    assert len(warps) == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, bool])
def test_an_input_that_differs_in_one_number_of_one_world_is_read_there(driver, monkeypatch, dtype):
    """Warps whose worlds agree with the first read its row in place of their own."""

    def copy(source, target):
        each(len(source), lambda i: target.__setitem__(i, source[i]))

    monkeypatch.setattr(cuda_runtime, "_MOST_WARPS", 2)
    kernel, random, worlds, words = Kernel(copy), np.random.default_rng(0), 101, 150
    with jax.enable_x64(dtype == np.float64):
        for world, word in [
            (0, 0),
            (31, 31),
            (32, 32),
            (96, 127),
            (100, 149),
            *random.integers((worlds, words), size=(20, 2)),
        ]:
            source = np.ones((worlds, words), dtype)
            source[world, word] = 0
            np.testing.assert_array_equal(kernel(source, np.zeros_like(source))[1], source)


@pytest.mark.parametrize(("tapes", "launches", "lost"), [((8, 30, 1000), 3, 0), ((200, 400), 1, 0), ((8, 30), 2, 2)])
def test_a_warp_whose_tape_overflows_gets_a_longer_one_or_else_nan(driver, monkeypatch, tapes, launches, lost):
    def power(x, count):
        base = x[()]
        each(500, lambda _: x.__setitem__((), x[()] * base), limit=count[()])

    monkeypatch.setattr(cuda_runtime, "_TAPES", tapes)
    kernel, counts = Kernel(power), np.int32([2, 100, 20, 50, 0]).repeat(32)  # A warp shares its tape.
    gradient = jax.jit(jax.grad(lambda x: kernel(x, counts)[0].sum()))(np.ones(len(counts), np.float32))
    np.testing.assert_array_equal(gradient, np.where((counts > 30) & bool(lost), np.nan, counts + 1))
    assert driver["launches"] == launches


def test_a_kernel_is_loaded_once_for_each_device(driver):
    add = adder(1)
    for device in (0, 0, 1, 0, 1):
        driver["device"] = device
        np.testing.assert_array_equal(add(ONES), ONES + 1)
    assert (driver["loads"], driver["launches"]) == (2, 5)


def test_old_kernels_are_unloaded_in_their_own_context_and_loaded_again(driver, monkeypatch):
    monkeypatch.setattr(cuda_runtime, "_SLOTS", 2)
    driver.restart()
    adders = [adder(n) for n in (1, 2, 3)]
    for turn in range(5):
        driver["device"] = int(turn >= 2)
        np.testing.assert_array_equal(adders[turn % 3](ONES), ONES + turn % 3 + 1)
    assert (driver["loads"], driver["unloads"]) == (5, 3)


def test_a_first_launch_can_be_captured_and_its_kernel_then_stays_loaded(driver, monkeypatch):
    monkeypatch.setattr(cuda_runtime, "_SLOTS", 2)
    driver.restart()
    for n in (1, 2, 3, 1):
        driver["capturing"] = int(n == 1)
        np.testing.assert_array_equal(adder(n)(ONES), ONES + n)
    assert (driver["traits"], driver["unloads"]) == (1, 0)


@pytest.mark.parametrize(
    ("function", "result", "message"),
    [
        ("stream", 0, "GPU context is not available"),
        ("cuStreamIsCapturing", 2, "cuStreamIsCapturing failed with CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuStreamGetCtx", 2, "cuStreamGetCtx failed with CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuCtxPushCurrent", 2, "cuCtxPushCurrent failed with CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuCtxGetCurrent", 2, "cuCtxGetCurrent failed with CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuModuleLoadDataEx", 218, r"CUDA_ERROR_INVALID_PTX \(line 7: 100% wrong\)"),
        ("cuModuleGetFunction", 2, "cuModuleGetFunction failed"),
        ("cuLaunchKernel", 999, "cuLaunchKernel failed with error 999. Try backend='xla'"),
        ("cuCtxPopCurrent", 2, "cuCtxPopCurrent failed"),
    ],
)
def test_each_failure_is_an_error_that_leaves_nothing_behind(driver, function, result, message):
    add = adder(1)
    driver.fail(function, result)
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        add(ONES).block_until_ready()
    driver.fail("")
    np.testing.assert_array_equal(add(ONES), ONES + 1)
    assert driver["loads"] - driver["unloads"] == 1


@pytest.mark.parametrize("library", ["no-such-library.so", "libm.so.6"])
def test_a_missing_or_wrong_driver_is_named(driver, monkeypatch, library):
    monkeypatch.setattr(cuda_runtime, "LIBRARY", library)
    driver.restart()
    with pytest.raises(jax.errors.JaxRuntimeError, match="the CUDA driver cannot be loaded"):
        adder(1)(ONES).block_until_ready()


def test_the_drivers_version_is_read(driver):
    assert cuda_runtime.cuda_driver_version() == "CUDA 12.4"


def test_too_many_arrays_are_refused(driver):
    with pytest.raises(ValueError, match="can take 509 arrays"):
        Kernel(lambda *tables: Table.join(*tables).add((), (1.0,) * 300))(*[ONES] * 300)


def test_a_derivative_clears_the_tables_of_a_rare_branch_when_any_world_takes_it(driver):
    """The stand-in's scratch starts as NaN, where a processor's is often zero by luck."""

    def square_some(x, turns):
        def square():
            own = Table.empty(2, Table.field())
            own[0] = x[()]
            x[()] = own[0] * own[0]

        each(3, lambda i: when(turns[i], square, rare=True), checkpoint=True)

    kernel, turns = Kernel(square_some), np.random.default_rng(0).random((70, 3)) < 0.5
    gradient = jax.grad(lambda x: kernel(x, turns)[0].sum())(np.ones(70, np.float32))
    np.testing.assert_array_equal(gradient, 2 ** turns.sum(1))
