import runpy
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_fit_recovers_every_parameter():
    np.testing.assert_allclose(*runpy.run_path(str(EXAMPLES / "identification.py"))["fit"](), rtol=0.05)
