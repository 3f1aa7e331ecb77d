import marshal
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jointwise.fuse import Kernel, Table, each, instruction_set, when
from jointwise.fuse._llvm import host, parts

backends = pytest.mark.parametrize("backend", ["fused", "xla"])


def running_total(values, totals, scale):
    def add(i, total):
        total = when(values[i] > 0, lambda total: total + scale * jnp.sqrt(values[i]), total)
        totals[i] = total
        return total

    each(len(values), add, jnp.zeros((), scale.dtype))


KERNEL = Kernel(running_total)


def totals(values, backend="fused", scale=2.0):
    return KERNEL(values, jnp.zeros_like(values), batch_ndim=values.ndim - 1, settings=[scale], backend=backend)[1]


def expected(values, scale=2.0):
    return scale * jnp.sqrt(jnp.where(values > 0, values, 1)).cumsum(-1) - scale * (values <= 0).cumsum(-1)


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


@backends
@pytest.mark.parametrize("batch", [(), (0,), (1,), (15,), (16,), (17,), (1001,), (3, 5)])
def test_any_number_of_worlds(backend, batch):
    values = numbers(*batch, 37)
    np.testing.assert_allclose(totals(values, backend), expected(values), atol=1e-4)


@backends
def test_jit_vmap_and_scan(backend):
    values = numbers(4, 3, 5, 37)

    def over_time(values):
        return jax.lax.scan(lambda _, x: (None, totals(x, backend)), None, values)[1]

    found = jax.jit(jax.vmap(jax.vmap(over_time, 1, 1), 2, 2))(values)
    np.testing.assert_allclose(found, expected(values), atol=1e-4)


def test_reads_of_one_row_see_what_is_written_between_them():
    def function(links, values, found):
        def read(_):
            row = links[0]
            first = values[links[row]]
            when(first > 0, lambda: values.add(links[row], 1))
            second = values[links[row]]
            links[row] = 0
            found[()] = jnp.stack([first, second, values[links[row]]])

        each(1, read)

    links, values, worlds = np.random.default_rng(0).integers(1, 5, (40, 5), np.int32), numbers(40, 5), np.arange(40)
    first = values[worlds, links[worlds, links[:, 0]]]
    found = Kernel(function)(links, values, np.zeros((40, 3), np.float32))[2]
    np.testing.assert_array_equal(found, np.stack([first, first + (first > 0), values[:, 0]], 1))


def test_vmap_folds_into_one_call():
    text = jax.jit(jax.vmap(jax.vmap(totals))).lower(numbers(3, 5, 37)).as_text()
    assert text.count("custom_call @jointwise_") == 1
    assert "tensor<15x37xf32>" in text


@backends
def test_derivatives_ignore_what_masked_worlds_compute(backend):
    """The square root of a negative number is NaN, but only where `when` leaves it out."""
    values = numbers(3, 6)
    for derivative in (jax.jacrev, jax.jacfwd):
        np.testing.assert_allclose(
            derivative(lambda x: totals(x, backend))(values), derivative(expected)(values), rtol=1e-5
        )


def test_a_new_setting_needs_no_new_program():
    kernel, values = Kernel(running_total), numbers(2, 37)
    for scale in (1.0, 3.0):
        np.testing.assert_allclose(kernel(values, values, settings=[scale])[1], expected(values, scale), atol=1e-4)
    assert len(kernel._programs) == 1


def test_a_guard_on_a_quotient_or_root_holds_wherever_its_result_is_used():
    def results(x):
        positive = x > 0
        guarded, flipped = jnp.where(positive, x, 4.0), jnp.where(positive, 4.0, -x)
        made = [2 / guarded, jnp.sqrt(guarded), 2 / (flipped + 1), jnp.sqrt(flipped)]
        picked = [(jnp.where(positive, one, 7.0), jnp.where(positive, 7.0, one), one) for one in made]
        return jnp.array(picked).ravel()

    def fill(row):
        row[0] = results(row[0][0])

    rows = np.zeros((33, 1, 12), np.float32)
    rows[:, 0, 0] = np.arange(-16, 17)
    np.testing.assert_allclose(Kernel(fill)(rows)[0][:, 0], jax.vmap(results)(rows[:, 0, 0]), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atan2_is_right_to_rounding(dtype):
    def angle(point):
        point[0] = jnp.arctan2(point[0], point[1])

    points = np.concatenate(
        [numbers(4000, 2, dtype=dtype), np.array([[0, 1], [1, 0], [0, -1], [-1, 0], [0, 0], [1, 1]], dtype)]
    )
    with jax.enable_x64(dtype == np.float64):
        found = np.asarray(Kernel(angle)(points)[0])[:, 0]
    np.testing.assert_allclose(found, np.arctan2(*points.T), rtol=4 * np.finfo(dtype).eps)


def test_an_executable_outlives_its_kernels_place_in_memory():
    def adder(n):
        return jax.jit(lambda x: Kernel(lambda table: table.add((), float(n)))(x)[0])

    first, zeros = adder(0.5), np.zeros(40, np.float32)
    assert first(zeros)[0] == 0.5
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: adder(n)(zeros)[-1], range(1, 70))) == list(range(1, 70))
    assert first(zeros)[-1] == 0.5


SCATTERED = """
import ctypes, mmap, sys, numpy as np
from jointwise.fuse._cpu import runtime
from jointwise.fuse._llvm import host, parts
from jointwise.fuse import Kernel, Table, each, routine

cores, hole = int(sys.argv[1]), int(sys.argv[2]) * mmap.PAGESIZE
runtime._cores, parts._LEAST_LINES = lambda: cores, 1
runtime.handler()
libc, link = ctypes.CDLL(None), host.link
libc.mmap.restype = ctypes.c_size_t

def reserve(size):
    return libc.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_long())

def link_among_far_holes(*objects):
    assert len(objects) == cores
    start = reserve(64 << 30)
    for size in (1 << 26, 1 << 20, 1 << 16, mmap.PAGESIZE):
        while reserve(size) > start:
            pass
    for i in range(1, 16):
        libc.munmap(ctypes.c_size_t(start + (i << 32)), ctypes.c_size_t(hole))
    return link(*objects[::-1])  # The linker would make a direct call only to an object that is already loaded.

host.link, squares = link_among_far_holes, np.arange(5.0) ** 2

def add_squares(table):
    cleared_by_libc = Table.zeros(1000, Table.field())
    each(5, routine(lambda i: table.add(i, Table.constant(squares)[i] + cleared_by_libc[i]), "add"))

print(Kernel(add_squares)(np.zeros((3, 5), np.float32))[0].sum())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It relies on how Linux places mappings.")
@pytest.mark.parametrize(("count", "pages"), [("1", "1"), ("4", "5")])
def test_a_kernel_loads_when_free_memory_is_scattered_as_in_a_long_lived_process(count, pages):
    """The holes are 4 GiB apart, and none has room for all the parts."""
    environment = os.environ | {"JOINTWISE_CACHE": "off"}
    assert float(subprocess.check_output([sys.executable, "-c", SCATTERED, count, pages], env=environment)) == 90


def test_another_process_compiles_a_part_as_this_one_does_and_its_failure_costs_only_time(monkeypatch):
    functions = [f"define i32 @f{i}() #0 {{\nret i32 {i}\n}}" for i in range(3)]
    text, target = parts.Text("attributes #0 = { nounwind }", [], functions, ""), host.host()
    monkeypatch.setattr(parts, "_LEAST_LINES", 1)
    assert parts._compile_elsewhere(str(text), target) == host.compile_text(str(text), target)
    usual = parts.compile_parts(text, target, 3)
    monkeypatch.setattr(sys, "executable", None)
    assert marshal.loads(parts.compile_parts(text, target, 3)) == marshal.loads(usual)


def in_child(**environment):
    code = (
        "import hashlib, numpy as np, random_programs as r, jointwise.fuse as f;"
        "x = f.Kernel(r.random_function(5))(r.random_inputs(5, 999), settings=[2])[0]['x'];"
        "print(f.instruction_set(), hashlib.sha256(np.asarray(x).tobytes()).hexdigest(), float(abs(x).mean()))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()


def test_thread_count_changes_nothing_and_instruction_set_only_rounding():
    usual = in_child()
    assert in_child(JOINTWISE_THREADS="1") == usual
    for name in {"avx512": ["avx2", "sse2"], "avx2": ["sse2"]}.get(instruction_set(), []):
        found, _, mean = in_child(JOINTWISE_ISA=name)
        assert (found, float(mean)) == (name, pytest.approx(float(usual[2]), rel=1e-5))


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda t: t.add((), jnp.sort(t[()])), NotImplementedError, "cannot lower `sort`"),
        (lambda t: t.add(3, 1.0), IndexError, "from 0 to 2"),
        (lambda t: t.add(0, jnp.ones(2)), ValueError, "cannot hold"),
        (lambda t: Table.constant(np.arange(3)).add(0, 1), TypeError, "constant table"),
        (lambda t: each(2, lambda i, c: t[()], t[0]), TypeError, "carry"),
        (lambda t: each(t[0].astype(int), lambda i: t.add(i, 1.0)), TypeError, "limit"),
    ],
)
def test_misuse_is_named(function, error, cause):
    with pytest.raises(error, match=cause):
        Kernel(function)(numbers(2, 3))


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives_in_every_mode(outer, inner):
    values = numbers(2, 4)
    np.testing.assert_allclose(outer(inner(totals))(values), outer(inner(expected))(values), rtol=1e-4)


def test_first_derivatives_are_fused_calls_with_no_loop():
    for derivative in (jax.jacfwd, jax.jacrev):
        text = jax.jit(derivative(totals)).lower(numbers(3, 37)).as_text()
        assert "custom_call @jointwise_" in text
        assert "stablehlo.while" not in text


@pytest.mark.parametrize("function", [jnp.sin, jnp.exp, lambda x: x**2.5])
def test_what_a_gpu_could_not_run_is_refused_on_every_device(function):
    with pytest.raises(NotImplementedError, match="series"):
        Kernel(lambda row: row.add((), function(row[()])))(numbers(20, 4))


@pytest.mark.parametrize("rows", [3, 8, 17, 100, 300, 1000])
def test_each_world_reads_its_own_row_of_a_constant(rows):
    random = np.random.default_rng(rows)
    reals, flags = np.c_[numbers(rows), np.full(rows, -2, np.float32)], random.random(rows) < 0.5
    constants = reals, flags, random.integers(-(2**31), 2**31, rows, np.int32)

    def look_up(found, row):
        found[()] = Table.constant(constants)[row[()]]

    row = random.integers(rows + 2, size=500, dtype=np.int32)
    expected = tuple(own[np.minimum(row, rows - 1)] for own in constants)
    jax.tree.map(
        np.testing.assert_array_equal, Kernel(look_up)(jax.tree.map(np.zeros_like, expected), row)[0], expected
    )


@pytest.mark.parametrize("rows", [5, 40, 100])
def test_each_world_reads_and_adds_at_its_own_row_whichever_neighbours_share_it_or_sit_out(rows):
    def double(table, row, wanted):
        when(wanted[()], lambda: table.add(row[()], table[row[()]]))

    random, values = np.random.default_rng(0), numbers(2000, rows)
    row, wanted = rows - 1 - random.integers(5, size=2000, dtype=np.int32), random.random(2000) < 0.8
    doubled = wanted[:, None] & (np.arange(rows) == row[:, None])
    np.testing.assert_array_equal(Kernel(double)(values, row, wanted)[0], values * (1 + doubled))
