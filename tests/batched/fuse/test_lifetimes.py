"""Tables whose lives do not overlap share their scratch."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jointwise.fuse import Kernel, Table, each
from jointwise.fuse._cuda import codegen as cuda_codegen
from jointwise.fuse._llvm.lifetimes import Span, pack

ONES = np.ones((70, 3), np.float32)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9), st.integers(0, 4)), max_size=12))
def test_tables_that_live_at_once_never_share_memory(tables):
    sizes = {i: size for i, (size, _, _) in enumerate(tables)}
    lives = {i: Span(first, first + length) for i, (_, first, length) in enumerate(tables)}
    offsets = pack(sizes, lives)
    for place in range(14):
        used = [
            at + n for i, at in offsets.items() if lives[i].first <= place <= lives[i].last for n in range(sizes[i])
        ]
        assert len(set(used)) == len(used)
        assert max(used, default=-1) < sum(sizes.values())
    assert len(offsets) == len(sizes)


def test_tables_that_follow_each_other_share_scratch():
    def scratch_bytes(tables):
        def function(total):
            for _ in range(tables):
                own = Table.zeros(1000, Table.field())
                each(3, lambda i, own=own: total.add(i, own[i]))

        return cuda_codegen.kernel_text(Kernel(function)._program((ONES,), 1, ())[0]).scratch_bytes

    assert scratch_bytes(5) == scratch_bytes(1) > 32 * 4000
