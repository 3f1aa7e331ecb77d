import json

import numpy as np
import pages
import pytest

from jointwise._cli import fit
from jointwise._cli.main import main


def best(capsys, name, *more):
    assert main(["demo", name, "--json", *more]) == 0
    report = json.loads(capsys.readouterr().out)
    assert fit.as_text(report).count("#\n") == len(report["tries"])
    return report["tries"][0], report["best"]


def test_mass_and_friction_are_identified_to_a_percent_and_the_loss_is_plotted(capsys, tmp_path):
    _, found = best(capsys, "identify", "--plot", str(tmp_path / "loss.png"), "--html", str(tmp_path / "a.html"))
    assert (found["mass, kg"], found["friction"]) == pytest.approx((2.5, 0.35), rel=0.01)
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    _, box, twin = pages.read(tmp_path / "a.html")[1]["bodyPosition"][-1].swapaxes(0, 1)
    best_miss, first_miss = np.linalg.norm(box - twin, axis=-1)[:2]
    assert best_miss < 0.01 < 0.5 < first_miss


def test_the_throw_finds_the_hoop(capsys, tmp_path):
    first, found = best(capsys, "throw", "--html", str(tmp_path / "a.html"))
    assert first["miss, mm"] > 1000 > 1 > found["miss, mm"]
    _, ball, hoop = pages.read(tmp_path / "a.html")[1]["bodyPosition"][-1, 0]
    np.testing.assert_allclose(ball, hoop, atol=2e-3)


def test_the_joint_just_survives(capsys, tmp_path):
    first, found = best(capsys, "cushion", "--html", str(tmp_path / "a.html"))
    assert (first["breaks"], found["breaks"]) == (1, 0)
    assert 390 < found["peak load, N"] < 400
    page = pages.read(tmp_path / "a.html")[0]
    broken = [page["labels"][one["world"]] for one in page["breaks"]]
    assert "Try 1" in broken and page["labels"][0] not in broken


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["throw", "--plot", "loss.txt"], "ending in .png"),
        (["throw", "--plot", "no/such/loss.png"], "folder that exists"),
        (["throw", "--seconds", "2"], "Leave out --seconds"),
        (["door", "--plot", "loss.png"], "Leave out --plot"),
    ],
)
def test_bad_options_are_named(capsys, arguments, cause):
    assert main(["demo", *arguments]) == 1
    assert cause in capsys.readouterr().err
