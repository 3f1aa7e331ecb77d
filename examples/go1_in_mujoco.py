"""python go1_in_mujoco.py runs/go1/policy.onnx: run what `jointwise train go1` learned in MuJoCo's C engine.

It needs `pip install onnxruntime`. The loop is the one that a real robot would run.
"""

import sys

import mujoco
import numpy as np
import onnxruntime

from jointwise import envs

SECONDS = 60
COMMANDS = np.array([(0.7, 0, 0), (0.4, 0, 0.8), (0, 0.3, 0), (-0.5, 0, 0), (0, 0, 0), (0.6, 0, -0.6)])  # 5 s each.

task, policy = envs.Go1(), onnxruntime.InferenceSession(sys.argv[1])
model = task.model()
data, action, errors = mujoco.MjData(model), np.zeros(12), []
data.qpos[2], data.qpos[7:] = 0.55, task.STANCE
while data.time < SECONDS:
    command = COMMANDS[int(data.time / 5) % len(COMMANDS)]
    mujoco.mj_kinematics(model, data)
    axes = data.body("trunk").xmat.reshape(3, 3)
    assert axes[2, 2] > 0.5, f"It fell after {data.time:.1f} s."
    state = np.concatenate([data.qvel[3:6], axes[2], command, data.qpos[7:] - task.STANCE, data.qvel[6:], action])
    errors.append(np.append((data.qvel[:3] @ axes)[:2], data.qvel[5]) - command)
    action = policy.run(["action"], {"observation": state[None].astype(np.float32)})[0][0]
    data.ctrl = task.STANCE + task.SWING * action
    mujoco.mj_step(model, data, task.frame_skip)

ahead, left, turning = np.abs(errors).mean(0)
print(
    f"It stayed up for {SECONDS} s. Mean errors: {ahead:.2f} m/s ahead, {left:.2f} m/s sideways, {turning:.2f} rad/s."
)
