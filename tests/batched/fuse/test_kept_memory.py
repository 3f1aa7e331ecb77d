"""A thread's tape and scratch stay mapped between calls, unless they grew large."""

import resource
from pathlib import Path

import jax
import numpy as np
import pytest

from jointwise.fuse import Kernel, each

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or not Path("/proc/self/statm").exists(), reason="It counts Linux's pages."
)
MOST_TURNS = 8_000_000


def power(x, count):
    base = x[()]
    each(MOST_TURNS, lambda _: x.__setitem__((), x[()] * base), limit=count[()])


KERNEL = Kernel(power)
_gradient = jax.jit(jax.grad(lambda x, counts: KERNEL(x, counts)[0].sum()))


def differentiate(turns):
    assert _gradient(np.ones(1, np.float32), np.int32([turns])).tolist() == [turns + 1]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_a_short_tape_is_not_faulted_in_again():
    """It fills 2 MB or more."""
    differentiate(130_000)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        differentiate(130_000)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 2000


def test_a_long_tape_is_given_back():
    """It fills 128 MB or more."""
    differentiate(1)
    before = resident_bytes()
    differentiate(MOST_TURNS)
    assert resident_bytes() - before < 64e6
    differentiate(5)
