import json

import pytest

from jointwise._cli import fit
from jointwise._cli.main import main


def best(capsys, name, *more):
    assert main(["demo", name, "--json", *more]) == 0
    report = json.loads(capsys.readouterr().out)
    assert fit.as_text(report).count("#\n") == len(report["tries"])
    return report["tries"][0], report["best"]


def test_mass_and_friction_are_identified_to_a_percent_and_the_loss_is_plotted(capsys, tmp_path):
    _, found = best(capsys, "identify", "--plot", str(tmp_path / "loss.png"))
    assert (found["mass, kg"], found["friction"]) == pytest.approx((2.5, 0.35), rel=0.01)
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_the_throw_finds_the_hoop(capsys):
    first, found = best(capsys, "throw")
    assert first["miss, mm"] > 1000 > 1 > found["miss, mm"]


def test_the_joint_just_survives(capsys):
    first, found = best(capsys, "cushion")
    assert (first["breaks"], found["breaks"]) == (1, 0)
    assert 390 < found["peak load, N"] < 400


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
