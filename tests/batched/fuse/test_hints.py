"""Hints about how a kernel uses its arrays change no result."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_in import through_cuda

from jointwise.fuse import Kernel, each, when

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
