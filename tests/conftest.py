"""Half of the tests' time would go to XLA optimising code that runs once. Set XLA_FLAGS, even to "", to let it."""

import os
from importlib.metadata import version

import pytest

_OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * version("jaxlib").startswith("0.10.")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + _OLD_EMITTERS)


@pytest.fixture(autouse=True)
def the_fused_backend_survives():
    """Otherwise one test could send all later ones through XLA, unseen."""
    from jointwise.fuse import fusing_problem

    yield
    assert not fusing_problem("cpu")
