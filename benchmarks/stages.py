"""Count the xla backend's serial stages as it runs: the trips of loops in which no other loop makes a trip."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np

import jointwise as jw
from jointwise.fuse import _kernel, _xla
from jointwise.fuse._primitives import Column, touched


def counted_step(worlds: jw.Worlds) -> tuple[jw.Worlds, jax.Array]:
    """The count is one more table, which every loop and branch carries."""
    counter, counts, thread = Column((), np.dtype(np.int32)), [], _xla._Scope.thread

    def counting_thread(scope: object, body: object, carry: object, step: object, control: object) -> object:
        def counting_step(inner: object, state: object) -> object:
            before, results = inner.tables[counter], step(inner, state)
            inner.tables[counter] = jnp.maximum(inner.tables[counter], before + 1)
            return results

        is_loop = isinstance(carry, tuple)
        return thread(scope, body, carry, counting_step if is_loop else step, control)

    def run(*arrays: jax.Array, call: object) -> list:
        program = replace(
            call.program, inputs=(*call.program.inputs, counter), outputs=(*call.program.outputs, counter)
        )
        *outputs, count = _xla.run(program, [*arrays, jnp.zeros(len(arrays[0]), np.int32)], call.settings)
        counts.append(count[0])
        return outputs

    with (
        patch.object(_xla._Scope, "thread", counting_thread),
        patch.object(_xla, "touched", lambda body: [columns | {counter: None} for columns in touched(body)]),
        patch.object(_kernel, "kernel_p", SimpleNamespace(bind=run)),
    ):
        return jw.step(worlds), sum(counts)
