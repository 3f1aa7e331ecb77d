"""Hints about how a kernel uses its arrays change no result."""

from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_in import through_cuda

from jointwise.fuse import Kernel, Table, each, when

WORLDS, ROWS = 77, 50
HINTS = {"buffer": {"seldom_read": True}, "spare": {"seldom_written": True}, "count": {"steers": True}}


def work(data):
    count = data.count[()]
    each(ROWS, lambda i: data.buffer.add(i, data.spare[0] * i), limit=count)
    when(count == 3, lambda: data.spare.__setitem__(2, data.buffer[ROWS - 1]))
    when(count > 20, lambda: data.total.add((), (count > 20) * data.buffer[count - 1]), masked=False)


PLAIN, HINTED = Kernel(work), Kernel(work, hints=lambda path: HINTS.get(path[-1].key, {}))


@pytest.mark.parametrize("platform", [nullcontext, through_cuda])
def test_arrays_that_move_on_demand_and_worlds_that_are_sorted_come_back_whole(platform):
    @settings(max_examples=40, deadline=None, derandomize=True)
    @given(st.integers(0, 2**31), st.integers(0, ROWS), st.sampled_from([0.02, 0.5, 1]))
    def check(seed, most, share):
        random = np.random.default_rng(seed)
        shapes = {"buffer": (WORLDS, ROWS), "spare": (WORLDS, 3), "total": (WORLDS,)}
        data = {name: random.integers(100, size=shape).astype(np.float32) for name, shape in shapes.items()}
        count = data["count"] = np.int32(random.integers(most + 1, size=WORLDS) * (random.random(WORLDS) < share))
        buffer = data["buffer"] + data["spare"][:, :1] * np.arange(ROWS) * (np.arange(ROWS) < count[:, None])
        for kernel in (PLAIN, HINTED):
            (found,) = kernel(data)
            np.testing.assert_array_equal(found["buffer"], buffer)
            np.testing.assert_array_equal(found["spare"][:, :2], data["spare"][:, :2])
            np.testing.assert_array_equal(
                found["spare"][:, 2], np.where(count == 3, buffer[:, -1], data["spare"][:, 2])
            )
            np.testing.assert_array_equal(
                found["total"] - data["total"], (count > 20) * buffer[range(WORLDS), count - 1]
            )

    with platform():
        check()


def grow(data, trips):
    """Each trip reaches further into the buffer, through a long table of its own, and the third writes the spare."""

    def trip(n):
        count, squares = jnp.minimum(data.count[()] * (n + 1), ROWS), Table.empty(ROWS, Table.field())
        each(ROWS, lambda i: squares.__setitem__(i, data.buffer[i] ** 2), limit=count)

        def add(i):
            mirrored = jnp.where(ROWS - i <= count, squares[i] * squares[ROWS - 1 - i], 0)  # That may be unwritten.
            data.buffer.add(i, mirrored + squares[i] * data.spare[2])

        each(ROWS, add, limit=count)
        when((n == 2) & (count > 9), lambda: data.spare.__setitem__(2, data.spare[2] * data.buffer[0]))

    each(trips, trip, checkpoint=True)


@pytest.mark.parametrize("platform", [nullcontext, through_cuda])
def test_a_gradient_through_checkpoints_of_arrays_that_move_on_demand_is_xlas_and_ignores_other_worlds(platform):
    kernel, random = Kernel(grow, hints=lambda path: HINTS.get(path[-1].key, {})), np.random.default_rng(0)
    reals = {"buffer": random.uniform(-0.3, 0.3, (WORLDS, ROWS)), "spare": random.uniform(-0.3, 0.3, (WORLDS, 3))}
    reals, count = jax.tree.map(np.float32, reals), np.int32(np.arange(WORLDS) // 7)
    count[0] = ROWS

    def gradient(reals, backend):
        def loss(reals):
            (end,) = kernel(reals | {"count": count}, settings=[5], backend=backend)
            return (end["buffer"] ** 2).sum() + (end["spare"] ** 2).sum()

        return jax.grad(loss)(reals)

    with platform():
        found = gradient(reals, "fused")
        beside_nan = gradient(reals | {"buffer": jnp.asarray(reals["buffer"]).at[0].set(np.nan)}, "fused")
    for name, expected in gradient(reals, "xla").items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-6)
        np.testing.assert_array_equal(beside_nan[name][1:], found[name][1:])


def spend(own, shared):
    shared.purse.add(3, -own[0] * shared.price[1])
    own[1] = shared.purse[3] * shared.purse[40]


@pytest.mark.parametrize("platform", [nullcontext, through_cuda])
@pytest.mark.parametrize("sharers", [5, 48])
def test_worlds_that_share_an_array_each_write_a_copy_of_their_own(platform, sharers):
    kernel, random = Kernel(spend, hints=lambda path: {"may_share": path[0].idx == 1}), np.random.default_rng(0)
    own, purse, price = (np.float32(random.normal(size=(9, *shape))) for shape in ((sharers, 2), (1, ROWS), (1, 2)))
    price[2:] = price[0]

    def ours(own, purse):
        return kernel(own, {"purse": purse, "price": price}, batch_ndim=2)[0][..., 1]

    def expected(own, purse):
        return (purse[..., 3] - own[..., 0] * price[..., 1]) * purse[..., 40]

    def with_derivatives(function):
        value, slope = jax.jvp(function, (own, purse), (own, purse))
        return value, slope, *jax.vjp(function, own, purse)[1](value)

    with platform():
        for found, right in zip(with_derivatives(ours), with_derivatives(expected), strict=True):
            np.testing.assert_allclose(found, right, rtol=1e-4, atol=1e-5)
