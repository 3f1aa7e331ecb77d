"""Half of the tests' time would go to XLA optimising code that runs once. Set XLA_FLAGS, even to "", to let it."""

import atexit
import gc
import os
import shutil
import tempfile
from importlib.metadata import version

import pytest

_OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * version("jaxlib").startswith("0.10.")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + _OLD_EMITTERS)

gc.set_threshold(50_000, 20, 20)  # Tracing makes millions of objects, and few of them are garbage.

# One run's workers and child processes inherit this, and so share their kernels. The user's own cache is left alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["JOINTWISE_CACHE"] = tempfile.mkdtemp(prefix="jointwise-tests-")
    atexit.register(shutil.rmtree, os.environ["JOINTWISE_CACHE"], ignore_errors=True)


@pytest.fixture(autouse=True)
def the_fused_backend_survives():
    """Otherwise one test could send all later ones through XLA, unseen."""
    from jointwise.fuse import fusing_problem

    yield
    assert not fusing_problem("cpu")
