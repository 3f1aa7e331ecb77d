import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jointwise as jw
from jointwise._cli.main import main
from jointwise._cli.run import Distribution


def test_the_main_job_reports_json():
    command = [sys.executable, "-m", "jointwise", "run", jw.model_path("humanoid"), "--worlds", "100", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads(done.stdout)
    assert (report["worlds"], report["steps"], report["backend"], report["flagged_worlds"]) == (100, 667, "fused", 0)
    assert report["simulated_seconds_per_second"] == pytest.approx(0.003 * report["steps_per_second"])
    assert 0 < report["joint_gap_mm"]["p99"] < 0.2
    assert report["on_fast_path"] == 1
    assert "100%" in done.stderr
    assert "warning" not in done.stderr


def test_rigid_contacts_can_be_asked_for(capsys):
    assert main(["run", "humanoid", "--worlds", "100", "--json", "--rigid"]) == 0
    assert 0 < json.loads(capsys.readouterr().out)["penetration_mm"]["p99"] < 5


def test_a_named_model_reports_text(capsys):
    assert main(["run", "ant", "--worlds", "3", "--seconds", "0.1"]) == 0
    text = capsys.readouterr().out
    for label in ("steps per second", "simulated seconds per second", "joint gap", "penetration", "flagged worlds"):
        assert label in text


def test_a_model_with_nothing_to_drive_runs(tmp_path, capsys):
    (tmp_path / "empty.xml").write_text("<mujoco/>")
    assert main(["run", str(tmp_path / "empty.xml"), "--worlds", "2", "--seconds", "0.01", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["joint_gap_mm"] == {"p99": 0, "max": 0}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["humanoyd"], "Did you mean 'humanoid'?"),
        (["missing.xml"], "There is no file missing.xml"),
        (["broken.xml"], "broken.xml is not a valid model"),
        (["."], "is a folder"),
        (["ant", "--worlds", "2000000000"], "Build fewer"),
        (["ant", "--seconds", "1e300"], "Ask for fewer"),
    ],
)
def test_a_failure_is_one_line_that_names_its_cause(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.xml").write_text("<mujoco><worldbody>")
    assert main(["run", *arguments]) == 1
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert cause in output.err


@pytest.mark.parametrize("option", [["--worlds", "0"], ["--worlds", "1.5"], ["--seconds", "nan"], ["--seconds", "-1"]])
def test_a_bad_number_is_a_usage_error(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "ant", *option])
    assert f"{option[0]}: must be" in capsys.readouterr().err


def test_a_saved_scene_runs(capsys):
    assert (
        main(["run", str(Path(__file__).parent.parent / "formats" / "scene_v1.json"), "--worlds", "2", "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["flagged_worlds"] == 0


def test_streamed_percentiles_match_numpy():
    values, distribution = np.random.default_rng(0).lognormal(-8, 2, (50, 1000)), Distribution()
    for row in values:
        distribution.add(np.append(row, np.nan))
    assert distribution.millimetres() == pytest.approx(
        {"p99": 1e3 * np.percentile(values, 99), "max": 1e3 * values.max()}, rel=0.01
    )
