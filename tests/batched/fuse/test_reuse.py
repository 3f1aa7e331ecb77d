"""Inputs that neighbouring worlds share are loaded once, and so is what follows from them alone."""

import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jointwise.fuse import Kernel, Memo, Table, each, routine


def weigh(data, factor):
    weights = Table.empty(3, Table.field())
    offset = data.offset[()]

    def derive():
        each(3, lambda i: weights.__setitem__(i, factor * data.gain[i] + offset))

    def apply():
        each(3, lambda i: data.total.add((), weights[i] * data.value[i]))

    routine(derive)()
    routine(apply)()


KERNEL, WORLDS = Kernel(weigh), 203
stretches = st.lists(st.tuples(st.integers(0, WORLDS), st.sampled_from([1, 8, 16, 32, WORLDS])), max_size=3)


def varied(gains, offsets, values):
    data = {"gain": np.ones((WORLDS, 3)), "offset": np.ones(WORLDS), "value": np.ones((WORLDS, 3))}
    for array, changes in zip(data.values(), (gains, offsets, values), strict=True):
        for start, length in changes:
            start -= start % min(length, 16)
            array.reshape(WORLDS, -1)[start : start + length, -1] += 1
    return {name: array.astype(np.float32) for name, array in (data | {"total": np.full(WORLDS, 5)}).items()}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(stretches, stretches, stretches, st.integers(1, 3))
def test_a_stretch_of_worlds_may_differ_anywhere(gains, offsets, values, factor):
    data = varied(gains, offsets, values)
    expected = 5 + ((factor * data["gain"] + data["offset"][:, None]) * data["value"]).sum(1)
    np.testing.assert_array_equal(KERNEL(data, settings=[float(factor)])[0]["total"], expected)


def with_memo(data, later):
    """The offsets change in each turn, and the other inputs never do."""

    def turn(carry, offset):
        memo = Memo(carry[1], carry[:1])
        return KERNEL(carry[0] | {"offset": offset}, settings=[1.0], memo=memo), None

    offsets = jax.numpy.stack([data["offset"], data["offset"], later])
    return jax.lax.scan(turn, (data, np.zeros((WORLDS, len(data)), bool)), offsets)[0]


ALONE, IN_PAIRS = jax.jit(with_memo), jax.jit(jax.vmap(with_memo))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(*[stretches] * 5)
def test_a_memo_changes_no_result(gains, offsets, values, other_gains, later_offsets):
    both, later = (
        [varied(own, offsets, values) for own in (gains, other_gains)],
        varied([], later_offsets, [])["offset"],
    )
    expected = [
        5 + ((3 * data["gain"] + (2 * data["offset"] + later)[:, None]) * data["value"]).sum(1) for data in both
    ]
    np.testing.assert_array_equal(ALONE(both[0], later)[0]["total"], expected[0])
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *[(data, later) for data in both])
    np.testing.assert_array_equal(IN_PAIRS(*stacked)[0]["total"], expected)


def test_a_memo_marks_the_inputs_that_all_worlds_share():
    data = varied([], [], [])
    memo = ALONE(data | {"value": np.float32(np.arange(3 * WORLDS).reshape(-1, 3))}, data["offset"])[1]
    assert memo.any(0).tolist() == [True, False, False, False]
