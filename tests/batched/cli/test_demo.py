import json

import pytest

from jointwise._cli.main import main
from jointwise._demos import DEMOS

# What the first world shows at some time.
MILESTONES = {
    "door": (2.5, "position, rad", 1.92),
    "windmill": (2, "velocity, rad/s", 1.571),
    "chain": (5, "widest gap, mm", 0),
    "patrol": (6, "position, m", -2),
    "spring": (10, "offset, m", -1.813),
    "wall": (4, "marked blocks", 4),
    "ragdolls": (5.5, "grabbed", 1),
    "enemy": (8, "enemy's height, m", 0.3),
    "platforms": (8, "player's height, m", 2.9),
    "car": (10, "speed, m/s", 0),
}


@pytest.mark.parametrize("name", DEMOS)
def test_each_demo_runs(name, capsys):
    assert main(["demo", name, "--worlds", "3", "--json"]) == 0
    report, (time, label, value) = json.loads(capsys.readouterr().out), MILESTONES[name]
    (sample,) = (sample for sample in report["samples"] if sample["time, s"] == pytest.approx(time))
    assert sample[label] == pytest.approx(value, abs=0.01)
    assert report["flagged_worlds"] == 0


def test_the_text_report_names_what_broke(capsys):
    assert main(["demo", "wall", "--worlds", "3", "--seconds", "1.5"]) == 0
    assert "weld1 broke by 1.5 s" in capsys.readouterr().out


def test_demos_are_listed_and_a_misspelt_one_is_named(capsys):
    assert main(["demo"]) == 0
    listing = capsys.readouterr().out
    assert all(name in listing for name in DEMOS)
    assert main(["demo", "ragdol"]) == 1
    assert capsys.readouterr().err == "error: There is no demo named 'ragdol'. Did you mean 'ragdolls'?\n"
