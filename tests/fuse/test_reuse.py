"""Inputs that neighbouring worlds share are loaded once, and so is what follows from them alone."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jointwise.fuse import Kernel, Table, each, routine


def weigh(data, factor):
    weights = Table.empty(3, Table.field())

    def derive():
        each(3, lambda i: weights.__setitem__(i, factor * data.gain[i] + data.offset[()]))

    def apply():
        each(3, lambda i: data.total.add((), weights[i] * data.value[i]))

    routine(derive)()
    routine(apply)()


KERNEL, WORLDS = Kernel(weigh), 203
stretches = st.lists(st.tuples(st.integers(0, WORLDS), st.sampled_from([1, 8, 16, 32, WORLDS])), max_size=3)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(stretches, stretches, stretches, st.integers(1, 3))
def test_a_stretch_of_worlds_may_differ_anywhere(gains, offsets, values, factor):
    data = {"gain": np.ones((WORLDS, 3)), "offset": np.ones(WORLDS), "value": np.ones((WORLDS, 3))}
    for array, changes in zip(data.values(), (gains, offsets, values), strict=True):
        for start, length in changes:
            start -= start % min(length, 16)
            array.reshape(WORLDS, -1)[start : start + length, -1] += 1
    expected = 5 + ((factor * data["gain"] + data["offset"][:, None]) * data["value"]).sum(1)
    data = {name: array.astype(np.float32) for name, array in (data | {"total": np.full(WORLDS, 5)}).items()}
    np.testing.assert_array_equal(KERNEL(data, settings=[float(factor)])[0]["total"], expected)
