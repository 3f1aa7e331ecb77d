import runpy
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_fit_recovers_every_parameter():
    np.testing.assert_allclose(*runpy.run_path(str(EXAMPLES / "identification.py"))["fit"](), rtol=0.05)


def test_ilqr_swings_the_pole_up():
    np.testing.assert_allclose(runpy.run_path(str(EXAMPLES / "ilqr.py"))["swing_up"]()[-1], 0, atol=0.02)


def test_sampling_makes_the_ant_run():
    robot = runpy.run_path(str(EXAMPLES / "sampling_mpc.py"))["run"](3)
    assert robot.qpos[0] > 5 and np.square(robot.qpos[4:6]).sum() < 0.1
