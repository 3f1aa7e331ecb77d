"""Teams of GPU threads, on the stand-in, whose threads wait at real barriers and run in a shuffled order."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_programs import random_function, random_inputs
from stand_in import through_cuda

from jointwise.fuse import Kernel, Table, _cuda, _cuda_layouts, _cuda_trials, each
from jointwise.fuse._lifetimes import Span, pack

ONES = np.ones((70, 3), np.float32)


def doubler():
    def double(table):
        each(3, lambda i: table.add(i, table[i], alone=True), parallel=True)

    return Kernel(double, b"doubler")


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(["32:8", "16:4", "8:4"] * 2, 400)))
def test_a_team_gives_one_threads_bits(seed, layout):
    def results(layout):
        with through_cuda(layout):
            return jax.device_get(Kernel(random_function(seed))(random_inputs(seed, 11), settings=[2])[0])

    alone, together = results("1"), results(layout)
    assert {name: x.tobytes() for name, x in together.items()} == {name: x.tobytes() for name, x in alone.items()}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9), st.integers(0, 4)), max_size=12), st.integers(0, 60))
def test_tables_that_live_at_once_never_share_memory(tables, room):
    sizes = {i: size for i, (size, _, _) in enumerate(tables)}
    lives = {i: Span(first, first + length) for i, (_, first, length) in enumerate(tables)}
    offsets = pack(sizes, lives, room)
    for place in range(14):
        used = [
            at + n for i, at in offsets.items() if lives[i].first <= place <= lives[i].last for n in range(sizes[i])
        ]
        assert len(set(used)) == len(used)
        assert max(used, default=-1) < room
    assert len(offsets) == len(sizes) or sum(sizes.values()) > room


def test_tables_that_follow_each_other_share_scratch():
    def scratch_bytes(tables):
        def function(total):
            for _ in range(tables):
                own = Table.zeros(1000, Table.field())
                each(3, lambda i, own=own: total.add(i, own[i]))

        return _cuda.kernel_text(Kernel(function)._program((ONES,), 1, ())[0], _cuda.CudaLayout()).scratch_bytes

    assert scratch_bytes(5) == scratch_bytes(1) > 32 * 4000


@pytest.mark.parametrize("text", ["2", "32", "32:49", "8:13", "7:4", "32:4:1"])
def test_a_wrong_layout_is_refused_with_the_right_ones(text):
    with through_cuda(text), pytest.raises(ValueError, match=r"JOINTWISE_CUDA_LAYOUT: .* 8:4 to 8:12"):
        doubler()(ONES)


@pytest.mark.parametrize(("error", "winner"), [(0, "32:4"), (1, "1")])
def test_a_trial_keeps_the_fastest_layout_that_is_right(monkeypatch, tmp_path, error, winner):
    def team_is_faster(program, arrays, settings, layout):
        results, _ = timed(program, arrays, settings, layout)
        return [x + error * (layout.threads > 1) for x in results], 1 / layout.threads

    timed = _cuda_trials._timed
    monkeypatch.setattr(_cuda_trials, "_timed", team_is_faster)
    monkeypatch.setenv("JOINTWISE_CACHE", str(tmp_path))
    with through_cuda():
        assert doubler().tried_layout(ONES[0], worlds=70) is None
        assert [one.problem for one in doubler().try_layouts(ONES)] == ["", "its results differ" * error]
        _cuda_layouts._winners.clear()  # As in a later process.
        assert [doubler().tried_layout(ONES[0], worlds=count) for count in (20, 270, 290)] == [winner, winner, None]
        np.testing.assert_array_equal(doubler()(ONES)[0], 2 * ONES)
