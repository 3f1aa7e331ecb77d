"""Seeded random kernels: nested loops, conditions and routines over tables, with indices that differ by world."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from jointwise.fuse import Table, each, repeat, routine, when

ROWS = 5


def squash(x):
    return x * lax.rsqrt(1 + x * x)


# Every operation is continuous and bounded, so that rounding stays rounding.
OPERATIONS = [
    lambda a, b: (a + b) / 2,
    lambda a, b: a * b / (1 + a**2 + b**2),
    lambda a, b: jnp.maximum(a, b) - jnp.minimum(a, 0.3) * 0.5,
    lambda a, b: jnp.cross(a, b) / (2 + a @ a + b @ b),
    lambda a, b: jnp.arctan2(a, 1.5 + jnp.abs(b)),
    lambda a, b: jnp.sqrt(1 + jnp.square(a)) - jnp.clip(b, -1, 1),
    lambda a, b: squash(a) * squash(1 - b[::-1]),
    lambda a, b: squash(jnp.outer(a, b).T @ jnp.array([0.0, 1.0, -0.5], a.dtype)),
    lambda a, b: jnp.concatenate([a[1:], b.max(keepdims=True)]),
    lambda a, b: jnp.stack([a[2], b.sum() / 3, 1 / (1 + jnp.abs(a[0]))]),
    lambda a, b: jnp.where(a > b, a - b, 0) / 2 + jnp.pad(b[:1], (1, 1)) / 2,
]


def random_inputs(seed, worlds, dtype=np.float32):
    random = np.random.default_rng(seed)
    return {
        "x": random.normal(size=(worlds, ROWS, 3)).astype(dtype),
        "n": random.integers(-2, ROWS + 2, (worlds, ROWS)).astype(np.int32),
        "flag": random.random((worlds, ROWS)) < 0.4,
    }


def random_function(seed):
    def function(data, count):
        random = np.random.default_rng(seed)
        shared = Table.constant(random.integers(0, ROWS, ROWS))
        scratch = Table.zeros(ROWS, Table.field(3))
        matrix = Table.zeros(ROWS, Table.field(3, 3, symmetric=True))

        def pick(choices):
            return choices[random.integers(len(choices))]

        def index(known):
            i = pick(known)
            return pick([lambda: i, lambda: data.n[i], lambda: shared[data.n[i]], lambda: shared[i]])()

        def value(known):
            tables = [lambda i: data.x[i], lambda i: scratch[i], lambda i: matrix[i][1]]
            return pick(OPERATIONS)(pick(tables)(index(known)), data.x[index(known)])

        def condition(known):
            i = index(known)
            return pick([lambda: data.flag[i], lambda: data.n[i] % 3 == 1, lambda: ~data.flag[i] & (shared[i] > 1)])()

        def carried(known, depth):
            def body(carry):
                block(known, depth)
                return pick(OPERATIONS)(carry, value(known))

            return body

        def statement(known, depth):
            match random.integers(6 if depth == 0 else 17):
                case 0:
                    data.x[index(known)] = value(known)
                case 1:
                    scratch.add(index(known), value(known) / 4)
                case 2:
                    data.n[index(known)] = (data.n[index(known)] * 3 + 1) // data.n[index(known)] % 7
                case 3:
                    data.flag[index(known)] = condition(known) ^ data.flag[index(known)]
                case 4:
                    matrix[index(known)] = squash(jnp.outer(value(known), value(known)))
                case 5:
                    data[index(known)] = data[index(known)]
                case 6:
                    when(condition(known), lambda: block(known, depth - 1), rare=bool(random.integers(2)))
                case 7:
                    each(pick([3, count, [4, 0]]), lambda i: block([*known, i], depth - 1), reverse=pick([True, False]))
                case 8:
                    limit, reverse = data.n[index(known)], pick([True, False])
                    limit = pick([limit, 2])
                    each(3, lambda i: block([*known, i], depth - 1), limit=limit, reverse=reverse, unroll=depth == 1)
                case 9:
                    data.x[index(known)] = when(condition(known), carried(known, depth - 1), value(known))
                case 10:
                    limit = data.n[index(known)]
                    data.x[index(known)] = each(
                        3, lambda i, c: carried([*known, i], depth - 1)(c), value(known), limit=limit
                    )
                case 11:
                    shared_code = routine(lambda i: block([*known, i], depth - 1))
                    shared_code(index(known))
                    when(condition(known), lambda: shared_code(index(known)))
                case 12:
                    repeat(4, lambda i: block([*known, i], depth - 1) or condition([*known, i]))
                case 13:
                    options = pick([{}, {"limit": data.n[0], "reverse": True}])
                    each(count, lambda i: block([*known, i], depth - 1), checkpoint=True, **options)
                case 14:
                    with_result = routine(lambda x: (carried(known, depth - 1)(x), condition(known)))
                    first, wanted = with_result(value(known))
                    data.x[index(known)] = when(wanted, lambda x: with_result(x)[0], first)
                case 15:
                    own = Table.zeros(ROWS, Table.field(3))
                    own.add(index(known), value(known))
                    each(2, lambda i: scratch.add(i, own[index(known)] * own[i] / 4))
                case 16:
                    side_by_side(pick([ROWS, [3, 1]]), pick([None, data.n[0]]))

        def side_by_side(items, limit):
            """Items read only `data`, and each writes its own rows, adds, or takes its turn."""
            counts, last = (Table.zeros(3, Table.field(dtype=int)) for _ in range(2))
            places = Table.zeros((ROWS, 2), Table.field(dtype=int))

            def inner(i, k):
                scratch.add(index([i, k]), pick(OPERATIONS)(data.x[i], data.x[index([i, k])]) / 8)
                places[i, k] = counts.fetch_add(data.n[k] % 3, i) + last.exchange(data.n[i] % 3, i + k)

            def outer(i):
                matrix[i] = squash(jnp.outer(data.x[i], data.x[index([i])]))
                each(2, lambda k: when(condition([i, k]), lambda: inner(i, k)), parallel=True)

            each(items, outer, limit=limit, parallel=True)
            each(ROWS, lambda i: data.n.add(i, (places[i].sum() + counts[i] + last[i]) % 2))

        def block(known, depth):
            for _ in range(2):
                statement(known, depth)

        for _ in range(2):
            block([0, 2], 2)
        each(ROWS, lambda i: data.x.add(i, scratch[i] + matrix[i][0]))

    return function
