import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pages
import pytest
import tasks
from PIL import Image

from jointwise import envs
from jointwise._cli import train
from jointwise._cli.main import main
from jointwise.envs import _checkpoints
from jointwise.envs._shac import SHAC
from jointwise.envs._training import default_settings

SAMPLE = Path(__file__).with_name("checkpoint_v1.npz")
SLIDE = f"{tasks.__file__}:Slide"


def test_an_interrupted_run_goes_on_and_leaves_a_policy_a_curve_and_a_replay(tmp_path, capsys, monkeypatch):
    command, write = ["train", SLIDE, "--out", str(tmp_path / "my run"), "--json"], _checkpoints.write

    def interrupt(folder, checkpoint):
        write(folder, checkpoint)
        if len(checkpoint.run["curve"]) > 17:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_checkpoints, "write", interrupt)
        assert main([*command, "--steps", "61440", "--worlds", "64", "--learning-rate", "0.005"]) == 130
    assert "goes on from the last checkpoint" in capsys.readouterr().err
    assert main([*command, "--html", str(tmp_path / "slide.html")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [point["steps"] for point in report["curve"]] == list(range(0, 61441, 3072))
    returns = [point["return"] for point in report["curve"]]
    assert np.mean(returns[18:]) > returns[0] + 1
    assert _checkpoints.read(tmp_path / "my run").arrays["normalizer/count"] == 61440
    assert "61,440 steps" in train.as_text(report)
    assert Image.open(tmp_path / "my run" / "replay.gif").n_frames > 1
    assert Image.open(tmp_path / "my run" / "curve.png").format == "PNG"
    page, drawn = pages.read(tmp_path / "slide.html")
    assert (page["title"], len(page["labels"])) == ("Slide", 16)
    assert np.median(np.ptp(drawn["bodyPosition"][..., 0], axis=0)) > 0.01

    env, policy = envs.to_gymnasium(tasks.Slide, 256), envs.load_policy(tmp_path / "my run")
    observation, total = env.reset(seed=0)[0], 0
    for _ in range(6):
        observation, reward, *_ = env.step(policy(observation))
        total += reward.mean()
    assert total == pytest.approx(returns[-1], abs=0.5)


@pytest.mark.parametrize("algorithm", ["ppo", "shac"])
def test_a_run_resumes_to_the_bit_learns_and_exports_its_policy(tmp_path, algorithm):
    def interrupt(steps, total, score):
        if steps > total / 3:
            raise KeyboardInterrupt

    settings = {"algorithm": algorithm, "steps": 30720, "worlds": 32, "learning_rate": 0.005}
    whole = envs.train(tasks.Wander, tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        envs.train(tasks.Wander, tmp_path / "parts", progress=interrupt, **settings)
    envs.train(tasks.Wander, tmp_path / "parts")
    np.testing.assert_equal(*(_checkpoints.read(tmp_path / name).arrays for name in ("whole", "parts")))
    assert whole["curve"][-1]["return"] > max(whole["curve"][0]["return"] + 1, 5.3)

    observation = envs.to_gymnasium(tasks.Wander, 8).reset(seed=0)[0]
    del observation["privileged_count"]
    exported = onnxruntime.InferenceSession(tmp_path / "parts" / "policy.onnx")
    assert json.loads(exported.get_modelmeta().custom_metadata_map["observation"]) == {"luck": [1], "state": [3]}
    (action,) = exported.run(["action"], {"observation": np.hstack([observation["luck"], observation["state"]])})
    np.testing.assert_allclose(action, envs.load_policy(tmp_path / "parts")(observation), atol=1e-4)
    logs = b"".join(path.read_bytes() for path in (tmp_path / "parts" / "tensorboard").iterdir())
    assert (logs.count(b"eval/return"), logs.count(b"eval/near"), logs.count(b"train/value_loss")) == (21, 21, 20)
    with pytest.raises(ValueError, match=f"holds a run of {algorithm}"):
        envs.train(tasks.Wander, tmp_path / "parts", algorithm={"ppo": "shac", "shac": "ppo"}[algorithm])


@pytest.mark.parametrize(("name", "first"), [("hopper", 100), ("reacher", 20), ("go1", None)])
def test_shacs_episodes_grow_from_the_discounts_horizon_unless_a_curriculum_judges_them(name, first):
    task = {"hopper": envs.Hopper, "reacher": envs.Reacher, "go1": envs.Go1}[name]()
    episodes = SimpleNamespace(task=task, observation=np.zeros(1))
    learner, whole = SHAC(episodes, default_settings(name, "shac")), task.episode_length
    lengths = [int(learner.episode_length(progress)) for progress in (0, 0.5, 1)]
    assert lengths == [first or whole, round(((first or whole) * whole) ** 0.5), whole]


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_of_each_version_can_be_extended(tmp_path, version):
    shutil.copy(SAMPLE.with_stem(f"checkpoint_v{version}"), tmp_path / "checkpoint.npz")
    before = _checkpoints.read(tmp_path).run["curve"]
    after = envs.train("inverted_pendulum", tmp_path, steps=before[-1]["steps"] + 1)["curve"]
    assert after[:-1] == before and after[-1]["return"] > 900


def test_the_version_1_sample_still_balances_the_pendulum():
    env, policy = envs.to_gymnasium("inverted_pendulum", 16), envs.load_policy(SAMPLE)
    observation = env.reset(seed=0)[0]
    for _ in range(200):
        observation, _, terminated, *_ = env.step(policy(observation))
        assert not terminated.any()
    with pytest.raises(ValueError, match="observations of 4 numbers"):
        policy(np.zeros(5))


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        (["aunt"], None, "Did you mean 'ant'"),
        ([SLIDE + "r"], None, "Did you mean 'Slide'"),
        (["nowhere.py:Task"], None, "no file nowhere.py"),
        (["ant", "--html", "nowhere/ant.html"], None, "there is no folder nowhere"),
        ([SLIDE, "--worlds", "10"], None, "multiple of 16"),
        (["ant"], SAMPLE.read_bytes, "holds a run of the task 'inverted_pendulum'"),
        (["inverted_pendulum"], lambda: SAMPLE.read_bytes()[:3000], "is damaged"),
        (["inverted_pendulum"], lambda: b"", "is damaged"),
    ],
    ids=range(8),
)
def test_a_bad_request_is_explained_and_touches_no_checkpoint(tmp_path, capsys, arguments, content, cause):
    if content:
        (tmp_path / "checkpoint.npz").write_bytes(content())
    assert main(["train", *arguments, "--out", str(tmp_path)]) == 1
    assert cause in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == ([content()] if content else [])


def test_a_later_version_asks_for_an_upgrade_and_a_failed_write_keeps_the_last(tmp_path, monkeypatch):
    shutil.copy(SAMPLE, tmp_path / "checkpoint.npz")
    checkpoint = _checkpoints.read(tmp_path)
    with pytest.raises(ValueError, match="pickle"):
        _checkpoints.write(tmp_path, checkpoint._replace(arrays={"unsavable": np.array(None)}))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [SAMPLE.read_bytes()]
    _checkpoints.write(tmp_path, checkpoint._replace(run={"version": 3}))
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        envs.load_policy(tmp_path)
