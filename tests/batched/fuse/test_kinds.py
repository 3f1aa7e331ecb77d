import jax
import jax.numpy as jnp
import numpy as np
import pytest
import random_programs

from jointwise.fuse import Kernel, Table, each, when
from jointwise.fuse._cpu import codegen
from jointwise.fuse._llvm import host, kinds

ITEMS = 40  # More than are ever copied one by one.


def random_tree(seed, items=ITEMS):
    random = np.random.default_rng(seed)
    return {
        "parent": random.integers(0, np.maximum(np.arange(items), 1)).astype(np.int32),
        "turns": np.r_[False, random.random(items - 1) < 0.5],
        "length": np.r_[4, random.integers(1, 3, items - 1)].astype(np.int32),
        "weight": np.float32(random.choice([0, 1, 0.5], items)),
    }


def walk_over(tree, reverse):
    def walk(x, gate, total):
        own = Table.constant(tree)

        def visit(k, carry):
            row = own[k]
            above = when(row["turns"], lambda v: jnp.cross(v, x[k]), x[row["parent"]])
            above = each(4, lambda i, v: v / 2 + x[2 * k + i], above, limit=row["length"], unroll=True)
            when(gate[k], lambda: x.__setitem__(k, above * row["weight"] / 4))
            return carry / 2 + above[0] * k

        total[()] = each(len(own), visit, jnp.zeros((), np.float32), reverse=reverse, unroll=True)

    return walk


def walked(tree, reverse, x, gate):
    """With no kernel. An index past the end reads the last row."""
    x, total = list(x), 0
    for k in range(ITEMS)[:: -1 if reverse else 1]:
        above = x[tree["parent"][k]]
        above = jnp.cross(above, x[k]) if tree["turns"][k] else above
        for i in range(tree["length"][k]):
            above = above / 2 + x[min(2 * k + i, ITEMS - 1)]
        x[k], total = jnp.where(gate[k], above * tree["weight"][k] / 4, x[k]), total / 2 + above[0] * k
    return jnp.stack(x), total


def inputs(seed, items=ITEMS):
    random = np.random.default_rng(seed)
    return np.float32(random.normal(size=(19, items, 3))), random.random((19, items)) < 0.7, np.zeros(19, np.float32)


@pytest.mark.parametrize(("seed", "reverse"), [(0, False), (1, True)])
def test_items_that_share_a_copy_keep_their_own_constants_and_derivatives(seed, reverse):
    tree, (x, gate, total) = random_tree(seed), inputs(seed)
    kernel = Kernel(walk_over(tree, reverse))

    def with_derivatives(function):
        value, slope = jax.jvp(function, (x,), (x,))
        return jax.tree.leaves((value, slope, jax.vjp(function, x)[1](value)))

    found = with_derivatives(lambda x: kernel(x, gate, total)[::2])
    expected = with_derivatives(lambda x: jax.vmap(lambda *own: walked(tree, reverse, *own))(x, gate))
    for ours, right in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-4, atol=1e-5 * np.abs(right).max())


def test_the_code_grows_with_the_kinds_and_not_with_the_items():
    def lines(items):
        program = Kernel(walk_over(random_tree(0, items), False))._program(inputs(0, items), 1, ())[0]
        return str(codegen.kernel_text(program, host.host())).count("\n")

    assert lines(400) < 1.2 * lines(100)


@pytest.mark.parametrize("seed", range(300, 308))
def test_random_programs_whose_loops_all_share_copies_agree_with_xla(seed, monkeypatch):
    monkeypatch.setattr(kinds.Kinds, "pay", lambda self: len(self._shared) > 0)
    monkeypatch.setattr(random_programs, "each", lambda *given, **options: each(*given, **options | {"unroll": True}))
    kernel, given = Kernel(random_programs.random_function(seed)), random_programs.random_inputs(seed, 37)
    (fused,), (plain,) = (kernel(given, settings=[2], backend=backend) for backend in ("fused", "xla"))
    for name in given:
        np.testing.assert_allclose(fused[name], plain[name], rtol=0, atol=2e-5)
