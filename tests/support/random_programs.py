"""Seeded random kernels: nested loops, conditions and routines over tables, with indices that differ by world."""

import jax.numpy as jnp
import numpy as np

from jointwise.fuse import Table, each, routine, when

ROWS = 5

# Every operation is continuous and bounded, so that rounding stays rounding.
OPERATIONS = [
    lambda a, b: (a + b) / 2,
    lambda a, b: a * b / (1 + a**2 + b**2),
    lambda a, b: jnp.maximum(a, b) - jnp.minimum(a, 0.3) * 0.5,
    lambda a, b: jnp.cross(a, b) / (2 + a @ a + b @ b),
    lambda a, b: jnp.arctan2(a, 1.5 + jnp.abs(b)),
    lambda a, b: jnp.sqrt(1 + jnp.square(a)) - jnp.clip(b, -1, 1),
    lambda a, b: jnp.sin(a) * jnp.cos(b[::-1]),
    lambda a, b: jnp.tanh(jnp.outer(a, b).T @ jnp.array([0.0, 1.0, -0.5], a.dtype)),
    lambda a, b: jnp.concatenate([a[1:], b.max(keepdims=True)]),
    lambda a, b: jnp.stack([a[2], b.sum() / 3, jnp.exp(-jnp.abs(a[0]))]),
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
            match random.integers(6 if depth == 0 else 12):
                case 0:
                    data.x[index(known)] = value(known)
                case 1:
                    scratch.add(index(known), value(known) / 4)
                case 2:
                    data.n[index(known)] = (data.n[index(known)] * 3 + 1) // data.n[index(known)] % 7
                case 3:
                    data.flag[index(known)] = condition(known) ^ data.flag[index(known)]
                case 4:
                    matrix[index(known)] = jnp.tanh(jnp.outer(value(known), value(known)))
                case 5:
                    data[index(known)] = data[index(known)]
                case 6:
                    when(condition(known), lambda: block(known, depth - 1), rare=bool(random.integers(2)))
                case 7:
                    each(pick([3, count, [4, 0]]), lambda i: block([*known, i], depth - 1), reverse=pick([True, False]))
                case 8:
                    each(3, lambda i: block([*known, i], depth - 1), limit=data.n[index(known)])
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

        def block(known, depth):
            for _ in range(2):
                statement(known, depth)

        for _ in range(2):
            block([0, 2], 2)
        each(ROWS, lambda i: data.x.add(i, scratch[i] + matrix[i][0]))

    return function
